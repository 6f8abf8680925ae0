//! What a message tells the user to do has the promised effect.

use harness::run;
use libstore::{Event, ImageKey, ImageKind, SECOND};

use crate::names::{NAMED, stripped};
use crate::program::{Program, profiled, recorded, shell};
use crate::replay::{
    Binary, CYCLES, Recording, Session, at_a_rate, by_cpu, event, plain, two_events, workload,
};

/// The last word of `message` that begins with `start`, as a user would copy it.
#[track_caller]
fn offered<'a>(message: &'a str, start: &str) -> &'a str {
    let word = message.split_whitespace().rfind(|word| word.starts_with(start));
    word.unwrap_or_else(|| panic!("no {start} in: {message}")).trim_end_matches([',', ';'])
}

/// Pairs of events that only a qualifier tells apart.
fn namesakes() -> [[Event; 2]; 6] {
    let usual = || event(CYCLES, 1000);
    let on = |pmu: &str| Event { pmu: pmu.into(), ..usual() };
    [
        [usual(), event(CYCLES, 5000)],
        [usual(), at_a_rate(CYCLES)],
        [usual(), Event { unit_mask: 1, ..usual() }],
        [usual(), Event { kernel: false, ..usual() }],
        [on("cpu_core"), on("cpu_atom")],
        [1000, 5000].map(|period| event("cpu/event=0x3c,umask=0/", period)),
    ]
}

#[test]
fn one_of_two_events_of_one_name_can_be_chosen() {
    for events in namesakes() {
        let session = Session::of([workload(0, |recording, group| {
            recording.event = events[group as usize % 2].clone();
            by_cpu(recording, group / 2);
        })]);
        let note = session.run("opreport --format=folded").success().stderr;
        assert_eq!(
            session.rows(&format!("--by=host -m cpu {}", offered(&note, "event:"))),
            "alpha=320"
        );
        for (command, cause) in [("opreport", "and by CPU"), ("opgprof /opt/demo", "one event")] {
            let refusal = session.run(command).refused(cause).stderr;
            session.output(&format!("{command} {}", offered(&refusal, "event:")));
        }
    }
}

#[test]
fn a_metric_can_be_given_one_of_two_periods() {
    let session = Session::of([
        workload(0, two_events),
        workload(10, |recording, _| {
            recording.event = at_a_rate(CYCLES);
        }),
    ]);
    let metric = "--metric=x=LLC_MISSES/cycles";
    session
        .run(&format!("opreport {metric}"))
        .refused("CPU_CLK_UNHALTED:100000, CPU_CLK_UNHALTED:1000hz; give event:");
    let report = session.json(&format!("--by=host {metric} event:{CYCLES}:100000,LLC_MISSES"));
    assert_eq!(report["rows"][0]["metrics"]["x"]["value"], 320.0 * 6000.0 / 68e6);
}

#[test]
fn profiles_that_were_recorded_differently_can_be_compared() {
    type Vary = fn(&mut Recording, u32);
    let masked: Vary = |recording, _| recording.event.unit_mask = 1;
    let hybrid: Vary =
        |recording, group| recording.event.pmu = ["cpu", "atom"][group as usize % 2].into();
    let cases: [(Vary, &str); 4] =
        [(two_events, "event:"), (hybrid, "event:"), (by_cpu, "--merge"), (masked, "--merge")];
    for (vary, start) in cases {
        let session = Session::of([workload(0, vary)]);
        session.write("old", [workload(0, plain)]);
        let refusal =
            session.run("opreport -l { session:old } {}").refused("to compare with").stderr;
        let report =
            session.json(&format!("-l {{ session:old }} {{ {} }}", offered(&refusal, start)));
        assert_eq!(report["rows"][0]["old_samples"][0], 500);
    }

    let session =
        Session::of([workload(0, |recording, _| recording.event.pmu = "cpu_core".into())]);
    session.write("old", [workload(0, plain)]);
    session.write("misses", [workload(0, |recording, _| recording.event = event("LLC_MISSES", 6))]);
    assert_eq!(session.json("-l { session:old } {}")["rows"][0]["old_samples"][0], 500);
    session.run("opreport -l { session:misses } {}").refused("no event in common");
}

#[test]
fn the_image_path_takes_an_unstripped_copy_under_any_name() {
    let (session, _) = stripped();
    let note = session.run("opreport -l").success().stderr;
    assert!(note.contains("give --image-path an unstripped copy"), "{note}");
    assert_eq!(session.rows("-l --image-path away/whole"), NAMED);
    assert_eq!(session.run("opreport -l -p away/whole,/bin/sh").success().stderr, "");
}

