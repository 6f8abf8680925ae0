//! The workload, and running `ocount` on it.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use harness::{Outcome, compile_c};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const OCOUNT: &str = env!("CARGO_BIN_EXE_ocount");

/// A directory that holds the program `./work`.
pub(crate) struct Bench(TempDir);

impl Bench {
    pub(crate) fn new() -> Self {
        let directory = TempDir::new().unwrap();
        // Bound at load, so that no first call faults in the linker's pages.
        compile_c(
            directory.path(),
            "work",
            include_str!("work.c"),
            &["-O0", "-pthread", "-Wl,-z,now"],
        );
        Self(directory)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A program, with arguments split at spaces.
    pub(crate) fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    pub(crate) fn ocount(&self, arguments: &str) -> Outcome {
        harness::run(&mut self.command(OCOUNT, arguments))
    }

    #[track_caller]
    pub(crate) fn rows(&self, arguments: &str) -> Vec<Value> {
        rows(&self.ocount(&format!("--format=json {arguments}")).success().stdout)
    }

    /// Starts the workload, and returns once it waits to be released for these steps.
    pub(crate) fn held(&self, steps: &str) -> Held {
        let mut command = self.command("./work", &format!("ready 0 wait 0 {steps}"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        Held(child)
    }

    /// Starts `ocount` on a running target, and returns once it counts.
    pub(crate) fn attach(&self, arguments: &str) -> Attached {
        let mut command = self.command(OCOUNT, &format!("--format=json {arguments}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(line.contains("to stop counting"), "{line}");
        Attached(child)
    }
}

pub(crate) struct Held(Child);

impl Held {
    pub(crate) fn pid(&self) -> u32 {
        self.0.id()
    }

    pub(crate) fn release(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub(crate) fn succeeds(&mut self) -> bool {
        self.0.wait().unwrap().success()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(crate) struct Attached(Child);

impl Attached {
    pub(crate) fn interrupt(self) -> Self {
        let pid = nix::unistd::Pid::from_raw(self.0.id() as i32);
        nix::sys::signal::kill(pid, nix::sys::signal::SIGINT).unwrap();
        self
    }

    pub(crate) fn rows(self) -> Vec<Value> {
        let output = self.0.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        rows(&String::from_utf8(output.stdout).unwrap())
    }
}

pub(crate) fn rows(json_lines: &str) -> Vec<Value> {
    json_lines.lines().flat_map(|line| serde_json::from_str::<Vec<Value>>(line).unwrap()).collect()
}

#[track_caller]
pub(crate) fn assert_between(value: &Value, low: f64, high: f64) {
    assert!(
        value.as_f64().is_some_and(|value| (low..=high).contains(&value)),
        "{value} is not in {low}..={high}"
    );
}
