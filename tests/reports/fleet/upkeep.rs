//! `--init` and `--maintain`: clusters, the schema's version, roll-ups and retention.

use harness::{ClickHouse, Layout, need, run, wait_until};
use libstore::{ALL_TIME, Retention, SECOND, SessionDir, SliceIds, Snapshot, Ticks, Writer};

use super::equality::Twins;
use super::relay::Relay;
use super::{host, servers, slice, this_hour};
use crate::replay::{Binary, Recording, Session};

#[test]
fn several_servers_must_be_a_cluster_whose_every_shard_has_the_tables() {
    let servers = need!(ClickHouse::start(Layout::shards(2)));
    let (first, all, host) = (servers.url(0), servers.urls(), host("web1", 0..10));
    let opship = |url: &str, flags| run(&mut host.opship(url, flags));
    opship(&all, "--init").refused("--init --cluster=NAME");
    opship(&first, "--init --cluster=other").refused("is no member of a cluster other");
    opship(&first, "--init --cluster=a'b").refused("only letters");
    opship(&first, "--init").success();
    host.ship(&first, "");
    host.run(&format!("opreport fleet:{all}")).refused("a report would miss all but one");

    // A server by itself grows into a cluster.
    assert!(opship(&first, "--init --cluster=fleet").success().stdout.contains("still lack them"));
    assert_eq!(host.run(&format!("opreport fleet:{first}")).refused("opship --init").stdout, "");
    assert!(
        !opship(&all, "--init --cluster=fleet --retention=90d").success().stdout.contains("lack")
    );
    assert!(opship(&all, "--init").success().stdout.contains("after 90d"));
    assert_eq!(host.by_host(&servers.url(1), ""), "web1=1000");
    opship(&first, "--maintain").refused("reach 1 of 2");

    servers.sql(0, "INSERT INTO oprofile.about (version) VALUES (2)");
    for flags in ["--init", "--once", "--maintain"] {
        opship(&first, flags).refused("schema version 2");
    }
    host.run(&format!("opreport fleet:{first}")).refused("upgrade oprofile-rs");
}

#[test]
fn rollups_give_the_same_answers_and_give_way_when_a_host_is_late() {
    let servers = need!(servers(Layout::shards(2)));
    // As a daemon's do, its slices end a little after they are due.
    let overhanging = |name| {
        Session::of((0..14).map(|number| {
            let mut recording = slice(name, number * 300 + 290);
            (recording.slice.end, recording.time) =
                (recording.slice.end + SECOND / 5, recording.slice.end);
            recording.add(&[Binary::invented("/opt/late", &["last"]).at("last")], 9);
            recording
        }))
    };
    let hosts = [overhanging("web1"), overhanging("web2")];
    let twins = Twins::of(&hosts, &[servers.url(0), servers.url(1)]);
    hosts[0].ship_whole(&servers.url(1), "--again");
    let maintain = || run(&mut twins.reader.opship(&servers.urls(), "--maintain")).success().stdout;
    assert!(maintain().starts_with("Roll-ups made: 9."));
    assert!(maintain().starts_with("Roll-ups made: 0."));
    let views = [
        "-l",
        "--by=app --format=json",
        "-l *libmix*",
        "--step=10m",
        "--step=1h",
        "--step=5m",
        "-l --since=start+301s --until=end-3s",
    ];
    assert_eq!(twins.assert_equal(views.map(|view| format!("opreport {view}"))), views.len());

    let relay = Relay::start();
    let (reader, url) = (&twins.reader, relay.url.clone());
    let total_and_reads_of_samples = || {
        let mut reads = 0;
        let report = relay.serve(
            || reader.json(&format!("-l fleet:{url}")),
            |request| {
                reads += usize::from(request.head.contains(".samples_all"));
                request.forward(servers.port(0));
            },
        );
        (report["completeness"]["samples"].as_u64().unwrap(), reads > 0)
    };
    assert_eq!(total_and_reads_of_samples(), (28 * 1009, false));
    host("web3", 700..710).ship(&servers.url(0), "--label=tier=late");
    assert_eq!(total_and_reads_of_samples(), (28 * 1009 + 1000, true));
    assert!(maintain().starts_with("Roll-ups made: 2."));
    assert_eq!(total_and_reads_of_samples(), (28 * 1009 + 1000, false));
    assert_eq!(
        reader.rows(&format!("--by=label:tier fleet:{} label:tier=late", servers.url(0))),
        "late=1000"
    );

    // One that has lost rows is passed over, and made again.
    (0..2).for_each(|shard| drop(servers.sql(shard, "TRUNCATE TABLE oprofile.rolled_samples")));
    assert_eq!(total_and_reads_of_samples(), (28 * 1009 + 1000, true));
    assert!(maintain().starts_with("Roll-ups made: 9."));
}

