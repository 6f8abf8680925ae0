//! Summing the samples of a slice that have the same event, owner, stack and tick.

use std::hash::BuildHasher;
use std::hint::black_box;

use libstore::{CallId, ContextId, DetailedSample, EventId, Frame, ImageId, Sample, Stack};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::owners::OwnerId;

/// Equal samples are close in time, so only the latest row of each of so many hashes is looked at.
/// The store adds up the few that end in two rows.
const SLOTS: usize = 1 << 14;
/// Other programs empty the cache between rounds. For samples summed in a row, the misses overlap.
const BATCH: usize = 256;

/// What samples must have in common to be summed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SumKey {
    pub(super) offset: u64,
    pub(super) image: ImageId,
    pub(super) owner: OwnerId,
    pub(super) caller: Option<CallId>,
    pub(super) tick: u16,
    pub(super) event: u16,
    pub(super) stack: Stack,
}

impl SumKey {
    /// The row has the owner in place of its context.
    fn row(self, count: u64, period: u64) -> DetailedSample {
        let Self { offset, image, owner, caller, tick, event, stack } = self;
        let (event, context) = (EventId(event.into()), ContextId(owner.0));
        let leaf = Frame { image, offset };
        let sample = Sample { event, context, stack, leaf, caller, count, period };
        DetailedSample::new(sample, None, tick.into())
    }
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// More bits of the hash, which spare a look at a row that differs.
    check: u32,
    row: u32,
}

impl Slot {
    /// The position of the only row that `pending` may be added to, or one that no row has.
    fn row_for(self, pending: &Pending) -> usize {
        if self.check == pending.check() { self.row as usize } else { usize::MAX }
    }
}

/// A sample that is in no row yet.
#[derive(Clone, Copy)]
struct Pending {
    key: SumKey,
    period: u64,
    hash: u64,
}

impl Pending {
    fn slot(&self) -> usize {
        self.hash as usize % SLOTS
    }

    fn check(&self) -> u32 {
        (self.hash >> 32) as u32
    }
}

#[derive(Default)]
pub(super) struct Sums {
    pending: Vec<Pending>,
    slots: Vec<Slot>,
    rows: Vec<DetailedSample>,
    empty_rows: FxHashMap<SumKey, usize>,
}

impl Sums {
    pub(super) fn len(&self) -> usize {
        self.rows.len() + self.pending.len()
    }

    #[inline]
    pub(super) fn add(&mut self, key: SumKey, period: u64) {
        self.pending.push(Pending { key, period, hash: FxBuildHasher.hash_one(key) });
        if self.pending.len() == BATCH {
            self.settle();
        }
    }

    /// Puts the samples that wait for a full batch in their rows.
    pub(super) fn settle(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        self.slots.resize(SLOTS, Slot::default());
        // Reads that decide nothing do not wait for each other, and leave the cache warm.
        let row_of = |pending: &Pending| self.slots[pending.slot()].row_for(pending);
        black_box(self.pending.iter().map(row_of).fold(0, usize::wrapping_add));
        let rows = self.pending.iter().filter_map(|pending| self.rows.get(row_of(pending)));
        black_box(
            rows.map(|row| row.sample.count ^ u64::from(row.tick)).fold(0, u64::wrapping_add),
        );

        for pending in self.pending.drain(..) {
            let (slot, Pending { key, period, .. }) = (&mut self.slots[pending.slot()], pending);
            if let Some(row) = self.rows.get_mut(slot.row_for(&pending))
                && row.sample.count > 0
                && *row == key.row(row.sample.count, row.sample.period)
            {
                row.sample.count += 1;
                row.sample.period = row.sample.period.saturating_add(period);
            } else {
                *slot = Slot { check: pending.check(), row: self.rows.len() as u32 };
                self.rows.push(key.row(1, period));
            }
        }
    }

    /// The position of a row for samples that are counted later.
    pub(super) fn empty_row(&mut self, key: SumKey) -> usize {
        *self.empty_rows.entry(key).or_insert_with(|| {
            self.rows.push(key.row(0, 0));
            self.rows.len() - 1
        })
    }

    pub(super) fn into_rows(mut self) -> Vec<DetailedSample> {
        self.settle();
        self.rows
    }
}
