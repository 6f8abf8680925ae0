//! Finding a process's perf map, also once the process has gone.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use libperf::procfs;
use libperf::sampling::Task;

use super::reach::{self, Opened};
use crate::time_of_day;

/// Past this, a process's perf map is read only while the process lives.
const MOST_DIRECTORIES: usize = 256;
static DIRECTORIES: AtomicUsize = AtomicUsize::new(0);

/// A process's own `/tmp`, and what its perf map must look like. A JVM writes the map as it exits.
#[derive(Clone)]
pub(super) struct TemporaryDirectory {
    directory: Arc<Directory>,
    /// The process's ID in its own namespace.
    pid: u32,
    owner: u32,
    /// A map that was last written before the process began is an earlier process's.
    began: i128,
}

struct Directory(File);

impl Drop for Directory {
    fn drop(&mut self) {
        DIRECTORIES.fetch_sub(1, Ordering::Relaxed);
    }
}

impl TemporaryDirectory {
    pub(super) fn of(task: Task) -> Option<Self> {
        /// File times come from a clock that lags by up to a tick.
        const TICK: i128 = 10_000_000;
        let last = |key| procfs::status_numbers(task.tid, key).pop().map(|number| number as u32);
        let (pid, owner) = (last("NStgid").unwrap_or(task.pid), last("Uid")?);
        let began = i128::from(time_of_day()) - procfs::age(task.pid)?.as_nanos() as i128 - TICK;
        let root = reach::refer(format!("/proc/{}/root", task.tid).as_ref())?;
        let directory = reach::walk(root, Path::new("tmp"))?;
        DIRECTORIES.fetch_add(1, Ordering::Relaxed);
        Some(Self { directory: Arc::new(Directory(directory)), pid, owner, began })
    }

    pub(super) fn may_be_kept(&self) -> bool {
        DIRECTORIES.load(Ordering::Relaxed) <= MOST_DIRECTORIES
    }

    /// Anyone can write to `/tmp`, so only a file that the process itself could have made counts.
    pub(super) fn perf_map(&self) -> Option<Opened> {
        let name = format!("perf-{}.map", self.pid);
        let handle = reach::walk(self.directory.0.try_clone().ok()?, name.as_ref())?;
        handle.metadata().ok().filter(|file| file.uid() == self.owner && file.nlink() == 1)?;
        Opened::reopen(&handle).filter(|map| map.stamp.modified >= self.began)
    }
}
