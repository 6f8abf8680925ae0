//! `opannotate --source` on the files of Python, Java and JavaScript.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use libstore::Stack;

use crate::program::{Program, shell};
use crate::replay::{Recording, Session};
use crate::runtimes::{add, add_marked};

/// A session with these files, and stacks in which `DIR` is its directory.
fn session(files: &[(&str, &str)], stacks: &[(&str, u64)]) -> Session {
    let (session, mut recording) = (Session::new(), Recording::at(0));
    for (name, text) in files {
        let path = session.path().join(name);
        fs::create_dir_all(path.parent().expect("a parent")).expect("room");
        fs::write(path, text).expect("room");
    }
    for (stack, count) in stacks {
        add(&mut recording, &stack.replace("DIR", &session.path().to_string_lossy()), *count);
    }
    session.write("current", [recording]);
    session
}

/// The lines that have samples, as `COUNT TEXT`.
fn sampled(listing: &str) -> Vec<String> {
    let lines = listing.lines().filter(|line| !line.starts_with(" *")).filter_map(|line| {
        let (margin, text) = line.split_once(':')?;
        let text = text.split(" /*").next()?.trim();
        Some(format!("{} {text}", margin.split_whitespace().next()?))
    });
    lines.collect()
}

#[test]
fn a_sample_counts_once_at_its_innermost_line() {
    let session = session(
        &[("app.py", "def work():\n  spin()\n  squeeze()\nwork()\n"), ("<string>", "decoy\n")],
        &[
            ("main;python|<module>|DIR/app.py|4;python|work|DIR/app.py|3;eval;deflate", 30),
            ("main;python|<module>|DIR/app.py|4;python|work|DIR/app.py|2;eval", 10),
            ("main;python|<module>|<string>|1;eval", 10),
        ],
    );
    let mut marked = Recording::at(10);
    add_marked(&mut marked, ["python", "it was torn"], "main;eval", 150);
    session.write("current", [marked]);
    let report = session.run("opannotate -s").success();
    assert_eq!(sampled(&report.stdout), ["10 spin()", "30 squeeze()"]);
    for note in
        ["80.0% of the samples have no source line", "it was torn", "newer than its samples"]
    {
        assert!(report.stderr.contains(note), "{}", report.stderr);
    }
    assert!(session.output("opannotate -s --frames=runtime").contains("30 60.0000 :  squeeze()"));
    session.run("opannotate -s --frames=native").refused("no selected sample has a source line");
    session.run("opannotate -a --frames=runtime").refused("have no instructions");
}

#[test]
fn native_programs_are_annotated_beside_them() {
    let session = session(&[("a.py", "spin()\n")], &[("python|f|DIR/a.py|1;eval", 5)]);
    let mut native = Program::build(session.path(), &[]).recording();
    (native.slice.start, native.slice.end) = (native.slice.end, native.slice.end + 1_000_000_000);
    native.slice.samples.iter_mut().for_each(|sample| sample.stack = Stack::Failed);
    session.write("current", [native]);
    let report = session.run("opannotate -s").success();
    let lines = sampled(&report.stdout);
    assert_eq!([&lines[0], &lines[3]], ["700 sink += i * i;", "5 spin()"], "{lines:?}");
    assert!(!report.stderr.contains("cut short"), "{}", report.stderr);
}

#[test]
fn java_files_are_found_by_their_package() {
    const MAIN: &str = "package com.example;\nint hot;\n";
    let stacks = [
        ("jvm|Main.f|com/example/Main.java|2;anon", 7),
        ("jvm|Main.g|org/library/Main.java|1;anon", 3),
    ];
    for (place, flags) in [
        ("com/example/Main.java", ""),
        ("Main.java", ""),
        ("src/com/example/Main.java", "-d src"),
        ("src/Main.java", "-d src"),
    ] {
        let report = session(&[(place, MAIN)], &stacks).run(&format!("opannotate -s {flags}"));
        assert_eq!(sampled(&report.stdout), ["7 int hot;"], "{place}");
        assert!(report.stderr.contains("org/library/Main.java was not found"), "{place}");
    }
}

#[test]
fn a_module_is_found_by_its_url() {
    let stacks = [("v8|f|file://DIR/my%20app.mjs?v=2|1;anon", 4), ("v8|g|node:fs|1;anon", 1)];
    let session = session(&[("my app.mjs", "function f() {}\n")], &stacks);
    assert_eq!(sampled(&session.output("opannotate -s")), ["4 function f() {}"]);
    session.output("opannotate -s -o out --include-file=*app.mjs");
    assert_eq!(shell(session.path(), "find out -type f -printf %f"), "my app.mjs");
}

#[test]
fn a_namesake_or_a_special_file_is_not_read() {
    let session = session(
        &[("src/app.py", "own()\n"), ("src/jobs.py", "job()\n")],
        &[
            ("python|f|/nowhere/srv/app.py|1;eval", 5),
            ("python|f|/nowhere/flask/app.py|1;eval", 4),
            ("python|f|/nowhere/jobs.py|1;eval", 3),
            ("python|f|DIR/pipe|1;eval", 2),
            ("python|f|/proc/self/status|1;eval", 1),
        ],
    );
    shell(session.path(), "mkfifo pipe");
    assert_eq!(sampled(&session.output("opannotate -s -d src")), ["3 job()"]);
    let rebased = session.output("opannotate -s -d src -b /nowhere/srv");
    assert_eq!(sampled(&rebased), ["5 own()", "3 job()"]);
    session.run("opannotate -s").refused("name their place with --search-dirs");
}

#[test]
fn another_file_at_the_same_path_is_not_annotated() {
    const RAN: &str = "import os\n@cached\ndef hot():\n  spin()\ndef cold():\n  nap()\n";
    let stacks = [("python|hot|DIR/app.py|4|2;eval", 9), ("python|cold|DIR/app.py|6|5;eval", 1)];
    let others = ["def harmless():\n  pass\n".repeat(4), format!("# moved down\n{RAN}")];
    for other in &others {
        let session = session(&[("app.py", other), ("copy/app.py", RAN)], &stacks);
        let refused = session.run("opannotate -s");
        assert!(refused.stderr.contains("not the file that ran: hot began on line 2"), "{other}");
        refused.refused("--search-dirs");
        let listing = session.output("opannotate -s -d copy");
        assert_eq!(sampled(&listing), ["9 spin()", "1 nap()"]);
        assert!(listing.contains(":def cold(): /* cold total:"), "{listing}");
        let insisted = session.run("opannotate -s -d .").success().stderr;
        assert!(insisted.contains("may not be the file that ran"), "{insisted}");
    }
}

#[test]
fn a_file_that_was_written_amid_its_samples_gets_a_warning() {
    let session = session(&[("a.py", "spin()\n")], &[("python|f|DIR/a.py|1;eval", 5)]);
    let file = fs::File::open(session.path().join("a.py")).expect("it was written");
    let slice = Recording::at(0).slice;
    for (time, warns) in [(slice.start.midpoint(slice.end), true), (slice.start - 1, false)] {
        file.set_modified(UNIX_EPOCH + Duration::from_nanos(time as u64)).expect("it is ours");
        let notes = session.run("opannotate -s").success().stderr;
        assert_eq!(notes.contains("written during the recording"), warns, "{notes}");
    }
}
