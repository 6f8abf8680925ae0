//! From records to slices. It takes values and gives values, and touches no file: what it needs
//! from outside it asks for as [`Request`]s, and takes in as [`Reply`]s.
//!
//! Every sample is attributed or counted under a cause, except the clock's samples of an idle CPU.

mod address_space;
mod blind_spots;
mod contexts;
mod deferred;
mod kernel_space;
mod open_slice;
mod processes;
mod rows;
mod sources;
#[cfg(test)]
mod stack_tests;
mod stacks;
#[cfg(test)]
mod tests;
mod unwind_tables;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use libperf::procfs::{self, Module};
use libperf::sampling::{Batch, Change, Mode, Name, PrivilegedExecs, Sample, Task};
use libstore::{Cause, EventId, Stack};

pub(crate) use blind_spots::Scope;
pub(crate) use open_slice::{ClosedSlice, TimedFrame};
pub(crate) use stacks::StackLimits;

use crate::naming::{Hierarchies, Reply, Request, Source};
use blind_spots::BlindSpots;
use contexts::Contexts;
use deferred::Deferred;
use kernel_space::KernelSpace;
use libcontrol::settings::Separate;
use open_slice::{OpenSlice, Weight};
use processes::Processes;
use stacks::{Awaiting, Scene, Stacks};

/// One event on one PMU.
#[derive(Clone, Copy)]
pub(crate) struct Channel {
    pub(crate) is_clock: bool,
    pub(crate) counts_kernel: bool,
}

pub(crate) struct Setup {
    pub(crate) channels: Vec<Channel>,
    pub(crate) separate: Separate,
    pub(crate) stacks: StackLimits,
    pub(crate) kernel: Arc<Source>,
    pub(crate) kernel_text: Option<Range<u64>>,
    pub(crate) hierarchies: Hierarchies,
    pub(crate) cgroup_of: fn(u32) -> Option<PathBuf>,
    pub(crate) scope: Scope,
}

/// What has to take its place in time among the samples.
enum Update {
    Change(Change),
    Process(procfs::Process),
    Scanned { began: u64, whole_system: bool },
}

pub(crate) struct Recorder {
    channels: Vec<Channel>,
    separate: Separate,
    scope: Scope,
    execs: PrivilegedExecs,
    blind_spots: BlindSpots,
    processes: Processes,
    kernel: KernelSpace,
    contexts: Contexts,
    stacks: Stacks,
    deferred: Deferred,
    slice: OpenSlice,
    updates: Vec<(u64, Update)>,
    /// How many samples were attributed or counted under a cause.
    pub(crate) samples_taken: u64,
    open_gaps: u32,
    /// When the last gap ended, until a scan has made up for it.
    recovering_since: Option<u64>,
}

impl Recorder {
    pub(crate) fn new(setup: Setup) -> Self {
        Self {
            channels: setup.channels,
            separate: setup.separate,
            scope: setup.scope,
            execs: PrivilegedExecs::default(),
            blind_spots: BlindSpots::default(),
            processes: Processes::new(setup.kernel.label.clone()),
            kernel: KernelSpace::new(setup.kernel, setup.kernel_text),
            contexts: Contexts::new(setup.separate, setup.hierarchies, setup.cgroup_of),
            stacks: Stacks::new(setup.stacks),
            deferred: Deferred::default(),
            slice: OpenSlice::default(),
            updates: Vec::new(),
            samples_taken: 0,
            open_gaps: 0,
            recovering_since: None,
        }
    }

    /// Takes changes in any order. They take effect in [`Self::advance`].
    pub(crate) fn add_changes(&mut self, changes: impl IntoIterator<Item = (u64, Change)>) {
        self.updates
            .extend(changes.into_iter().map(|(time, change)| (time, Update::Change(change))));
    }

