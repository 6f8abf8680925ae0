//! 100,000 short processes of 20,000 distinct binaries, under a cap of 16 MiB. It fails if the
//! daemon loses samples or names, passes the cap, or keeps growing.

use std::fs;
use std::path::Path;
use std::process::Command;

use libstore::SessionDir;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::Outcome;
use crate::figures::megabytes;
use crate::processes::{memory, run};
use crate::profilers::{Ours, Profiler};

const BINARIES: u64 = 20_000;
const RUNS_OF_EACH: u64 = 5;
const STAGES: usize = 10;
const CAP: u64 = 16 << 20;
/// The 128 files that may be held, and as many again.
const MOST_DESCRIPTORS: usize = 256;
/// From the first half to the second, which is about 300 bytes a process.
const MOST_GROWTH: u64 = 16 << 20;
/// A stripped dynamic linker leaves a few samples without a name.
const MOST_UNNAMED_PERCENT: u64 = 5;
const PLACEHOLDER: &[u8; 16] = b"a build ID here.";
const PROGRAM: &str =
    "__attribute__((noinline)) void brief(void) { for (volatile int i = 0; i < 500000; i++) {} }
    int main(void) { brief(); }";

/// The most that the daemon was seen to take.
#[derive(Clone, Copy, Default)]
struct Usage {
    memory: u64,
    descriptors: usize,
    disk: u64,
}

impl Usage {
    fn of(ours: &Ours) -> Outcome<Self> {
        let daemon = Pid::from_raw(ours.pid().try_into()?);
        // A walk beside the writer would count both what it removes and what it adds.
        kill(daemon, Signal::SIGSTOP)?;
        let disk = libstore::disk_usage(&SessionDir::new(&ours.session).current());
        kill(daemon, Signal::SIGCONT)?;
        let descriptors = fs::read_dir(format!("/proc/{daemon}/fd"))?.count();
        Ok(Self { memory: memory(ours.pid(), "VmRSS"), descriptors, disk })
    }

    fn max(self, other: Self) -> Self {
        Self {
            memory: self.memory.max(other.memory),
            descriptors: self.descriptors.max(other.descriptors),
            disk: self.disk.max(other.disk),
        }
    }

    fn most(stages: &[Self]) -> Self {
        stages.iter().copied().fold(Self::default(), Self::max)
    }
}

pub(crate) fn soak(directory: &Path) -> Outcome {
    let cap = format!("--max-size={CAP}");
    let mut ours = Ours::with(
        directory,
        &["--event=CPU_CLOCK:1000000", "--callgraph=128", "--stack-size=16K", &cap],
    )?;
    let stages = run_binaries(directory, &ours)?;
    println!(
        "peak memory: {:.1} MB; the cap is {:.1} MB",
        megabytes(memory(ours.pid(), "VmHWM")),
        megabytes(CAP)
    );
    // The store has long since dropped its first slices, and their losses with them.
    let status = ours.opcontrol(&["--status"])?;
    status.lines().filter(|line| line.starts_with("Sample")).for_each(|line| println!("{line}"));
    ours.stop()?;
    let report: Value =
        serde_json::from_str(&ours.opreport(&["-l", "--format=json", "comm:brief*"])?)?;
    let count = |key| report["completeness"][key].as_u64().ok_or("the report has no totals");
    let (samples, unnamed) = (count("samples")?, count("unnamed")?);
    println!("of the programs' {samples} samples that are still stored, {unnamed} have no name");

    let (early, late) = stages.split_at(STAGES / 2);
    let (most, growth) =
        (Usage::most(&stages), Usage::most(late).memory.saturating_sub(Usage::most(early).memory));
    let faults = [
        (!status.contains("Samples lost: none"), "samples were lost"),
        (samples == 0, "none of the programs' samples is stored"),
        (unnamed * 100 > samples * MOST_UNNAMED_PERCENT, "too many samples have no name"),
        (most.disk > CAP, "the store passed its cap"),
        (most.descriptors > MOST_DESCRIPTORS, "too many descriptors were open"),
        (growth > MOST_GROWTH, "memory kept growing"),
    ];
    let found: Vec<_> = faults.iter().filter(|(is_so, _)| *is_so).map(|(_, what)| *what).collect();
    if found.is_empty() { Ok(()) } else { Err(found.join("; ").into()) }
}

/// Prints and gives the usage in each stage.
fn run_binaries(directory: &Path, ours: &Ours) -> Outcome<Vec<Usage>> {
    let id: String = PLACEHOLDER.iter().map(|byte| format!("{byte:02x}")).collect();
    let flags = ["-O1", &format!("-Wl,--build-id=0x{id}")];
    let original = harness::compile_c(directory, "brief", PROGRAM, &flags);
    let mut bytes = fs::read(&original)?;
    let id_at = bytes
        .windows(PLACEHOLDER.len())
        .position(|window| window == PLACEHOLDER)
        .ok_or("no build ID")?;

    println!(
        "{:>10}{:>10}{:>13}{:>13}{:>12}",
        "processes", "binaries", "memory (MB)", "descriptors", "disk (MB)"
    );
    let (mut stages, mut stage) = (Vec::new(), Usage::default());
    for binary in 1..=BINARIES {
        // A thousand exist at a time; each is removed a few seconds after its last run.
        let path = directory.join(format!("brief{binary}"));
        bytes[id_at..id_at + 8].copy_from_slice(&binary.to_le_bytes());
        fs::copy(&original, &path).and_then(|_| fs::write(&path, &bytes))?;
        (0..RUNS_OF_EACH).try_for_each(|_| run(&mut Command::new(&path)).map(drop))?;
        let _ = fs::remove_file(directory.join(format!("brief{}", binary.saturating_sub(1000))));
        if binary % 100 == 0 {
            stage = stage.max(Usage::of(ours)?);
        }
        if binary % (BINARIES / STAGES as u64) == 0 {
            let (memory, disk) = (megabytes(stage.memory), megabytes(stage.disk));
            let (processes, descriptors) = (binary * RUNS_OF_EACH, stage.descriptors);
            println!("{processes:10}{binary:10}{memory:13.1}{descriptors:13}{disk:12.1}");
            stages.push(std::mem::take(&mut stage));
        }
    }
    Ok(stages)
}
