//! `opship` as it is left running: through an outage and a deploy, with its metrics.

use std::fs::{self, File};
use std::process::{Child, Command};

use harness::{Layout, need, program, run, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{host, servers, slice};
use crate::replay::{START, Session};

struct Running<'a> {
    process: Child,
    host: &'a Session,
}

impl<'a> Running<'a> {
    fn start(host: &'a Session, url: &str, flags: &str) -> Self {
        let _ = fs::remove_file(host.path().join("state/opship/opship.prom"));
        let log = File::create(host.path().join("log")).unwrap();
        Self { process: host.opship(url, flags).stderr(log).spawn().unwrap(), host }
    }

    fn metric(&self, name: &str) -> Option<u64> {
        let text = fs::read_to_string(self.host.path().join("state/opship/opship.prom")).ok()?;
        text.lines().find_map(|line| line.strip_prefix(&format!("opship_{name} "))?.parse().ok())
    }

    /// Gives its log.
    fn stop(mut self) -> String {
        kill(Pid::from_raw(self.process.id() as i32), Signal::SIGTERM).unwrap();
        assert!(self.process.wait().unwrap().success());
        fs::read_to_string(self.host.path().join("log")).unwrap()
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_backlog_keeps_its_labels_and_shows_as_lag() {
    let mut servers = need!(servers(Layout::shards(1)));
    let promtool = need!(program("promtool"));
    let now = jiff::Timestamp::now().as_second() - START / libstore::SECOND;
    let (url, host) = (servers.url(0), host("web1", now - 900..now - 780));
    servers.kill(0);
    let old = Running::start(&host, &url, "--label=version=1");
    wait_until("it has failed twice", || old.metric("errors_total") >= Some(2));
    assert!(old.metric("lag_seconds") >= Some(900) && old.metric("failing") == Some(1));
    let metrics = File::open(host.path().join("state/opship/opship.prom")).unwrap();
    run(Command::new(promtool).args(["check", "metrics"]).stdin(metrics)).success();
    run(&mut host.opship(&url, "--once")).refused("another opship ships these samples");
    assert_eq!(old.stop().matches("will be tried again: no answer from").count(), 1);

    let new = Running::start(&host, &url, "--label=version=2");
    wait_until("it has failed", || new.metric("errors_total") >= Some(1));
    servers.restart(0);
    wait_until("it has caught up", || new.metric("samples_total") == Some(12_000));
    assert_eq!((new.metric("lag_seconds"), new.metric("failing")), (Some(0), Some(0)));

    // What is written just before a shutdown still goes.
    host.write("current", [slice("web1", now + 3600)]);
    assert!(new.stop().ends_with(&format!("Shipping to {url}.\n")));
    assert_eq!(host.rows(&format!("--by=label:version fleet:{url}")), "1=12000 2=1000");
}

#[test]
fn the_script_starts_two_shards_reports_and_cleans_up() {
    need!(harness::root().and(program("python3")));
    drop(need!(harness::ClickHouse::start(Layout::shards(1))));
    let scratch = tempfile::tempdir().unwrap();
    let tools = std::path::Path::new(env!("CARGO_BIN_EXE_opship")).parent().unwrap();
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/fleet"));
    let output =
        run(script.env("OPROFILE_TOOLS", tools).env("TMPDIR", scratch.path())).success().stdout;
    for expected in ["Hosts: 3 reported", "web-1", "web-2", "build-1", "checkout"] {
        assert!(output.contains(expected), "no {expected:?} in {output}");
    }
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    let port = output.split("http://127.0.0.1:").nth(1).unwrap()[..5].parse::<u16>().unwrap();
    assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
}
