//! The kernel's side of profiling: counters, rings, records and /proc.

pub mod command;
mod counting;
mod descendants;
pub mod descriptors;
pub mod heap;
mod libpfm;
mod negotiate;
mod open;
pub mod procfs;
mod regions;
pub mod sampling;
mod trial;
pub mod workload;

pub use counting::{Counters, Place, Tally, allow_many_counters};
pub use descendants::Descendants;
pub use libpfm::{Libpfm, host_events};
pub use open::{OpenError, kernel_setting, probe};
pub use regions::{ProbeCost, RegionError, RegionTotals, Regions, Totals, probe_cost};
pub use trial::{Trial, permitted, run_together, try_counting};
