//! Following processes through fork, exec, mmap and exit.

mod identities;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use libperf::procfs;
use libperf::sampling::{Mapping, Name, Task};
use libruntime::Description;
use rustc_hash::FxHashMap;

use super::ended::EndedProcesses;
use super::identity::{Program, Start};
use super::launch::{Launch, is_dynamic_linker, loaded_program};
use super::mappings::{Kind, SharedCode};
use super::process::{Memory, Process};
use super::readings::Readings;
use super::region_tree::Region;
use super::runtimes::Discovery;
use crate::model::{Clocks, Code, CodeId, ProcessKey, Questions, Request};

/// A thread goes on running in the kernel for a while after its exit is reported.
const EXIT_GRACE: u64 = 1_000_000_000;
/// The idle task, and a task so far gone that it has no ID any more.
const NO_PROCESSES: [(u32, &str); 2] = [(0, "swapper"), (u32::MAX, "(exited)")];

#[derive(Default)]
pub(super) struct Processes {
    pub(super) boot: [u8; 16],
    pub(super) clocks: Clocks,
    by_pid: FxHashMap<u32, Process>,
    last_serial: u64,
    shared_code: SharedCode,
    exits: VecDeque<(u64, Task)>,
    /// Scans from before this time are out of date.
    forgotten_at: u64,
    /// A process that is about to run exec, and its arguments.
    expected: Option<(u32, Option<Arc<[u8]>>)>,
    pub(super) readings: Readings,
    pub(super) runtimes: Discovery,
    pub(super) ended: EndedProcesses,
    /// The anonymous code of processes that ended. Its names may have been written only then.
    pub(super) ended_code: Vec<Arc<Code>>,
    pub(super) questions: Questions,
}

fn next_key(last_serial: &mut u64, pid: u32) -> ProcessKey {
    *last_serial += 1;
    ProcessKey { pid, serial: *last_serial }
}

/// A process whose beginning was not seen, and which is therefore looked up.
#[cold]
fn unknown(key: ProcessKey, time: u64, questions: &mut Questions) -> Process {
    let mut process = Process::new(key, 0);
    if let Some((pid, name)) = NO_PROCESSES.into_iter().find(|&(pid, _)| pid == key.pid) {
        process.identity.program = Program::Kernel;
        process.name_thread(pid, Name::new(name.as_bytes()));
        (process.next_scan, process.next_reading) = (u64::MAX, u64::MAX);
    }
    if key.pid == 0 {
        process.identity.start = Start::Fixed(0);
    }
    questions.lookups.extend(process.scan(time));
    process
}

impl Processes {
    pub(super) fn len(&self) -> usize {
        self.by_pid.len()
    }

    /// The process of a sample. It stays as it is while that is unwound and summed.
    #[inline]
    pub(super) fn sampled(&mut self, task: Task, time: u64) -> &Process {
        let pid = task.pid;
        let new = || unknown(next_key(&mut self.last_serial, pid), time, &mut self.questions);
        let process = self.by_pid.entry(pid).or_insert_with(new);
        process.is_sampled = true;
        self.readings.note_sample(process, time);
        if time >= process.next_runtime_search {
            self.runtimes.search(process, (task, time), &mut self.questions);
        }
        process
    }

    fn get(&mut self, pid: u32, time: u64) -> &mut Process {
        let new = || unknown(next_key(&mut self.last_serial, pid), time, &mut self.questions);
        self.by_pid.entry(pid).or_insert_with(new)
    }

    /// Takes the arguments with which `pid` is about to run exec.
    pub(super) fn expect_command(&mut self, pid: u32, arguments: Option<Arc<[u8]>>) {
        self.by_pid.insert(pid, Process::new(next_key(&mut self.last_serial, pid), 0));
        self.expected = Some((pid, arguments));
    }

    /// Whether it still runs our own code, and is about to run the command.
    pub(super) fn is_expected(&self, pid: u32) -> bool {
        self.expected.as_ref().is_some_and(|(expected, _)| *expected == pid)
    }

    pub(super) fn memory_of(&self, pid: u32) -> Option<&Memory> {
        Some(&self.by_pid.get(&pid)?.memory)
    }

    /// Whether it is known, and has neither a runtime nor generated code for a child to inherit.
    pub(super) fn has_only_native_code(&self, pid: u32) -> bool {
        let is_native =
            |it: &Process| it.memory.runtime.is_none() && it.generated.pieces().count() == 0;
        self.by_pid.get(&pid).is_some_and(is_native)
    }

    /// Has its mappings looked up, unless they just were.
    pub(super) fn rescan(&mut self, pid: u32, time: u64) {
        let scan = self.get(pid, time).scan(time);
        self.questions.lookups.extend(scan);
    }

    pub(super) fn learn_runtime(&mut self, code: CodeId, description: Option<Arc<Description>>) {
        let is_current =
            |key: ProcessKey| self.by_pid.get(&key.pid).is_some_and(|it| it.identity.key == key);
        self.runtimes.learn(code, description, is_current, &mut self.questions);
    }

    fn replace(&mut self, mut process: Process) {
        if let Some(before) = self.by_pid.remove(&process.identity.key.pid) {
            self.retire(before);
        }
        Discovery::inherit(&mut process, &mut self.questions);
        self.by_pid.insert(process.identity.key.pid, process);
    }

    fn retire(&mut self, process: Process) {
        Discovery::release(&process, &mut self.questions);
        self.ended.add(process);
    }

