//! How much longer a fixed amount of work takes on every CPU at 10 kHz.

use std::hint::black_box;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use perf_event::events::Software;
use perf_event::{Builder, Counter};

use crate::Outcome;
use crate::figures::{runs, with_interval};
use crate::profilers::{Ours, Perf, Profiler, Recipe};

const RECIPE: Recipe = Recipe { period: 100_000, stacks: false };

pub(crate) fn slowdown(directory: &Path) -> Outcome {
    let cpus = thread::available_parallelism()?.get();
    let mut rounds = Vec::new();
    for round in 0..runs(40) {
        let mut seconds = [0.0; 4];
        // Each takes each place in the order equally often.
        for variant in (0..4).map(|turn| (turn + round) % 4) {
            seconds[variant] = match variant {
                0 => work(cpus),
                1 => floor(cpus).map(|_counters| work(cpus))?,
                2 => under::<Ours>(directory, cpus)?,
                _ => under::<Perf>(directory, cpus)?,
            };
        }
        rounds.push(seconds);
    }
    println!("medians of {} interleaved rounds, with 95% intervals", rounds.len());
    let line = |label, figure: &dyn Fn(&[f64; 4]) -> f64| {
        println!("{label:36}{}", with_interval(rounds.iter().map(figure)))
    };
    line("the work alone (s)", &|seconds| seconds[0]);
    for (variant, label) in
        [(1, "slowdown, floor (%)"), (2, "slowdown, ours (%)"), (3, "slowdown, perf (%)")]
    {
        line(label, &|seconds| 100.0 * (seconds[variant] / seconds[0] - 1.0));
    }
    line("ours less perf's (points)", &|seconds| 100.0 * (seconds[2] - seconds[3]) / seconds[0]);
    line("our added time, times the floor's", &|seconds| {
        (seconds[2] - seconds[0]) / (seconds[1] - seconds[0])
    });
    Ok(())
}

fn under<P: Profiler>(directory: &Path, cpus: usize) -> Outcome<f64> {
    let mut profiler = P::start(directory, RECIPE)?;
    thread::sleep(Duration::from_millis(200));
    let seconds = work(cpus);
    profiler.stop().map(|_| seconds)
}

/// The same event with no ring, so that the kernel throws each sample away.
fn floor(cpus: usize) -> std::io::Result<Vec<Counter>> {
    let mut builder = Builder::new(Software::CPU_CLOCK);
    builder.any_pid().include_kernel().sample_period(RECIPE.period).enabled(true);
    (0..cpus).map(|cpu| builder.one_cpu(cpu).build()).collect()
}

/// The mean time of a chain of multiplications, run on each CPU at once.
fn work(cpus: usize) -> f64 {
    let spin = |cpu| {
        let mut only = CpuSet::new();
        let _ = only.set(cpu).and_then(|()| sched_setaffinity(Pid::from_raw(0), &only));
        let start = Instant::now();
        black_box(
            (0..250_000_000u64)
                .fold(black_box(1u64), |state, step| (state ^ state >> 7).wrapping_mul(step | 1)),
        );
        start.elapsed().as_secs_f64()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..cpus).map(|cpu| scope.spawn(move || spin(cpu))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).sum::<f64>() / cpus as f64
    })
}
