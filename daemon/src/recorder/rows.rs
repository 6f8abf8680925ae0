//! Summing the samples of a slice that have the same event, context and stack.

use libstore::{CallId, ContextId, EventId, Frame, ImageId, Sample, Stack};
use rustc_hash::FxHashMap;

/// On a large machine nearly every insertion misses the cache. Made in a row, the misses overlap.
const BATCH: usize = 512;

/// Packed, since there are many.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Row {
    pub(super) offset: u64,
    pub(super) image: ImageId,
    pub(super) context: ContextId,
    pub(super) caller: Option<CallId>,
    pub(super) event: u16,
    pub(super) stack: Stack,
}

#[derive(Default)]
pub(super) struct Rows {
    /// The count and the summed period.
    sums: FxHashMap<Row, (u64, u64)>,
    pending: Vec<(Row, u64)>,
}

impl Rows {
    pub(super) fn len(&self) -> usize {
        self.sums.len()
    }

    #[inline]
    pub(super) fn add(&mut self, row: Row, period: u64) {
        self.pending.push((row, period));
        if self.pending.len() == BATCH {
            self.settle();
        }
    }

    fn settle(&mut self) {
        // Lookups that decide nothing do not wait for each other, and leave the cache warm.
        std::hint::black_box(
            self.pending.iter().filter(|(row, _)| self.sums.contains_key(row)).count(),
        );
        for (row, period) in self.pending.drain(..) {
            let (count, sum) = self.sums.entry(row).or_default();
            (*count, *sum) = (*count + 1, sum.saturating_add(period));
        }
    }

    /// Empties it, and keeps room for a slice like this one.
    pub(super) fn take(&mut self) -> Vec<Sample> {
        self.settle();
        let sample = |(row, (count, period)): (Row, _)| {
            let Row { offset, image, context, caller, event, stack } = row;
            let (event, leaf) = (EventId(event.into()), Frame { image, offset });
            Sample { event, context, stack, leaf, caller, count, period }
        };
        let samples: Vec<_> = self.sums.drain().map(sample).collect();
        self.sums.shrink_to(2 * samples.len());
        samples
    }
}
