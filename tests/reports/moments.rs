//! Time to the second, and to 10 ms in operf's stores.

use harness::{need, program, run};
use libstore::{ALL_TIME, Retention, SECOND, SessionDir, Snapshot, Writer};
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::replay::{
    Binary, CYCLES, MILLISECOND, Recording, START, Session, at_a_rate, event, running,
};

/// Twenty seconds of a server, with a spike of two seconds in the second slice.
fn spike() -> Session {
    let binary = Binary::invented("/usr/bin/python", &["serve", "crunch"]);
    let (server, job) = (running(5, &["server"]), running(42, &["python", "cronjob.py"]));
    Session::of([0, 10].map(|seconds| {
        let mut recording = Recording::by_the_second(seconds);
        for second in 0..10 {
            recording.during(second, &server).add(&[binary.at("serve")], 10);
            if (13..15).contains(&(seconds + second)) {
                recording.during(second, &job).add(&[binary.at("crunch")], 97);
            }
        }
        recording
    }))
}

/// A command that begins at 03:00:00.25, and spends a second in each of three functions.
fn three_phases() -> Session {
    let phases = ["load", "solve", "save"];
    let (binary, mut recording) = (Binary::invented("/opt/demo", &phases), Recording::at(0));
    let start = START + 250 * MILLISECOND;
    (recording.slice.start, recording.slice.end) = (start, start + 3 * SECOND);
    (recording.tick, recording.event) = (10 * MILLISECOND, event("CPU_CLOCK", 1_000_000));
    for tick in 0..300 {
        recording.time = start + tick * recording.tick;
        recording.add(&[binary.at(phases[tick as usize / 100])], 10);
    }
    Session::of([recording])
}

/// One field of each step.
fn steps(session: &Session, arguments: &str, field: &str) -> Value {
    let report = session.json(&format!("--timeline {arguments}"));
    let rows = report["rows"].as_array().expect("rows").iter();
    rows.map(|row| row[field].get(0).unwrap_or(&row[field]).clone()).collect()
}

#[test]
fn a_spike_has_its_second_and_its_process() {
    let session = spike();
    let timeline = session.output("opreport -n --timeline --by=process");
    let busy =
        Vec::from_iter(timeline.lines().filter(|line| line.ends_with("# 42 python cronjob.py")));
    assert_eq!((timeline.lines().count(), busy.len()), (20, 2), "{timeline}");
    assert!(busy[0].starts_with("2024-03-01 03:00:13 UTC              107 ###"), "{timeline}");
    let csv = session.output("opreport --step=1s --by=process --format=csv");
    assert!(csv.contains("\n2024-03-01T03:00:14Z,2024-03-01T03:00:15Z,1000000000,107,42 python"));

    assert_eq!(
        steps(&session, "--step=2s since:start+10s", "samples"),
        json!([20, 117, 117, 20, 20])
    );
    assert_eq!(steps(&session, "--step=10s", "samples"), json!([100, 294]));
    assert_eq!(steps(&session, "--step=7s", "samples"), json!([20, 70, 264, 40]));
    assert_eq!(steps(&session, "--step=5s pid:42", "samples"), json!([0, 0, 194, 0]));
}

#[test]
fn a_range_takes_its_seconds_in_every_view() {
    let (session, range) = (spike(), "--since=2024-03-01T03:00:09 --until=03:00:14");
    assert_eq!(session.rows(range), "/usr/bin/python=147");
    assert_eq!(session.rows(&format!("-l {range}")), "crunch=97 serve=50");
    assert_eq!(
        session.rows(&format!("--by=process {range}")),
        "42 python cronjob.py=97 5 server=50"
    );
    let folded = session.output(&format!("opreport --format=folded {range}"));
    assert_eq!(folded, "python;crunch 97\nserver;serve 50\n");
    let report = session.run(&format!("opreport {range}")).success();
    let covers = "Covers 2024-03-01 03:00:09 UTC to 2024-03-01 03:00:14 UTC (5.0s)\n";
    assert!(report.stdout.contains(covers) && report.stderr.is_empty(), "{report:?}");
    assert_eq!(session.json(range)["completeness"]["taken"], 147);
}

#[test]
fn a_short_command_shows_its_phases() {
    let session = three_phases();
    let phases = |names: Vec<&str>| {
        Vec::from_iter(names.chunk_by(|a, b| a == b).map(|run| format!("{}*{}", run[0], run.len())))
    };
    let expected = ["load*20", "solve*20", "save*20"];
    let text = session.output("opreport -n --timeline");
    assert!(text.contains("\n2024-03-01 03:00:01.250 UTC        50 #"), "{text}");
    assert_eq!(phases(text.lines().filter_map(|line| line.rsplit(' ').next()).collect()), expected);
    let csv = session.output("opreport --timeline --format=csv");
    let names = csv.lines().skip(1).filter_map(|line| line.rsplit(',').next());
    assert_eq!(phases(names.collect()), expected);
    let names = steps(&session, "", "busiest_symbol");
    assert_eq!(
        phases(names.as_array().unwrap().iter().flat_map(Value::as_str).collect()),
        expected
    );
    assert_eq!(
        steps(&session, "--step=0.5s", "samples"),
        json!([250, 500, 500, 500, 500, 500, 250])
    );
    assert_eq!(steps(&session, "--step=10ms --values=time", "cpus"), json!(vec![1.0; 300]));
}

