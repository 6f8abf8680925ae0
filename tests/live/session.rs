//! A daemon of one test's own, and the programs that it profiles.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use harness::{Missing, Outcome, run};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::profile::Profile;

/// About a sample for each millisecond of CPU time. Exactly one would keep step with the scheduler's
/// tick, and on a loaded machine meet some turns on the CPU more often than others.
pub(crate) const CLOCK: &str = "--event=CPU_CLOCK:1003009";
pub(crate) const NOBODY: u32 = 65534;

pub(crate) fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/live/programs").join(name)
}

pub(crate) struct Session(TempDir);

impl Session {
    /// An empty directory, with settings that name a session directory in it.
    pub(crate) fn new() -> Self {
        let session =
            Self(tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap());
        fs::set_permissions(session.path(""), Permissions::from_mode(0o755)).unwrap();
        fs::write(session.settings(), format!("session-dir = {:?}\n", session.directory()))
            .unwrap();
        session
    }

    /// A session that may start a daemon.
    pub(crate) fn as_root() -> Result<Self, Missing> {
        harness::root().map(|()| Self::new())
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn directory(&self) -> PathBuf {
        self.path("session")
    }

    pub(crate) fn settings(&self) -> PathBuf {
        self.path("daemonrc.toml")
    }

    /// A command that uses this session's settings, in its directory.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env("OPROFILE_CONFIG", self.settings())
            .env_remove("DEBUGINFOD_URLS")
            .current_dir(self.0.path());
        command
    }

    pub(crate) fn opcontrol(&self, arguments: &[&str]) -> Outcome {
        run(self.command(env!("CARGO_BIN_EXE_opcontrol")).args(arguments))
    }

    pub(crate) fn opreport(&self, arguments: &[&str]) -> Outcome {
        let mut command = self.command(env!("CARGO_BIN_EXE_opreport"));
        run(command.arg("--session-dir").arg(self.directory()).args(arguments))
    }

    /// Samples the clock, unless `settings` name other events.
    #[track_caller]
    pub(crate) fn start(&self, settings: &[&str]) {
        let has_event = settings.iter().any(|setting| setting.starts_with("--event"));
        self.opcontrol(
            &[&["--start"][..], if has_event { &[] } else { &[CLOCK] }, settings].concat(),
        )
        .success();
    }

    /// The same, with or without the features that Linux 5.4 lacks.
    #[track_caller]
    pub(crate) fn start_as(&self, is_old_kernel: bool, settings: &[&str]) {
        let mut opcontrol = self.command(env!("CARGO_BIN_EXE_opcontrol"));
        opcontrol.envs(is_old_kernel.then_some(("OPROFILE_OLD_KERNEL", "1")));
        run(opcontrol.args(["--start", CLOCK]).args(settings)).success();
    }

    /// The path of a file in the directory, as reports give it.
    pub(crate) fn image(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    /// The samples on disk whose stack holds `calls`, which are joined by semicolons.
    #[track_caller]
    pub(crate) fn through(&self, selection: &str, calls: &str) -> u64 {
        let folded = self.opreport(&["--format=folded", selection]).success().stdout;
        let stacks = folded.lines().filter_map(|line| line.rsplit_once(' '));
        stacks
            .filter(|(stack, _)| stack.contains(calls))
            .map(|(_, count)| count.parse::<u64>().unwrap())
            .sum()
    }

    pub(crate) fn status(&self) -> Value {
        serde_json::from_str(&self.opcontrol(&["--status", "--format=json"]).success().stdout)
            .unwrap()
    }

    pub(crate) fn daemon(&self) -> u32 {
        self.status()["pid"].as_u64().unwrap() as u32
    }

    /// The samples on disk, by symbol.
    #[track_caller]
    pub(crate) fn stored(&self, arguments: &[&str]) -> Profile {
        Profile::parse(
            &self.opreport(&[&["-l", "--format=json"], arguments].concat()).success().stdout,
        )
    }

    /// All samples so far, by symbol.
    #[track_caller]
    pub(crate) fn profile(&self, arguments: &[&str]) -> Profile {
        self.opcontrol(&["--dump"]).success();
        self.stored(arguments)
    }

    /// Compiles one of `programs/` to `name`, as an image that no other test runs.
    #[track_caller]
    pub(crate) fn build(&self, program: &str, name: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
        let (output, mut cc) = (self.path(name), self.command("cc"));
        run(cc
            .args(["-O1", "-fno-toplevel-reorder", "-Wl,--build-id=uuid", "-o"])
            .arg(&output)
            .arg(source(program))
            .args(flags))
        .success();
        output
    }

    /// Runs a shell script in the directory.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> Outcome {
        run(self.command("sh").args(["-ec", script])).success()
    }

    /// Starts a script, and returns once it has written a byte. It goes on when that is released.
    pub(crate) fn hold(&self, script: &str) -> Held {
        let mut command = self.command("sh");
        let mut child = command
            .args(["-ec", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        Held(child)
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.directory().join("samples/oprofiled.log")).unwrap_or_default()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.opcontrol(&[&format!("--session-dir={}", self.directory().display()), "--shutdown"]);
    }
}

/// A process that waits for its standard input to close.
pub(crate) struct Held(pub(crate) Child);

impl Held {
    /// Sends it a line, and gives the next that it prints.
    pub(crate) fn prompt(&mut self) -> String {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }

    /// Lets it finish, and gives the rest of its output.
    pub(crate) fn release(self) -> String {
        let output = self.0.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}
