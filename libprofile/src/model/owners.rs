//! What samples are filed under: a name, or a process whose name tells it from all others.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;
use libstore::{Host, Process, Time};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{OwnerId, local_time};
use crate::escape::label;
use crate::select::command_line_of;

/// The owner of the samples whose process was not recorded.
pub(super) const UNKNOWN_PROCESS: &str = "(unknown process)";
/// Stands for a command, host or other name that is empty.
pub(super) const UNKNOWN_OWNER: &str = "(unknown)";

/// What two descriptions of one process agree in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProcessKey {
    boot: [u8; 16],
    /// Only if the boot is unknown.
    host: Option<String>,
    pid: u32,
    start: Time,
    executable: PathBuf,
}

impl ProcessKey {
    pub(crate) fn of(host: &Host, process: &Process) -> Self {
        let Process { boot, pid, start, .. } = *process;
        let host = (boot == [0; 16]).then(|| host.name.clone());
        Self { boot, host, pid, start, executable: process.executable.clone() }
    }
}

/// A process that samples are filed under.
#[derive(Debug)]
pub(crate) struct OwningProcess {
    pub(crate) key: ProcessKey,
    pub(crate) stored: Arc<Process>,
    host: String,
}

#[derive(PartialEq, Eq, Hash)]
enum Owner {
    Named(String),
    Process(ProcessKey),
}

/// The owners so far.
#[derive(Default)]
pub(super) struct Owners {
    all: IndexSet<Owner, FxBuildHasher>,
    processes: BTreeMap<OwnerId, OwningProcess>,
}

impl Owners {
    pub(super) fn named(&mut self, name: String) -> OwnerId {
        OwnerId::at(self.all.insert_full(Owner::Named(name)).0)
    }

    /// The first description of a process is the one that is shown.
    pub(super) fn process(
        &mut self,
        host: &Host,
        process: &Process,
        shared: Option<&Arc<Process>>,
    ) -> OwnerId {
        let key = ProcessKey::of(host, process);
        let id = OwnerId::at(self.all.insert_full(Owner::Process(key.clone())).0);
        let stored = || shared.cloned().unwrap_or_else(|| process.clone().into());
        let described = || OwningProcess { key, stored: stored(), host: host.name.clone() };
        self.processes.entry(id).or_insert_with(described);
        id
    }

    /// The name of each, and the processes among them.
    pub(super) fn finish(self) -> (Vec<String>, BTreeMap<OwnerId, OwningProcess>) {
        let name = |owner| match owner {
            Owner::Named(name) => name,
            Owner::Process(_) => String::new(),
        };
        let mut names = Vec::from_iter(self.all.into_iter().map(name));
        for (id, OwningProcess { stored, .. }) in &self.processes {
            let name = format!("{} {}", stored.pid, command_line_of(stored));
            names[id.index()] = name.trim_end_matches(' ').into();
        }
        tell_apart(&mut names, &self.processes);
        (names, self.processes)
    }
}

/// Adds to the names that are equal, as those of a reused PID may be, until they differ.
fn tell_apart(names: &mut [String], processes: &BTreeMap<OwnerId, OwningProcess>) {
    let details: [fn(&OwningProcess, usize) -> String; 4] = [
        |process, _| format!("on {}", process.host),
        |process, _| match process.stored.start {
            0 => "start unknown".into(),
            start => local_time(start).strftime("started %F %T%.3f %Z").to_string(),
        },
        |process, _| label(&process.stored.executable),
        |_, position| format!("number {}", position + 1),
    ];
    let mut doubtful = Vec::from_iter(processes.keys().copied());
    // Numbers then follow their starts, and not the order in which they were read.
    doubtful.sort_by_cached_key(|id| &processes[id].key);
    for detail in details {
        let groups = namesakes(names, &doubtful);
        for group in &groups {
            let texts = group.iter().enumerate().map(|(at, id)| detail(&processes[id], at));
            let texts = Vec::from_iter(texts);
            if texts.iter().any(|text| *text != texts[0]) {
                for (id, text) in group.iter().zip(texts) {
                    names[id.index()] += &format!(" ({text})");
                }
            }
        }
        doubtful = groups.concat();
    }
}

/// The groups of two or more `owners` that have one name.
fn namesakes(names: &[String], owners: &[OwnerId]) -> Vec<Vec<OwnerId>> {
    let mut groups: FxHashMap<&str, Vec<OwnerId>> = FxHashMap::default();
    owners.iter().for_each(|&id| groups.entry(&names[id.index()]).or_default().push(id));
    groups.into_values().filter(|group| group.len() > 1).collect()
}
