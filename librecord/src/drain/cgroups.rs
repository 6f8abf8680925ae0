//! The host's cgroup hierarchies, and the IDs by which samples name a cgroup.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use libperf::procfs;

use crate::model::{CgroupQuery, Hierarchies};

/// Cgroups past this many are named through `/proc`.
const MOST_LISTED: usize = 16_384;
/// In a storm of forks most children have gone when they are asked about, and have one parent.
const ANCESTOR_KEPT_FOR: Duration = Duration::from_millis(100);

pub(super) fn hierarchies() -> Hierarchies {
    let list = fs::read("/proc/self/cgroup").unwrap_or_default();
    let list = String::from_utf8_lossy(&list);
    let mut legacy = list.lines().filter(|line| !line.starts_with("0:")).peekable();
    let has_legacy = legacy.peek().is_some();
    let has_perf =
        |line: &str| line.split(':').nth(1).is_some_and(|names| names.contains("perf_event"));
    Hierarchies { ids_are_unified: !legacy.any(has_perf), has_legacy }
}

/// The ID and path of each cgroup in the version 2 hierarchy. An ID is its directory's inode.
pub(super) fn list() -> Vec<(u64, PathBuf)> {
    let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
    let Some(mount) = mounts.iter().find(|mount| mount.join("cgroup.controllers").exists()) else {
        return Vec::new();
    };
    let (mut found, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(path) = pending.pop().filter(|_| found.len() < MOST_LISTED) {
        let Ok(directory) = fs::metadata(mount.join(&path)) else { continue };
        let entries = fs::read_dir(mount.join(&path)).into_iter().flatten().flatten();
        let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(children.map(|entry| path.join(entry.file_name())));
        found.push((directory.ino(), Path::new("/").join(path)));
    }
    found
}

/// Finds the cgroups of tasks in `/proc`.
#[derive(Default)]
pub(super) struct TaskCgroups {
    last_ancestor: Option<(u32, Instant, Arc<Path>)>,
}

impl TaskCgroups {
    pub(super) fn find(&mut self, query: &CgroupQuery) -> Option<Arc<Path>> {
        let mut ancestors = query.ancestors.into_iter().filter(|&pid| pid != 0);
        let own = procfs::cgroup(query.tid).map(Arc::from);
        own.or_else(|| ancestors.find_map(|pid| self.of_ancestor(pid)))
    }

    fn of_ancestor(&mut self, pid: u32) -> Option<Arc<Path>> {
        if let Some((last, read_at, path)) = &self.last_ancestor
            && *last == pid
            && read_at.elapsed() < ANCESTOR_KEPT_FOR
        {
            return Some(path.clone());
        }
        let path: Arc<Path> = procfs::cgroup(pid)?.into();
        self.last_ancestor = Some((pid, Instant::now(), path.clone()));
        Some(path)
    }
}
