//! The daemon alone: left on with stacks, idle, and at the highest rate.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use aya::sys::{Stats, enable_stats};

use crate::Outcome;
use crate::figures::megabytes;
use crate::processes::{bpf_seconds, peak_memory, peak_memory_during};
use crate::profilers::{Ours, Profiler};
use crate::workload::Busy;

/// The service's settings, without its CPU budget: no figure is to be bought with a lower rate.
pub(crate) const SERVICE: [&str; 2] = ["--event=CPU_CLOCK:97hz", "--callgraph=128"];
const WARM_UP: Duration = Duration::from_secs(20);
/// An idle machine takes longer to have its few programs sampled, and their symbols saved.
const IDLE_WARM_UP: Duration = Duration::from_secs(130);
const LENGTH: Duration = Duration::from_secs(60);

pub(crate) fn start_service(directory: &Path, waits: bool) -> Outcome<Ours> {
    Ours::with(directory, &[&SERVICE[..], &[&format!("--waits={waits}")]].concat())
}

pub(crate) fn busy(directory: &Path) -> Outcome {
    Busy::prepare(directory)?;
    let ours = start_service(directory, false)?;
    let _work = Busy::start(directory)?;
    watch(&ours)
}

pub(crate) fn cpp_build(directory: &Path) -> Outcome {
    Busy::prepare(directory)?;
    let ours = start_service(directory, false)?;
    let _work = Busy::build_cpp(directory)?;
    watch(&ours)
}

pub(crate) fn idle(directory: &Path) -> Outcome {
    watch_from_afar(&start_service(directory, false)?)
}

pub(crate) fn idle_with_waits(directory: &Path) -> Outcome {
    watch_from_afar(&start_service(directory, true)?)
}

struct Reading {
    cpu_seconds: f64,
    bpf_seconds: f64,
    written: u64,
    on_disk: u64,
}

impl Reading {
    fn of(ours: &Ours) -> Outcome<Self> {
        let io = fs::read_to_string(format!("/proc/{}/io", ours.pid()))?;
        let written = io.lines().find_map(|line| line.strip_prefix("write_bytes: ")?.parse().ok());
        Ok(Self {
            cpu_seconds: ours.cpu_seconds()?,
            bpf_seconds: bpf_seconds(ours.pid())?,
            written: written.ok_or("no I/O counts")?,
            on_disk: ours.disk().0,
        })
    }
}

/// Prints what a minute costs once it has warmed up, and what the profile lacks.
pub(crate) fn watch(ours: &Ours) -> Outcome {
    measure(ours, WARM_UP, |length| peak_memory_during(ours.pid(), length))
}

/// The same, with so few looks at its memory that the machine stays idle.
fn watch_from_afar(ours: &Ours) -> Outcome {
    measure(ours, IDLE_WARM_UP, |length| {
        sleep(length);
        peak_memory(ours.pid())
    })
}

fn measure(ours: &Ours, warm_up: Duration, peak_during: impl Fn(Duration) -> u64) -> Outcome {
    // The programs' time is charged to whatever they interrupt, and is counted only on request.
    let _counting = enable_stats(Stats::RunTime)?;
    let warming = peak_during(warm_up);
    let before = Reading::of(ours)?;
    let peak = peak_during(LENGTH).max(warming);
    let after = Reading::of(ours)?;
    let percent = |seconds: f64| 100.0 * seconds / LENGTH.as_secs_f64();
    println!(
        "CPU: {:.3}% of one, and {:.3}% in BPF programs",
        percent(after.cpu_seconds - before.cpu_seconds),
        percent(after.bpf_seconds - before.bpf_seconds)
    );
    println!("peak memory: {:.1} MB", megabytes(peak));
    println!(
        "in a minute: {} kB written, {} kB more on disk",
        (after.written - before.written) / 1000,
        after.on_disk.saturating_sub(before.on_disk) / 1000
    );
    ours.check_profile()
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
