//! One program in one process: its threads, and the code in its memory.

use std::sync::Arc;

use libimage::is_in_system_directory;
use libperf::sampling::{Address, Backing, Mapping, Name, Task};
use rustc_hash::FxHashMap;

use super::address_space::AddressSpace;
use super::generated_code::GeneratedCode;
use super::identity::{Identity, Program};
use super::jitdumps::Jitdumps;
use super::mappings::is_plainly_binary;
use super::region_tree::Region;
use super::runtimes::{Hosted, HostedSlot};
use crate::model::{Basis, Code, Lookup, Origin, ProcessKey, Request, Sighting};

/// A process's mappings are looked up in `/proc` at most this often.
const SCAN_INTERVAL: u64 = 1_000_000_000;

/// A process that is sampled at this age is no part of a storm of execs.
const LASTING: u64 = 100_000_000;

pub(super) type Space = AddressSpace<Arc<Code>>;

/// All that is needed to make sense of a process's addresses. A clone keeps it as it was.
#[derive(Clone, Default)]
pub(super) struct Memory {
    pub(super) space: Space,
    pub(super) jitdumps: Jitdumps,
    /// Files are sought through them once the process has gone.
    pub(super) ancestors: [u32; 4],
    /// Present once one of its files may be a runtime.
    pub(super) runtime: Option<HostedSlot>,
}

impl Memory {
    #[inline]
    pub(super) fn hosted(&self) -> Option<&Hosted> {
        self.runtime.as_ref()?.get()
    }

    pub(super) fn sighting(&self, task: Task, mapping: &Mapping) -> Sighting {
        let (range, address) = (mapping.range.clone(), mapping.range.start);
        Sighting { task, ancestors: self.ancestors, range, address }
    }

