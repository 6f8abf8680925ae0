//! Known answers under `operf`.

use std::fs;
use std::path::{Path, PathBuf};

use harness::{Missing, need, run};

use super::rows::{Rows, assert_within};
use super::{Account, session};
use crate::operf::operf;
use crate::session::Session;

/// Gives what the threads printed.
fn record(session: &Session, flags: &[&str], cases: &str) -> String {
    // The temporary folder may be in memory, where fsync has nothing to wait for.
    let synced = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = operf(session, &[&["--waits"], flags, &["./waits"]].concat());
    run(command.args(cases.split(' ')).env("SYNCED_FILE", synced.path())).success().stdout
}

#[test]
fn each_wait_has_its_time_kind_and_stack() {
    let session = need!(session());
    let printed = record(&session, &[], "mutex hang reader receiver naps");
    let rows = Rows::of(&session, &["--waits"]);
    let kinds = [("mutex", "lock"), ("reader", "pipe"), ("receiver", "network"), ("naps", "timer")];
    for (case, kind) in kinds {
        assert_within(5, rows.at(kind, case), Account::of(&printed, case).blocked, &rows);
    }
    assert_within(5, rows.at("lock", "hang"), Account::of(&printed, "main").life, &rows);

    let folded = session.opreport(&["--waits", "--format=folded", "comm:mutex"]).success().stdout;
    let stack = folded.lines().find(|line| line.starts_with("mutex;[lock];")).unwrap();
    assert!(stack.contains(";run_case;mutex;") && stack.contains("futex"), "{stack}");
    assert!(!stack.contains("[truncated]") && !stack.contains("bpf_"), "{stack}");
}

#[test]
fn fsync_waits_for_the_disk() {
    let session = need!(session());
    let own = Account::of(&record(&session, &[], "syncer"), "syncer");
    let rows = Rows::of(&session, &["--waits", "comm:syncer"]);
    let (disk, queued) = (rows.at("disk", "syncer"), rows.at("run-queue", "syncer"));
    assert_within(5, disk + queued, own.blocked + own.queued, &rows);
    assert!(2 * disk > own.blocked, "{rows:#?}");
}

#[test]
fn two_spinners_on_one_cpu_wait_for_each_other() {
    let session = need!(session());
    let printed = record(&session, &[], "spin spin_too");
    let rows = Rows::of(&session, &["event:RUN_QUEUE", "--by=comm"]);
    for thread in ["spin", "spin_too"] {
        let queued = Account::of(&printed, thread).queued;
        assert!(queued > 400_000_000, "{printed}");
        assert_within(5, rows.sum(|row| row.owner == thread), queued, &rows);
    }
}

/// The clock misses a quarter of the time of a thread that does little but switch.
#[test]
fn a_threads_wall_time_is_its_life() {
    let session = need!(session());
    for events in [&[][..], &["--events=PAGE_FAULTS:100hz"]] {
        let mut command = session.command(env!("CARGO_BIN_EXE_operf"));
        command.args(["-d", "session", "--waits"]).args(events);
        let threads = ["mixed", "blinks", "rally"];
        let printed = run(command.arg("./waits").args(threads)).success().stdout;
        let rows = Rows::of(&session, &["--wall"]);
        for thread in threads {
            let life = Account::of(&printed, thread).life;
            assert_within(2, rows.sum(|row| row.owner == thread), life, &rows);
        }
        let mixed = Rows::of(&session, &["--wall", "-l", "comm:mixed"]);
        assert_within(10, mixed.sum(|row| row.kind == "running"), 500_000_000, &mixed);
        // Where `blinks` keeps preempting it, much of that is in the kernel or has no stack.
        assert!(mixed.at("running", "burn") > 200_000_000, "{mixed:#?}");
    }
    let usual = session.opreport(&["--format=json"]).success().stdout;
    assert!(usual.contains("PAGE_FAULTS") && !usual.contains("_CPU"), "{usual}");
}

#[test]
fn totals_stay_right_in_a_storm_that_is_past_the_budget() {
    let session = need!(session());
    let life = Account::of(&record(&session, &[], "swarm rally"), "main").life;
    let rows = Rows::of(&session, &["--idle"]);
    assert_within(10, rows.sum(|row| row.function == "fidget"), 200 * life, &rows);
}

