//! Who was running: application, command name and cgroup.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use libcontrol::settings::Separate;
use libperf::sampling::{Sample, Task};
use libstore::ContextId;
use rustc_hash::FxHashMap;

use super::open_slice::{OpenSlice, Who};
use super::processes::Process;
use crate::naming::Hierarchies;

/// Removed cgroups are not reported. Past this many, the list is read anew.
const MOST_CGROUPS: usize = 32_768;

pub(super) struct Contexts {
    separate: Separate,
    hierarchies: Hierarchies,
    cgroups: FxHashMap<u64, Arc<Path>>,
    /// Reads a live thread's cgroup.
    look_up: fn(u32) -> Option<PathBuf>,
}

impl Contexts {
    pub(super) fn new(
        separate: Separate,
        hierarchies: Hierarchies,
        look_up: fn(u32) -> Option<PathBuf>,
    ) -> Self {
        Self { separate, hierarchies, cgroups: FxHashMap::default(), look_up }
    }

    /// Returns whether the list was dropped for its size.
    pub(super) fn add_cgroup(&mut self, id: u64, path: PathBuf) -> bool {
        let is_full = self.cgroups.len() >= MOST_CGROUPS;
        if is_full {
            self.cgroups.clear();
        }
        if self.hierarchies.ids_are_unified {
            self.cgroups.insert(id, path.into());
        }
        is_full
    }

    #[inline]
    pub(super) fn of(
        &self,
        sample: &Sample<'_>,
        cpu: u32,
        process: &mut Process,
        slice: &mut OpenSlice,
    ) -> ContextId {
        let occasion = (slice.serial, sample.cgroup, self.separate.cpu.then_some(cpu));
        let tid = sample.task.tid;
        if let Some((_, _, context)) =
            process.last_context.filter(|last| (last.0, last.1) == (tid, occasion))
        {
            return context;
        }
        let context = match process.threads.get(&tid).and_then(|thread| thread.context) {
            Some((known, context)) if known == occasion => context,
            _ => {
                let cgroup = self.cgroup(sample, process, slice.serial);
                let thread = process.threads.entry(sample.task.tid).or_default();
                let who = Who {
                    application: process.application.get().cloned(),
                    command: thread.name,
                    cgroup,
                    thread: self.separate.thread.then_some((sample.task.pid, sample.task.tid)),
                    cpu: occasion.2,
                };
                let context = slice.context(who, Some(&process.application));
                thread.context = Some((occasion, context));
                context
            }
        };
        process.last_context = Some((tid, occasion, context));
        context
    }

    /// Where the sample does not say, `/proc` is asked once in each slice. A process that has gone
    /// by then is taken to have been in the cgroup of its nearest ancestor.
    fn cgroup(&self, sample: &Sample<'_>, process: &mut Process, slice: u32) -> Arc<Path> {
        let is_telling =
            |path: &&Arc<Path>| !self.hierarchies.has_legacy || path.parent().is_some();
        if let Some(path) = self.cgroups.get(&sample.cgroup).filter(is_telling) {
            return path.clone();
        }
        let known = process.cgroup.take();
        let path = match known {
            Some((read_in, path)) if read_in == slice => path,
            _ if matches!(sample.task, Task { pid: 0, .. }) => Path::new("/").into(),
            _ => {
                let look_up = |pid| (self.look_up)(pid).map(Arc::from);
                let mut ancestors = process.ancestors.into_iter().filter(|&pid| pid != 0);
                look_up(sample.task.tid)
                    .or(known.map(|(_, path)| path))
                    .or_else(|| ancestors.find_map(look_up))
                    .unwrap_or_else(|| Path::new("").into())
            }
        };
        process.cgroup = Some((slice, path.clone()));
        path
    }
}
