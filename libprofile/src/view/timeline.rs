//! When the selection was busy.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use libstore::Time;

use crate::model::{Profile, Weight};

/// One step of time.
#[derive(Debug)]
pub(crate) struct Step<'p> {
    pub(crate) range: Range<Time>,
    /// How much of it was recorded.
    pub(crate) recorded: Time,
    /// For each event that has samples.
    pub(crate) weights: Vec<Weight>,
    /// The owner that weighs most in the first event.
    pub(crate) busiest: Option<&'p str>,
}

/// The steps of the profile's timeline, if it has one.
pub(crate) fn steps(profile: &Profile) -> Vec<Step<'_>> {
    let Some(timeline) = profile.timeline else { return Vec::new() };
    let events: Vec<_> = profile.sampled_events().collect();
    let blank = (vec![Weight::default(); events.len()], BTreeMap::<&str, Weight>::new());
    let mut sums = vec![blank; timeline.steps as usize];
    for (sample, weight) in &profile.samples {
        let (weights, owners) = &mut sums[sample.step as usize];
        let column = events.partition_point(|&event| event < sample.event);
        weights[column] += *weight;
        if column == 0 {
            *owners.entry(profile.owner_of(sample)).or_default() += *weight;
        }
    }
    let step = |(index, (weights, owners)): (u32, (_, BTreeMap<_, Weight>))| {
        let range = timeline.range_of(index);
        let busiest = owners.into_iter().min_by_key(|(_, weight)| Reverse(weight.value));
        Step {
            recorded: profile.coverage.within(&range),
            range,
            weights,
            busiest: busiest.map(|(owner, _)| owner),
        }
    };
    (0..).zip(sums).map(step).collect()
}
