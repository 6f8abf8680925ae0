//! Following processes through fork, exec, mmap and exit.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use libperf::procfs;
use libperf::sampling::{Address, Mapping, Name, Task};
use libstore::ContextId;
use rustc_hash::FxHashMap;

use super::address_space::{AddressSpace, Region};
use super::sources::{Kind, Sources};
use crate::naming::{Origin, Request, Sighting, Source};

/// A thread goes on running in the kernel for a while after its exit is reported.
const EXIT_GRACE: u64 = 1_000_000_000;
/// A process is looked up in `/proc` at most this often.
const SCAN_INTERVAL: u64 = 1_000_000_000;

pub(super) type Space = AddressSpace<Arc<Source>>;
/// Known only once the program is mapped, which comes after its exec's first samples.
pub(super) type Application = Arc<OnceLock<Arc<Path>>>;

/// What a thread's context depends on besides the thread: slice, cgroup ID and CPU.
pub(super) type Occasion = (u32, u64, Option<u32>);

#[derive(Default)]
pub(super) struct Thread {
    pub(super) name: Name,
    pub(super) context: Option<(Occasion, ContextId)>,
    has_exited: bool,
}

#[derive(Default)]
pub(super) struct Process {
    pub(super) space: Space,
    pub(super) application: Application,
    pub(super) threads: FxHashMap<u32, Thread>,
    /// The context of the thread that was sampled last, which spares a look at `threads`.
    pub(super) last_context: Option<(u32, Occasion, ContextId)>,
    pub(super) ancestors: [u32; 4],
    /// Its cgroup as `/proc` showed it, and in which slice.
    pub(super) cgroup: Option<(u32, Arc<Path>)>,
    /// When it forked or last ran exec; 0 if that was not seen.
    began: u64,
    /// Whether the next file that it maps is its program.
    awaits_program: bool,
    anonymous: Option<Arc<Source>>,
    next_scan: u64,
}

impl Process {
    /// A request to look at a process that is not fully known, unless there just was one.
    pub(super) fn scan(&mut self, pid: u32, time: u64) -> Option<Request> {
        (time >= self.next_scan).then(|| {
            self.next_scan = time + SCAN_INTERVAL;
            Request::Scan(Some(pid))
        })
    }

    fn set_application(&mut self, path: Arc<Path>) {
        if self.application.set(path).is_ok() {
            self.threads.values_mut().for_each(|thread| thread.context = None);
            self.last_context = None;
        }
    }

    fn name_thread(&mut self, tid: u32, name: Name) -> &mut Thread {
        let thread = self.threads.entry(tid).or_default();
        (thread.name, thread.context, self.last_context) = (name, None, None);
        thread
    }

    fn anonymous(&mut self, pid: u32) -> Arc<Source> {
        let new = || {
            let origin = Origin::Anonymous { pid, dump: OnceLock::new() };
            Source::new(format!("anon (tgid:{pid})").as_ref(), origin, SystemTime::now())
        };
        self.anonymous.get_or_insert_with(new).clone()
    }

    /// Anonymous code, which may be a copy of the file that has or had this place.
    fn anonymous_region(
        &mut self,
        pid: u32,
        mapping: &Mapping,
        displaced: Option<(Arc<Source>, u64)>,
    ) -> Region<Arc<Source>> {
        let (start, otherwise) = (mapping.range.start, self.anonymous(pid));
        let has_dump =
            matches!(&otherwise.origin, Origin::Anonymous { dump, .. } if dump.get().is_some());
        let code = match displaced.filter(|_| !has_dump) {
            Some((file, offset)) => Source::new(
                &otherwise.label.clone(),
                Origin::Copy { file, start, offset, otherwise },
                (),
            ),
            None => otherwise,
        };
        Region { range: mapping.range.clone(), offset: start.0, code }
    }

    /// The file, and the offset in it, that `address` belongs to or was copied from.
    fn file_at(&self, address: Address) -> Option<(Arc<Source>, u64)> {
        let region = self.space.find(address)?;
        match &region.code.origin {
            Origin::File { .. } => Some((region.code.clone(), region.offset_of(address))),
            Origin::Copy { file, start, offset, .. } => {
                Some((file.clone(), offset.wrapping_add(address.0 - start.0)))
            }
            _ => None,
        }
    }

