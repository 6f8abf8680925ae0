//! Unwinding samples and adding them to a slice. It only reads what is known of processes.

use libruntime::{Name, Refusal};
use libstore::{Frame, Stack};

use super::frames::MappedSample;
use super::kernel_space::KernelSpace;
use super::open_slice::{OpenSlice, Weight};
use super::runtimes::{KeptSample, PendingReadings, UnwoundSample};
use super::stacks::{Awaiting, StackLimits, Stacks};
use super::waiting::{WaitingSample, WaitingSamples};

pub(super) struct Summer {
    pub(super) stacks: Stacks,
    pub(super) waiting: WaitingSamples,
    pub(super) readings: PendingReadings,
}

impl Summer {
    pub(super) fn new(limits: StackLimits) -> Self {
        let (stacks, waiting) = (Stacks::new(limits), WaitingSamples::new(limits.copy));
        Self { stacks, waiting, readings: PendingReadings::default() }
    }

    /// Adds a sample with its callers, now or once their unwind tables have come and its runtime's
    /// frames have been read.
    pub(super) fn add_with_stack(
        &mut self,
        mapped: MappedSample<'_>,
        weight: Weight,
        leaf: Frame,
        slice: &mut OpenSlice,
    ) {
        let keep = |slice: &OpenSlice| WaitingSample::new(mapped, weight, leaf, slice.number);
        let mut stack = match self.stacks.find_callers(mapped, slice) {
            Ok(stack) => stack,
            Err(Awaiting(code)) if self.waiting.has_room_for(code) => {
                self.readings.note_waiting(mapped);
                return self.waiting.push(keep(slice), code);
            }
            Err(_) => return slice.add(weight, leaf, &[], Stack::Shed),
        };
        if let Some(hosted) =
            mapped.memory.hosted().filter(|it| self.stacks.user.may_be_in(it.family))
        {
            let mark = |refusal| Name::missing(hosted.family, &refusal);
            let outcome = match (&hosted.refusal, mapped.outcome.map(|outcome| &**outcome)) {
                (Some(mark), _) => Err(mark.clone()),
                (_, Some(Ok(read))) => self.stacks.add_reading(read, stack, slice).map_err(mark),
                (_, Some(Err(refusal))) => Err(mark(refusal.clone())),
                _ if hosted.lacks(mapped.capture) => Err(mark(Refusal::Starting)),
                _ if hosted.is_absent_from(mapped.capture) => Ok(stack),
                _ if !self.stacks.user.lead_to(hosted.family) => Err(mark(Refusal::NotReached)),
                _ if !self.readings.has_room() => Err(mark(Refusal::Behind)),
                _ => {
                    let observation = self.stacks.user.observe(mapped, hosted.family);
                    let kept = if hosted.family.unwinds() {
                        KeptSample::Copied(Box::new(keep(slice)))
                    } else {
                        KeptSample::Unwound(UnwoundSample {
                            weight,
                            leaf,
                            callers: self.stacks.callers.clone(),
                            stack,
                            user: self.stacks.user.clone(),
                            slice: slice.number,
                            runtime: mapped.memory.runtime.clone(),
                        })
                    };
                    return self.readings.push(kept, observation);
                }
            };
            match outcome {
                Ok(mixed) => stack = mixed,
                Err(mark) => self.stacks.add_mark(&mark, slice),
            }
        }
        slice.add(weight, leaf, &self.stacks.callers, stack);
    }

    /// Tries again those of the slice's samples that have nothing more to wait for.
    pub(super) fn resume(&mut self, kernel: &KernelSpace, slice: &mut OpenSlice) {
        let mut copied =
            self.waiting.take(slice.number, |code| !self.stacks.tables.is_awaited(code));
        for (kept, outcome) in self.readings.take_finished(slice.number) {
            match kept {
                KeptSample::Copied(sample) => copied.push(sample.with_outcome(outcome)),
                KeptSample::Unwound(sample) => {
                    sample.add_to(slice, outcome, self.stacks.limits.depth)
                }
            }
        }
        for sample in copied {
            sample.replay(kernel, |mapped| {
                self.add_with_stack(mapped, sample.weight, sample.leaf, slice);
            });
        }
    }

    pub(super) fn holds_any_of(&self, slice: u64) -> bool {
        self.waiting.has_any_of(slice) || self.readings.has_any_of(slice)
    }

    /// Adds the slice's waiting samples without what they wait for.
    pub(super) fn give_up(&mut self, kernel: &KernelSpace, slice: &mut OpenSlice) {
        let without_tables = self.waiting.take(slice.number, |_| true);
        self.readings.give_up(slice.number);
        self.resume(kernel, slice);
        for waiting in without_tables.into_iter().chain(self.waiting.take(slice.number, |_| true)) {
            slice.add(waiting.weight, waiting.leaf, &[], Stack::Shed);
        }
    }
}
