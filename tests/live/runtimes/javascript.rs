//! The ways in which JavaScript runs, and its functions' lines.

use harness::need;

use super::builds::{line_of, nodes, passes};
use crate::folded::{Stacks, is_whole};

const SHAPES: &str = "javascript/shapes.js";

#[test]
fn javascript_and_native_frames_are_in_their_true_order() {
    for build in need!(nodes()) {
        let session = build.session_with(SHAPES);
        let stacks = Stacks::by_operf(&session, &[], &[build.program(), "shapes.js"]);
        let comparator = format!("(anonymous:{}) (", line_of(SHAPES, ".sort("));
        for (through, path) in [
            ("generator (", &["_start", "shapes (", "generator (", "spin ("][..]),
            ("Größe (", &["shapes (", "Größe (", "spin ("]),
            (&comparator, &["shapes (", "sort (", &comparator, "spin ("]),
            ("resumed (", &["resumed (", "spin ("]),
            ("inWorker (", &["start_thread", "inWorker (", "spin ("]),
            (
                "node::(anonymous namespace)::ZlibContext",
                &["shapes (", "压缩 (", "processChunkSync (node:zlib)", "node::"],
            ),
        ] {
            let own = stacks.such_that(|stack| passes(stack, &[through]));
            own.assert_share(95, 50, |stack| is_whole(stack) && passes(stack, path));
        }
        let spin = format!(";spin (shapes.js:{});", line_of(SHAPES, "function spin"));
        let with_lines = Stacks::stored(&session, &["-g"]).such_that(|it| passes(it, &["spin ("]));
        with_lines.assert_share(99, 300, |stack| stack.contains(&spin));
    }
}

#[test]
fn a_jitdump_does_not_show_a_function_twice() {
    for build in need!(nodes()) {
        let session = build.session_with(SHAPES);
        let stacks =
            Stacks::by_operf(&session, &[], &[build.program(), "--perf-prof", "shapes.js"]);
        let in_spin = stacks.through("spin (shapes.js)");
        in_spin.assert_share(100, 300, |stack| stack.matches("spin ").count() == 1);
        let native = Stacks::stored(&session, &["--frames=native"]);
        assert!(native.count(|stack| stack.contains("spin /")) > 300, "{native:?}");
    }
}

#[test]
fn a_worker_does_not_take_the_lines_of_another_ones_script() {
    for build in need!(nodes()) {
        let session = build.session_with("javascript/scripts.js");
        Stacks::by_operf(&session, &[], &[build.program(), "scripts.js", "workers"]);
        let stacks = Stacks::stored(&session, &["-g"]);
        for line in 2..6 {
            let own = stacks.such_that(|stack| passes(stack, &[&format!("at{line} (")]));
            let at = |stack: &str, line| stack.contains(&format!(" (made.js:{line});"));
            own.assert_share(100, 50, |stack| (1..6).all(|it| it == line || !at(stack, it)));
            own.assert_share(50, 50, |stack| at(stack, line));
        }
    }
}

#[test]
fn the_functions_of_a_minified_script_go_by_their_columns() {
    for build in need!(nodes()) {
        let session = build.session_with("javascript/scripts.js");
        let stacks = Stacks::by_operf(&session, &[], &[build.program(), "scripts.js", "minified"]);
        for function in ["e:1:1011", "e:1:2011", "(anonymous:1:3011)"] {
            let own = stacks.through(&format!("{function} (made.js)"));
            assert!(own.count(|_| true) > 50, "{function}: {stacks:?}");
        }
    }
}

#[test]
fn a_script_that_ends_before_its_stacks_are_unwound_has_lines() {
    for build in need!(nodes()) {
        let session = build.session_with("javascript/scripts.js");
        // On a loaded machine it may also end before it is read.
        let has_lines = |_| {
            Stacks::by_operf(&session, &[], &[build.program(), "scripts.js", "brief"]);
            Stacks::stored(&session, &["-g"]).through("brief (made.js:2)").count(|_| true) > 20
        };
        assert!((0..10).any(has_lines));
    }
}
