//! Stores as a release wrote them give the reports that its own tools gave.
//!
//! `format-N.tar.gz` is a session directory of made-up samples, with saved sessions and two
//! archives in it. `format-N.txt` has commands, each with what that release printed. Never write
//! either anew.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::run;
use libstore::{Retention, SECOND, SessionDir, Slice, Writer};
use tempfile::TempDir;

fn kept_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)
}

fn unpack(format: &str) -> TempDir {
    let session = tempfile::tempdir().expect("a temporary directory");
    let mut tar = Command::new("tar");
    run(tar.arg("-xzf").arg(kept_file(&format!("{format}.tar.gz"))).current_dir(&session))
        .success();
    session
}

fn output(session: &Path, line: &str) -> String {
    let mut words = line.split_whitespace();
    let tool =
        Path::new(env!("CARGO_BIN_EXE_opreport")).with_file_name(words.next().expect("a tool"));
    let mut command = Command::new(tool);
    command.current_dir(session).env("TZ", "UTC0").env_remove("DEBUGINFOD_URLS");
    let printed = run(command.arg("--session-dir=.").args(words)).success().stdout;
    printed.replace(&session.display().to_string(), "/session")
}

/// Runs the commands that are `wanted`, and gives how many they were.
fn assert_same_reports(session: &Path, format: &str, wanted: impl Fn(&str) -> bool) -> usize {
    let transcript = fs::read_to_string(kept_file(&format!("{format}.txt"))).expect("it is there");
    let reports = transcript.split("$ ").filter_map(|entry| entry.split_once('\n'));
    let reports: Vec<_> = reports.filter(|(command, _)| wanted(command)).collect();
    for (command, released) in &reports {
        assert_eq!(output(session, command), *released, "{command}");
    }
    reports.len()
}

#[test]
fn a_store_a_saved_session_and_archives_of_format_1_give_the_same_reports() {
    assert!(assert_same_reports(unpack("format-1").path(), "format-1", |_| true) > 20);
}

#[test]
fn a_store_saved_sessions_and_archives_of_format_2_give_the_same_reports() {
    assert!(assert_same_reports(unpack("format-2").path(), "format-2", |_| true) > 15);
}

#[test]
fn a_store_of_format_1_gives_them_after_its_upgrade_too() {
    let session = unpack("format-1");
    let store = SessionDir::new(session.path()).current();
    let mut writer = Writer::open(&store, Retention { max_age: None, max_bytes: None }).unwrap();
    let start = 1_800_000_000 * SECOND;
    writer.append(Slice { start, end: start + 10 * SECOND, ..Slice::default() }).unwrap();
    assert_eq!(fs::read_to_string(store.join("format")).unwrap(), "oprofile-rs store 2\n");
    let is_of_old_time = |command: &str| command.contains("--until");
    assert!(assert_same_reports(session.path(), "format-1", is_of_old_time) > 3);
}
