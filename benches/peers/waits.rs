//! What recording waits costs work that switches often, beside libbpf-tools' `offcputime`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use harness::Postgres;

use crate::Outcome;
use crate::figures::{runs, with_interval};
use crate::hooks::{Hooks, slowdowns};
use crate::left_on::start_service;
use crate::processes::{Started, run};
use crate::profilers::Profiler;

const WITHOUT_WAITS: &str = "the service without waits";
const WITH_WAITS: &str = "the service with waits";
const OFFCPUTIME: &str = "offcputime";
const WARM_UP: Duration = Duration::from_secs(12);
const ACCOUNTED: Duration = Duration::from_secs(30);

/// A way to run pgbench's own transactions.
struct Load {
    flags: &'static [&'static str],
    synchronous_commit: &'static str,
}

const PLAIN: Load = Load { flags: &[], synchronous_commit: "on" };
/// Commits do not wait for the disk, so that the CPUs are what limits it.
const SATURATING: Load = Load { flags: &["--client=4", "--jobs=2"], synchronous_commit: "off" };

pub(crate) fn beside_offcputime(directory: &Path) -> Outcome {
    compare_on_pipe(directory, runs(12))?;

    fs::set_permissions(directory, Permissions::from_mode(0o755))?;
    let server = Postgres::start(&directory.join("postgres")).map_err(|it| format!("{it:?}"))?;
    run(server.client("pgbench").args(["--initialize", "--scale=10"]))?;
    for load in [PLAIN, SATURATING] {
        println!("\npgbench {:?}, synchronous_commit={}", load.flags, load.synchronous_commit);
        Pgbench { directory, server: &server, load }.compare_hooks(40 * runs(12))?;
    }
    Pgbench { directory, server: &server, load: SATURATING }.account_daemon()
}

pub(crate) fn start_offcputime() -> Outcome<Started> {
    let tool = Started(Command::new("/usr/sbin/offcputime").stdout(Stdio::null()).spawn()?);
    sleep(Duration::from_millis(500));
    Ok(tool)
}

/// The microseconds of one round trip.
fn pipe() -> Outcome<f64> {
    let bench = ["perf", "bench", "sched", "pipe", "-T", "-l", "100000"];
    let output = run(Command::new("taskset").args(["-c", "0"]).args(bench))?.0;
    let figure = output.lines().find_map(|line| line.trim().strip_suffix(" usecs/op"));
    Ok(figure.ok_or(format!("no time in: {output}"))?.parse()?)
}

fn compare_on_pipe(directory: &Path, rounds: usize) -> Outcome {
    const VARIANTS: [&str; 4] = ["alone", WITHOUT_WAITS, WITH_WAITS, OFFCPUTIME];
    let mut all = Vec::new();
    for round in 0..rounds {
        let mut micros = [0.0; VARIANTS.len()];
        // Each takes each place in the order equally often.
        for index in (0..VARIANTS.len()).map(|turn| (turn + round) % VARIANTS.len()) {
            let variant = VARIANTS[index];
            let _tool = (variant == OFFCPUTIME).then(start_offcputime).transpose()?;
            let is_ours = [WITHOUT_WAITS, WITH_WAITS].contains(&variant);
            let ours =
                is_ours.then(|| start_service(directory, variant == WITH_WAITS)).transpose()?;
            // A daemon first reads the binaries, which it then keeps for hours.
            pipe()?;
            ours.as_ref().map(|ours| ours.opcontrol(&["--dump"])).transpose()?;
            micros[index] = pipe()?;
        }
        all.push(micros);
    }
    println!("perf bench sched pipe -T on one CPU: medians of {rounds} rounds, with 95% intervals");
    println!("{:48}{}", "alone (µs)", with_interval(all.iter().map(|micros| micros[0])));
    for (index, variant) in VARIANTS.iter().enumerate().skip(1) {
        let slowdowns = all.iter().map(|micros| 100.0 * (micros[index] / micros[0] - 1.0));
        println!("{:48}{}", format!("slowdown, {variant} (%)"), with_interval(slowdowns));
    }
    Ok(())
}

struct Pgbench<'a> {
    directory: &'a Path,
    server: &'a Postgres,
    load: Load,
}

impl Pgbench<'_> {
    fn command(&self) -> Command {
        let mut pgbench = self.server.client("pgbench");
        pgbench.env("PGOPTIONS", format!("-c synchronous_commit={}", self.load.synchronous_commit));
        pgbench.args(self.load.flags).args(["--no-vacuum", "--time=86400"]).stdout(Stdio::null());
        pgbench
    }

    fn compare_hooks(&self, pairs: usize) -> Outcome {
        println!("slowdown by hooks in the scheduler (%): medians of {pairs} pairs of turns");
        let empty = Hooks::empty(self.directory)?;
        println!("{:48}{}", "two empty programs", self.slowdown((), empty, pairs)?);
        let ours = start_service(self.directory, true)?;
        let hooks = Hooks::of(ours.pid(), &["on_resume", "on_switch"])?;
        println!("{WITH_WAITS:48}{}", self.slowdown(ours, hooks, pairs)?);
        let tool = start_offcputime()?;
        let hooks = Hooks::of(tool.0.id(), &["sched_switch"])?;
        println!("{OFFCPUTIME:48}{}", self.slowdown(tool, hooks, pairs)?);
        Ok(())
    }

    /// The tool sees the threads start, so that it knows them, and is gone when the turns begin.
    fn slowdown<Tool>(&self, tool: Tool, mut hooks: Hooks, pairs: usize) -> Outcome<String> {
        let logs = tempfile::tempdir_in(self.directory)?;
        let work = Started(self.command().arg("--log").current_dir(&logs).spawn()?);
        sleep(Duration::from_secs(2));
        drop(tool);
        sleep(Duration::from_secs(1));
        let pairs = hooks.alternate(pairs)?;
        // The log is written a buffer at a time.
        sleep(Duration::from_secs(1));
        drop(work);
        Ok(with_interval(slowdowns(&pairs, logs.path())?))
    }

    fn account_daemon(&self) -> Outcome {
        let cpus = thread::available_parallelism()?.get() as f64;
        let _work = Started(self.command().spawn()?);
        println!("the daemon's part of the machine's CPU time (%)");
        for variant in [WITHOUT_WAITS, WITH_WAITS] {
            let ours = start_service(self.directory, variant == WITH_WAITS)?;
            sleep(WARM_UP);
            let (before, began) = (ours.cpu_seconds()?, Instant::now());
            sleep(ACCOUNTED);
            let part = (ours.cpu_seconds()? - before) / (cpus * began.elapsed().as_secs_f64());
            println!("{variant:48}{:.2}", 100.0 * part);
        }
        Ok(())
    }
}
