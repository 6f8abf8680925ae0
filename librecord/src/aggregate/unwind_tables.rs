//! The unwind tables that are in memory, and those that are on their way.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use libimage::{Code as Place, FileOffset, UnwindTable};
use libperf::sampling::{Address, Change};
use rustc_hash::{FxHashMap, FxHashSet};

use super::frames::MappedSample;
use super::generated_rules::{Dumps, Seal, SealedRegions};
use super::region_tree::Region;
use crate::model::{Code, CodeId, Origin, Request, Sighting};

/// Past either, the tables that have gone unused longest are dropped, and read again if need be.
/// Those of the last seconds stay in any case.
const MEMORY_LIMIT: usize = 24 << 20;
const MOST_ENTRIES: usize = 2048;
const IN_USE: u64 = 2_000_000_000;
/// After a burst of large programs, little is kept of the tables that have rested for this long.
const RESTING: u64 = 25_000_000_000;
const MEMORY_AT_REST: usize = 4 << 20;
const UNUSED: u64 = 300_000_000_000;
/// A table that takes longer than this is done without.
const PATIENCE: u64 = 3_000_000_000;

pub(super) static NO_RULES: LazyLock<UnwindTable> = LazyLock::new(UnwindTable::without_rules);

struct Entry {
    table: Option<Arc<UnwindTable>>,
    bias: u64,
    used_at: AtomicU64,
}

impl Entry {
    fn used_at(&self) -> u64 {
        self.used_at.load(Ordering::Relaxed)
    }

    /// Threads that all wrote for each sample would fight over the C library's entry.
    #[inline]
    fn note_use(&self, time: u64) {
        if time > self.used_at() + IN_USE / 16 {
            self.used_at.store(time, Ordering::Relaxed);
        }
    }
}

/// The code whose table has yet to come, and where it is to be found. For anonymous code, the table
/// is that of the region in which it was seen.
pub(super) struct Needed(Arc<Code>, Sighting);

#[derive(Default)]
pub(super) struct UnwindTables {
    entries: FxHashMap<CodeId, Entry>,
    asked_at: FxHashMap<CodeId, u64>,
    sealed: SealedRegions,
    pub(super) dumps: Dumps,
    /// At least the memory of all tables; pieces of code may share one.
    memory: usize,
    /// What was in memory after the last eviction, which may have been over the limits.
    kept: (usize, usize),
}

