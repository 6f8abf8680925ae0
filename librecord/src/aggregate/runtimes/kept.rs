//! What is kept of a sample while its runtime's frames are read.

use std::sync::Arc;

use libruntime::{Name, Observation};
use libstore::{Frame, Stack};

use super::{HostedSlot, UserFrames};
use crate::aggregate::held_sample::HeldSample;
use crate::aggregate::slice_part::{PartId, SlicePart, Weight};
use crate::model::RuntimeOutcome;

/// A sample, and what its runtime is shown of it.
pub(in crate::aggregate) struct UnreadSample {
    pub(super) sample: KeptSample,
    pub(super) observation: Arc<Observation>,
}

impl UnreadSample {
    pub(in crate::aggregate) fn new(sample: KeptSample, observation: Observation) -> Self {
        Self { sample, observation: Arc::new(observation) }
    }

    pub(in crate::aggregate) fn bytes(&self) -> usize {
        let Observation { frames, stack, capture, .. } = &*self.observation;
        self.sample.bytes() + size_of_val(&frames[..]) + stack.len() + capture.len()
    }
}

pub(in crate::aggregate) enum KeptSample {
    /// All of it, for a runtime that unwinds: the native walk goes on from where that one's ends.
    Copied(Box<HeldSample<'static>>),
    Unwound(UnwoundSample),
}

/// One whose native frames are all known.
pub(in crate::aggregate) struct UnwoundSample {
    pub(in crate::aggregate) weight: Weight,
    pub(in crate::aggregate) leaf: Frame,
    pub(in crate::aggregate) callers: Vec<Frame>,
    pub(in crate::aggregate) stack: Stack,
    pub(in crate::aggregate) user: UserFrames,
    /// The part whose images its frames are in.
    pub(in crate::aggregate) part: PartId,
    pub(in crate::aggregate) runtime: Option<HostedSlot>,
}

impl KeptSample {
    pub(super) fn slice(&self) -> u64 {
        match self {
            Self::Copied(sample) => sample.slice,
            Self::Unwound(sample) => sample.part.slice,
        }
    }

    pub(super) fn runtime(&self) -> Option<HostedSlot> {
        match self {
            Self::Copied(sample) => sample.memory.runtime.clone(),
            Self::Unwound(sample) => sample.runtime.clone(),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Copied(sample) => sample.bytes(),
            Self::Unwound(UnwoundSample { callers, user, .. }) => {
                size_of::<Self>() + size_of_val(&callers[..]) + size_of_val(&user.frames[..])
            }
        }
    }
}

impl UnwoundSample {
    /// Adds it with up to `depth` frames of its runtime, or with the mark of why it has none.
    pub(in crate::aggregate) fn add_to(
        mut self,
        part: &mut SlicePart,
        outcome: RuntimeOutcome,
        depth: usize,
    ) {
        let mixed = outcome.and_then(|reading| {
            self.user.interleave(&mut self.callers, self.stack, &reading, depth, part)
        });
        if let (Err(refusal), Some(hosted)) =
            (&mixed, self.runtime.as_ref().and_then(|it| it.get()))
        {
            self.callers.push(part.source_frame(&Name::missing(hosted.family, refusal)));
        }
        part.add(self.weight, self.leaf, &self.callers, mixed.unwrap_or(self.stack));
    }
}
