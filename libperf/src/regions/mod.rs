//! Exact counts between the entry and the exit of functions, by uprobes.
//!
//! Every thread needs a group of its own, so the processes are traced: each new thread is held
//! until its probes are open, and each new program is stepped through its dynamic loader's system
//! calls, so that a library is probed before any of its code runs.

mod cost;
mod ledger;
mod probes;
mod ptrace;
mod sites;

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::mpsc;
use std::{fs, io, thread};

pub use cost::{ProbeCost, probe_cost};
pub use ledger::{RegionTotals, Totals};
use libop::Event;
use nix::errno::Errno;
use probes::ThreadProbes;
use ptrace::Stop;
use sites::{Site, Sites};

use crate::command::shell_status;
use crate::open::OpenError;
use crate::procfs;
use crate::sampling::{Address, now};

/// The first threads get rings that outlast a long wait for the CPU; a crowd gets small ones.
const LARGE_RINGS: usize = 32;
const LARGE_RING: usize = 4 << 20;
const SMALL_RING: usize = 256 << 10;
/// musl's loader is also its C library, so system calls never move out of it.
const LOADER_STOP_LIMIT: u32 = 20_000;

/// Why regions cannot be counted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum RegionError {
    #[error(
        "found no function {0}: it may be inlined away (mark it noinline), stripped, or in a \
         library loaded with dlopen (give FUNCTION@FILE)"
    )]
    NotFound(String),
    #[error(
        "{function} is in the Go program {}, where return probes are unsafe: Go moves its stacks, \
         and would crash; sample it with operf", path.display()
    )]
    Go { function: String, path: PathBuf },
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("cannot trace process {}: {}; a process can have only one tracer or debugger", .0, .1.desc())]
    Trace(u32, Errno),
    #[error("--region needs root, as the kernel's uprobes do; use sudo")]
    NeedsRoot,
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("cannot read the probes: {0}")]
    Read(#[from] io::Error),
}

#[derive(Default)]
struct Thread {
    process: u32,
    sites: Vec<Site>,
    probes: Option<ThreadProbes>,
    /// The dynamic loader's code, and the stops so far, while it is loading.
    loading: Option<(Range<Address>, u32)>,
}

/// Regions being counted in a set of processes and their descendants.
pub struct Regions {
    events: Vec<Event>,
    sites: Sites,
    threads: HashMap<u32, Thread>,
    totals: Totals,
    launched: Option<u32>,
    /// Closing a probe takes the kernel tens of milliseconds, in which rings would overflow.
    closer: mpsc::Sender<ThreadProbes>,
}

impl Regions {
    /// Prepares to count `events`, which fit on one PMU together, in the named functions.
    pub fn new(functions: &[String], events: &[Event]) -> Result<Self, RegionError> {
        if !nix::unistd::geteuid().is_root() {
            return Err(RegionError::NeedsRoot);
        }
        let (closer, finished) = mpsc::channel();
        thread::Builder::new().spawn(move || finished.into_iter().for_each(drop))?;
        Ok(Self {
            events: events.to_vec(),
            sites: Sites::new(functions)?,
            threads: HashMap::new(),
            totals: Totals::new(functions.len(), events.len()),
            launched: None,
            closer,
        })
    }

    /// Follows a command that is held before its exec.
    pub fn follow_launched(&mut self, pid: u32) -> Result<(), RegionError> {
        ptrace::seize(pid).map_err(|errno| RegionError::Trace(pid, errno))?;
        self.launched = Some(pid);
        Ok(())
    }

    /// Follows a running process.
    pub fn follow_running(&mut self, pid: u32) -> Result<(), RegionError> {
        let mut seized = false;
        // Until a listing shows no stranger: a thread that is not yet seized may create another.
        loop {
            let mut threads = procfs::process(pid).threads;
            if threads.is_empty() && !seized {
                return Err(RegionError::Trace(pid, Errno::ESRCH));
            }
            threads.retain(|(tid, _)| !self.threads.contains_key(tid));
            if threads.is_empty() {
                return Ok(());
            }
            for (tid, _) in threads {
                match ptrace::seize(tid) {
                    Ok(()) => seized = true,
                    Err(Errno::ESRCH) => continue,
                    // It was born of a seized thread, and is ours already.
                    Err(Errno::EPERM) if seized => {}
                    Err(errno) => return Err(RegionError::Trace(pid, errno)),
                }
                self.adopt(tid)?;
            }
        }
    }

