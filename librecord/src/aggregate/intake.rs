//! Taking in a sample: finding its process and its owner, and passing it on to be summed.

use libperf::sampling::{Attachments, Batch, Change, Mode, Sample};
use libstore::{Cause, EventId, Stack};

use super::charges::Charge;
use super::frames::MappedSample;
use super::held_sample::{HeldSample, Unread};
use super::shard::Job;
use super::slice_part::Weight;
use super::{Aggregator, Channel};
use crate::model::{SampleStream, StreamInfo};

/// With so many queued samples, they are unwound before the round goes on.
const MOST_QUEUED: usize = 8192;

/// The samples of a round that have yet to be unwound. Their stacks are still in their rings.
#[derive(Default)]
pub(super) struct Queue<'ring> {
    /// Of the ring that is being read.
    unread: Unread<'ring>,
    jobs: Vec<Job<'ring>>,
}

impl Aggregator {
    /// Takes in samples until one from `limit` or later is next, and gives that one's time.
    #[inline]
    pub(super) fn read_stream<'ring>(
        &mut self,
        stream: &mut impl SampleStream<'ring>,
        limit: u64,
        queue: &mut Queue<'ring>,
    ) -> Option<u64> {
        let info = stream.info();
        queue.unread = Unread(stream.unread());
        let next = stream.read_before(limit, |sample, attachments| match info.channel {
            Batch::WAITS => self.add_ended_wait(sample, attachments, info),
            _ => self.take_in(sample, attachments, info, Some(queue)),
        });
        if queue.jobs.len() >= MOST_QUEUED {
            self.unwind_queued(queue);
        }
        next
    }

    /// Takes a sample that is in order with the changes so far.
    pub(crate) fn add_sample(
        &mut self,
        sample: &Sample,
        attached: Attachments,
        stream: StreamInfo,
    ) {
        self.take_in(sample, attached, stream, None);
    }

    /// The same. With a `queue`, one that has a stack is left there.
    #[inline]
    fn take_in(
        &mut self,
        sample: &Sample,
        attachments: Attachments,
        stream: StreamInfo,
        queue: Option<&mut Queue<'_>>,
    ) {
        let event = EventId(stream.channel as u32);
        let Channel { skips_idle, counts_kernel, is_flat, goes_with_waits } =
            self.channels[stream.channel];
        let Sample { time, task, mode, period, .. } = *sample;
        if task.pid == 0
            && mode == Mode::Kernel
            && skips_idle
            && self.kernel.is_idle(sample.address)
        {
            return;
        }
        self.samples_taken += u64::from(!goes_with_waits);
        self.samples_by_channel[stream.channel] += 1;
        let (owners, part) = (&mut self.slice.owners, &mut self.slice.main);
        if mode == Mode::User && self.open_gaps > 0 {
            return part.lose(event, Cause::MappingsLost);
        }
        let process = self.processes.sampled(task, time);
        let mapped =
            MappedSample::new(sample, attachments, &self.kernel, &process.memory, counts_kernel);
        let Some(leaf) = mapped.leaf(part) else {
            self.processes.rescan(task.pid, time);
            let is_recovering = self.recovering_since.is_some();
            let cause = if is_recovering { Cause::MappingsLost } else { Cause::NoMapping };
            return part.lose(event, cause);
        };
        let lookups = &mut part.questions.lookups;
        let owner = owners.of(sample, Some(stream.cpu), process, &self.cgroups, lookups);
        if self.task_clock == Some(stream.channel) {
            self.slice.run_times.add_sampled(task.tid, owner, period);
        }
        let charge =
            goes_with_waits.then(|| part.file_charge(Charge::running(event, time, period)));
        let weight = Weight { event, owner, time, period, charge };
        let depth = if is_flat { 0 } else { self.summer.limits.depth };
        match (depth, stream.has_stacks, queue) {
            (0, ..) => part.add(weight, leaf, &[], Stack::NotRecorded),
            (_, false, _) => part.add(weight, leaf, &[], Stack::Shed),
            _ if self.open_gaps > 0 => part.add(weight, leaf, &[], Stack::Failed),
            (.., None) => self.summer.add(mapped, weight, part),
            (.., Some(Queue { unread, jobs })) => {
                jobs.push(Job::Unwind(HeldSample::in_ring(*unread, mapped, weight, part.id.slice)));
            }
        }
    }

    /// Whether queued samples must be unwound before `change`. They have their processes' memory as it
    /// was, but not the kernel's.
    pub(super) fn outdates_queued(&self, change: &Change) -> bool {
        matches!(change, Change::CodeLoaded(..) | Change::CodeUnloaded(_))
            || self.summer.tables.is_touched_by(change)
    }

    pub(super) fn unwind_queued(&mut self, queue: &mut Queue<'_>) {
        self.summer.run(std::mem::take(&mut queue.jobs), &self.kernel, &mut self.slice);
    }
}
