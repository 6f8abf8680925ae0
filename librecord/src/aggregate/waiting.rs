//! Samples that wait for an unwind table, so that a program's first stacks are whole too.

use rustc_hash::FxHashMap;

use super::held_sample::HeldSample;
use crate::model::CodeId;

/// Past this, samples are kept without their stacks.
const MEMORY_LIMIT: usize = 16 << 20;
/// Copies past the usual size are for codecs and BLAS, whose rules take long to derive.
const USUAL_COPY: usize = 32 << 10;
const LIMIT_FOR_LARGE_COPIES: usize = 64 << 20;
/// The samples of one table may take this many times the room that they leave free, so that a slow
/// table does not cost other programs their stacks.
const TAKEN_TO_FREE: usize = 5;

pub(super) struct WaitingSamples {
    limit: usize,
    /// Each with the code whose table it waits for.
    samples: Vec<(CodeId, HeldSample<'static>)>,
    bytes: usize,
    bytes_by_code: FxHashMap<CodeId, usize>,
}

impl WaitingSamples {
    /// For stack copies of this size.
    pub(super) fn new(copy: usize) -> Self {
        let limit = if copy > USUAL_COPY { LIMIT_FOR_LARGE_COPIES } else { MEMORY_LIMIT };
        Self { limit, samples: Vec::new(), bytes: 0, bytes_by_code: FxHashMap::default() }
    }

    pub(super) fn has_room_for(&self, code: CodeId) -> bool {
        let taken = self.bytes_by_code.get(&code).copied().unwrap_or(0);
        taken < TAKEN_TO_FREE * self.limit.saturating_sub(self.bytes)
    }

    pub(super) fn push(&mut self, waiting: HeldSample<'static>, awaits: CodeId) {
        self.bytes += waiting.bytes();
        *self.bytes_by_code.entry(awaits).or_default() += waiting.bytes();
        self.samples.push((awaits, waiting));
    }

    /// Takes out the samples of `slice` whose code `is_ready`.
    pub(super) fn take(
        &mut self,
        slice: u64,
        is_ready: impl Fn(CodeId) -> bool,
    ) -> Vec<HeldSample<'static>> {
        let is_taken = |(awaits, waiting): &mut (_, HeldSample<'static>)| {
            waiting.slice == slice && is_ready(*awaits)
        };
        let ready: Vec<_> = self.samples.extract_if(.., is_taken).collect();
        for (awaits, waiting) in &ready {
            self.bytes -= waiting.bytes();
            self.bytes_by_code.entry(*awaits).and_modify(|bytes| *bytes -= waiting.bytes());
        }
        self.bytes_by_code.retain(|_, bytes| *bytes > 0);
        ready.into_iter().map(|(_, waiting)| waiting).collect()
    }

    pub(super) fn has_any_of(&self, slice: u64) -> bool {
        self.samples.iter().any(|(_, waiting)| waiting.slice == slice)
    }
}
