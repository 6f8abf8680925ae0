//! What can be counted: event tables, CPU detection, validation and encoding.

mod resolved;

pub use resolved::{Encoding, ResolvedEvent, Sampling};
