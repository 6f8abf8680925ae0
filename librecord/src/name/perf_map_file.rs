//! Finding a process's perf map, also once the process has gone.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use libperf::procfs;
use libperf::sampling::Task;
use libstore::time_of_day;

use super::reach::{self, Opened};

/// Past this, a process's perf map is read only while the process lives.
const MOST_DIRECTORIES: usize = 256;
static DIRECTORIES: AtomicUsize = AtomicUsize::new(0);
/// A process's further users are not noted.
const MOST_OWNERS: usize = 16;
/// File times come from a clock that lags by up to this.
pub(super) const TICK: i128 = 10_000_000;

/// A process's own `/tmp`, and what its perf map must look like. A JVM writes the map as it exits.
#[derive(Clone)]
pub(super) struct TemporaryDirectory {
    directory: Arc<Directory>,
    task: Task,
    /// The process's ID in its own namespace.
    pid: u32,
    /// The users that it was seen to be, and those who can become any of them.
    owners: Vec<u32>,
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
        let pid = procfs::status_numbers(task.tid, "NStgid").pop().map_or(task.pid, |id| id as u32);
        let began = began(task.pid)?;
        let root = reach::refer(format!("/proc/{}/root", task.tid).as_ref())?;
        let directory = reach::walk(root, Path::new("tmp"))?;
        DIRECTORIES.fetch_add(1, Ordering::Relaxed);
        let owners = [0].into_iter().chain(root_of_namespace(task.tid)).collect();
        Some(Self { directory: Arc::new(Directory(directory)), task, pid, owners, began })
    }

    /// That of a parent or child which has gone, and began at this time of the records. In another
    /// namespace its own ID can no longer be learnt.
    pub(super) fn of_relative(&self, pid: u32, began: u64) -> Option<Self> {
        (self.pid == self.task.pid && began != 0).then(|| {
            let (task, began) = (Task { pid, tid: pid }, reach::wall_time(began) - TICK);
            Self { task, pid, began, ..self.clone() }
        })
    }

    pub(super) fn may_be_kept(&self) -> bool {
        DIRECTORIES.load(Ordering::Relaxed) <= MOST_DIRECTORIES
    }

    /// Adds the users that the process is now. Returns whether it is still there.
    pub(super) fn note_users(&mut self) -> bool {
        let users = [self.task.pid, self.task.tid].into_iter();
        let users = users.map(|id| procfs::status_numbers(id, "Uid")).find(|ids| !ids.is_empty());
        // Another process may have its ID by now.
        let lives = began(self.task.pid).is_some_and(|began| began <= self.began + 2 * TICK);
        for user in users.into_iter().flatten().filter(|_| lives) {
            if !self.owners.contains(&(user as u32)) && self.owners.len() < MOST_OWNERS {
                self.owners.push(user as u32);
            }
        }
        lives
    }

    /// Anyone can write to `/tmp`, so only a file that the process itself could have made counts.
    pub(super) fn perf_map(&self) -> Option<Opened> {
        let name = format!("perf-{}.map", self.pid);
        let handle = reach::walk(self.directory.0.try_clone().ok()?, name.as_ref())?;
        let file = handle.metadata().ok()?;
        let is_its_own = self.owners.contains(&file.uid()) && file.nlink() == 1;
        Opened::reopen(is_its_own.then_some(&handle)?)
            .filter(|map| map.stamp.modified >= self.began)
    }
}

/// A time of day that is just before the start of a process.
fn began(pid: u32) -> Option<i128> {
    Some(i128::from(time_of_day()) - procfs::age(pid)?.as_nanos() as i128 - TICK)
}

/// The user who is root in a container with users of its own.
fn root_of_namespace(tid: u32) -> Option<u32> {
    let theirs = fs::read_to_string(format!("/proc/{tid}/uid_map")).ok()?;
    // Of our own namespace, the file shows what the users are called outside.
    fs::read_to_string("/proc/self/uid_map").ok().filter(|ours| *ours != theirs)?;
    let outside = theirs.lines().find_map(|line| line.trim_start().strip_prefix("0 "))?;
    outside.split_ascii_whitespace().next()?.parse().ok()
}
