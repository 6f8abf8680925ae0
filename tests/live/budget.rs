//! Past its CPU budget the daemon samples less often, and its profile stays right.

use harness::{need, wait_until};

use crate::session::Session;

/// No daemon that samples keeps to it, so the rate falls as far as it may.
const TINY: &str = "--cpu-budget=0.001%";

fn divisor(session: &Session) -> u64 {
    session.status()["rate_divisor"].as_u64().unwrap_or(1)
}

/// The printed count of a function.
#[track_caller]
fn printed(session: &Session, flags: &[&str], image: &str, function: &str) -> f64 {
    let report = session.opreport(&[&["-ln", image], flags].concat()).success().stdout;
    let line = report.lines().find(|line| line.ends_with(&format!(" {function}")));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok()).expect(&report)
}

/// Runs `./early` at the full rate or near it, and then `./late` at a far lower one.
fn record(session: &Session, event: &str, arguments: &str) {
    session.start(&[event, TINY]);
    session.shell(&format!("./early {arguments}"));
    wait_until("the rate is lowered", || {
        session.shell(&format!("./filler {arguments}"));
        divisor(session) >= 8
    });
    session.shell(&format!("for run in 1 2 3 4 5 6 7 8 9 10; do ./late {arguments}; done"));
    session.opcontrol(&["--dump"]).success();
}

#[test]
fn samples_at_a_lowered_rate_weigh_as_much_more_and_reports_say_so() {
    let clock = ("burn.c", "400", "hot", 400e6);
    let faults = ("pages.c", "50000", "touch", 50e3);
    let cases = [
        ("CPU_CLOCK:200003", clock),
        ("CPU_CLOCK:4999hz", clock),
        ("PAGE_FAULTS:7", faults),
        ("PAGE_FAULTS:1", faults),
    ];
    for (event, (source, arguments, function, events)) in cases {
        let session = need!(Session::as_root());
        for name in ["early", "filler", "late"] {
            session.build(source, name, &[]);
        }
        record(&session, &format!("--event={event}"), arguments);

        let [early, late] = ["early", "late"].map(|name| session.image(name));
        let both = format!("image:{early},{late}");
        let total = printed(&session, &["--values=events"], &format!("image:{late}"), function);
        assert!((0.5..1.5).contains(&(total / (10.0 * events))), "{event}: {total}");

        let folded = |name: &str| session.through(&both, &format!("{name};{function}")) as f64;
        let raw = session.stored(&[&both]);
        let [early_raw, late_raw] = [&early, &late].map(|image| raw.in_function(image, function));
        assert!(late_raw < 4 * early_raw, "{event}: {late_raw} and {early_raw} need no weights");
        let ratio = folded("late") / folded("early");
        assert!((5.0..16.0).contains(&ratio), "{event}: {ratio}");

        let summary = session.opreport(&[]).success();
        assert!(summary.stderr.contains("to keep to its CPU budget"), "{}", summary.stderr);
        assert!(!summary.stderr.contains("are missing"), "{}", summary.stderr);
    }
}

#[test]
fn an_event_at_a_rate_is_lowered_too_and_keeps_its_total() {
    let session = need!(Session::as_root());
    for name in ["filler", "late"] {
        session.build("pages.c", name, &[]);
    }
    session.start(&["--event=PAGE_FAULTS:4999hz", TINY]);
    wait_until("the rate is lowered", || {
        session.shell("./filler 50000");
        divisor(&session) >= 8
    });
    session.shell("for run in $(seq 40); do ./late 50000; done");
    let samples = session.profile(&[]).in_function("/late", "touch");
    let total = printed(&session, &["--values=events"], "image:late", "touch");
    assert!((1e6..3e6).contains(&total), "{total}");
    // At the full rate, a sample stands for a few hundred faults at most.
    assert!(total / samples as f64 > 500.0, "{total} faults in {samples} samples");
}

#[test]
fn a_lowered_period_keeps_out_of_step_with_a_loop_and_a_slow_event_keeps_its_samples() {
    let session = need!(Session::as_root());
    for name in ["filler", "first", "second"] {
        session.build("in_step.c", name, &[]);
    }
    session.start(&["--event=PAGE_FAULTS:1", "--event=CPU_CLOCK:97hz", TINY]);
    // Each CPU keeps some samples, so a large machine stops sooner.
    let cpus = std::thread::available_parallelism().unwrap().get().max(2) as u64;
    wait_until("the rate is as low as it gets", || {
        session.shell("./filler 500");
        divisor(&session) > 2000 / cpus
    });
    session.shell("./first 2000; ./second 2000");
    session.opcontrol(&["--dump"]).success();

    for name in ["first", "second"] {
        let faults = session.stored(&["event:PAGE_FAULTS", &format!("comm:{name}")]);
        let [most, rest] = ["most", "rest"].map(|it| faults.in_function(&session.image(name), it));
        let share = most as f64 / (most + rest) as f64;
        assert!((0.6..0.9).contains(&share), "{name}: {most} and {rest}");
    }
    // A sample of the clock stands for at most a fifth of a second.
    let ticks = session.stored(&["event:CPU_CLOCK", "comm:first,second"]);
    assert!(ticks.0["completeness"]["samples"].as_u64().unwrap() >= 8, "{}", ticks.0);

    let graph = session.opreport(&["--format=flamegraph", "event:PAGE_FAULTS"]).success().stdout;
    assert!(graph.contains("rate lowered to as little as 1/"), "{graph}");
}

#[test]
fn the_remedy_brings_the_rate_back_and_a_budget_that_is_kept_changes_nothing() {
    let session = need!(Session::as_root());
    session.build("burn.c", "burn", &[]);
    session.start(&[TINY]);
    wait_until("the rate is lowered", || {
        session.shell("./burn 300");
        divisor(&session) > 1
    });
    let status = session.opcontrol(&["--status"]).success().stdout;
    assert!(status.contains("CPU budget: 0.001% of all CPUs; sampling at 1/"), "{status}");

    for budget in ["--cpu-budget=none", "--cpu-budget=100%"] {
        session.opcontrol(&[budget]).success();
        session.opcontrol(&["--reset"]).success();
        session.shell("./burn 2500");
        session.profile(&[]).assert_burnt("/burn", "hot", 2500);
        assert_eq!(divisor(&session), 1);
        assert!(!session.opreport(&[]).success().stderr.contains("budget"));
    }
    session.opcontrol(&["--cpu-budget=1"]).refused("such as 1%");
}
