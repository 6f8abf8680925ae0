//! The recorder's speed on a machine of 256 CPUs, from replayed records: `cargo bench --bench replay
//! [-- flat|stacks]`. The time runs from decoding to closing each slice. Stacks need root and g++.

#![allow(clippy::print_stdout, reason = "a benchmark's product is what it prints")]

mod compilers;
mod flat;
mod stacks;

use std::time::Duration;

use nix::time::ClockId;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const CPUS: usize = 256;
/// A CPU runs one process for this many samples.
const TURN: usize = 4;

/// Seconds, summed over the work that was timed.
#[derive(Default)]
struct Times {
    elapsed: f64,
    of_all_threads: f64,
}

impl Times {
    fn add<T>(&mut self, work: impl FnOnce() -> T) -> Outcome<T> {
        let clocks = [
            (ClockId::CLOCK_MONOTONIC, &mut self.elapsed),
            (ClockId::CLOCK_PROCESS_CPUTIME_ID, &mut self.of_all_threads),
        ];
        let starts = clocks.each_ref().map(|(clock, _)| clock.now());
        let outcome = work();
        for ((clock, sum), start) in clocks.into_iter().zip(starts) {
            *sum += Duration::from(clock.now()? - start?).as_secs_f64();
        }
        Ok(outcome)
    }
}

fn main() -> Outcome {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    match wanted.as_deref() {
        None => flat::run().and_then(|()| stacks::run()),
        Some("flat") => flat::run(),
        Some("stacks") => stacks::run(),
        Some(other) => Err(format!("{other} is neither flat nor stacks").into()),
    }
}
