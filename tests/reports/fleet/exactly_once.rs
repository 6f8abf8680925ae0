//! Every sample counts once, whatever happens between a store and a report.

use std::fs;
use std::process::{Child, Stdio};

use harness::{ClickHouse, Layout, need, run};
use libstore::{Retention, SECOND, SessionDir, Writer};
use proptest::prelude::Rng;
use proptest::test_runner::{TestRng, TestRunner};

use super::relay::{Relay, Request};
use super::{host, servers, slice};
use crate::program::shell;
use crate::replay::{START, Session};

const DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The server gets the request, and the shipper is killed before the reply.
    ShipperKilled,
    /// The server is killed as it gets the request.
    ServerKilled,
    /// It gets only a part of the body.
    BodyCut,
    /// It does all, and the shipper times out.
    ReplyLost,
    /// The request arrives only after the shipper was killed, and another has done its work.
    ArrivesLate,
}

const FAULTS: [Fault; 8] = {
    use Fault::{ArrivesLate, BodyCut, ReplyLost, ServerKilled, ShipperKilled};
    [
        ShipperKilled,
        ShipperKilled,
        BodyCut,
        BodyCut,
        ArrivesLate,
        ArrivesLate,
        ReplyLost,
        ServerKilled,
    ]
};

/// A daemon that writes on, with the store's own upkeep.
struct Host {
    name: &'static str,
    flags: &'static str,
    session: Session,
    writer: Option<Writer>,
    second: i64,
    slices: u64,
}

impl Host {
    fn new(name: &'static str, flags: &'static str) -> Self {
        Self { name, flags, session: Session::new(), writer: None, second: 0, slices: 0 }
    }

    fn writer(&mut self) -> &mut Writer {
        let store = SessionDir::new(self.session.path()).current();
        self.writer.get_or_insert_with(|| Writer::open(&store, Retention::default()).unwrap())
    }

    fn record(&mut self, slices: u32) {
        for _ in 0..slices {
            slice(self.name, self.second).append_to(self.writer());
            (self.second, self.slices) = (self.second + 10, self.slices + 1);
        }
    }

    /// Merges its slices as so many `days` do.
    fn age(&mut self, days: i64) {
        let now = START + (self.second + days * DAY) * SECOND;
        while self.writer().maintain(now).unwrap() {}
    }

    fn reset(&mut self) {
        self.writer = None;
        SessionDir::new(self.session.path()).lock().unwrap().reset().unwrap();
    }

    fn start_shipping(&self, url: &str) -> Child {
        let mut command = self.session.opship(url, &format!("--once --timeout=1s {}", self.flags));
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }
}

struct Trial {
    servers: ClickHouse,
    relay: Relay,
    random: TestRng,
    late: Vec<(Request, usize)>,
}

impl Trial {
    fn below(&mut self, limit: usize) -> usize {
        self.random.next_u32() as usize % limit
    }

    /// Ships `host` with a `fault` at one of its inserts. Returns whether it came to that.
    fn ship(&mut self, host: &Host, fault: Fault) -> bool {
        let (shard, mut inserts_before) = (self.below(2), Some(self.below(4)));
        let (port, mut shipper) = (self.servers.port(shard), host.start_shipping(&self.relay.url));
        let mut unanswered = Vec::new();
        while shipper.try_wait().unwrap().is_none() {
            let Some(request) = self.relay.next() else { continue };
            match inserts_before.filter(|_| request.inserts("")) {
                Some(0) => inserts_before = None,
                left => {
                    inserts_before = left.map(|left| left - 1).or(inserts_before);
                    request.forward(port);
                    continue;
                }
            }
            match fault {
                Fault::ShipperKilled => {
                    request.ask(port);
                    shipper.kill().unwrap();
                }
                Fault::ServerKilled => {
                    let _connection = request.send(port, request.body.len());
                    self.servers.restart(shard);
                }
                Fault::BodyCut => drop(request.send(port, self.below(request.body.len()))),
                Fault::ReplyLost => {
                    request.ask(port);
                    unanswered.push(request);
                }
                Fault::ArrivesLate => {
                    shipper.kill().unwrap();
                    self.late.push((request, shard));
                }
            }
        }
        inserts_before.is_none()
    }

