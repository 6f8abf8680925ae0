//! What recording waits costs work that switches often, beside libbpf-tools' `offcputime`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use aya::sys::{Stats, enable_stats};
use harness::Postgres;

use crate::Outcome;
use crate::figures::{runs, with_interval};
use crate::left_on::start_service;
use crate::processes::{bpf_seconds, run};
use crate::profilers::Profiler;

const VARIANTS: [&str; 4] = ["alone", "the service without waits", "the service", "offcputime"];
const ACCOUNTED: u32 = 30;

/// Gives the microseconds that one operation takes.
type Work<'a> = &'a dyn Fn() -> Outcome<f64>;

struct OffCpuTime(Child);

impl OffCpuTime {
    fn start() -> Outcome<Self> {
        let tool = Self(Command::new("/usr/sbin/offcputime").stdout(Stdio::null()).spawn()?);
        sleep(Duration::from_millis(500));
        Ok(tool)
    }
}

impl Drop for OffCpuTime {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub(crate) fn beside_offcputime(directory: &Path) -> Outcome {
    println!("perf bench sched pipe -T, on one CPU");
    compare(directory, &pipe, runs(12))?;

    fs::set_permissions(directory, Permissions::from_mode(0o755))?;
    let server = Postgres::start(&directory.join("postgres")).map_err(|it| format!("{it:?}"))?;
    run(server.client("pgbench").args(["--initialize", "--scale=10"]))?;
    println!("\npgbench, its own transactions, 4 clients");
    compare(directory, &|| pgbench(&server, 2), runs(40))?;
    account(directory, &server)
}

fn pipe() -> Outcome<f64> {
    let bench = ["perf", "bench", "sched", "pipe", "-T", "-l", "200000"];
    figure_before(&run(Command::new("taskset").args(["-c", "0"]).args(bench))?.0, "usecs/op")
}

/// Commits do not wait for the disk, so that the CPUs are what limits it.
fn pgbench(server: &Postgres, seconds: u32) -> Outcome<f64> {
    let mut pgbench = server.client("pgbench");
    pgbench.env("PGOPTIONS", "-c synchronous_commit=off").args(["-n", "-c4", "-j2", "-T"]);
    Ok(1e6 / figure_before(&run(pgbench.arg(seconds.to_string()))?.0, "(without")?)
}

fn figure_before(output: &str, word: &str) -> Outcome<f64> {
    let words = Vec::from_iter(output.split_ascii_whitespace());
    let pair =
        words.windows(2).find(|pair| pair[1] == word).ok_or(format!("no {word}: {output}"))?;
    Ok(pair[0].parse()?)
}

fn compare(directory: &Path, work: Work, rounds: usize) -> Outcome {
    let mut all = Vec::new();
    for round in 0..rounds {
        let mut micros = [0.0; VARIANTS.len()];
        // Each takes each place in the order equally often.
        for variant in (0..VARIANTS.len()).map(|turn| (turn + round) % VARIANTS.len()) {
            let _tool = (variant == 3).then(OffCpuTime::start).transpose()?;
            let ours = [1, 2].contains(&variant).then(|| start_service(directory, variant == 2));
            let ours = ours.transpose()?;
            // A daemon first reads the binaries, which it then keeps for hours.
            work()?;
            ours.as_ref().map(|ours| ours.opcontrol(&["--dump"])).transpose()?;
            micros[variant] = work()?;
        }
        all.push(micros);
    }
    println!("medians of {rounds} interleaved rounds, with 95% intervals");
    println!("{:48}{}", "alone (µs)", with_interval(all.iter().map(|micros| micros[0])));
    let line = |label: String, variant: usize, base: usize| {
        let slowdowns = all.iter().map(|micros| 100.0 * (micros[variant] / micros[base] - 1.0));
        println!("{label:48}{}", with_interval(slowdowns));
    };
    (1..VARIANTS.len()).for_each(|it| line(format!("slowdown, {} (%)", VARIANTS[it]), it, 0));
    line("slowdown by the waits alone (%)".into(), 2, 1);
    Ok(())
}

/// Throughput is too noisy to show a part of a percent, and CPU time is not. The kernel's timing of
/// the programs adds to their time.
fn account(directory: &Path, server: &Postgres) -> Outcome {
    let _counting = enable_stats(Stats::RunTime)?;
    let cpus = thread::available_parallelism()?.get() as f64;
    let share = |seconds: &dyn Fn() -> Outcome<[f64; 2]>| -> Outcome<String> {
        pgbench(server, 12)?;
        let (before, began) = (seconds()?, Instant::now());
        pgbench(server, ACCOUNTED)?;
        let (after, whole) = (seconds()?, cpus * began.elapsed().as_secs_f64());
        let [programs, daemon] = [0, 1].map(|at| 100.0 * (after[at] - before[at]) / whole);
        Ok(format!("{:.2}: BPF {programs:.2}, daemon {daemon:.2}", programs + daemon))
    };
    println!("% of the machine's CPU time during {ACCOUNTED} s of pgbench");
    for variant in [1, 2] {
        let ours = start_service(directory, variant == 2)?;
        let seconds = || Ok([bpf_seconds(ours.pid())?, ours.cpu_seconds()?]);
        println!("{:48}{}", VARIANTS[variant], share(&seconds)?);
    }
    let tool = OffCpuTime::start()?;
    println!("{:48}{}", VARIANTS[3], share(&|| Ok([bpf_seconds(tool.0.id())?, 0.0]))?);
    Ok(())
}
