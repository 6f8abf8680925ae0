//! The real tools on a real PMU driver and under real systemd, in the machine that `scripts/guest`
//! builds. Each test boots it on a script from `scenarios/`, and judges what the steps printed.
//!
//! QEMU's PMU counts cycles and instructions only, and with `-icount shift=3` every instruction
//! takes exactly 8 cycles.
#![allow(clippy::unwrap_used, reason = "a fixture that cannot be set up fails the test")]

mod hosts;
mod machine;
mod unwinding;
mod waits;
mod weights;

use std::process::Command;

use harness::{need, run};
use machine::{Machine, Results, boot};
use serde_json::Value;

const IPC: f64 = 1.0 / 8.0;

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!(
        (value / expected - 1.0).abs() <= tolerance,
        "{value} is not within {tolerance} of {expected}"
    );
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

fn rows(report: &Value) -> impl Iterator<Item = &Value> {
    report["rows"].as_array().unwrap().iter()
}

/// A symbol's samples of the event in this column.
fn samples(report: &Value, symbol: &str, column: usize) -> f64 {
    rows(report)
        .filter(|row| row["symbol"] == symbol)
        .map(|row| number(&row["samples"][column]))
        .sum()
}

#[track_caller]
fn assert_three_to_one(report: &Value, column: usize) {
    assert_near(samples(report, "heavy", column) / samples(report, "light", column), 3.0, 0.1);
}

#[test]
fn counting() {
    let results = need!(boot("counting", Machine::BARE));
    results.assert_says("check", "Arm PMUv3");
    results.assert_says("short_children", "so have their parents");
    assert_eq!(results.json("cpu")["cores"][0]["model"], "0x41d07");
    let listed = results.json("available");
    assert_eq!([&listed[0]["available"], &listed[1]["available"]], [true, false]);
    results.assert_says("default", "CPU_CLK_UNHALTED:");
    results.step("llc_misses").refused("does not advertise").refused("CPU_CLOCK");
    results.assert_says("silent", "counted nothing");

    let [cycles, instructions] =
        ["cycles", "instructions"].map(|name| number(&results.json(name)[0][name]));
    let twelve = results.json("twelve")[0].take();
    let shares = twelve["percent_counted"].as_object().unwrap();
    assert_eq!(shares.len(), 12);
    for (name, percent) in shares {
        let is_cycles = ["cyc", "clk", "r11"].iter().any(|part| name.to_lowercase().contains(part));
        assert_near(number(&twelve[name]), if is_cycles { cycles } else { instructions }, 0.1);
        assert!(number(percent) < 90.0, "{name} was not multiplexed");
    }

    results.assert_says("ipc", "group 0: PAPI_TOT_CYC");
    results.assert_says("ipc", "group 0: PAPI_TOT_INS");
    assert_near(number(&results.json("ipc")[0]["ipc"]), IPC, 0.02);
    let regions = results.json("regions");
    let (heavy, light) = (&regions[0], &regions[2]);
    assert_eq!([&heavy["CALLS"], &light["CALLS"]], [5, 5]);
    assert_near(number(&heavy["PAPI_TOT_INS"]) / number(&light["PAPI_TOT_INS"]), 3.0, 0.1);
    assert_near(number(&light["ipc"]), IPC, 0.02);
}

#[test]
fn sampling() {
    let results = need!(boot("sampling", Machine::BARE));
    assert_three_to_one(&results.json("ratio"), 0);
    assert!(samples(&results.json("kernel"), "__arch_clear_user", 0) > 100.0);
    assert_archive_reads_here(&results);

    let together = results.json("together");
    assert_three_to_one(&together, 0);
    assert_three_to_one(&together, 1);
    results.assert_says("together", "r37 had a counter, which stayed at zero");
    let report = results.json("ipc");
    for symbol in ["heavy", "light"] {
        let row = rows(&report).find(|row| row["symbol"] == symbol).unwrap();
        assert_near(number(&row["metrics"]["ipc"]["value"]), IPC, 0.1);
    }

    let folded = results.step("stacks").success().stdout;
    let (mut whole, mut all) = (0.0, 0.0);
    for (stack, count) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        let count: f64 = count.parse().unwrap();
        let through_recursion = format!(";main{};", ";descend".repeat(20));
        all += if stack.contains(";compare") { count } else { 0.0 };
        whole += if stack.contains(";compare") && stack.contains(&through_recursion) {
            count
        } else {
            0.0
        };
    }
    assert!(all > 100.0 && whole / all >= 0.99, "{folded}");
}

