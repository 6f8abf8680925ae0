//! What to sample, and the descriptors and locked memory that it takes.

use std::io;

use libop::{Encoding, ResolvedEvent};

use crate::OpenError;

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
    /// The chain that the kernel finds by frame pointers, the registers and the top of the stack.
    FramePointers,
    /// The same, with a copy of this many bytes of the user stack.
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

    /// What each of an event's counters on a CPU records. Where stacks can be given up under
    /// overload, a second counter stands by to do without them.
    pub(super) fn kinds_of_counter(&self) -> impl Iterator<Item = Stacks> + use<> {
        let can_shed = self.target == Target::System && self.stacks != Stacks::None;
        std::iter::once(self.stacks).chain(can_shed.then_some(Stacks::None))
    }

    /// How many counters `cpu` needs for one task, the one for changes included.
    pub(super) fn counters_on(&self, cpu: u32) -> usize {
        let channels = self.channels().filter(|(_, encoding)| runs_on(encoding, cpu));
        1 + channels.count() * self.kinds_of_counter().count()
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
}

pub(super) fn runs_on(encoding: &Encoding, cpu: u32) -> bool {
    encoding.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
}

#[cfg(test)]
pub(super) mod tests {
    use libop::Sampling;

    use super::*;

    pub(in crate::sampling) fn plan(events: usize, cpus: &[Option<Vec<u32>>]) -> Plan {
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
