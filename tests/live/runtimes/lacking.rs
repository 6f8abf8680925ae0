//! Where a runtime's frames cannot be had, or are not wanted.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;

use harness::{Missing, compile_c, need, run};

use super::builds::{javas, passes, pythons};
use crate::folded::{Stacks, is_whole};
use crate::session::{CLOCK, NOBODY, Session};

#[test]
fn without_bpf_stacks_are_native_and_all_say_why() {
    let build = need!(pythons()).remove(0);
    let session = build.session_with("python/shapes.py");
    let line = [build.program(), "shapes.py", "faults"];
    let mut operf = session.command(env!("CARGO_BIN_EXE_operf"));
    operf.env("OPROFILE_OLD_KERNEL", "1").args(["-g", CLOCK, "--session-dir=session"]);
    run(operf.args(line)).success();
    let stacks = Stacks::stored(&session, &[]);
    assert_eq!(stacks.count(|stack| stack.contains(".py)")), 0);
    assert!(stacks.count(|stack| is_whole(stack) && passes(stack, &["_PyEval"])) > 500);

    let mut opcontrol = session.command(env!("CARGO_BIN_EXE_opcontrol"));
    let check = run(opcontrol.env("OPROFILE_OLD_KERNEL", "1").arg("--check")).stdout;
    let report = session.opreport(&["--format=folded"]).success().stderr;
    for text in [check, report] {
        assert!(text.contains("BPF needs Linux 5.6") && text.contains("python -X perf"), "{text}");
    }
    assert!(session.opcontrol(&["--check"]).stdout.contains("ok      runtimes"));
}

#[test]
fn java_needs_neither_bpf_nor_root() {
    let build = need!(javas()).remove(0);
    let is_allowed = libperf::kernel_setting("perf_event_paranoid").is_some_and(|level| level <= 2);
    need!(is_allowed.then_some(()).ok_or(Missing::Prerequisite("perf_event_paranoid <= 2".into())));
    let session = build.session_with("java/Turns.java");
    std::fs::copy(env!("CARGO_BIN_EXE_operf"), session.path("operf")).unwrap();
    chown(session.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
    let mut operf = session.command(session.path("operf"));
    operf.uid(NOBODY).gid(NOBODY).args(["-g", CLOCK, "--session-dir=session"]);
    run(operf.args([build.program(), "-cp", ".", "Turns", "2"])).success();
    let stacks = Stacks::stored(&session, &[]);
    assert!(
        stacks.count(|stack| passes(stack, &["Turns.main", "Turns.heavy"])) > 200,
        "{stacks:?}"
    );
}

#[test]
fn an_unknown_version_is_named_as_the_reason() {
    const FUTURE: &str = "
        const unsigned long Py_Version = 0x036300f0;
        char PyCode_Type[400] = {1};
        void PyEval_EvalCode(void) { for (volatile long i = 0; i < 1000000000; i++); }
        int main(void) { PyEval_EvalCode(); }";
    let session = need!(Session::as_root());
    // Not a name that suggests a runtime.
    compile_c(&session.path(""), "embedder", FUTURE, &["-rdynamic"]);
    let stacks = Stacks::by_operf(&session, &[], &["./embedder"]);
    stacks.assert_path("main;PyEval_EvalCode");
    let notes = session.opreport(&["--format=folded"]).success().stderr;
    assert!(notes.contains("Python 3.99 is not supported"), "{notes}");
}

#[test]
fn samples_that_the_bpf_program_costs_are_told_of_and_the_remedy_keeps_them() {
    const UPDATES: &str = "
        #include <linux/bpf.h>
        #include <sys/syscall.h>
        #include <time.h>
        #include <unistd.h>
        char key[512], value[4096];
        int main(void) {
            union bpf_attr map = {.map_type = BPF_MAP_TYPE_HASH, .key_size = sizeof key,
                                  .value_size = sizeof value, .max_entries = 4};
            union bpf_attr update = {.map_fd = syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof map),
                                     .key = (long)key, .value = (long)value};
            while (clock() < CLOCKS_PER_SEC)
                for (int i = 0; i < 100; i++)
                    syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof update);
        }";
    need!(pythons());
    for (runtimes, has_program) in [("--runtimes=all", true), ("--runtimes=jvm", false)] {
        let session = Session::new();
        compile_c(&session.path(""), "updates", UPDATES, &[]);
        session.start(&["--callgraph=8", "--stack-size=4K", runtimes]);
        session.shell("./updates");
        session.opcontrol(&["--dump"]).success();
        let in_map =
            Stacks::of(&session, "updates").count(|it| it.contains("htab_map_update_elem"));
        assert_eq!(in_map < 20, has_program, "{in_map}");
        let notes = session.opreport(&[]).success().stderr;
        assert_eq!(notes.contains("--runtimes=jvm or none keeps them"), has_program, "{notes}");
    }
}

#[test]
fn only_the_runtimes_that_were_chosen_have_frames() {
    let build = need!(pythons()).remove(0);
    let session = build.session_with("python/shapes.py");
    for (flag, has_frames) in [("--runtimes=jvm,v8", false), ("--runtimes=python", true)] {
        let stacks = Stacks::by_operf(&session, &[flag], &[build.program(), "shapes.py", "spin"]);
        assert_eq!(stacks.count(|stack| stack.contains("shapes.py")) > 0, has_frames, "{flag}");
    }
}
