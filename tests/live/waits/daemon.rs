//! The waits of the whole system: those that outlast slices, and what they may cost.

use harness::{need, wait_until};
use serde_json::Value;

use super::rows::{Rows, assert_within};
use super::{Account, session};
use crate::session::Session;

/// Returns once a report covers so many seconds, and gives it.
fn after(session: &Session, seconds: u64, arguments: &[&str]) -> Rows {
    let mut rows = None;
    wait_until("enough is recorded", || {
        std::thread::sleep(std::time::Duration::from_millis(400));
        session.opcontrol(&["--dump"]).success();
        rows.insert(Rows::of(session, arguments)).recorded > seconds * 1_000_000_000
    });
    rows.unwrap()
}

#[test]
fn a_thread_that_hung_before_the_start_is_in_every_second() {
    let session = need!(session());
    let held = session.hold("HOLD=1 exec ./waits hang crowd");
    let pid = format!("pid:{}", held.0.id());
    // Samples need no stacks for that.
    session.start(&["--waits", "--event=CPU_CLOCK:97hz"]);
    let rows = after(&session, 4, &["--waits", &pid]);
    assert_within(2, rows.at("lock", "hang"), rows.recorded, &rows);
    // There are more of these than are read at once.
    assert_within(2, rows.at("other", "doze"), 1000 * rows.recorded, &rows);

    let steps = ["--waits", "comm:hang", &pid, "--step=1s", "--format=json"];
    let steps: Value = serde_json::from_str(&session.opreport(&steps).success().stdout).unwrap();
    for step in steps["rows"].as_array().unwrap() {
        assert_eq!(step["periods"][0], step["recorded_ns"], "{steps:#}");
    }
    let folded = session.opreport(&["--waits", "--format=folded", "comm:hang", &pid]).success();
    let [stack] = Vec::from_iter(folded.stdout.lines())[..] else { panic!("{folded:?}") };
    assert!(stack.contains(";run_case;hang;") && !stack.contains("[truncated]"), "{stack}");

    // When it ends, only the rest is added.
    held.release();
    let whole = after(&session, 0, &["--waits", &pid]);
    assert!(whole.at("lock", "hang") <= whole.recorded, "{whole:#?}");
}

#[test]
fn reports_that_do_not_ask_have_no_waits() {
    let session = need!(session());
    session.start(&["--waits", "--callgraph=64"]);
    let printed = session.shell("./waits mutex mixed").stdout;
    session.opcontrol(&["--stop"]).success();
    let app = format!("app:{}", session.image("waits"));
    let rows = Rows::of(&session, &["--waits", &app]);
    assert_within(5, rows.at("lock", "mutex"), Account::of(&printed, "mutex").blocked, &rows);

    let report: Value =
        serde_json::from_str(&session.opreport(&["--format=json"]).success().stdout).unwrap();
    assert_eq!(report["events"].as_array().unwrap().len(), 1, "{report:#}");
    let figure = |name: &str| report["completeness"][name].as_u64().unwrap();
    assert_eq!(figure("taken"), figure("samples") + figure("lost"));
    assert_eq!(session.status()["settings"]["waits"], true);

    session.opcontrol(&["--reset"]).success();
    session.start(&["--waits=false"]);
    session.opcontrol(&["--dump"]).success();
    session.opreport(&["--waits"]).refused("opcontrol --waits");
}

/// The budget for short waits is 25 stacks a second for each CPU, after a first burst.
#[test]
fn stacks_stay_within_their_budget_and_weigh_more() {
    let session = need!(session());
    session.start(&["--waits", "--event=CPU_CLOCK:97hz", "--callgraph=64", "--separate=thread"]);
    let printed = session.shell("./waits swarm rally").stdout;
    session.opcontrol(&["--stop"]).success();
    let app = format!("app:{}", session.image("waits"));

    let report = session.opreport(&["--idle", "--format=json", "--merge=tgid", &app]).success();
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    let rows = Rows::of(&session, &["--idle", "--merge=tgid", &app]);
    let cpus = report["hosts"][0]["cpus"].as_u64().unwrap();
    // A stack may have a row for its blocked time and one for its queued time.
    let most = 2 * cpus * (384 + 25 * rows.recorded.div_ceil(1_000_000_000));
    let stored = report["completeness"]["samples"].as_u64().unwrap();
    assert!(stored < most, "{stored} rows for some 500,000 switches, and not under {most}");

    // Beside other tests' storms this rests on a dozen stacks. `known` has the same with thousands.
    let expected = 200 * Account::of(&printed, "main").life;
    let found = rows.sum(|row| row.function == "fidget");
    assert!((expected / 4..expected * 4).contains(&found), "{expected}: {rows:#?}");
}

#[test]
fn a_storm_of_brief_processes_leaves_others_their_detail() {
    let session = need!(session());
    session.start(&["--waits", "--event=CPU_CLOCK:97hz"]);
    let printed =
        session.shell("./waits brood brood brood >/dev/null & sleep 1; ./waits reader; wait");
    session.opcontrol(&["--stop"]).success();
    let rows = Rows::of(&session, &["--waits", &format!("app:{}", session.image("waits"))]);
    let read = rows.sum(|row| row.kind == "pipe");
    assert_within(5, read, Account::of(&printed.stdout, "reader").blocked, &rows);
}

#[test]
fn without_bpf_the_daemon_samples_on_and_says_what_is_missing() {
    let session = need!(Session::as_root());
    session.start_as(true, &["--waits"]);
    assert!(session.log().contains("waits are not recorded"), "{}", session.log());
    let status = session.opcontrol(&["--status"]).success().stdout;
    assert!(status.contains("Waits: on, but not recorded: BPF needs"), "{status}");
    assert!(session.status()["waits_missing"].is_string());
    session.opcontrol(&["--dump"]).success();
    session.opreport(&["--waits"]).refused("waits are not recorded: BPF needs");
    assert!(!session.opreport(&[]).stderr.contains("waits"));
}
