//! Every sample is stored or counted, and what counters cannot see is said.

use std::process::{Command, Stdio};

use harness::{Missing, need, run};
use nix::sys::signal::Signal;

use crate::operf::{after_line, operf, permitted, started};
use crate::profile::is_about;
use crate::session::{NOBODY, Session, signal};

const FLOOD: u64 = 300_000;

fn on_old_kernel(mut command: Command, is_old: bool) -> Command {
    command.envs(is_old.then_some(("OPROFILE_OLD_KERNEL", "1")));
    command
}

/// A directory with `plain`, and a copy of it that runs as nobody.
fn with_setuid_program() -> Result<Session, Missing> {
    let session = Session::as_root()?;
    session.build("burn.c", "plain", &[]);
    session.shell(&format!(
        "cp plain raised; cp /usr/bin/id who; chown {NOBODY} raised who; chmod 4755 raised who"
    ));
    let works = session.shell("./who -u").stdout.trim() == NOBODY.to_string()
        && session.shell("cat /proc/sys/fs/suid_dumpable").stdout.trim() != "1";
    works.then_some(session).ok_or(Missing::Prerequisite("setuid programs that work".into()))
}

#[test]
fn no_fault_vanishes_while_stacks_are_given_up_and_taken_again() {
    for is_old in [false, true] {
        let session = need!(Session::as_root());
        session.build("flood.c", "flood", &[]);
        let mut opcontrol = on_old_kernel(session.command(env!("CARGO_BIN_EXE_opcontrol")), is_old);
        run(opcontrol.args(["--start", "--event=PAGE_FAULTS:1", "--callgraph=64"])).success();
        session.shell("./flood");
        session.opcontrol(&["--shutdown"]).success();
        let profile = session.stored(&["comm:flood"]);
        let (stored, lost) = (profile.in_function("/flood", "touch"), profile.lost(""));
        // Losses have no owner, and include those of whatever else runs.
        assert!(stored <= FLOOD + 100 && stored + lost >= FLOOD, "{stored} and {lost}");
        assert!(session.opreport(&["-c", "comm:flood"]).success().stderr.contains("overload"));
    }
}

#[test]
fn a_ring_that_is_still_full_at_the_end_has_its_losses_counted_and_a_larger_one_has_none() {
    let session = need!(permitted());
    session.build("flood.c", "flood", &[]);
    // With operf stopped, nothing drains the ring or follows its last record.
    let script = "kill -STOP $PPID; ./flood; kill -CONT $PPID";
    let record = |is_old, ring| {
        let mut command = on_old_kernel(session.command(env!("CARGO_BIN_EXE_operf")), is_old);
        command.args(["-d", "session", "-e", "PAGE_FAULTS:10", ring, "sh", "-c", script]);
        run(&mut command).success();
        let profile = session.stored(&[]);
        (profile.in_function("/flood", "touch"), profile.lost("overflow"))
    };
    for is_old in [false, true] {
        let (stored, lost) = record(is_old, "--cpu-buffer-size=500");
        assert!(lost > stored && (stored + lost).abs_diff(FLOOD / 10) < 100, "{stored}, {lost}");
    }
    assert!(session.opreport(&[]).stderr.contains("raise --cpu-buffer-size"));
    let (stored, lost) = record(false, "--cpu-buffer-size=40000");
    assert!(lost == 0 && stored.abs_diff(FLOOD / 10) < 100, "{stored}, {lost}");
}

#[test]
fn a_parent_of_short_children_keeps_its_samples_or_is_said_not_to() {
    let session = need!(permitted());
    session.build("forker.c", "forker", &[]);
    for is_old in [true, false] {
        let said = run(&mut on_old_kernel(operf(&session, &["./forker"]), is_old)).success().stderr;
        assert!(said.contains("threads and processes ended"), "{said}");
        assert!(session.opreport(&[]).stderr.contains("unfinished period"));
        if is_old {
            assert!(said.contains("so have their parents"), "{said}");
        } else if !said.contains("so have their parents") {
            session.stored(&[]).assert_burnt("/forker", "between_children", 600);
        } else {
            need!(Err(Missing::Prerequisite("Linux 6.12".into())));
        }
    }
}

