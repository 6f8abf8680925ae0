//! Waits. One that has ended comes as a sample, and is shared among the slices that it covered. Those
//! that outlast a slice are cut at its end, and the slice stays in hand until they have been.

mod sleepers;
#[cfg(test)]
mod tests;

use libperf::sampling::waits::{Activity, ThreadTime, Unfinished, WaitPart};
use libperf::sampling::{Attachments, Instructions, Mode, Sample, Task};
use libstore::{EventId, Stack, ThreadState};

pub(super) use sleepers::Sleepers;

use super::charges::{Charge, ChargedTime, KeptStack, WaitKey, share_until};
use super::frames::MappedSample;
use super::open_slice::OpenSlice;
use super::slice_part::Weight;
use super::stacks::call_before;
use super::{Aggregator, Update};
use crate::model::{Code, Sighting, StreamInfo};
use sleepers::Known;

/// Where a wait's frames come from.
#[derive(Clone, Copy)]
enum Frames<'a> {
    Sampled(Attachments<'a>),
    /// The sample has only the kernel's, since its ring had no room for more.
    OfKernel,
    Kept(&'a KeptStack),
    /// There are none, for this reason.
    Missing(Stack),
}

/// A wait of the thread of `sample`.
#[derive(Clone, Copy)]
struct Wait<'a> {
    sample: Sample<'a>,
    cpu: Option<u32>,
    parts: &'a [WaitPart],
    frames: Frames<'a>,
    unfinished: Option<WaitKey>,
}

impl<'a> Wait<'a> {
    fn without_frames(task: Task, time: u64, parts: &'a [WaitPart]) -> Self {
        let sample = Sample { time, task, ..Sample::default() };
        Self { sample, cpu: None, parts, frames: Frames::Missing(Stack::Shed), unfinished: None }
    }

    /// Its time within `slice`. The events of waits are numbered from `first_event`.
    fn charge_in(self, slice: &OpenSlice, first_event: u32) -> Option<Charge> {
        let within = |WaitPart { state, span, weight, .. }: &WaitPart| {
            let is_estimate = *weight > span.end.saturating_sub(span.start);
            let until = |time| share_until(*weight, span, time);
            let weight = until(slice.span.end).saturating_sub(until(slice.span.start));
            let (event, state) = match state {
                Activity::Running => (first_event + 2, ThreadState::Running),
                Activity::Queued => (first_event + 1, ThreadState::Queued),
                Activity::Throttled => (first_event + 1, ThreadState::Throttled),
                Activity::Resting => (first_event, ThreadState::Resting),
                Activity::Uninterruptible => (first_event, ThreadState::Uninterruptible),
                _ => (first_event, ThreadState::Sleeping),
            };
            let span = span.start.max(slice.span.start)..span.end.min(slice.span.end);
            let event = EventId(event);
            (weight > 0).then_some(ChargedTime { event, state, span, weight, is_estimate })
        };
        let times = Vec::from_iter(self.parts.iter().filter_map(within));
        (!times.is_empty()).then_some(Charge { times, unfinished: self.unfinished })
    }
}

impl Aggregator {
    /// Takes a wait that the BPF program has chosen.
    pub(super) fn add_ended_wait(
        &mut self,
        sample: &Sample,
        mut attachments: Attachments,
        stream: StreamInfo,
    ) {
        let Some((parts, capture)) = WaitPart::all_in(attachments.capture) else { return };
        attachments.capture = capture;
        let kernel_chain = self.kernel.after_tracing(sample.kernel_chain);
        self.add_wait(Wait {
            sample: Sample { kernel_chain, ..*sample },
            cpu: Some(stream.cpu),
            parts: &parts,
            frames: if stream.has_copies { Frames::Sampled(attachments) } else { Frames::OfKernel },
            unfinished: None,
        });
    }

    /// Takes time that came by no ring. It takes effect in [`Self::advance`], just before its end: a
    /// thread's sums are told when it takes a new name.
    pub(crate) fn add_thread_times(&mut self, times: Vec<ThreadTime>) {
        let update = |time: ThreadTime| (time.part.span.end.saturating_sub(1), Update::Time(time));
        self.updates.extend(times.into_iter().map(update));
    }

    pub(super) fn add_thread_time(&mut self, ThreadTime { task, part, stack, .. }: &ThreadTime) {
        let mut wait = Wait::without_frames(*task, part.span.end, std::slice::from_ref(part));
        wait.frames = Frames::Missing(Stack::NotRecorded);
        if let Some(stack) = stack {
            let (sample, attachments) = stack.as_sample(*task, part.span.end);
            (wait.sample, wait.frames) = (sample, Frames::Sampled(attachments));
        }
        self.add_wait(wait);
    }

