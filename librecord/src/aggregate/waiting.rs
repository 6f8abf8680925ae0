//! Samples that wait for an unwind table, so that a program's first stacks are whole too.

use std::sync::Arc;

use libperf::sampling::{Sample, UserStack};
use libstore::Frame;
use rustc_hash::FxHashMap;

use super::frames::MappedSample;
use super::kernel_space::KernelSpace;
use super::open_slice::Weight;
use super::process::Memory;
use crate::model::{CodeId, RuntimeOutcome};

/// Past this, samples are kept without their stacks.
const MEMORY_LIMIT: usize = 16 << 20;
/// Copies past the usual size are for codecs and BLAS, whose rules take long to derive.
const USUAL_COPY: usize = 32 << 10;
const LIMIT_FOR_LARGE_COPIES: usize = 64 << 20;
/// The samples of one table may take this many times the room that they leave free, so that a slow
/// table does not cost other programs their stacks.
const TAKEN_TO_FREE: usize = 5;

/// A sample that has been copied out of its ring.
pub(super) struct WaitingSample {
    pub(super) weight: Weight,
    pub(super) leaf: Frame,
    pub(super) memory: Memory,
    /// The number of the slice in which it was taken, and to which it is added.
    pub(super) slice: u64,
    counts_kernel: bool,
    registers: Vec<[u8; 8]>,
    capture: Vec<u8>,
    outcome: Option<Arc<RuntimeOutcome>>,
    sample: Sample<'static>,
    kernel_chain: Vec<[u8; 8]>,
    user_chain: Vec<[u8; 8]>,
    stack: Vec<u8>,
}

impl WaitingSample {
    pub(super) fn new(mapped: MappedSample<'_>, weight: Weight, leaf: Frame, slice: u64) -> Self {
        let Sample { time, task, address, mode, kernel_chain, user_chain, user_stack, .. } =
            *mapped.sample;
        let registers = user_stack.map(|UserStack { ip, sp, fp, lr, is_32_bit, .. }| UserStack {
            ip,
            sp,
            fp,
            lr,
            is_32_bit,
            bytes: &[],
        });
        Self {
            weight,
            leaf,
            memory: mapped.memory.clone(),
            slice,
            counts_kernel: mapped.counts_kernel,
            registers: mapped.registers.to_vec(),
            capture: mapped.capture.to_vec(),
            outcome: mapped.outcome.cloned(),
            sample: Sample {
                time,
                task,
                address,
                mode,
                user_stack: registers,
                ..Sample::default()
            },
            kernel_chain: kernel_chain.to_vec(),
            user_chain: user_chain.to_vec(),
            stack: user_stack.map(|stack| stack.bytes.to_vec()).unwrap_or_default(),
        }
    }

    pub(super) fn with_outcome(self, outcome: RuntimeOutcome) -> Self {
        Self { outcome: Some(Arc::new(outcome)), ..self }
    }

    /// Lends it to `visit` as it was.
    pub(super) fn replay(&self, kernel: &KernelSpace, visit: impl FnOnce(MappedSample<'_>)) {
        let user_stack =
            self.sample.user_stack.map(|stack| UserStack { bytes: &self.stack, ..stack });
        let (kernel_chain, user_chain) = (&self.kernel_chain, &self.user_chain);
        visit(MappedSample {
            sample: &Sample { kernel_chain, user_chain, user_stack, ..self.sample },
            registers: &self.registers,
            capture: &self.capture,
            outcome: self.outcome.as_ref(),
            kernel,
            memory: &self.memory,
            counts_kernel: self.counts_kernel,
        });
    }

    pub(super) fn bytes(&self) -> usize {
        let words = self.kernel_chain.len() + self.user_chain.len() + self.registers.len();
        size_of::<Self>() + 8 * words + self.stack.len() + self.capture.len()
    }
}

pub(super) struct WaitingSamples {
    limit: usize,
    /// Each with the code whose table it waits for.
    samples: Vec<(CodeId, WaitingSample)>,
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

    pub(super) fn push(&mut self, waiting: WaitingSample, awaits: CodeId) {
        self.bytes += waiting.bytes();
        *self.bytes_by_code.entry(awaits).or_default() += waiting.bytes();
        self.samples.push((awaits, waiting));
    }

    /// Takes out the samples of `slice` whose code `is_ready`.
    pub(super) fn take(
        &mut self,
        slice: u64,
        is_ready: impl Fn(CodeId) -> bool,
    ) -> Vec<WaitingSample> {
        let is_taken = |(awaits, waiting): &mut (_, WaitingSample)| {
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
