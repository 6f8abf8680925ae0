//! Dividing a profile's time into steps that its samples can be told apart by.

use std::ops::Range;

use libstore::{SECOND, Time};

use super::RecordedSpan;

const MINUTE: Time = 60 * SECOND;
const HOUR: Time = 60 * MINUTE;
const DAY: Time = 24 * HOUR;
const ROUND_STEPS: [Time; 12] = [
    10 * SECOND,
    20 * SECOND,
    30 * SECOND,
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    30 * MINUTE,
    HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
];

/// Equal steps of time.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Timeline {
    /// When the first begins.
    pub start: Time,
    /// The length of each.
    pub step: Time,
    /// How many there are.
    pub steps: u32,
}

impl Timeline {
    /// Round steps, none finer than the `spans`, of which about `steps` cover `range`.
    pub(super) fn new(range: Range<Time>, spans: &[RecordedSpan], steps: u32) -> Self {
        let length = |range: &Range<Time>| range.end.saturating_sub(range.start);
        let longest = spans.iter().map(|span| length(&span.range)).max().unwrap_or(0);
        let finest = (length(&range) / Time::from(steps)).max(longest / 4 * 3);
        let days = || (finest / DAY + 1).saturating_mul(DAY);
        let step = ROUND_STEPS.into_iter().find(|&step| step >= finest).unwrap_or_else(days);
        let start = range.start.saturating_sub(range.start.rem_euclid(step));
        let steps = (range.end.saturating_sub(start).saturating_sub(1) / step + 1) as u32;
        Self { start, step, steps }
    }

    /// The step that holds the samples of `range`.
    pub fn step_of(self, range: Range<Time>) -> u32 {
        let step = range.start.midpoint(range.end).saturating_sub(self.start) / self.step;
        (step as u32).min(self.steps.saturating_sub(1))
    }

    pub(crate) fn range_of(self, step: u32) -> Range<Time> {
        let start = self.start.saturating_add(self.step.saturating_mul(step.into()));
        start..start.saturating_add(self.step)
    }
}
