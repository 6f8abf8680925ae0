//! The moments in which load stood out, and what grew in each.

mod growth;
mod search;

use std::ops::Range;

pub(crate) use growth::{Growth, Spike};
use libstore::Time;
use search::{Load, Run};

use crate::model::{EventId, Profile};

/// A spike with a smaller part of the highest one's rise is not worth a look.
const NOTABLE_PART: f64 = 0.1;
/// A spike is held against at least so many steps on each side, unless another is nearer.
const FLANK_STEPS: usize = 30;

/// When a spike was.
#[derive(Clone, Debug)]
pub(crate) struct Moment {
    pub(crate) during: Range<Time>,
    /// With the ordinary time before and after it.
    pub(crate) around: Range<Time>,
}

/// Those of an event in a profile's timeline, the most pronounced first.
pub(crate) fn moments(profile: &Profile, event: EventId) -> Vec<Moment> {
    let steps = profile.timeline.map_or(0, |timeline| timeline.steps);
    let unloaded = |step| Load { recorded: profile.recorded_in(step), ..Load::default() };
    let mut loads = Vec::from_iter((0..steps).map(unloaded));
    for (sample, weight) in profile.samples.of(event) {
        loads[sample.step as usize].weight += weight;
    }
    let (numbers, loads): (Vec<u32>, Vec<Load>) =
        (0..).zip(loads).filter(|(_, load)| load.recorded > 0).unzip();

    let mut runs = search::find(&loads);
    let highest = runs.iter().map(|run| run.rise).fold(0.0, f64::max);
    runs.retain(|run| run.rise >= NOTABLE_PART * highest);
    let strength = |run: &Run| run.rise * (run.steps.len() as f64).sqrt();
    runs.sort_by(|a, b| {
        strength(b).total_cmp(&strength(a)).then(a.steps.start.cmp(&b.steps.start))
    });

    let covered = profile.coverage.range().unwrap_or_default();
    let time = |steps: Range<usize>| {
        let time = profile.time_of_steps(numbers[steps.start]..numbers[steps.end - 1] + 1);
        time.start.max(covered.start)..time.end.min(covered.end)
    };
    let mut starts = Vec::from_iter(runs.iter().map(|run| run.steps.start));
    let mut ends = Vec::from_iter(runs.iter().map(|run| run.steps.end));
    starts.sort_unstable();
    ends.sort_unstable();
    let moment = |run: &Run| {
        let (Range { start, end }, flank) = (run.steps.clone(), run.steps.len().max(FLANK_STEPS));
        let previous = ends[..ends.partition_point(|&other| other < start)].last();
        let next = starts.get(starts.partition_point(|&other| other <= end));
        let from = start.saturating_sub(flank).max(previous.copied().unwrap_or(0));
        let to = (end + flank).min(next.copied().unwrap_or(loads.len()));
        Moment { during: time(start..end), around: time(from..to) }
    };
    runs.iter().map(moment).collect()
}
