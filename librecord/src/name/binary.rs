//! Code that has been identified, and what was read from it.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Instant;

use libimage::{Layout, UnwindTable};
use libruntime::Description;
use libstore::ImageKey;

use super::debug_files::DebugSearch;

/// A stripped file's rank is its size, and this more with the names of its debug file.
pub(super) const WITH_DEBUG_FILE: u64 = 1 << 62;
/// An unstripped file's rank is this and the digest of its names.
pub(super) const UNSTRIPPED: u64 = 1 << 63;

/// One file's content, which every mapping of it has in common.
pub(super) struct Binary {
    pub(super) key: ImageKey,
    /// Its build ID, which is not its key if it shares that with another layout or other names.
    pub(super) build_id: Option<Vec<u8>>,
    pub(super) layout: Option<Layout>,
    pub(super) debug: DebugSearch,
    /// Of two tables with one key, the one of higher rank is kept.
    pub(super) rank: Cell<u64>,
    /// It is stripped, and has the rank of the unstripped build for as long as it has a debug file.
    pub(super) is_ranked_by_debug_file: bool,
    /// That of the store's table, when it was last asked.
    pub(super) saved_rank: Cell<u64>,
    /// Held while its file is parsed, so that this happens once.
    pub(super) parsing: tokio::sync::Mutex<()>,
    /// Its symbols, from when they were read until they are saved.
    pub(super) unsaved: RefCell<Option<Arc<Vec<u8>>>>,
    /// When the store was last seen to have them.
    pub(super) seen_saved_at: Cell<Option<Instant>>,
    /// Parsing failed, and would again.
    pub(super) has_no_symbols: Cell<bool>,
    /// The runtime in it, once that was asked.
    pub(super) runtime: OnceCell<Option<Arc<Description>>>,
    has_no_unwind_table: Cell<bool>,
    /// The aggregator decides for how long the table stays in memory.
    unwind_table: RefCell<Weak<UnwindTable>>,
}

impl Binary {
    pub(super) fn new(key: ImageKey, rank: u64) -> Rc<Self> {
        Rc::new(Self::bare(key, rank))
    }

    /// One of which nothing more is known yet.
    pub(super) fn bare(key: ImageKey, rank: u64) -> Self {
        Self {
            key,
            build_id: None,
            layout: None,
            debug: DebugSearch::default(),
            rank: Cell::new(rank),
            is_ranked_by_debug_file: false,
            saved_rank: Cell::default(),
            parsing: tokio::sync::Mutex::default(),
            unsaved: RefCell::default(),
            seen_saved_at: Cell::default(),
            has_no_symbols: Cell::default(),
            runtime: OnceCell::new(),
            has_no_unwind_table: Cell::default(),
            unwind_table: RefCell::default(),
        }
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
