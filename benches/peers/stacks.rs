//! The share of stacks that reach the program's start, for both profilers.

use std::path::Path;
use std::process::Command;

use crate::Outcome;
use crate::processes::run;
use crate::profilers::{Ours, Perf, Profiler, Recipe};

const RECIPE: Recipe = Recipe { period: 1_000_000, stacks: true };
/// Each program's command name, and the frame that a whole stack has.
const PROGRAMS: [(&str, &str); 5] = [
    ("deep-c", "main"),
    ("deep-cpp", "main"),
    ("deep-rust", "main"),
    ("python3", "__libc_start_main"),
    ("xz", "__libc_start_main"),
];
const BUILD: &str =
    "cc -O2 -fomit-frame-pointer $0/deep.c -o deep-c; c++ -std=c++17 -O2 $0/deep.cpp -o deep-cpp
    rustc -O $0/deep.rs -o deep-rust";
const RUN: &str = "./deep-c; ./deep-cpp; ./deep-rust; for run in 1 2; do /usr/bin/python3 work.py; xz -T1 <text >/dev/null; done";

pub(crate) fn whole_stacks(directory: &Path) -> Outcome {
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/programs");
    let shell =
        |script| run(Command::new("sh").args(["-ec", script, sources]).current_dir(directory));
    crate::workload::Busy::prepare(directory)?;
    shell(BUILD)?;
    let mut ours = Ours::start(directory, RECIPE)?;
    shell(RUN).and_then(|_| ours.stop())?;
    let mut perf = Perf::start(directory, RECIPE)?;
    shell(RUN).and_then(|_| perf.stop())?;

    // perf's unwinding fares differently when it follows one command, so that is shown too.
    let mut alone = Command::new("perf");
    alone.args([
        "record",
        "-e",
        "cpu-clock",
        "-c",
        "1000000",
        "--call-graph=dwarf,16384",
        "-N",
        "-o",
        "alone.data",
    ]);
    run(alone.args(["sh", "-ec", RUN]).current_dir(directory))?;

    println!("{:12}{:>8}{:>10}{:>16}", "whole (%)", "ours", "perf -a", "perf COMMAND");
    for (command, root) in PROGRAMS {
        let is_root = |frame: &str| {
            frame == root
                || frame.starts_with(&format!("{root}@"))
                || frame.starts_with(&format!("{root}_impl"))
        };
        let folded = ours.opreport(&["--format=folded", &format!("comm:{command}")])?;
        let our = folded.lines().filter_map(|line| line.rsplit_once(' '));
        let our =
            our.map(|(stack, count)| (stack.split(';').any(is_root), count.parse().unwrap_or(0)));
        let of_perf = |mut script: Command| -> Outcome<f64> {
            let (text, _) =
                run(script.args(["--no-inline", "-F", "comm,ip,sym", "--comms", command]))?;
            Ok(share(
                text.split_terminator("\n\n")
                    .map(|stack| (stack.split_whitespace().any(is_root), 1)),
            ))
        };
        let mut alone = Command::new("perf");
        alone.args(["script", "-i"]).arg(directory.join("alone.data"));
        println!(
            "{command:12}{:8.1}{:10.1}{:16.1}",
            share(our),
            of_perf(perf.tool("script"))?,
            of_perf(alone)?
        );
    }
    Ok(())
}

pub(crate) fn share(stacks: impl Iterator<Item = (bool, u64)>) -> f64 {
    let (whole, all) = stacks.fold((0, 0), |(whole, all), (is_whole, count)| {
        (whole + count * u64::from(is_whole), all + count)
    });
    100.0 * whole as f64 / all.max(1) as f64
}
