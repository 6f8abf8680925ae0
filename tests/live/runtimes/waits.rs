//! The frames of waits: of one that ends, and of one that began before the recording and goes on.

use harness::{need, wait_until};

use super::builds::{Build, javas, nodes, pythons};
use crate::session::Held;
use crate::waits::rows::{Rows, assert_within};

/// Gives the waits that were on record while the program was held, and holds its sleep against the
/// time that it printed. `stuck` has the kind and the function of each thread that is to hang.
fn check(build: &Build, program: &str, stuck: &[(&str, &str)], sleeper: &str) -> Rows {
    let session = build.session_with(program);
    let name = program.rsplit('/').next().unwrap().trim_end_matches(".java");
    let mut held: Held = session.hold(&format!("exec '{}' {name}", build.program()));
    let pid = format!("pid:{}", held.0.id());
    session.start(&["--waits", "--event=CPU_CLOCK:97hz", "--callgraph=128"]);
    let latest = || {
        session.opcontrol(&["--reset"]).success();
        session.opcontrol(&["--dump"]).success();
        Rows::of(&session, &["--idle", &pid])
    };
    // The first readings may come before the unwind rules.
    let mut rows = latest();
    wait_until("the stuck threads are named", || {
        rows = latest();
        println!("{rows:?}");
        stuck.iter().all(|(kind, function)| rows.at(kind, function) > 0)
    });

    let slept: u64 = held.prompt().parse().unwrap();
    // A runtime's frames are named from the memory of its process.
    session.opcontrol(&["--dump"]).success();
    held.release();
    let all = Rows::of(&session, &["--idle", &pid]);
    assert_within(5, all.sum(|row| row.function == sleeper), slept, &all);
    let stacks = session.opreport(&["--waits", "--format=folded", &pid]).success().stdout;
    let is_its = |line: &&str| line.contains(&format!(";{sleeper} ("));
    assert!(stacks.lines().filter(is_its).all(|line| !line.contains("[truncated]")), "{stacks}");
    rows
}

#[test]
fn python_waits_in_its_own_functions() {
    for python in need!(pythons()) {
        let rows = check(&python, "python/waits.py", &[("lock", "deadlock")], "doze");
        assert_eq!(rows.sum(|row| row.kind == "lock"), rows.at("lock", "deadlock"), "{rows:?}");
        assert!(rows.at("idle", "_worker") > 3 * rows.at("lock", "deadlock"), "{rows:?}");
    }
}

#[test]
fn java_waits_in_its_own_methods() {
    for java in need!(javas()) {
        let stuck = [("lock", "Waits.enter"), ("lock", "Waits.acquire"), ("pipe", "Waits.main")];
        let rows = check(&java, "java/Waits.java", &stuck, "Waits.doze");
        let others = rows.sum(|row| !["idle", "run-queue"].contains(&&*row.kind));
        assert!(rows.sum(|row| row.kind == "idle") > 2 * others, "{rows:?}");
    }
}

#[test]
fn javascript_waits_in_its_own_functions() {
    for node in need!(nodes()) {
        let rows = check(&node, "javascript/waits.js", &[("pipe", "listen")], "doze");
        assert_eq!(rows.sum(|row| row.kind == "condition"), 0, "{rows:?}");
    }
}
