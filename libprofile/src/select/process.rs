//! Choosing by process: `pid:`, `user:` and `cmdline:`, and `app:` where it names a link.

use libstore::Process;

use super::pattern::Patterns;
use crate::escape::{label, printable};

/// `kthreadd`, the parent of the kernel's other threads. It and the idle task have no parent.
const KERNEL_PARENT: u32 = 2;

/// What was not recorded, and so keeps some samples from being judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unrecorded {
    Process,
    User,
    Arguments,
}

/// Whether a process is selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Selected,
    LeftOut,
    /// It is left out, though it might have matched.
    Undecided(Unrecorded),
}

/// Which processes are wanted. An empty list selects all.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProcessSelection {
    pub(super) pids: Vec<u64>,
    pub(crate) users: Patterns,
    pub(crate) command_lines: Patterns,
    /// Executables, or the links that led to them.
    pub(super) applications: Patterns,
}

impl ProcessSelection {
    pub(crate) fn is_empty(&self) -> bool {
        self.pids.is_empty()
            && self.users.is_empty()
            && self.command_lines.is_empty()
            && self.applications.is_empty()
    }

    pub(crate) fn judge(&self, process: Option<&Process>) -> Verdict {
        if self.is_empty() {
            return Verdict::Selected;
        }
        let Some(process) = process else { return Verdict::Undecided(Unrecorded::Process) };
        if !self.pids.is_empty() && !self.pids.contains(&process.pid.into())
            || !self.admits_application(process)
        {
            return Verdict::LeftOut;
        }
        match (self.judge_user(process), self.judge_command_line(process)) {
            (Verdict::Selected, verdict) | (_, verdict @ Verdict::LeftOut) => verdict,
            (verdict, _) => verdict,
        }
    }

    /// One without an executable is left to its context.
    fn admits_application(&self, process: &Process) -> bool {
        let mut paths = process.link().into_iter().chain([process.executable.as_path()]);
        self.applications.is_empty()
            || process.executable.as_os_str().is_empty()
            || paths.any(|path| self.applications.matches_path(path))
    }

    fn judge_user(&self, process: &Process) -> Verdict {
        let is_named = !process.user.is_empty() && self.users.matches(&process.user);
        match process.uid {
            _ if self.users.is_empty() || is_named => Verdict::Selected,
            Some(uid) if self.users.matches(&uid.to_string()) => Verdict::Selected,
            Some(_) => Verdict::LeftOut,
            None => Verdict::Undecided(Unrecorded::User),
        }
    }

    fn judge_command_line(&self, process: &Process) -> Verdict {
        // A user may copy it from a report, escapes and all.
        let matches = |text: &str| {
            self.command_lines.is_within(text) || self.command_lines.is_within(&printable(text))
        };
        let is_kernel_thread = process.executable.as_os_str().is_empty()
            && (process.parent == KERNEL_PARENT || [0, KERNEL_PARENT].contains(&process.pid));
        let is_whole = (1..Process::COMMAND_LINE_LIMIT).contains(&process.command_line.len());
        if self.command_lines.is_empty() || matches(&command_line_of(process)) {
            Verdict::Selected
        } else if is_whole || is_kernel_thread {
            Verdict::LeftOut
        } else {
            Verdict::Undecided(Unrecorded::Arguments)
        }
    }
}

/// The arguments as `ps` joins them. Where they are unknown, the executable or the command name.
pub(crate) fn command_line_of(process: &Process) -> String {
    let arguments = label(&process.command_line).replace('\0', " ");
    // A program that sets its title pads it.
    match arguments.trim_end_matches(' ') {
        "" if process.executable.as_os_str().is_empty() => label(&process.command),
        "" => label(&process.executable),
        arguments => arguments.into(),
    }
}
