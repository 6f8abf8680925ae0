//! From a sample's addresses to frames.

use std::sync::Arc;

use libperf::sampling::{Address, Attachments, Mode, Sample};
use libstore::Frame;

use super::kernel_space::KernelSpace;
use super::process::Memory;
use super::region_tree::Region;
use super::slice_part::SlicePart;
use crate::model::{Code, RuntimeOutcome, Sighting};

/// A sample with the code that was mapped when it was taken.
#[derive(Clone, Copy)]
pub(super) struct MappedSample<'a> {
    pub(super) sample: &'a Sample<'a>,
    /// Its thread's general registers, if it has a stack.
    pub(super) registers: &'a [[u8; 8]],
    /// What the BPF program copied of its runtime's frames.
    pub(super) capture: &'a [u8],
    /// What was made of those, once they have been read.
    pub(super) outcome: Option<&'a Arc<RuntimeOutcome>>,
    pub(super) kernel: &'a KernelSpace,
    pub(super) memory: &'a Memory,
    /// Whether its event occurs in kernel mode too. If not, a sample there is skid.
    pub(super) counts_kernel: bool,
}

impl<'a> MappedSample<'a> {
    /// One whose runtime's frames have not been read.
    #[inline]
    pub(super) fn new(
        sample: &'a Sample<'a>,
        Attachments { registers, capture, .. }: Attachments<'a>,
        kernel: &'a KernelSpace,
        memory: &'a Memory,
        counts_kernel: bool,
    ) -> Self {
        Self { sample, registers, capture, outcome: None, kernel, memory, counts_kernel }
    }

    /// Whether its generated code is left to its runtime. If that has refused, frame pointers are
    /// followed as in any other process.
    #[inline]
    pub(super) fn is_unwound_by_runtime(self) -> bool {
        self.memory.hosted().is_some_and(|it| it.family.unwinds() && it.refusal.is_none())
            && self.outcome.is_none_or(|outcome| outcome.is_ok())
    }

    #[inline]
    pub(super) fn leaf(self, part: &mut SlicePart) -> Option<Frame> {
        let bucket = match self.sample.mode {
            Mode::User => return self.user_frame(self.sample.address, part),
            Mode::Kernel if self.counts_kernel => {
                return Some(self.kernel_frame(self.sample.address, part));
            }
            Mode::Kernel => &self.kernel.skid,
            Mode::Guest => &self.kernel.guest,
        };
        Some(part.frame((bucket, 0), Sighting::default))
    }

    #[inline]
    pub(super) fn kernel_frame(self, address: Address, part: &mut SlicePart) -> Frame {
        part.frame(self.kernel.find(address), Sighting::default)
    }

    #[inline]
    pub(super) fn user_frame(self, address: Address, part: &mut SlicePart) -> Option<Frame> {
        Some(self.frame_in(self.memory.space.find(address)?, address, part))
    }

    #[inline]
    pub(super) fn frame_in(
        self,
        region: &Region<Arc<Code>>,
        address: Address,
        part: &mut SlicePart,
    ) -> Frame {
        let place = (&region.code, region.offset_of(address));
        let frame = part.frame(place, || self.sighting(region, address));
        if let Some(dump) = self.memory.jitdumps.of(region.code.id) {
            part.describe_by(frame.image, dump);
        }
        frame
    }

    pub(super) fn sighting(self, region: &Region<Arc<Code>>, address: Address) -> Sighting {
        let (task, ancestors) = (self.sample.task, self.memory.ancestors);
        Sighting { task, ancestors, range: region.range.clone(), address }
    }
}
