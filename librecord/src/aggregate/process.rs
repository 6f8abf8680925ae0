//! One program in one process: its threads, and the code in its memory.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use libimage::is_in_system_directory;
use libperf::sampling::{Address, Backing, Mapping, Name, Task};
use rustc_hash::FxHashMap;

use super::address_space::{AddressSpace, Region};
use super::identity::{Identity, Program};
use super::mappings::is_plainly_binary;
use crate::model::{Basis, Code, CodeId, Lookup, Origin, ProcessKey, Request, Reuse, Sighting};

/// A process's mappings are looked up in `/proc` at most this often.
const SCAN_INTERVAL: u64 = 1_000_000_000;

/// Generated code keeps the names of no more ancestors than this.
const MOST_GENERATIONS: usize = 8;

/// A process that is sampled at this age is no part of a storm of execs.
const LASTING: u64 = 100_000_000;

pub(super) type Space = AddressSpace<Arc<Code>>;

/// All that is needed to make sense of a process's addresses. A clone keeps it as it was.
#[derive(Clone, Default)]
pub(super) struct Memory {
    pub(super) space: Space,
    /// Its own, or else the nearest that it inherited.
    jitdump: Option<Arc<Jitdump>>,
    /// The same for reused addresses, of which no dump from before their reuse tells.
    reused_jitdump: Option<Arc<Jitdump>>,
    /// Files are sought through them once the process has gone.
    pub(super) ancestors: [u32; 4],
}

pub(super) struct Jitdump {
    /// The anonymous code that it describes.
    pub(super) describes: CodeId,
    pub(super) code: Arc<Code>,
    pub(super) sighting: Sighting,
    /// What it places after this time is not in this process: it is an ancestor's, which forked.
    pub(super) until: u64,
    /// It describes what this one does not.
    inherited: Option<Arc<Jitdump>>,
}

impl Jitdump {
    /// This one and those behind it.
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |dump| dump.inherited.as_deref())
    }

    /// This one alone, for other code.
    fn describing(&self, code: &Code, until: u64) -> Self {
        let (describes, until) = (code.id, self.until.min(until));
        Self {
            describes,
            code: self.code.clone(),
            sighting: self.sighting.clone(),
            until,
            inherited: None,
        }
    }
}

impl Memory {
    pub(super) fn jitdump_of(&self, code: CodeId) -> Option<&Jitdump> {
        let dumps = [self.jitdump.as_deref(), self.reused_jitdump.as_deref()];
        dumps.into_iter().flatten().find(|dump| dump.describes == code)
    }

