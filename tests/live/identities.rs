//! Each sample has its process, with that one's arguments and user.

use std::collections::BTreeSet;
use std::fs;

use harness::{Missing, need, run, wait_until};
use libstore::{Process, SECOND};

use crate::operf::{operf, permitted};
use crate::profile::{Profile, is_about};
use crate::recorded::{Recorded, Work, descriptions, recorded, snapshot, words};
use crate::session::{CLOCK, NOBODY, Session};

pub(crate) const FAULTS: &str = "--event=PAGE_FAULTS:997hz";

fn with_job() -> Result<Session, Missing> {
    Session::as_root().inspect(|session| _ = session.build("job.c", "job", &[]))
}

fn dumped(session: &Session) -> Vec<Recorded> {
    session.opcontrol(&["--dump"]).success();
    recorded(session)
}

/// The one description that the store has of a job, and its samples.
#[track_caller]
fn only(all: &[Recorded], work: &Work) -> (Process, u64) {
    let mut found = Vec::from_iter(descriptions(all, work.pid, "job"));
    assert_eq!(found.len(), 1, "{found:#?}");
    found.remove(0)
}

#[test]
fn a_process_that_is_older_than_the_daemon_is_the_same_one_after_a_restart() {
    for event in [CLOCK, FAULTS] {
        let session = need!(with_job());
        let elder = session.hold("exec ./job 300 held 'an elder'");
        session.start(&[event]);
        let elder = Work::parse(&elder.release()).remove(0);
        let (process, samples) = only(&dumped(&session), &elder);
        assert!(samples > 50, "{event}: {samples}");
        assert_eq!(words(&process), "./job 300 held an elder");
        assert_eq!(
            (process.parent, process.uid, &*process.user),
            (std::process::id(), Some(0), "root")
        );
        assert_eq!((process.executable, process.command), (session.path("job"), "job".into()));
        assert!((elder.time.start - 60 * SECOND..elder.time.start).contains(&process.start));
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
        assert_eq!(
            format!("{:032x}", u128::from_be_bytes(process.boot)),
            boot.trim().replace('-', "")
        );

        // The first daemon sees this one's fork, and the second finds it in /proc.
        let mut lasting = session.hold("echo; exec ./job 600000");
        let pid = lasting.0.id();
        let samples = || descriptions(&dumped(&session), pid, "job").into_values().sum::<u64>();
        wait_until("it is sampled", || samples() > 20);
        session.opcontrol(&["--shutdown"]).success();
        session.start(&[event]);
        let before = samples();
        wait_until("it is sampled again", || samples() > before + 20);
        lasting.0.kill().unwrap();
        lasting.0.wait().unwrap();
        let found = descriptions(&recorded(&session), pid, "job");
        assert_eq!(BTreeSet::from_iter(found.keys().map(|it| it.start)).len(), 1, "{found:#?}");
        let selected = ["--by=process", "comm:job", &format!("pid:{pid}"), "--format=json"];
        let report = Profile::parse(&session.opreport(&selected).success().stdout);
        assert_eq!(report.0["rows"].as_array().unwrap().len(), 1, "{}", report.0);
    }
}

#[test]
fn processes_of_forty_milliseconds_have_their_own_arguments() {
    for event in [CLOCK, FAULTS] {
        let session = need!(with_job());
        // It goes first, however loaded the machine is.
        let start = ["-n", "-15", env!("CARGO_BIN_EXE_opcontrol"), "--start", event];
        run(session.command("nice").args(start)).success();
        let runs =
            Work::parse(&session.shell("for n in $(seq 0 39); do ./job 40 run-$n; done").stdout);
        let (all, mut known) = (dumped(&session), 0);
        for (number, work) in runs.iter().enumerate() {
            let own = format!("./job 40 run-{number}");
            let found = Vec::from_iter(descriptions(&all, work.pid, "job").keys().map(words));
            assert!(found.iter().all(|line| line.is_empty() || *line == own), "{own}: {found:?}");
            known += usize::from(found.contains(&own));
        }
        assert!(known >= 36, "{event}: {known} of 40");
    }
}

#[test]
fn a_worker_has_its_parents_arguments_or_the_title_and_user_that_it_took() {
    let session = need!(with_job());
    session.start(&[]);
    let workers = Work::parse(&session.shell("./job server").stdout);
    let all = dumped(&session);
    for (work, expected) in workers.iter().zip([("./job server", 0), ("job: idle", NOBODY)]) {
        // A slice may have ended before the change.
        let found = descriptions(&all, work.pid, "job");
        assert!(is_about(found.values().sum(), 400), "{found:#?}");
        assert!(found.keys().any(|it| (&*words(it), it.uid.unwrap()) == expected), "{found:#?}");
    }
    assert_eq!(workers.len(), 2);
}

#[test]
fn an_exec_begins_another_record_and_a_reused_pid_another_start() {
    let session = need!(with_job());
    session.build("family.c", "family", &["-pthread"]);
    session.shell("mkdir a b; cp job a; cp job b");
    session.start(&[]);
    let script = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done; exec ./job 300 after";
    let work = Work::parse(&session.shell(script).stdout).remove(0);
    let heirs = Work::parse(&session.shell("./family same-pid a/job b/job").stdout);
    let all = dumped(&session);

    let (after, _) = only(&all, &work);
    let is_shell = |it: &&Recorded| it.process.pid == work.pid && it.process.command == "sh";
    let before = &all.iter().filter(is_shell).max_by_key(|it| it.tick.end).unwrap().process;
    assert_eq!(
        (words(before), words(&after)),
        (format!("sh -ec {script}"), "./job 300 after".into())
    );
    assert_eq!((before.start, before.parent), (after.start, after.parent));

    let [first, second] = ["a/job", "b/job"].map(|program| {
        let found = descriptions(&all, heirs[0].pid, program);
        assert!(found.keys().all(|it| words(it) == format!("{program} 300")), "{found:#?}");
        found.keys().next().unwrap().start
    });
    assert!(second >= first + SECOND / 4);
}

