//! Having running counters sample less often, and what their samples then stand for.

use libop::{Encoding, ResolvedEvent, Sampling};

const SECOND: u64 = 1_000_000_000;

/// How often a counter was asked to sample, in the terms in which the kernel keeps that.
#[derive(Clone, Copy)]
pub(super) enum Pace {
    /// The kernel turns a clock's rate into a fixed period.
    Period(u64),
    Rate(u64),
}

impl Pace {
    pub(super) fn of(event: &ResolvedEvent, encoding: &Encoding) -> Self {
        match event.sampling {
            Sampling::Period(period) => Self::Period(period),
            Sampling::Rate(rate) if encoding.is_clock() => Self::Period(SECOND / rate.max(1)),
            Sampling::Rate(rate) => Self::Rate(rate),
        }
    }

    /// The pace that gives so many times fewer samples.
    pub(super) fn divided(self, divisor: u32) -> Self {
        let divisor = u64::from(divisor.max(1));
        match self {
            Self::Period(period) => Self::Period(period.saturating_mul(divisor).min(u64::MAX / 2)),
            Self::Rate(rate) => Self::Rate((rate / divisor).max(1)),
        }
    }
}

/// The last change of a fixed period. Samples do not tell of it: they have no period of their own,
/// or a clock's first one.
#[derive(Clone, Copy)]
pub(super) struct PeriodChange {
    pub(super) time: u64,
    pub(super) before: u64,
    pub(super) after: u64,
}

impl PeriodChange {
    #[inline]
    pub(super) fn period_at(self, time: u64) -> u64 {
        if time < self.time { self.before } else { self.after }
    }
}
