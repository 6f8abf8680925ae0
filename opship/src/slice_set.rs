//! A set of slices, by the IDs that they keep through merging.

use std::collections::BTreeMap;

use libstore::SliceIds;
use serde::{Deserialize, Serialize};

/// For each series, the end of each run of numbers by its first. No two runs touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SliceSet(BTreeMap<u64, BTreeMap<u64, u64>>);

impl SliceSet {
    pub(crate) fn add(&mut self, slices: &[SliceIds]) {
        for SliceIds { series, numbers, .. } in slices {
            let (runs, mut run) = (self.0.entry(*series).or_default(), numbers.clone());
            while let Some((&first, &end)) = runs.range(..=run.end).next_back()
                && end >= run.start
            {
                runs.remove(&first);
                run = first.min(run.start)..end.max(run.end);
            }
            runs.insert(run.start, run.end);
        }
    }

    /// Whether it has all of them.
    pub(crate) fn has(&self, slices: &[SliceIds]) -> bool {
        slices.iter().all(|SliceIds { series, numbers, .. }| {
            let run = self.0.get(series).and_then(|runs| runs.range(..=numbers.start).next_back());
            run.is_some_and(|(_, &end)| end >= numbers.end)
        })
    }

    pub(crate) fn keep_series(&mut self, wanted: impl Fn(u64) -> bool) {
        self.0.retain(|&series, _| wanted(series));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(harness::seeded(200))]

        #[test]
        fn it_agrees_with_a_set_of_numbers(runs in prop::collection::vec((0..2u64, 0..40u64, 1..6u64), 1..30)) {
            let (mut set, mut model) = (SliceSet::default(), BTreeSet::new());
            for (series, first, length) in runs {
                let ids = [SliceIds::new(series, first..first + length)];
                let numbers = (first..first + length).map(|number| (series, number));
                prop_assert_eq!(set.has(&ids), numbers.clone().all(|it| model.contains(&it)));
                set.add(&ids);
                model.extend(numbers);
            }
        }
    }
}
