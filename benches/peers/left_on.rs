//! The daemon alone: left on with stacks, idle, and at the highest rate.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::Outcome;
use crate::figures::megabytes;
use crate::processes::peak_memory;
use crate::profilers::{Ours, Profiler};
use crate::workload::Busy;

/// The service's settings.
pub(crate) const SERVICE: [&str; 2] = ["--event=CPU_CLOCK:97hz", "--callgraph=128"];
const WARM_UP: Duration = Duration::from_secs(20);
const LENGTH: Duration = Duration::from_secs(60);

pub(crate) fn start_service(directory: &Path, waits: bool) -> Outcome<Ours> {
    Ours::with(directory, &[&SERVICE[..], &[&format!("--waits={waits}")]].concat())
}

pub(crate) fn busy(directory: &Path) -> Outcome {
    Busy::prepare(directory)?;
    without_and_with_waits(directory, || Busy::start(directory))
}

pub(crate) fn idle(directory: &Path) -> Outcome {
    without_and_with_waits(directory, || Ok(()))
}

fn without_and_with_waits<Work>(directory: &Path, start: impl Fn() -> Outcome<Work>) -> Outcome {
    for waits in [false, true] {
        println!("--waits={waits}");
        let (mut ours, work) = (start_service(directory, waits)?, start()?);
        watch(&ours)?;
        // Stopping waits for every child.
        drop(work);
        ours.stop()?;
    }
    Ok(())
}

fn watch(ours: &Ours) -> Outcome {
    let reading = || -> Outcome<(f64, u64, u64)> {
        let status: Value = serde_json::from_str(&ours.opcontrol(&["--status", "--format=json"])?)?;
        let io = fs::read_to_string(format!("/proc/{}/io", ours.pid()))?;
        let written = io.lines().find_map(|line| line.strip_prefix("write_bytes: ")?.parse().ok());
        Ok((
            status["cpu_seconds"].as_f64().ok_or("no CPU time")?,
            written.ok_or("no I/O counts")?,
            ours.disk().0,
        ))
    };
    sleep(WARM_UP);
    let before = reading()?;
    sleep(LENGTH);
    let after = reading()?;
    println!("CPU: {:.3}% of one", 100.0 * (after.0 - before.0) / LENGTH.as_secs_f64());
    println!("peak memory: {:.1} MB", megabytes(peak_memory(ours.pid())));
    println!(
        "in a minute: {} kB written, {} kB more on disk",
        (after.1 - before.1) / 1000,
        after.2.saturating_sub(before.2) / 1000
    );
    Ok(())
}

pub(crate) fn fast(directory: &Path) -> Outcome {
    Busy::prepare(directory)?;
    let (mut ours, busy) =
        (Ours::with(directory, &["--event=CPU_CLOCK:20000"])?, Busy::start(directory)?);
    sleep(Duration::from_secs(15));
    drop(busy);
    let (cpu, (samples, lost)) = (ours.stop()?, ours.samples()?);
    println!("50 kHz on each CPU for 15 s: {samples} samples, {lost} lost, {cpu:.2} s of CPU");
    Ok(())
}
