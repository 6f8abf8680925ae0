//! The unwind tables that are in memory, and those that are on their way.

use std::cell::Cell;
use std::sync::Arc;

use libimage::{Code as Place, FileOffset, UnwindTable};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Code, CodeId, Origin};

/// Past either, the tables that have gone unused longest are dropped, and read again if need be.
/// Those of the last seconds stay in any case.
const MEMORY_LIMIT: usize = 24 << 20;
const MOST_ENTRIES: usize = 2048;
const IN_USE: u64 = 2_000_000_000;
const UNUSED: u64 = 300_000_000_000;
/// A table that takes longer than this is done without.
const PATIENCE: u64 = 3_000_000_000;

struct Entry {
    table: Option<Arc<UnwindTable>>,
    bias: u64,
    used_at: Cell<u64>,
}

#[derive(Default)]
pub(super) struct UnwindTables {
    entries: FxHashMap<CodeId, Entry>,
    asked_at: FxHashMap<CodeId, u64>,
    /// At least the memory of all tables; pieces of code may share one.
    memory: usize,
    /// What was in memory after the last eviction, which may have been over the limits.
    kept: (usize, usize),
}

impl UnwindTables {
    /// What the walker needs to know of a place; `None` until its table has arrived.
    #[inline]
    pub(super) fn place(&self, code: &Code, offset: u64, time: u64) -> Option<Place<'_>> {
        if !matches!(code.origin, Origin::File { .. } | Origin::Copy { .. } | Origin::Vdso) {
            return Some(Place::NoTable);
        }
        let entry = self.entries.get(&code.id)?;
        entry.used_at.set(time);
        let offset = FileOffset(offset.wrapping_add(entry.bias));
        Some(entry.table.as_deref().map_or(Place::NoTable, |table| Place::Table(table, offset)))
    }

    /// Returns whether the table has yet to be asked for.
    pub(super) fn await_table(&mut self, code: &Code, now: u64) -> bool {
        let is_new = !self.asked_at.contains_key(&code.id);
        self.asked_at.entry(code.id).or_insert(now);
        is_new
    }

    pub(super) fn is_awaited(&self, code: CodeId) -> bool {
        self.asked_at.contains_key(&code)
    }

    pub(super) fn insert(
        &mut self,
        code: CodeId,
        table: Option<Arc<UnwindTable>>,
        bias: u64,
        now: u64,
    ) {
        self.asked_at.remove(&code);
        self.memory += table.as_ref().map_or(0, |table| table.memory());
        self.entries.insert(code, Entry { table, bias, used_at: Cell::new(now) });
        if self.memory > MEMORY_LIMIT.max(self.kept.0 / 4 * 5)
            || self.entries.len() > MOST_ENTRIES.max(self.kept.1) / 4 * 5
        {
            self.evict(now);
        }
    }

    pub(super) fn give_up_on_late(&mut self, now: u64) {
        let late = self.asked_at.iter().filter(|&(_, &asked_at)| asked_at + PATIENCE < now);
        let late: Vec<CodeId> = late.map(|(&code, _)| code).collect();
        late.into_iter().for_each(|code| self.insert(code, None, 0, now));
    }

    /// Between slices. A file that could not be reached is tried again in the next.
    pub(super) fn tidy(&mut self, now: u64) {
        self.entries.retain(|_, entry| entry.table.is_some() && entry.used_at.get() + UNUSED > now);
        self.evict(now);
    }

    fn evict(&mut self, now: u64) {
        let mut by_use: Vec<_> = self.entries.drain().collect();
        by_use.sort_unstable_by_key(|(_, entry)| std::cmp::Reverse(entry.used_at.get()));
        let mut kept = FxHashSet::default();
        self.memory = 0;
        for (code, entry) in by_use {
            let table = entry.table.as_ref().filter(|table| !kept.contains(&Arc::as_ptr(table)));
            let memory = table.map_or(0, |table| table.memory());
            let fits = self.memory + memory <= MEMORY_LIMIT && self.entries.len() < MOST_ENTRIES;
            if fits || entry.used_at.get() + IN_USE > now {
                self.memory += memory;
                kept.extend(table.map(Arc::as_ptr));
                self.entries.insert(code, entry);
            }
        }
        self.kept = (self.memory, self.entries.len());
    }
}
