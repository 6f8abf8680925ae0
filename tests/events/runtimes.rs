//! The setting `runtimes`, as far as it needs no sampling.

use std::fs;
use std::process::Command;

use harness::run;

#[test]
fn opcontrol_saves_it_and_says_what_it_lacks() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("daemonrc.toml");
    fs::write(&file, format!("session-dir = {:?}\n", scratch.path())).unwrap();
    let opcontrol = |flags: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_opcontrol"));
        run(command.env("OPROFILE_CONFIG", &file).args(flags.split(' ')))
    };
    assert_eq!(opcontrol("--unwind=fp").success().stderr, "");
    assert!(!fs::read_to_string(&file).unwrap().contains("runtimes"));
    opcontrol("--runtimes=java").refused("\"java\" is no runtime");

    let note = opcontrol("--runtimes=v8,python").success().stderr;
    assert!(fs::read_to_string(&file).unwrap().contains("runtimes = \"python,v8\"\n"));
    assert!(opcontrol("--status").stdout.contains("Runtimes: python,v8 (no effect without"));
    let remedy = note.split('`').nth(1).unwrap().strip_prefix("opcontrol ").unwrap();
    assert_eq!(opcontrol(remedy).success().stderr, "");
    assert!(opcontrol("--status").stdout.contains("Runtimes: python,v8\n"));
    let status: serde_json::Value =
        serde_json::from_str(&opcontrol("--status --format=json").stdout).unwrap();
    assert_eq!(status["settings"]["runtimes"], "python,v8");
    assert_eq!(opcontrol("--runtimes=none --callgraph=0").success().stderr, "");
}

#[test]
fn operf_refuses_it_without_dwarf_stacks() {
    let scratch = tempfile::tempdir().unwrap();
    for conflict in ["--unwind=fp", "--callgraph=0"] {
        let mut operf = Command::new(env!("CARGO_BIN_EXE_operf"));
        operf.current_dir(&scratch).env("OPROFILE_CONFIG", scratch.path().join("none.toml"));
        run(operf.args(["--runtimes=jvm", conflict, "true"]))
            .refused(&format!("need DWARF stacks; leave out {conflict}"));
    }
}