    fn deliver_late_requests(&mut self) {
        self.late
            .drain(..)
            .for_each(|(request, shard)| drop(request.ask(self.servers.port(shard))));
    }
}

#[test]
fn through_100_faults() {
    let servers = need!(servers(Layout::shards(2)));
    let random = TestRunner::new(harness::seeded(1)).new_rng();
    let mut trial = Trial { servers, relay: Relay::start(), random, late: Vec::new() };
    let mut hosts =
        [Host::new("whole", "--all-samples"), Host::new("thinned", "--rows-per-minute=5")];
    let (url, mut faults) = (trial.servers.url(0), Vec::new());
    while faults.len() < 100 {
        let host = &mut hosts[trial.below(2)];
        host.record(1 + trial.below(8) as u32);
        match trial.below(16) {
            0 => host.age(2),
            1 => host.age(4),
            2 => host.writer = None,
            3 => drop(fs::remove_dir_all(host.session.path().join("state"))),
            4 => drop(shell(host.session.path(), "rm -rf backup; cp -r state backup || true")),
            5 => drop(shell(host.session.path(), "cp -r backup/. state || true")),
            6 => {
                // What a reset removes before it was shipped is gone.
                host.session.ship(&url, host.flags);
                host.reset();
                host.record(2);
            }
            _ => {}
        }
        let fault = FAULTS[trial.below(FAULTS.len())];
        faults.extend(trial.ship(host, fault).then_some(fault));
        if trial.below(4) == 0 {
            trial.deliver_late_requests();
        }
    }
    assert!(
        FAULTS.iter().all(|kind| faults.iter().filter(|&it| it == kind).count() >= 5),
        "{faults:?}"
    );
    hosts.iter().for_each(|host| drop(host.session.ship(&url, host.flags)));
    trial.deliver_late_requests();

    let reader = Session::new();
    for upkeep in ["--init", "--maintain"] {
        run(&mut reader.opship(&trial.servers.urls(), upkeep)).success();
        let binaries = |n: u64| {
            format!("/opt/demo={} /lib/libmix.so={} kallsyms={}", 710 * n, 210 * n, 80 * n)
        };
        for host in &hosts {
            assert_eq!(
                reader.rows(&format!("fleet:{url} host:{}", host.name)),
                binaries(host.slices)
            );
        }
        assert_eq!(
            reader.rows(&format!("fleet:{url}")),
            binaries(hosts[0].slices + hosts[1].slices)
        );
    }
    let (stacks, whole) =
        (reader.run(&format!("opreport --format=folded fleet:{url} host:whole")), &hosts[0]);
    assert!(
        stacks.stdout.contains(&format!("demo;main;light;stir {}\n", 110 * whole.slices)),
        "{stacks:?}"
    );
    let report = reader.json(&format!("fleet:{url}"));
    assert_eq!(report["fleet"]["gaps"], serde_json::json!([]));
    // The faults have left rows that must not count, or they were no faults.
    let stored: u64 =
        trial.servers.sql(0, "SELECT sum(samples) FROM oprofile.samples_all").parse().unwrap();
    assert!(stored > 1100 * (hosts[0].slices + hosts[1].slices), "{stored}");
}

#[test]
fn a_merged_slice_of_which_a_part_has_gone() {
    let servers = need!(servers(Layout::shards(1)));
    let (url, mut host) = (servers.url(0), Host::new("web1", ""));
    for (slices, days) in [(3, 0), (5, 2), (70, 0), (10, 4)] {
        host.record(slices);
        host.age(days);
        host.session.ship(&url, "");
        assert_eq!(host.session.by_host(&url, ""), format!("web1={}", host.slices * 1000));
    }
}

