//! A profile's samples with their weights. A day has millions, so they are packed.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use libstore::Stack;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{CallId, EventId, LabelsId, LocationId, Sample, Tally, Weight};
use crate::parallel;

const WARMED_AT_ONCE: usize = 64;

/// Nearly always some samples of one period, which their count and sum describe.
#[derive(Clone, Copy, Debug)]
struct Row {
    event: EventId,
    labels: LabelsId,
    location: LocationId,
    caller: Option<CallId>,
    step: u32,
    stack: Stack,
    /// 0 if the row has a tally of its own.
    count: u16,
    /// Or the position of that tally.
    period: u64,
}

impl Row {
    #[inline]
    fn sample(&self) -> Sample {
        let Self { event, labels, location, caller, stack, step, .. } = *self;
        Sample { event, labels, location, caller, stack, step }
    }

    #[inline]
    fn tally(&self, tallies: &[Tally]) -> Tally {
        match self.count {
            0 => tallies[self.period as usize],
            count => Tally::new(count.into(), self.period),
        }
    }

    /// Orders as [`Sample`] does, with fewer branches.
    #[inline]
    fn rank(&self) -> (u128, Stack, u32) {
        let caller = self.caller.map_or(0, |caller| caller.index() + 1);
        let ids = [self.event.index(), self.labels.index(), self.location.index(), caller];
        (ids.into_iter().fold(0, |rank, id| rank << 32 | id as u128), self.stack, self.step)
    }

    /// Its count and period with `more`, if they still describe it.
    #[inline]
    fn packed_with(&self, more: Tally) -> Option<(u16, u64)> {
        let count = self.count.checked_add(more.count.try_into().ok()?)?;
        let has_same_period = u128::from(self.period) * u128::from(more.count)
            == u128::from(more.period) * u128::from(self.count);
        let is_packable = self.count > 0 && has_same_period && more.is_even();
        is_packable.then_some((count, self.period.checked_add(more.period)?))
    }
}

/// Samples that are still being summed.
#[derive(Default)]
pub(super) struct SampleSums {
    list: SampleList,
    /// Rows come by time, so a table for each step stays in the CPU's cache.
    rows_by_step: FxHashMap<u32, HashTable<u32>>,
    waiting: Vec<(Sample, Tally)>,
}

impl SampleSums {
    #[inline]
    pub(super) fn add(&mut self, sample: Sample, tally: Tally) {
        self.waiting.push((sample, tally));
        if self.waiting.len() == WARMED_AT_ONCE {
            self.add_waiting();
        }
    }

    /// First brings their rows into the CPU's cache. Such loads overlap, where sums wait for each.
    fn add_waiting(&mut self) {
        let mut likely_rows = [0; WARMED_AT_ONCE];
        for ((sample, _), likely) in self.waiting.iter().zip(&mut likely_rows) {
            let table = self.rows_by_step.get(&sample.step);
            let row = table.and_then(|it| it.iter_hash(FxBuildHasher.hash_one(sample)).next());
            *likely = row.map_or(0, |&row| row as usize);
        }
        std::hint::black_box(
            likely_rows.map(|row| self.list.rows.get(row).map(|it| (it.step, it.period))),
        );
        for index in 0..self.waiting.len() {
            let (sample, tally) = self.waiting[index];
            self.add_now(sample, tally);
        }
        self.waiting.clear();
    }

    fn add_now(&mut self, sample: Sample, tally: Tally) {
        let SampleList { rows, tallies, .. } = &mut self.list;
        let entry = self.rows_by_step.entry(sample.step).or_default().entry(
            FxBuildHasher.hash_one(sample),
            |&row| rows[row as usize].sample() == sample,
            |&row| FxBuildHasher.hash_one(rows[row as usize].sample()),
        );
        let mut keep_apart = |tally| {
            tallies.push(tally);
            (0, tallies.len() as u64 - 1)
        };
        match entry {
            Entry::Vacant(entry) => {
                entry.insert(rows.len() as u32);
                let (count, period) = match u16::try_from(tally.count) {
                    Ok(count @ 1..) if tally.is_even() => (count, tally.period),
                    _ => keep_apart(tally),
                };
                let Sample { event, labels, location, caller, stack, step } = sample;
                rows.push(Row { event, labels, location, caller, step, stack, count, period });
            }
            Entry::Occupied(entry) => {
                let row = &mut rows[*entry.get() as usize];
                if let Some(packed) = row.packed_with(tally) {
                    (row.count, row.period) = packed;
                    return;
                }
                if row.count > 0 {
                    (row.count, row.period) = keep_apart(row.tally(&[]));
                }
                tallies[row.period as usize] += tally;
            }
        }
    }

