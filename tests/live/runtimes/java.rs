//! The ways in which Java code runs, and its lines.

use harness::need;

use super::builds::{Build, command, frames, javas, passes};
use crate::folded::{Stacks, is_whole};
use crate::session::Session;

const SHAPES: &str = "java/Shapes.java";
const HOST: &str = "
    class Host {
        static long sum;
        static void hot() { for (int i = 3; i < 33; i++) sum = sum * 31 + sum % i; }
        static void cold() { sum++; }
        static void host() { for (int i = 0; i < 1000; i++) { hot(); cold(); } }
        public static void main(String[] none) { for (int i = 0; i < 6000; i++) host(); }
    }";

fn record(build: &Build, session: &Session, options: &[&str], argument: &str) -> Stacks {
    let line = [&[build.program()], options, &["-cp", ".", "example.Shapes", argument]].concat();
    Stacks::by_operf(session, &[], &line)
}

/// These methods of the program, each called by the one before.
fn calls(methods: &[&str]) -> String {
    methods.iter().map(|method| format!(";example.Shapes.{method} (Shapes.java)")).collect()
}

#[test]
fn java_and_native_frames_are_in_their_true_order() {
    for build in need!(javas()) {
        let session = build.session_with(SHAPES);
        let headers =
            ["include", "include/linux"].map(|it| format!("-I{}", build.jdk().join(it).display()));
        let library = session.build(
            "java/down.c",
            "libdown.so",
            &["-shared", "-fPIC", &headers[0], &headers[1]],
        );
        let options =
            ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,example.Shapes::spin"];
        let stacks = record(&build, &session, &options, library.to_str().unwrap());
        let through =
            |method| stacks.such_that(|stack| stack.contains(&format!("{};", calls(&[method]))));

        let inlined = calls(&["main", "shapes", "inliner", "inlined", "spin"]);
        let in_spin = through("spin").such_that(|it| {
            !passes(it, &["example.Shapes.up"]) && passes(it, &["example.Shapes.main"])
        });
        in_spin.assert_share(99, 100, |stack| is_whole(stack) && stack.contains(&inlined));

        let down = format!("{};Java_example_Shapes_down;", calls(&["main", "shapes", "down"]));
        let native = stacks.through("native_work");
        native.assert_share(95, 50, |stack| is_whole(stack) && stack.contains(&down));
        through("up").assert_share(99, 100, |stack| {
            is_whole(stack) && stack.contains(&down) && stack.contains(&calls(&["up", "spin"]))
        });
        through("größe").assert_share(99, 100, |stack| {
            is_whole(stack)
                && passes(
                    stack,
                    &[
                        "start_thread",
                        "java.lang.Thread.run",
                        "example.Shapes$$Lambda",
                        "example.Shapes.größe",
                    ],
                )
        });

        // Most of these samples are in a prologue or an epilogue.
        through("fibonacci").assert_share(99, 100, |stack| {
            let depth = frames(stack).filter(|frame| frame.contains("fibonacci")).count();
            is_whole(stack)
                && stack.contains(&calls(&["main", "shapes", "fibonacci"]))
                && depth <= 40
        });
        let in_stub = stacks.such_that(|stack| stack.contains(";vtable or itable stub"));
        in_stub.assert_share(95, 20, |stack| stack.contains(&calls(&["shapes", "dispatch"])));
        assert_eq!(stacks.count(|stack| stack.contains(".java") && stack.contains("[anon")), 0);
        let methods = Stacks::stored(&session, &["--frames=runtime"]);
        assert_eq!(methods.count(|stack| stack.contains("stub")), 0);

        let compiler = stacks.such_that(|stack| command(stack).contains("Compiler"));
        compiler.assert_share(90, 5, |stack| is_whole(stack) && !stack.contains(".java"));
    }
}

#[test]
fn a_line_is_the_one_that_java_gives() {
    for build in need!(javas()) {
        let session = build.session_with(SHAPES);
        record(&build, &session, &[], "lines");
        let stacks = Stacks::stored(&session, &["-g"]);
        let judged = stacks.such_that(|stack| {
            command(stack).parse::<u32>().is_ok()
                && passes(stack, &["example.Shapes.scattered", "example.Shapes.atLine"])
        });
        judged.assert_share(100, 300, |stack| {
            stack.contains(&format!(";example.Shapes.scattered (Shapes.java:{});", command(stack)))
        });
    }
}

#[test]
fn intrinsics_have_their_callers() {
    for build in need!(javas()) {
        let session = build.session_with(SHAPES);
        for work in ["digests", "searches", "handles"] {
            let busy = record(&build, &session, &[], work).such_that(|it| command(it) == "busy");
            let path = calls(&["main", work]);
            busy.assert_share(90, 100, |stack| is_whole(stack) && stack.contains(&path));
        }
    }
}

#[test]
fn an_inlined_leaf_is_named_only_where_the_jvm_records_every_instruction() {
    for build in need!(javas()) {
        let session = need!(Session::as_root());
        std::fs::write(session.path("Host.java"), HOST).unwrap();
        session.shell(&format!("{}/bin/javac Host.java", build.jdk().display()));
        for (flag, leaf) in [("-", ";Host.host (Host.java);"), ("+", ";Host.hot (Host.java);")] {
            let flag = format!("-XX:{flag}DebugNonSafepoints");
            let line =
                [build.program(), "-XX:+UnlockDiagnosticVMOptions", "-Xbatch", &flag, "Host"];
            let stacks = Stacks::by_operf(&session, &[], &line).through("Host.host (Host.java)");
            stacks.assert_share(80, 200, |stack| stack.ends_with(leaf));
        }
    }
}

#[test]
fn a_virtual_thread_has_its_own_frames() {
    for build in need!(javas()).into_iter().filter(|build| build.version >= 21) {
        let session = build.session_with(SHAPES);
        let stacks = record(&build, &session, &[], "virtual");
        let path = calls(&["yielding", "spin"]);
        assert!(stacks.count(|stack| stack.contains(&path)) > 300, "{stacks:?}");
        let carrier = stacks.such_that(|stack| command(stack).starts_with("ForkJoinPool"));
        carrier.assert_share(90, 300, |stack| stack.contains(&path));
    }
}
