//! Samples that wait for an unwind table, so that a program's first stacks are whole too.

use libperf::sampling::{Sample, UserStack};
use libstore::EventId;

use super::open_slice::Who;
use super::processes::Space;
use super::stacks::Scene;

/// Past this, samples are kept without their stacks.
const MEMORY_LIMIT: usize = 16 << 20;

pub(super) struct Waiting {
    pub(super) event: EventId,
    pub(super) who: Who,
    pub(super) space: Space,
    pub(super) ancestors: [u32; 4],
    /// The source whose table it waits for.
    source: u64,
    sample: Sample<'static>,
    kernel_chain: Vec<[u8; 8]>,
    stack: Vec<u8>,
}

impl Waiting {
    pub(super) fn sample(&self) -> Sample<'_> {
        let user_stack =
            self.sample.user_stack.map(|stack| UserStack { bytes: &self.stack, ..stack });
        Sample { kernel_chain: &self.kernel_chain, user_stack, ..self.sample }
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + 8 * self.kernel_chain.len() + self.stack.len()
    }
}

#[derive(Default)]
pub(super) struct Deferred {
    samples: Vec<Waiting>,
    memory: usize,
}

impl Deferred {
    /// Returns whether there was room.
    pub(super) fn push(
        &mut self,
        scene: Scene<'_>,
        event: EventId,
        who: &Who,
        source: u64,
    ) -> bool {
        if self.memory >= MEMORY_LIMIT {
            return false;
        }
        let Sample { time, task, address, mode, period, cgroup, kernel_chain, user_stack, .. } =
            *scene.sample;
        let registers = user_stack.map(|UserStack { ip, sp, fp, lr, is_32_bit, .. }| UserStack {
            ip,
            sp,
            fp,
            lr,
            is_32_bit,
            bytes: &[],
        });
        let waiting = Waiting {
            event,
            who: who.clone(),
            space: scene.space.clone(),
            ancestors: scene.ancestors,
            source,
            sample: Sample {
                time,
                task,
                address,
                mode,
                period,
                cgroup,
                user_stack: registers,
                ..Sample::default()
            },
            kernel_chain: kernel_chain.to_vec(),
            stack: user_stack.map(|stack| stack.bytes.to_vec()).unwrap_or_default(),
        };
        self.memory += waiting.memory();
        self.samples.push(waiting);
        true
    }

    /// Takes out the samples whose source `is_ready`.
    pub(super) fn take(&mut self, is_ready: impl Fn(u64) -> bool) -> Vec<Waiting> {
        let ready: Vec<_> =
            self.samples.extract_if(.., |waiting| is_ready(waiting.source)).collect();
        self.memory -= ready.iter().map(Waiting::memory).sum::<usize>();
        ready
    }

    /// Whether a sample from before `time` is among them.
    pub(super) fn has_any_before(&self, time: u64) -> bool {
        self.samples.iter().any(|waiting| waiting.sample.time < time)
    }
}
