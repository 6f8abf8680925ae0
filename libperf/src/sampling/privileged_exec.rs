//! Noticing that the kernel has stopped following a process.
//!
//! When an exec changes credentials, as of a setuid program, or runs a file that its user cannot
//! read, the kernel removes the task's counters. All that it reports is an exit that did not happen,
//! between the exec and the program's first mapping.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::features::Features;
use super::plan::{Plan, SamplingError, Stacks, Target};
use super::record::{Change, Name};
use super::sampler::Sampler;
use super::wakeups::Waker;

/// Tells the false exits among changes.
#[derive(Debug, Default)]
pub struct PrivilegedExecs {
    /// The processes that have run exec, and mapped nothing since.
    starting: HashMap<u32, Name>,
    open_gaps: u32,
}

impl PrivilegedExecs {
    /// Takes each change in the order of time. Gives the program's name if it is such an exit.
    pub fn observe(&mut self, change: &Change) -> Option<Name> {
        match change {
            Change::Exec(task, name) if self.open_gaps == 0 && task.pid != 0 => {
                self.starting.insert(task.pid, *name);
            }
            Change::Map(task, _) => _ = self.starting.remove(&task.pid),
            Change::Exit(task) if task.pid == task.tid => return self.starting.remove(&task.pid),
            Change::GapBegins => {
                self.open_gaps += 1;
                self.starting.clear();
            }
            Change::GapEnds => self.open_gaps = self.open_gaps.saturating_sub(1),
            _ => {}
        }
        None
    }
}

/// Looks out for them among tasks that are only counted, on a thread of its own.
pub struct ExecWatch {
    stop: Sender<()>,
    waker: Waker,
    thread: JoinHandle<BTreeMap<OsString, u64>>,
}

impl ExecWatch {
    /// Watches a held command from its exec, with all that it starts.
    pub fn of_command(pid: u32) -> Result<Self, SamplingError> {
        Self::start(Target::Command(pid), vec![pid])
    }

    /// Watches running threads, with all that they start.
    pub fn of_threads(threads: Vec<u32>) -> Result<Self, SamplingError> {
        Self::start(Target::Process(0), threads)
    }

    fn start(target: Target, threads: Vec<u32>) -> Result<Self, SamplingError> {
        let plan =
            Plan { target, events: Vec::new(), stacks: Stacks::None, depth: 0, ring_samples: None };
        // Each feature would add work to the tasks that are being counted.
        let mut sampler = Sampler::open_on(plan, threads, Features::default(), false)?;
        let (waker, (stop, stopped)) = (sampler.waker(), mpsc::channel());
        let watch = move || {
            let (mut execs, mut changes) = (PrivilegedExecs::default(), Vec::new());
            let mut found = BTreeMap::new();
            loop {
                sampler.wait(Duration::MAX, true);
                let is_over = stopped.try_recv() != Err(TryRecvError::Empty);
                // A change from before now is in its ring by now, whichever CPU it is on.
                let horizon = super::now();
                sampler.read_changes(&mut changes);
                changes.sort_by_key(|&(time, _)| time);
                let due = changes.partition_point(|&(time, _)| time < horizon);
                for name in changes.drain(..due).filter_map(|(_, change)| execs.observe(&change)) {
                    *found.entry(name.as_os_str().to_owned()).or_default() += 1;
                }
                if is_over {
                    return found;
                }
            }
        };
        let thread = thread::Builder::new().name("op-execs".into()).spawn(watch)?;
        Ok(Self { stop, waker, thread })
    }

    /// The command names of the programs that were not followed, each with its number of runs.
    pub fn finish(self) -> BTreeMap<OsString, u64> {
        drop(self.stop);
        self.waker.wake();
        self.thread.join().unwrap_or_default()
    }
}
