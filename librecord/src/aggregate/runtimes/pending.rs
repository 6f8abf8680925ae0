//! Samples that wait for a worker to read their runtime's frames. Each process has one reading at a
//! time, so one that blocks holds up only its own.

use std::mem;
use std::sync::{Arc, OnceLock, Weak};

use libruntime::{Observation, Refusal, Runtime};
use rustc_hash::FxHashMap;

use super::{Hosted, HostedSlot};
use crate::aggregate::waiting::WaitingSample;
use crate::model::{LentRuntime, ProcessKey, RuntimeOutcome};

/// Past this, samples keep only their native frames.
const MEMORY_LIMIT: usize = 64 << 20;
/// A reading that takes longer is given up on, with all that its runtime knew.
const PATIENCE: u64 = 3_000_000_000;
/// The longer after a sample a process is read, the likelier it has changed or ended. While such
/// samples come, the rings are emptied this often.
const PROMPT_INTERVAL: u64 = 100_000_000;

struct Pending {
    sample: WaitingSample,
    observation: Arc<Observation>,
}

impl Pending {
    fn bytes(&self) -> usize {
        let Observation { frames, stack, capture, .. } = &*self.observation;
        self.sample.bytes() + size_of_val(&frames[..]) + stack.len() + capture.len()
    }
}

struct Reader {
    slot: Weak<OnceLock<Hosted>>,
    /// `None` while it is lent, and before it is first needed.
    runtime: Option<Box<dyn Runtime>>,
    queued: Vec<Pending>,
    /// When it was lent, and with which samples.
    loan: Option<(u64, Vec<Pending>)>,
    /// It is to be lent even without samples.
    wants_first_look: bool,
}

#[derive(Default)]
pub(in crate::aggregate) struct PendingReadings {
    readers: FxHashMap<ProcessKey, Reader>,
    /// Those with queued samples or a loan.
    busy: Vec<ProcessKey>,
    finished: Vec<WaitingSample>,
    bytes: usize,
    /// When the last sample was taken that should be read promptly.
    last_prompt_sample: u64,
    next_round: Option<u64>,
}

impl PendingReadings {
    pub(in crate::aggregate) fn has_room(&self) -> bool {
        self.bytes < MEMORY_LIMIT
    }

    fn reader(&mut self, slot: &HostedSlot, process: ProcessKey) -> &mut Reader {
        let reader = self.readers.entry(process).or_insert_with(|| Reader {
            slot: Arc::downgrade(slot),
            runtime: None,
            queued: Vec::new(),
            loan: None,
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

    pub(in crate::aggregate) fn push(&mut self, sample: WaitingSample, observation: Observation) {
        let slot = sample.memory.runtime.clone().unwrap_or_default();
        let Some(hosted) = slot.get() else { return };
        if hosted.family.unwinds() {
            self.last_prompt_sample = self.last_prompt_sample.max(observation.time);
        }
        let pending = Pending { sample, observation: Arc::new(observation) };
        self.bytes += pending.bytes();
        self.reader(&slot, hosted.process).queued.push(pending);
    }

    fn finish(&mut self, samples: Vec<Pending>, outcomes: Vec<RuntimeOutcome>) {
        let mut outcomes = outcomes.into_iter();
        for pending in samples {
            self.bytes -= pending.bytes();
            let outcome = outcomes.next().unwrap_or(Err(Refusal::Behind));
            self.finished.push(pending.sample.with_outcome(outcome));
        }
    }

    pub(in crate::aggregate) fn take_back(
        &mut self,
        lent: LentRuntime,
        outcomes: Vec<RuntimeOutcome>,
    ) {
        let Some(reader) = self.readers.get_mut(&lent.process) else { return };
        if let Some((_, samples)) = reader.loan.take_if(|(time, _)| *time == lent.lent_at) {
            reader.runtime = Some(lent.runtime);
            if !reader.is_busy() {
                self.busy.retain(|process| *process != lent.process);
            }
            self.finish(samples, outcomes);
        }
    }

    /// Ends a round: gives up on late readings, and gives those that can begin.
    pub(in crate::aggregate) fn lend(&mut self, now: u64) -> Vec<LentRuntime> {
        let is_prompt = self.last_prompt_sample + 5 * PROMPT_INTERVAL > now;
        self.next_round = is_prompt.then_some(now + PROMPT_INTERVAL);
        let mut loans = Vec::new();
        for process in mem::take(&mut self.busy) {
            let Some(reader) = self.readers.get_mut(&process) else { continue };
            let mut unread = Vec::new();
            if let Some((_, late)) = reader.loan.take_if(|(time, _)| *time + PATIENCE < now) {
                unread = late;
            }
            if reader.loan.is_none() && reader.is_busy() {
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
    pub(in crate::aggregate) fn take_finished(&mut self, slice: u64) -> Vec<WaitingSample> {
        self.finished.extract_if(.., |sample| sample.slice == slice).collect()
    }

    pub(in crate::aggregate) fn has_any_of(&self, slice: u64) -> bool {
        let busy = self.busy.iter().filter_map(|process| self.readers.get(process));
        self.finished.iter().any(|sample| sample.slice == slice)
            || busy.into_iter().any(|reader| reader.holds_any_of(slice))
    }

    /// Gives every sample of `slice` an outcome, and those that were lent along with them.
    pub(in crate::aggregate) fn give_up(&mut self, slice: u64) {
        for process in mem::take(&mut self.busy) {
            let Some(reader) = self.readers.get_mut(&process) else { continue };
            let mut unread = Vec::new();
            if reader.holds_any_of(slice) {
                unread.extend(reader.loan.take().into_iter().flat_map(|(_, lent)| lent));
                unread.extend(reader.queued.extract_if(.., |it| it.sample.slice == slice));
            }
            self.busy.extend(reader.is_busy().then_some(process));
            self.finish(unread, Vec::new());
        }
    }

    /// Between slices.
    pub(in crate::aggregate) fn tidy(&mut self) {
        self.readers.retain(|_, reader| reader.is_busy() || reader.slot.strong_count() > 0);
    }
}

impl Reader {
    fn is_busy(&self) -> bool {
        self.wants_first_look || !self.queued.is_empty() || self.loan.is_some()
    }

    fn holds_any_of(&self, slice: u64) -> bool {
        let lent = self.loan.iter().flat_map(|(_, lent)| lent);
        lent.chain(&self.queued).any(|pending| pending.sample.slice == slice)
    }

    fn lend(&mut self, process: ProcessKey, now: u64) -> Option<LentRuntime> {
        self.wants_first_look = false;
        let runtime = self.runtime.take().or_else(|| self.slot.upgrade()?.get()?.start().ok())?;
        let samples = self.queued.iter().map(|pending| pending.observation.clone()).collect();
        self.loan = Some((now, mem::take(&mut self.queued)));
        Some(LentRuntime { process, lent_at: now, runtime, samples })
    }
}
