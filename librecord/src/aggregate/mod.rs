//! The second stage: from records to slices. It takes values and gives values, and touches no file:
//! what it needs from outside it asks for as [`Questions`], and takes in as [`Reply`]s.
//!
//! Every sample is attributed or counted under a cause, except the clock's samples of an idle CPU.

mod address_space;
mod blind_spots;
mod cgroups;
mod charges;
mod closing;
mod ended;
mod frames;
mod generated_code;
mod generated_rules;
mod held_sample;
mod identity;
mod intake;
mod jitdumps;
mod kernel_entry;
mod kernel_space;
mod launch;
mod mappings;
mod open_slice;
mod owners;
mod process;
#[cfg(test)]
mod process_tests;
mod processes;
mod readings;
mod region_tree;
mod run_times;
mod runtimes;
mod shard;
mod slice_part;
#[cfg(test)]
mod stack_tests;
mod stacks;
mod summer;
mod sums;
#[cfg(test)]
mod tests;
mod unwind_tables;
mod unwinding;
mod waiting;
mod waits;

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use libcontrol::settings::Separate;
use libperf::procfs::{self, Module};
use libperf::sampling::waits::ThreadTime;
use libperf::sampling::{Change, Name, PrivilegedExecs, Task};
use libstore::Time;

pub(crate) use blind_spots::Scope;
pub(crate) use stacks::StackLimits;

use crate::model::{
    Clocks, Code, Hierarchies, Lookup, Questions, Reply, RuntimeSetup, SampleStream, Threads, User,
};
use blind_spots::BlindSpots;
use cgroups::Cgroups;
use charges::WaitKey;
use closing::EndedSlice;
use intake::Queue;
use kernel_space::KernelSpace;
use open_slice::OpenSlice;
use processes::Processes;
use runtimes::Discovery;
use summer::Summer;
use waits::Sleepers;

/// One event on one PMU.
#[derive(Clone, Copy, Default)]
pub(crate) struct Channel {
    /// Whether the samples of idle CPUs are left out, as a clock's are.
    pub(crate) skips_idle: bool,
    pub(crate) counts_kernel: bool,
    /// Whether it has no stacks, though waits do.
    pub(crate) is_flat: bool,
    /// Whether it is a clock that is only there to go with the waits, and is filed with them.
    pub(crate) goes_with_waits: bool,
}

pub(crate) struct Setup {
    pub(crate) channels: Vec<Channel>,
    /// If so, their events follow those of the channels.
    pub(crate) has_waits: bool,
    /// The channel whose samples are made up to the time that threads are measured to have run.
    pub(crate) task_clock: Option<usize>,
    pub(crate) separate: Separate,
    pub(crate) stacks: StackLimits,
    /// The most threads that unwind at once, the caller's included.
    pub(crate) threads: Threads,
    pub(crate) runtimes: RuntimeSetup,
    pub(crate) kernel: Arc<Code>,
    pub(crate) kernel_text: Option<Range<u64>>,
    pub(crate) hierarchies: Hierarchies,
    pub(crate) scope: Scope,
    /// The length of a tick, which is at least a millisecond.
    pub(crate) tick: Time,
    pub(crate) clocks: Clocks,
    pub(crate) boot: [u8; 16],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// With the next samples.
    #[default]
    Whenever,
    /// Along with those that follow it closely, as an exec does a fork.
    Soon,
    Now,
}

/// What has to take its place in time among the samples.
enum Update {
    Change(Change),
    Time(ThreadTime),
    Process(procfs::Process),
    Details(procfs::Details, User),
    Scanned { began: u64, whole_system: bool },
}

pub(crate) struct Aggregator {
    channels: Vec<Channel>,
    has_waits: bool,
    task_clock: Option<usize>,
    sleepers: Sleepers,
    separate: Separate,
    scope: Scope,
    tick: Time,
    execs: PrivilegedExecs,
    blind_spots: BlindSpots,
    processes: Processes,
    kernel: KernelSpace,
    cgroups: Cgroups,
    summer: Summer,
    slice: OpenSlice,
    /// The oldest first.
    ended: VecDeque<EndedSlice>,
    /// All that happened before this time has been taken in.
    horizon: u64,
    updates: Vec<(u64, Update)>,
    /// How many samples were attributed or counted under a cause.
    pub(crate) samples_taken: u64,
    /// The same for each channel, with the clock that only goes with waits.
    pub(crate) samples_by_channel: Vec<u64>,
    open_gaps: u32,
    /// When the last gap ended, until a scan has made up for it.
    recovering_since: Option<u64>,
}

