//! Labels, and what a report says of the hosts and shards that it lacks.

use harness::{Layout, need, run};
use serde_json::json;

use super::relay::Relay;
use super::{host, servers, slice};
use crate::replay::Session;

#[test]
fn labels_select_and_file_samples_and_tell_which_deploy() {
    let servers = need!(servers(Layout::shards(2)));
    let (url, reader) = (servers.urls(), Session::new());
    for (name, service, seconds) in [("web1", "shop", 30), ("web2", "shop", 20), ("db1", "db", 10)]
    {
        let host = host(name, 0..seconds);
        host.ship(&url, &format!("--label service={service} --label=version=1"));
        if service == "shop" {
            host.write("current", [slice(name, seconds)]);
            host.ship(&url, "--label=service=shop --label=version=2 --label=region=eu");
        }
    }
    let rows = |words: &str| reader.rows(&format!("fleet:{url} {words}"));
    assert_eq!(rows("--by=label:service"), "shop=7000 db=1000");
    assert_eq!(rows("--by=label:region"), "(no region)=6000 eu=2000");
    assert_eq!(rows("--by=label:version label:service=s*"), "1=5000 2=2000");
    assert_eq!(
        rows("--by=label:host label:service=db,none label:service=shop label:region="),
        "web1=3000 web2=2000 db1=1000"
    );
    assert_eq!(rows("--by=host label:version=2 label:host=web2"), "web2=1000");
    let change = reader.output(&format!(
        "opreport -l --absolute fleet:{url} {{ label:version=1 }} {{ label:version=2 }}"
    ));
    assert!(
        change.contains("Old: Hosts: 3 reported") && change.contains("New: Hosts: 2 reported"),
        "{change}"
    );
    assert!(change.contains("Hosts differ: these values are sums over 3 and over 2"), "{change}");

    reader
        .run(&format!("opreport fleet:{url} label:service=cart"))
        .refused("--by=label:KEY a label's values");
    reader.run(&format!("opreport fleet:{url} label:service")).refused("label:KEY=VALUE");
    reader.run(&format!("opreport fleet:{url} session:old")).refused("takes the place of");
    for words in ["label:service=shop", "--by=label:service"] {
        host("web1", 0..10).run(&format!("opreport {words}")).refused("add fleet:URL");
    }
    for (label, fault) in
        [("service", "KEY=VALUE"), ("pod=1", "by themselves"), ("a;b=1", "a label's key")]
    {
        run(reader.opship(&url, "--once --label").arg(label)).refused(fault);
    }
}

#[test]
fn no_name_or_selector_reaches_the_server_as_sql() {
    const TEXT: &str = "x'); DROP TABLE oprofile.spans -- \\ \"é` {a}";
    let servers = need!(servers(Layout::shards(1)));
    let (relay, host) = (Relay::start(), host("web1", 0..10));
    let (url, mut statements) = (relay.url.clone(), Vec::new());
    let work = || {
        run(host.opship(&url, "--once --host").args([TEXT, "--label", &format!("service={TEXT}")]))
            .success();
        let mut report = host.command("opreport");
        report.args(["--format=csv", "--by=label:service", &format!("fleet:{url}")]);
        report.args(
            ["host:", "label:service=", "comm:demo,", "image-exclude:"]
                .map(|tag| format!("{tag}{TEXT}")),
        );
        run(&mut report).success().stdout
    };
    let csv = relay.serve(work, |request| {
        let sql = if request.inserts("") { Vec::new() } else { request.content() };
        statements.push(request.head.clone() + &String::from_utf8_lossy(&sql));
        request.forward(servers.port(0));
    });
    assert_eq!(csv, format!("service,CPU_CLK_UNHALTED\n\"{}\",900\n", TEXT.replace('"', "\"\"")));
    assert!(
        statements.len() > 20
            && statements.iter().all(|sql| !sql.contains("DROP") && !sql.contains("demo"))
    );
}

#[test]
fn the_header_says_who_reported_went_silent_and_paused() {
    let servers = need!(servers(Layout::shards(1)));
    let (url, reader) = (servers.url(0), Session::new());
    let times =
        |name, seconds: &[i64]| Session::of(seconds.iter().map(|&second| slice(name, second)));
    host("steady", 0..600).ship(&url, "");
    host("dead", 0..100).ship(&url, "");
    times("paused", &[0, 10, 400, 590]).ship(&url, "");
    let hosts = |words: &str| {
        let report = reader.output(&format!("opreport fleet:{url} {words}"));
        Vec::from_iter(report.lines().filter(|line| line.starts_with("Hosts")))
            .join("\n")
            .replace("2024-03-01 ", "")
    };
    assert_eq!(
        hosts(""),
        "Hosts: 3 reported; 1 went silent\n\
         Hosts gone silent: dead since 03:01:40 UTC\n\
         Hosts with a gap: paused from 03:00:20 UTC to 03:06:40 UTC (6m 20s); paused from 03:06:50 UTC to 03:09:50 UTC (3m)"
    );
    assert_eq!(
        hosts("--since=start+300s --until=start+410s"),
        "Hosts: 2 reported; 1 went silent\n\
         Hosts gone silent: dead since 03:01:40 UTC\n\
         Hosts with a gap: paused from 03:05:00 UTC to 03:06:40 UTC (1m 40s)"
    );
    assert_eq!(hosts("host:steady"), "Hosts: 1 reported; none went silent");
    times("ahead", &[super::this_hour() + 86_400]).ship(&url, "");
    assert!(hosts("").starts_with("Hosts: 4 reported; 1 went silent"));
    let notes = |words| reader.run(&format!("opreport fleet:{url} {words}")).success().stderr;
    assert!(
        notes("").contains("ahead has samples from the future")
            && !notes("--until=now").contains("future")
    );
    let silent = json!([{ "host": "dead", "since": "2024-03-01T03:01:40Z" }]);
    assert_eq!(reader.json(&format!("fleet:{url}"))["fleet"]["silent"], silent);
    let folded = reader.run(&format!("opreport --format=folded fleet:{url}")).success();
    assert!(folded.stderr.contains("Hosts gone silent: dead") && !folded.stdout.contains("Hosts"));
}