    pub(crate) fn add_reply(&mut self, reply: Reply, now: u64) {
        match reply {
            Reply::Unwind { source, table, bias } => {
                self.stacks.tables.insert(source, table, bias, now)
            }
            Reply::Kernel(layout) => self.kernel.set_layout(layout),
            Reply::Process(process) => self.updates.push((process.time, Update::Process(process))),
            Reply::Scanned { began, pid } => {
                self.updates.push((now, Update::Scanned { began, whole_system: pid.is_none() }))
            }
            Reply::Cgroups(list) => {
                list.into_iter().for_each(|(id, path)| _ = self.contexts.add_cgroup(id, path))
            }
        }
    }

    pub(crate) fn set_modules(&mut self, modules: Vec<Module>) {
        self.kernel.set_modules(modules);
    }

    /// Takes in all that happened before `horizon`, in the order of time across CPUs. Every change
    /// from before then must have been added: a sample is then never ahead of its mapping.
    pub(crate) fn advance(&mut self, batches: &mut [Batch<'_>], horizon: u64) {
        let mut updates = std::mem::take(&mut self.updates);
        updates.sort_by_key(|(time, _)| *time);
        let due = updates.partition_point(|(time, _)| *time < horizon);
        // Samples need no order among themselves, so each batch runs on to the next update.
        let mut waiting: BinaryHeap<_> =
            (0..batches.len()).map(|index| Reverse((0, index))).collect();
        let mut read_before = |recorder: &mut Self, limit| {
            while let Some(&Reverse((_, index))) = waiting.peek().filter(|next| next.0.0 < limit) {
                waiting.pop();
                let batch = &mut batches[index];
                let (channel, cpu, has_stack) = (batch.channel, batch.cpu, batch.layout().chain);
                let next = batch.read_before(limit, |sample| {
                    recorder.add_sample(sample, channel, cpu, has_stack)
                });
                waiting.extend(next.map(|time| Reverse((time, index))));
            }
        };
        for (time, update) in updates.drain(..due) {
            read_before(self, time);
            self.apply(time, update);
        }
        read_before(self, horizon);
        self.updates = updates;
        self.processes.reap(horizon);
        self.stacks.tables.give_up_on_late(horizon);
        self.resume_deferred(false);
    }

    fn apply(&mut self, time: u64, update: Update) {
        let change = match update {
            Update::Change(change) => change,
            Update::Process(process) => return self.processes.learn(&process),
            Update::Scanned { began, whole_system } => {
                self.recovering_since.take_if(|since| whole_system && *since <= began);
                return self.processes.end_scan();
            }
        };
        let gained_privileges = self.execs.observe(&change);
        match change {
            Change::GapBegins => {
                self.open_gaps += 1;
                self.processes.forget(time);
            }
            Change::GapEnds => {
                self.open_gaps = self.open_gaps.saturating_sub(1);
                self.recovering_since = Some(time);
                self.processes.forget(time);
                self.processes.requests.retain(|request| !matches!(request, Request::Scan(_)));
                if self.scope == Scope::System {
                    self.processes.requests.extend([Request::Scan(None), Request::Cgroups]);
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
                if self.contexts.add_cgroup(id, path) {
                    self.processes.requests.push(Request::Cgroups);
                }
            }
        }
    }

    /// The kernel also reports an exit when it takes a task's own counters from it at an exec.
    fn exit(&mut self, time: u64, task: Task, gained_privileges: Option<Name>) {
        match gained_privileges {
            // It runs on under the CPU's counters, unless it was killed at just that moment.
            Some(_) if self.scope == Scope::System => {
                return self.processes.requests.push(Request::Scan(Some(task.pid)));
            }
            Some(command) => self.blind_spots.gained_privileges(command),
            None => self.blind_spots.task_ended(),
        }
        self.processes.exit(time, task);
    }

    #[inline]
    fn add_sample(&mut self, sample: &Sample<'_>, channel: usize, cpu: u32, has_stack: bool) {
        let event = EventId(channel as u32);
        let Channel { is_clock, counts_kernel } = self.channels[channel];
        if sample.task.pid == 0
            && sample.mode == Mode::Kernel
            && is_clock
            && self.kernel.is_idle(sample.address)
        {
            return;
        }
        self.samples_taken += 1;
        if sample.mode == Mode::User && self.open_gaps > 0 {
            return self.slice.lose(event, Cause::MappingsLost);
        }
        let process = self.processes.get(sample.task.pid, sample.time);
        let context = self.contexts.of(sample, cpu, process, &mut self.slice);
        let weight = Weight { event, context, period: sample.period };
        let scene = Scene {
            sample,
            kernel: &self.kernel,
            space: &process.space,
            ancestors: process.ancestors,
            counts_kernel,
        };
        let Some(leaf) = scene.leaf(&mut self.slice) else {
            self.slice.requests.extend(process.scan(sample.task.pid, sample.time));
            let cause = if self.recovering_since.is_some() {
                Cause::MappingsLost
            } else {
                Cause::NoMapping
            };
            return self.slice.lose(event, cause);
        };
        match (self.stacks.limits.depth, has_stack) {
            (0, _) => self.slice.add(weight, leaf, &[], Stack::NotRecorded),
            (_, false) => self.slice.add(weight, leaf, &[], Stack::Shed),
            _ if self.open_gaps > 0 => self.slice.add(weight, leaf, &[], Stack::Failed),
            _ => add_with_stack(
                scene,
                weight,
                leaf,
                &mut self.stacks,
                Some(&mut self.deferred),
                &mut self.slice,
            ),
        }
    }

    /// Adds the deferred samples whose table has arrived, or with `all` every one.
    pub(crate) fn resume_deferred(&mut self, all: bool) {
        for waiting in self.deferred.take(|source| all || !self.stacks.tables.is_awaited(source)) {
            let sample = &waiting.sample();
            let scene = Scene {
                sample,
                kernel: &self.kernel,
                space: &waiting.space,
                ancestors: waiting.ancestors,
                counts_kernel: self.channels[waiting.event.0 as usize].counts_kernel,
            };
            let context = self.slice.context(waiting.who.clone(), None);
            let weight = Weight { event: waiting.event, context, period: sample.period };
            let deferred = (!all).then_some(&mut self.deferred);
            match scene.leaf(&mut self.slice) {
                Some(leaf) => {
                    add_with_stack(scene, weight, leaf, &mut self.stacks, deferred, &mut self.slice)
                }
                None => self.slice.lose(waiting.event, Cause::NoMapping),
            }
        }
    }

    /// Whether a sample from before `time` still waits for an unwind table.
    pub(crate) fn has_deferred_before(&self, time: u64) -> bool {
        self.deferred.has_any_before(time)
    }

    pub(crate) fn take_requests(&mut self) -> impl Iterator<Item = Request> {
        self.processes.requests.drain(..).chain(self.slice.requests.drain(..))
    }

    /// A measure of the open slice's memory.
    pub(crate) fn slice_entries(&self) -> usize {
        self.slice.entries()
    }

    pub(crate) fn process_count(&self) -> usize {
        self.processes.len()
    }

    pub(crate) fn close_slice(&mut self, now: u64) -> ClosedSlice {
        self.processes.farewells.drain(..).for_each(|source| _ = self.slice.include(&source));
        self.stacks.tables.tidy(now);
        // Without a scan of the whole system, each process is looked up at its next sample.
        self.recovering_since.take_if(|_| self.scope != Scope::System);
        let mut caveats = self.blind_spots.close(self.scope, self.samples_taken);
        caveats.extend(self.stacks.take_caveat());
        self.slice.close(self.separate, caveats)
    }
}

fn add_with_stack(
    scene: Scene<'_>,
    weight: Weight,
    leaf: libstore::Frame,
    stacks: &mut Stacks,
    deferred: Option<&mut Deferred>,
    slice: &mut OpenSlice,
) {
    match stacks.callers(scene, slice) {
        Ok((callers, stack)) => slice.add(weight, leaf, callers, stack),
        Err(Awaiting(source)) => {
            let who = slice.who(weight.context);
            if !deferred.is_some_and(|deferred| deferred.push(scene, weight.event, who, source)) {
                slice.add(weight, leaf, &[], Stack::Shed);
            }
        }
    }
}
