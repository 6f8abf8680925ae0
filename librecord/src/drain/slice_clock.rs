//! Where slices begin and end, and how the records' clock relates to the time of day.

use std::ops::Range;
use std::time::Duration;

use libstore::{SECOND, Time, time_of_day};
use nix::time::ClockId;

use crate::model::{Clocks, SLICE, next_slice_start};

/// A larger change between the clocks is a step. It is half of the shortest tick in use.
const STEP: u64 = 5_000_000;

pub(super) fn read_clocks() -> Clocks {
    Clocks { offset: offset_of(ClockId::CLOCK_MONOTONIC), boot: offset_of(ClockId::CLOCK_BOOTTIME) }
}

/// The time of day less that of `clock`. This thread may be preempted between two readings, so the
/// closest of a few counts.
fn offset_of(clock: ClockId) -> Time {
    let read = || clock.now().map_or(0, |time| Duration::from(time).as_nanos() as Time);
    let measure = |_| {
        let (before, day, after) = (read(), time_of_day(), read());
        (after - before, day - before.midpoint(after))
    };
    (0..4).map(measure).min().map_or(0, |(_, offset)| offset)
}

pub(super) struct SliceClock {
    pub(super) clocks: Clocks,
    /// That of the open slice.
    pub(super) start: Time,
    /// By how much it was prolonged.
    extension: Time,
}

impl SliceClock {
    /// The first slice begins at `time` on the records' clock.
    pub(super) fn new(time: u64, clocks: Clocks) -> Self {
        Self { clocks, start: clocks.time_of_day(time), extension: 0 }
    }

    /// When the open slice is due to end, on the records' clock.
    pub(super) fn due(&self) -> u64 {
        (self.end() - self.clocks.offset) as u64
    }

    fn end(&self) -> Time {
        next_slice_start(self.start) + self.extension
    }

    /// Has the open slice end one slice later, unless it ends with a minute. Returns whether it does.
    pub(super) fn prolong(&mut self) -> bool {
        let is_within_minute = self.end().rem_euclid(60 * SECOND) != 0;
        self.extension += if is_within_minute { SLICE } else { 0 };
        is_within_minute
    }

    /// Whether the clock was set, or the machine suspended, since this one was made.
    pub(super) fn has_stepped(&self, now: Clocks) -> bool {
        now.offset.abs_diff(self.clocks.offset) > STEP
    }

    /// Ends the open slice at `horizon`, and gives its times of day.
    pub(super) fn cut(&mut self, horizon: u64) -> Range<Time> {
        let end = self.clocks.time_of_day(horizon).max(self.start + 1);
        self.extension = 0;
        std::mem::replace(&mut self.start, end)..end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(seconds: u64) -> u64 {
        seconds * SECOND as u64
    }

    fn ahead_by(millis: Time) -> Clocks {
        Clocks { offset: millis * 1_000_000, boot: 0 }
    }

    #[test]
    fn slices_end_on_tens_of_seconds_even_after_a_dump() {
        let mut clock = SliceClock::new(at(5), ahead_by(998_000));
        assert_eq!(clock.cut(at(6)), 1003 * SECOND..1004 * SECOND);
        assert_eq!(clock.cut(clock.due()), 1004 * SECOND..1010 * SECOND);
        assert_eq!(clock.due(), at(22));
    }

    #[test]
    fn a_slice_can_be_prolonged_to_the_end_of_its_minute() {
        let mut clock = SliceClock::new(at(95), ahead_by(0));
        assert_eq!([(); 4].map(|()| clock.prolong()), [true, true, false, false]);
        assert_eq!(clock.cut(clock.due()), 95 * SECOND..120 * SECOND);
        assert_eq!(clock.due(), at(130));
    }

    #[test]
    fn a_step_in_either_direction_is_noticed() {
        let clock = SliceClock::new(at(5), ahead_by(998_000));
        let steps = [998_001, 998_010, 997_000].map(|millis| clock.has_stepped(ahead_by(millis)));
        assert_eq!(steps, [false, true, true]);
    }
}
