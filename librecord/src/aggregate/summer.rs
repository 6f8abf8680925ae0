//! Sharing the samples that have stacks among threads, and keeping those that have to wait.

use std::iter::zip;
use std::mem;

use libstore::{Cause, Stack};

use super::frames::MappedSample;
use super::held_sample::HeldSample;
use super::kernel_space::KernelSpace;
use super::open_slice::OpenSlice;
use super::runtimes::{KeptSample, PendingReadings};
use super::shard::{Job, Shard};
use super::slice_part::{SlicePart, Weight};
use super::stacks::StackLimits;
use super::unwind_tables::{Needed, UnwindTables};
use super::waiting::WaitingSamples;
use crate::model::{Chore, Threads};

/// Starting a thread takes about as long as a tenth of so many stacks.
const LEAST_FOR_THREAD: usize = 256;

pub(super) struct Summer {
    pub(super) limits: StackLimits,
    pub(super) tables: UnwindTables,
    pub(super) readings: PendingReadings,
    pub(super) threads: Threads,
    waiting: WaitingSamples,
    /// Never empty.
    shards: Vec<Shard>,
    /// The most that have had work at once in this slice.
    busiest: usize,
}

impl Summer {
    pub(super) fn new(limits: StackLimits, threads: Threads) -> Self {
        Self {
            limits,
            tables: UnwindTables::default(),
            readings: PendingReadings::default(),
            threads,
            waiting: WaitingSamples::new(limits.copy),
            shards: vec![Shard::new(limits)],
            busiest: 1,
        }
    }

    /// Adds a sample on this thread, now or once its unwind tables have come and its runtime's frames
    /// have been read. Its leaf must be in known code.
    pub(super) fn add(&mut self, mapped: MappedSample<'_>, weight: Weight, part: &mut SlicePart) {
        let shard = &mut self.shards[0];
        shard.room = self.readings.room();
        let added = shard.add(mapped, weight, &self.tables, part);
        shard.unread.drain(..).for_each(|sample| self.readings.push(sample));
        if let Err(needed) = added {
            self.hold(mapped, weight, *needed, part);
        }
    }

    /// Like [`Self::add`] for each of `jobs`, on as many threads as they are worth.
    pub(super) fn run(&mut self, jobs: Vec<Job<'_>>, kernel: &KernelSpace, slice: &mut OpenSlice) {
        if jobs.is_empty() {
            return;
        }
        let threads = (jobs.len() / LEAST_FOR_THREAD).clamp(1, self.threads.most);
        let shares = share_out(jobs, threads);
        slice.grow_to(shares.len());
        self.busiest = self.busiest.max(shares.len());
        self.shards.resize_with(self.shards.len().max(shares.len()), || Shard::new(self.limits));
        let room = self.readings.room() / threads;

        let tables = &self.tables;
        let mut without_tables = Vec::from_iter(shares.iter().map(|_| Vec::new()));
        let workers = self.shards.iter_mut().zip(slice.parts());
        let mut chores: Vec<Chore<'_>> = Vec::new();
        for ((shard, part), (share, left)) in workers.zip(zip(shares, &mut without_tables)) {
            shard.room = room;
            chores.push(Box::new(move || *left = shard.run(share, (kernel, tables), part)));
        }
        (self.threads.run)(threads, chores);

        let unread = self.shards.iter_mut().flat_map(|shard| mem::take(&mut shard.unread));
        unread.for_each(|sample| self.readings.push(sample));
        for (held, needed) in without_tables.into_iter().flatten() {
            held.replay(kernel, |mapped| self.hold(mapped, held.weight, *needed, &mut slice.main));
        }
    }

    /// Asks for the table that a sample needs, and keeps the sample until then if there is room.
    fn hold(
        &mut self,
        mapped: MappedSample<'_>,
        weight: Weight,
        needed: Needed,
        part: &mut SlicePart,
    ) {
        let (code, request) = self.tables.await_table(needed, mapped.sample.time);
        part.questions.requests.extend(request);
        if self.waiting.has_room_for(code) {
            self.readings.note_waiting(mapped);
            self.waiting.push(HeldSample::copy_of(mapped, weight, part.id.slice), code);
        } else {
            add_without_stack(mapped, weight, part);
        }
    }

    /// Tries again those of the slice's samples that have nothing more to wait for.
    pub(super) fn resume(&mut self, kernel: &KernelSpace, slice: &mut OpenSlice) {
        let ready = self.waiting.take(slice.number(), |code| !self.tables.is_awaited(code));
        let read = self.readings.take_finished(slice.number()).into_iter();
        let read = read.map(|(kept, outcome)| match kept {
            KeptSample::Copied(sample) => Job::Unwind(sample.with_outcome(outcome)),
            KeptSample::Unwound(sample) => Job::Interleave(sample, outcome),
        });
        self.run(ready.into_iter().map(Job::Unwind).chain(read).collect(), kernel, slice);
    }

    pub(super) fn holds_any_of(&self, slice: u64) -> bool {
        self.waiting.has_any_of(slice) || self.readings.has_any_of(slice)
    }

    /// Adds the slice's waiting samples without what they wait for.
    pub(super) fn give_up(&mut self, kernel: &KernelSpace, slice: &mut OpenSlice) {
        let mut without_tables = self.waiting.take(slice.number(), |_| true);
        self.readings.give_up(slice.number());
        self.resume(kernel, slice);
        without_tables.extend(self.waiting.take(slice.number(), |_| true));
        for held in without_tables {
            held.replay(kernel, |mapped| add_without_stack(mapped, held.weight, &mut slice.main));
        }
    }

    /// Between slices.
    pub(super) fn tidy(&mut self, now: u64) {
        self.tables.tidy(now);
        self.readings.tidy();
        self.shards.truncate(mem::replace(&mut self.busiest, 1));
    }
}

/// The jobs for each part of a slice. Neighbours stay together, since they tend to have like stacks.
fn share_out(jobs: Vec<Job<'_>>, threads: usize) -> Vec<Vec<Job<'_>>> {
    let bound_to = jobs.iter().filter_map(Job::part).max().unwrap_or(0);
    let (parts, each) = (threads.max(bound_to + 1), jobs.len().div_ceil(threads));
    if parts == 1 {
        return vec![jobs];
    }
    let mut shares = Vec::from_iter((0..parts).map(|_| Vec::with_capacity(each)));
    for (position, job) in jobs.into_iter().enumerate() {
        shares[job.part().unwrap_or(position / each)].push(job);
    }
    shares
}

fn add_without_stack(mapped: MappedSample<'_>, weight: Weight, part: &mut SlicePart) {
    match mapped.leaf(part) {
        Some(leaf) => part.add(weight, leaf, &[], Stack::Shed),
        None => part.lose(weight.event, Cause::NoMapping),
    }
}