impl Aggregator {
    pub(crate) fn new(setup: Setup) -> Self {
        let mut processes = Processes::default();
        (processes.boot, processes.clocks) = (setup.boot, setup.clocks);
        processes.runtimes = Discovery::new(setup.runtimes, setup.stacks.depth);
        Self {
            samples_by_channel: vec![0; setup.channels.len()],
            channels: setup.channels,
            has_waits: setup.has_waits,
            task_clock: setup.task_clock,
            sleepers: Sleepers::default(),
            separate: setup.separate,
            scope: setup.scope,
            tick: setup.tick,
            execs: PrivilegedExecs::default(),
            blind_spots: BlindSpots::default(),
            processes,
            kernel: KernelSpace::new(setup.kernel, setup.kernel_text),
            cgroups: Cgroups::new(setup.hierarchies),
            summer: Summer::new(setup.stacks, setup.threads),
            slice: OpenSlice::new(0, setup.separate),
            ended: VecDeque::new(),
            horizon: 0,
            updates: Vec::new(),
            samples_taken: 0,
            open_gaps: 0,
            recovering_since: None,
        }
    }

    #[cfg(any(test, feature = "replay"))]
    pub(crate) fn set_threads(&mut self, threads: Threads) {
        self.summer.threads = threads;
    }

    /// Takes a process that is about to run exec, with its arguments if they are to be recorded.
    pub(crate) fn expect_command(&mut self, pid: u32, arguments: Option<Arc<[u8]>>) {
        self.processes.expect_command(pid, arguments);
    }

    /// Takes the processes that were running when another profiler began, of which no more can be
    /// learnt.
    pub(crate) fn add_recorded_processes(&mut self, processes: &[procfs::Process]) {
        processes.iter().for_each(|process| self.processes.learn_recorded(process));
        self.processes.end_scan();
    }

    /// Takes changes in any order. They take effect in [`Self::advance`].
    pub(crate) fn add_changes(&mut self, changes: impl IntoIterator<Item = (u64, Change)>) {
        self.updates
            .extend(changes.into_iter().map(|(time, change)| (time, Update::Change(change))));
    }

    /// How soon `change` should take effect, for the sake of what is then asked about it.
    pub(crate) fn urgency(&self, change: &Change) -> Urgency {
        match change {
            Change::Exit(_) | Change::Rename(..) => Urgency::Whenever,
            Change::Fork { child, parent } if child.pid == parent.pid => Urgency::Whenever,
            Change::Fork { parent, .. } if self.processes.has_only_native_code(parent.pid) => {
                Urgency::Soon
            }
            _ => Urgency::Now,
        }
    }

    pub(crate) fn add_reply(&mut self, reply: Reply, now: u64) {
        match reply {
            Reply::Unwind { code, table, bias } => {
                self.summer.tables.insert(code, table, bias, now)
            }
            Reply::DumpRules(code, rules) => self.summer.tables.dumps.add(&code, rules),
            Reply::DumpRead(code, time) => self.summer.tables.note_dump_read(&code, time),
            Reply::Runtime(code, description) => self.processes.learn_runtime(code, description),
            Reply::RuntimeUnknown(code) => self.processes.runtimes.give_up_on(code),
            Reply::Frames(lent, outcomes) => self.summer.readings.take_back(lent, outcomes),
            Reply::Sleeper { tid, left_at, stack } => {
                self.sleepers.note_read(WaitKey { tid, left_at }, stack)
            }
            Reply::Kernel(layout) => self.kernel.set_layout(layout),
            Reply::Process(process) => self.updates.push((process.time, Update::Process(process))),
            Reply::Details(details, user) => {
                self.updates.push((details.read_during.end, Update::Details(details, user)))
            }
            Reply::Scanned { began, pid } => {
                self.updates.push((now, Update::Scanned { began, whole_system: pid.is_none() }))
            }
            Reply::Cgroup(process, path) => self.processes.set_cgroup(process, path),
            Reply::Cgroups(list) => {
                list.into_iter().for_each(|(id, path)| _ = self.cgroups.add(id, path))
            }
        }
    }

    pub(crate) fn set_modules(&mut self, modules: Vec<Module>) {
        self.kernel.set_modules(modules);
    }

