//! Counting a command.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use harness::{need, program, root, run};

use crate::bench::{Bench, OCOUNT, assert_between, rows};

#[test]
fn pages_touched_and_the_cpu_time_of_children_are_known() {
    need!(root());
    let bench = Bench::new();
    let count = |work| bench.rows(&format!("-e PAGE_FAULTS,TASK_CLOCK ./work {work}")).remove(0);
    assert_between(&count("children 3 touch 5000")["PAGE_FAULTS"], 15_000.0, 15_400.0);
    // The kernel's task clock runs on while a hypervisor has the CPU; a thread's CPU time does not.
    assert_between(&count("children 3 burn 200")["TASK_CLOCK"], 0.59e9, 1.1e9);
}

#[test]
fn totals_agree_with_perf_stat() {
    need!(root().and(program("perf")));
    let (bench, work) = (Bench::new(), "./work threads 500 children 2 touch 3000");
    let perf =
        run(&mut bench.command("perf", &format!("stat -x, -e page-faults {work}"))).success();
    let theirs: f64 = perf.stderr.split(',').next().unwrap().parse().unwrap();
    assert_between(
        &bench.rows(&format!("-e page-faults {work}"))[0]["page-faults"],
        0.98 * theirs,
        1.02 * theirs,
    );
}

#[test]
fn modes_are_counted_apart() {
    need!(root());
    let row =
        Bench::new().rows("-e PAGE_FAULTS::0:1,PAGE_FAULTS:0:1:0 ./work touch 5000").remove(0);
    assert_between(&row["PAGE_FAULTS::0:1"], 5000.0, 5200.0);
    assert_between(&row["PAGE_FAULTS:0:1:0"], 0.0, 50.0);
}

#[test]
fn the_commands_status_and_signals_are_passed_on() {
    need!(root());
    let bench = Bench::new();
    assert_eq!(bench.ocount("./work exit 7").status, Some(7));
    bench.ocount("./absent").refused("cannot run \"./absent\"");
    let mut command = bench.command(OCOUNT, "-e cs sh -c");
    let ended = run(command.arg("kill -TERM $PPID; exec sleep 600").stdin(Stdio::null()));
    assert_eq!((ended.status, ended.stdout.contains("Event counts")), (Some(128 + 15), true));
}

#[test]
fn nothing_runs_until_everything_is_checked() {
    need!(root());
    let bench = Bench::new();
    for (arguments, cause) in [
        ("-e PAGE_FALTS", "did you mean PAGE_FAULTS?"),
        ("--metric=a=1+PAGE_FALTS/T", "metric a, column 3: no such event"),
        ("--metric=a=page-faults/T", "goes in braces"),
        ("--metric=a=(T", "column 3: `)` is missing"),
        ("--metric=a=T/CALLS", "CALLS needs --region"),
        ("--metric=scope=T", "already taken"),
        ("--region=_start", "would overwrite argc"),
        ("-e TASK_CLOCK:u", "counts a clock in both modes"),
        ("-e CPU_CLOCK:0:1:0", "counts a clock in both modes"),
        ("-e CONTEXT_SWITCHES:u", "would always be zero"),
        ("--set=l9", "there are branch, flops"),
        ("-i 0", "milliseconds above 0"),
        ("-f /absent/out", "cannot create"),
        ("-C 9999", "CPU 9999 is offline"),
        ("--cgroup absent", "no cgroup absent"),
        ("-p 2147483647", "no process"),
    ] {
        bench.ocount(&format!("{arguments} touch ran")).refused(cause);
        assert!(!bench.path("ran").exists(), "{arguments}");
    }
}

#[test]
fn an_ordinary_user_gets_what_the_paranoid_level_allows() {
    need!(root());
    let bench = Bench::new();
    fs::copy(OCOUNT, bench.path("ocount")).unwrap();
    fs::set_permissions(bench.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    // Through a shell's retry, since another test's fork may briefly hold the copy open for writing.
    let as_nobody = |arguments: &str| {
        let script = format!(
            "until ./ocount -u >/dev/null 2>&1; do :; done; ./ocount --format=json {arguments}"
        );
        run(bench.command("sh", "-c").arg(script).uid(65534).gid(65534))
    };
    let outcome = as_nobody("--set=os ./work touch 2000");
    match libperf::kernel_setting("perf_event_paranoid").unwrap() {
        3.. if outcome.status == Some(1) => drop(outcome.refused("use sudo")),
        level => {
            let row = rows(&outcome.stdout).remove(0);
            assert_between(&row["PAGE_FAULTS"], 2000.0, 2200.0);
            assert_eq!(outcome.stderr.contains("user mode only"), level >= 2);
            assert!(!outcome.stderr.contains("for TASK_CLOCK"), "a clock counts both modes");
            assert_eq!(
                row.get("CONTEXT_SWITCHES").is_none(),
                level >= 2,
                "it would always be zero"
            );
            as_nobody("--region=outer ./work").refused("needs root");
        }
    }
}

/// A package PMU and a sensor, in a sysfs of the test's own. The PMU has the software type, so its
/// event is the CPU clock, which counts the elapsed time once on each CPU that it is opened on.
#[test]
fn a_package_event_counts_once_in_its_unit_beside_a_temperature() {
    need!(root().and(program("unshare")));
    let bench = Bench::new();
    let script = format!(
        "mount -t tmpfs none /sys/bus/event_source/devices && mount -t tmpfs none /sys/class &&
         mkdir -p /sys/class/hwmon/hwmon0 /sys/bus/event_source/devices/meter/events &&
         (cd /sys/class/hwmon/hwmon0; echo chip >name; echo 41500 >temp1_input) &&
         (cd /sys/bus/event_source/devices/meter; echo 1 >type; echo 0 >cpumask
          echo config=0 >events/on; echo 1e-9 >events/on.scale; echo Joules >events/on.unit) &&
         {OCOUNT} --format=json --temperatures -s -e meter/on/ '--metric=watts={{meter/on/}}/T' sleep 1"
    );
    let row = rows(&run(bench.command("unshare", "--mount sh -c").arg(script)).success().stdout)
        .remove(0);
    assert_between(&row["watts"], 0.8, 1.2);
    assert_eq!(
        (&row["units"]["meter/on/"], &row["hwmon0/chip/temp1"]),
        (&"Joules".into(), &41.5.into())
    );
}
