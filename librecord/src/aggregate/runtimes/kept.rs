//! What is kept of a sample while its runtime's frames are read.

use libruntime::Name;
use libstore::{Frame, Stack};

use super::{HostedSlot, UserFrames};
use crate::aggregate::open_slice::{OpenSlice, Weight};
use crate::aggregate::waiting::WaitingSample;
use crate::model::RuntimeOutcome;

pub(in crate::aggregate) enum KeptSample {
    /// All of it, for a runtime that unwinds: the native walk goes on from where that one's ends.
    Copied(Box<WaitingSample>),
    Unwound(UnwoundSample),
}

/// One whose native frames are all known.
pub(in crate::aggregate) struct UnwoundSample {
    pub(in crate::aggregate) weight: Weight,
    pub(in crate::aggregate) leaf: Frame,
    pub(in crate::aggregate) callers: Vec<Frame>,
    pub(in crate::aggregate) stack: Stack,
    pub(in crate::aggregate) user: UserFrames,
    /// The number of the slice in which it was taken.
    pub(in crate::aggregate) slice: u64,
    pub(in crate::aggregate) runtime: Option<HostedSlot>,
}

impl KeptSample {
    pub(super) fn slice(&self) -> u64 {
        match self {
            Self::Copied(sample) => sample.slice,
            Self::Unwound(sample) => sample.slice,
        }
    }

    pub(super) fn runtime(&self) -> Option<HostedSlot> {
        match self {
            Self::Copied(sample) => sample.memory.runtime.clone(),
            Self::Unwound(sample) => sample.runtime.clone(),
        }
    }

    pub(super) fn bytes(&self) -> usize {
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
        slice: &mut OpenSlice,
        outcome: RuntimeOutcome,
        depth: usize,
    ) {
        let mixed = outcome.and_then(|reading| {
            self.user.interleave(&mut self.callers, self.stack, &reading, depth, slice)
        });
        if let (Err(refusal), Some(hosted)) =
            (&mixed, self.runtime.as_ref().and_then(|it| it.get()))
        {
            self.callers.push(slice.source_frame(&Name::missing(hosted.family, refusal)));
        }
        slice.add(self.weight, self.leaf, &self.callers, mixed.unwrap_or(self.stack));
    }
}
