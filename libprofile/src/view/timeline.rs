//! When the selection was busy.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use libstore::{Process, Time};

use crate::model::{FunctionId, Grain, Profile, Sample, Weight};

/// One step of time.
#[derive(Debug)]
pub(crate) struct Step<'p> {
    pub(crate) range: Range<Time>,
    /// How much of it was recorded.
    pub(crate) recorded: Time,
    /// For each event that has samples.
    pub(crate) weights: Vec<Weight>,
    /// What each owner weighs in the first event.
    pub(crate) owners: Vec<(&'p str, Weight)>,
    /// The one that weighs most.
    pub(crate) busiest: Option<&'p str>,
    /// That owner, if it is a process.
    pub(crate) busiest_process: Option<&'p Process>,
    /// That owner's busiest function, if [`names_functions`].
    pub(crate) busiest_function: Option<String>,
}

/// Whether the steps name a function. Those of whole slices are too long for one to stand out.
pub(crate) fn names_functions(profile: &Profile) -> bool {
    profile.grain > Grain::Image && profile.coverage.tick.is_some()
}

/// The steps of the profile's timeline, if it has one.
pub(crate) fn steps(profile: &Profile) -> Vec<Step<'_>> {
    let Some(timeline) = profile.timeline else { return Vec::new() };
    let events: Vec<_> = profile.sampled_events().collect();
    let mut by_step = vec![Vec::new(); timeline.steps as usize];
    for row in 0..profile.samples.len() {
        by_step[profile.samples.sample(row).step as usize].push(row);
    }
    let step = |(index, rows): (u32, Vec<usize>)| {
        let samples =
            rows.into_iter().map(|row| (profile.samples.sample(row), profile.samples.weight(row)));
        let mut rows = Vec::from_iter(samples);
        let mut weights = vec![Weight::default(); events.len()];
        for (sample, weight) in &rows {
            weights[events.partition_point(|&event| event < sample.event)] += *weight;
        }
        rows.retain(|(sample, _)| Some(&sample.event) == events.first());
        let owners = sums(&rows, |sample| profile.owner_of(sample));
        let busiest = heaviest(&owners);
        rows.retain(|(sample, _)| Some(profile.owner_of(sample)) == busiest);
        let named = |id: FunctionId| (&profile[id].name, &profile[profile[id].image].path, id);
        let function = heaviest(&sums(&rows, |sample| named(profile[sample.location].function)));
        Step {
            recorded: profile.recorded_in(index),
            range: timeline.range_of(index),
            weights,
            owners,
            busiest,
            busiest_process: rows.first().and_then(|(sample, _)| profile.process_of(sample.labels)),
            busiest_function: function
                .filter(|_| names_functions(profile))
                .map(|(.., function)| profile.frame_name(function).to_string()),
        }
    };
    (0..).zip(by_step).map(step).collect()
}

/// What each class of `rows` weighs, in the classes' order.
fn sums<K: Ord>(rows: &[(Sample, Weight)], class: impl Fn(&Sample) -> K) -> Vec<(K, Weight)> {
    let mut sums: BTreeMap<K, Weight> = BTreeMap::new();
    rows.iter().for_each(|(sample, weight)| *sums.entry(class(sample)).or_default() += *weight);
    Vec::from_iter(sums)
}

/// The class that weighs most; of equal ones, the first.
fn heaviest<K: Copy>(sums: &[(K, Weight)]) -> Option<K> {
    sums.iter().min_by_key(|(_, weight)| Reverse(weight.value)).map(|&(class, _)| class)
}

/// Up to `count` owners, the busiest first. They are chosen by their busiest step, so that the
/// cause of a spike is among them.
pub(crate) fn busiest_owners<'p>(steps: &[Step<'p>], count: usize) -> Vec<&'p str> {
    #[derive(Default)]
    struct Load {
        peak: u64,
        sum: u64,
    }
    let mut loads: BTreeMap<&str, Load> = BTreeMap::new();
    for &(owner, weight) in steps.iter().flat_map(|step| &step.owners) {
        let load = loads.entry(owner).or_default();
        (load.peak, load.sum) =
            (load.peak.max(weight.value), load.sum.saturating_add(weight.value));
    }
    let mut loads = Vec::from_iter(loads);
    // The one with the greatest sum is always there.
    let greatest = loads.iter().map(|(_, load)| load.sum).max();
    loads.sort_by_key(|(_, load)| Reverse((Some(load.sum) == greatest, load.peak)));
    loads.truncate(count);
    loads.sort_by_key(|(_, load)| Reverse(load.sum));
    loads.into_iter().map(|(owner, _)| owner).collect()
}
