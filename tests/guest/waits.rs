//! Waits under the shipped unit, on a kernel that has no tracepoint for a thread's resuming.

use harness::need;

use crate::machine::{Machine, boot};
use crate::{assert_near, number, rows};

#[test]
fn a_kprobe_stands_in_for_the_tracepoint() {
    let results = need!(boot("waits", Machine::WITH_PYTHON));
    assert_eq!(results.step("tracepoint").stdout, "0\n");
    results.assert_says("unit", "NRestarts=0");
    let (report, accounts) = (results.json("waits"), results.step("accounts").success().stdout);
    let recorded = |thread: &str, kind: &str| -> f64 {
        let own = rows(&report).filter(|row| row["name"] == thread && row["wait"] == kind);
        own.map(|row| number(&row["periods"][0])).sum()
    };
    let printed = |text: &str, name: &str, place: usize| -> f64 {
        let line = text.lines().find(|line| line.split(' ').next() == Some(name)).unwrap();
        line.split(' ').nth(place).unwrap().parse().unwrap()
    };
    assert_near(recorded("mutex", "lock"), printed(&accounts, "mutex", 2), 0.05);
    assert_near(recorded("reader", "pipe"), printed(&accounts, "reader", 2), 0.05);
    assert_near(recorded("naps", "timer"), printed(&accounts, "naps", 2), 0.2);
    assert_near(recorded("hang", "lock"), printed(&accounts, "main", 1), 0.2);
    let throttled = 1e3 * printed(&results.step("quota").stdout, "throttled_usec", 1);
    assert_near(recorded("spin", "throttled") + recorded("waits", "throttled"), throttled, 0.2);

    let stacks = results.step("stacks").success().stdout;
    for (root, function) in
        [("mutex;[lock];", ";run_case;mutex;"), ("python3;", ";doze (<string>);")]
    {
        let stack = stacks.lines().find(|line| line.starts_with(root) && line.contains(function));
        let is_whole = |stack: &str| !stack.contains("[truncated]") && !stack.contains("bpf_");
        assert!(stack.is_some_and(is_whole), "{stacks}");
    }
}
