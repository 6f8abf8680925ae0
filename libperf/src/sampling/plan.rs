//! What to sample, and the descriptors and locked memory that it takes.

use std::io;

use libop::{Encoding, ResolvedEvent, Sampling};

use crate::OpenError;

const KIB: usize = 1024;
pub(super) const CHANGE_RING: usize = 512 * KIB;
pub(super) const LARGEST_RING: usize = 8192 * KIB;
/// The descriptors that the rest of the recorder may hold.
const OTHER_DESCRIPTORS: u64 = 64;

/// Whose execution is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Every process, and the kernel.
    System,
    /// A child that is about to exec, from then on, with all that it starts.
    Command(u32),
    /// The threads of a running process, with all that they start.
    Process(u32),
}

/// What each sample tells of its callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stacks {
    /// Nothing.
    None,
    /// The chain that the kernel finds by frame pointers.
    FramePointers,
    /// The kernel's own chain, and a copy of this many bytes of the user stack.
    Copied(u32),
}

/// What to sample.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Whose execution.
    pub target: Target,
    /// The events, each sampled on its own overflow.
    pub events: Vec<ResolvedEvent>,
    /// What is recorded of callers.
    pub stacks: Stacks,
    /// The most callers that anyone will look at.
    pub depth: u16,
    /// How many samples a ring holds; by default it follows from the rate.
    pub ring_samples: Option<usize>,
}

/// Why sampling could not start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum SamplingError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(
        "{counters} counters need {needed} file descriptors, and the limit is {limit}; \
         raise it with `ulimit -n {needed}` or LimitNOFILE"
    )]
    Descriptors { counters: u64, needed: u64, limit: u64 },
    #[error(
        "even the smallest rings need {needed_kib} KiB of locked memory, which is past the limit; \
         raise it with `ulimit -l {needed_kib}` or LimitMEMLOCK"
    )]
    LockedMemory { needed_kib: usize },
    #[error("there is no process {0}")]
    NoProcess(u32),
    #[error("none of the CPUs that can count {0} is online")]
    NoCpu(String),
    #[error("cannot set up sampling: {0}")]
    Io(#[from] io::Error),
}

impl Plan {
    /// Each event on each of its PMUs. Samples and usage are numbered by this order.
    pub fn channels(&self) -> impl Iterator<Item = (&ResolvedEvent, &Encoding)> {
        self.events.iter().flat_map(|event| event.encodings.iter().map(move |pmu| (event, pmu)))
    }

    /// How many counters `cpu` needs for one task, the one for changes included.
    pub(super) fn counters_on(&self, cpu: u32) -> usize {
        1 + self.channels().filter(|(_, encoding)| runs_on(encoding, cpu)).count()
    }

    pub(super) fn check_descriptors(
        &self,
        cpus: &[u32],
        tasks: usize,
        limit: u64,
    ) -> Result<(), SamplingError> {
        let counters =
            (cpus.iter().map(|&cpu| self.counters_on(cpu)).sum::<usize>() * tasks) as u64;
        let needed = counters + OTHER_DESCRIPTORS;
        if needed > limit {
            Err(SamplingError::Descriptors { counters, needed, limit })
        } else {
            Ok(())
        }
    }

    /// A ring for half a second of samples with stack copies, or a second of smaller ones.
    pub(super) fn ring_size(&self, event: &ResolvedEvent, encoding: &Encoding) -> usize {
        let rate = match event.sampling {
            Sampling::Rate(rate) => rate,
            Sampling::Period(period) if encoding.is_clock() => 1_000_000_000 / period.max(1),
            // How often other events happen is the workload's choice.
            Sampling::Period(period) => (4_000_000_000 / period.max(1)).min(50_000),
        } as usize;
        let (record, samples) = match self.stacks {
            Stacks::None => (40, rate),
            Stacks::FramePointers => (512, rate),
            Stacks::Copied(bytes) => (bytes as usize + 256, rate / 2),
        };
        let size = match self.ring_samples {
            Some(samples) => samples.saturating_mul(record).min(64 * LARGEST_RING),
            None => (samples * record).clamp(128 * KIB, LARGEST_RING),
        };
        size.next_power_of_two().max(self.smallest_ring())
    }

    /// A ring must hold a few of the largest records.
    pub(super) fn smallest_ring(&self) -> usize {
        let size = match self.stacks {
            Stacks::None => 4 * KIB,
            Stacks::FramePointers => 16 * KIB,
            Stacks::Copied(bytes) => 4 * (bytes as usize + KIB),
        };
        size.next_power_of_two().max(super::ring::page_size())
    }
}

pub(super) fn runs_on(encoding: &Encoding, cpu: u32) -> bool {
    encoding.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(events: usize, cpus: &[Option<Vec<u32>>]) -> Plan {
        let encodings =
            cpus.iter().map(|cpus| Encoding { cpus: cpus.clone(), ..Encoding::default() });
        let event = ResolvedEvent {
            name: "cycles".into(),
            spec: String::new(),
            description: String::new(),
            code: 0,
            unit_mask: 0,
            mask_description: String::new(),
            sampling: Sampling::Rate(97),
            kernel: true,
            user: true,
            encodings: encodings.collect(),
        };
        let events = vec![event; events];
        Plan { target: Target::System, events, stacks: Stacks::None, depth: 0, ring_samples: None }
    }

    #[test]
    fn a_large_machine_is_told_the_limit_that_it_needs() {
        let cpus: Vec<u32> = (0..224).collect();
        let message = plan(6, &[None]).check_descriptors(&cpus, 1, 1024).unwrap_err().to_string();
        assert!(
            message.contains("1568 counters") && message.contains("ulimit -n 1632"),
            "{message}"
        );
        assert!(plan(6, &[None]).check_descriptors(&cpus, 1, 1632).is_ok());
    }

    #[test]
    fn each_cpu_of_a_hybrid_machine_gets_its_own_pmu_only() {
        let plan = plan(2, &[Some(vec![0, 1]), Some(vec![4])]);
        assert_eq!([0, 2, 4].map(|cpu| plan.counters_on(cpu)), [3, 1, 3]);
    }
}
