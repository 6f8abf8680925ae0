//! The kernel's side of profiling: counters, rings, records and /proc.

mod libpfm;
mod open;
mod trial;

pub use libpfm::{Libpfm, host_events};
pub use open::{OpenError, kernel_setting, probe};
pub use trial::{Trial, opens, try_counting};
