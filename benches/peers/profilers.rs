//! The two profilers, behind one interface.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use libstore::SessionDir;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::Outcome;
use crate::processes::{children, cpu_of, peak_memory, reap_all, run};

/// What both are told to record.
#[derive(Clone, Copy)]
pub(crate) struct Recipe {
    pub(crate) period: u64,
    /// DWARF stacks from copies of 16 KiB.
    pub(crate) stacks: bool,
}

pub(crate) trait Profiler: Sized {
    /// Returns once it samples, into a fresh place in `directory`.
    fn start(directory: &Path, recipe: Recipe) -> Outcome<Self>;
    fn pid(&self) -> u32;
    /// Ends it, after the workload. Gives the CPU seconds of all its processes since its start.
    fn stop(&mut self) -> Outcome<f64>;
    fn report(&self) -> Command;
    /// The bytes on disk, with and without saved symbols.
    fn disk(&self) -> (u64, u64);
    /// The samples taken, and those lost.
    fn samples(&self) -> Outcome<(u64, u64)>;
}

pub(crate) struct Ours {
    tools: PathBuf,
    pub(crate) session: PathBuf,
    pid: u32,
    start_cpu: f64,
    pub(crate) peak_at_start: u64,
}

/// The folder that `OPROFILE_BENCH_TOOLS` names, else that of the tools built with this benchmark.
pub(crate) fn tools() -> PathBuf {
    let built = || Path::new(env!("CARGO_BIN_EXE_opcontrol")).with_file_name("");
    std::env::var_os("OPROFILE_BENCH_TOOLS").map_or_else(built, PathBuf::from)
}

impl Ours {
    pub(crate) fn with(directory: &Path, settings: &[&str]) -> Outcome<Self> {
        Self::from_tools(tools(), directory.join("session"), settings)
    }

    pub(crate) fn from_tools(tools: PathBuf, session: PathBuf, settings: &[&str]) -> Outcome<Self> {
        let _ = (fs::remove_dir_all(&session), fs::remove_file(session.with_extension("toml")));
        let mut ours = Self { tools, session, pid: 0, start_cpu: 0.0, peak_at_start: 0 };
        let mut command = ours.tool("opcontrol");
        command.arg("--start").args(settings).stdout(Stdio::null());
        // The parsers are at their largest now, so this is watched too.
        let (status, cpu) = cpu_of(|| {
            let mut opcontrol = command.spawn()?;
            loop {
                let peak = children(opcontrol.id()).into_iter().map(peak_memory).max();
                ours.peak_at_start = ours.peak_at_start.max(peak.unwrap_or(0));
                match opcontrol.try_wait()? {
                    Some(status) => return Ok(status),
                    None => sleep(Duration::from_millis(2)),
                }
            }
        })?;
        status.success().then_some(()).ok_or("the daemon did not start")?;
        (ours.start_cpu, ours.pid) =
            (cpu, fs::read_to_string(ours.session.join("lock"))?.trim().parse()?);
        Ok(ours)
    }

    pub(crate) fn tool(&self, program: &str) -> Command {
        let mut command = Command::new(self.tools.join(program));
        command
            .env("OPROFILE_CONFIG", self.session.with_extension("toml"))
            .arg("--session-dir")
            .arg(&self.session);
        command
    }

    pub(crate) fn opcontrol(&self, arguments: &[&str]) -> Outcome<String> {
        Ok(run(self.tool("opcontrol").args(arguments))?.0)
    }

    /// Those of the daemon and its parsers so far. Running `opcontrol` would give it more to read.
    pub(crate) fn cpu_seconds(&self) -> Outcome<f64> {
        let full = oprofiled::control::status(&SessionDir::new(&self.session))?;
        Ok(full.ok_or("the daemon has gone")?.status.cpu_seconds)
    }

    pub(crate) fn opreport(&self, arguments: &[&str]) -> Outcome<String> {
        Ok(run(self.tool("opreport").args(arguments))?.0)
    }

    /// Prints what the profile so far lacks, and fails if it has lost samples.
    pub(crate) fn check_profile(&self) -> Outcome {
        self.opcontrol(&["--dump"])?;
        let report = self.opreport(&["-l", "--total", "--format=json"]);
        let report = report.or_else(|_| self.opreport(&["-l", "--format=json"]))?;
        let figures = &serde_json::from_str::<Value>(&report)?["completeness"];
        println!("{figures}");
        Ok((figures["lost"] == 0).then_some(()).ok_or("samples were lost")?)
    }
}