#[test]
fn a_binary_without_a_build_id_is_named_through_its_debuglink() {
    let session = Session::new();
    let mut program = Program::build(session.path(), &["-Wl,--build-id=none"]);
    let script = "mkdir away; objcopy --only-keep-debug demo away/demo.dbg; strip demo
                  objcopy --add-gnu-debuglink=away/demo.dbg demo";
    shell(session.path(), script);
    program.binary = recorded(&program.path);
    session.write("current", [program.recording()]);
    let note = session.run("opreport -l").success().stderr;
    assert!(note.contains("give --image-path the file that its debuglink names"), "{note}");
    assert_eq!(session.rows("-l --image-path away/demo.dbg"), NAMED);
}

#[test]
fn the_note_speaks_of_no_debuglink_that_a_binary_lacks() {
    let session = Session::new();
    let mut program = Program::build(session.path(), &["-Wl,--build-id=none"]);
    shell(session.path(), "strip demo");
    program.binary = recorded(&program.path);
    session.write("current", [program.recording()]);
    let note = session.run("opreport -l").success().stderr;
    assert!(
        note.contains("record an unstripped build") && !note.contains("--image-path"),
        "{note}"
    );
}

#[test]
fn the_sessions_that_are_offered_can_be_read() {
    let session = Session::of([workload(0, plain)]);
    shell(session.path(), "mkdir samples/unrelated kept; cp -r samples/current kept/monday");
    for lost in ["session:lost", "session:./kept/lost"] {
        let refusal = session.run(&format!("opreport {lost}")).refused("holds no samples").stderr;
        assert_eq!(
            session.rows(&format!("--by=host {}", offered(&refusal, "session:"))),
            "alpha=1000"
        );
    }
}

#[test]
fn an_archive_or_a_store_as_the_session_directory_gets_the_word_that_reads_it() {
    let session = Session::of([workload(0, plain)]);
    session.output("oparchive -o tree");
    session.output("oparchive -o one.tar.zst");
    for (place, start) in
        [("tree", "archive:"), ("one.tar.zst", "archive:"), ("samples/current", "session:")]
    {
        let refusal = session.run(&format!("opreport --session-dir={place}")).refused(start).stderr;
        assert_eq!(session.rows(&format!("--by=host {}", offered(&refusal, start))), "alpha=1000");
    }
}

#[test]
fn missing_sources_are_not_blamed_where_most_samples_have_no_line() {
    let (session, _) = profiled(&[]);
    shell(session.path(), "rm demo.c");
    session.run("opannotate -s").refused("--search-dirs");
    let mut recording = Recording::at(10);
    recording.add(&[Binary::invented("/opt/stripped", &["hot"]).at("hot")], 9000);
    session.write("current", [recording]);
    session.run("opannotate -s").refused("most samples have no source line");
}

#[test]
fn one_of_two_builds_can_be_chosen_for_gprof() {
    let session = Session::new();
    for (start, name, flags) in [(0, "old", &[][..]), (60, "new", &["-fstack-protector-all"])] {
        let mut recording = Program::build(session.path(), flags).recording();
        recording.slice.start += start * SECOND;
        recording.slice.end += start * SECOND;
        session.write("current", [recording]);
        shell(session.path(), &format!("mv demo {name}"));
    }
    session.run("opgprof").refused("--since or --until, or give its file to --image-path");
    let gmon = |choice: &str| {
        session.run(&format!("opgprof {choice}")).success();
        std::fs::read(session.path().join("gmon.out")).unwrap()
    };
    let (old, new) = (gmon("--until=2024-03-01T03:00:30Z"), gmon("--since=2024-03-01T03:00:30Z"));
    assert_ne!(old, new);
    assert_eq!((gmon("--image-path=old"), gmon("--image-path=new")), (old, new));
}

#[test]
fn no_remedy_is_offered_that_cannot_apply() {
    let (mut code, mut recording) = (Binary::invented("jit", &["hot"]), Recording::at(0));
    (code.image.kind, code.image.key) = (ImageKind::Jit, ImageKey::of_circumstances(b"jit"));
    recording.add(&[code.at("hot")], 1);
    let session = Session::of([recording]);
    session.write("saved", []);
    for (command, cause, useless) in [
        ("opannotate -a", "no file is known", "--image-path"),
        ("opreport session:saved", "no samples are in that session", "--dump"),
    ] {
        assert!(!session.run(command).refused(cause).stderr.contains(useless), "{command}");
    }
    let (session, _) = profiled(&[]);
    run(session.command("opannotate").arg("-a").env("OBJDUMP", "absent"))
        .refused("change or unset it");
}

#[test]
fn a_refused_layout_names_one_that_is_accepted() {
    let session = Session::of([workload(0, plain)]);
    for (refused, cause, mended) in [
        ("--tree --format=json", "without it, --format=folded", "--format=folded"),
        ("-c --format=json", "use --format=folded", "-c --format=folded"),
        ("-g", "add --symbols", "-g --symbols"),
        ("{ comm:demo } {}", "add --symbols", "--symbols { comm:demo } {}"),
        ("comm:dem", "and --by the", "--by=comm"),
    ] {
        session.run(&format!("opreport {refused}")).refused(cause);
        assert!(session.output(&format!("opreport {mended}")).contains("demo"), "{mended}");
    }
}