    /// Attends to the threads that have stopped, and reads the rings. Returns the launched
    /// command's status once it has ended.
    pub fn poll(&mut self) -> Result<Option<u8>, RegionError> {
        let mut ended = None;
        // Bounded, so that a storm of stops leaves time for the rings.
        for _ in 0..64 {
            let Some((tid, stop)) = ptrace::next_stop()? else { break };
            let held_since = now();
            match stop {
                Stop::Ended(status) => {
                    self.retire(tid)?;
                    ended = ended.or((self.launched == Some(tid)).then(|| shell_status(status)));
                    continue;
                }
                Stop::Exec { former } => self.exec(tid, former)?,
                Stop::SystemCall => self.watch_loader(tid)?,
                _ if !self.threads.contains_key(&tid) => self.adopt(tid)?,
                _ => {}
            }
            if let Some(probes) =
                self.threads.get_mut(&tid).and_then(|thread| thread.probes.as_mut())
            {
                probes.excuse_wait(held_since, &mut self.totals);
            }
            let loading = self.threads.get(&tid).is_some_and(|thread| thread.loading.is_some());
            ptrace::resume(tid, stop, loading);
        }
        let probes = self.threads.values_mut().filter_map(|thread| thread.probes.as_mut());
        probes.for_each(|probes| probes.drain(&mut self.totals));
        Ok(ended)
    }

    /// Whether a program is still being loaded, so that more functions may turn up.
    pub fn is_loading(&self) -> bool {
        self.threads.is_empty() || self.threads.values().any(|thread| thread.loading.is_some())
    }

    /// The functions that no program has had so far.
    pub fn missing(&self) -> Vec<String> {
        self.sites.missing().cloned().collect()
    }

    /// Whether a probed program has a C++ runtime, whose exceptions cannot pass a return probe.
    pub fn may_throw(&self) -> bool {
        self.sites.may_throw
    }

    /// Stops counting. Processes that still run are released when this one exits.
    pub fn finish(&mut self) -> Result<Totals, RegionError> {
        for tid in self.threads.keys().copied().collect::<Vec<_>>() {
            self.retire(tid)?;
        }
        Ok(self.totals.clone())
    }

    fn adopt(&mut self, tid: u32) -> Result<(), RegionError> {
        let status = fs::read(format!("/proc/{tid}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let process =
            status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let process = process.unwrap_or(tid);
        let sites = match self.threads.values().find(|thread| thread.process == process) {
            Some(sibling) => sibling.sites.clone(),
            None => self.sites.among(tid, &procfs::process(process).mappings)?,
        };
        self.threads.insert(tid, Thread { process, ..Thread::default() });
        self.arm(tid, sites)
    }

    fn arm(&mut self, tid: u32, sites: Vec<Site>) -> Result<(), RegionError> {
        let ring = if self.threads.len() <= LARGE_RINGS { LARGE_RING } else { SMALL_RING };
        let thread = self.threads.entry(tid).or_default();
        thread.sites = sites;
        let armed = match &mut thread.probes {
            Some(probes) => probes.arm(&thread.sites),
            none => ThreadProbes::open(tid, &self.events, ring)
                .and_then(|probes| none.insert(probes).arm(&thread.sites)),
        };
        Ok(armed.or_else(|error| if error.is_target_gone() { Ok(()) } else { Err(error) })?)
    }

    /// The old program's regions end here, and a thread that is not the leader takes its ID.
    fn exec(&mut self, tid: u32, former: u32) -> Result<(), RegionError> {
        self.retire(former)?;
        self.retire(tid)?;
        self.begin_program(tid)
    }

    fn begin_program(&mut self, pid: u32) -> Result<(), RegionError> {
        let procfs::Process { mappings, executable, .. } = procfs::process(pid);
        let loader = mappings.iter().find(|mapping| {
            mapping.path.is_absolute() && Some(&mapping.path) != executable.as_ref()
        });
        let loading = loader.map(|loader| (loader.range.clone(), 0));
        self.threads.insert(pid, Thread { process: pid, loading, ..Thread::default() });
        let sites = self.sites.among(pid, &mappings)?;
        self.arm(pid, sites)
    }

    fn watch_loader(&mut self, tid: u32) -> Result<(), RegionError> {
        let Some(thread) = self.threads.get_mut(&tid) else { return Ok(()) };
        let counter = ptrace::program_counter(tid).map(Address);
        thread.loading =
            thread.loading.take().map(|(code, stops)| (code, stops + 1)).filter(|(code, stops)| {
                *stops < LOADER_STOP_LIMIT && counter.is_some_and(|counter| code.contains(&counter))
            });
        let sites = self.sites.among(tid, &procfs::process(tid).mappings)?;
        self.arm(tid, sites)
    }

    fn retire(&mut self, tid: u32) -> Result<(), RegionError> {
        if let Some(mut probes) = self.threads.remove(&tid).and_then(|thread| thread.probes) {
            probes.finish(&mut self.totals)?;
            // If the closing thread is gone, they close here.
            let _ = self.closer.send(probes);
        }
        Ok(())
    }
}