#[test]
fn idle_pools_are_one_total_that_a_flag_opens() {
    let session = need!(session());
    let life = Account::of(&record(&session, &[], "pools mutex"), "main").life;
    let (folded, opened) = (Rows::of(&session, &["--waits"]), Rows::of(&session, &["--idle"]));
    let mut blocked = folded.list.iter().filter(|row| row.kind != "run-queue");
    assert_eq!(blocked.next().unwrap().function, "mutex", "{folded:#?}");
    assert_eq!((opened.idle, opened.sum(|row| row.kind == "idle")), (0, folded.idle));
    for pool in ["idle_in_timer", "idle_in_epoll", "idle_in_accept"] {
        assert_within(30, opened.at("idle", pool), 20 * life, &opened);
    }
    let text = session.opreport(&["--waits"]).success().stdout;
    assert!(text.contains(&format!("{:.4} seconds of idle", folded.idle as f64 / 1e9)), "{text}");
}

#[test]
fn a_wait_is_charged_to_the_moments_that_it_covered() {
    let session = need!(session());
    record(&session, &[], "phases");
    let steps = ["event:OFF_CPU", "comm:phases", "--step=100ms", "--values=events", "--format=csv"];
    let csv = session.opreport(&steps).success().stdout;
    let millis = csv.lines().skip(1).map(|line| line.split(',').nth(3).unwrap().parse::<u64>());
    let millis = Vec::from_iter(millis.map(|it| (it.unwrap() + 500_000) / 1_000_000));
    let full = millis.iter().filter(|&&it| it == 100).count();
    assert!((14..=15).contains(&full) && millis.iter().all(|&it| it <= 101), "{millis:?}");
    assert!(millis[0] < 50 && millis[millis.len() - 2] < 50, "{millis:?}");
}

/// A cgroup that may use a fifth of a CPU, below the one that the test runs in.
struct Quota(PathBuf);

impl Quota {
    fn new(name: &str) -> Result<Self, Missing> {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let in_hierarchy = |line: &str| {
            let [_, controllers, path] = Vec::from_iter(line.splitn(3, ':'))[..] else {
                return None;
            };
            let (file, limit) = match controllers {
                "" => ("cpu.max", "20000 100000"),
                _ if controllers.split(',').any(|it| it == "cpu") => ("cpu.cfs_quota_us", "20000"),
                _ => return None,
            };
            let group =
                Self(Path::new("/sys/fs/cgroup").join(controllers).join(&path[1..]).join(name));
            fs::create_dir(&group.0).ok()?;
            let file = Some(group.0.join(file)).filter(|file| file.exists())?;
            fs::write(file, limit).ok().map(|()| group)
        };
        own.lines()
            .find_map(in_hierarchy)
            .ok_or(Missing::Prerequisite("a cgroup with a CPU quota".into()))
    }

    fn throttled(&self) -> u64 {
        let statistics = fs::read_to_string(self.0.join("cpu.stat")).unwrap();
        let figure =
            |key| statistics.lines().find_map(|it| it.strip_prefix(key)?.parse::<u64>().ok());
        figure("throttled_time ").or_else(|| Some(1000 * figure("throttled_usec ")?)).unwrap()
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
fn a_quota_is_told_from_other_tasks() {
    let session = need!(session());
    let quota = need!(Quota::new(&format!("waits-{}", std::process::id())));
    let limited =
        format!("echo $$ >'{}/cgroup.procs'; exec taskset -c 0 ./waits spin", quota.0.display());
    let script = "sh -c \"$0\" & ./waits spin_too; wait";
    let printed =
        run(&mut operf(&session, &["--waits", "sh", "-c", script, &limited])).success().stdout;
    let rows = Rows::of(&session, &["--waits", "--by=comm"]);
    let of = |thread: &str, kind: &str| rows.sum(|row| row.owner == thread && row.kind == kind);
    assert_within(10, of("spin", "throttled"), quota.throttled(), &rows);
    assert_eq!(of("spin_too", "throttled"), 0);
    assert_within(5, of("spin_too", "run-queue"), Account::of(&printed, "spin_too").queued, &rows);
}
