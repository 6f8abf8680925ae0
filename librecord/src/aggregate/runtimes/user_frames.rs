//! A sample's native frames in user mode: what its runtime is shown of them, and where among them
//! that one's frames belong.

use libruntime::{Family, NativeFrame, Observation, Reading, Refusal, frame_holding};
use libstore::{Frame, Stack};

use crate::aggregate::frames::MappedSample;
use crate::aggregate::open_slice::OpenSlice;

#[derive(Default)]
pub(in crate::aggregate) struct UserFrames {
    /// Innermost first. The first is the leaf, or else the kernel's caller.
    pub(in crate::aggregate) frames: Vec<NativeFrame>,
    /// Where among the sample's callers the second one is.
    pub(in crate::aggregate) second_at: usize,
}

impl UserFrames {
    /// Whether a runtime of this family may be running something in them.
    pub(in crate::aggregate) fn may_be_in(&self, family: Family) -> bool {
        self.frames.iter().any(|frame| frame.is_generated || !family.unwinds())
    }

    pub(in crate::aggregate) fn observe(
        &self,
        mapped: MappedSample<'_>,
        family: Family,
        stack: Stack,
    ) -> Observation {
        let mut observation = Observation::default();
        (observation.time, observation.is_whole) = (mapped.sample.time, stack == Stack::Complete);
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
        slice: &mut OpenSlice,
    ) -> Result<Stack, Refusal> {
        let calls = &reading.calls[..reading.calls.len().min(depth)];
        let mut last = 0;
        let places = calls.iter().map(|call| {
            last = frame_holding(&self.frames, stack == Stack::Complete, last, call.stack_address)?;
            Some(last)
        });
        let places = places.collect::<Option<Vec<_>>>().ok_or(Refusal::Torn)?;

        let native = callers.split_off(self.second_at);
        let mut taken = 0;
        for (call, place) in calls.iter().zip(places) {
            callers.extend(&native[taken..place]);
            taken = place;
            callers.push(slice.source_frame(&call.name));
        }
        let too_deep = (calls.len() < reading.calls.len()).then_some(Stack::TooDeep);
        if let Some(cut) = too_deep.or(reading.cut) {
            return Ok(cut);
        }
        callers.extend(&native[taken..]);
        Ok(stack)
    }
}
