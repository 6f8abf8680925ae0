//! Stacks on aarch64.

use harness::need;

use crate::machine::{Machine, Results, boot};

/// Asserts that 99% of the stacks through the last function of `path` are whole and have that path.
#[track_caller]
fn assert_path(results: &Results, step: &str, path: &str) {
    let folded = results.step(step).success().stdout;
    let function = format!(";{};", path.rsplit(';').next().unwrap());
    let (mut right, mut all) = (0, 0);
    for (stack, count) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        let (stack, count) = (format!("{stack};"), count.parse::<u64>().unwrap());
        if stack.contains(&function) {
            all += count;
            right += if stack.contains(&format!(";{path};")) && !stack.contains("[truncated]") {
                count
            } else {
                0
            };
        }
    }
    assert!(all > 30 && right * 100 >= all * 99, "{folded}");
}

#[test]
fn stacks_are_whole_in_go_without_rules_in_coroutines_and_by_the_link_register() {
    let results = need!(boot("unwinding", Machine::BARE));
    for go in ["go_old", "go_new"] {
        let path = "runtime.goexit;runtime.main;main.main;main.repeat;main.framed;main.frameless";
        assert_path(&results, go, path);
    }
    let recursion = format!("main{}", ";descend".repeat(20));
    let bare = results.step("bare").success().stdout;
    assert!(
        bare.lines().filter(|line| line.contains(";compare")).all(|line| line.contains(&recursion))
    );
    assert_path(&results, "bare", "compare");
    assert_path(&results, "coroutine", "coroutine;spin");
    assert_path(&results, "linked", "main;heavy");
}
