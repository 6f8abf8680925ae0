//! Naming one Python process at 97 Hz, beside py-spy.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use aya::sys::{Stats, enable_stats};

use crate::Outcome;
use crate::figures::{median, runs};
use crate::left_on::SERVICE;
use crate::processes::{Started, bpf_seconds, cpu_of, run};
use crate::profilers::{Ours, Profiler};

const WARM_UP: Duration = Duration::from_secs(12);
const SECONDS: u64 = 30;
const FUNCTIONS: [&str; 3] = ["large", "medium", "small"];
/// In percentage points: four times the error of a difference between two shares of 8,700 samples.
const AGREEMENT: f64 = 3.0;

/// 30 different functions deep. The turns have random lengths, so that no rate keeps step with them.
const WORK: &str = "import random
def large(turns):
    for _ in range(6 * turns): pass
def medium(turns):
    for _ in range(3 * turns): pass
def small(turns):
    for _ in range(turns): pass
def step0():
    for function in large, medium, small: function(random.randrange(5_000, 50_000))
for depth in range(1, 28): exec(f'def step{depth}(): step{depth - 1}()')
while True: step27()
";

/// The samples of each of [`FUNCTIONS`].
#[derive(Default)]
struct Counts(BTreeMap<&'static str, f64>);

impl Counts {
    fn add(&mut self, folded: &str) {
        for (stack, count) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
            let function = FUNCTIONS.into_iter().find(|name| stack.contains(&format!(";{name} (")));
            *self.0.entry(function.unwrap_or("other")).or_default() += count.parse().unwrap_or(0.0);
        }
    }

    fn share(&self, function: &str) -> f64 {
        100.0 * self.0.get(function).unwrap_or(&0.0) / self.0.values().sum::<f64>()
    }
}

pub(crate) fn beside_py_spy(directory: &Path) -> Outcome {
    let python = Started(Command::new("/usr/bin/python3").args(["-c", WORK]).spawn()?);
    let pid = python.0.id();
    // The program's time is charged to whatever it interrupts, and is counted only on request.
    let _counting = enable_stats(Stats::RunTime)?;
    let (mut our_counts, mut spy_counts) = (Counts::default(), Counts::default());
    let mut rounds = Vec::new();
    for _ in 0..runs(3) {
        let [daemon, program] = ours(directory, "--runtimes=all", pid, &mut our_counts)?;
        let [native, _] = ours(directory, "--runtimes=none", pid, &mut Counts::default())?;
        let spy = py_spy(directory, pid, &mut spy_counts)?;
        rounds.push([daemon, program, native, spy]);
    }
    let [daemon, program, native, spy] =
        [0, 1, 2, 3].map(|at| 100.0 * median(rounds.iter().map(|it| it[at])) / SECONDS as f64);
    println!("% of a CPU, medians of {}", rounds.len());
    println!(
        "daemon {daemon:.3}, its BPF program {program:.3}, daemon without runtimes {native:.3}"
    );
    println!("py-spy {spy:.3}");
    println!("all of ours over py-spy: {:.3}", (daemon + program) / spy);
    println!("naming alone over py-spy: {:.3}", (daemon + program - native) / spy);

    let shares = FUNCTIONS.map(|name| (name, our_counts.share(name), spy_counts.share(name)));
    for (name, ours, theirs) in shares {
        println!("{name}: {ours:.1}% of ours, {theirs:.1}% of py-spy's");
    }
    let agree = shares.iter().all(|(_, ours, theirs)| (ours - theirs).abs() < AGREEMENT);
    Ok(agree.then_some(()).ok_or("the shares differ")?)
}

/// The CPU seconds of the daemon with its parsers, and of its BPF program.
fn ours(directory: &Path, runtimes: &str, pid: u32, counts: &mut Counts) -> Outcome<[f64; 2]> {
    let ours = Ours::with(directory, &[&SERVICE[..], &[runtimes]].concat())?;
    let reading = || -> Outcome<_> { Ok([ours.cpu_seconds()?, bpf_seconds(ours.pid())?]) };
    sleep(WARM_UP);
    let before = reading()?;
    sleep(Duration::from_secs(SECONDS));
    let after = reading()?;
    ours.opcontrol(&["--shutdown"])?;
    counts.add(&ours.opreport(&["--format=folded", &format!("pid:{pid}")])?);
    Ok([after[0] - before[0], after[1] - before[1]])
}

fn py_spy(directory: &Path, pid: u32, counts: &mut Counts) -> Outcome<f64> {
    let (output, mut command) = (directory.join("py-spy.txt"), Command::new("py-spy"));
    command.args(["record", "--format=raw", "--rate=97", "--output"]).arg(&output);
    command.args([format!("--duration={SECONDS}"), format!("--pid={pid}")]);
    let (_, seconds) = cpu_of(|| run(&mut command))?;
    counts.add(&fs::read_to_string(output)?);
    Ok(seconds)
}
