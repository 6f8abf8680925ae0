//! Samples that wait for a worker to read their runtime's frames. Each process has one reading at a
//! time, so one that blocks holds up only its own.

use std::mem;
use std::sync::{Arc, OnceLock, Weak};

use libruntime::{Family, Observation, Refusal, Runtime};
use rustc_hash::FxHashMap;

use super::{Hosted, HostedSlot, KeptSample, UnreadSample};
use crate::aggregate::frames::MappedSample;
use crate::model::{LentRuntime, ProcessKey, RuntimeOutcome};

/// Past this, samples keep only their native frames.
const MEMORY_LIMIT: usize = 64 << 20;
/// Past this, the runtimes that keep most are dropped between slices, and start afresh.
const KEPT_LIMIT: usize = 64 << 20;
/// The samples of a reading that takes longer keep only their native frames.
const PATIENCE: u64 = 3_000_000_000;
/// The longer after a sample a JVM is read, the likelier it has changed or ended. While its samples
/// come, the time between rounds is within these limits, and such a part of the time since its first.
/// So it is for Node, which may end before its scripts are read, until the longer limit is reached.
const PROMPT_INTERVALS: [u64; 2] = [10_000_000, 100_000_000];
const PROMPT_PART: u64 = 50;
/// All of Python's frames are in their captures, so its samples are left to gather, up to either
/// limit. Waking a worker costs more than reading a few.
const GATHERING: u64 = 1_000_000_000;
const GATHERED_BYTES: usize = 1 << 20;
/// Of one process in a round. The scripts of further samples are read when those are unwound.
const MOST_EARLY: usize = 32;

/// How often rounds are wanted, and the time of the sample that asked for that.
#[derive(Clone, Copy, Default)]
struct Pace {
    interval: u64,
    since: u64,
}

struct Reader {
    slot: Weak<OnceLock<Hosted>>,
    /// `None` while it is lent, and before it is first needed.
    runtime: Option<Box<dyn Runtime>>,
    queued: Vec<UnreadSample>,
    early: Vec<Observation>,
    /// When it was lent, and with which samples.
    loan: Option<(u64, Vec<UnreadSample>)>,
    /// Alive for as long as a worker has the runtime, also one that was given up on.
    token: Weak<()>,
    first_sample: Option<u64>,
    /// It is to be lent even without samples.
    wants_first_look: bool,
}

#[derive(Default)]
pub(in crate::aggregate) struct PendingReadings {
    readers: FxHashMap<ProcessKey, Reader>,
    /// Those with queued samples or a loan.
    busy: Vec<ProcessKey>,
    finished: Vec<(KeptSample, RuntimeOutcome)>,
    bytes: usize,
    pace: Pace,
    next_round: Option<u64>,
}

impl PendingReadings {
    /// How many more bytes samples may take.
    pub(in crate::aggregate) fn room(&self) -> usize {
        MEMORY_LIMIT.saturating_sub(self.bytes)
    }

    fn reader(&mut self, slot: &HostedSlot, process: ProcessKey) -> &mut Reader {
        let reader = self.readers.entry(process).or_insert_with(|| Reader {
            slot: Arc::downgrade(slot),
            runtime: None,
            queued: Vec::new(),
            early: Vec::new(),
            loan: None,
            first_sample: None,
            token: Weak::new(),
            wants_first_look: false,
        });
        if !reader.is_busy() {
            self.busy.push(process);
        }
        reader
    }

    /// A runtime that is read after its samples must know how things stood before them.
    pub(in crate::aggregate) fn note_found(&mut self, slot: &HostedSlot) {
        if let Some(hosted) = slot.get().filter(|it| it.family.unwinds() && it.refusal.is_none()) {
            self.reader(slot, hosted.process).wants_first_look = true;
        }
    }

    /// Takes a sample that waits for unwind rules, which for Node are slow to read.
    pub(in crate::aggregate) fn note_waiting(&mut self, mapped: MappedSample<'_>) {
        let Some((slot, hosted)) = mapped.memory.runtime.as_ref().zip(mapped.memory.hosted())
        else {
            return;
        };
        if hosted.family != Family::V8 || hosted.refusal.is_some() || hosted.lacks(mapped.capture) {
            return;
        }
        let reader = self.reader(slot, hosted.process);
        if reader.early.len() < MOST_EARLY {
            let mut observation = Observation::default();
            (observation.thread, observation.capture) =
                (mapped.sample.task.tid, mapped.capture.into());
            reader.early.push(observation);
        }
        self.keep_pace(hosted, mapped.sample.time);
    }

    pub(in crate::aggregate) fn push(&mut self, pending: UnreadSample) {
        let slot = pending.sample.runtime().unwrap_or_default();
        let Some(hosted) = slot.get() else { return };
        let time = pending.observation.time;
        self.bytes += pending.bytes();
        self.reader(&slot, hosted.process).queued.push(pending);
        self.keep_pace(hosted, time);
    }

    fn keep_pace(&mut self, hosted: &Hosted, time: u64) {
        let Some(reader) = self.readers.get_mut(&hosted.process) else { return };
        let [shortest, longest] = PROMPT_INTERVALS;
        let age = time.saturating_sub(*reader.first_sample.get_or_insert(time));
        let interval = (age / PROMPT_PART).clamp(shortest, longest);
        let overrules = interval < self.pace.interval || time > self.pace.since + longest;
        let is_urgent =
            hosted.family.unwinds() || hosted.family == Family::V8 && interval < longest;
        if is_urgent && overrules {
            self.pace = Pace { interval, since: time };
        }
    }