impl Profiler for Ours {
    fn start(directory: &Path, recipe: Recipe) -> Outcome<Self> {
        let (event, depth) = (
            format!("--event=CPU_CLOCK:{}", recipe.period),
            if recipe.stacks { "127" } else { "0" },
        );
        Self::with(directory, &[&event, "--callgraph", depth, "--stack-size=16K"])
    }

    fn pid(&self) -> u32 {
        self.pid
    }

    fn stop(&mut self) -> Outcome<f64> {
        Ok(self.start_cpu + cpu_of(|| self.opcontrol(&["--shutdown"]).map(|_| reap_all()))?.1)
    }

    fn report(&self) -> Command {
        let mut command = self.tool("opreport");
        command.arg("-l");
        command
    }

    fn disk(&self) -> (u64, u64) {
        let all = libstore::disk_usage(&self.session);
        let symbols = SessionDir::new(&self.session).current().join("symbols");
        (all, all - libstore::disk_usage(&symbols))
    }

    fn samples(&self) -> Outcome<(u64, u64)> {
        let report: Value = serde_json::from_str(&self.opreport(&["--format=json"])?)?;
        let count =
            |key: &str| report["completeness"][key].as_u64().ok_or("the report has no totals");
        Ok((count("samples")?, count("lost")?))
    }
}

impl Drop for Ours {
    fn drop(&mut self) {
        let _ = self.opcontrol(&["--shutdown"]);
    }
}

pub(crate) struct Perf {
    data: PathBuf,
    child: Child,
}

impl Perf {
    /// perf with a cache of build IDs of its own, which stays warm from run to run.
    pub(crate) fn tool(&self, action: &str) -> Command {
        let mut command = perf(&self.data);
        command.arg(action).arg("-i").arg(&self.data);
        command
    }
}

fn perf(data: &Path) -> Command {
    let mut command = Command::new("perf");
    command.arg("--buildid-dir").arg(data.with_extension("cache")).env_remove("DEBUGINFOD_URLS");
    command
}

impl Profiler for Perf {
    fn start(directory: &Path, recipe: Recipe) -> Outcome<Self> {
        let data = directory.join("perf.data");
        let _ = fs::remove_file(&data);
        let mut command = perf(&data);
        command.args([
            "record",
            "-a",
            "--no-bpf-event",
            "-e",
            "cpu-clock:Iuk",
            "-c",
            &recipe.period.to_string(),
        ]);
        command.args(recipe.stacks.then_some("--call-graph=dwarf,16384")).arg("-o").arg(&data);
        let mut perf = Self { data, child: command.stderr(Stdio::null()).spawn()? };
        // It enables its counters just before it first waits for them.
        let deadline = Instant::now() + Duration::from_secs(10);
        while !fs::read_to_string(format!("/proc/{}/wchan", perf.pid()))?.contains("poll") {
            if Instant::now() > deadline || perf.child.try_wait()?.is_some() {
                return Err("perf did not start".into());
            }
            sleep(Duration::from_millis(2));
        }
        Ok(perf)
    }

    fn pid(&self) -> u32 {
        self.child.id()
    }

    fn stop(&mut self) -> Outcome<f64> {
        kill(Pid::from_raw(self.pid() as i32), Signal::SIGINT)?;
        Ok(cpu_of(|| Ok(self.child.wait()?))?.1)
    }

    fn report(&self) -> Command {
        let mut command = self.tool("report");
        command.args(["--stdio", "--no-children", "--no-inline", "--sort=dso,sym"]);
        command
    }

    fn disk(&self) -> (u64, u64) {
        (libstore::disk_usage(&self.data), libstore::disk_usage(&self.data))
    }

    fn samples(&self) -> Outcome<(u64, u64)> {
        let (statistics, _) = run(self.tool("report").arg("--stats"))?;
        let count = |label| {
            let mut lines =
                statistics.lines().filter_map(|line| line.trim_start().strip_prefix(label));
            lines.next().and_then(|rest| rest.split_whitespace().next()?.parse().ok())
        };
        let (report, _) = run(self.tool("report").args([
            "--stdio",
            "--no-children",
            "-g",
            "none",
            "--sort=cpu",
        ]))?;
        let lost = report
            .lines()
            .find_map(|line| line.strip_prefix("# Total Lost Samples: ")?.parse().ok());
        Ok((count("SAMPLE events:").ok_or("perf counted no samples")?, lost.unwrap_or(0)))
    }
}

impl Drop for Perf {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
