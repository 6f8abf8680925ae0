//! An event of a profile: its name, its unit, and what one of its samples stands for.

use libstore::{Account, Sampling, Unit};

use super::{Tally, Weight};
use crate::select::{Qualifier, qualified_name};

/// An event that was enabled in the time range.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "it is the output of a public ID's `Index`")]
pub struct Event {
    pub(crate) stored: libstore::Event,
    /// Its name, with whatever tells it from the profile's other events of that name.
    pub(crate) name: String,
    unit: Unit,
    pub(crate) account: Account,
    /// Its selected samples.
    pub(crate) total: Weight,
    /// Present if its samples weigh by their periods: those whose mean its counts are scaled to.
    pub(super) yardstick: Option<Tally>,
}

impl Event {
    /// One of `all` the events of a profile, as yet without samples.
    pub(super) fn new<'a>(
        stored: &libstore::Event,
        unit: Unit,
        account: Account,
        all: impl Iterator<Item = &'a libstore::Event>,
    ) -> Self {
        let name = distinct_name(stored, all);
        Self {
            stored: stored.clone(),
            name,
            unit,
            account,
            total: Weight::default(),
            yardstick: None,
        }
    }

    pub(crate) fn unit(&self) -> Unit {
        self.unit
    }

    /// Whether its periods are time on a CPU, and not just any time.
    pub(crate) fn is_cpu_time(&self) -> bool {
        self.stored.clock && self.unit == Unit::Nanoseconds
    }

    /// Whether its periods are any other time, such as that of waits.
    pub(crate) fn is_time_of_threads(&self) -> bool {
        !self.stored.clock && self.unit == Unit::Nanoseconds
    }

    /// Whether its samples weigh by their periods, so that its printed counts are scaled.
    pub(crate) fn is_weighted(&self) -> bool {
        self.yardstick.is_some()
    }

    /// Whether it is weighted for its own sake, and not just to match another profile.
    pub(crate) fn has_varying_periods(&self) -> bool {
        let Tally { count, period, .. } = self.total.raw;
        match self.stored.sampling {
            Sampling::Period(fixed) => self.is_weighted() && count.saturating_mul(fixed) < period,
            _ => self.is_weighted(),
        }
    }

    /// Whether its summed periods mean anything. A store may leave them out, or overflow them.
    pub(crate) fn has_periods(&self) -> bool {
        (1..u64::MAX).contains(&self.total.raw.period)
    }

    /// Whether it was enabled but never given a counter, which is not the same as never occurring.
    pub(crate) fn never_ran(&self) -> bool {
        self.account.enabled > 0 && self.account.running == 0 && self.total.raw.count == 0
    }

    /// What corrects its counts for the time that multiplexing kept it from a counter.
    pub(crate) fn scale(&self) -> f64 {
        match self.account.running {
            0 => 1.0,
            running => (self.account.enabled as f64 / running as f64).max(1.0),
        }
    }

    /// The events that one printed sample stands for: its period, or the mean one.
    pub(crate) fn period(&self) -> u64 {
        let mean = self.yardstick.unwrap_or(self.total.raw);
        match self.stored.sampling {
            Sampling::Period(period) => period,
            _ => mean.period.saturating_add(mean.count / 2).checked_div(mean.count).unwrap_or(0),
        }
    }

    /// A weight in samples, unrounded. Unlike values, these can be summed over events.
    pub(crate) fn in_samples(&self, weight: Weight) -> f64 {
        let scale = self.yardstick.map_or(1.0, |mean| mean.count as f64 / mean.period as f64);
        weight.value as f64 * scale
    }
}

/// An event's name, with its core type, count, mask or modes where others share the name.
fn distinct_name<'a>(
    event: &libstore::Event,
    all: impl Iterator<Item = &'a libstore::Event>,
) -> String {
    let namesakes: Vec<_> = all.filter(|other| other.name == event.name).collect();
    let needed = |part: &Qualifier| namesakes.iter().any(|other| part.of(other) != part.of(event));
    qualified_name(event, Qualifier::ALL.into_iter().filter(needed))
}