    /// Adds the addresses that a perf map may name to `places`.
    fn add_generated(&self, places: &mut AddressSpace<()>) {
        for Region { range, code, .. } in self.space.regions() {
            if matches!(code.origin, Origin::Anonymous { .. } | Origin::Copy { .. }) {
                places.map(Region { range: range.clone(), offset: 0, code: () });
            }
        }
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
    pub(super) anonymous: Option<Arc<Code>>,
    /// Where generated code lay when it forked or ran exec.
    earlier_code: Option<AddressSpace<()>>,
    follows_exec: bool,
    /// The anonymous code that has been mapped there since.
    pub(super) reused: Option<Arc<Code>>,
    /// Whether it has mapped or inherited anonymous code.
    generates_code: bool,
    /// Whether its files have had checks of their own.
    has_checked_files: bool,
    pub(super) next_scan: u64,
    /// A sample from this time on has its details read again.
    pub(super) next_reading: u64,
}

impl Process {
    pub(super) fn new(key: ProcessKey, began: u64) -> Self {
        Self { identity: Identity { key, ..Identity::default() }, began, ..Self::default() }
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

    fn anonymous(&mut self) -> Arc<Code> {
        let new = || anonymous_code(self.identity.key.pid, self.began, None);
        self.anonymous.get_or_insert_with(new).clone()
    }

    /// The anonymous code that a mapping made at `time` belongs to.
    fn anonymous_for(&mut self, mapping: &Mapping, time: u64) -> Arc<Code> {
        let rest = self.anonymous();
        if !self.earlier_code.as_ref().is_some_and(|places| places.overlaps(&mapping.range)) {
            return rest;
        }
        let new = || {
            reused_code(&rest, self.began, self.identity.key.pid, rest.parent(), self.follows_exec)
        };
        let code = self.reused.get_or_insert_with(new).clone();
        code.reuse().inspect(|reuse| _ = reuse.mapped_at.fetch_max(time, Ordering::Relaxed));
        self.describe_reused();
        code
    }

    /// Lets its own jitdump name the reused addresses too.
    fn describe_reused(&mut self) {
        let is_own = |dump: &&Jitdump| dump.until == u64::MAX;
        let Memory { jitdump, reused_jitdump, .. } = &mut self.memory;
        if let (Some(code), Some(own)) = (&self.reused, jitdump.as_deref().filter(is_own))
            && reused_jitdump.as_deref().filter(is_own).is_none()
        {
            *reused_jitdump = Some(Arc::new(own.describing(code, u64::MAX)));
        }
    }

    /// The perf map outlasts an exec, with the lines of the programs `before` it.
    pub(super) fn follow_exec(&mut self, before: &Self) {
        self.memory.ancestors = before.memory.ancestors;
        self.follows_exec = true;
        self.earlier_code = before.earlier_code.clone();
        if before.anonymous.is_some() {
            before.memory.add_generated(self.earlier_code.get_or_insert_default());
        }
    }

    /// Takes over the memory of `parent`. From now on each has generated code of its own in it.
    pub(super) fn inherit_memory(&mut self, parent: &Self, task: Task) -> Option<Request> {
        self.memory = parent.memory.clone();
        self.memory.ancestors.rotate_right(1);
        self.memory.ancestors[0] = parent.identity.key.pid;
        self.generates_code = parent.generates_code;
        self.has_checked_files = parent.has_checked_files || parent.began + LASTING < self.began;

        let theirs = parent.anonymous.as_ref()?;
        let generations = iter::successors(Some(theirs), |code| code.parent()).count();
        let inherited = (generations <= MOST_GENERATIONS).then(|| theirs.clone());
        let own = anonymous_code(task.pid, self.began, inherited);
        parent.memory.add_generated(self.earlier_code.insert(AddressSpace::default()));
        // The parent's map may begin with another program's lines for its reused addresses.
        let heir_of = own.parent().filter(|_| !parent.follows_exec);
        self.reused =
            parent.reused.as_ref().map(|_| reused_code(&own, self.began, task.pid, heir_of, false));
        let dump = self.memory.reused_jitdump.take().zip(self.reused.as_ref());
        self.memory.reused_jitdump =
            dump.map(|(dump, code)| Arc::new(dump.describing(code, self.began)));
        let successor =
            |code: &Code| code.reuse().and(self.reused.as_ref()).unwrap_or(&own).clone();
        self.memory.space.replace_code(|code| match &code.origin {
            Origin::Anonymous { .. } => Some(successor(code)),
            Origin::Copy { file, start, offset, basis, otherwise } => {
                let (label, basis) = match basis {
                    Basis::Displaces => (&own.label, Basis::Inherits(code.clone())),
                    Basis::Inherits(_) => (&own.label, basis.clone()),
                    Basis::Maps => (&file.label, Basis::Maps),
                };
                let (file, start, offset, otherwise) =
                    (file.clone(), *start, *offset, successor(otherwise));
                Some(Code::new(label, Origin::Copy { file, start, offset, otherwise, basis }))
            }
            _ => None,
        });
        let dump = self.memory.jitdump.take().filter(|it| it.lineage().count() <= MOST_GENERATIONS);
        self.memory.jitdump = dump.map(|dump| {
            Arc::new(Jitdump {
                inherited: dump.inherited.clone(),
                ..dump.describing(&own, self.began)
            })
        });
        self.anonymous = Some(own.clone());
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
        is_first
            .then(|| Request::Capture(self.anonymous(), Sighting { task, ..Sighting::default() }))
    }

    /// Anonymous code, which may be a copy of the file that has or had this place.
    pub(super) fn anonymous_region(
        &mut self,
        mapping: &Mapping,
        displaced: Option<(Arc<Code>, u64)>,
        time: u64,
    ) -> Region<Arc<Code>> {
        let (start, otherwise) = (mapping.range.start, self.anonymous_for(mapping, time));
        let code = match displaced.filter(|_| self.memory.jitdump_of(otherwise.id).is_none()) {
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
        let is_known = |dump: &Jitdump| dump.until == u64::MAX || *dump.code.label == mapping.path;
        // A child keeps its parent's mapping of the parent's dump.
        let parent = self.memory.ancestors[0];
        if self.memory.jitdump.iter().flat_map(|dump| dump.lineage()).any(is_known)
            || self.began == 0 && parent > 1 && mapping.path.ends_with(format!("jit-{parent}.dump"))
        {
            return None;
        }
        let code = Code::new(&mapping.path, Origin::JitDump(mapping.backing.clone()));
        let sighting = self.memory.sighting(task, mapping);
        let request = Request::Read(code.clone(), sighting.clone());
        let (describes, inherited) = (self.anonymous().id, self.memory.jitdump.take());
        let dump = Jitdump { describes, code, sighting, until: u64::MAX, inherited };
        self.memory.jitdump = Some(Arc::new(dump));
        self.describe_reused();
        Some(request)
    }
}

fn anonymous_code(pid: u32, began: u64, parent: Option<Arc<Code>>) -> Arc<Code> {
    Code::new(
        format!("anon (tgid:{pid})").as_ref(),
        Origin::Anonymous { pid, began, parent, reuse: None },
    )
}

fn reused_code(
    rest: &Arc<Code>,
    began: u64,
    pid: u32,
    parent: Option<&Arc<Code>>,
    follows_exec: bool,
) -> Arc<Code> {
    let reuse = Some(Reuse { rest: rest.clone(), follows_exec, mapped_at: began.into() });
    Code::new(&rest.label, Origin::Anonymous { pid, began, parent: parent.cloned(), reuse })
}
