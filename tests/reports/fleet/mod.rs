//! `opship` and `fleet:`, on real servers.

#![cfg(test)]

mod access;
mod collector;
mod current_engine;
mod equality;
mod exactly_once;
mod hosts;
mod relay;
mod service;
mod thinning;
mod upkeep;

use std::process::Command;

use harness::{ClickHouse, Layout, Missing, Outcome, run};
use libstore::{SECOND, Time};

use crate::replay::{Recording, START, Session, workload};

/// Servers that have the tables.
fn servers(layout: Layout) -> Result<ClickHouse, Missing> {
    let servers = ClickHouse::start(layout)?;
    let cluster = if layout.shards * layout.replicas > 1 { "--cluster=fleet" } else { "" };
    let mut init = Session::new().command("opship");
    init.current_dir("/").args(["--init", "--retention=none", "--to", &servers.urls()]);
    run(init.args(cluster.split_whitespace())).success();
    Ok(servers)
}

/// 1,000 samples of the host `name`, in the ten seconds from `second`.
fn slice(name: &str, second: i64) -> Recording {
    let mut recording = workload(second, |recording, group| {
        recording.tick = SECOND;
        recording.time = recording.slice.start + i64::from(group) * SECOND;
    });
    recording.slice.host.name = name.into();
    recording
}

/// A host that recorded those `seconds`.
fn host(name: &str, seconds: std::ops::Range<i64>) -> Session {
    Session::of(seconds.step_by(10).map(|second| slice(name, second)))
}

/// The seconds from [`START`] to the beginning of the present hour.
fn this_hour() -> i64 {
    (jiff::Timestamp::now().as_second() / 3600 * 3600 * SECOND - START as Time) / SECOND
}

impl Session {
    fn opship(&self, url: &str, flags: &str) -> Command {
        let mut command = self.command("opship");
        command.args(["--to", url]).args(flags.split_whitespace());
        command
    }

    #[track_caller]
    fn ship(&self, url: &str, flags: &str) -> Outcome {
        run(self.opship(url, flags).arg("--once")).success()
    }

    /// Ships every sample as it is.
    #[track_caller]
    fn ship_whole(&self, url: &str, flags: &str) -> Outcome {
        self.ship(url, &format!("--all-samples --command-lines {flags}"))
    }

    /// What the fleet at `url` has of each host.
    #[track_caller]
    fn by_host(&self, url: &str, words: &str) -> String {
        self.rows(&format!("--by=host fleet:{url} {words}"))
    }
}
