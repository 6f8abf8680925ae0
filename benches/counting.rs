//! What counting costs: starting the tools, reading a counter, multiplexing, and a region's probes.
//!
//! Run it as root, with perf installed: `cargo bench --bench counting`. Rivals take turns, and each
//! figure is a median of wall-clock times.

use std::error::Error;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use libperf::{Counters, Place};

type Fallible<T> = Result<T, Box<dyn Error>>;

const OCOUNT: &str = env!("CARGO_BIN_EXE_ocount");
const OPHELP: &str = env!("CARGO_BIN_EXE_ophelp");
const RUNS: usize = 21;
const READS: u32 = 100_000;
const CALLS: u32 = 100_000;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median seconds of each program, with its arguments split at spaces.
fn race<const N: usize>(rivals: [(&str, &str); N]) -> Fallible<[f64; N]> {
    let mut seconds = [const { Vec::new() }; N];
    for _ in 0..RUNS {
        for ((program, arguments), seconds) in rivals.iter().zip(&mut seconds) {
            let mut command = Command::new(program);
            command.args(arguments.split_whitespace()).stdout(Stdio::null()).stderr(Stdio::null());
            let start = Instant::now();
            if !command.status().is_ok_and(|status| status.success()) {
                return Err(format!("`{program} {arguments}` failed").into());
            }
            seconds.push(start.elapsed().as_secs_f64());
        }
    }
    Ok(seconds.map(median))
}

fn start_up(out: &mut impl Write) -> Fallible<()> {
    let rivals = [
        (OCOUNT, "-e task-clock,page-faults true"),
        ("perf", "stat -e task-clock,page-faults true"),
        (OPHELP, ""),
        (OPHELP, "--json"),
        ("perf", "list"),
    ];
    for ((program, arguments), seconds) in rivals.iter().zip(race(rivals)?) {
        let name = program.rsplit('/').next().unwrap_or(program);
        writeln!(out, "{name} {arguments}: {:.1} ms", seconds * 1e3)?;
    }
    Ok(())
}

fn counter_read(machine: &libop::Events, out: &mut impl Write) -> Fallible<()> {
    let name = machine.default_event();
    let event = machine.lookup(&name)?.into_single()?;
    let mut counters = Counters::open(&[event], &[vec![0]], Place::Thread(0))?;
    counters.enable()?;
    let mut batch = || {
        let start = Instant::now();
        (0..READS)
            .try_for_each(|_| counters.read().map(drop))
            .map(|()| start.elapsed().as_secs_f64())
    };
    let seconds = median((0..RUNS).map(|_| batch()).collect::<io::Result<_>>()?);
    Ok(writeln!(out, "reading {name}: {:.0} ns", seconds * 1e9 / f64::from(READS))?)
}

fn multiplexing(machine: &libop::Events, work: &str, out: &mut impl Write) -> Fallible<()> {
    if machine.missing_pmu().is_some() {
        return Ok(writeln!(
            out,
            "multiplexing: not measured; software events never take turns, and there is no PMU"
        )?);
    }
    // Each spelling of a name is opened on its own, and these have no fixed counter.
    let names =
        "branches,BR_INST_RETIRED,PAPI_BR_INS,branch-misses,BR_MISS_PRED_RETIRED,PAPI_BR_MSP";
    let all = format!("-e {names} -e {}:u", names.replace(',', ":u,"));
    let [one, twelve] = race([
        (OCOUNT, &format!("-e branches {work} getppid 5000000")),
        (OCOUNT, &format!("{all} {work} getppid 5000000")),
    ])?;
    Ok(writeln!(out, "multiplexing: 12 events take {:.2} times as long as one", twelve / one)?)
}

fn regions(work: &str, out: &mut impl Write) -> Fallible<()> {
    let probed = |calls| format!("-e TASK_CLOCK --region=getppid {work} getppid {calls}");
    let plain = format!("-e TASK_CLOCK {work} getppid {CALLS}");
    let [plain, idle, busy] =
        race([(OCOUNT, &plain), (OCOUNT, &probed(0)), (OCOUNT, &probed(CALLS))])?;
    let each = (busy - idle - plain) * 1e6 / f64::from(CALLS);
    Ok(writeln!(
        out,
        "a region on getppid: {:.0} ms to set up and take down, {each:.1} us a call",
        idle * 1e3
    )?)
}

fn main() -> Fallible<()> {
    let directory = tempfile::tempdir()?;
    let source = include_str!("../tests/counting/work.c");
    let work = harness::compile_c(directory.path(), "work", source, &["-O0", "-pthread"]);
    let (work, machine, out) = (work.to_string_lossy(), libperf::host_events()?, &mut io::stdout());
    start_up(out)?;
    counter_read(&machine, out)?;
    multiplexing(&machine, &work, out)?;
    regions(&work, out)
}
