//! A sample's native frames in user mode: what its runtime is shown of them, and where among them
//! that one's frames belong.

use libruntime::{Family, NativeFrame, Observation, Reading, Refusal, frame_holding};
use libstore::{Frame, Stack};

use crate::aggregate::frames::MappedSample;
use crate::aggregate::slice_part::SlicePart;

#[derive(Clone, Default)]
pub(in crate::aggregate) struct UserFrames {
    /// Innermost first. The first is the leaf, or else the kernel's caller.
    pub(in crate::aggregate) frames: Vec<NativeFrame>,
    /// Whether those reach the thread's first.
    pub(in crate::aggregate) is_whole: bool,
    /// Where among the sample's callers the second one is, unless those were cut before it.
    pub(in crate::aggregate) second_at: usize,
}

impl UserFrames {
    /// Whether a runtime of this family may be running something in them, or beyond them.
    pub(in crate::aggregate) fn may_be_in(&self, family: Family) -> bool {
        !self.frames.is_empty() && (!self.is_whole || self.lead_to(family))
    }

    /// Whether they give it a place to begin. One that unwinds needs a frame of its own.
    pub(in crate::aggregate) fn lead_to(&self, family: Family) -> bool {
        !family.unwinds() || self.frames.iter().any(|frame| frame.is_generated)
    }

    pub(in crate::aggregate) fn observe(
        &self,
        mapped: MappedSample<'_>,
        family: Family,
    ) -> Observation {
        let mut observation = Observation::default();
        (observation.time, observation.is_whole) = (mapped.sample.time, self.is_whole);
        observation.thread = mapped.sample.task.tid;
        observation.frames.clone_from(&self.frames);
        observation.registers = mapped.registers.into();
        observation.capture = mapped.capture.into();
        // Python's frames are not on it.
        if let Some(copy) = mapped.sample.user_stack.filter(|_| family != Family::Python) {
            observation.stack = copy.bytes.into();
            observation.frames[0].registers.ip = copy.ip;
        }
        observation
    }

    /// Adds up to `depth` frames of `reading` to `callers`, each just outside the native frame that
    /// runs it, and gives how much of the stack they then are. Native frames go no further out than
    /// the runtime's do.
    pub(in crate::aggregate) fn interleave(
        &self,
        callers: &mut Vec<Frame>,
        stack: Stack,
        reading: &Reading,
        depth: usize,
        part: &mut SlicePart,
    ) -> Result<Stack, Refusal> {
        let calls = &reading.calls[..reading.calls.len().min(depth)];
        let mut places = Vec::with_capacity(calls.len());
        for call in calls {
            let first = places.last().copied().unwrap_or(0);
            let place = frame_holding(&self.frames, self.is_whole, first, call.stack_address);
            places.push(place.ok_or(Refusal::Torn)?);
        }

        let mut native = callers.split_off(self.second_at.min(callers.len())).into_iter();
        let mut taken = 0;
        for (call, place) in calls.iter().zip(places) {
            callers.extend(native.by_ref().take(place - taken));
            taken = place;
            callers.push(part.source_frame(&call.name));
        }
        let too_deep = (calls.len() < reading.calls.len()).then_some(Stack::TooDeep);
        if let Some(cut) = too_deep.or(reading.cut) {
            return Ok(cut);
        }
        callers.extend(native);
        Ok(stack)
    }
}
