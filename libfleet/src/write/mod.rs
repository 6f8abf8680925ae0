//! Sending a host's slices and symbols.

mod dictionary;
mod shipment;
mod span;
mod symbols;

use std::ops::Range;

use dictionary::Dictionary;
use libstore::{ImageKey, SavedSymbols, Time};
use rustc_hash::FxHashMap;
pub use shipment::{Origin, Receipt, Shipment};

use crate::{Error, Fleet};

/// A connection that remembers what it need not send again. After a failure, make a new one: the
/// server may have lost its last writes.
#[derive(Debug)]
pub struct Sender {
    fleet: Fleet,
    dictionary: Dictionary,
    /// The rank of each image's table that the fleet was seen to have within the hour.
    symbol_ranks: FxHashMap<ImageKey, u64>,
    is_mending: bool,
}

impl Sender {
    /// One that has sent nothing. If it `is_mending`, it looks for lost chunks of the symbol tables
    /// that the fleet says it has.
    pub fn new(fleet: Fleet, is_mending: bool) -> Self {
        Self {
            fleet,
            dictionary: Dictionary::default(),
            symbol_ranks: FxHashMap::default(),
            is_mending,
        }
    }

    /// Where it sends to.
    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    /// Begins an upload of slices that cover `time`, from the store that has these `symbols`.
    pub fn begin<'a>(
        &'a mut self,
        origin: &'a Origin,
        time: Range<Time>,
        symbols: &'a SavedSymbols,
    ) -> Shipment<'a> {
        Shipment::new(self, origin, time, symbols)
    }

    /// Sends the tables of these `images` that are better than the fleet's. Gives those that are damaged.
    pub fn send_symbols(
        &mut self,
        saved: &SavedSymbols,
        images: Vec<ImageKey>,
    ) -> Result<Vec<libstore::Error>, Error> {
        symbols::send(&self.fleet, saved, images, &mut self.symbol_ranks, self.is_mending)
    }
}
