//! Summing the samples of a slice that have the same event, owner, stack and tick.

use libstore::{CallId, ContextId, DetailedSample, EventId, Frame, ImageId, Sample, Stack};
use rustc_hash::FxHashMap;

use super::owners::OwnerId;

/// At this many sums, they become rows and summing begins afresh. Equal samples are close in time,
/// so few end in two rows, which the store adds up. The table then stays in a CPU's cache.
const MOST_SUMS: usize = 3584;

/// What samples must have in common to be summed. Packed, since there are many.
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

#[derive(Default)]
pub(super) struct Sums {
    /// The count and the summed period.
    recent: FxHashMap<SumKey, (u64, u64)>,
    rows: Vec<DetailedSample>,
    empty_rows: FxHashMap<SumKey, usize>,
}

impl Sums {
    pub(super) fn len(&self) -> usize {
        self.recent.len() + self.rows.len()
    }

    #[inline]
    pub(super) fn add(&mut self, key: SumKey, period: u64) {
        let (count, sum) = self.recent.entry(key).or_default();
        (*count, *sum) = (*count + 1, sum.saturating_add(period));
        if self.recent.len() == MOST_SUMS {
            self.make_rows();
        }
    }

    /// The position of a row for samples that are counted later.
    pub(super) fn empty_row(&mut self, key: SumKey) -> usize {
        *self.empty_rows.entry(key).or_insert_with(|| {
            self.rows.push(key.row(0, 0));
            self.rows.len() - 1
        })
    }

    fn make_rows(&mut self) {
        self.rows.extend(self.recent.drain().map(|(key, (count, sum))| key.row(count, sum)));
    }

    pub(super) fn into_rows(mut self) -> Vec<DetailedSample> {
        self.make_rows();
        self.rows
    }
}
