//! Functions that are compiled and freed all the time. Each names its thread after itself while it
//! runs, so the kernel says of every sample which one is right.

use harness::need;

use super::builds::{Build, command, frames, javas, nodes, pythons};
use crate::folded::Stacks;

const JUDGED: u64 = 10_000;
/// A JVM is read after its samples. Each new name of a thread wakes the recorder, which would
/// otherwise read at once.
const READ_LATE: &str = r#"
    "$@" & workload=$!
    while kill -0 $workload 2>/dev/null; do
        kill -STOP $PPID; sleep 0.15; kill -CONT $PPID; sleep 0.05
    done
    wait $workload"#;

/// The function of the churn that a frame or a thread is named after.
fn churned(name: &str) -> Option<&str> {
    let at = name.find("f0")?;
    name.get(at..at + 8).filter(|name| name[1..].bytes().all(|byte| byte.is_ascii_digit()))
}

/// Judges samples until there are enough. Gives the share of them that had their function's name,
/// and how many of a thread called `lasting` had theirs.
fn judge(build: &Build, program: &str, arguments: &[&str]) -> (f64, u64) {
    let session = build.session_with(program);
    let (mut judged, mut named, mut lasting) = (0, 0, 0);
    for _ in 0..40 {
        let wrapper =
            if program.ends_with(".java") { &["sh", "-c", READ_LATE, "sh"][..] } else { &[] };
        let line = [wrapper, &[build.program()], arguments].concat();
        let stacks = Stacks::by_operf(&session, &["--event=CPU_CLOCK:250007"], &line);
        let is_judged = |stack: &str| churned(command(stack)).is_some();
        let is_right = |stack: &str| {
            frames(stack).filter_map(churned).all(|name| Some(name) == churned(command(stack)))
        };
        stacks.assert_share(100, 0, |stack| !is_judged(stack) || is_right(stack));
        judged += stacks.count(is_judged);
        named +=
            stacks.count(|stack| is_judged(stack) && frames(stack).any(|it| churned(it).is_some()));
        lasting +=
            stacks.count(|stack| command(stack) == "lasting" && stack.contains(".lasting ("));
        if judged >= JUDGED {
            return (named as f64 / judged as f64, lasting);
        }
    }
    panic!("only {judged} samples");
}

#[test]
fn no_python_function_is_taken_for_another() {
    for build in need!(pythons()) {
        let (named, _) = judge(&build, "python/churn.py", &["churn.py", "3.2"]);
        assert!(named > 0.9, "{named}");
    }
}

#[test]
fn no_javascript_closure_is_taken_for_another() {
    for build in need!(nodes()) {
        let (named, _) = judge(&build, "javascript/churn.js", &["churn.js", "3"]);
        assert!(named > 0.9, "{named}");
    }
}

#[test]
fn no_unloaded_class_is_taken_for_another_and_lasting_ones_keep_their_names() {
    for build in need!(javas()) {
        let arguments = ["-XX:+UseSerialGC", "-Xmx32m", "-cp", ".", "Churn", "3", "unload"];
        let (_, lasting) = judge(&build, "java/Churn.java", &arguments);
        assert!(lasting > 100, "{lasting}");
    }
}

#[test]
fn no_freed_code_is_taken_for_another() {
    for build in need!(javas()) {
        let sweeper = (build.version == 17).then_some("-XX:SweeperThreshold=0");
        for cause in ["-XX:ReservedCodeCacheSize=3m"].into_iter().chain(sweeper) {
            let eager = ["-XX:+IgnoreUnrecognizedVMOptions", "-XX:StartAggressiveSweepingAt=100"];
            let program = ["-XX:-TieredCompilation", "-Xbatch", "-cp", ".", "Churn", "3", "keep"];
            let arguments = [&eager[..], &[cause], &program].concat();
            let (_, lasting) = judge(&build, "java/Churn.java", &arguments);
            assert!(lasting > 100, "{lasting}");
        }
    }
}