    fn adopt_dump(&mut self, task: Task, mapping: &Mapping) -> Option<Request> {
        let origin = Origin::JitDump(mapping.backing.clone());
        let source = Source::new(&mapping.path, origin, SystemTime::now());
        source.mapped(self.sighting(task, mapping));
        let Origin::Anonymous { dump, .. } = &self.anonymous(task.pid).origin else { return None };
        dump.set(source.clone()).ok().map(|()| Request::Read(source.claim()))
    }

    fn sighting(&self, task: Task, mapping: &Mapping) -> Sighting {
        let (range, address) = (mapping.range.clone(), mapping.range.start);
        Sighting { task, ancestors: self.ancestors, range, address }
    }
}

pub(super) struct Processes {
    by_pid: FxHashMap<u32, Process>,
    sources: Sources,
    exits: VecDeque<(u64, Task)>,
    /// The application of the kernel's own threads.
    kernel: Arc<Path>,
    /// Scans from before this time are out of date.
    forgotten_at: u64,
    /// The generated code of processes that ended. Its names may have been written only then.
    pub(super) farewells: Vec<Arc<Source>>,
    pub(super) requests: Vec<Request>,
}

impl Processes {
    pub(super) fn new(kernel: Arc<Path>) -> Self {
        let (by_pid, sources, exits, farewells, requests) = Default::default();
        Self { by_pid, sources, exits, kernel, forgotten_at: 0, farewells, requests }
    }

    pub(super) fn len(&self) -> usize {
        self.by_pid.len()
    }

    /// The process `pid`. One that is new to us is looked up.
    #[inline]
    pub(super) fn get(&mut self, pid: u32, time: u64) -> &mut Process {
        self.by_pid.entry(pid).or_insert_with(|| {
            let mut process = Process::default();
            // The idle task, and a task so far gone that it has no ID any more.
            if let Some(name) =
                [(0, "swapper"), (u32::MAX, "(exited)")].iter().find(|known| known.0 == pid)
            {
                process.set_application(self.kernel.clone());
                process.threads.entry(pid).or_default().name = Name::new(name.1.as_bytes());
                process.next_scan = u64::MAX;
            }
            self.requests.extend(process.scan(pid, time));
            process
        })
    }

    pub(super) fn fork(&mut self, time: u64, child: Task, parent: Task) {
        let creator = self.get(parent.pid, time);
        let name = creator.threads.get(&parent.tid).map(|thread| thread.name).unwrap_or_default();
        if child.pid == parent.pid {
            creator.name_thread(child.tid, name).has_exited = false;
            return;
        }
        let [first, second, third, _] = creator.ancestors;
        let is_known = parent.pid != 0 && creator.application.get().is_some();
        let mut process = Process {
            space: creator.space.clone(),
            application: if is_known {
                creator.application.clone()
            } else {
                Application::default()
            },
            threads: [(child.tid, Thread { name, ..Thread::default() })].into_iter().collect(),
            ancestors: [parent.pid, first, second, third],
            began: time,
            ..Process::default()
        };
        if !is_known {
            self.requests.extend(process.scan(child.pid, time));
        }
        self.by_pid.insert(child.pid, process);
    }

    pub(super) fn exec(&mut self, time: u64, task: Task, name: Name) {
        let process = self.by_pid.entry(task.pid).or_default();
        *process = Process {
            threads: [(task.tid, Thread { name, ..Thread::default() })].into_iter().collect(),
            ancestors: process.ancestors,
            began: time,
            awaits_program: true,
            ..Process::default()
        };
    }

    pub(super) fn rename(&mut self, time: u64, task: Task, name: Name) {
        self.get(task.pid, time).name_thread(task.tid, name);
    }

