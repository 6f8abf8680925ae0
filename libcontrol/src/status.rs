//! How the daemon is doing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::settings::{Extras, Settings};

/// What a profiler has done since it was created.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Samples that were taken, those of the open slice included.
    pub samples: u64,
    /// Their rate over the last 10 to 20 seconds, on all CPUs together.
    pub samples_per_second: f64,
    /// Samples that are missing from closed slices, by cause.
    pub lost: BTreeMap<String, u64>,
    /// Time that the kernel held interrupts back, summed over CPUs.
    pub throttled_seconds: f64,
    /// The processes that are followed.
    pub processes: usize,
    /// The size of the current store.
    pub disk_bytes: u64,
    /// Why the last write or sync failed, unless a later one succeeded.
    pub write_error: Option<String>,
}

/// A running daemon's account of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// Its process ID.
    pub pid: u32,
    /// Whether it is sampling, rather than paused.
    pub sampling: bool,
    /// The settings in force, with each event spelt out.
    pub settings: Settings,
    /// What it has recorded.
    pub totals: Totals,
    /// For how long it has run.
    pub uptime_seconds: f64,
    /// The CPU time that it and its parsers have used.
    pub cpu_seconds: f64,
    /// Its resident memory, rings included.
    pub memory_bytes: u64,
}

/// A [`Status`] with what came after version 0.1.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FullStatus {
    /// What every version says.
    #[serde(flatten)]
    pub status: Status,
    /// The extras in force; `None` from a daemon that knows none, and records none.
    pub extras: Option<Extras>,
    /// Why waits are not recorded, though the extras ask for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_missing: Option<String>,
    /// What the rate is divided by, while it is lowered to keep to the CPU budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate_divisor: Option<u32>,
}

impl FullStatus {
    /// This status, with these extras in force.
    pub fn new(status: Status, extras: Extras) -> Self {
        Self { status, extras: Some(extras), waits_missing: None, rate_divisor: None }
    }
}