    fn finish(&mut self, samples: Vec<UnreadSample>, outcomes: Vec<RuntimeOutcome>) {
        let mut outcomes = outcomes.into_iter();
        for pending in samples {
            self.bytes -= pending.bytes();
            let outcome = outcomes.next().unwrap_or(Err(Refusal::Behind));
            self.finished.push((pending.sample, outcome));
        }
    }

    pub(in crate::aggregate) fn take_back(
        &mut self,
        lent: LentRuntime,
        outcomes: Vec<RuntimeOutcome>,
    ) {
        let Some(reader) = self.readers.get_mut(&lent.process) else { return };
        reader.runtime = Some(lent.runtime);
        if let Some((_, samples)) = reader.loan.take() {
            if !reader.is_busy() {
                self.busy.retain(|process| *process != lent.process);
            }
            self.finish(samples, outcomes);
        }
    }

    /// Ends a round: gives up on late readings, and gives those that are to begin.
    pub(in crate::aggregate) fn lend(&mut self, now: u64, is_closing: bool) -> Vec<LentRuntime> {
        let Pace { interval, since } = self.pace;
        self.next_round =
            (now < since + 5 * PROMPT_INTERVALS[1] && interval > 0).then_some(now + interval);
        let mut loans = Vec::new();
        for process in mem::take(&mut self.busy) {
            let Some(reader) = self.readers.get_mut(&process) else { continue };
            let mut unread = Vec::new();
            if let Some((_, late)) = reader.loan.take_if(|(time, _)| *time + PATIENCE < now) {
                unread = late;
            }
            let can_wait = !is_closing && self.bytes < GATHERED_BYTES && reader.can_wait(now);
            if reader.loan.is_none() && reader.is_busy() && !can_wait {
                loans.extend(reader.lend(process, now));
                unread.append(&mut reader.queued);
            }
            self.busy.extend(reader.is_busy().then_some(process));
            self.finish(unread, Vec::new());
        }
        loans
    }

    pub(in crate::aggregate) fn next_round(&self) -> Option<u64> {
        self.next_round
    }

    /// The samples of `slice` that have their outcome.
    pub(in crate::aggregate) fn take_finished(
        &mut self,
        slice: u64,
    ) -> Vec<(KeptSample, RuntimeOutcome)> {
        self.finished.extract_if(.., |(sample, _)| sample.slice() == slice).collect()
    }

    pub(in crate::aggregate) fn has_any_of(&self, slice: u64) -> bool {
        let busy = self.busy.iter().filter_map(|process| self.readers.get(process));
        self.finished.iter().any(|(sample, _)| sample.slice() == slice)
            || busy.into_iter().any(|reader| reader.holds_any_of(slice))
    }

    /// Gives every sample of `slice` an outcome, and those that were lent along with them.
    pub(in crate::aggregate) fn give_up(&mut self, slice: u64) {
        for process in mem::take(&mut self.busy) {
            let Some(reader) = self.readers.get_mut(&process) else { continue };
            let mut unread = Vec::new();
            if reader.holds_any_of(slice) {
                unread.extend(reader.loan.take().into_iter().flat_map(|(_, lent)| lent));
                unread.extend(reader.queued.extract_if(.., |it| it.sample.slice() == slice));
            }
            self.busy.extend(reader.is_busy().then_some(process));
            self.finish(unread, Vec::new());
        }
    }

    /// Between slices.
    pub(in crate::aggregate) fn tidy(&mut self) {
        self.readers.retain(|_, reader| reader.is_busy() || reader.slot.strong_count() > 0);
        let memory = |kept: &Option<Box<dyn Runtime>>| kept.as_ref().map_or(0, |it| it.memory());
        let mut kept = Vec::from_iter(self.readers.values_mut().map(|it| &mut it.runtime));
        kept.sort_by_key(|runtime| memory(runtime));
        let mut total = 0;
        for runtime in kept {
            total += memory(runtime);
            runtime.take_if(|_| total > KEPT_LIMIT);
        }
    }
}

impl Reader {
    fn is_busy(&self) -> bool {
        let has_samples = !self.queued.is_empty() || !self.early.is_empty();
        self.wants_first_look || has_samples || self.loan.is_some()
    }

    fn can_wait(&self, now: u64) -> bool {
        let is_python = |slot: HostedSlot| slot.get().is_some_and(|it| it.family == Family::Python);
        self.queued.first().is_some_and(|first| now < first.observation.time + GATHERING)
            && self.slot.upgrade().is_some_and(is_python)
    }

    fn holds_any_of(&self, slice: u64) -> bool {
        let lent = self.loan.iter().flat_map(|(_, lent)| lent);
        lent.chain(&self.queued).any(|pending| pending.sample.slice() == slice)
    }

    fn lend(&mut self, process: ProcessKey, now: u64) -> Option<LentRuntime> {
        self.wants_first_look = false;
        let early = mem::take(&mut self.early);
        if self.token.strong_count() > 0 {
            return None;
        }
        let runtime = self.runtime.take().or_else(|| self.slot.upgrade()?.get()?.start().ok())?;
        let samples = self.queued.iter().map(|pending| pending.observation.clone()).collect();
        self.loan = Some((now, mem::take(&mut self.queued)));
        let token = Arc::new(());
        self.token = Arc::downgrade(&token);
        Some(LentRuntime { process, runtime, early, samples, _token: token })
    }
}
