//! Summing leaves by their offset. A long history spends most of its time here.

use libstore::{Sample, Thinning};
use rustc_hash::FxHashMap;

use super::Tally;

/// The samples at each offset of one image.
#[derive(Default)]
pub(super) struct OffsetSums {
    /// That of each sample in `counts`.
    period: u64,
    /// Nearly all rows have one period and were never thinned. A count says all about those, and
    /// far more counts than tallies fit in the CPU's cache.
    counts: FxHashMap<u64, u64>,
    others: FxHashMap<u64, Tally>,
}

impl OffsetSums {
    /// Adds a `row` of a slice that had this `thinning`.
    #[inline]
    pub(super) fn add(&mut self, offset: u64, row: &Sample, thinning: Option<Thinning>) {
        if self.counts.is_empty() {
            self.period = row.period / row.count.max(1);
        }
        if thinning.is_none() && self.period.checked_mul(row.count) == Some(row.period) {
            let count = self.counts.entry(offset).or_default();
            *count = count.saturating_add(row.count);
        } else {
            let tally = Tally::thinned(row.count, row.period, thinning);
            *self.others.entry(offset).or_default() += tally;
        }
    }

    /// In two runs that each ascend, so an offset may come twice.
    pub(super) fn into_sorted(self) -> impl Iterator<Item = (u64, Tally)> {
        let tally = move |count: u64| Tally::new(count, count.saturating_mul(self.period));
        let counts = sorted(self.counts).map(move |(offset, count)| (offset, tally(count)));
        counts.chain(sorted(self.others))
    }
}

fn sorted<Sum>(sums: FxHashMap<u64, Sum>) -> impl Iterator<Item = (u64, Sum)> {
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by_key(|&(offset, _)| offset);
    sums.into_iter()
}
