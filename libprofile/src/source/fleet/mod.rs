//! The samples of a fleet. Its server filters and sums them by IDs, and this side gives those their
//! meaning: the selection is judged here, by the code that judges a store's, and never becomes SQL.

mod columns;
mod dictionary;
mod hosts;
mod ledger;
mod reading;
mod survey;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use libfleet::read::{Rollups, ShippedEvent, SymbolTables};
use libimage::debug::{Debuginfod, Finder};
use libstore::{ImageKey, Time};

use super::{ProfileBuilder, Source};
use crate::{Error, Query};

/// What hosts have shipped to ClickHouse.
#[derive(Debug)]
pub struct Fleet {
    tables: libfleet::Fleet,
    roots: Vec<PathBuf>,
    image_path: Vec<PathBuf>,
    symbols: Mutex<SymbolTables>,
}

impl Fleet {
    /// Binaries and debug files, which only lines and instructions need, are also looked for under
    /// `root`, and in or below `image_path`.
    pub fn new(tables: libfleet::Fleet, root: Option<PathBuf>, image_path: Vec<PathBuf>) -> Self {
        Self { tables, roots: Vec::from_iter(root), image_path, symbols: Mutex::default() }
    }

    fn symbols(&self) -> MutexGuard<'_, SymbolTables> {
        self.symbols.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn events_in(&self, time: &Range<Time>) -> Result<Vec<ShippedEvent>, Error> {
        let roster = self.tables.roster(time)?;
        let plan = self.tables.plan(time, &Vec::from_iter(&roster), Rollups::All)?;
        Ok(self.tables.all_entries(&plan.scope())?.into_values().collect())
    }
}

impl Source for Fleet {
    fn extent(&self) -> Result<Option<Range<Time>>, Error> {
        Ok(self.tables.extent()?)
    }

    fn read(
        &self,
        query: &Query,
        profile: &mut ProfileBuilder<'_>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<(), Error> {
        reading::read(self, query, profile, progress)
    }

    fn saved_symbols(&self, image: &ImageKey) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.symbols().get(&self.tables, image)?)
    }

    fn finder(&self) -> Finder {
        Finder::new(self.roots.clone(), self.image_path.clone(), Debuginfod::from_environment())
    }

    fn has_waits(&self, time: &Range<Time>) -> bool {
        self.events_in(time).unwrap_or_default().iter().any(|it| it.event.is_about_waits())
    }
}
