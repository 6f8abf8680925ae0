//! Asking a fleet. The server filters and sums by IDs, and the reader looks those up.
//!
//! The [`Fleet::roster`] says who has reported. A [`Plan`] then fixes the uploads and roll-ups that
//! count, so that its [`Ledger`] and its [`Sums`] are about the same samples while hosts ship more.

mod entries;
mod ledger;
mod plan;
mod roster;
mod sums;
mod symbols;

pub use entries::Scope;
pub use ledger::{Class, Ledger, Stretch, Total};
pub(crate) use plan::{PLACE_OF_UPLOADS, place_of};
pub use plan::{Plan, Rollups};
pub use roster::Reporter;
pub use sums::{Column, Filter, Steps, Sum, Sums};
pub(crate) use sums::{KEPT_AND_SQUARES, MIDDLE};
pub use symbols::SymbolTables;

#[cfg(doc)]
use crate::Fleet;
pub use crate::tables::entry::{Application, Callers, Entry, ShippedEvent};
pub use crate::tables::upload::Contents;