#[test]
fn what_expired_during_an_outage_is_a_gap() {
    let servers = need!(servers(Layout::shards(1)));
    let (url, mut away) = (servers.url(0), Host::new("web1", ""));
    let steady = Session::of((0..6).map(|day| slice("web2", day * DAY)));
    steady.ship(&url, "");
    for day in 0..6 {
        away.second = day * DAY;
        away.record(1);
        if day == 0 {
            away.session.ship(&url, "");
        }
    }
    let max_age = Some(std::time::Duration::from_secs(3 * DAY as u64));
    away.writer().set_retention(Retention { max_age, max_bytes: None });
    away.age(0);
    away.session.ship(&url, "");
    assert_eq!(away.session.by_host(&url, ""), "web2=6000 web1=5000");
    let header = away.session.output(&format!("opreport fleet:{url}"));
    let gap = "Hosts with a gap: web1 from 2024-03-01 03:00:10 UTC to 2024-03-03 03:00:00 UTC (47h 59m 50s);";
    assert!(header.contains(gap), "{header}");
}

#[test]
fn a_lost_cursor_costs_no_insert_and_a_new_server_gets_all() {
    let servers = need!(servers(Layout::shards(1)));
    let (url, host) = (servers.url(0), host("web1", 0..130));
    assert!(host.ship(&url, "").stdout.starts_with("Shipped 13000 samples in "));
    let rows = || servers.sql(0, "SELECT count() FROM oprofile.samples");
    let before = rows();
    for damage in ["true", "rm -r state", "echo nonsense | tee state/opship/*.json"] {
        shell(host.path(), damage);
        assert!(host.ship(&url, "").stdout.starts_with("Nothing was left"));
        assert_eq!(rows(), before);
    }
    assert!(
        host.ship_whole(&url, "--again").stdout.starts_with("Shipped 13000 samples in 104 rows")
    );
    assert_eq!(host.by_host(&url, ""), "web1=13000");

    servers.sql(0, "DROP DATABASE oprofile");
    run(&mut host.opship(&url, "--once"))
        .refused(&format!("`opship --init --to={url}` makes them"));
    run(&mut host.opship(&url, "--init")).success();
    host.ship(&url, "");
    assert!(host.rows(&format!("-l fleet:{url}")).starts_with("heavy="));
    assert_eq!(host.by_host(&url, ""), "web1=13000");
}

#[test]
fn the_end_of_a_saved_session_and_slices_after_a_step_of_the_clock_go_too() {
    let servers = need!(servers(Layout::shards(1)));
    let (url, mut host) = (servers.url(0), Host::new("web1", ""));
    host.session.write("ancient", [slice("web1", -DAY)]);
    host.second = super::this_hour() + 7200;
    host.record(2);
    host.session.ship(&url, "");
    host.record(3);
    host.writer = None;
    assert!(SessionDir::new(host.session.path()).lock().unwrap().save("before").unwrap());
    host.second -= 45;
    host.record(4);
    host.session.ship(&url, "");
    assert_eq!(host.session.by_host(&url, ""), "web1=9000");
}

#[test]
fn rows_that_a_proxy_repeats_or_a_server_loses_are_left_out_and_said_to_be() {
    let servers = need!(servers(Layout::shards(1)));
    let (url, relay) = (servers.url(0), Relay::start());
    let through_relay = relay.url.clone();
    host("web1", 0..10).ship(&url, "");
    for (name, copies) in [("repeated", 2), ("lost", 0)] {
        let host = host(name, 0..10);
        relay.serve(
            || host.ship(&through_relay, "--label=tier=web"),
            |request| match request.inserts("samples") {
                true => {
                    (0..copies).for_each(|_| drop(request.ask(servers.port(0))));
                    request.answer(200, b"");
                }
                false => request.forward(servers.port(0)),
            },
        );
        let report = host.run(&format!("opreport --by=host fleet:{url}")).success();
        assert!(!report.stdout.contains(name), "{report:?}");
        assert!(
            report.stderr.contains(&format!("1000 samples of {name} are left out")),
            "{report:?}"
        );
        host.ship(&url, "--again");
        assert_eq!(
            host.by_host(&url, &format!("label:tier=web host:{name}")),
            format!("{name}=1000")
        );
        assert!(!host.run(&format!("opreport fleet:{url}")).stderr.contains("left out"));
    }
}
