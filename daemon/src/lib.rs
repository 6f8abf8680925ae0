//! The recorder, and the daemon that keeps it running.
//!
//! A [`Profiler`] has three kinds of thread. The drain thread empties the kernel's rings into the
//! recorder, and waits for nothing else. Naming workers open the files of sampled code. The sink
//! thread writes finished slices to the store. `oprofiled` puts a control socket in front of one,
//! and `operf` drives one directly.

mod log;
mod naming;
mod profiler;
mod recorder;
mod recording;
#[cfg(any(test, feature = "replay"))]
pub mod replay;
mod service;
mod sink;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use libcontrol::{Status, Totals, control, settings};
pub use log::Log;
pub use naming::serve_parser;
pub use profiler::{Error, Job, Profiler};
pub use service::{Args, ServiceError, run};

/// Every update under these locks leaves its data whole, so a panic elsewhere is no reason to stop.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
