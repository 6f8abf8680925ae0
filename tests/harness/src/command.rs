//! Running compilers and tools, and waiting for what they do.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    /// The exit status; `None` after a signal.
    pub status: Option<i32>,
    /// Its results.
    pub stdout: String,
    /// Its messages.
    pub stderr: String,
}

impl Outcome {
    /// Asserts that the command succeeded.
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that the command exited 1 with a message that holds `cause`.
    #[track_caller]
    pub fn refused(self, cause: &str) -> Self {
        assert_eq!(self.status, Some(1), "{}{}", self.stdout, self.stderr);
        assert!(self.stderr.contains(cause), "no {cause:?} in: {}", self.stderr);
        self
    }
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    match command.output() {
        Ok(output) => Outcome {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        },
        Err(error) => panic!("cannot run {command:?}: {error}"),
    }
}

/// Compiles C `source` into `directory/name`, leaving the source beside it as `name.c`.
#[track_caller]
pub fn compile_c(directory: &Path, name: &str, source: &str, flags: &[&str]) -> PathBuf {
    let (input, output) = (directory.join(format!("{name}.c")), directory.join(name));
    fs::write(&input, source).expect("the source can be written");
    run(Command::new("cc").arg(&input).arg("-o").arg(&output).args(flags)).success();
    output
}

/// Polls until `condition` holds; fails the test after two minutes.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
