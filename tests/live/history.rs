//! What the daemon keeps, for whom and for how long.

use std::fs;
use std::path::{Path, PathBuf};

use harness::{Missing, need, wait_until};
use nix::sys::signal::Signal;

use crate::profile::is_about;
use crate::session::{Session, signal};

/// A cgroup of the test's own, below the one that it runs in.
struct Cgroup(PathBuf);

impl Cgroup {
    fn new(name: &str) -> Result<Self, Missing> {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let parent = own.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
        let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new).into_iter();
        let mut unified = mounts.filter(|mount| mount.join("cgroup.controllers").exists());
        let made = unified.find_map(|mount| {
            let path = mount.join(parent).join(name);
            fs::create_dir(&path).ok().map(|()| Self(path))
        });
        made.ok_or_else(|| Missing::Prerequisite("a writable cgroup hierarchy".into()))
    }

    fn script(&self, command: &str) -> String {
        format!("echo $$ >'{}/cgroup.procs'; {command}", self.0.display())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
fn samples_keep_their_unit_and_container_after_those_are_gone() {
    let session = need!(Session::as_root());
    let (unit, id) = (
        format!("test-{}.service", std::process::id()),
        format!("{:064x}", u128::MAX - u128::from(std::process::id())),
    );
    session.build("burn.c", "placed", &[]);
    let older = need!(Cgroup::new(&unit));
    session.start(&[]);
    let younger = need!(Cgroup::new(&format!("docker-{id}.scope")));
    session.shell(&older.script("./placed 600"));
    session.shell(&younger.script("for run in $(seq 30); do ./placed 10; done"));
    drop((older, younger));

    assert!(is_about(session.profile(&["--by=unit", "comm:placed"]).under(&unit), 600));
    session.stored(&[&format!("unit:{unit}")]).assert_burnt("/placed", "hot", 600);
    session.stored(&[&format!("container:{}", &id[..12])]).assert_burnt("/placed", "hot", 300);
}

#[test]
fn a_time_range_selects_its_samples_and_a_pause_is_a_gap() {
    let session = need!(Session::as_root());
    session.build("burn.c", "early", &["-DHOT=before_pause"]);
    session.build("burn.c", "late", &["-DHOT=after_pause"]);
    session.start(&[]);
    session.shell("./early 300");
    session.opcontrol(&["--stop"]).success();
    let middle = session.shell("./early 700; date -u +%FT%T.%NZ; ./late 700").stdout;
    session.start(&[]);
    session.shell("./late 300");

    assert_eq!(session.profile(&[]).0["gaps"].as_array().unwrap().len(), 1);
    let (before, after) =
        (session.stored(&["--until", middle.trim()]), session.stored(&["--since", middle.trim()]));
    before.assert_burnt("/early", "before_pause", 300);
    after.assert_burnt("/late", "after_pause", 300);
    assert_eq!(before.in_function("", "after_pause") + after.in_function("", "before_pause"), 0);
}

#[test]
fn the_size_cap_covers_every_file_and_the_oldest_samples_go_first() {
    const CAP: u64 = 3 << 20;
    let session = need!(Session::as_root());
    // Names that do not compress make a table of 300 kB for each copy.
    session.shell("head -c 300000 /dev/urandom | od -An -tx8 -w96 | tr -d ' ' | sed 's/.*/void f&(void){}/' >names.c; cc -c names.c");
    session.build("burn.c", "original", &["names.o", "-Wl,--build-id=none"]);
    let copies = Vec::from_iter(
        (0..16).map(|copy| session.path(format!("copy{copy:02}")).display().to_string()),
    );
    session.start(&["--max-size=3M", &format!("--image={}", copies.join(","))]);
    for copy in &copies {
        session.shell(&format!("cp original {copy}; echo {copy} >>{copy}; {copy} 150"));
        session.opcontrol(&["--dump"]).success();
        assert!(libstore::disk_usage(&session.directory()) <= CAP);
    }
    let profile = session.stored(&[]);
    assert_eq!(profile.in_image(&copies[0]), 0);
    profile.assert_burnt(&copies[15], "hot", 150);
    session.opcontrol(&["--shutdown"]).success();
    assert!(session.log().contains("to stay under --max-size"), "{}", session.log());
}

/// `OPROFILE_FUZZ_FACTOR=20` makes this 200 kills.
#[test]
fn a_kill_at_any_moment_loses_nothing_that_a_dump_acknowledged() {
    let session = need!(Session::as_root());
    let pages = session.build("pages.c", "counted", &[]).display().to_string();
    let mut random = 0x2545_f491_4f6c_dd1d_u64;
    let mut acknowledged = 0;
    for round in 1..=u64::from(harness::seeded(10).cases) {
        session.start(&["--event=PAGE_FAULTS:1", &format!("--image={pages}")]);
        let daemon = session.daemon();
        session.shell("./counted 500");
        session.opcontrol(&["--dump"]).success();
        session.shell("./counted 500");
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let was_dumped = std::thread::scope(|scope| {
            let dump = scope.spawn(|| session.opcontrol(&["--dump"]).status == Some(0));
            std::thread::sleep(std::time::Duration::from_micros((random >> 32) % 30_000));
            signal(daemon, Signal::SIGKILL);
            dump.join().unwrap()
        });
        wait_until("the daemon has ended", || !libperf::procfs::is_running(daemon));
        acknowledged += if was_dumped { 1000 } else { 500 };
        let profile = session.stored(&[]);
        let stored = profile.in_function(&pages, "touch");
        assert!(
            (acknowledged..=1000 * round).contains(&stored),
            "{stored} of {acknowledged} in round {round}"
        );
        assert_eq!(profile.lost("damaged"), 0);
        acknowledged = stored;
    }
}

#[test]
fn a_daemon_carries_on_in_a_store_of_format_1() {
    let session = need!(Session::as_root());
    session.build("burn.c", "newer", &[]);
    let old = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reports/format-1.tar.gz");
    session.shell(&format!("mkdir session; tar -xf '{old}' -C session --strip-components=3"));
    let format = || std::fs::read_to_string(session.directory().join("samples/current/format"));
    assert_eq!(format().unwrap().trim(), "oprofile-rs store 1");
    let old_rows = || session.stored(&["image:demo,libmix.so"]).0["rows"].clone();
    let before = old_rows();
    assert!(session.stored(&[]).in_image("/demo") > 0);

    session.start(&["--max-age=none"]);
    session.shell("./newer 300");
    session.opcontrol(&["--shutdown"]).success();
    assert_eq!(format().unwrap().trim(), "oprofile-rs store 2");
    assert_eq!(old_rows(), before);
    let both = session.stored(&[]);
    both.assert_burnt("/newer", "hot", 300);
    assert!(both.in_image("/demo") > 0);
    assert!(crate::recorded::recorded(&session).iter().any(|it| it.process.command == "newer"));
}
