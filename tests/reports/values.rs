//! `--values`: events or time in place of samples.

use harness::{need, program};
use libstore::Unit;
use serde_json::json;

use crate::consumers::{fields, pprof};
use crate::layouts::transcript;
use crate::program::Program;
use crate::replay::{Recording, Session, by_library, evenly_sampled, event, plain, workload};

/// Makes a workload's 1,000 samples five seconds of CPU time, and so half a CPU.
fn clock(recording: &mut Recording, _: u32) {
    recording.event = event("CPU_CLOCK", 5_000_000);
}

#[test]
fn events() {
    let session = Session::of([evenly_sampled(workload(0, by_library))]);
    let flags = [
        "",
        "-la -t 10",
        "-cn -i light",
        "--tree -t 50",
        "--timeline",
        "--format=csv",
        "--format=folded comm:other",
        "--format=callgrind comm:other",
        "-X -t 40",
    ];
    let commands = flags.map(|flags| format!("opreport --values=events {flags}"));
    insta::assert_snapshot!("events", transcript(&session, &commands), "");
}

#[test]
fn time() {
    let session = Session::of([workload(0, clock), Recording::at(10)]);
    session.write("old", [workload(0, clock)]);
    let flags = [
        "",
        "-da -t 40",
        "-cn -i light",
        "--tree -t 50",
        "--timeline",
        "--timeline --format=csv",
        "-l -t 10 { session:old } { comm:other }",
        "-l --format=csv -t 40 { session:old } {}",
        "--format=flamegraph comm:other",
    ];
    let commands = flags.map(|flags| format!("opreport --values=time {flags}"));
    insta::assert_snapshot!("time", transcript(&session, &commands), "");

    let row = &session.json("-l --values=time { session:old } {}")["rows"][0];
    let lists = ["samples", "seconds", "cpus", "old_seconds", "old_cpus"].map(|name| &row[name][0]);
    assert_eq!(json!(lists), json!([500, 2.5, 0.125, 2.5, 0.25]));
    assert_eq!(session.json("--timeline --values=time")["rows"][0]["cpus"], json!([0.5]));
}

#[test]
fn the_cpus_of_machines_that_ran_side_by_side_add_up() {
    let session = Session::of([workload(0, clock)]);
    let mut other = workload(0, clock);
    other.slice.host.name = "beta".into();
    session.write("other", [other]);
    let report = session.json("--values=time --by=cgroup session:current,other");
    assert_eq!(report["rows"][0]["cpus"], json!([1.0]));
}

#[test]
fn annotation_takes_values_too() {
    let session = Session::new();
    let mut recording = Program::build(session.path(), &[]).recording();
    recording.slice.events[0] = event("CPU_CLOCK", 100_000);
    session.write("current", [recording]);
    for (values, columns, margin) in
        [("events", "ns", "        70000000"), ("time", "seconds, CPUs", "      0.0700    0.0070")]
    {
        let listing = session.output(&format!("opannotate -s --values={values}"));
        let blank = " ".repeat(margin.len() + 9);
        for expected in [
            format!(" * Columns: {columns}, %\n"),
            format!("\n{margin} 70.0000 :    sink += i * i;\n{blank}:}}\n"),
        ] {
            assert!(listing.contains(&expected), "{expected}:\n{listing}");
        }
    }
}

#[test]
fn pprof_takes_values_too() {
    need!(program("go"));
    let session = Session::of([workload(0, clock)]);
    for values in ["events", "time"] {
        session.output(&format!("opreport --format=pprof --values={values} -o profile.pb.gz"));
        assert_eq!(fields(&pprof(&session, "-top"), "heavy")[0], "2500ms");
    }
}

#[test]
fn time_is_refused_where_it_has_no_meaning() {
    let session = Session::of([workload(0, plain)]);
    for command in ["opreport", "opreport --format=html", "opreport --watch", "opannotate -a"] {
        let cause = "CPU_CLK_UNHALTED is not one; use --values=events";
        session.run(&format!("{command} --values=time")).refused(cause);
    }
    session.write("current", [workload(10, clock)]);
    session.run("opreport --values=time").refused("add event:CPU_CLOCK, or");
    assert!(session.output("opreport --values=time event:CPU_CLOCK").contains(" 3.5500 "));
    for format in ["xml", "folded", "callgrind"] {
        let command = format!("opreport event:CPU_CLOCK --format={format}");
        session.run(&format!("{command} --values=time")).refused("--values=events gives");
        assert!(session.output(&format!("{command} --values=events")).contains("550000000"));
    }
}

#[test]
fn the_stored_unit_says_what_periods_are() {
    let session = Session::of([workload(0, |recording, _| {
        (recording.event, recording.unit) = (event("BLOCKED", 2_000_000), Some(Unit::Nanoseconds));
    })]);
    session.output("oparchive -o copy");
    for place in ["", "archive:copy"] {
        let report = session.json(&format!("--by=host --values=time {place}"));
        assert_eq!(report["rows"][0]["seconds"][0], 2.0);
        assert_eq!(report["events"][0]["unit"], "nanoseconds");
    }
    assert!(session.output("opreport --values=events").contains(" ns|"));
}
