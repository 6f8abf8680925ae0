//! The recorder. Samples pass through four stages, and no stage imports an earlier one:
//!
//! - `drain` empties the kernel's rings, and waits for nothing else.
//! - `aggregate` follows processes, unwinds stacks and sums samples into slices. It touches no file.
//! - `name` finds the files of sampled code, and gives a slice its images and symbols.
//! - `write` puts finished slices in the store.
//!
//! They hand each other the values in `model`. A [`Profiler`] drives them all, and an [`Importer`]
//! takes the place of `drain` for what another profiler recorded.

mod aggregate;
mod cpu_time;
mod drain;
mod import;
mod job;
mod log;
mod model;
mod name;
mod pool;
mod profiler;
#[cfg(any(test, feature = "replay"))]
pub mod replay;
mod threads;
mod write;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use import::{Importer, Recording};
pub use job::Job;
pub use log::Log;
pub use name::{RecordedFiles, Sought, serve_parser};
pub use profiler::{Error, Monitor, Profiler};

/// Every update under these locks leaves its data whole, so a panic elsewhere is no reason to stop.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
