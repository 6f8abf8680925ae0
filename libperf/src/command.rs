//! Running the command that is measured: held before its exec so that counters can be attached,
//! and waited for while signals are passed on to it.

#![allow(unsafe_code, reason = "the standard library cannot pause a child before its exec")]

use std::ffi::{CString, OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;
use std::{env, ptr};

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{AccessFlags, ForkResult, Pid, access, fork};

/// A command that could not be started.
#[derive(Debug, thiserror::Error)]
#[error("cannot run {program:?}: {cause}")]
pub struct CannotRun {
    program: OsString,
    cause: io::Error,
}

/// A child that has yet to exec. If this is dropped, it never does.
#[derive(Debug)]
pub struct HeldCommand {
    program: OsString,
    pid: Pid,
    go: PipeWriter,
    failure: PipeReader,
}

impl HeldCommand {
    /// Forks for `command`, which is a program and its arguments.
    pub fn new(command: &[OsString]) -> Result<Self, CannotRun> {
        let program = command.first().cloned().unwrap_or_default();
        Self::fork(&program, command).map_err(|cause| CannotRun { program, cause })
    }

    fn fork(program: &OsStr, command: &[OsString]) -> io::Result<Self> {
        check_executable(program)?;
        let words = command.iter().map(|word| CString::new(word.as_bytes()));
        let words = words.collect::<Result<Vec<_>, _>>()?;
        let argv: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
        let ((held, go), (failure, report)) = (io::pipe()?, io::pipe()?);
        let no_signals = SigSet::empty();
        // SAFETY: the child allocates nothing, takes no lock, and ends in exec or `_exit`.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => {
                Ok(Self { program: program.into(), pid: child, go, failure })
            }
            // SAFETY: `argv` is a null-terminated list of live strings, and the buffers are ours.
            ForkResult::Child => unsafe {
                libc::close(go.as_raw_fd());
                if libc::read(held.as_raw_fd(), [0u8].as_mut_ptr().cast(), 1) == 1 {
                    libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                    libc::sigprocmask(libc::SIG_SETMASK, no_signals.as_ref(), ptr::null_mut());
                    libc::execvp(argv[0], argv.as_ptr());
                    libc::write(report.as_raw_fd(), [Errno::last_raw() as u8].as_ptr().cast(), 1);
                }
                libc::_exit(127)
            },
        }
    }

    /// The child's process ID.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// Lets it exec, and returns once it has.
    pub fn release(mut self) -> Result<RunningCommand, CannotRun> {
        let mut errno = [0];
        let cause = match self.go.write_all(&[1]).and_then(|()| self.failure.read(&mut errno)) {
            Ok(0) => return Ok(RunningCommand(self.pid)),
            Ok(_) => io::Error::from_raw_os_error(errno[0].into()),
            Err(cause) => cause,
        };
        Err(CannotRun { program: self.program, cause })
    }
}

/// Found out before anything is set up, so that a typing mistake costs no earlier profile.
fn check_executable(program: &OsStr) -> io::Result<()> {
    let check = |path: &Path| match access(path, AccessFlags::X_OK) {
        Ok(()) if path.is_dir() => Err(Errno::EISDIR),
        outcome => outcome,
    };
    if program.as_bytes().contains(&b'/') {
        return Ok(check(program.as_ref())?);
    }
    let directories = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    let is_found =
        env::split_paths(&directories).any(|directory| check(&directory.join(program)).is_ok());
    if is_found {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::NotFound, "no such program on PATH"))
    }
}

/// A child that has run its exec.
#[derive(Debug)]
pub struct RunningCommand(Pid);

impl RunningCommand {
    /// Waits for up to `timeout`, passing signals on. Once the command has ended, gives its status
    /// as a shell would.
    pub fn wait(&self, signals: &Signals, timeout: Duration) -> io::Result<Option<u8>> {
        self.pass_on(signals, timeout)?;
        let mut status = 0;
        // SAFETY: `status` is valid for the one integer that the call writes. Not nix's `waitpid`,
        // which fails on a child that died of a real-time signal.
        let ended = unsafe { libc::waitpid(self.0.as_raw(), &raw mut status, libc::WNOHANG) };
        Ok((Errno::result(ended)? != 0).then(|| shell_status(status)))
    }

    /// Waits for up to `timeout` and passes signals on, but leaves the command to be reaped.
    pub fn pass_on(&self, signals: &Signals, timeout: Duration) -> io::Result<()> {
        match signals.next(timeout)?.filter(|received| received.needs_passing_on) {
            Some(received) => Ok(kill(self.0, received.signal)?),
            None => Ok(()),
        }
    }

    /// Ends the command, if it still runs.
    pub fn kill(&self) {
        let _ = kill(self.0, Signal::SIGKILL);
    }
}

/// The wait status of a process that has ended, as a shell reports it.
pub(crate) fn shell_status(status: libc::c_int) -> u8 {
    (if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) })
        as u8
}

struct Received {
    signal: Signal,
    needs_passing_on: bool,
}

/// The signals that would end this process, held back so that it can finish its work.
#[derive(Debug)]
pub struct Signals(SignalFd);

impl Signals {
    /// Call it before any thread is started.
    pub fn hold() -> io::Result<Self> {
        use Signal::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
        let held = SigSet::from_iter([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
        // SAFETY: the default action runs no code of ours. An inherited SIG_IGN would have the
        // kernel discard the command's exit status.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        held.thread_block()?;
        Ok(Self(SignalFd::with_flags(&held, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?))
    }

    /// Waits for up to `timeout`. Returns whether this process was told to end.
    pub fn wait(&self, timeout: Duration) -> io::Result<bool> {
        Ok(self.next(timeout)?.is_some_and(|received| received.signal != Signal::SIGCHLD))
    }

    fn next(&self, timeout: Duration) -> io::Result<Option<Received>> {
        let timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX);
        // An interrupted wait is a short one.
        let _ = poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], timeout);
        let Some(info) = self.0.read_signal()? else { return Ok(None) };
        let signal = Signal::try_from(info.ssi_signo as i32)?;
        // A terminal sends its signals to the command itself.
        let needs_passing_on = signal != Signal::SIGCHLD && info.ssi_code != libc::SI_KERNEL;
        Ok(Some(Received { signal, needs_passing_on }))
    }
}
