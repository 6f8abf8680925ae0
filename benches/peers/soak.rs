//! 100,000 short processes of 20,000 distinct binaries, under a cap of 16 MiB.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::Outcome;
use crate::figures::megabytes;
use crate::processes::{memory, run};
use crate::profilers::{Ours, Profiler};

const BINARIES: u64 = 20_000;
const RUNS_OF_EACH: u64 = 5;
const PLACEHOLDER: &[u8; 16] = b"a build ID here.";
const PROGRAM: &str =
    "__attribute__((noinline)) void brief(void) { for (volatile int i = 0; i < 500000; i++) {} }
    int main(void) { brief(); }";

pub(crate) fn soak(directory: &Path) -> Outcome {
    let id: String = PLACEHOLDER.iter().map(|byte| format!("{byte:02x}")).collect();
    let flags = ["-O1", &format!("-Wl,--build-id=0x{id}")];
    let original = harness::compile_c(directory, "brief", PROGRAM, &flags);
    let mut bytes = fs::read(&original)?;
    let id_at = bytes
        .windows(PLACEHOLDER.len())
        .position(|window| window == PLACEHOLDER)
        .ok_or("no build ID")?;

    let mut ours = Ours::with(
        directory,
        &["--event=CPU_CLOCK:1000000", "--callgraph=128", "--stack-size=16K", "--max-size=16M"],
    )?;
    println!(
        "{:>10}{:>10}{:>13}{:>13}{:>12}",
        "processes", "binaries", "memory (MB)", "descriptors", "disk (MB)"
    );
    let (mut most_descriptors, mut most_disk) = (0, 0);
    for binary in 1..=BINARIES {
        // A thousand exist at a time; each is removed a few seconds after its last run.
        let path = directory.join(format!("brief{binary}"));
        bytes[id_at..id_at + 8].copy_from_slice(&binary.to_le_bytes());
        fs::copy(&original, &path).and_then(|_| fs::write(&path, &bytes))?;
        (0..RUNS_OF_EACH).try_for_each(|_| run(&mut Command::new(&path)).map(drop))?;
        let _ = fs::remove_file(directory.join(format!("brief{}", binary.saturating_sub(1000))));
        if binary % 100 == 0 {
            most_descriptors =
                most_descriptors.max(fs::read_dir(format!("/proc/{}/fd", ours.pid()))?.count());
            most_disk = most_disk.max(ours.disk().0);
        }
        if binary % (BINARIES / 10) == 0 {
            let (resident, disk) =
                (megabytes(memory(ours.pid(), "VmRSS")), megabytes(std::mem::take(&mut most_disk)));
            println!(
                "{:10}{binary:10}{resident:13.1}{:13}{disk:12.1}",
                binary * RUNS_OF_EACH,
                std::mem::take(&mut most_descriptors)
            );
        }
    }
    println!(
        "peak memory: {:.1} MB; the cap is {:.1} MB",
        megabytes(memory(ours.pid(), "VmHWM")),
        megabytes(16 << 20)
    );
    println!(
        "{}",
        ours.opcontrol(&["--status"])?
            .lines()
            .filter(|line| line.starts_with("Sample"))
            .collect::<Vec<_>>()
            .join("\n")
    );
    ours.stop()?;
    let report: serde_json::Value =
        serde_json::from_str(&ours.opreport(&["-l", "--format=json", "comm:brief*"])?)?;
    println!("of the programs' samples that are still stored: {}", report["completeness"]);
    Ok(())
}
