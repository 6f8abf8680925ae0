//! Samples keep their second, or under `operf` their hundredth of one.

use harness::{need, run};
use libstore::{SECOND, Time};
use nix::sys::signal::Signal;

use crate::identities::FAULTS;
use crate::operf::{operf, permitted, started};
use crate::recorded::{Recorded, Work, descriptions, recorded, words};
use crate::session::{CLOCK, Session, signal};

const FINE_TICK: Time = SECOND / 100;

/// Asserts that the samples of `work` are in ticks of this length, which lie in its time.
#[track_caller]
fn assert_timed(all: &[Recorded], work: &[Work], tick: Time) {
    let (pid, time) = (work[0].pid, work[0].time.start..work[work.len() - 1].time.end);
    let own = Vec::from_iter(all.iter().filter(|it| it.process.pid == pid));
    assert!(own.iter().all(|it| it.tick.start / tick == (it.tick.end - 1) / tick));
    let is_inside = |it: &&&Recorded| it.tick.start < time.end && time.start < it.tick.end;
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
        let all = recorded(&session);
        let found = runs.iter().flat_map(|work| descriptions(&all, work.pid, "job"));
        let (busiest, _) = found.max_by_key(|(_, samples)| *samples).unwrap();
        assert_eq!((busiest.pid, &*words(&busiest)), (runs[1].pid, "./job 700 --tenant 42"));
        assert_timed(&all, &runs[1..2], SECOND);
    }
}

#[test]
fn operf_shows_three_phases_of_a_command_of_three_seconds() {
    let session = need!(permitted());
    session.build("job.c", "job", &[]);
    let phases =
        Work::parse(&run(&mut operf(&session, &["-g", "./job", "phases"])).success().stdout);
    assert_timed(&recorded(&session), &phases, FINE_TICK);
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
