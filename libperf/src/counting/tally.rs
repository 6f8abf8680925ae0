//! Counts, and their correction for the time that they spent off the PMU.

use std::io;
use std::ops::Add;

use perf_event::Counter;

/// One counter's value, and its times in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    count: u64,
    enabled: u64,
    running: u64,
}

impl Reading {
    pub(super) fn of(counter: &mut Counter) -> io::Result<Self> {
        let read = counter.read_count_and_time()?;
        Ok(Self { count: read.count, enabled: read.time_enabled, running: read.time_running })
    }

    pub(super) fn since(self, earlier: Self) -> Self {
        Self {
            count: self.count.saturating_sub(earlier.count),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }

    /// A task has a counter for each core type. All are enabled throughout, and each runs only
    /// while the task is on its type, which is not multiplexing and must not be scaled as such.
    pub(super) fn with_other_core_type(self, other: Self) -> Self {
        let enabled = self.enabled.max(other.enabled);
        let running = (self.running + other.running).min(enabled);
        Self { count: self.count + other.count, enabled, running }
    }
}

/// An event's count over any number of counters.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    counted: f64,
    /// The sum of each counter's own estimate, and the enabled time of those that have one.
    estimate: f64,
    estimated_time: f64,
    enabled: f64,
    running: f64,
}

impl Tally {
    /// A count that needs no correction.
    pub fn exact(count: u64) -> Self {
        Reading { count, ..Reading::default() }.into()
    }

    /// What was counted, with no correction.
    pub fn counted(&self) -> f64 {
        self.counted
    }

    /// The count scaled up to the whole time; `None` if the event never got a counter.
    pub fn estimate(&self) -> Option<f64> {
        if self.estimated_time == self.enabled {
            return Some(self.estimate);
        }
        (self.running > 0.0).then(|| self.estimate * self.enabled / self.estimated_time)
    }

    /// The share of its time for which the event was on a counter, from 0 to 1.
    pub fn coverage(&self) -> f64 {
        if self.running < self.enabled { self.running / self.enabled } else { 1.0 }
    }
}

impl From<Reading> for Tally {
    fn from(Reading { count, enabled, running }: Reading) -> Self {
        let (counted, enabled, running) = (count as f64, enabled as f64, running as f64);
        let (estimate, estimated_time) = match running {
            _ if running >= enabled => (counted, enabled),
            0.0 => (0.0, 0.0),
            _ => (counted * enabled / running, enabled),
        };
        Self { counted, estimate, estimated_time, enabled, running }
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            counted: self.counted + other.counted,
            estimate: self.estimate + other.estimate,
            estimated_time: self.estimated_time + other.estimated_time,
            enabled: self.enabled + other.enabled,
            running: self.running + other.running,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(count: u64, enabled: u64, running: u64) -> Reading {
        Reading { count, enabled, running }
    }

    #[test]
    fn never_counted_differs_from_zero() {
        assert_eq!(Tally::from(reading(0, 100, 0)).estimate(), None);
        assert_eq!(Tally::from(reading(0, 100, 100)).estimate(), Some(0.0));
        assert_eq!(Tally::from(reading(0, 0, 0)).estimate(), Some(0.0), "its task never ran");
    }

    #[test]
    fn each_cpu_is_scaled_by_its_own_share() {
        let both = Tally::from(reading(10, 100, 25)) + reading(1000, 100, 100).into();
        assert_eq!((both.estimate(), both.coverage()), (Some(1040.0), 0.625));
    }

    #[test]
    fn moving_between_core_types_is_not_multiplexing() {
        let task = Tally::from(reading(300, 100, 70).with_other_core_type(reading(50, 100, 30)));
        assert_eq!((task.estimate(), task.coverage()), (Some(350.0), 1.0));
    }
}
