//! What slices say of a process. Much of it is learnt only after the first samples, so a slice
//! refers to it by key until the slice is closed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use libperf::sampling::Name;
use libstore::Time;

use super::launch::{Launch, is_dynamic_linker};
use crate::model::{Clocks, ProcessKey, User};

/// What a process runs.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) enum Program {
    #[default]
    Unknown,
    /// It has begun an exec, and the next file that it maps is its program.
    Loading,
    /// `/proc` would not say.
    Hidden,
    Kernel,
    File(Arc<Path>),
}

impl Program {
    pub(super) fn is_known(&self) -> bool {
        matches!(self, Self::Kernel | Self::File(_))
    }
}

/// When a process was forked.
#[derive(Clone, Copy, Default)]
pub(super) enum Start {
    #[default]
    Unknown,
    /// From the record of its fork. `/proc` has the same, unless that record was held up.
    Estimated(Time),
    /// The same, but so early in its step that `/proc` may have the step before.
    Doubtful(Time),
    /// `/proc` showed it, or a slice has it. Reports tell processes apart by it, so it stays.
    Fixed(Time),
}

impl Start {
    pub(super) fn of_fork(time: u64, clocks: Clocks) -> Self {
        const RECORD_DELAY: u64 = 1_000_000;
        let start = clocks.process_start_at(time);
        if start == clocks.process_start_at(time.saturating_sub(RECORD_DELAY)) {
            Self::Estimated(start)
        } else {
            Self::Doubtful(start)
        }
    }

    pub(super) fn fix(&mut self, time: Time) {
        if !matches!(self, Self::Fixed(_)) {
            *self = Self::Fixed(time);
        }
    }
}

/// The programs with samples that a process ran before its last exec.
#[derive(Clone, Default)]
pub(super) struct EarlierPrograms {
    runs: u32,
    /// Up to [`Self::MOST`].
    distinct: Vec<Program>,
}

impl EarlierPrograms {
    const MOST: usize = 8;

    fn add(&mut self, program: &Program) {
        self.runs = self.runs.saturating_add(1);
        if !self.may_include(program) {
            self.distinct.push(program.clone());
        }
    }

    fn may_include(&self, program: &Program) -> bool {
        self.distinct.len() == Self::MOST || self.distinct.contains(program)
    }
}

#[derive(Default)]
pub(super) struct Identity {
    pub(super) key: ProcessKey,
    pub(super) program: Program,
    pub(super) launch: Launch,
    pub(super) start: Start,
    /// 0 if it is unknown.
    pub(super) parent: u32,
    /// The name of its main thread.
    pub(super) command: Name,
    /// These three are as `/proc` last showed them, or as they were inherited.
    pub(super) user: Option<User>,
    pub(super) command_line: Option<Arc<[u8]>>,
    pub(super) cgroup: Option<Arc<Path>>,
    /// The process whose program it runs, if it has had no exec.
    pub(super) forked_from: Option<ProcessKey>,
    /// The last program with samples that the same process ran before.
    pub(super) before_exec: Option<ProcessKey>,
    pub(super) earlier: EarlierPrograms,
}

impl Identity {
    /// Takes a file that it has mapped as code. The first is its program, unless that is the dynamic
    /// linker, which maps the real one before any library.
    pub(super) fn note_mapped(&mut self, file: &Arc<Path>) {
        match &self.program {
            Program::Loading => {}
            Program::File(first)
                if matches!(self.launch, Launch::Named(_) | Launch::Read(_))
                    && first != file
                    && is_dynamic_linker(first) =>
            {
                self.launch = Launch::Plain;
            }
            _ => return,
        }
        self.program = Program::File(file.clone());
    }

    pub(super) fn has_doubtful_launch(&self) -> bool {
        matches!(&self.program, Program::File(path) if self.launch.is_in_doubt(path))
    }

    /// Takes what a child has of its parent.
    pub(super) fn inherit_at_fork(&mut self, parent: &Self) {
        (self.parent, self.forked_from) = (parent.key.pid, Some(parent.key));
        (self.user, self.command_line) = (parent.user.clone(), parent.command_line.clone());
        self.launch = parent.launch.clone();
    }

    /// Takes what outlasts an exec. The arguments do not, and many a program changes its user
    /// just before one.
    pub(super) fn inherit_at_exec(&mut self, before: &Self, was_sampled: bool) {
        (self.start, self.parent) = (before.start, before.parent);
        (self.before_exec, self.earlier) = (before.before_exec, before.earlier.clone());
        if was_sampled {
            self.before_exec = Some(before.key);
            self.earlier.add(&before.program);
        }
    }

    /// As a store has it. `None` while its start or its program may yet be learnt: reports would
    /// take it for another process then.
    pub(super) fn publish(&mut self, boot: [u8; 16]) -> Option<libstore::Process> {
        let (Start::Estimated(start) | Start::Doubtful(start) | Start::Fixed(start)) = self.start
        else {
            return None;
        };
        let mut process = libstore::Process::default();
        match &self.program {
            Program::Unknown | Program::Loading => return None,
            Program::Hidden | Program::Kernel => {}
            Program::File(path) => {
                process.executable = path.to_path_buf();
                process.set_link(self.launch.link(path));
            }
        }
        self.start.fix(start);
        (process.boot, process.pid) = (boot, self.key.pid);
        (process.start, process.parent) = (start, self.parent);
        // Reports would take two runs of one executable for one, and give both the last arguments.
        if self.earlier.may_include(&self.program) {
            process.start = start.saturating_add(self.earlier.runs.into());
        }
        if let Some(User { id, name }) = &self.user {
            (process.uid, process.user) = (Some(*id), name.to_string());
        }
        process.command = self.command.as_os_str().into();
        if let Some(arguments) = &self.command_line {
            process.command_line = OsStr::from_bytes(arguments).into();
        }
        Some(process)
    }
}
