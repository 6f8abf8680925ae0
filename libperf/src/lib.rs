//! The kernel's side of profiling: counters, rings, records and /proc.

pub mod command;
pub mod descriptors;
mod libpfm;
mod open;
pub mod procfs;
pub mod sampling;
mod trial;

pub use libpfm::{Libpfm, host_events};
pub use open::{OpenError, kernel_setting, probe};
pub use trial::{Trial, opens, try_counting};
