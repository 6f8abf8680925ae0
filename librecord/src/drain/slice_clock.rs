//! Where slices begin and end. Records carry a clock that never steps and stands still during
//! suspend; the store keeps the time of day.

use std::ops::Range;

use libstore::{SECOND, Time};

const SLICE: Time = 10 * SECOND;
/// A larger change between the two clocks is a step, and not the delay between reading them.
const STEP: u64 = 200_000_000;

pub(super) struct SliceClock {
    /// The time of day less the records' time.
    offset: Time,
    start: Time,
}

impl SliceClock {
    pub(super) fn new(now: u64, time_of_day: Time) -> Self {
        Self { offset: time_of_day - now as Time, start: time_of_day }
    }

    /// When the open slice is due to end, on the records' clock.
    pub(super) fn due(&self) -> u64 {
        ((self.start.div_euclid(SLICE) + 1) * SLICE - self.offset) as u64
    }

    /// Whether the clock was set, or the machine suspended, since this one was made.
    pub(super) fn has_stepped(&self, now: u64, time_of_day: Time) -> bool {
        (time_of_day - now as Time).abs_diff(self.offset) > STEP
    }

    /// Ends the open slice at `horizon`, and gives its times of day.
    pub(super) fn cut(&mut self, horizon: u64) -> Range<Time> {
        let end = (horizon as Time + self.offset).max(self.start + 1);
        std::mem::replace(&mut self.start, end)..end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(seconds: u64) -> u64 {
        seconds * SECOND as u64
    }

    #[test]
    fn slices_end_on_tens_of_seconds_even_after_a_dump() {
        let mut clock = SliceClock::new(at(5), 1003 * SECOND);
        assert_eq!(clock.cut(at(6)), 1003 * SECOND..1004 * SECOND);
        assert_eq!(clock.cut(clock.due()), 1004 * SECOND..1010 * SECOND);
        assert_eq!(clock.due(), at(22));
    }

    #[test]
    fn a_step_in_either_direction_is_noticed() {
        let clock = SliceClock::new(at(5), 1003 * SECOND);
        let steps =
            [1004, 4604, 1003].map(|time_of_day| clock.has_stepped(at(6), time_of_day * SECOND));
        assert_eq!(steps, [false, true, true]);
    }
}
