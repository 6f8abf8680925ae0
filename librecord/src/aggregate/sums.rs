//! Summing the samples of a slice that have the same event, owner and stack.

use libstore::{CallId, ContextId, DetailedSample, EventId, Frame, ImageId, Sample, Stack};
use rustc_hash::FxHashMap;

use super::owners::OwnerId;

/// On a large machine nearly every insertion misses the cache. Made in a row, the misses overlap.
const BATCH: usize = 512;

/// What samples must have in common to be summed. Packed, since there are many.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SumKey {
    pub(super) offset: u64,
    pub(super) image: ImageId,
    pub(super) owner: OwnerId,
    pub(super) caller: Option<CallId>,
    pub(super) event: u16,
    pub(super) stack: Stack,
}

impl SumKey {
    /// The row has the owner in place of its context.
    pub(super) fn row(self, count: u64, period: u64) -> DetailedSample {
        let Self { offset, image, owner, caller, event, stack } = self;
        let (event, context) = (EventId(event.into()), ContextId(owner.0));
        let leaf = Frame { image, offset };
        Sample { event, context, stack, leaf, caller, count, period }.into()
    }
}

#[derive(Default)]
pub(super) struct Sums {
    /// The count and the summed period.
    sums: FxHashMap<SumKey, (u64, u64)>,
    pending: Vec<(SumKey, u64)>,
    rows: Vec<DetailedSample>,
    empty_rows: FxHashMap<SumKey, usize>,
}

impl Sums {
    pub(super) fn len(&self) -> usize {
        self.sums.len() + self.rows.len()
    }

    #[inline]
    pub(super) fn add(&mut self, key: SumKey, period: u64) {
        self.pending.push((key, period));
        if self.pending.len() == BATCH {
            self.settle();
        }
    }

    /// The position of a row for samples that are counted later.
    pub(super) fn empty_row(&mut self, key: SumKey) -> usize {
        *self.empty_rows.entry(key).or_insert_with(|| {
            self.rows.push(key.row(0, 0));
            self.rows.len() - 1
        })
    }

    fn settle(&mut self) {
        // Lookups that decide nothing do not wait for each other, and leave the cache warm.
        std::hint::black_box(
            self.pending.iter().filter(|(key, _)| self.sums.contains_key(key)).count(),
        );
        for (key, period) in self.pending.drain(..) {
            let (count, sum) = self.sums.entry(key).or_default();
            (*count, *sum) = (*count + 1, sum.saturating_add(period));
        }
    }

    pub(super) fn into_rows(mut self) -> Vec<DetailedSample> {
        self.settle();
        self.rows.extend(self.sums.into_iter().map(|(key, (count, sum))| key.row(count, sum)));
        self.rows
    }
}
