//! Whose samples a slice holds: which process, under which name, in which cgroup.

use std::path::Path;
use std::sync::Arc;

use libcontrol::settings::Separate;
use libperf::sampling::{Name, Sample};
use libstore::{Context, ContextId, DetailedSlice, ProcessId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cgroups::Cgroups;
use super::identity::Program;
use super::process::Process;
use super::processes::Processes;
use crate::model::{CgroupQuery, Lookup, ProcessKey};

const UNKNOWN: &str = "(unknown)";

/// A position in a slice's [`Owners`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct OwnerId(pub(super) u32);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Owner {
    process: ProcessKey,
    command: Name,
    /// `None` stands for that of the process.
    cgroup: Option<Arc<Path>>,
    /// These two are there only if they are told apart.
    tid: Option<u32>,
    cpu: Option<u32>,
}

/// While this stays the same, so does the owner of a thread's samples.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ThreadState {
    process: u64,
    namings: u32,
    cgroup: u64,
    cpu: Option<u32>,
}

pub(super) struct Owners {
    separate: Separate,
    list: Vec<Owner>,
    ids: FxHashMap<Owner, OwnerId>,
    last_by_thread: FxHashMap<u32, (ThreadState, OwnerId)>,
    /// A process's cgroup is looked up once in each slice.
    looked_up: FxHashSet<ProcessKey>,
    /// Children share their parent's arguments until the slice is closed, and then each has a copy.
    argument_bytes: usize,
}

impl Owners {
    pub(super) fn new(separate: Separate) -> Self {
        let (list, ids, last_by_thread, looked_up) = Default::default();
        Self { separate, list, ids, last_by_thread, looked_up, argument_bytes: 0 }
    }

    /// Their memory, as a number of rows that take as much.
    pub(super) fn entries(&self) -> usize {
        8 * self.list.len() + self.argument_bytes / 64
    }

    #[inline]
    pub(super) fn of(
        &mut self,
        sample: &Sample<'_>,
        cpu: Option<u32>,
        process: &Process,
        cgroups: &Cgroups,
        lookups: &mut Vec<Lookup>,
    ) -> OwnerId {
        let (key, tid) = (process.identity.key, sample.task.tid);
        let cpu = cpu.filter(|_| self.separate.cpu);
        let state = ThreadState {
            process: key.serial,
            namings: process.namings,
            cgroup: sample.cgroup,
            cpu,
        };
        if let Some(&(last_state, id)) = self.last_by_thread.get(&tid)
            && last_state == state
        {
            return id;
        }
        let cgroup = cgroups.of(sample);
        if cgroup.is_none() && self.looked_up.insert(key) {
            let is_unknown = process.identity.cgroup.is_none();
            let ancestors = if is_unknown { process.memory.ancestors } else { [0; 4] };
            lookups.push(Lookup::Cgroup(CgroupQuery { process: key, tid, ancestors }));
        }
        let command = process.thread_name(tid);
        let known = self.list.len();
        let id = self.add(Owner {
            process: key,
            command,
            cgroup,
            tid: self.separate.thread.then_some(tid),
            cpu,
        });
        if let Some(arguments) = &process.identity.command_line
            && self.list.len() > known
        {
            self.argument_bytes += arguments.len();
        }
        self.last_by_thread.insert(tid, (state, id));
        id
    }

    fn add(&mut self, owner: Owner) -> OwnerId {
        *self.ids.entry(owner).or_insert_with_key(|owner| {
            self.list.push(owner.clone());
            OwnerId(self.list.len() as u32 - 1)
        })
    }

    pub(super) fn processes(&self) -> impl Iterator<Item = ProcessKey> {
        self.list.iter().map(|owner| owner.process)
    }

    /// Gives `slice` its contexts and processes. Until now its samples have their owners in place
    /// of contexts. `kernel` is the application of the kernel's own threads.
    pub(super) fn describe(
        self,
        processes: &mut Processes,
        kernel: &Path,
        slice: &mut DetailedSlice,
    ) {
        let (mut context_ids, mut process_ids) = (FxHashMap::default(), FxHashMap::default());
        let mut described = Vec::new();
        for owner in &self.list {
            let context = self.context(owner, processes, kernel);
            let context = *context_ids.entry(context).or_insert_with_key(|context| {
                slice.contexts.push(context.clone());
                ContextId(slice.contexts.len() as u32 - 1)
            });
            let process = *process_ids.entry(owner.process).or_insert_with(|| {
                slice.processes.push(processes.publish(owner.process)?);
                Some(ProcessId::at(slice.processes.len() - 1))
            });
            described.push((context, process));
        }
        for row in &mut slice.samples {
            (row.sample.context, row.process) = described[row.sample.context.0 as usize];
        }
    }

    fn context(&self, owner: &Owner, processes: &Processes, kernel: &Path) -> Context {
        let identity = processes.identity(owner.process);
        let application = match identity.map(|identity| &identity.program) {
            Some(Program::File(path)) => path,
            Some(Program::Kernel) => kernel,
            _ => Path::new(UNKNOWN),
        };
        let is_named = owner.command != Name::default();
        let cgroup = owner.cgroup.as_deref().or_else(|| identity?.cgroup.as_deref());
        Context {
            application: application.into(),
            command: if is_named { owner.command.as_os_str().into() } else { UNKNOWN.into() },
            cgroup: cgroup.map(|path| path.as_os_str().into()).unwrap_or_default(),
            thread: owner.tid.map(|tid| (owner.process.pid, tid)),
            cpu: owner.cpu,
            separate_libraries: self.separate.library,
            separate_kernel: self.separate.kernel,
        }
    }
}