#[test]
fn a_slice_of_hours_takes_the_place_of_rolled_up_minutes() {
    let servers = need!(servers(Layout::shards(1)));
    let (url, host) = (servers.url(0), host("web1", 570..630));
    let maintain = || run(&mut host.opship(&url, "--maintain")).success();
    host.ship(&url, "");
    super::host("web2", 0..1200).ship(&url, "");
    maintain();

    // As thinning leaves it: those slices and later ones, as one.
    let store = SessionDir::new(host.path()).current();
    let snapshot = Snapshot::open(&store, ALL_TIME).unwrap();
    let series = snapshot.slices_with_details().next().unwrap().1.ids[0].series;
    let mut merged = slice("web1", 570).into_slice();
    (merged.end, merged.details.ticks) = (merged.start + 7200 * SECOND, Ticks::NONE);
    merged.details.ids = vec![SliceIds::new(series, 0..720)];
    merged
        .samples
        .iter_mut()
        .for_each(|row| (row.tick, row.sample.count) = (0, row.sample.count * 720));
    SessionDir::new(host.path()).lock().unwrap().reset().unwrap();
    Writer::open(&store, Retention::default()).unwrap().append_detailed(merged).unwrap();
    host.ship(&url, "--all-samples");
    for _ in 0..2 {
        for (words, samples) in
            [("", 840_000), ("--since=start+600s", 780_000), ("--since=start+1h", 720_000)]
        {
            assert_eq!(
                host.json(&format!("fleet:{url} {words}"))["completeness"]["samples"],
                samples
            );
        }
        maintain();
    }
}

#[test]
fn old_samples_go_and_so_do_the_symbols_that_only_they_used() {
    let servers = need!(servers(Layout::shards(2)));
    let (urls, now) = (servers.urls(), this_hour());
    let mut retired = Recording::at(now - 5 * 86_400);
    retired.add(&[Binary::invented("/opt/retired", &["main"]).at("main")], 7);
    let host = Session::of([retired, slice("web1", now - 4 * 86_400), slice("web1", now)]);
    host.ship(&servers.url(1), "");
    let count =
        |table| servers.sql(0, &format!("SELECT uniqExact(image) FROM oprofile.{table}_all"));
    servers.sql(1, "ALTER TABLE oprofile.symbol_tables UPDATE bucket = 1 WHERE 1");
    wait_until("the tables are old", || {
        servers.sql(1, "SELECT max(bucket) FROM oprofile.symbol_tables") == "1"
    });
    assert_eq!([count("symbol_tables"), count("symbol_chunks")], ["5", "5"]);

    run(&mut host.opship(&urls, "--init --retention=2d")).success();
    let said = run(&mut host.opship(&urls, "--maintain")).success().stdout;
    assert!(said.contains("Days removed: 2. Symbol tables removed: 1."), "{said}");
    wait_until("the symbols are gone", || {
        [count("symbol_tables"), count("symbol_chunks")] == ["4", "4"]
    });
    assert!(host.rows(&format!("-l fleet:{urls}")).starts_with("heavy=500 "));
    assert!(host.ship(&servers.url(1), "").stdout.starts_with("Nothing was left"));
}
