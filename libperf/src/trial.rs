//! Trying an event on this machine, because one that opens may still count nothing.

use std::hint::black_box;

use libop::{Encoding, Event};
use perf_event::Builder;

use crate::open::{OpenError, builder};

/// Runs `attempt` on a counter for this thread, in user mode if kernel mode is forbidden.
fn attempt<T>(
    event: &Event,
    encoding: &Encoding,
    attempt: impl Fn(&Builder<'_>) -> std::io::Result<T>,
) -> Result<T, OpenError> {
    let in_modes = |kernel| {
        let mut builder = builder(encoding, kernel, event.user);
        builder.attrs_mut().set_precise_ip(0);
        if let Some(&cpu) = encoding.cpus.iter().flatten().next().filter(|_| event.per_package) {
            builder.any_pid().one_cpu(cpu as usize);
        }
        attempt(&builder).map_err(|cause| OpenError::new(&event.name, encoding, cause))
    };
    in_modes(event.kernel).or_else(|denied| match denied.is_permission() && event.user {
        true => in_modes(false).map_err(|_| denied),
        false => Err(denied),
    })
}

/// Checks that this user can count the event on each of its PMUs.
pub fn opens(event: &Event) -> Result<(), OpenError> {
    let open = |builder: &Builder<'_>| builder.build().map(drop);
    event.encodings.iter().try_for_each(|encoding| attempt(event, encoding, open))
}

/// What became of an event while this thread did some work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trial {
    /// It was never given a counter.
    NeverRan,
    /// It was on a counter, and stayed at zero.
    NeverFired,
    /// It counted.
    Counted,
}

/// Counts the event over a short loop.
pub fn try_counting(event: &Event) -> Result<Trial, OpenError> {
    let count = |builder: &Builder<'_>| {
        let mut counter = builder.build()?;
        counter.enable()?;
        black_box((0..100_000u64).map(black_box).sum::<u64>());
        counter.read_count_and_time()
    };
    let mut trial = Trial::NeverRan;
    for encoding in &event.encodings {
        match attempt(event, encoding, count)? {
            reading if reading.count > 0 => return Ok(Trial::Counted),
            reading if reading.time_running > 0 => trial = Trial::NeverFired,
            _ => {}
        }
    }
    Ok(trial)
}