#[test]
fn a_sample_of_the_hosts_is_said_to_be_one() {
    let servers = need!(servers(Layout::shards(1)));
    let (url, reader) = (servers.url(0), Session::new());
    (0..5)
        .for_each(|number| drop(host(&format!("web{number}"), 0..10).ship(&url, "--all-samples")));
    let report = |words: &str| reader.run(&format!("opreport fleet:{url} {words}")).success();
    let flame = report("--format=flamegraph sample-hosts:2");
    assert!(
        flame.stdout.contains("2 of 5 hosts, at random") && flame.stdout.contains("2000 samples")
    );
    assert!(flame.stderr.contains("only 2 of 5 hosts were sampled"), "{}", flame.stderr);
    assert!(
        report("--tree sample-hosts:2")
            .stdout
            .contains("5 reported, and the figures are those of 2")
    );

    // Reports go by the rows that uploads say they have, so these stand for 400,000 each.
    servers.sql(0, "ALTER TABLE oprofile.spans UPDATE row_count = 400000 WHERE 1");
    harness::wait_until("the rows are changed", || {
        servers.sql(0, "SELECT min(row_count) FROM oprofile.spans") == "400000"
    });
    assert!(report("--format=folded").stderr.contains("only 2 of 5 hosts"));
    for words in ["--format=folded sample-hosts:all", "--format=folded app:other", "-l"] {
        assert!(!report(words).stderr.contains("hosts were sampled"), "{words}");
    }
    let compared = format!("opreport --tree --absolute fleet:{url} {{ until:start+4s }} {{ }}");
    reader.run(&compared).refused("add sample-hosts:all");
    reader.output(&compared.replace("--tree", "--tree sample-hosts:all"));
}

#[test]
fn a_host_that_was_renamed_is_said_to_count_twice() {
    let servers = need!(servers(Layout::shards(1)));
    let (url, host) = (servers.url(0), host("web1", 0..10));
    host.ship(&url, "");
    host.ship(&url, "--host=web2");
    assert_eq!(host.by_host(&url, ""), "web1=1000 web2=1000");
    assert!(host.run(&format!("opreport fleet:{url}")).stderr.contains("they count twice"));
    assert!(!host.run(&format!("opreport fleet:{url} host:web2")).stderr.contains("count twice"));
}

#[test]
fn a_shard_that_is_down_is_an_error_even_for_a_user_who_would_skip_it() {
    let mut servers = need!(servers(Layout::shards(2)));
    let (url, hosts) = (servers.url(0), [host("web1", 0..10), host("web2", 0..20)]);
    hosts[0].ship(&url, "");
    hosts[1].ship(&servers.url(1), "");
    let report = |user: &str| {
        let mut command = hosts[0].command("opreport");
        command
            .env("OPROFILE_FLEET_USER", user)
            .env("OPROFILE_FLEET_PASSWORD", format!("s3cret {user}"));
        run(command.args(["--by=host", "--format=csv", &format!("fleet:{url}")]))
    };
    assert!(report("lax").success().stdout.ends_with("web2,2000\nweb1,1000\n"));
    servers.kill(1);
    for user in ["reader", "lax"] {
        assert_eq!(
            report(user).refused("is down, and any answer without it would be too small").stdout,
            ""
        );
    }
    report("lax_reader").refused("give its profile skip_unavailable_shards = 0");
    servers.restart(1);
    assert!(report("reader").success().stdout.ends_with("web2,2000\nweb1,1000\n"));
}

#[test]
fn replicas_stand_in_for_each_other() {
    let mut servers = need!(servers(Layout { replicas: 2, ..Layout::shards(1) }));
    let (urls, host) = (servers.urls(), host("web1", 0..20));
    host.ship(&servers.url(0), "");
    let count =
        |server, table| servers.sql(server, &format!("SELECT count() FROM oprofile.{table}"));
    for table in ["spans", "samples", "entries", "symbol_tables", "symbol_chunks"] {
        harness::wait_until("the replica has caught up", || count(1, table) == count(0, table));
    }
    servers.kill(0);
    host.write("current", [slice("web1", 20)]);
    assert!(host.ship(&urls, "").stdout.starts_with("Shipped 1000 samples"));
    assert!(host.rows(&format!("-l fleet:{urls}")).starts_with("heavy=1500 "));
}
