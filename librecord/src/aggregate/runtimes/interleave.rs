//! Putting a runtime's frames among the native callers, each just outside the one that runs it.

use libruntime::{NativeFrame, Reading, Refusal, frame_holding};
use libstore::{Frame, Stack};

use crate::aggregate::open_slice::OpenSlice;

/// The frames of a sample's thread in user mode, as unwinding found them.
#[derive(Default)]
pub(in crate::aggregate) struct UserFrames {
    /// Innermost first. The first is the leaf, or else the kernel's caller.
    pub(in crate::aggregate) frames: Vec<NativeFrame>,
    /// Where among the sample's callers the second one is.
    pub(in crate::aggregate) second_at: usize,
}

/// Adds up to `depth` frames of `reading` to `callers`, and gives how much of the stack they then
/// are. Native frames go no further out than the runtime's do.
pub(in crate::aggregate) fn interleave(
    (callers, stack): (&mut Vec<Frame>, Stack),
    UserFrames { frames, second_at }: &UserFrames,
    (reading, depth): (&Reading, usize),
    slice: &mut OpenSlice,
) -> Result<Stack, Refusal> {
    let calls = &reading.calls[..reading.calls.len().min(depth)];
    let mut last = 0;
    let places = calls.iter().map(|call| {
        last = frame_holding(frames, stack == Stack::Complete, last, call.stack_address)?;
        Some(last)
    });
    let places = places.collect::<Option<Vec<_>>>().ok_or(Refusal::Torn)?;

    let native = callers.split_off(*second_at);
    let mut taken = 0;
    for (call, place) in calls.iter().zip(places) {
        callers.extend(&native[taken..place]);
        taken = place;
        callers.push(slice.source_frame(&call.name));
    }
    if reading.is_cut || calls.len() < reading.calls.len() {
        return Ok(Stack::TooDeep);
    }
    callers.extend(&native[taken..]);
    Ok(stack)
}
