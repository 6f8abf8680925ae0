//! HTTPS, credentials, the settings, and servers that are none of ours.

use std::fs;

use harness::{Layout, Outcome, need, run};

use super::relay::Relay;
use super::{host, servers};

#[track_caller]
fn assert_discreet(outcome: Outcome) {
    assert!(!format!("{outcome:?}").contains("s3cret"), "{outcome:?}");
}

#[test]
fn https_with_a_private_ca_and_the_least_grants() {
    let servers = need!(servers(Layout { has_tls: true, ..Layout::shards(2) }));
    let (url, host) = (servers.secure_url(0), host("recorded", 0..10));
    let write = |name: &str, text: &str| fs::write(host.path().join(name), text).unwrap();
    host.run("opreport fleet:").refused("fleet.toml, which has none");
    host.run("opship --once").refused("names no server");
    assert_eq!(host.run("opship --has-url").status, Some(1));
    let settings = format!("to = \"{url}\"\nhost = \"web1\"\ncredentials-file = \"secret\"\n");
    let labels = "[labels]\nservice = \"shop\"\nversion = 7\n";
    write("fleet.toml", &format!("{settings}{labels}"));
    write("secret", "\u{feff}# For shipping.\r\nwriter:s3cret writer\r\n");
    host.run("opship --has-url").success();
    assert_discreet(host.run("opship --once").refused("as ca-file in fleet.toml"));

    write("fleet.toml", &format!("{settings}ca-file = {:?}\n{labels}", servers.ca_file()));
    assert_discreet(host.run("opship --once").success());
    write("secret", "reader:s3cret reader");
    assert_eq!(host.rows("fleet: --by=host label:service=shop label:version=7"), "web1=1000");
    assert!(host.output("opreport fleet: --format=folded").contains("demo;main;heavy "));
    assert_discreet(host.run("opship --again").refused("readonly"));
    for (secret, fault) in
        [("reader:s3cret wrong", "refuses the credentials"), ("s3cret", "USER:PASSWORD")]
    {
        write("secret", secret);
        assert_discreet(host.run("opreport fleet:").refused(fault));
    }
    let mut report = host.command("opreport");
    run(report
        .arg("fleet:")
        .env("OPROFILE_FLEET_USER", "reader")
        .env("OPROFILE_FLEET_PASSWORD", "s3cret reader"))
    .success();
}

#[test]
fn credentials_show_nowhere_and_go_to_no_other_server() {
    let (relay, host) = (Relay::start(), host("web1", 0..10));
    for line in [
        "opship --once --to=http://me:s3cret@127.0.0.1:1",
        "opship --once --otlp=http://127.0.0.1:1/?password=s3cret",
        "opreport fleet:http://me:s3cret@127.0.0.1:1",
    ] {
        assert_discreet(host.run(line).refused("OPROFILE_FLEET_PASSWORD"));
    }
    fs::write(host.path().join("secret"), "me:s3cret").unwrap();
    let url = relay.url.clone();
    let heads_for = |own_url: &str| {
        fs::write(
            host.path().join("fleet.toml"),
            format!("to = {own_url:?}\ncredentials-file = 'secret'"),
        )
        .unwrap();
        let mut heads = String::new();
        let outcome = relay.serve(
            || host.run(&format!("opreport fleet:{url}")),
            |request| {
                heads += &request.head;
                let password = if heads.contains("authorization") { "s3cret" } else { "" };
                request.answer(403, format!("\x1b[2J{password} is wrong in {heads}").as_bytes());
            },
        );
        assert!(!outcome.stderr.contains(['\x1b']) && !outcome.stderr.contains("bWU6czNjcmV0"));
        assert_discreet(outcome.refused("status 403"));
        heads
    };
    assert!(heads_for(&url).contains("authorization: Basic bWU6czNjcmV0"));
    assert!(!heads_for("http://127.0.0.1:1").contains("authorization"));
}

#[test]
fn a_reply_that_is_cut_or_foreign_is_an_error() {
    let servers = need!(servers(Layout::shards(1)));
    let (relay, host) = (Relay::start(), host("web1", 0..10));
    host.ship(&servers.url(0), "");
    let url = relay.url.clone();
    let report = || host.run(&format!("opreport --format=folded fleet:{url}"));
    relay
        .serve(report, |request| request.answer(200, b"<html>Welcome</html>"))
        .refused("is that its HTTP port?");

    let (mut requests, whole) =
        (0, relay.serve(report, |request| request.forward(servers.port(0))));
    relay.serve(report, |request| {
        requests += 1;
        request.forward(servers.port(0));
    });
    assert!(requests > 10 && whole.status == Some(0));
    for victim in 0..requests {
        let mut number = 0;
        let outcome = relay.serve(report, |request| {
            let reply = request.ask(servers.port(0));
            request.reply(&reply[..reply.len() - if number == victim { 8 } else { 0 }]);
            number += 1;
        });
        let is_said = outcome.stderr.contains("no answer from");
        assert!(is_said || outcome.stdout == whole.stdout, "{victim}: {outcome:?}");
    }
}

#[test]
fn a_fault_in_the_settings_is_put_at_its_line() {
    let host = host("web1", 0..10);
    for (text, fault) in [
        ("to = 'http://127.0.0.1:1'\npassword = 's3cret'", "line 2: password: unknown field"),
        ("to = 'http://127.0.0.1:1'\n[labels]\nversion = 1.10", "between quotes"),
        ("[labels]\nto = 'http://127.0.0.1:1'", "`to` is a setting, and goes above [labels]"),
        ("rows-per-minute = 0", "line 1: rows-per-minute: expected a whole number from 1"),
        ("to = 'http://127.0.0.1:1'\notlp = 'http://127.0.0.1:1'", "keep one"),
        ("to = 'http://127.0.0.1:1'\nca-file = 'fleet.toml'", "no certificate"),
    ] {
        fs::write(host.path().join("fleet.toml"), text).unwrap();
        assert_discreet(host.run("opship --once").refused(fault));
        host.run("opreport").success();
    }
}