    pub(super) fn map(&mut self, time: u64, task: Task, mapping: &Mapping) {
        self.get(task.pid, time);
        let Some(process) = self.by_pid.get_mut(&task.pid) else { return };
        let region = |code| Region { range: mapping.range.clone(), offset: mapping.offset, code };
        let region = match Kind::of(mapping) {
            Kind::JitDump => return self.requests.extend(process.adopt_dump(task, mapping)),
            Kind::Anonymous => {
                process.anonymous_region(task.pid, mapping, process.file_at(mapping.range.start))
            }
            Kind::Special => Region { offset: 0, ..region(self.sources.special(mapping)) },
            Kind::File => {
                let source = self.sources.file(mapping, time, false);
                if source.mapped(process.sighting(task, mapping)) {
                    self.requests.push(Request::Capture(source.claim()));
                }
                if std::mem::take(&mut process.awaits_program) {
                    process.set_application(source.label.clone());
                }
                region(source)
            }
        };
        process.space.map(region);
    }

    pub(super) fn exit(&mut self, time: u64, task: Task) {
        let Some(process) = self.by_pid.get_mut(&task.pid) else { return };
        process.threads.entry(task.tid).or_default().has_exited = true;
        self.exits.push_back((time, task));
        if task.pid == task.tid {
            self.farewells.extend(process.anonymous.clone().filter(|source| source.is_sampled()));
        }
    }

    /// Drops the threads that ended long enough before `now`, and processes left without any.
    pub(super) fn reap(&mut self, now: u64) {
        while let Some((time, task)) = self.exits.pop_front_if(|(time, _)| *time + EXIT_GRACE < now)
        {
            let Some(process) = self.by_pid.get_mut(&task.pid).filter(|it| it.began <= time) else {
                continue;
            };
            if process.threads.get(&task.tid).is_some_and(|thread| thread.has_exited) {
                process.threads.remove(&task.tid);
            }
            if process.threads.is_empty() {
                self.by_pid.remove(&task.pid);
            }
        }
    }

    /// Adds what `/proc` showed. Records are newer, or as good, so it only fills their gaps.
    pub(super) fn learn(&mut self, seen: &procfs::Process) {
        let (pid, time) = (seen.pid, seen.time);
        if time < self.forgotten_at || self.by_pid.get(&pid).is_some_and(|known| known.began > time)
        {
            return;
        }
        let Some(&(tid, _)) = seen.threads.first() else {
            let known = self.by_pid.get(&pid).map(|process| process.threads.keys().copied());
            let tids: Vec<u32> = known.into_iter().flatten().chain([pid]).collect();
            return tids.into_iter().for_each(|tid| self.exit(time, Task { pid, tid }));
        };
        let process = self.by_pid.entry(pid).or_default();
        process.ancestors[0] = if process.began == 0 { seen.parent } else { process.ancestors[0] };
        for &(tid, name) in &seen.threads {
            if process.threads.get(&tid).is_none_or(|thread| thread.name == Name::default()) {
                process.name_thread(tid, name);
            }
        }
        match seen.executable.as_deref() {
            None => process.set_application(self.kernel.clone()),
            Some(path) if path.as_os_str().is_empty() || process.awaits_program => {}
            Some(path) => process.set_application(path.into()),
        }
        for mapping in &seen.mappings {
            let region =
                |code| Region { range: mapping.range.clone(), offset: mapping.offset, code };
            let region = match Kind::of(mapping) {
                Kind::JitDump => {
                    self.requests.extend(process.adopt_dump(Task { pid, tid }, mapping));
                    continue;
                }
                Kind::Anonymous => {
                    let file = seen.displaced.iter().find(|file| file.range == mapping.range);
                    let file = file.map(|file| (self.sources.file(file, time, true), file.offset));
                    process.anonymous_region(pid, mapping, file)
                }
                Kind::Special => region(self.sources.special(mapping)),
                Kind::File => region(self.sources.file(mapping, time, true)),
            };
            process.space.fill(&region);
        }
    }

    pub(super) fn end_scan(&mut self) {
        self.sources.end_scan();
    }

    /// Drops all that is known, because records were lost and any of it may be wrong.
    pub(super) fn forget(&mut self, time: u64) {
        self.by_pid.clear();
        self.forgotten_at = time;
    }
}
