//! Starting and ending the daemon of a session directory, directly or through systemd.

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use libcontrol::control::{Answer, Connection, ControlError, Request};
use libcontrol::settings::SettingsFile;
use libperf::procfs;
use libstore::SessionDir;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Error, service};

/// A daemon that has not ended this long after SIGTERM is killed.
const GRACE: Duration = Duration::from_secs(15);

/// The daemon of one session directory, whether or not it runs.
pub(super) struct Daemon<'a> {
    pub(super) session: SessionDir,
    pub(super) file: &'a SettingsFile,
}

impl Daemon<'_> {
    /// Whether it is systemd's to start and stop.
    pub(super) fn is_service(&self) -> bool {
        self.file.is_default()
            && self.session == SessionDir::new(SessionDir::DEFAULT)
            && service::is_available()
    }

    pub(super) fn pid(&self) -> Result<Option<u32>, Error> {
        Ok(Connection::open(&self.session)?.map(|connection| connection.pid()).transpose()?)
    }

    /// `None` if it does not run.
    pub(super) fn ask(&self, request: &Request) -> Result<Option<Answer>, ControlError> {
        Connection::open(&self.session)?.map(|connection| connection.ask(request)).transpose()
    }

    /// Starts a daemon that waits for orders. Returns whether it is ours, and not one that another
    /// `opcontrol` started at the same moment.
    pub(super) fn spawn(&self, verbose: bool) -> Result<bool, Error> {
        let program = program();
        let mut command = Command::new(&program);
        command
            .arg("--detach")
            .arg("--session-dir")
            .arg(self.session.path())
            .arg("--config")
            .arg(self.file.path());
        command.args(verbose.then_some("--verbose"));
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut child = child.map_err(|cause| Error::CannotRun { program, cause })?;
        // It closes the pipe when it is ready, and writes to it only if it fails.
        let mut complaint = Vec::new();
        child.stderr.take().map(|mut pipe| pipe.read_to_end(&mut complaint)).transpose()?;
        match self.pid()? {
            Some(pid) => Ok(pid == child.id()),
            None => {
                let complaint = String::from_utf8_lossy(&complaint);
                let cause = complaint.trim().trim_start_matches("oprofiled: ");
                let status = child.wait()?;
                Err(Error::NotStarted(if cause.is_empty() {
                    status.to_string()
                } else {
                    cause.into()
                }))
            }
        }
    }

    /// Ends the process, which dumps as it goes.
    pub(super) fn end(&self, pid: u32) -> Result<(), Error> {
        if self.is_service() {
            service::systemctl(&["stop", service::UNIT])?;
        }
        check_visible(pid)?;
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            if procfs::is_running(pid)
                && kill(Pid::from_raw(pid as i32), signal) == Err(nix::errno::Errno::EPERM)
            {
                return Err(Error::Usage("only root may shut the daemon down"));
            }
            let deadline = Instant::now() + GRACE;
            while procfs::is_running(pid) && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(2));
            }
        }
        if procfs::is_running(pid) { Err(ControlError::Silent(pid).into()) } else { Ok(()) }
    }
}

/// From outside its PID namespace a daemon's ID reads as 0, which `kill` takes for our own group.
pub(super) fn check_visible(pid: u32) -> Result<(), Error> {
    match pid {
        0 => Err(Error::Usage("the daemon runs in another PID namespace; shut it down from there")),
        _ => Ok(()),
    }
}

/// The `oprofiled` that was installed with this program, else the one on `PATH`.
pub(super) fn program() -> PathBuf {
    let beside = env::current_exe().map(|path| path.with_file_name("oprofiled"));
    beside.ok().filter(|path| path.is_file()).unwrap_or_else(|| "oprofiled".into())
}
