//! The rings to which the BPF program writes the waits that it has chosen.

use std::os::fd::{AsRawFd, BorrowedFd};

use libop::Sampling;
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, SampleFlag};

use super::WaitProgram;
use crate::sampling::counters::Opener;
use crate::sampling::reader::{Layout, Reader};
use crate::sampling::ring::{Ring, descriptor};
use crate::sampling::{Batch, SamplingError, Stacks};

pub(in crate::sampling) struct WaitRing {
    counter: Counter,
    pub(in crate::sampling) ring: Ring,
    layout: Layout,
}

impl WaitRing {
    pub(in crate::sampling) fn descriptor(&self) -> BorrowedFd<'_> {
        descriptor(&self.counter)
    }

    pub(in crate::sampling) fn batch(&self, cpu: u32) -> Batch<'_> {
        let reader = Reader::new(self.ring.unread(), self.layout);
        Batch::of_waits(cpu, reader.with_general_registers().with_own_captures())
    }
}

impl WaitProgram {
    /// Opens the two rings of a CPU.
    pub(in crate::sampling) fn open_rings(
        &mut self,
        opener: &Opener,
        cpu: u32,
    ) -> Result<Vec<WaitRing>, SamplingError> {
        let kinds = [self.plan.stacks, Stacks::None].into_iter().zip(&mut self.rings);
        let open = |(stacks, table): (Stacks, &mut aya::maps::Array<_, i32>)| {
            let mut builder = Builder::new(Software::BPF_OUTPUT);
            builder.one_cpu(cpu as usize).any_pid().clockid(Clock::MONOTONIC).include_kernel();
            let layout = opener.describe_samples(&mut builder, Sampling::Period(1), stacks);
            // The kernel's frames are small, and say what kind of wait it was.
            builder.sample(SampleFlag::RAW | SampleFlag::CALLCHAIN);
            builder.sample_max_stack(opener.longest_chain()).exclude_callchain_user(!layout.chain);
            let size = opener.sizes.waits(self.plan.rate, stacks);
            let counter = builder.wakeup_watermark(size / 4).enabled(true).build()?;
            let ring = Ring::map(&counter, size)?;
            table.set(cpu, counter.as_raw_fd(), 0).map_err(std::io::Error::other)?;
            Ok(WaitRing { counter, ring, layout: Layout { chain: true, ..layout } })
        };
        kinds.map(open).collect()
    }
}
