//! One thread's share of the unwinding and summing. It changes only itself and its part of the
//! slice, and gives back whatever it could not finish.

use libruntime::{Name, Refusal};
use libstore::{Cause, Frame};

use super::frames::MappedSample;
use super::held_sample::HeldSample;
use super::kernel_space::KernelSpace;
use super::runtimes::{KeptSample, UnreadSample, UnwoundSample};
use super::slice_part::{SlicePart, Weight};
use super::stacks::{StackLimits, Stacks};
use super::unwind_tables::{Needed, UnwindTables};
use crate::model::RuntimeOutcome;

pub(super) enum Job<'ring> {
    Unwind(HeldSample<'ring>),
    /// Its runtime's frames have been read.
    Interleave(UnwoundSample, RuntimeOutcome),
}

impl Job<'_> {
    /// The part of the slice that it must be added to, unless any will do.
    pub(super) fn part(&self) -> Option<usize> {
        match self {
            Self::Unwind(HeldSample { weight, memory, .. }) => {
                (weight.charge.is_some() || !memory.jitdumps.is_empty()).then_some(0)
            }
            Self::Interleave(sample, _) => Some(sample.part.index),
        }
    }
}

pub(super) struct Shard {
    stacks: Stacks,
    /// The samples whose runtime's frames are to be read.
    pub(super) unread: Vec<UnreadSample>,
    /// How many more bytes those may take.
    pub(super) room: usize,
}

impl Shard {
    pub(super) fn new(limits: StackLimits) -> Self {
        Self { stacks: Stacks::new(limits), unread: Vec::new(), room: 0 }
    }

    /// Gives the samples for which an unwind table is missing.
    pub(super) fn run<'ring>(
        &mut self,
        jobs: Vec<Job<'ring>>,
        (kernel, tables): (&KernelSpace, &UnwindTables),
        part: &mut SlicePart,
    ) -> Vec<(HeldSample<'ring>, Box<Needed>)> {
        let mut without_tables = Vec::new();
        for job in jobs {
            match job {
                Job::Unwind(held) => {
                    let added = held.replay(kernel, |it| self.add(it, held.weight, tables, part));
                    without_tables.extend(added.err().map(|needed| (held, needed)));
                }
                Job::Interleave(sample, outcome) => {
                    sample.add_to(part, outcome, self.stacks.limits.depth);
                }
            }
        }
        part.end_round();
        without_tables
    }

    /// Adds a sample with its callers, or sets it aside until its runtime's frames have been read.
    pub(super) fn add(
        &mut self,
        mapped: MappedSample<'_>,
        weight: Weight,
        tables: &UnwindTables,
        part: &mut SlicePart,
    ) -> Result<(), Box<Needed>> {
        let Some(leaf) = mapped.leaf(part) else {
            part.lose(weight.event, Cause::NoMapping);
            return Ok(());
        };
        let mut stack = self.stacks.find_callers(mapped, tables, part)?;
        if let Some(hosted) =
            mapped.memory.hosted().filter(|it| self.stacks.user.may_be_in(it.family))
        {
            let mark = |refusal| Name::missing(hosted.family, &refusal);
            let outcome = match (&hosted.refusal, mapped.outcome.map(|outcome| &**outcome)) {
                (Some(mark), _) => Err(mark.clone()),
                (_, Some(Ok(read))) => self.stacks.add_reading(read, stack, part).map_err(mark),
                (_, Some(Err(refusal))) => Err(mark(refusal.clone())),
                _ if hosted.lacks(mapped.capture) => Err(mark(Refusal::Starting)),
                _ if hosted.is_absent_from(mapped.capture) => Ok(stack),
                _ if !self.stacks.user.lead_to(hosted.family) => Err(mark(Refusal::NotReached)),
                _ if self.room == 0 => Err(mark(Refusal::Behind)),
                _ => {
                    let kept = if hosted.family.unwinds() {
                        let copy = HeldSample::copy_of(mapped, weight, part.id.slice);
                        KeptSample::Copied(Box::new(copy))
                    } else {
                        KeptSample::Unwound(self.unwound(mapped, weight, (leaf, stack), part))
                    };
                    let unread =
                        UnreadSample::new(kept, self.stacks.user.observe(mapped, hosted.family));
                    self.room = self.room.saturating_sub(unread.bytes());
                    self.unread.push(unread);
                    return Ok(());
                }
            };
            match outcome {
                Ok(mixed) => stack = mixed,
                Err(mark) => self.stacks.add_mark(&mark, part),
            }
        }
        part.add(weight, leaf, &self.stacks.callers, stack);
        Ok(())
    }

    /// The sample whose callers were found last.
    fn unwound(
        &self,
        mapped: MappedSample<'_>,
        weight: Weight,
        (leaf, stack): (Frame, libstore::Stack),
        part: &SlicePart,
    ) -> UnwoundSample {
        UnwoundSample {
            weight,
            leaf,
            callers: self.stacks.callers.clone(),
            stack,
            user: self.stacks.user.clone(),
            part: part.id,
            runtime: mapped.memory.runtime.clone(),
        }
    }
}