    /// Those that have samples, in order. They all weigh the same.
    pub(super) fn finish(mut self) -> SampleList {
        self.add_waiting();
        drop(self.rows_by_step);
        let mut list = self.list;
        list.rows.retain(|row| row.tally(&list.tallies).count > 0);
        parallel::sort_by(&mut list.rows, |a, b| a.rank().cmp(&b.rank()));
        list
    }
}

/// Each sample once, in their order.
#[derive(Debug, Default)]
pub(crate) struct SampleList {
    rows: Vec<Row>,
    tallies: Vec<Tally>,
    /// The events that weigh by their periods.
    weighted: Vec<EventId>,
    /// For the rows of those, [`Weight::scaled`].
    scaled: Vec<u64>,
}

impl SampleList {
    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    #[inline]
    pub(crate) fn sample(&self, row: usize) -> Sample {
        self.rows[row].sample()
    }

    #[inline]
    pub(crate) fn weight(&self, index: usize) -> Weight {
        let row = &self.rows[index];
        let raw = row.tally(&self.tallies);
        if self.weighted.contains(&row.event) {
            Weight { raw, value: raw.period, scaled: self.scaled[index] }
        } else {
            raw.into()
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Sample, Weight)> + Clone {
        self.at(0..self.len())
    }

    pub(crate) fn at(&self, rows: Range<usize>) -> impl Iterator<Item = (Sample, Weight)> + Clone {
        rows.map(|row| (self.sample(row), self.weight(row)))
    }

    pub(crate) fn rows_of(&self, event: EventId) -> Range<usize> {
        let start = self.rows.partition_point(|row| row.event < event);
        start..self.rows.partition_point(|row| row.event <= event)
    }

    pub(crate) fn of(&self, event: EventId) -> impl Iterator<Item = (Sample, Weight)> + Clone {
        self.at(self.rows_of(event))
    }

    /// Makes `event` weigh by its periods. Each of its rows comes with its scaled count.
    pub(super) fn weigh(&mut self, event: EventId, counts: impl Iterator<Item = (usize, u64)>) {
        if self.weighted.is_empty() {
            self.scaled = vec![0; self.len()];
        }
        if !self.weighted.contains(&event) {
            self.weighted.push(event);
        }
        counts.for_each(|(row, scaled)| self.scaled[row] = scaled);
    }

    pub(super) fn retain(&mut self, wanted: impl Fn(&Sample) -> bool) {
        let mut rows = self.rows.iter();
        self.scaled.retain(|_| rows.next().is_some_and(|row| wanted(&row.sample())));
        self.rows.retain(|row| wanted(&row.sample()));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use libstore::Thinning;
    use proptest::prelude::*;

    use super::*;

    fn any_row() -> impl Strategy<Value = (Sample, Tally)> {
        let sample = (any::<[bool; 5]>(), 0..3usize).prop_map(|(bits, caller)| {
            let [event, labels, location, step, is_cut] = bits.map(usize::from);
            Sample {
                caller: caller.checked_sub(1).map(CallId::at),
                stack: [Stack::Complete, Stack::TooDeep][is_cut],
                step: step as u32,
                ..Sample::new(EventId::at(event), LabelsId::at(labels), LocationId::at(location))
            }
        });
        let count = prop_oneof![8 => 0..4u64, 1 => 30_000..70_000u64];
        let period = prop_oneof![8 => Just(16u64), 1 => 0..40u64];
        let tally =
            (count, period, prop::bool::weighted(0.1)).prop_map(|(count, each, thinned)| {
                Tally::thinned(count, count * each, thinned.then_some(Thinning::new(1, 2)))
            });
        (sample, tally)
    }

    proptest! {
        #![proptest_config(harness::seeded(300))]

        #[test]
        fn packed_sums_are_those_of_a_plain_map(rows in prop::collection::vec(any_row(), 0..300)) {
            let (mut sums, mut plain) = (SampleSums::default(), BTreeMap::<_, Tally>::new());
            for (sample, tally) in rows {
                sums.add(sample, tally);
                *plain.entry(sample).or_default() += tally;
            }
            let mut list = sums.finish();
            let plain = plain.into_iter().filter(|(_, tally)| tally.count > 0);
            let mut plain = Vec::from_iter(plain.map(|(sample, it)| (sample, Weight::from(it))));
            prop_assert_eq!(&Vec::from_iter(list.iter()), &plain);

            let weighted = EventId::at(1);
            list.weigh(weighted, list.rows_of(weighted).map(|row| (row, 7 * row as u64)));
            for (row, (sample, weight)) in (0..).zip(&mut plain) {
                if sample.event == weighted {
                    (weight.value, weight.scaled) = (weight.raw.period, 7 * row);
                }
            }
            list.retain(|sample| sample.step == 1);
            plain.retain(|(sample, _)| sample.step == 1);
            prop_assert_eq!(Vec::from_iter(list.iter()), plain);
        }
    }
}
