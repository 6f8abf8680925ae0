//! What the kernel is asked for, by a job's settings.

use libcontrol::settings::{Runtimes, Settings, Unwind};
use libop::{Encoding, ResolvedEvent, Sampling};
use libperf::sampling::waits::WaitPlan;
use libperf::sampling::{Plan, Stacks, Target};
use libruntime::Family;
use libstore::Event;

use crate::job::Job;

/// That of waits, where samples have no stacks.
const WAIT_DEPTH: u16 = 128;

/// What each CPU takes in a second, at most.
struct WaitRates {
    stacks: u64,
    /// Of the clock that is added where none is sampled. It wakes idle CPUs too.
    clock: u64,
}

impl WaitRates {
    fn of(job: &Job) -> Self {
        match job.has_fine_waits {
            true => Self { stacks: 1000, clock: 997 },
            false => Self { stacks: 25, clock: 19 },
        }
    }
}

pub(super) fn of_samples(job: &Job) -> Plan {
    let (settings, depth) = (&job.settings, job.settings.callgraph.get());
    Plan {
        target: job.target,
        events: job.events.iter().cloned().chain(clock_beside_waits(job)).collect(),
        stacks: if depth == 0 { Stacks::None } else { stacks(settings) },
        depth: if depth == 0 && job.extras.waits { WAIT_DEPTH } else { depth },
        ring_samples: Some(settings.cpu_buffer_size as usize).filter(|&samples| samples > 0),
    }
}

/// Waits have stacks even where samples do not, since nothing else says what they are for.
pub(super) fn of_waits(job: &Job) -> Option<WaitPlan> {
    job.extras.waits.then(|| WaitPlan::new(stacks(&job.settings), WaitRates::of(job).stacks))
}

/// Runtimes' frames are placed by the unwinding of a copy of the stack.
pub(super) fn families(job: &Job, stacks: Stacks) -> Vec<Family> {
    let Runtimes { python, jvm, v8, .. } = job.extras.runtimes.unwrap_or(Runtimes::ALL);
    let all = [(Family::Python, python), (Family::Jvm, jvm), (Family::V8, v8)];
    let has_copies = matches!(stacks, Stacks::Copied(_));
    all.into_iter().filter(|&(_, wanted)| wanted && has_copies).map(|(family, _)| family).collect()
}

/// The channel from which reports take the time that tasks ran, unless it samples whole CPUs.
pub(super) fn task_clock(plan: &Plan) -> Option<usize> {
    let clocks = plan.channels().enumerate().filter(|(_, (_, encoding))| encoding.is_clock());
    let best = clocks.min_by_key(|(_, (it, _))| (it.name != Event::ON_CPU, !it.user, !it.kernel));
    best.filter(|_| plan.target != Target::System).map(|(channel, _)| channel)
}

fn stacks(settings: &Settings) -> Stacks {
    match settings.unwind {
        Unwind::Fp => Stacks::FramePointers,
        Unwind::Dwarf => Stacks::Copied(settings.stack_size.get()),
    }
}

/// A thread's time is whole only with that on its CPU, which cycles do not tell.
fn clock_beside_waits(job: &Job) -> Option<ResolvedEvent> {
    let mut clock = job.spare_clock.clone().filter(|_| job.extras.waits)?;
    (clock.name, clock.sampling) = (Event::ON_CPU.into(), Sampling::Rate(WaitRates::of(job).clock));
    clock.kernel = libperf::probe(&clock).is_ok();
    let serves = |event: &ResolvedEvent| {
        event.encodings.iter().all(Encoding::is_clock) && event.user && event.kernel == clock.kernel
    };
    (!job.events.iter().any(serves)).then_some(clock)
}
