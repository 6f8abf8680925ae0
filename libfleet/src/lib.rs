//! The samples of many hosts in ClickHouse. `docs/fleet.md` describes the tables.
//!
//! The invariants:
//!
//! - Rows belong to an *upload*, whose ID is random and is never sent twice. They count only once
//!   the upload's spans have been written, and only if their samples add up to what those say.
//! - Of a host's uploads that share a slice, readers take the one with the most slices, and then
//!   the latest. So a writer that is in doubt sends again, and nothing counts twice.
//! - A roll-up stands in for the uploads of its time only while they are the ones it was made from.
//! - SQL holds numbers alone. Names are entries of a dictionary, which readers match themselves.

mod error;
mod http;
pub mod read;
mod server;
mod tables;
mod upkeep;
pub mod write;

pub use error::Error;
pub use http::{Access, Address, Endpoint};
pub use tables::{Fleet, Labels, Setup, Upload};
pub use upkeep::Upkeep;
