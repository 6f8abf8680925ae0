//! What the recorder costs.

use std::sync::Mutex;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::{lock, name};

/// A parser that ends just now is missed, so the figure is kept from falling.
static HIGHEST: Mutex<Duration> = Mutex::new(Duration::ZERO);

/// The CPU time of this process and its parsers so far.
pub(crate) fn cpu_time() -> Duration {
    let usage = [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN].map(getrusage);
    let times = usage.iter().flatten().map(|usage| usage.user_time() + usage.system_time());
    let micros: i64 = times.map(|time| time.num_microseconds()).sum();
    let time = Duration::from_micros(micros as u64) + name::running_parsers_cpu_time();
    let mut highest = lock(&HIGHEST);
    *highest = time.max(*highest);
    *highest
}
