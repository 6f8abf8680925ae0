//! What tells a process from others that run the same program.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Stat, is_alive, threads};
use crate::sampling::now;

/// The start, user and arguments of whichever process had an ID while they were read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Details {
    /// Its ID.
    pub pid: u32,
    /// When they were read, on the records' clock. An exec in this time makes them worthless.
    pub read_during: Range<u64>,
    /// How long after the boot it was forked, rounded down to [`Self::START_STEP`].
    pub start: Option<Duration>,
    /// Its parent's ID, or 0.
    pub parent: u32,
    /// Its effective user ID.
    pub uid: u32,
    /// Its arguments, with a NUL between each and the next. A kernel thread has none, nor has a
    /// process that is ending or is in the middle of an exec.
    pub command_line: Vec<u8>,
    exec_path: Option<PathBuf>,
}

impl Details {
    /// The kernel shows a process's start to this.
    pub const START_STEP: Duration = Duration::from_millis(10);

    /// Reads them, with up to `limit` bytes of arguments. This can block for as
    /// long as the process waits for a page of its own.
    pub fn read(pid: u32, limit: usize) -> Option<Self> {
        let began = now();
        let stat = Stat::read(pid, pid)?;
        let (mut command_line, mut exec_path) = (Vec::new(), None);
        if !stat.is_kernel {
            // A leader that has ended shows no memory, so ask a thread that lives.
            let tid = match stat.is_ending {
                true => threads(pid).ok()?.into_iter().find(|&tid| is_alive(tid))?,
                false => pid,
            };
            if limit > 0 {
                command_line = read_command_line(tid, limit).unwrap_or_default();
            }
            exec_path = read_exec_path(tid);
        }
        let (start, parent, uid) = (Some(stat.start), stat.parent, read_uid(pid)?);
        Some(Self { pid, read_during: began..now(), start, parent, uid, command_line, exec_path })
    }

    /// The same at half the cost, as it may leave out the start and the parent.
    pub fn read_changeable(pid: u32, limit: usize) -> Option<Self> {
        let began = now();
        let command_line = if limit > 0 { read_command_line(pid, limit) } else { Some(Vec::new()) };
        let Some(command_line) = command_line else { return Self::read(pid, limit) };
        let uid = read_uid(pid)?;
        Some(Self {
            pid,
            read_during: began..now(),
            start: None,
            parent: 0,
            uid,
            command_line,
            exec_path: None,
        })
    }

    /// The path that its last exec was given, which may be relative, a link or a script. Only
    /// [`Self::read`] looks for it.
    pub fn exec_path(&self) -> Option<&Path> {
        self.exec_path.as_deref()
    }
}

/// Unlike the files in it, the directory is its user's even if the process is not dumpable.
fn read_uid(pid: u32) -> Option<u32> {
    Some(fs::metadata(format!("/proc/{pid}")).ok()?.uid())
}

fn read_command_line(tid: u32, limit: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; limit];
    // In one call, so that all of it is one program's.
    let length = File::open(format!("/proc/{tid}/cmdline")).ok()?.read(&mut bytes).ok()?;
    // A program that rewrites its title pads it with NULs.
    let last = bytes[..length].iter().rposition(|&byte| byte != 0)?;
    Some(bytes[..=last].to_vec())
}

/// The kernel leaves it at the top of the stack, beyond what a program overwrites with its title.
fn read_exec_path(tid: u32) -> Option<PathBuf> {
    const AT_EXECFN: u64 = 31;
    let mut bytes = [0; 4096];
    let length = File::open(format!("/proc/{tid}/auxv")).ok()?.read(&mut bytes).ok()?;
    let (words, _) = bytes[..length].as_chunks::<8>();
    let entry = words.chunks_exact(2).find(|entry| entry[0] == AT_EXECFN.to_ne_bytes())?;
    let address = u64::from_ne_bytes(entry[1]);
    let length = File::open(format!("/proc/{tid}/mem")).ok()?.read_at(&mut bytes, address).ok()?;
    let path = CStr::from_bytes_until_nul(&bytes[..length]).ok()?;
    Some(OsStr::from_bytes(path.to_bytes()).into())
}

/// Whether `/proc` is that of this process's PID namespace, and so has the IDs that records have.
pub fn has_our_pids() -> bool {
    fs::read_link("/proc/self")
        .is_ok_and(|link| link.as_os_str() == &*std::process::id().to_string())
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_has_its_arguments_up_to_the_limit_and_none_once_it_has_ended() {
        let mut command = Command::new("sh");
        command.args(["-c", "echo; read line", "", "a b"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let read = |limit| Details::read(child.id(), limit).unwrap();
        assert_eq!(read(99).command_line, b"sh\0-c\0echo; read line\0\0a b");
        assert_eq!((read(5).command_line, read(0).command_line), (b"sh\0-c".into(), Vec::new()));
        let own = Details::read(std::process::id(), 0).unwrap();
        assert_eq!((read(0).parent, read(0).uid), (own.pid, nix::unistd::geteuid().as_raw()));
        assert!(read(0).start.unwrap() >= own.start.unwrap() && has_our_pids());
        let changeable = Details::read_changeable(child.id(), 99).unwrap();
        assert_eq!((changeable.command_line, changeable.uid), (read(99).command_line, read(0).uid));
        child.wait().unwrap();
        assert!(Details::read(child.id(), 99).is_none());
        assert!(Details::read_changeable(child.id(), 99).is_none());
    }
}