    pub(super) fn fork(&mut self, time: u64, child: Task, parent: Task) {
        let key = next_key(&mut self.last_serial, child.pid);
        let creator = self.get(parent.pid, time);
        let name = creator.thread_name(parent.tid);
        if child.pid == parent.pid {
            creator.name_thread(child.tid, name).has_exited = false;
            return;
        }
        let mut process = Process::new(key, time);
        process.name_thread(child.tid, name);
        process.identity.inherit_at_fork(&creator.identity);
        let request = process.inherit_memory(creator, child);
        if parent.pid != 0 && creator.identity.program.is_known() {
            process.identity.program = creator.identity.program.clone();
        } else {
            self.questions.lookups.extend(process.scan(time));
        }
        self.questions.requests.extend(request);
        process.identity.start = Start::of_fork(time, self.clocks);
        self.readings.plan_after_fork(key, time);
        self.replace(process);
    }

    pub(super) fn exec(&mut self, time: u64, task: Task, name: Name) {
        let mut process = Process::new(next_key(&mut self.last_serial, task.pid), time);
        process.name_thread(task.tid, name);
        process.identity.program = Program::Loading;
        process.identity.launch = Launch::Named(name);
        if let Some(before) = self.by_pid.get(&task.pid) {
            process.follow_exec(before);
            process.identity.inherit_at_exec(&before.identity, before.is_sampled);
        }
        // A recording does not say when its first processes began, and this is the nearest to that.
        if matches!(process.identity.start, Start::Fixed(0)) {
            process.identity.start = Start::of_fork(time, self.clocks);
        }
        if let Some((_, arguments)) = self.expected.take_if(|(pid, _)| *pid == task.pid) {
            process.identity.command_line = arguments;
            // Until now it ran our own code, which keeps its user.
            let before = self.by_pid.get(&task.pid);
            process.identity.user = before.and_then(|before| before.identity.user.clone());
        }
        self.readings.plan(process.identity.key, time);
        self.replace(process);
    }

    pub(super) fn rename(&mut self, time: u64, task: Task, name: Name) {
        self.get(task.pid, time).name_thread(task.tid, name);
    }

    pub(super) fn map(&mut self, time: u64, task: Task, mapping: &Mapping) {
        self.get(task.pid, time);
        let Some(process) = self.by_pid.get_mut(&task.pid) else { return };
        let requests = &mut self.questions.requests;
        let region = |code| Region { range: mapping.range.clone(), offset: mapping.offset, code };
        let region = match Kind::of(mapping) {
            Kind::JitDump => return requests.extend(process.adopt_jitdump(task, mapping)),
            Kind::Anonymous => {
                requests.extend(process.begin_generating(task));
                process.anonymous_region(mapping, process.memory.file_at(mapping.range.start), time)
            }
            Kind::Special => Region { offset: 0, ..region(self.shared_code.special(mapping)) },
            Kind::File => {
                let code = self.shared_code.file(mapping, time, false);
                let sighting = process.memory.sighting(task, mapping);
                requests.push(Request::Capture(code.clone(), sighting));
                process.identity.note_mapped(&code.label);
                process.file_region(mapping, code, time)
            }
        };
        self.runtimes.note_mapped(process, &region, (task, time), &mut self.questions);
        process.memory.space.map(region);
    }

    pub(super) fn exit(&mut self, time: u64, task: Task) {
        let Some(process) = self.by_pid.get_mut(&task.pid) else { return };
        process.threads.entry(task.tid).or_default().has_exited = true;
        self.exits.push_back((time, task));
        if task.pid == task.tid {
            self.ended_code.extend(process.generated.pieces().cloned());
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
            if process.threads.is_empty()
                && let Some(process) = self.by_pid.remove(&task.pid)
            {
                self.retire(process);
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
        let new = || Process::new(next_key(&mut self.last_serial, pid), 0);
        let process = self.by_pid.entry(pid).or_insert_with(new);
        if process.began == 0 {
            process.memory.ancestors[0] = seen.parent;
        }
        for &(tid, name) in &seen.threads {
            if process.thread_name(tid) == Name::default() {
                process.name_thread(tid, name);
            }
        }
        if matches!(process.identity.program, Program::Unknown | Program::Hidden) {
            process.identity.program = match seen.executable.as_deref() {
                None => Program::Kernel,
                Some(path) if path.as_os_str().is_empty() => Program::Hidden,
                Some(path) if is_dynamic_linker(path) => {
                    process.identity.launch = Launch::Plain;
                    Program::File(loaded_program(&seen.mappings).unwrap_or(path).into())
                }
                Some(path) => Program::File(path.into()),
            };
        }
        for mapping in &seen.mappings {
            let region =
                |code| Region { range: mapping.range.clone(), offset: mapping.offset, code };
            let region = match Kind::of(mapping) {
                Kind::JitDump => {
                    let request = process.adopt_jitdump(Task { pid, tid }, mapping);
                    self.questions.requests.extend(request);
                    continue;
                }
                Kind::Anonymous => {
                    let file = seen.displaced.iter().find(|file| file.range == mapping.range);
                    let file =
                        file.map(|file| (self.shared_code.file(file, time, true), file.offset));
                    // A scan shows what is mapped, not that it was mapped anew.
                    process.anonymous_region(mapping, file, 0)
                }
                Kind::Special => region(self.shared_code.special(mapping)),
                Kind::File => {
                    process.file_region(mapping, self.shared_code.file(mapping, time, true), 0)
                }
            };
            self.runtimes.note_mapped(
                process,
                &region,
                (Task { pid, tid }, time),
                &mut self.questions,
            );
            process.memory.space.fill(&region);
        }
    }

    pub(super) fn end_scan(&mut self) {
        self.shared_code.end_scan();
    }

    /// Drops all that is known, because records were lost and any of it may be wrong.
    pub(super) fn forget(&mut self, time: u64) {
        mem::take(&mut self.by_pid).into_values().for_each(|process| self.retire(process));
        (self.forgotten_at, self.expected) = (time, None);
    }
}
