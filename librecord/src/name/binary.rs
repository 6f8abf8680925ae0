//! Code that has been identified, and what was read from it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Instant;

use libimage::UnwindTable;
use libstore::ImageKey;

/// One file's content, which every mapping of it has in common.
pub(super) struct Binary {
    pub(super) key: ImageKey,
    /// The build ID, where that could not be the key.
    pub(super) shared_id: Option<ImageKey>,
    /// Of two tables with one key, the one of higher rank is kept.
    pub(super) rank: u64,
    /// Held while its file is parsed, so that this happens once.
    pub(super) parsing: tokio::sync::Mutex<()>,
    /// Its symbols, from when they were read until they are saved.
    pub(super) unsaved: RefCell<Option<Arc<Vec<u8>>>>,
    /// When the store was last seen to have them.
    pub(super) seen_saved_at: Cell<Option<Instant>>,
    /// Parsing failed, and would again.
    pub(super) has_no_symbols: Cell<bool>,
    has_no_unwind_table: Cell<bool>,
    /// The aggregator decides for how long the table stays in memory.
    unwind_table: RefCell<Weak<UnwindTable>>,
}

impl Binary {
    pub(super) fn new(key: ImageKey, rank: u64) -> Rc<Self> {
        Self::sharing(None, key, rank)
    }

    pub(super) fn sharing(shared_id: Option<ImageKey>, key: ImageKey, rank: u64) -> Rc<Self> {
        Rc::new(Self {
            key,
            shared_id,
            rank,
            parsing: tokio::sync::Mutex::default(),
            unsaved: RefCell::default(),
            seen_saved_at: Cell::default(),
            has_no_symbols: Cell::default(),
            has_no_unwind_table: Cell::default(),
            unwind_table: RefCell::default(),
        })
    }

    /// Its unwind table, while that is in memory.
    pub(super) fn unwind_table(&self) -> Option<Arc<UnwindTable>> {
        self.unwind_table.borrow().upgrade()
    }

    pub(super) fn has_no_unwind_table(&self) -> bool {
        self.has_no_unwind_table.get()
    }

    pub(super) fn set_unwind_table(&self, table: Option<&Arc<UnwindTable>>) {
        self.has_no_unwind_table.set(table.is_none());
        self.unwind_table.replace(table.map(Arc::downgrade).unwrap_or_default());
    }
}
