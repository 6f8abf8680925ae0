//! Stacks on aarch64.

use harness::need;

use crate::machine::{Machine, Results, boot};

const FROM_MAIN: &str = "runtime.goexit;runtime.main;main.main;main.repeat";

/// Asserts that 99% of the stacks of a step that are `among` those meant are right. Each ends in `;`.
#[track_caller]
fn assert_nearly_all(
    results: &Results,
    step: &str,
    among: impl Fn(&str) -> bool,
    is_right: impl Fn(&str) -> bool,
) {
    let folded = results.step(step).success().stdout;
    let (mut right, mut all) = (0, 0);
    for (stack, count) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        let (stack, count) = (format!("{stack};"), count.parse::<u64>().unwrap());
        if among(&stack) {
            all += count;
            right += if is_right(&stack) { count } else { 0 };
        }
    }
    assert!(all > 30 && right * 100 >= all * 99, "{right} of {all}:\n{folded}");
}

fn is_whole(stack: &str) -> bool {
    !stack.contains("[truncated]")
}

/// The stacks through the last function of `path` must be whole and have that path.
#[track_caller]
fn assert_path(results: &Results, step: &str, path: &str) {
    let function = format!(";{};", path.rsplit(';').next().unwrap());
    let has_path = |stack: &str| is_whole(stack) && stack.contains(&format!(";{path};"));
    assert_nearly_all(results, step, |stack| stack.contains(&function), has_path);
}

fn check_go(results: &Results) {
    for go in ["go_old", "go_new"] {
        assert_path(results, go, &format!("{FROM_MAIN};main.framed;main.frameless"));
        let marking = "runtime.gcBgMarkWorker;runtime.systemstack;runtime.gcBgMarkWorker.func2";
        assert_path(results, go, marking);
    }
    assert_path(results, "go_new", &format!("{FROM_MAIN};main.deep;main.descend"));
    assert_path(results, "go_new", &format!("{FROM_MAIN};main.clock;time.Now;time.now"));
    // The old runtime's frame pointers lead into a stack that it has outgrown, so the walk must end
    // with the copy, short of the recursion's 40 frames.
    let is_deepest = |stack: &str| stack.ends_with(";main.descend;");
    assert_nearly_all(results, "go_old", is_deepest, |stack| {
        stack.contains(";[truncated];main.descend;") && stack.matches("descend").count() < 40
    });
    // Nothing leads from the thread's own stack to the goroutine's.
    let is_on_goroutine = |stack: &str| !stack.contains(";runtime.systemstack;");
    assert_nearly_all(results, "go_server", is_on_goroutine, is_whole);
}

fn check_exceptions(results: &Results) {
    const CUT: &str = "[truncated];_Unwind_RaiseException";
    const WHOLE: &str = ";main;catcher;guarded;thrower;__cxa_throw;_Unwind_RaiseException";
    let folded = results.step("throwing").success().stdout;
    let raises = |line: &&str| line.split([';', ' ']).any(|it| it == "_Unwind_RaiseException");
    let is_true = |line: &str| line.contains(WHOLE) || line.contains(CUT);
    assert!(folded.lines().filter(raises).all(is_true), "{folded}");
    assert!(folded.contains(WHOLE) && folded.contains(CUT), "{folded}");
}

#[test]
fn stacks_are_whole_in_go_without_rules_in_coroutines_and_by_the_link_register() {
    let results = need!(boot("unwinding", Machine::BARE));
    check_go(&results);
    let recursion = format!("main{}", ";descend".repeat(20));
    let bare = results.step("bare").success().stdout;
    assert!(
        bare.lines().filter(|line| line.contains(";compare")).all(|line| line.contains(&recursion))
    );
    assert_path(&results, "bare", "compare");
    assert_path(&results, "coroutine", "coroutine;spin");
    check_exceptions(&results);
    assert_path(&results, "linked", "main;heavy");
}