#[test]
fn at_a_rate_short_threads_are_not_charged_for_faults_that_they_never_had() {
    let session = need!(permitted());
    session.build("brief_threads.c", "threads", &["-pthread"]);
    // The periods that the threads inherit differ widely from run to run.
    for _ in 0..6 {
        let mut operf = session.command(env!("CARGO_BIN_EXE_operf"));
        let said = run(operf.args(["-d", "session", "-e", "PAGE_FAULTS:997hz", "./threads"]));
        if said.success().stderr.contains("far too many") {
            need!(Err(Missing::Prerequisite("Linux 6.12".into())));
        }
        let profile = session.stored(&[]);
        let events = |name: &str| -> u64 {
            let rows = profile.0["rows"].as_array().unwrap().iter();
            let rows = rows.filter(|row| row["symbol"] == name);
            rows.map(|row| row["periods"][0].as_u64().unwrap()).sum()
        };
        let (parent, threads) = (events("at_length"), events("briefly"));
        assert!(is_about(parent, 100_000) && threads <= 91_000, "{parent} and {threads}");
    }
}

#[test]
fn the_share_of_events_that_a_few_threads_left_unsampled_is_stated() {
    let session = need!(permitted());
    let sizes = ["-pthread", "-DROUNDS=8", "-DTHREADS=8", "-DEACH=900"];
    session.build("brief_threads.c", "threads", &sizes);
    // On one CPU, since a task has a period of its own on each.
    let cpu = libperf::procfs::online_cpus().unwrap()[0].to_string();
    let record = |event| {
        let mut command = session.command("taskset");
        command.args(["-c", &cpu, env!("CARGO_BIN_EXE_operf"), "-d", "session"]);
        let said = run(command.args(["-e", event, "./threads"])).success().stderr;
        [said, session.opreport(&[]).success().stderr]
    };
    let notes = record("PAGE_FAULTS:1000");
    let sampled = session.stored(&[]).0["events"][0]["period"].as_f64().unwrap();
    for said in notes {
        let stated = said.split("PAGE_FAULTS stand for ").nth(1).expect(&said);
        let percent: f64 = stated.split('%').next().unwrap().parse().unwrap();
        assert!(percent < 70.0 && (percent - 100.0 * sampled / 15_300.0).abs() < 2.0, "{said}");
    }
    for said in record("PAGE_FAULTS:10") {
        assert!(!said.contains("stand for"), "{said}");
    }
}

#[test]
fn another_users_child_is_counted_apart_and_keeps_no_one_from_the_rest() {
    let session = need!(Session::as_root());
    need!(harness::program("setpriv"));
    session.build("burn.c", "worker", &[]);
    session.shell(&format!("cp '{}' operf; chown {NOBODY} .", env!("CARGO_BIN_EXE_operf")));
    let as_user = format!("setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups");
    let server = session.hold(&format!(
        "exec 3<&0; cat <&3 & exec {as_user} sh -c './worker 300 held <&3 & wait $!'"
    ));
    let script = format!(
        "exec {as_user} ./operf -d session -e CPU_CLOCK:1003009 --children -p {}",
        server.0.id()
    );
    let child = started(session.command("sh").args(["-c", &script]));
    server.release();
    let said = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("1 process that") && said.contains("for want of permission"), "{said}");
    session.stored(&[]).assert_burnt("/worker", "hot", 300);
}

#[test]
fn a_setuid_program_is_said_to_be_missing_and_the_system_has_it() {
    let session = need!(with_setuid_program());
    let note = "\"raised\" is missing (2 runs)";
    let script = ["sh", "-c", "./plain 200; ./raised 100; ./raised 100; /bin/true"];
    let said = run(&mut operf(&session, &script)).success().stderr;
    assert!(said.contains(note) && said.matches("is missing").count() == 1, "{said}");
    assert!(session.opreport(&[]).success().stderr.contains(note));
    run(&mut operf(&session, &["./raised", "100"])).success();
    session.opreport(&[]).refused("\"raised\" is missing (1 run)");

    let ocount = |arguments: &[&str]| {
        let mut ocount = session.command(env!("CARGO_BIN_EXE_ocount"));
        run(ocount.args(["-e", "TASK_CLOCK"]).args(arguments)).success().stderr
    };
    assert!(ocount(&script).contains(note));
    assert_eq!(ocount(&["sh", "-c", "./plain 1; /bin/true"]), "");
    assert_eq!(ocount(&["--system-wide", "./raised", "1"]), "");

    let whole = started(&mut operf(&session, &["--system-wide"]));
    // Long enough to outlast what is known of a process that has ended.
    session.shell("./raised 2000");
    signal(whole.id(), Signal::SIGINT);
    assert!(whole.wait_with_output().unwrap().status.success());
    let profile = session.stored(&["comm:raised"]);
    profile.assert_burnt("/raised", "hot", 2000);
    assert!(
        profile.0["notes"].as_array().unwrap().iter().all(|it| !it.to_string().contains("setuid"))
    );
}