#[test]
fn the_page_has_the_phases_too() {
    need!(program("chromium"));
    let session = three_phases();
    session.output("opreport --format=html -o page.html");
    let mut page = Browser::open(&session.path().join("page.html"));
    page.drag("#timeline", [0.41, 0.59], 30.0);
    let range = page.text("#range");
    assert!(range.contains(" samples from 2024-03-01 03:00:01.4"), "{range}");
    assert!(page.text("#functions tbody").starts_with("solvedemo"));
    assert!(page.text("#functions tbody").ends_with(" 100.0%"));
    assert_eq!(page.complaints, [""; 0]);
}

#[test]
fn a_moment_of_a_short_run_has_several_names() {
    let session = three_phases();
    for range in [
        "--since=start+1s --until=start+2.01s",
        "--since=end-2s --until=end-990ms",
        "--since=2024-03-01T03:00:01.25 --until=03:00:02.26",
        "since:@1709262001.25 until:@1709262002.26",
    ] {
        assert_eq!(session.rows(&format!("-l {range}")), "solve=1000 save=10", "{range}");
    }
    let covers = "Covers 2024-03-01 03:00:03.150 UTC to 2024-03-01 03:00:03.250 UTC (0.10s)";
    assert!(session.output("opreport --since=end-0.1s").contains(covers));
    let compared = session.output("opreport --format=folded { until:start+1s } { since:end-1s }");
    assert_eq!(compared, "demo;load 1000 0\ndemo;save 0 1000\n");
    session.run("opreport --since=start+4s").refused("the session runs from");
    session.run("opreport --since=end --until=start").refused("not later");
    Session::of([]).run("opreport --since=start+1s").refused("opcontrol --dump");
}

#[test]
fn the_pause_between_two_short_runs_is_a_gap() {
    let (session, mut again) = (three_phases(), Recording::at(0));
    (again.slice.start, again.slice.end) = (START + 3750 * MILLISECOND, START + 4 * SECOND);
    again.tick = 10 * MILLISECOND;
    session.write("current", [again]);
    let timeline = session.output("opreport -n --step=250ms");
    assert_eq!(timeline.matches("(not recorded)").count(), 2, "{timeline}");
}

#[test]
fn at_a_rate_each_second_has_its_own_periods() {
    let (binary, mut recording) = (Binary::invented("a", &["f"]), Recording::by_the_second(0));
    recording.event = at_a_rate(CYCLES);
    for (second, period) in [(0, 100), (1, 70_000), (2, 300)] {
        recording.during(second, &running(1, &["a"])).add_weighing(&[binary.at("f")], 50, period);
    }
    let session = Session::of([recording]);
    assert_eq!(steps(&session, "until:start+3s", "periods"), json!([100, 70_000, 300]));
    assert_eq!(session.json("since:start+2s")["rows"][0]["periods"], json!([300]));
}

#[test]
fn a_step_that_the_samples_cannot_give_is_refused_with_one_that_they_can() {
    let (merged, upgraded, long) = (spike(), Session::of_format_1(), spike());
    let store = SessionDir::new(merged.path()).current();
    Writer::open(&store, Retention::default()).unwrap().maintain(START + 172_800 * SECOND).unwrap();
    upgraded.write("current", [Recording::by_the_second(10)]);
    long.write("current", [Recording::by_the_second(1_000_000)]);
    for (session, step, cause, remedy) in [
        (&spike(), "100ms", "the samples are kept to 1s", "--step=1s"),
        (&spike(), "1.5s", "must be a multiple", "--step=2s"),
        (&three_phases(), "1ms", "are kept to 10ms", "--step=10ms"),
        (&merged, "1s", "merged with age, are kept to 20s", "--step=20s"),
        (&upgraded, "5s", "03:00:10 UTC (10s), of format 1", "--step=10s"),
        (&long, "1s", "makes 1000010 steps, and a timeline has at most 100000", "--step=20s"),
    ] {
        let refusal = session.run(&format!("opreport --step={step}")).refused(cause);
        assert!(refusal.stderr.contains(&format!("use {remedy}")), "{refusal:?}");
        session.output(&format!("opreport {remedy}"));
    }
    assert_eq!(steps(&upgraded, "", "samples"), json!([1000, 0]));
    for step in ["0s", "-1s", "5", "soon", "1y", "999999d"] {
        merged.run(&format!("opreport --step={step}")).refused("a length of time");
    }
    merged.run("opreport -c --step=1m").refused("--step is that of");
}

#[test]
fn a_range_that_the_samples_cannot_give_is_owned_up_to() {
    let note = |session: Session, range: &str| {
        run(session.command("opreport").args(range.split(' '))).success().stderr
    };
    let old = note(Session::of_format_1(), "since:start+3s until:start+5s");
    assert!(old.contains("not kept as finely as was asked, so 8s more is included"), "{old}");
    let fine = note(spike(), "since:start+3.2s until:start+3.3s");
    assert!(fine.contains("so 900ms more is included: this covers 2024-03-01 03:00:03"), "{fine}");
    assert_eq!(note(spike(), "since:start+3.2s"), "");
}

#[test]
fn an_archive_keeps_ticks_and_the_ids_of_its_slices() {
    let (session, range) = (spike(), "since:start+8s until:start+14s");
    session.output(&format!("oparchive -o copy {range}"));
    let timeline = |words| session.json(&format!("--timeline --by=process {words}"));
    assert_eq!(timeline("archive:copy"), timeline(range));
    let ids = |store: &str| {
        let snapshot = Snapshot::open(&session.path().join(store), ALL_TIME).unwrap();
        Vec::from_iter(snapshot.slices_with_details().map(|(_, details)| details.ids.clone()))
    };
    assert_eq!(ids("copy/var/lib/oprofile/samples/current"), ids("samples/current"));
}
