//! Records carry a clock that never steps and stands still during suspend; the store keeps the time
//! of day.

use std::time::Duration;

use libperf::procfs::Details;
use libstore::Time;

/// How the clocks relate, until the time of day is set or the machine is suspended.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clocks {
    /// The time of day less the records' time.
    pub(crate) offset: Time,
    /// The time of day less the time since the boot.
    pub(crate) boot: Time,
}

impl Clocks {
    #[inline]
    pub(crate) fn time_of_day(self, time: u64) -> Time {
        self.offset + time as Time
    }

    /// The start of a process that was forked this long after the boot. Both parts are rounded, so
    /// that any recorder gets the same.
    pub(crate) fn process_start(self, since_boot: Duration) -> Time {
        let rounded = |time: Time| time - time.rem_euclid(Details::START_STEP.as_nanos() as Time);
        rounded(self.boot) + rounded(since_boot.as_nanos() as Time)
    }

    /// The same from the record of its fork, which comes a moment later.
    pub(crate) fn process_start_at(self, fork: u64) -> Time {
        self.process_start(Duration::from_nanos((self.time_of_day(fork) - self.boot).max(0) as u64))
    }
}