    /// The file, and the offset in it, that `address` belongs to or was copied from.
    pub(super) fn file_at(&self, address: Address) -> Option<(Arc<Code>, u64)> {
        let region = self.space.find(address)?;
        match &region.code.origin {
            Origin::File { .. } => Some((region.code.clone(), region.offset_of(address))),
            Origin::Copy { file, start, offset, .. } => {
                Some((file.clone(), offset.wrapping_add(address.0 - start.0)))
            }
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Thread {
    pub(super) name: Name,
    pub(super) has_exited: bool,
}

#[derive(Default)]
pub(super) struct Process {
    pub(super) identity: Identity,
    pub(super) memory: Memory,
    pub(super) threads: FxHashMap<u32, Thread>,
    /// How often a thread was named. Until it changes, all names are as they were.
    pub(super) namings: u32,
    /// When it forked or ran exec; 0 if that was not seen.
    pub(super) began: u64,
    pub(super) is_sampled: bool,
    pub(super) generated: GeneratedCode,
    /// Whether it has mapped or inherited anonymous code.
    generates_code: bool,
    /// Whether its files have had checks of their own.
    has_checked_files: bool,
    pub(super) next_scan: u64,
    /// A sample from this time on has its details read again.
    pub(super) next_reading: u64,
    /// One from this time on has its files looked over for a runtime.
    pub(super) next_runtime_search: u64,
}

impl Process {
    pub(super) fn new(key: ProcessKey, began: u64) -> Self {
        let identity = Identity { key, ..Identity::default() };
        let (generated, next_runtime_search) =
            (GeneratedCode::new(key.pid, began), began + LASTING);
        Self { identity, began, generated, next_runtime_search, ..Self::default() }
    }

    /// The question about a process that is not fully known, unless there just was one.
    pub(super) fn scan(&mut self, time: u64) -> Option<Lookup> {
        (time >= self.next_scan).then(|| {
            self.next_scan = time + SCAN_INTERVAL;
            Lookup::Scan(Some(self.identity.key.pid))
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        !self.threads.is_empty() && self.threads.values().all(|thread| thread.has_exited)
    }

    /// Empty if it is unknown.
    pub(super) fn thread_name(&self, tid: u32) -> Name {
        self.threads.get(&tid).map(|thread| thread.name).unwrap_or_default()
    }

    pub(super) fn name_thread(&mut self, tid: u32, name: Name) -> &mut Thread {
        self.namings = self.namings.wrapping_add(1);
        if tid == self.identity.key.pid {
            self.identity.command = name;
        }
        let thread = self.threads.entry(tid).or_default();
        thread.name = name;
        thread
    }

    /// The anonymous code that a mapping made at `time` belongs to.
    fn anonymous_for(&mut self, mapping: &Mapping, time: u64) -> Arc<Code> {
        let code = self.generated.piece_for(&mapping.range, time);
        if code.reuse().is_some() {
            self.memory.jitdumps.describe_reused(&code);
        }
        code
    }

    pub(super) fn follow_exec(&mut self, before: &Self) {
        self.memory.ancestors = before.memory.ancestors;
        self.generated.follow_exec(&before.generated, &before.memory.space);
    }

    /// Takes over the memory of `parent`. From now on each has generated code of its own in it.
    pub(super) fn inherit_memory(&mut self, parent: &Self, task: Task) -> Option<Request> {
        self.memory = parent.memory.clone();
        self.memory.ancestors.rotate_right(1);
        self.memory.ancestors[0] = parent.identity.key.pid;
        self.generates_code = parent.generates_code;
        self.has_checked_files = parent.has_checked_files || parent.began + LASTING < self.began;

        let own = self.generated.inherit(&parent.generated, &mut self.memory.space)?;
        self.memory.jitdumps =
            parent.memory.jitdumps.for_child(self.began, &own, self.generated.reused());
        Some(Request::Capture(own, Sighting { task, ..Sighting::default() }))
    }

    /// In a storm of execs, mappings are taken to be of the file that an earlier process had. One
    /// that lasts has them checked after all, as they are sampled.
    pub(super) fn check_files_if_lasting(&mut self, now: u64) {
        let began = self.began;
        if now < began + LASTING || std::mem::replace(&mut self.has_checked_files, true) {
            return;
        }
        self.memory.space.replace_code(|code| match code.origin {
            Origin::File { backing: ref backing @ Backing::BuildId(_), mapped_at, offset }
                if mapped_at < began && !is_in_system_directory(&code.label) =>
            {
                let origin = Origin::File { backing: backing.clone(), mapped_at: began, offset };
                Some(Code::new(&code.label, origin))
            }
            _ => None,
        });
    }

    /// The request to watch its perf map, when it first maps anonymous code.
    pub(super) fn begin_generating(&mut self, task: Task) -> Option<Request> {
        let is_first = !std::mem::replace(&mut self.generates_code, true);
        let sighting = Sighting { task, ..Sighting::default() };
        is_first.then(|| Request::Capture(self.generated.anonymous(), sighting))
    }

    /// Anonymous code, which may be a copy of the file that has or had this place.
    pub(super) fn anonymous_region(
        &mut self,
        mapping: &Mapping,
        displaced: Option<(Arc<Code>, u64)>,
        time: u64,
    ) -> Region<Arc<Code>> {
        let (start, otherwise) = (mapping.range.start, self.anonymous_for(mapping, time));
        let code = match displaced.filter(|_| self.memory.jitdumps.of(otherwise.id).is_none()) {
            Some((file, offset)) => {
                let (label, basis) = (otherwise.label.clone(), Basis::Displaces);
                Code::new(&label, Origin::Copy { file, start, offset, otherwise, basis })
            }
            None => otherwise,
        };
        Region { range: mapping.range.clone(), offset: start.0, code }
    }

    /// A mapping of `file`. Unless that is plainly a binary, the process's perf map may name it.
    pub(super) fn file_region(
        &mut self,
        mapping: &Mapping,
        file: Arc<Code>,
        time: u64,
    ) -> Region<Arc<Code>> {
        let (range, start, offset) = (mapping.range.clone(), mapping.range.start, mapping.offset);
        let is_program =
            matches!(&self.identity.program, Program::File(path) if *path == file.label);
        if is_program || is_plainly_binary(mapping) {
            return Region { range, offset, code: file };
        }
        let (otherwise, basis) = (self.anonymous_for(mapping, time), Basis::Maps);
        let code = Code::new(&mapping.path, Origin::Copy { file, start, offset, otherwise, basis });
        Region { range, offset: start.0, code }
    }

    /// Takes the first jitdump that is its own, and asks for that to be opened.
    pub(super) fn adopt_jitdump(&mut self, task: Task, mapping: &Mapping) -> Option<Request> {
        // A child keeps its parent's mapping of the parent's dump.
        let parent = self.memory.ancestors[0];
        if !self.memory.jitdumps.would_take(&mapping.path)
            || self.began == 0 && parent > 1 && mapping.path.ends_with(format!("jit-{parent}.dump"))
        {
            return None;
        }
        let code = Code::new(&mapping.path, Origin::JitDump(mapping.backing.clone()));
        let sighting = self.memory.sighting(task, mapping);
        let request = Request::Read(code.clone(), sighting.clone());
        self.memory.jitdumps.adopt(code, sighting, &self.generated.anonymous());
        if let Some(reused) = self.generated.reused() {
            self.memory.jitdumps.describe_reused(reused);
        }
        Some(request)
    }
}
