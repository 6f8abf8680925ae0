//! The daemon's settings and its control protocol, for tools that do not link the recorder too.

pub mod control;
pub mod settings;
mod status;
pub mod wire;

pub use status::{FullStatus, Status, Totals};
