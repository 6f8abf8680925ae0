//! Two functions that take turns at 3:1, in a process that is older than the daemon and has gone
//! before the report.

use harness::{need, run};

use super::builds::{Build, javas, nodes, pythons};
use crate::folded::{Stacks, is_whole};
use crate::session::Session;

/// The busy thread's stacks. `SCRIPT` in `command` stands for the build and its `arguments`.
fn record(build: &Build, session: &Session, command: &str, arguments: &str) -> Stacks {
    let script = command.replace("SCRIPT", &format!("{} {arguments} 2", build.program()));
    let held = session.hold(&script);
    session.start(&["--callgraph=128", "--cpu-buffer-size=1000"]);
    let selection = format!("cmdline:*{}*", session.path("").display());
    // On a loaded machine, the first stacks may not wait as long as their unwind rules take. So a
    // copy that is not selected runs first, and again after the dump: the end of a slice may drop
    // those rules for the ones of other tests' programs.
    let copy = format!("{} {} 0.2 </dev/null", build.program(), arguments.replace("$PWD", "."));
    session.shell(&copy);
    session.opcontrol(&["--dump"]).success();
    session.shell(&copy);
    held.release();
    session.opcontrol(&["--dump"]).success();
    Stacks::stored(session, &["comm:busy", &selection])
}

#[track_caller]
fn assert_turns(stacks: &Stacks, [main, heavy, light]: [&str; 3]) {
    stacks.assert_share(95, 1500, |stack| is_whole(stack) && stack.contains(&format!(";{main};")));
    let [heavy, light] = [heavy, light]
        .map(|function| stacks.count(|stack| stack.contains(&format!(";{main};{function};"))));
    assert!((2.4..3.75).contains(&(heavy as f64 / light as f64)), "{heavy}:{light}");
    assert!((heavy + light) * 10 > stacks.count(|_| true) * 9, "{heavy} and {light} in {stacks:?}");
}

/// The share of the samples that `opannotate --source` puts in a function of the program's.
fn annotated_share(session: &Session, begins: &str, ends: &str) -> f64 {
    let mut opannotate = session.command(env!("CARGO_BIN_EXE_opannotate"));
    opannotate.arg("--session-dir").arg(session.directory()).args(["--source", "--frames=runtime"]);
    let selection = format!("cmdline:*{}*", session.path("").display());
    let listing = run(opannotate.arg(selection)).success().stdout;
    let lines = listing.lines().skip_while(|line| !line.contains(begins));
    let lines = lines.take_while(|line| !line.contains(ends));
    let share = |line: &str| line.split(':').next()?.split_whitespace().nth(1)?.parse::<f64>().ok();
    lines.filter_map(share).sum()
}

fn python(command: &str) {
    for build in need!(pythons()) {
        let session = build.session_with("python/turns.py");
        let stacks = record(&build, &session, command, "$PWD/turns.py");
        let class = if build.version >= 11 { "Worker." } else { "" };
        let [heavy, light] = ["heavy", "light"].map(|name| format!("{class}{name} (turns.py)"));
        assert_turns(&stacks.of_runtime(), ["main (turns.py)", &heavy, &light]);
        assert!((60.0..85.0).contains(&annotated_share(&session, "def heavy", "def light")));
    }
}

fn java(command: &str) {
    for build in need!(javas()) {
        let session = build.session_with("java/Turns.java");
        let stacks = record(&build, &session, command, "-cp $PWD/ Turns");
        let frames = ["main", "heavy", "light"].map(|name| format!("Turns.{name} (Turns.java)"));
        assert_turns(&stacks, frames.each_ref().map(String::as_str));
        assert!((60.0..85.0).contains(&annotated_share(&session, "void heavy", "void light")));
    }
}

fn javascript(command: &str) {
    for build in need!(nodes()) {
        let session = build.session_with("javascript/turns.js");
        let stacks = record(&build, &session, command, "$PWD/turns.js");
        let frames = ["main", "heavy", "light"].map(|name| format!("{name} (turns.js)"));
        assert_turns(&stacks.of_runtime(), frames.each_ref().map(String::as_str));
        assert!((60.0..85.0).contains(&annotated_share(
            &session,
            "function heavy",
            "function light"
        )));
    }
}

const PLAIN: &str = "exec SCRIPT";
/// With PIDs, a `/proc` and a user of its own.
const CONTAINED: &str = "unshare --pid --fork --mount-proc --user --map-root-user SCRIPT";

#[test]
fn python_functions_have_their_shares() {
    python(PLAIN);
}

#[test]
fn java_methods_have_their_shares() {
    java(PLAIN);
}

#[test]
fn javascript_functions_have_their_shares() {
    javascript(PLAIN);
}

#[test]
fn so_they_have_in_containers() {
    python(CONTAINED);
    java(CONTAINED);
    javascript(CONTAINED);
}