#[test]
fn a_servers_existing_children_are_said_to_be_left_out_and_can_be_included() {
    let session = need!(permitted());
    session.build("burn.c", "worker", &[]);
    // Both wait for their input to close, one of them a generation further down.
    let server = || {
        let script =
            "exec 3<&0; ./worker 300 held <&3 >first & (./worker 300 held <&3 >second; :) &
                      until [ -s first ] && [ -s second ]; do :; done; rm first second; echo; wait";
        let server = session.hold(script);
        (server.0.id().to_string(), server)
    };
    let profile = |flags: &[&str]| {
        let (pid, server) = server();
        let child = started(operf(&session, &["-p", &pid]).args(flags));
        server.release();
        String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap()
    };
    assert!(profile(&[]).contains("3 processes that the profiled one had started"));
    let notes = session.opreport(&[]).stderr;
    assert!(notes.contains("--children") && !notes.contains("idle"), "{notes}");
    assert!(!profile(&["--children"]).contains("left out"));
    session.stored(&[]).assert_burnt("/worker", "hot", 600);

    let count = |flags: &[&str]| {
        let (pid, server) = server();
        let mut ocount = session.command(env!("CARGO_BIN_EXE_ocount"));
        ocount.args(["--format=json", "-e", "TASK_CLOCK", "-p", &pid]).args(flags);
        let child = after_line(ocount.stdout(Stdio::piped()), "to stop");
        server.release();
        let output = child.wait_with_output().unwrap();
        let rows: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        (rows[0]["TASK_CLOCK"].as_f64().unwrap() as u64, String::from_utf8(output.stderr).unwrap())
    };
    assert!(count(&[]).1.contains("--children includes them"));
    let (nanoseconds, said) = count(&["--children"]);
    assert!(is_about(nanoseconds, 600_000_000) && said.is_empty(), "{nanoseconds}: {said}");
}

#[test]
fn a_command_too_short_for_a_sample_is_not_an_idle_machine() {
    let session = need!(permitted());
    let mut operf = session.command(env!("CARGO_BIN_EXE_operf"));
    run(operf.args(["-d", "session", "-e", "CPU_CLOCK:1000000000", "sleep", "0.2"])).success();
    session.opreport(&[]).refused("ran too briefly");
}

#[test]
fn the_self_test_passes_for_all_that_this_host_counts() {
    let session = need!(permitted());
    let verdicts = session.opcontrol(&["--self-test"]).success().stdout;
    let has_pmu = libperf::host_events().unwrap().missing_pmu().is_none();
    let words: Vec<_> = verdicts.lines().filter_map(|line| line.split(' ').next()).collect();
    let hardware = if has_pmu { "ok" } else { "skipped" };
    assert_eq!(words[..5], ["ok", "ok", hardware, hardware, hardware], "{verdicts}");
    assert!(!session.directory().exists());
}

#[test]
fn a_process_with_sixty_thousand_mappings_has_its_samples_named_or_counted() {
    let session = need!(Session::as_root());
    session.build("mappings.c", "mappings", &[]);
    session.start(&["--callgraph=16"]);
    session.shell("./mappings anonymous 60000; ./mappings file 60000");
    let profile = session.profile(&[]);
    // A loaded machine may keep the daemon from its ring of mappings for too long.
    let (named, lost) = (profile.in_function("/mappings", "hot"), profile.lost("mapping"));
    assert!(named < 900 && named + lost > 400, "{named} and {lost}");
}
