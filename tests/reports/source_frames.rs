//! Frames that a runtime has named, among the native ones.

use harness::{need, program};
use libstore::SourceFrame;

use crate::consumers::{fields, pprof};
use crate::program::shell;
use crate::replay::{Binary, Recording, Session};

pub(crate) fn python_frame(function: &str, file: &str, line: u32) -> SourceFrame {
    let mut frame = SourceFrame::default();
    (frame.runtime, frame.function) = ("python".into(), function.into());
    (frame.file, frame.line) = (file.into(), line);
    frame
}

/// Adds `count` samples whose stack has `frame` between two native functions.
pub(crate) fn add_through(recording: &mut Recording, frame: SourceFrame, count: u64) {
    let native = Binary::invented("/opt/interpreter", &["main", "add"]);
    let runtime = Binary { image: SourceFrame::image(), table: None };
    recording.add(&[native.at("main"), (&runtime, frame.offset()), native.at("add")], count);
    recording.source_frames.push(frame);
}

/// Two lines of one function, and its namesake in another file, in each of two shared tables.
fn session() -> Session {
    let session = Session::new();
    for seconds in [0, 10] {
        let mut recording = Recording::at(seconds);
        add_through(&mut recording, python_frame("run", "/srv/jobs.py", 12), 30);
        add_through(&mut recording, python_frame("run", "/srv/jobs.py", 19), 15);
        add_through(&mut recording, python_frame("run", "/srv/web.py", 3), 5);
        session.write("current", [recording]);
    }
    session
}

#[test]
fn every_view_of_stacks_names_them() {
    let session = session();
    session.output("oparchive -o copy");
    for (view, expected) in [
        ("--format=folded", "demo;main;run (jobs.py);add 90\ndemo;main;run (web.py);add 10\n"),
        ("--format=folded -g", "(jobs.py:12);add 60\ndemo;main;run (jobs.py:19);add 30\n"),
        ("--tree", "90 90.0000         0       0      run (jobs.py)  (python)\n"),
        ("--tree=bottom-up", "90 90.0000        90 90.0000    run (jobs.py)  (python)\n"),
        ("-c", "  90       90.0000  python                   run\n"),
        ("-cg", "  10       10.0000  web.py:0                    python                   run\n"),
        ("-cXg", r#"name="run" file="/srv/jobs.py""#),
        ("--format=flamegraph", "<title>run (jobs.py) (90 samples, 90.00%)"),
        ("--format=html", r#"["run (web.py)","#),
        ("--format=callgrind", "calls=60 0x1100 0\n0x0 12 60\n"),
    ] {
        for place in ["", "archive:copy"] {
            let report = session.run(&format!("opreport {view} {place}")).success();
            assert!(report.stdout.contains(expected), "{view}: {expected}\n{}", report.stdout);
            assert_eq!(report.stderr, "");
        }
    }
}

#[test]
fn pprof_and_callgrind_readers_get_their_lines() {
    need!(program("go"));
    need!(program("callgrind_annotate"));
    let session = session();
    session.output("opreport --format=pprof -o profile.pb.gz");
    let top = pprof(&session, "-top -lines");
    let totals = ["jobs.py:12", "jobs.py:19", "web.py:3"].map(|line| fields(&top, line)[3]);
    assert_eq!(totals, ["60", "30", "10"], "{top}");
    session.output("opreport --format=callgrind -o costs");
    let inclusive = shell(session.path(), "callgrind_annotate --inclusive=yes --auto=no costs");
    assert_eq!(fields(&inclusive, "/srv/jobs.py:run")[0], "90", "{inclusive}");
}
