//! The little of ptrace that it takes to meet each new thread before it runs.
//!
//! Signals stay numbers here, because nix has no names for the real-time ones that libc uses.
#![allow(unsafe_code, reason = "raw waitpid and ptrace")]

use std::io;

use nix::errno::Errno;
use nix::libc::{self, c_int};
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

/// Why a traced thread needs attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// It is gone, with this wait status.
    Ended(c_int),
    /// It has begun another program. Until then it had this ID.
    Exec {
        former: u32,
    },
    SystemCall,
    /// Job control stopped it.
    Suspended,
    /// It is about to receive this signal, or none if 0.
    Passing(c_int),
}

pub(super) fn seize(tid: u32) -> Result<(), Errno> {
    let children =
        Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK;
    let options = children | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACESYSGOOD;
    ptrace::seize(Pid::from_raw(tid as i32), options)
}

/// The next thread that has stopped or ended, without waiting for one.
pub(super) fn next_stop() -> io::Result<Option<(u32, Stop)>> {
    let mut status = 0;
    // SAFETY: `status` is valid for the one integer that the call writes.
    let tid = match Errno::result(unsafe {
        libc::waitpid(-1, &raw mut status, libc::WNOHANG | libc::__WALL)
    }) {
        Ok(0) | Err(Errno::ECHILD) => return Ok(None),
        other => other?,
    };
    let stop = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Stop::Ended(status),
        (libc::PTRACE_EVENT_EXEC, _) => {
            Stop::Exec { former: ptrace::getevent(Pid::from_raw(tid)).unwrap_or(tid.into()) as u32 }
        }
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Stop::Suspended,
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::SystemCall,
        (0, signal) => Stop::Passing(signal),
        _ => Stop::Passing(0),
    };
    Ok(Some((tid as u32, stop)))
}

/// Lets a thread go on as it would have untraced. If it was killed meanwhile, its end comes next.
pub(super) fn resume(tid: u32, stop: Stop, to_next_system_call: bool) {
    let request = match stop {
        Stop::Suspended => libc::PTRACE_LISTEN,
        _ if to_next_system_call => libc::PTRACE_SYSCALL,
        _ => libc::PTRACE_CONT,
    };
    let signal = if let Stop::Passing(signal) = stop { signal } else { 0 };
    // SAFETY: these requests take a signal number by value, and touch no memory of ours.
    unsafe { libc::ptrace(request, tid, 0usize, signal as usize) };
}

/// Where a stopped thread is.
pub(super) fn program_counter(tid: u32) -> Option<u64> {
    let state = std::fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
    u64::from_str_radix(state.trim_end().rsplit_once(" 0x")?.1, 16).ok()
}
