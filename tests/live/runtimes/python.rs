//! The ways in which Python code runs, and its lines.

use harness::need;

use super::builds::{command, frames, line_of, passes, pythons};
use crate::folded::{Stacks, is_whole};

const SHAPES: &str = "python/shapes.py";

#[test]
fn python_and_native_frames_are_in_their_true_order() {
    for build in need!(pythons()) {
        let session = build.session_with(SHAPES);
        let stacks = Stacks::by_operf(&session, &[], &[build.program(), "shapes.py", "shapes"]);
        let constructor = if build.version >= 11 { "Größe.__init__ (" } else { "__init__ (" };
        for (through, path) in [
            ("generator (", &["<module> (", "shapes (", "generator (", "spin ("][..]),
            ("inner (", &["shapes (", "run (", "outer (", "inner (", "spin ("]),
            (constructor, &["shapes (", constructor, "spin ("]),
            ("𐐀key (", &["shapes (", "sort (", "_PyEval_EvalFrameDefault", "𐐀key (", "spin ("]),
            ("in_thread (", &["in_thread (", "spin ("]),
            ("in_child (", &["_start", "<module> (", "shapes (", "in_child (", "spin ("]),
            ("deflate", &["shapes (", "压缩 (", "_PyEval_EvalFrameDefault", "deflate"]),
        ] {
            let own = |stack: &str| {
                frames(stack).any(|it| {
                    it.starts_with(through)
                        && !it.contains("asyncio")
                        && (!it.contains(".py") || it.contains("shapes.py"))
                })
            };
            stacks
                .such_that(own)
                .assert_share(95, 100, |stack| is_whole(stack) && passes(stack, path));
        }
        let deep = stacks.through("deep (shapes.py)");
        deep.assert_share(95, 100, |stack| {
            !is_whole(stack) && passes(stack, &["deep (", "spin ("])
        });

        let line = line_of(SHAPES, "zlib.compress");
        let with_lines = Stacks::stored(&session, &["-g"]);
        let in_zlib = with_lines.such_that(|stack| passes(stack, &["deflate"]));
        in_zlib
            .assert_share(95, 100, |stack| stack.contains(&format!(";压缩 (shapes.py:{line});")));
    }
}

#[test]
fn code_that_an_exception_resumed_has_its_frames() {
    for build in need!(pythons()) {
        let session = build.session_with(SHAPES);
        let stacks = Stacks::by_operf(&session, &[], &[build.program(), "shapes.py", "throw"]);
        // 3.8 leaves the delegating generator out of its own chain, and 3.9 all beyond that.
        let (path, whole) = match build.version {
            8 => (&["throw (", "catcher (", "spin ("][..], true),
            9 => (&["delegator (", "catcher (", "spin ("][..], false),
            _ => (&["<module> (", "throw (", "delegator (", "catcher (", "spin ("][..], true),
        };
        let right = stacks.count(|stack| passes(stack, path) && is_whole(stack) == whole);
        assert!(right > 100, "{stacks:?}");
    }
}

#[test]
fn a_subinterpreter_is_under_its_caller() {
    for build in need!(pythons()).into_iter().filter(|build| build.version >= 14) {
        let session = build.session_with(SHAPES);
        let line = [build.program(), "shapes.py", "in_subinterpreter"];
        let guest = Stacks::by_operf(&session, &[], &line).such_that(|it| passes(it, &["guest ("]));
        guest.assert_share(99, 50, |stack| passes(stack, &["in_subinterpreter (", "guest ("]));
    }
}

#[test]
fn a_line_is_the_one_that_python_gives() {
    for build in need!(pythons()) {
        let session = build.session_with("python/lines.py");
        Stacks::by_operf(&session, &[], &[build.program(), "lines.py"]);
        let stacks = Stacks::stored(&session, &["-g"]);
        let judged = stacks.such_that(|stack| {
            command(stack).parse::<u32>().is_ok() && passes(stack, &["scattered ("])
        });
        judged.assert_share(100, 400, |stack| {
            stack.contains(&format!(";scattered (scattered.py:{});", command(stack)))
        });
    }
}

#[test]
fn a_page_fault_has_its_line() {
    for build in need!(pythons()) {
        let session = build.session_with(SHAPES);
        let flags = ["--event=PAGE_FAULTS:1000hz"];
        Stacks::by_operf(&session, &flags, &[build.program(), "shapes.py", "faults"]);
        let leaf = format!(";touch (shapes.py:{});", line_of(SHAPES, "pages[at] = 1"));
        let stacks = Stacks::stored(&session, &["-g", "--frames=runtime"]);
        stacks.assert_share(90, 300, |stack| stack.ends_with(&leaf));
    }
}

#[test]
fn a_trampoline_does_not_show_its_function_twice() {
    for build in need!(pythons()).into_iter().filter(|build| build.version >= 12) {
        let session = build.session_with(SHAPES);
        let line = ["sh", "-c", "echo $$ >pid; exec $0 -X perf shapes.py faults", build.program()];
        // Where page faults are slow, only a twentieth of its time is in user mode.
        let stacks = Stacks::by_operf(&session, &["--event=CPU_CLOCK:250007:0:0:1"], &line);
        session.shell("rm /tmp/perf-$(cat pid).map");
        let in_touch =
            stacks.such_that(|stack| stack.contains("touch:") || stack.contains("touch ("));
        in_touch.assert_share(100, 100, |stack| {
            frames(stack)
                .filter(|it| it.starts_with("py::touch:") || it.starts_with("touch ("))
                .count()
                == 1
        });
        assert!(stacks.count(|stack| passes(stack, &["py::faults:", "py::touch:"])) > 100);
        let functions = Stacks::stored(&session, &["--frames=runtime"]);
        assert!(functions.count(|stack| passes(stack, &["faults (", "touch ("])) > 100);
    }
}

#[test]
fn a_recorder_in_a_pid_namespace_has_python_frames() {
    let build = need!(pythons()).remove(0);
    let session = build.session_with(SHAPES);
    let operf = env!("CARGO_BIN_EXE_operf");
    session.shell(&format!(
        "unshare --pid --fork --mount-proc {operf} -g --event=CPU_CLOCK:1003009 \
         --session-dir session {} shapes.py faults",
        build.program()
    ));
    assert!(Stacks::stored(&session, &[]).count(|it| passes(it, &["faults (", "touch ("])) > 500);
}

#[test]
fn functions_of_one_name_and_file_go_by_their_first_lines() {
    const LAMBDAS: &str = "light = lambda: sum(range(10**6))
heavy = lambda: sum(
    range(3 * 10**6))
for _ in range(20): light(), heavy()";
    for build in need!(pythons()) {
        let session = build.session_with(SHAPES);
        Stacks::by_operf(&session, &[], &[build.program(), "-c", LAMBDAS]);
        let stacks = Stacks::stored(&session, &["--frames=runtime"]);
        let [light, heavy] = [1, 2]
            .map(|line| stacks.through(&format!("<lambda>:{line} (<string>)")).count(|_| true));
        assert!(light > 20 && (2 * light..5 * light).contains(&heavy), "{stacks:?}");
    }
}