    /// Takes in all that happened before `horizon`, in the order of time across CPUs. Every change
    /// from before then must have been added: a sample is then never ahead of its mapping.
    pub(crate) fn advance<'ring>(
        &mut self,
        streams: &mut [impl SampleStream<'ring>],
        horizon: u64,
    ) {
        let mut updates = mem::take(&mut self.updates);
        updates.sort_by_key(|(time, _)| *time);
        let due = updates.partition_point(|(time, _)| *time < horizon);
        // Samples need no order among themselves, so each stream runs on to the next update.
        let (mut next_times, mut earliest) = (vec![0; streams.len()], 0);
        let mut read_before = |aggregator: &mut Self, queue: &mut Queue<'ring>, limit| {
            if earliest >= limit {
                return;
            }
            earliest = u64::MAX;
            for (stream, next_time) in streams.iter_mut().zip(&mut next_times) {
                if *next_time < limit {
                    *next_time = aggregator.read_stream(stream, limit, queue).unwrap_or(u64::MAX);
                }
                earliest = earliest.min(*next_time);
            }
        };
        let mut queue = Queue::default();
        for (time, update) in updates.drain(..due) {
            read_before(self, &mut queue, time);
            if matches!(&update, Update::Change(change) if self.outdates_queued(change)) {
                self.unwind_queued(&mut queue);
            }
            self.apply(time, update);
        }
        read_before(self, &mut queue, horizon);
        self.unwind_queued(&mut queue);
        (self.updates, self.horizon) = (updates, horizon);
        self.processes.reap(horizon);
        self.processes.ask_for_details(horizon);
        self.processes.runtimes.give_up_on_late(horizon);
        self.summer.tables.give_up_on_late(horizon);
        for slice in self.ended.iter_mut().map(|ended| &mut ended.samples).chain([&mut self.slice])
        {
            self.summer.resume(&self.kernel, slice);
            slice.main.end_round();
        }
        for found in self.processes.runtimes.found.drain(..) {
            self.summer.readings.note_found(&found);
        }
        let is_closing = !self.ended.is_empty();
        self.processes.questions.readings.extend(self.summer.readings.lend(horizon, is_closing));
    }

    fn apply(&mut self, time: u64, update: Update) {
        match update {
            Update::Change(change) => self.apply_change(time, change),
            Update::Time(time) => self.add_thread_time(&time),
            Update::Process(process) => self.processes.learn(&process),
            // The record of an exec may be among those that are missing.
            Update::Details(..) if self.open_gaps > 0 => {}
            Update::Details(details, user) => self.processes.learn_details(details, user),
            Update::Scanned { began, whole_system } => {
                self.recovering_since.take_if(|since| whole_system && *since <= began);
                self.processes.end_scan();
            }
        }
    }

    /// Takes a change that is in order with the samples so far.
    pub(crate) fn apply_change(&mut self, time: u64, change: Change) {
        let gained_privileges = self.execs.observe(&change);
        self.summer.tables.observe(&change);
        match change {
            Change::GapBegins => {
                self.open_gaps += 1;
                self.processes.forget(time);
            }
            Change::GapEnds => {
                self.open_gaps = self.open_gaps.saturating_sub(1);
                self.recovering_since = Some(time);
                self.processes.forget(time);
                self.processes
                    .questions
                    .lookups
                    .retain(|lookup| !matches!(lookup, Lookup::Scan(_)));
                if self.scope == Scope::System {
                    self.processes.questions.lookups.extend([Lookup::Scan(None), Lookup::Cgroups]);
                }
            }
            // All processes outside our PID namespace have the ID 0, and cannot be told apart.
            Change::Map(task, _)
            | Change::Rename(task, _)
            | Change::Exec(task, _)
            | Change::Exit(task)
            | Change::Fork { child: task, .. }
                if task.pid == 0 => {}
            Change::Map(task, mapping) => self.processes.map(time, task, &mapping),
            Change::Rename(task, name) => self.processes.rename(time, task, name),
            Change::Exec(task, name) => self.processes.exec(time, task, name),
            Change::Fork { child, parent } => self.processes.fork(time, child, parent),
            Change::Exit(task) => self.exit(time, task, gained_privileges),
            Change::CodeLoaded(range, name) => self.kernel.load(range, &name),
            Change::CodeUnloaded(start) => self.kernel.unload(start),
            Change::Cgroup(id, path) => {
                if self.cgroups.add(id, path) {
                    self.processes.questions.lookups.push(Lookup::Cgroups);
                }
            }
        }
    }

    /// The kernel also reports an exit when it takes a task's own counters from it at an exec.
    fn exit(&mut self, time: u64, task: Task, gained_privileges: Option<Name>) {
        match gained_privileges {
            // It runs on under the CPU's counters, unless it was killed at just that moment.
            Some(_) if self.scope == Scope::System => {
                return self.processes.questions.lookups.push(Lookup::Scan(Some(task.pid)));
            }
            Some(command) => self.blind_spots.gained_privileges(command),
            None => self.blind_spots.task_ended(),
        }
        self.processes.exit(time, task);
    }

    pub(crate) fn take_questions(&mut self) -> Questions {
        let mut questions = mem::take(&mut self.processes.questions);
        for slice in self.ended.iter_mut().map(|ended| &mut ended.samples).chain([&mut self.slice])
        {
            slice.parts().for_each(|part| questions.append(&mut part.questions));
        }
        questions
    }

    /// When it will have questions even if nothing happens.
    pub(crate) fn next_questions_at(&self) -> Option<u64> {
        self.processes
            .readings
            .next_due()
            .into_iter()
            .chain(self.summer.readings.next_round())
            .min()
    }

    /// Whether it waits to hear if some file is a runtime.
    pub(crate) fn is_seeking_runtimes(&self) -> bool {
        self.processes.runtimes.is_asking()
    }

    /// A measure of the open slice's memory.
    pub(crate) fn slice_entries(&self) -> usize {
        self.slice.entries() + 8 * self.processes.ended_code.len()
    }

    pub(crate) fn process_count(&self) -> usize {
        self.processes.len()
    }
}