impl UnwindTables {
    /// What the walker needs to know of an address in `region`.
    #[inline]
    pub(super) fn place(
        &self,
        mapped: MappedSample<'_>,
        region: &Region<Arc<Code>>,
        address: Address,
    ) -> Result<Place<'_>, Box<Needed>> {
        let in_table = || {
            let place = self.place_in(&region.code, region.offset_of(address), mapped.sample.time);
            place.ok_or_else(|| {
                Box::new(Needed(region.code.clone(), mapped.sighting(region, address)))
            })
        };
        match region.code.origin {
            Origin::File { .. } | Origin::Vdso => Ok(match in_table()? {
                // In a binary, frame pointers could skip a caller.
                Place::NoTable => Place::Table(&NO_RULES, FileOffset::default()),
                place => place,
            }),
            Origin::Copy { .. } => in_table(),
            Origin::Anonymous { .. } => self.generated_place(mapped, region, address),
            _ => Ok(Place::NoTable),
        }
    }

    /// A JIT may hold its dump back in a buffer until it ends, and then its memory is gone. So the
    /// memory is asked first, and one of the two can always tell.
    fn generated_place(
        &self,
        mapped: MappedSample<'_>,
        region: &Region<Arc<Code>>,
        address: Address,
    ) -> Result<Place<'_>, Box<Needed>> {
        let (pid, time) = (mapped.sample.task.pid, mapped.sample.time);
        let (mut by_code, mut unchanged_since) = (Place::NoTable, time);
        let needed = |code: &Arc<Code>| Needed(code.clone(), mapped.sighting(region, address));
        match self.sealed.seal_of(pid, &region.range) {
            Seal::Unseen => return Err(needed(&region.code).into()),
            Seal::Known(sealed, first_sampled) => {
                by_code = self.place_in(sealed, address.0, time).ok_or_else(|| needed(sealed))?;
                if matches!(by_code, Place::Table(..)) {
                    unchanged_since = first_sampled;
                }
            }
            Seal::Open => {}
        }
        let dumps = mapped.memory.jitdumps.of(region.code.id).into_iter();
        for dump in dumps.flat_map(|dump| dump.lineage()) {
            let time = time.min(dump.until);
            if self.dumps.is_behind(&dump.code, time.min(unchanged_since)) {
                // A dump has an entry only once it was given up on.
                if self.entries.contains_key(&dump.code.id) {
                    break;
                }
                return Err(Needed(dump.code.clone(), dump.sighting.clone()).into());
            }
            if let Some((table, offset)) = self.dumps.place(&dump.code, address, time) {
                return Ok(Place::Table(table, offset));
            }
        }
        Ok(by_code)
    }

    /// `None` until the table has arrived.
    #[inline]
    fn place_in(&self, code: &Code, offset: u64, time: u64) -> Option<Place<'_>> {
        let entry = self.entries.get(&code.id)?;
        entry.note_use(time);
        let offset = FileOffset(offset.wrapping_add(entry.bias));
        Some(entry.table.as_deref().map_or(Place::NoTable, |table| Place::Table(table, offset)))
    }

    /// Gives the code that a sample at `time` must wait for, and the request unless that was made.
    pub(super) fn await_table(&mut self, needed: Needed, time: u64) -> (CodeId, Option<Request>) {
        let Needed(mut code, sighting) = needed;
        if matches!(code.origin, Origin::Anonymous { .. }) {
            match self.sealed.add(sighting.task.pid, sighting.range.clone(), time) {
                Some(sealed) => code = sealed,
                None => return (code.id, None),
            }
        }
        let (id, is_new) = (code.id, !self.is_awaited(code.id));
        self.asked_at.entry(id).or_insert(time);
        (id, is_new.then_some(Request::Unwind(code, sighting)))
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
        self.entries.insert(code, Entry { table, bias, used_at: now.into() });
        if self.memory > MEMORY_LIMIT.max(self.kept.0 / 4 * 5)
            || self.entries.len() > MOST_ENTRIES.max(self.kept.1) / 4 * 5
        {
            self.evict(now);
        }
    }

    pub(super) fn note_dump_read(&mut self, dump: &Arc<Code>, time: u64) {
        self.asked_at.remove(&dump.id);
        self.dumps.note_read(dump, time);
    }

    /// Whether `change` may outdate rules that earlier samples need.
    pub(super) fn is_touched_by(&self, change: &Change) -> bool {
        match change {
            Change::Map(task, _) | Change::Exec(task, _) | Change::Fork { child: task, .. } => {
                self.sealed.has_any_of(task.pid)
            }
            _ => matches!(change, Change::GapEnds),
        }
    }

    /// Forgets the rules that `change` outdates.
    pub(super) fn observe(&mut self, change: &Change) {
        match change {
            Change::Map(task, mapping) => self.sealed.forget(task.pid, &mapping.range),
            Change::Exec(task, _) => self.sealed.forget_process(task.pid),
            Change::Fork { child, parent } if child.pid != parent.pid => {
                self.sealed.forget_process(child.pid);
            }
            Change::GapEnds => self.sealed = SealedRegions::default(),
            _ => {}
        }
    }

    pub(super) fn give_up_on_late(&mut self, now: u64) {
        let late = self.asked_at.iter().filter(|&(_, &asked_at)| asked_at + PATIENCE < now);
        let late: Vec<CodeId> = late.map(|(&code, _)| code).collect();
        late.into_iter().for_each(|code| self.insert(code, None, 0, now));
    }

    /// Between slices. A file that could not be reached is tried again in the next.
    pub(super) fn tidy(&mut self, now: u64) {
        self.sealed.refuse(|code| self.entries.get(&code).is_some_and(|it| it.table.is_none()));
        self.entries.retain(|_, entry| entry.table.is_some() && entry.used_at() + UNUSED > now);
        self.sealed.tidy();
        self.dumps.tidy();
        self.evict(now);
    }

    fn evict(&mut self, now: u64) {
        let mut by_use: Vec<_> = self.entries.drain().collect();
        by_use.sort_unstable_by_key(|(_, entry)| std::cmp::Reverse(entry.used_at()));
        let mut kept = FxHashSet::default();
        let mut resting = 0;
        self.memory = 0;
        for (code, entry) in by_use {
            let table = entry.table.as_ref().filter(|table| !kept.contains(&Arc::as_ptr(table)));
            let memory = table.map_or(0, |table| table.memory());
            let at_rest = if entry.used_at() + RESTING < now { memory } else { 0 };
            let fits = self.memory + memory <= MEMORY_LIMIT
                && self.entries.len() < MOST_ENTRIES
                && resting + at_rest <= MEMORY_AT_REST;
            if fits || entry.used_at() + IN_USE > now {
                self.memory += memory;
                resting += at_rest;
                kept.extend(table.map(Arc::as_ptr));
                self.entries.insert(code, entry);
            }
        }
        self.kept = (self.memory, self.entries.len());
    }
}
