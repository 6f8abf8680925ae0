//! The daemon: a [`Profiler`] behind a control socket, with signals and systemd's notifications.
//!
//! The recorder is in `librecord`, and the settings and the protocol are in `libcontrol`.

mod service;

pub use libcontrol::{Status, Totals, control, settings};
#[cfg(feature = "replay")]
pub use librecord::replay;
pub use librecord::{Error, Job, Log, Profiler, serve_parser};
pub use service::{Args, ServiceError, run};
