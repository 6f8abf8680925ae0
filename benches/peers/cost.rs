//! CPU, memory, disk and time to report, from start to shutdown.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use crate::Outcome;
use crate::figures::{median, megabytes, runs};
use crate::processes::{cpu_of, peak_memory, peak_memory_during, run};
use crate::profilers::{Ours, Perf, Profiler, Recipe};
use crate::workload::Busy;

const ROWS: [&str; 9] = [
    "CPU to record and report (s)",
    "  of that, to record (s)",
    "the recorder's peak memory (MB)",
    "disk (MB)",
    "disk without saved symbols (MB)",
    "time to report (s)",
    "samples",
    "samples lost",
    "CPU of the workload (s)",
];

pub(crate) fn flat(directory: &Path) -> Outcome {
    compare(directory, Recipe { period: 100_000, stacks: false }, Duration::from_secs(15))
}

pub(crate) fn dwarf(directory: &Path) -> Outcome {
    compare(directory, Recipe { period: 1_000_000, stacks: true }, Duration::from_secs(6))
}

fn compare(directory: &Path, recipe: Recipe, length: Duration) -> Outcome {
    Busy::prepare(directory)?;
    let (mut ours, mut perfs) = (Vec::new(), Vec::new());
    for _ in 0..runs(5) {
        let started = Ours::start(directory, recipe)?;
        ours.push(measure(started.peak_at_start, started, directory, length)?);
        perfs.push(measure(0, Perf::start(directory, recipe)?, directory, length)?);
    }
    println!(
        "{:34}{:>12}{:>12}{:>8}",
        format!("medians of {}", ours.len()),
        "ours",
        "perf",
        "ratio"
    );
    let medians = |row: usize| [&ours, &perfs].map(|runs| median(runs.iter().map(|run| run[row])));
    for (row, label) in ROWS.iter().enumerate() {
        let [our, perf] = medians(row);
        let ratio = if perf > 0.0 { format!("{:.3}", our / perf) } else { "-".into() };
        println!("{label:34}{our:12.3}{perf:12.3}{ratio:>8}");
    }
    let ([our, perf], [our_lost, perf_lost]) = (medians(6), medians(7));
    let agree = ((our + our_lost) / (perf + perf_lost) - 1.0).abs() < 0.03;
    Ok(agree
        .then_some(())
        .ok_or("the two took different numbers of samples, so the costs do not compare")?)
}

fn measure(
    mut peak: u64,
    mut profiler: impl Profiler,
    directory: &Path,
    length: Duration,
) -> Outcome<[f64; 9]> {
    let (pid, busy) = (profiler.pid(), Busy::start(directory)?);
    peak = peak.max(peak_memory_during(pid, length));
    let ((), work) = cpu_of(|| {
        drop(busy);
        Ok(())
    })?;
    let recording = std::thread::scope(|scope| {
        let watch = scope.spawn(|| {
            let readings = std::iter::repeat_with(|| peak_memory(pid))
                .inspect(|_| sleep(Duration::from_millis(2)));
            readings.take_while(|&bytes| bytes > 0).max()
        });
        let cpu = profiler.stop();
        peak = peak.max(watch.join().ok().flatten().unwrap_or(0));
        cpu
    })?;
    let ((_, waited), reporting) = cpu_of(|| run(&mut profiler.report()))?;
    let ((disk, bare), (samples, lost)) = (profiler.disk(), profiler.samples()?);
    let [peak, disk, bare] = [peak, disk, bare].map(megabytes);
    Ok([
        recording + reporting,
        recording,
        peak,
        disk,
        bare,
        waited,
        samples as f64,
        lost as f64,
        work,
    ])
}
