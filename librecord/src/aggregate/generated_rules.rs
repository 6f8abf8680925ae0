//! Unwind rules for anonymous code. They come from its jitdump, or from the code itself where that
//! cannot change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use libimage::{FileOffset, UnwindTable};
use libperf::sampling::Address;
use rustc_hash::FxHashMap;

use crate::model::{Code, CodeId, DumpRules, Origin};

/// A larger region is a JIT's heap of code, which keeps changing.
const LARGEST_REGION: u64 = 2 << 20;
/// Past this, all regions are forgotten between slices, and read again.
const MOST_REGIONS: usize = 1024;
/// In one slice. A JIT that keeps sealing and unsealing its code is left to its frame pointers.
const MOST_READINGS_OF_PROCESS: u32 = 16;
/// Of all jitdumps together. Past either, further functions are left to their frame pointers.
const MOST_FUNCTIONS: usize = 1 << 18;
const MEMORY_LIMIT: usize = 16 << 20;

struct SealedRegion {
    /// What its table is asked for and kept under.
    code: Arc<Code>,
    range: Range<Address>,
    first_sampled: u64,
    /// It turned out to be writable, and is not asked about again.
    is_refused: bool,
}

#[derive(Default)]
struct ProcessRegions {
    regions: Vec<SealedRegion>,
    readings: u32,
}

/// What is known of a region of anonymous code.
pub(super) enum Seal<'a> {
    /// The code that stands for it as it is now, and the time of its first sample.
    Known(&'a Arc<Code>, u64),
    /// It is to be [added](SealedRegions::add).
    Unseen,
    /// It has no table.
    Open,
}

/// The anonymous regions that have been sampled, by PID.
#[derive(Default)]
pub(super) struct SealedRegions(FxHashMap<u32, ProcessRegions>);

impl SealedRegions {
    pub(super) fn seal_of(&self, pid: u32, range: &Range<Address>) -> Seal<'_> {
        if range.end.0 - range.start.0 > LARGEST_REGION {
            return Seal::Open;
        }
        let Some(process) = self.0.get(&pid) else { return Seal::Unseen };
        match process.regions.iter().find(|known| known.range == *range) {
            Some(known) if !known.is_refused => Seal::Known(&known.code, known.first_sampled),
            None if process.readings < MOST_READINGS_OF_PROCESS => Seal::Unseen,
            _ => Seal::Open,
        }
    }

    /// Takes a region that was sampled at `time`, and gives its code unless it has no table.
    pub(super) fn add(&mut self, pid: u32, range: Range<Address>, time: u64) -> Option<Arc<Code>> {
        match self.seal_of(pid, &range) {
            Seal::Known(code, _) => return Some(code.clone()),
            Seal::Open => return None,
            Seal::Unseen => {}
        }
        let code = Code::new(format!("anon (tgid:{pid})").as_ref(), Origin::Sealed);
        let process = self.0.entry(pid).or_default();
        process.readings += 1;
        let region =
            SealedRegion { code: code.clone(), range, first_sampled: time, is_refused: false };
        process.regions.push(region);
        Some(code)
    }

    /// Takes note of the regions whose code `has_no_table`.
    pub(super) fn refuse(&mut self, has_no_table: impl Fn(CodeId) -> bool) {
        for region in self.0.values_mut().flat_map(|process| &mut process.regions) {
            region.is_refused |= has_no_table(region.code.id);
        }
    }

    pub(super) fn has_any_of(&self, pid: u32) -> bool {
        self.0.get(&pid).is_some_and(|process| !process.regions.is_empty())
    }

    /// Takes note that these addresses of a process may hold other code from now on.
    pub(super) fn forget(&mut self, pid: u32, range: &Range<Address>) {
        if let Some(process) = self.0.get_mut(&pid) {
            let is_apart = |known: &Range<_>| known.end <= range.start || range.end <= known.start;
            process.regions.retain(|region| is_apart(&region.range));
        }
    }

    pub(super) fn forget_process(&mut self, pid: u32) {
        self.0.remove(&pid);
    }

    /// Between slices.
    pub(super) fn tidy(&mut self) {
        let is_full = self.0.values().map(|it| it.regions.len()).sum::<usize>() > MOST_REGIONS;
        self.0.retain(|_, process| !is_full && !process.regions.is_empty());
        self.0.values_mut().for_each(|process| process.readings = 0);
    }
}

struct Function {
    since: u64,
    size: u64,
    /// Its table, and the offset of its first byte in that.
    rules: (Arc<UnwindTable>, u64),
}

#[derive(Default)]
struct Dump {
    code: Weak<Code>,
    /// It has been read as far as it was written at this time.
    read_at: u64,
    has_functions: bool,
    /// Those that have rules, by address.
    functions: BTreeMap<u64, Function>,
    memory: usize,
}

/// The rules in jitdumps.
#[derive(Default)]
pub(super) struct Dumps(FxHashMap<CodeId, Dump>);

impl Dumps {
    /// Whether reading `dump` now may tell more of a sample at `time`. Most dumps have no rules.
    pub(super) fn is_behind(&self, dump: &Code, time: u64) -> bool {
        self.0
            .get(&dump.id)
            .is_none_or(|dump| dump.read_at < time && (dump.memory > 0 || !dump.has_functions))
    }

    pub(super) fn place(
        &self,
        dump: &Code,
        Address(address): Address,
        time: u64,
    ) -> Option<(&UnwindTable, FileOffset)> {
        let (start, function) = self.0.get(&dump.id)?.functions.range(..=address).next_back()?;
        let (within, (table, offset)) = (address - start, &function.rules);
        (within < function.size && function.since <= time)
            .then(|| (&**table, FileOffset(offset.wrapping_add(within))))
    }

    fn dump(&mut self, code: &Arc<Code>) -> &mut Dump {
        self.0
            .entry(code.id)
            .or_insert_with(|| Dump { code: Arc::downgrade(code), ..Dump::default() })
    }

    pub(super) fn note_read(&mut self, code: &Arc<Code>, time: u64) {
        self.dump(code).read_at = time;
    }

    pub(super) fn add(&mut self, code: &Arc<Code>, DumpRules { table, functions }: DumpRules) {
        let count: usize = self.0.values().map(|dump| dump.functions.len()).sum();
        let memory: usize = self.0.values().map(|dump| dump.memory).sum();
        let table = table.filter(|_| count < MOST_FUNCTIONS && memory < MEMORY_LIMIT);
        let dump = self.dump(code);
        dump.has_functions = true;
        dump.memory += table.as_ref().map_or(0, |table| table.memory());
        for new in functions {
            let end = new.address.saturating_add(new.size);
            while let Some((&start, old)) = dump.functions.range(..end).next_back()
                && start.saturating_add(old.size) > new.address
            {
                dump.functions.remove(&start);
            }
            if let Some(rules) = table.clone().zip(new.rules_at) {
                dump.functions
                    .insert(new.address, Function { since: new.time, size: new.size, rules });
            }
        }
    }

    /// Between slices.
    pub(super) fn tidy(&mut self) {
        self.0.retain(|_, dump| dump.code.strong_count() > 0);
    }
}