#[test]
fn a_kernel_thread_has_a_name_and_a_start_and_no_arguments() {
    let session = need!(Session::as_root());
    let sees_kernel = fs::read_to_string("/proc/2/comm").is_ok_and(|name| name == "kthreadd\n");
    need!(sees_kernel.then_some(()).ok_or(Missing::Prerequisite("the host's PIDs".into())));
    session.start(&["--event=CONTEXT_SWITCHES:1"]);
    let find = || dumped(&session).into_iter().find(|it| it.process.parent == 2);
    wait_until("a kernel thread is sampled", || find().is_some());
    let process = find().unwrap().process;
    assert!(process.start > 0 && !process.command.is_empty(), "{process:?}");
    assert_eq!(
        (words(&process), process.executable, process.uid),
        (String::new(), "".into(), Some(0))
    );
}

#[test]
fn operf_knows_the_arguments_of_its_command_however_brief_or_long() {
    let session = need!(permitted());
    session.build("job.c", "job", &[]);
    for word in ["brief".to_owned(), "long".repeat(2000)] {
        let mut command = operf(&session, &["-e", "PAGE_FAULTS:1", "./job", "0", &word]);
        let work = Work::parse(&run(&mut command).success().stdout).remove(0);
        let (process, _) = only(&recorded(&session), &work);
        let mut expected = format!("./job 0 {word}");
        expected.truncate(4096);
        assert_eq!(
            (words(&process), process.uid),
            (expected, Some(nix::unistd::geteuid().as_raw()))
        );
    }
}

/// Whether the secret is in a file of the session directory, or in the store once that is unpacked.
fn holds_secret(session: &Session, work: &[Work]) -> bool {
    let all = recorded(session);
    assert!(work.iter().all(|work| !descriptions(&all, work.pid, "job").is_empty()));
    let search = run(session.command("grep").args(["-rq", "-D", "skip", "hunter2", "session"]));
    search.status != Some(1) || all.iter().any(|it| words(&it.process).contains("hunter2"))
}

#[test]
fn without_command_lines_the_daemon_keeps_no_argument() {
    for is_recorded in [true, false] {
        let session = need!(with_job());
        let elder = session.hold("exec ./job 100 held hunter2");
        session.start(&["--verbose=all", &format!("--command-lines={is_recorded}")]);
        let output = elder.release() + &session.shell("./job 100 hunter2").stdout;
        session.opcontrol(&["--shutdown"]).success();
        assert_eq!(holds_secret(&session, &Work::parse(&output)), is_recorded);
        assert_eq!(recorded(&session).iter().any(|it| !words(&it.process).is_empty()), is_recorded);
    }
}

#[test]
fn settings_from_another_file_do_not_turn_arguments_on_in_silence() {
    let session = need!(Session::as_root());
    session.start(&["--command-lines=false"]);
    let directory = format!("--session-dir={}", session.directory().display());
    let mut opcontrol = session.command(env!("CARGO_BIN_EXE_opcontrol"));
    opcontrol.env("OPROFILE_CONFIG", session.path("other.toml"));
    let outcome = run(opcontrol.args([&directory, "--event=CPU_CLOCK:97hz"])).success();
    assert!(outcome.stderr.contains("are recorded from now on"), "{outcome:?}");
}

#[test]
fn without_command_lines_operf_keeps_no_argument() {
    let cases: [(&[&str], &str, bool); 3] = [
        (&[], "", true),
        (&["--command-lines=false"], "", false),
        (&[], "command-lines = false", false),
    ];
    for (flags, settings, is_recorded) in cases {
        let session = need!(permitted());
        session.build("job.c", "job", &[]);
        fs::write(session.settings(), settings).unwrap();
        let script = ["-V", "all", "sh", "-c", "./job 100 hunter2; true"];
        let output = run(operf(&session, flags).args(script)).success().stdout;
        assert_eq!(holds_secret(&session, &Work::parse(&output)), is_recorded);
    }
}

#[test]
fn slices_have_a_machine_id_that_is_not_the_systems_own() {
    let session = need!(Session::as_root());
    need!(harness::program("unshare"));
    let own = fs::metadata("/etc/machine-id").map(drop);
    need!(own.map_err(|_| Missing::Prerequisite("/etc/machine-id".into())));
    session.build("job.c", "job", &[]);
    let recorded_with = |id: u128| {
        fs::write(session.path("id"), format!("{id:032x}\n")).unwrap();
        let script = "mount --bind id /etc/machine-id; exec \"$0\" -d session ./job 50";
        let arguments = ["--mount", "sh", "-ec", script, env!("CARGO_BIN_EXE_operf")];
        run(session.command("unshare").args(arguments)).success();
        let machine = snapshot(&session).slices_with_details().next().unwrap().1.machine;
        u128::from_be_bytes(machine.unwrap())
    };
    let [first, again, other] = [7, 7, 8].map(recorded_with);
    assert!(first == again && first != other && first != 7);
}
