//! The samples of one track, laid out in time.
//!
//! The viewer sums weights, but draws by times alone: a sample reaches to its neighbours, however
//! far off they are. So the stacks of a step share its length by their weights, and weightless
//! samples say where each ends, and where nothing ran.
//!
//! When several tracks are selected, it drops the weights and counts. So a stack's time is cut into
//! a stretch for each of its samples.

use std::ops::Range;

use libstore::Time;
use serde::Serialize;

use super::milliseconds;
use super::stacks::StackIndex;
use crate::format::measure::Measure;
use crate::model::{Event, Profile, Weight};

/// An event with more samples than this has several in a stretch, to keep the file small.
const MOST_STRETCHES: u64 = 200_000;

/// One of the profile's samples.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) step: u32,
    pub(super) stack: StackIndex,
    /// Its place among those.
    pub(super) row: u32,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SampleTable {
    length: usize,
    weight_type: &'static str,
    stack: Vec<StackIndex>,
    time: Vec<f64>,
    weight: Vec<f64>,
    /// The nanoseconds on a CPU since the sample before, which the height of a track shows.
    #[serde(rename = "threadCPUDelta", skip_serializing_if = "Option::is_none")]
    cpu_time: Option<Vec<u64>>,
}

/// The viewer calls whatever is not time samples, so that is what it gets.
pub(super) fn measure(profile: &Profile, event: &Event) -> Measure {
    match Measure::of(event, profile.values) {
        Measure::Nanoseconds => Measure::Nanoseconds,
        Measure::Samples | Measure::Events => Measure::Samples,
    }
}

impl SampleTable {
    pub(super) fn new(
        profile: &Profile,
        event: &Event,
        mut entries: Vec<Entry>,
        blank: StackIndex,
    ) -> Self {
        let measure = measure(profile, event);
        let (weight_type, unit) = match measure {
            Measure::Nanoseconds => ("tracing-ms", 1e6),
            Measure::Samples | Measure::Events => ("samples", 1.0),
        };
        let cpu_time = (event.is_cpu_time() && event.has_periods()).then(Vec::new);
        let mut table = Self { weight_type, cpu_time, ..Self::default() };
        let samples_per_stretch = event.total.scaled.div_ceil(MOST_STRETCHES).max(1);
        let mut now = 0;
        entries.sort_unstable();
        for entries in entries.chunk_by(|a, b| a.step == b.step) {
            let weight = |entry: &Entry| profile.samples.weight(entry.row as usize);
            let stacks = entries.chunk_by(|a, b| a.stack == b.stack);
            let stacks =
                Vec::from_iter(stacks.map(|it| (it[0].stack, it.iter().map(weight).sum())));
            let time = time_of_step(profile, entries[0].step);
            table.add_blank(blank, now..time.start);
            for (stack, weight, time) in divide_step(time.clone(), &stacks) {
                let stretches = (weight.scaled / samples_per_stretch).clamp(1, MOST_STRETCHES);
                for index in 0..stretches {
                    let part =
                        |whole| share(whole, index + 1, stretches) - share(whole, index, stretches);
                    let time = part_of_time(&time, index..index + 1, stretches);
                    let amount = part(measure.amount(weight)) as f64 / unit;
                    table.add_stretch(stack, time, amount, part(weight.raw.period));
                }
            }
            now = time.end;
        }
        let end = profile.coverage.range().map_or(0, |all| all.end.saturating_sub(all.start));
        table.add_blank(blank, now..end);
        table
    }

    fn add_blank(&mut self, blank: StackIndex, time: Range<Time>) {
        if !time.is_empty() {
            self.add_stretch(blank, time, 0.0, 0);
        }
    }

    fn add_stretch(&mut self, stack: StackIndex, time: Range<Time>, weight: f64, cpu_time: u64) {
        self.length += 2;
        self.stack.extend([stack; 2]);
        self.time.extend([time.start, time.end].map(milliseconds));
        self.weight.extend([weight, 0.0]);
        if let Some(column) = &mut self.cpu_time {
            column.extend([0, cpu_time]);
        }
    }
}

/// From the profile's start, and within the profile.
fn time_of_step(profile: &Profile, step: u32) -> Range<Time> {
    let all = profile.coverage.range().unwrap_or_default();
    let Range { start, end } = profile.time_of_steps(step..step + 1);
    let within = |time: Time| time.min(all.end).max(all.start).saturating_sub(all.start);
    within(start)..within(end.max(start))
}

/// Gives each stack its part of a step's `time`.
fn divide_step(
    time: Range<Time>,
    stacks: &[(StackIndex, Weight)],
) -> impl Iterator<Item = (StackIndex, Weight, Range<Time>)> {
    let total = stacks.iter().map(|&(_, weight)| weight).sum::<Weight>().value;
    let mut done: u64 = 0;
    stacks.iter().map(move |&(stack, weight)| {
        let part = done..done.saturating_add(weight.value);
        done = part.end;
        (stack, weight, part_of_time(&time, part, total))
    })
}

/// What is to `time` as `part` is to `total`.
fn part_of_time(time: &Range<Time>, part: Range<u64>, total: u64) -> Range<Time> {
    let at = |done| time.start + share(time.end.abs_diff(time.start), done, total) as Time;
    at(part.start)..at(part.end)
}

/// `whole` times `part` over `total`, rounded down.
fn share(whole: u64, part: u64, total: u64) -> u64 {
    (u128::from(whole) * u128::from(part) / u128::from(total.max(1))) as u64
}
