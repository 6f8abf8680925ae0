//! Go's stacks, by its own tables. Go 1.21 changed how the runtime leaves a goroutine's stack, so
//! the tests run the distribution's Go and the newer one in `GO`.
#![cfg(target_arch = "x86_64")]

use std::path::{Path, PathBuf};

use harness::{Missing, need, program, run};

use crate::folded::{Stacks, is_whole};
use crate::session::{Session, source};

const FROM_MAIN: &str = "runtime.goexit;runtime.main;main.main;main.repeat";

fn compilers() -> Result<[PathBuf; 2], Missing> {
    let newer = std::env::var_os("GO").ok_or(Missing::Prerequisite("a newer Go in GO".into()));
    Ok([program("go")?, newer?.into()])
}

/// Stripped, so that nothing but Go's own table can serve.
fn build(session: &Session, go: &Path, uses_c: bool) {
    let mut go = session.command(go);
    go.env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"))
        .envs([("CGO_ENABLED", if uses_c { "1" } else { "0" }), ("CC", "cc")])
        .current_dir(source("goroutines"))
        .args(["build", "-buildvcs=false", if uses_c { "-ldflags=-w" } else { "-ldflags=-s -w" }]);
    run(go.arg("-o").arg(session.path("goroutines"))).success();
}

#[test]
fn known_stacks_are_whole_past_frameless_leaves_deep_frames_and_switches() {
    for go in need!(compilers()) {
        let session = need!(Session::as_root());
        build(&session, &go, false);
        let stacks =
            Stacks::by_operf(&session, &[], &["./goroutines", "leaf", "deep", "clock", "collect"]);
        stacks.assert_path(&format!("{FROM_MAIN};main.framed;main.frameless"));
        let deepest = format!(";{FROM_MAIN};main.deep;{}", "main.descend;".repeat(40));
        let descents = stacks.through("main.descend");
        descents.assert_share(95, 100, |stack| stack.ends_with(&deepest));
        stacks.through("time.now").assert_share(99, 50, |stack| {
            stack.contains(&format!(";{FROM_MAIN};main.clock;time.Now;time.now;"))
        });
        stacks.through("runtime.gcBgMarkWorker.func2").assert_share(99, 50, |stack| {
            stack.contains(";runtime.goexit;")
                && stack.contains(";runtime.gcBgMarkWorker;runtime.systemstack;")
        });
        let inlined = Stacks::stored(&session, &["-g"]).through("main.frameless");
        inlined.assert_share(99, 50, |stack| stack.contains("main.inlined"));
    }
}

#[test]
fn by_frame_pointers_a_frameless_leaf_keeps_its_caller_too() {
    let session = need!(Session::as_root());
    build(&session, &need!(program("go")), false);
    let stacks = Stacks::by_operf(&session, &["--unwind=fp"], &["./goroutines", "leaf"]);
    let in_leaf = stacks.count(|stack| stack.ends_with(";main.frameless;"));
    let path = format!(";{FROM_MAIN};main.framed;main.frameless;");
    assert!(
        in_leaf > 100 && stacks.count(|stack| stack.ends_with(&path)) == in_leaf,
        "{stacks:#?}"
    );
}

#[test]
fn c_that_keeps_frame_pointers_shows_under_the_goroutine_that_called_it() {
    let session = need!(Session::as_root());
    build(&session, &need!(compilers())[1], true);
    let stacks = Stacks::by_operf(&session, &[], &["./goroutines", "cgo"]).through("in_c");
    stacks.assert_nearly_all(|stack| {
        is_whole(stack)
            && stack.contains(";main.repeat;main.callC;")
            && stack.contains(";runtime.cgocall;")
    });
}

#[test]
fn the_stacks_of_a_server_under_load_are_whole() {
    for go in need!(compilers()) {
        let session = need!(Session::as_root());
        build(&session, &go, false);
        Stacks::by_operf(&session, &[], &["./goroutines", "serve"]).assert_nearly_all(is_whole);
    }
}

#[test]
fn a_signal_handler_is_marked_as_cut_from_its_goroutine() {
    for go in need!(compilers()) {
        let session = need!(Session::as_root());
        build(&session, &go, false);
        let command = ["./goroutines", "fault", "fault"];
        let stacks = Stacks::by_operf(&session, &["--event=CPU_CLOCK:200000:0:0:1"], &command);
        let handlers = stacks.through("runtime.sigtramp");
        handlers.assert_share(100, 20, |stack| stack.contains("[truncated];runtime.sigtramp;"));
    }
}
