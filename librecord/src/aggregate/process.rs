//! One program in one process: its threads, and the code in its memory.

use std::sync::Arc;

use libperf::sampling::{Address, Mapping, Name, Task};
use rustc_hash::FxHashMap;

use super::address_space::{AddressSpace, Region};
use super::identity::Identity;
use crate::model::{Code, CodeId, Lookup, Origin, ProcessKey, Request, Sighting};

/// A process's mappings are looked up in `/proc` at most this often.
const SCAN_INTERVAL: u64 = 1_000_000_000;

pub(super) type Space = AddressSpace<Arc<Code>>;

/// All that is needed to make sense of a process's addresses. A clone keeps it as it was.
#[derive(Clone, Default)]
pub(super) struct Memory {
    pub(super) space: Space,
    /// Its own, and those of the anonymous code that it inherited.
    pub(super) jitdumps: Vec<Arc<Jitdump>>,
    /// Files are sought through them once the process has gone.
    pub(super) ancestors: [u32; 4],
}

pub(super) struct Jitdump {
    /// The anonymous code that it describes.
    pub(super) describes: CodeId,
    pub(super) code: Arc<Code>,
    pub(super) sighting: Sighting,
}

impl Memory {
    pub(super) fn jitdump_of(&self, code: CodeId) -> Option<&Jitdump> {
        self.jitdumps.iter().find(|dump| dump.describes == code).map(Arc::as_ref)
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
        let pid = self.identity.key.pid;
        let new = || Code::new(format!("anon (tgid:{pid})").as_ref(), Origin::Anonymous { pid });
        self.anonymous.get_or_insert_with(new).clone()
    }

    /// Anonymous code, which may be a copy of the file that has or had this place.
    pub(super) fn anonymous_region(
        &mut self,
        mapping: &Mapping,
        displaced: Option<(Arc<Code>, u64)>,
    ) -> Region<Arc<Code>> {
        let (start, otherwise) = (mapping.range.start, self.anonymous());
        let code = match displaced.filter(|_| self.memory.jitdump_of(otherwise.id).is_none()) {
            Some((file, offset)) => {
                let label = otherwise.label.clone();
                Code::new(&label, Origin::Copy { file, start, offset, otherwise })
            }
            None => otherwise,
        };
        Region { range: mapping.range.clone(), offset: start.0, code }
    }

    /// Takes its first jitdump, and asks for that to be opened.
    pub(super) fn adopt_jitdump(&mut self, task: Task, mapping: &Mapping) -> Option<Request> {
        let describes = self.anonymous().id;
        if self.memory.jitdump_of(describes).is_some() {
            return None;
        }
        let code = Code::new(&mapping.path, Origin::JitDump(mapping.backing.clone()));
        let sighting = self.memory.sighting(task, mapping);
        let request = Request::Read(code.clone(), sighting.clone());
        self.memory.jitdumps.push(Arc::new(Jitdump { describes, code, sighting }));
        Some(request)
    }
}
