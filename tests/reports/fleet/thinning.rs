//! The budget of rows, and what stays on a host.

use std::collections::BTreeMap;

use harness::{ClickHouse, Layout, need};
use libstore::{Event, SECOND, SavedSymbols, SessionDir, ThreadState};
use serde_json::Value;

use super::relay::Relay;
use super::{host, servers};
use crate::exports::items;
use crate::replay::{Binary, Recording, Session, at_a_rate, running};

const FUNCTIONS: u64 = 20;

/// Three minutes of 12,000 rows each, at a rate, beside twice as many waits. Function *n* has a
/// share of *n* + 1.
fn busy_host() -> Session {
    let names = Vec::from_iter((0..FUNCTIONS).map(|index| format!("f{index}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let binaries = ["/opt/demo", "/lib/libmix.so"].map(|path| Binary::invented(path, &names));
    let (rare, states) = (
        Binary::invented("/lib/rare.so", &["once"]),
        Binary { image: ThreadState::image(), table: None },
    );
    let [(blocked, _), ..] = Event::of_waits(25);
    Session::of((0..18).map(|slice| {
        let mut recording = Recording::by_the_second(slice * 10);
        for row in 0..2000 {
            let (function, binary) = (row % FUNCTIONS, &binaries[(row / 20 % 2) as usize]);
            let leaf = (binary, 0x1000 + function * 0x100 + row / 40);
            recording.during((row % 7) as i64, &running(1, &["demo"])).event =
                at_a_rate("PAGE_FAULTS");
            recording.add_weighing(&[(binary, 0x1000), leaf], 1, (function + 1) * 100 + row % 3);
            recording.event = blocked.clone();
            for state in [ThreadState::Sleeping, ThreadState::Resting] {
                recording.add_weighing(&[leaf, (&states, state as u64)], 1, SECOND as u64 / 100);
            }
        }
        recording.event = at_a_rate("PAGE_FAULTS");
        recording.add_weighing(&[rare.at("once")], 1, 5);
        recording
    }))
}

fn periods(report: &Value) -> BTreeMap<String, f64> {
    let mut sums = BTreeMap::new();
    for row in items(&report["rows"]) {
        let name = row.get("symbol").unwrap_or(&row["name"]).as_str().unwrap();
        *sums.entry(name.into()).or_default() += row["periods"][0].as_f64().unwrap();
    }
    sums
}

fn number(servers: &ClickHouse, query: &str) -> u64 {
    servers.sql(0, query).parse().unwrap()
}

#[test]
fn a_busy_host_keeps_to_its_budget_and_its_totals() {
    let servers = need!(servers(Layout::shards(1)));
    let (url, host) = (servers.url(0), busy_host());
    host.ship(&url, "--rows-per-minute=300");
    let rows = number(&servers, "SELECT count() FROM oprofile.samples");
    assert!((1400..2200).contains(&rows), "{rows}");

    for words in ["", "--by=app", "--until=start+60s"] {
        let [own, shipped] = [words, &format!("{words} fleet:{url}")].map(|it| host.json(it));
        assert_eq!(periods(&shipped), periods(&own), "{words}");
        assert_eq!(shipped["completeness"]["samples"], own["completeness"]["samples"], "{words}");
    }
    let [own, shipped] =
        ["", &format!("fleet:{url}")].map(|it| host.json(&format!("--waits --idle {it}")));
    assert_eq!(shipped["events"], own["events"]);
    let [own, shipped] = ["-l", &format!("-l fleet:{url}")].map(|it| periods(&host.json(it)));
    for (function, period) in own.iter().filter(|(name, _)| name.len() > 2) {
        assert!((0.8..1.2).contains(&(shipped[function] / period)), "{function}: {shipped:?}");
    }
    let notes = |words| host.json(&format!("fleet:{url} {words}"))["notes"].to_string();
    assert!(
        notes("").contains("are exact, ")
            && notes("--until=start+30s").contains("exact only over whole")
    );
    // The waits have a budget of their own, and leave that of the samples alone.
    let report = host.json(&format!("fleet:{url}"));
    assert!(
        (700..1100).contains(&report["thinned"]["kept"].as_u64().unwrap()),
        "{}",
        report["thinned"]
    );
    assert!(
        report["notes"].to_string().contains("thinned to stay under opship's --rows-per-minute")
    );
}

#[test]
fn command_lines_leave_only_on_request() {
    let servers = need!(servers(Layout::shards(1)));
    let mut recording = Recording::by_the_second(0);
    let demo = Binary::invented("/usr/bin/demo", &["main"]);
    recording.during(1, &running(7, &["demo", "--token=hunter2"])).add(&[demo.at("main")], 5);
    let (host, relay) = (Session::of([recording]), Relay::start());
    let url = relay.url.clone();
    for (flags, row) in
        [("", "7 /usr/bin/demo=5"), ("--again --command-lines", "7 demo --token=hunter2=5")]
    {
        let mut has_left = false;
        relay.serve(
            || host.ship(&url, flags),
            |request| {
                has_left |= String::from_utf8_lossy(&request.content()).contains("hunter2");
                request.forward(servers.port(0));
            },
        );
        let words = format!("--by=process fleet:{}", servers.url(0));
        assert_eq!((has_left, &*host.rows(&words)), (!flags.is_empty(), row));
        assert_eq!(
            host.json(&words)["notes"].to_string().contains("--command-lines"),
            flags.is_empty()
        );
    }
}

#[test]
fn symbols_go_once_for_the_fleet_and_again_only_as_they_get_better() {
    let servers = need!(servers(Layout::shards(2)));
    let (relay, hosts) = (Relay::start(), [host("web1", 0..10), host("web2", 0..10)]);
    let url = relay.url.clone();
    let bytes_of_symbols = |host: &Session, shard| {
        let mut bytes = 0;
        relay.serve(
            || host.ship(&url, ""),
            |request| {
                bytes += if request.inserts("symbol_chunks") { request.content().len() } else { 0 };
                request.forward(servers.port(shard));
            },
        );
        bytes
    };
    assert!(bytes_of_symbols(&hosts[0], 0) > 0);
    assert_eq!(bytes_of_symbols(&hosts[1], 1), 0);

    // The table of a binary that is not sampled again gains names, and then grows as a JIT's does.
    let store = SessionDir::new(hosts[1].path()).current();
    let key = Binary::invented("/lib/libmix.so", &["stir"]).image.key;
    let names = Vec::from_iter((0..20_000).map(|index| {
        format!("better_{index}_{:x}", 0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(index))
    }));
    let table =
        Binary::invented("", &Vec::from_iter(names.iter().map(String::as_str))).table.unwrap();
    let mut writer = libstore::Writer::open(&store, libstore::Retention::default()).unwrap();
    writer.save_symbols(&key, 2, &table).unwrap();
    assert!(bytes_of_symbols(&hosts[1], 1) > table.len() && table.len() > 100_000);
    let rows = hosts[0].rows(&format!("-l fleet:{} *libmix*", servers.url(0)));
    assert_eq!(rows, format!("{}=360 {}=60", names[0], names[64]));
    (0..2).for_each(|shard| drop(servers.sql(shard, "TRUNCATE TABLE oprofile.symbol_chunks")));
    let report = || hosts[0].run(&format!("opreport -l fleet:{}", servers.url(0)));
    assert!(report().stderr.contains("`opship --again`"));
    hosts[1].ship(&servers.url(1), "--again");
    assert!(report().stdout.contains(&names[0]) && !report().stderr.contains("--again"));
    assert!(writer.extend_symbols(&key, 2, 3, b"more").unwrap());
    assert!((1..20_000).contains(&bytes_of_symbols(&hosts[1], 1)));
    assert_eq!(SavedSymbols::of(&store).rank(&key), Some(3));
}