fn assert_archive_reads_here(results: &Results) {
    let archive = format!("archive:{}", results.path("archive").display());
    let mut opreport = Command::new(env!("CARGO_BIN_EXE_opreport"));
    let here = run(opreport.args(["-l", "--format=json", &archive])).success();
    let here: Value = serde_json::from_str(&here.stdout).unwrap();
    for symbol in ["heavy", "light"] {
        assert_eq!(samples(&here, symbol, 0), samples(&results.json("ratio"), symbol, 0));
    }
}

#[test]
fn restricted() {
    let results = need!(boot("restricted", Machine::BARE));
    results.assert_says("check", "hides its addresses");
    let hidden = results.json("hidden");
    let top = &hidden["rows"][0];
    assert!(top["image"].as_str().unwrap().contains("hidden") && top["symbol"].is_null(), "{top}");
    assert_eq!(results.step("hidden").stderr.matches("kptr_restrict").count(), 1);

    results.assert_says("throttled", "and on the worst, CPU 0, for");
    let notes = results.step("unthrottled").success().stderr;
    assert!(!notes.contains("throttled"), "{notes}");
    results.assert_says("cut", "the kernel cut");
    assert!(!results.step("uncut").success().stderr.contains("the kernel cut"));
    assert!(samples(&results.json("throttled"), "heavy", 0) > 20.0);

    results.assert_says("self_test_as_user", "5 right, 0 wrong, 1 not tested");
    results.step("paranoid_3").refused("perf_event_paranoid");
    results.assert_says("paranoid_2", "user mode");
    assert_three_to_one(&results.json("paranoid_2"), 0);
}

#[test]
fn service() {
    let results = need!(boot("service", Machine::SYSTEMD));
    results.assert_says("paranoid", "3");
    let unit = results.step("unit").success().stdout;
    assert!(unit.contains("ActiveState=active") && unit.contains("NRestarts=0"), "{unit}");
    let pid = unit.lines().find_map(|line| line.strip_prefix("MainPID=")).unwrap();
    results.assert_says("status", &format!("Daemon running: pid {pid}\n"));
    results.assert_says("status", "CPU budget: 1% of all CPUs");
    assert_eq!(results.step("unit_after").stdout, unit);

    assert!(samples(&results.json("kernel"), "__arch_clear_user", 0) > 20.0);
    assert!(samples(&results.json("member"), "__arch_clear_user", 0) > 20.0);
    assert_eq!(results.step("stranger").refused("oprofile").stdout, "");
    results.step("stranger_files").refused("Permission denied");
    assert_eq!(results.step("stranger_stop").status, Some(1));

    for step in ["first_online", "back_online"] {
        assert!(samples(&results.json(step), "heavy", 0) > 20.0, "{:?}", results.step(step));
    }

    results.assert_says("shipper_off", "ActiveState=inactive");
    for line in ["Name:\topship", "CapEff:\t0000000000000000", "Seccomp:\t2"] {
        results.assert_says("shipper", line);
    }
    assert!(!results.step("shipper").stdout.contains("Uid:\t0\t"));
    results.assert_says("shipped", "opship_errors_total 0\n");
    assert!(!results.step("shipped").stdout.contains("opship_samples_total 0\n"));
    results.assert_says("requests", "Bearer t0ken");
}

#[test]
fn python_has_its_frames_under_the_unit() {
    let results = need!(boot("python", Machine::WITH_PYTHON));
    results.assert_says("release", "6.1.");
    results.assert_says("check", "ok      runtimes");
    results.assert_says("unit", "NRestarts=0");
    let folded = results.step("stacks").success();
    let count = |parts: &[&str]| -> f64 {
        let rows = folded.stdout.lines().filter_map(|line| line.rsplit_once(' '));
        let rows = rows.filter(|(stack, _)| parts.iter().all(|part| stack.contains(part)));
        rows.map(|(_, count)| count.parse::<f64>().unwrap()).sum()
    };
    let heavy = count(&[";main (turns.py:28);Worker.heavy (turns.py:"]);
    let light = count(&[";main (turns.py:29);Worker.light (turns.py:"]);
    assert!((2.0..4.5).contains(&(heavy / light)), "{heavy}:{light} in {folded:?}");
    let whole = count(&[";main (turns.py:"]) - count(&[";main (turns.py:", "[truncated]"]);
    assert!(whole >= 0.95 * count(&[]), "{whole} in {folded:?}");
}

#[test]
fn a_service_installed_without_systemd_starts_as_the_message_says() {
    let results = need!(boot("service-from-image", Machine::SYSTEMD));
    results.assert_says("install", "systemd is not running");
    results.step("followed").success();
    results.assert_says("unit", "ActiveState=active");
    results.assert_says("unit", "UnitFileState=enabled");
    results.assert_says("status", "Daemon running");
}