    /// The end of the oldest slice whose unfinished waits are still to be cut.
    pub(crate) fn uncut_end(&self) -> Option<u64> {
        self.ended.iter().find(|ended| ended.awaits_cut).map(|ended| ended.samples.span.end)
    }

    /// Those of the `unfinished` waits whose stacks are to be read before they are cut.
    pub(crate) fn choose_sleepers(&mut self, unfinished: &[Unfinished]) -> Vec<u32> {
        self.sleepers.choose(unfinished)
    }

    /// How the frames of a process's runtime are copied, if they are.
    pub(crate) fn instructions_for(&self, pid: u32) -> Option<Instructions> {
        self.processes.memory_of(pid)?.hosted()?.instructions
    }

    /// Takes the waits that were cut at `until`, which was done at `now`.
    pub(crate) fn add_cut_waits(&mut self, unfinished: &[Unfinished], until: u64, now: u64) {
        let mut sleepers = std::mem::take(&mut self.sleepers);
        for (sleeper, known, weight) in sleepers.account_for(unfinished, until) {
            let mut part = [WaitPart::whole(sleeper.state, sleeper.from..until)];
            part[0].weight = weight;
            let mut wait = Wait::without_frames(sleeper.task, now, &part);
            match known {
                Known::Read(stack) => {
                    let (sample, attachments) = stack.as_sample(sleeper.task, now);
                    (wait.sample, wait.frames) = (sample, Frames::Sampled(attachments));
                    wait.unfinished = Some(sleepers::key_of(sleeper));
                }
                Known::Kept(stack) => wait.frames = Frames::Kept(stack),
                Known::Nothing => {}
            }
            wait.sample.cgroup = sleeper.cgroup;
            self.add_wait(wait);
        }
        sleepers.forget_all_but(unfinished);
        self.sleepers = sleepers;
        for ended in self.ended.iter_mut().filter(|ended| ended.samples.span.end <= until) {
            // Waits that ended just before the cut are still in their rings.
            (ended.awaits_cut, ended.ended_at) = (false, now);
        }
    }

    fn add_wait(&mut self, mut wait: Wait<'_>) {
        let Sample { task, time, kernel_chain, .. } = wait.sample;
        if task.pid == 0 || self.processes.is_expected(task.pid) {
            return;
        }
        // As in `/proc/PID/wchan`, the leaf is the function that called the scheduler.
        let kernel_chain = self.kernel.without_scheduler(kernel_chain);
        let mut sample = Sample { kernel_chain: &kernel_chain, ..wait.sample };
        if let Some(&leaf) = kernel_chain.first() {
            (sample.mode, sample.address) = (Mode::Kernel, call_before(u64::from_ne_bytes(leaf)));
        }
        let process = self.processes.sampled(task, time);
        // Its mappings are in doubt, or those of a program that it has run since.
        if matches!(wait.frames, Frames::Sampled(_)) && (self.open_gaps > 0 || process.began > time)
        {
            wait.frames = Frames::OfKernel;
        }
        let memory = &process.memory;
        let attachments =
            if let Frames::Sampled(it) = wait.frames { it } else { Default::default() };
        let mapped = MappedSample::new(&sample, attachments, &self.kernel, memory, true);
        for slice in self.ended.iter_mut().map(|ended| &mut ended.samples).chain([&mut self.slice])
        {
            let Some(charge) = wait.charge_in(slice, self.channels.len() as u32) else { continue };
            let part = &mut slice.main;
            let lookups = &mut part.questions.lookups;
            let owner = slice.owners.of(&sample, wait.cpu, process, &self.cgroups, lookups);
            if let [run @ ChargedTime { state: ThreadState::Running, .. }] = &charge.times[..] {
                slice.run_times.add_measured(task.tid, owner, run.clone());
                continue;
            }
            let (event, charge) = (charge.times[0].event, part.file_charge(charge));
            let weight = Weight { event, owner, time, period: 0, charge: Some(charge) };
            let (frames, stack) = match wait.frames {
                Frames::Sampled(_) if mapped.leaf(part).is_some() => {
                    self.summer.add(mapped, weight, part);
                    continue;
                }
                Frames::Sampled(_) => (Vec::new(), Stack::Failed),
                Frames::Kept(kept) => part.restore(kept, memory, |code| sighting(mapped, code)),
                Frames::Missing(why) => (Vec::new(), why),
                Frames::OfKernel => {
                    let calls = kernel_chain.iter().map(|&it| call_before(u64::from_ne_bytes(it)));
                    (calls.map(|call| mapped.kernel_frame(call, part)).collect(), Stack::Shed)
                }
            };
            part.add_charge(charge, weight, &frames, stack);
        }
    }
}

fn sighting(mapped: MappedSample<'_>, code: &Code) -> Sighting {
    let region = mapped.memory.space.regions().find(|region| region.code.id == code.id);
    region.map(|region| mapped.sighting(region, region.range.start)).unwrap_or_default()
}
