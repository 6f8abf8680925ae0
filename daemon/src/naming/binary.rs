//! Code that has been identified, and what was read from it.

use std::sync::{Arc, Mutex, Weak};

use libimage::UnwindTable;
use libstore::{ImageKey, Shelf};

use crate::lock;

#[derive(Default)]
struct Contents {
    symbols: Option<Vec<u8>>,
    /// Parsing failed, and would again.
    has_no_symbols: bool,
    unwind: Weak<UnwindTable>,
    has_no_unwind: bool,
}

/// One file's content. Every mapping of it shares this.
pub(super) struct Binary {
    pub(super) key: ImageKey,
    /// The build ID, where that could not be the key.
    pub(super) shared_id: Option<ImageKey>,
    /// Of two tables with one key, the one of higher rank is kept.
    pub(super) rank: u64,
    /// Held while its file is parsed, so that this happens once.
    pub(super) parsing: Mutex<()>,
    contents: Mutex<Contents>,
}

impl Binary {
    pub(super) fn new(key: ImageKey, rank: u64) -> Arc<Self> {
        Self::sharing(None, key, rank)
    }

    pub(super) fn sharing(shared_id: Option<ImageKey>, key: ImageKey, rank: u64) -> Arc<Self> {
        Arc::new(Self {
            key,
            shared_id,
            rank,
            parsing: Mutex::default(),
            contents: Mutex::default(),
        })
    }

    pub(super) fn lacks_symbols(&self, shelf: &Shelf) -> bool {
        let is_settled = {
            let contents = lock(&self.contents);
            contents.symbols.is_some() || contents.has_no_symbols
        };
        !is_settled && shelf.rank(&self.key).is_none_or(|saved| saved < self.rank)
    }

    pub(super) fn set_symbols(&self, symbols: Option<Vec<u8>>) {
        let mut contents = lock(&self.contents);
        (contents.has_no_symbols, contents.symbols) = (symbols.is_none(), symbols);
    }

    pub(super) fn take_symbols(&self) -> Option<Vec<u8>> {
        lock(&self.contents).symbols.take()
    }

    /// The outer `None` means that the table has to be read.
    pub(super) fn unwind_table(&self) -> Option<Option<Arc<UnwindTable>>> {
        let contents = lock(&self.contents);
        if contents.has_no_unwind { Some(None) } else { contents.unwind.upgrade().map(Some) }
    }

    /// The recorder decides for how long the table stays in memory.
    pub(super) fn set_unwind_table(&self, table: Option<&Arc<UnwindTable>>) {
        let mut contents = lock(&self.contents);
        contents.has_no_unwind = table.is_none();
        contents.unwind = table.map(Arc::downgrade).unwrap_or_default();
    }
}
