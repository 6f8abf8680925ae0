//! `operf --waits` without BPF.

use std::os::unix::process::CommandExt;

use harness::{Missing, need, run};
use nix::sys::signal::Signal;

use super::rows::{Rows, assert_within};
use super::{Account, with_program};
use crate::operf::{operf, permitted, started};
use crate::session::{NOBODY, Session, signal};

#[test]
fn a_user_gets_the_waits_of_their_own_command_and_a_note() {
    let session = with_program(need!(Session::as_root()));
    let may_sample = libperf::kernel_setting("perf_event_paranoid") <= Some(2);
    need!(may_sample.then_some(()).ok_or(Missing::Prerequisite("perf_event_paranoid=2".into())));
    session.shell(&format!("cp '{}' operf; chown {NOBODY} .", env!("CARGO_BIN_EXE_operf")));
    let mut command = session.command("./operf");
    command.uid(NOBODY).gid(NOBODY).args(["-d", "session", "--waits", "./waits"]);
    let outcome = run(command.args(["mutex", "hang", "naps", "spin", "spin_too"])).success();
    assert!(outcome.stderr.contains("switch records, since BPF needs root"), "{}", outcome.stderr);
    assert!(session.opreport(&["--waits"]).stderr.contains("at every switch"));

    let own = |thread| Account::of(&outcome.stdout, thread);
    let rows = Rows::of(&session, &["--waits", "--by=comm"]);
    let of = |thread: &str| rows.sum(|row| row.owner == thread);
    assert_within(5, rows.at("lock", "mutex"), own("mutex").blocked + own("mutex").queued, &rows);
    assert_within(5, rows.at("lock", "hang"), own("main").life, &rows);
    assert_within(5, of("naps"), own("naps").blocked + own("naps").queued, &rows);
    assert!(rows.at("timer", "naps") > of("naps") / 2, "{rows:#?}");
    let queued = rows.sum(|row| row.owner == "spin" && row.kind == "run-queue");
    assert_within(10, queued, own("spin").queued, &rows);
    let wall = Rows::of(&session, &["--wall"]);
    assert_within(2, wall.sum(|row| row.owner == "spin"), own("spin").life, &wall);
}

#[test]
fn a_thread_that_runs_exec_is_not_counted_twice() {
    let session = with_program(need!(permitted()));
    for old_kernel in [None, Some(("OPROFILE_OLD_KERNEL", "1"))] {
        run(operf(&session, &["--waits", "./waits", "replacer"]).envs(old_kernel)).success();
        let wall = Rows::of(&session, &["--wall", "-l", "--by=comm"]);
        assert!(wall.sum(|row| row.kind == "running") < 500_000_000, "{wall:#?}");
        assert_within(
            10,
            wall.sum(|row| row.owner == "sleep" && row.kind == "timer"),
            1_000_000_000,
            &wall,
        );
    }
}

#[test]
fn a_process_that_hangs_already_is_seen_with_and_without_bpf() {
    let session = with_program(need!(permitted()));
    let held = session.hold("HOLD=1 exec ./waits hang");
    let bystander = session.hold("HOLD=1 exec ./waits hang");
    for old_kernel in [None, Some(("OPROFILE_OLD_KERNEL", "1"))] {
        let mut command = operf(&session, &["--waits", "-p", &held.0.id().to_string()]);
        let mut profiler = started(command.envs(old_kernel));
        std::thread::sleep(std::time::Duration::from_millis(300));
        signal(profiler.id(), Signal::SIGINT);
        assert!(profiler.wait().unwrap().success());
        let rows = Rows::of(&session, &["--waits"]);
        assert_within(1, rows.at("lock", "hang"), rows.recorded, &rows);
    }
    held.release();
    bystander.release();
}
