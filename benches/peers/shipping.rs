//! What `opship` costs beside the daemon, on the busy host.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use harness::{ClickHouse, Layout};

use crate::Outcome;
use crate::figures::megabytes;
use crate::left_on::start_service;
use crate::processes::{peak_memory, run};
use crate::profilers::Profiler;
use crate::workload::Busy;

/// The first minutes send the symbols of all that runs.
const WARM_UP: Duration = Duration::from_secs(120);
const LENGTH: Duration = Duration::from_secs(240);

pub(crate) fn shipping(directory: &Path) -> Outcome {
    let servers = ClickHouse::start(Layout::shards(1)).map_err(|lack| format!("{lack:?}"))?;
    Busy::prepare(directory)?;
    let (mut ours, work) = (start_service(directory, true)?, Busy::start(directory)?);
    let opship = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_opship"));
        command.env("OPROFILE_CONFIG", directory.join("none.toml")).args(["--to", &servers.url(0)]);
        command.arg("--state-dir").arg(directory).arg("--session-dir").arg(&ours.session);
        command
    };
    run(opship().arg("--init"))?;
    let mut shipper = opship().spawn()?;
    let nanoseconds = || -> Outcome<f64> {
        let times = fs::read_to_string(format!("/proc/{}/schedstat", shipper.id()))?;
        Ok(times.split(' ').next().unwrap_or_default().parse()?)
    };
    sleep(WARM_UP);
    let at_first = nanoseconds()?;
    sleep(LENGTH);
    println!("ClickHouse {}, with waits", servers.sql(0, "SELECT version()"));
    println!("CPU at first: {:.3}% of one", at_first / WARM_UP.as_nanos() as f64 * 100.0);
    println!(
        "CPU then: {:.3}% of one",
        (nanoseconds()? - at_first) / LENGTH.as_nanos() as f64 * 100.0
    );
    println!("peak memory: {:.1} MB", megabytes(peak_memory(shipper.id())));
    let metrics = fs::read_to_string(directory.join("opship.prom"))?;
    metrics
        .lines()
        .filter(|line| line.starts_with("opship_") && line.contains("_total"))
        .for_each(|line| println!("{line}"));
    let sizes =
        "SELECT table, sum(rows), sum(bytes_on_disk) FROM system.parts WHERE active GROUP BY table";
    println!("table, rows, bytes:\n{}", servers.sql(0, sizes));
    shipper.kill()?;
    shipper.wait()?;
    // Stopping waits for every child.
    drop((work, servers));
    ours.stop().map(drop)
}
