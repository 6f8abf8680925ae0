//! `opship --otlp`, whose requests OpenTelemetry's own decoder reads.

use std::fs;

use harness::{need, run};

use super::relay::Relay;
use super::{host, slice};
use crate::exports::{items, otlp};
use crate::replay::Session;
use crate::runtimes;
use crate::waits::with_waits;

/// Gives the requests that were answered with the `statuses`, and after those with 200.
fn requests(
    relay: &Relay,
    host: &Session,
    flags: &str,
    statuses: &[u16],
) -> (harness::Outcome, Vec<Vec<u8>>) {
    let (mut command, mut bodies) = (host.command("opship"), Vec::new());
    command.args(["--once", "--otlp", &relay.url]).args(flags.split_whitespace());
    command.env("OPROFILE_FLEET_TOKEN", "t0ken");
    let outcome = relay.serve(
        || run(&mut command),
        |request| {
            for part in ["POST /v1development/profiles ", "application/x-protobuf", "Bearer t0ken"]
            {
                assert!(request.head.contains(part), "{}", request.head);
            }
            bodies.push(request.content());
            request.answer(statuses.get(bodies.len() - 1).copied().unwrap_or(200), b"");
        },
    );
    (outcome, bodies)
}

#[test]
fn a_request_has_what_the_export_of_its_minute_has_with_the_hosts_labels() {
    let python = need!(otlp::decoder());
    let (relay, host) =
        (Relay::start(), Session::of([runtimes::host(true), with_waits(slice("alpha", 60), 3)]));
    let flags = "--all-samples --host=web1 --label=service=shop --label=version=7 --label=rack=b";
    let (outcome, bodies) = requests(&relay, &host, flags, &[]);
    outcome.success();
    let decode = |body: &Vec<u8>| {
        fs::write(host.path().join("profile.otlp"), body).unwrap();
        otlp::decode_file(&python, &host)
    };
    let [first, second, waits] = [0, 1, 2].map(|number| decode(&bodies[number]));
    let exported = |flags| otlp::stacks_by_event(&otlp::decode(&python, &host, flags));
    assert_eq!(otlp::stacks_by_event(&first), exported("--values=events --until=start+60s"));
    assert_eq!(otlp::stacks_by_event(&second), exported("--values=events --since=start+60s"));
    assert_eq!((otlp::stacks_by_event(&waits), bodies.len()), (exported("--waits"), 3));
    for resource in items(&waits["resourceProfiles"]) {
        let attributes = otlp::resource_attributes(resource);
        let values = ["host.name", "service.name", "service.version", "rack"]
            .map(|key| attributes[key].clone());
        assert_eq!(values, ["web1", "shop", "7", "b"]);
        assert!(attributes.get("process.command_args").is_none());
    }
    assert!(requests(&relay, &host, flags, &[]).1.is_empty());
    let (_, bodies) = requests(&relay, &host, "--command-lines", &[]);
    assert!(decode(&bodies[2]).to_string().contains("--port=1"));
}

#[test]
fn what_a_collector_may_yet_take_is_sent_again_and_nothing_else_is() {
    let (relay, host) = (Relay::start(), host("web1", 0..180));
    let (outcome, bodies) = requests(&relay, &host, "", &[503, 200, 400, 404]);
    let outcome = outcome.refused("status 404");
    assert!(
        outcome.stderr.contains("03:01:00Z to 2024-03-01T03:02:00Z are left out"),
        "{outcome:?}"
    );
    assert!(bodies.len() == 4 && bodies[0] == bodies[1] && bodies[1] != bodies[2]);
    let (outcome, later) = requests(&relay, &host, "", &[]);
    assert_eq!((outcome.status, &later[..]), (Some(0), &bodies[3..]));
}
