//! The CPU's own counter of time, which some JITs write in place of a clock's.

#![allow(unsafe_code, reason = "the counter is read by an instruction")]

use super::now;

/// The counter and the records' clock at one moment.
#[derive(Clone, Copy, Debug)]
pub struct CounterReading {
    counter: u64,
    time: u64,
}

impl CounterReading {
    /// The least disturbed of a few readings.
    pub fn now() -> Self {
        let readings = [(); 4].map(|()| (now(), counter(), now()));
        let quickest = readings.into_iter().min_by_key(|(before, _, after)| after - before);
        let (before, counter, after) = quickest.unwrap_or_default();
        Self { counter, time: before.midpoint(after) }
    }

    /// The records' time at which the counter had `value`, at the rate that it kept since `earlier`.
    pub fn time_of(self, value: u64, earlier: Self) -> u64 {
        let ticks = i128::from(self.counter.saturating_sub(earlier.counter).max(1));
        let distance = i128::from(value) - i128::from(self.counter);
        let elapsed = i128::from(self.time.saturating_sub(earlier.time));
        let time = i128::from(self.time).saturating_add(distance.saturating_mul(elapsed) / ticks);
        time.clamp(0, u64::MAX.into()) as u64
    }
}

#[cfg(target_arch = "x86_64")]
fn counter() -> u64 {
    // SAFETY: it only reads the time stamp counter, which Linux lets processes do.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
fn counter() -> u64 {
    let value;
    // SAFETY: it only reads the virtual counter, which Linux lets processes do.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) value, options(nomem, nostack)) };
    value
}
