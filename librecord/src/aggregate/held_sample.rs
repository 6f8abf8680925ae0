//! A sample that is unwound later than it is read, with its process's memory as it was then.

use std::borrow::Cow;
use std::sync::Arc;

use libperf::sampling::{Sample, UserStack};

use super::frames::MappedSample;
use super::kernel_space::KernelSpace;
use super::process::Memory;
use super::slice_part::Weight;
use crate::model::RuntimeOutcome;

/// The records that stay in their ring until the round ends.
#[derive(Clone, Copy, Default)]
pub(super) struct Unread<'ring>(pub(super) [&'ring [u8]; 2]);

impl<'ring> Unread<'ring> {
    /// `bytes` for as long as the round lasts. They are copied only if they are not in the ring, as
    /// those of a record are that wraps around its end.
    fn keep(self, bytes: &[u8]) -> Cow<'ring, [u8]> {
        let in_ring = self.0.into_iter().find_map(|part| {
            let start = bytes.as_ptr().addr().checked_sub(part.as_ptr().addr())?;
            part.get(start..)?.get(..bytes.len())
        });
        in_ring.map_or_else(|| bytes.to_vec().into(), Cow::Borrowed)
    }
}

pub(super) struct HeldSample<'ring> {
    pub(super) weight: Weight,
    pub(super) memory: Memory,
    /// The number of the slice in which it was taken, and to which it is added.
    pub(super) slice: u64,
    counts_kernel: bool,
    outcome: Option<Arc<RuntimeOutcome>>,
    /// Without its chains and its stack.
    sample: Sample<'static>,
    kernel_chain: Cow<'ring, [u8]>,
    user_chain: Cow<'ring, [u8]>,
    stack: Cow<'ring, [u8]>,
    registers: Cow<'ring, [u8]>,
    capture: Cow<'ring, [u8]>,
}

impl HeldSample<'static> {
    /// One that can outlast the round.
    pub(super) fn copy_of(mapped: MappedSample<'_>, weight: Weight, slice: u64) -> Self {
        Self::in_ring(Unread::default(), mapped, weight, slice)
    }
}

impl<'ring> HeldSample<'ring> {
    pub(super) fn in_ring(
        ring: Unread<'ring>,
        mapped: MappedSample<'_>,
        weight: Weight,
        slice: u64,
    ) -> Self {
        let Sample { time, task, address, mode, kernel_chain, user_chain, user_stack, .. } =
            *mapped.sample;
        let pointers = |UserStack { ip, sp, fp, lr, is_32_bit, .. }| UserStack {
            ip,
            sp,
            fp,
            lr,
            is_32_bit,
            bytes: &[],
        };
        let (stack, user_stack) = (user_stack.unwrap_or_default().bytes, user_stack.map(pointers));
        Self {
            weight,
            memory: mapped.memory.clone(),
            slice,
            counts_kernel: mapped.counts_kernel,
            outcome: mapped.outcome.cloned(),
            sample: Sample { time, task, address, mode, user_stack, ..Sample::default() },
            kernel_chain: ring.keep(kernel_chain.as_flattened()),
            user_chain: ring.keep(user_chain.as_flattened()),
            stack: ring.keep(stack),
            registers: ring.keep(mapped.registers.as_flattened()),
            capture: ring.keep(mapped.capture),
        }
    }

    pub(super) fn with_outcome(self, outcome: RuntimeOutcome) -> Self {
        Self { outcome: Some(Arc::new(outcome)), ..self }
    }

    /// Lends it to `visit` as it was.
    pub(super) fn replay<T>(
        &self,
        kernel: &KernelSpace,
        visit: impl FnOnce(MappedSample<'_>) -> T,
    ) -> T {
        let user_stack =
            self.sample.user_stack.map(|stack| UserStack { bytes: &self.stack, ..stack });
        let (kernel_chain, user_chain) = (words(&self.kernel_chain), words(&self.user_chain));
        visit(MappedSample {
            sample: &Sample { kernel_chain, user_chain, user_stack, ..self.sample },
            registers: words(&self.registers),
            capture: &self.capture,
            outcome: self.outcome.as_ref(),
            kernel,
            memory: &self.memory,
            counts_kernel: self.counts_kernel,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        let Self { kernel_chain, user_chain, stack, registers, capture, .. } = self;
        let parts = [kernel_chain, user_chain, stack, registers, capture];
        size_of::<Self>() + parts.iter().map(|part| part.len()).sum::<usize>()
    }
}

fn words(bytes: &[u8]) -> &[[u8; 8]] {
    let (words, _) = bytes.as_chunks();
    words
}
