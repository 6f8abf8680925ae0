//! Samples keep their second, or under `operf` their hundredth of one.

use std::ops::Range;

use harness::{need, run};
use libstore::{SECOND, Time};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::identities::FAULTS;
use crate::operf::{operf, permitted, started};
use crate::recorded::{Recorded, Work, recorded};
use crate::session::{CLOCK, Session, signal};

const FINE_TICK: Time = SECOND / 100;

fn rows(session: &Session, arguments: &[&str]) -> Vec<Value> {
    let json = session.opreport(&[&["--format=json"], arguments].concat()).success().stdout;
    serde_json::from_str::<Value>(&json).unwrap()["rows"].as_array().unwrap().clone()
}

fn time_of(step: &Value) -> Range<Time> {
    let parse = |key| step[key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    parse("start").as_nanosecond() as Time..parse("end").as_nanosecond() as Time
}

fn overlaps(first: &Range<Time>, second: &Range<Time>) -> bool {
    first.start < second.end && second.start < first.end
}

/// Asserts that the samples of `work` are in ticks of this length, which lie in its time.
#[track_caller]
fn assert_timed(all: &[Recorded], work: &[Work], tick: Time) {
    let (pid, time) = (work[0].pid, work[0].time.start..work[work.len() - 1].time.end);
    let own = Vec::from_iter(all.iter().filter(|it| it.process.pid == pid));
    assert!(own.iter().all(|it| it.tick.start / tick == (it.tick.end - 1) / tick));
    let is_inside = |it: &&&Recorded| overlaps(&it.tick, &time);
    let inside: u64 = own.iter().filter(is_inside).map(|it| it.samples).sum();
    let total: u64 = own.iter().map(|it| it.samples).sum();
    // The others are of its exec and its exit. At a rate, the first faults are all sampled.
    assert!(inside > 100 && total - inside < 100, "{inside} of {total}");
    let last = own.iter().map(|it| it.tick.end).max().unwrap();
    assert!(last >= time.end - tick.max(SECOND / 10), "it ends {} ns early", time.end - last);
}

#[test]
fn of_three_runs_long_gone_the_busy_one_has_its_pid_its_arguments_and_its_second() {
    for event in [CLOCK, FAULTS] {
        let session = need!(Session::as_root());
        session.build("job.c", "job", &[]);
        session.start(&[event]);
        let script = "./job 50 --tenant 41; sleep 1.1; ./job 700 --tenant 42; sleep 1.1; \
                      ./job 50 --tenant 43; rm job";
        let runs = Work::parse(&session.shell(script).stdout);
        session.opcontrol(&["--shutdown"]).success();
        assert_timed(&recorded(&session), &runs[1..2], SECOND);

        let own = format!("app:{}", session.path("job").display());
        let jobs = rows(&session, &["--by=process", &own]);
        assert_eq!((jobs.len(), &jobs[0]["pid"]), (3, &runs[1].pid.into()), "{jobs:#?}");
        assert_eq!(jobs[0]["arguments"], json!(["./job", "700", "--tenant", "42"]));
        let seconds = rows(&session, &["--step=1s", &own, "cmdline:*--tenant 42"]);
        let busiest = seconds.iter().max_by_key(|step| step["samples"][0].as_u64()).unwrap();
        assert!(overlaps(&time_of(busiest), &runs[1].time), "{busiest} for {runs:?}");
        assert_eq!(time_of(busiest).start % SECOND, 0);
    }
}

#[test]
fn operf_shows_three_phases_of_a_command_of_three_seconds() {
    let session = need!(permitted());
    session.build("job.c", "job", &[]);
    let output = run(&mut operf(&session, &["-g", "./job", "phases"])).success().stdout;
    let (phases, steps) = (Work::parse(&output), rows(&session, &["--step=10ms"]));
    assert_timed(&recorded(&session), &phases, FINE_TICK);
    for (index, name) in ["first", "second", "third"].into_iter().enumerate() {
        let own = steps.iter().filter(|step| step["busiest_symbol"] == name);
        let own = Vec::from_iter(own.map(time_of));
        assert!(own.len() >= 70, "{name} has {} steps", own.len());
        assert!(own.iter().all(|step| overlaps(step, &phases[index].time)), "{own:?} {phases:?}");
    }
}

#[test]
fn operf_keeps_hundredths_of_a_second_for_the_whole_system_too() {
    let session = need!(Session::as_root());
    session.build("job.c", "job", &[]);
    let child = started(&mut operf(&session, &["--system-wide"]));
    let work = Work::parse(&session.shell("./job 400").stdout);
    signal(child.id(), Signal::SIGINT);
    assert!(child.wait_with_output().unwrap().status.success());
    assert_timed(&recorded(&session), &work, FINE_TICK);
}
