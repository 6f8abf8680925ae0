//! Opening the file that a process mapped: through the process while it lives, else by its path as
//! the process saw it. No symbolic link is followed, and nothing but a regular file is opened.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::Write;
use std::iter;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use libperf::sampling::{self, Backing};
use libstore::time_of_day;
use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat, openat2};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::stat::{Mode, major, minor};
use nix::sys::statfs::{BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, fstatfs};
use nix::unistd::{SysconfVar, sysconf};

use super::retries::FileId;
use crate::model::{Code, Origin, Sighting};

/// What changes when a file is replaced or written to. Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    pub(super) device: u64,
    inode: u64,
    pub(super) size: u64,
    pub(super) modified: i128,
    pub(super) changed: i128,
    /// Where it begins in its file, which is 0 except for a member of an archive.
    start: u64,
}

impl Stamp {
    pub(super) fn file_id(&self) -> FileId {
        FileId(self.device, self.inode)
    }

    /// Whether it is the same file, and longer.
    pub(super) fn has_grown_from(&self, before: &Self) -> bool {
        self.file_id() == before.file_id() && self.size > before.size
    }

    /// That of the member which has these bytes.
    pub(super) fn of_member(&self, range: &Range<u64>) -> Self {
        Self { start: range.start, size: range.end - range.start, ..*self }
    }

    fn of(file: &Metadata) -> Self {
        let time = |seconds, nanos| i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
        Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            modified: time(file.mtime(), file.mtime_nsec()),
            changed: time(file.ctime(), file.ctime_nsec()),
            start: 0,
        }
    }
}

pub(super) struct Opened {
    pub(super) file: File,
    pub(super) stamp: Stamp,
    pub(super) owner: u32,
}

impl Opened {
    /// Opens for reading what `handle` only refers to, if that is a regular file.
    pub(super) fn reopen(handle: &File) -> Option<Self> {
        let metadata = handle.metadata().ok().filter(Metadata::is_file)?;
        let open = |flags: OFlag| {
            // Without O_NONBLOCK, another user's lease on the file would make this wait.
            let flags = (flags | OFlag::O_NONBLOCK).bits();
            let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
            OpenOptions::new().read(true).custom_flags(flags).open(path).ok()
        };
        let file = open(OFlag::O_NOATIME).or_else(|| open(OFlag::empty()))?;
        Some(Self { file, stamp: Stamp::of(&metadata), owner: metadata.uid() })
    }

    /// The regular file at a path that the recorder's own user chose, so that links are followed.
    pub(super) fn at(path: &Path) -> Option<Self> {
        Self::reopen(&refer(path)?)
    }

    /// A file in memory, by which bytes can be handed to a parser.
    pub(super) fn holding(bytes: &[u8]) -> Option<Self> {
        let mut copy = File::from(memfd_create("code", MFdFlags::MFD_CLOEXEC).ok()?);
        copy.write_all(bytes).ok()?;
        Self::reopen(&copy)
    }

    /// Whether the content is as it was when the file was opened. It may have been unlinked.
    pub(super) fn is_intact(&self) -> bool {
        let now = self.file.metadata().map(|metadata| Stamp::of(&metadata));
        now.is_ok_and(|now| (now.size, now.modified) == (self.stamp.size, self.stamp.modified))
    }
}

/// The file to find.
pub(super) struct Wanted<'a> {
    pub(super) path: &'a Path,
    pub(super) backing: &'a Backing,
    /// If it was written to after this time, it is no longer what was mapped.
    pub(super) mapped_at: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    ThroughProcess,
    ByPath,
}

impl<'a> Wanted<'a> {
    /// The file of `code`, if it has one.
    pub(super) fn of(code: &'a Code) -> Option<Self> {
        let (backing, mapped_at) = match &code.origin {
            Origin::File { backing, mapped_at, .. } => (backing, Some(*mapped_at)),
            Origin::JitDump(backing) => (backing, None),
            _ => return None,
        };
        Some(Self { path: &code.label, backing, mapped_at })
    }

    /// The files that may be the one, the surest first. A build ID is for the caller to check.
    pub(super) fn candidates(&self, sighting: &Sighting) -> impl Iterator<Item = Opened> {
        let (tid, Range { start, end }) = (sighting.task.tid, sighting.range.clone());
        let exact = format!("/proc/{tid}/map_files/{:x}-{:x}", start.0, end.0);
        // The range may have been split or covered since, and only root may follow `map_files`.
        let others = ["map_files", "fd"].into_iter().flat_map(move |directory| {
            let entries = fs::read_dir(format!("/proc/{tid}/{directory}")).into_iter().flatten();
            entries.flatten().take(4096).map(|entry| entry.path())
        });
        let others = iter::once(format!("/proc/{tid}/exe").into()).chain(others);
        let named =
            others.filter(|link: &PathBuf| self.is_named_by(link)).filter_map(|link| refer(&link));
        let live = refer(exact.as_ref()).into_iter().chain(named.take(1));

        let roots = roots_of_relatives(sighting).chain(iter::once_with(host_root).flatten());
        let by_path = roots.filter_map(|root| walk(root, self.path));

        let handles = live.map(|handle| (handle, Route::ThroughProcess));
        handles
            .chain(by_path.map(|handle| (handle, Route::ByPath)))
            .filter(|(handle, route)| self.may_be(handle, *route).unwrap_or(false))
            .filter_map(|(handle, _)| Opened::reopen(&handle))
    }

    /// A link shows the path from our root, which may lie above the process's.
    fn is_named_by(&self, link: &Path) -> bool {
        let Ok(target) = fs::read_link(link) else { return false };
        let target = sampling::mapped_path(target.as_os_str().as_encoded_bytes());
        target.as_os_str().as_encoded_bytes().ends_with(self.path.as_os_str().as_encoded_bytes())
    }

    fn may_be(&self, handle: &File, route: Route) -> Option<bool> {
        let Backing::Inode { device, number } = *self.backing else { return Some(true) };
        let stamp = Stamp::of(&handle.metadata().ok()?);
        // These file systems show `stat` another device than they show the profiler, and an
        // overlay at times another inode.
        let file_system = fstatfs(handle).ok()?.filesystem_type();
        let is_overlay = file_system == OVERLAYFS_SUPER_MAGIC;
        let is_same_device = is_overlay
            || file_system == BTRFS_SUPER_MAGIC
            || (major(stamp.device), minor(stamp.device)) == (device.0.into(), device.1.into());
        let is_same_inode = stamp.inode == number || (is_overlay && route == Route::ThroughProcess);
        // An inode's number is reused at once, and its modification time can be set at will. A
        // file that the process still maps is the same one even if it was unlinked since.
        let last_write = match route {
            Route::ThroughProcess => stamp.changed.min(stamp.modified),
            Route::ByPath => stamp.changed,
        };
        let is_unwritten = self.mapped_at.is_none_or(|time| last_write <= wall_time(time));
        Some(is_same_device && is_same_inode && is_unwritten)
    }
}

/// The root directories of a process and of its ancestors, as far as they are still there.
pub(super) fn roots_of_relatives(sighting: &Sighting) -> impl Iterator<Item = File> + use<> {
    let relatives = iter::once(sighting.task.tid).chain(sighting.ancestors).filter(|&pid| pid != 0);
    relatives.filter_map(|pid| refer(format!("/proc/{pid}/root").as_ref()))
}

pub(super) fn host_root() -> Option<File> {
    refer("/".as_ref())
}

/// The size of the pages in which files are mapped.
pub(super) fn page_size() -> u64 {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |size| size as u64)
}

/// A time of the records' clock, in nanoseconds since 1970.
pub(super) fn wall_time(time: u64) -> i128 {
    let age = i128::from(sampling::now()) - i128::from(time);
    i128::from(time_of_day()) - age
}

/// A handle that reads nothing, so that a FIFO or a device does not notice it.
pub(super) fn refer(path: &Path) -> Option<File> {
    OpenOptions::new().read(true).custom_flags(OFlag::O_PATH.bits()).open(path).ok()
}

const HANDLE_ONLY: OFlag = OFlag::O_PATH.union(OFlag::O_NOFOLLOW).union(OFlag::O_CLOEXEC);

/// A handle on `path` below `root`. A link ends the walk, or is itself the result.
pub(super) fn walk(root: File, path: &Path) -> Option<File> {
    if path.components().any(|component| component == Component::ParentDir) {
        return None;
    }
    let resolve = ResolveFlag::RESOLVE_NO_SYMLINKS | ResolveFlag::RESOLVE_IN_ROOT;
    match openat2(&root, path, OpenHow::new().flags(HANDLE_ONLY).resolve(resolve)) {
        // Before Linux 5.6, or under a filter of system calls.
        Err(Errno::ENOSYS | Errno::EPERM) => walk_by_steps(root, path),
        handle => handle.ok().map(File::from),
    }
}

fn walk_by_steps(root: File, path: &Path) -> Option<File> {
    path.components().try_fold(root, |directory, component| match component {
        Component::RootDir => Some(directory),
        Component::Normal(name) => {
            openat(&directory, name, HANDLE_ONLY, Mode::empty()).ok().map(File::from)
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn found(path: &Path, backing: &Backing, mapped_at: u64) -> bool {
        let wanted = Wanted { path, backing, mapped_at: Some(mapped_at) };
        wanted.candidates(&Sighting::default()).next().is_some()
    }

    #[test]
    fn both_walks_stay_below_their_root_and_follow_no_link() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        fs::create_dir(root.join("lib")).unwrap();
        fs::write(root.join("lib/file"), "x").unwrap();
        symlink("lib", root.join("link")).unwrap();
        for walk in [walk, walk_by_steps] {
            let is_link = |path: &str| {
                let handle = walk(File::open(root).unwrap(), path.as_ref())?;
                Some(handle.metadata().unwrap().is_symlink())
            };
            let paths =
                ["/lib/file", "lib/file", "/link", "/link/file", "/lib/../lib/file", "/tmp"];
            assert_eq!(
                paths.map(is_link),
                [Some(false), Some(false), Some(true), None, None, None]
            );
        }
    }

    #[test]
    fn links_and_fifos_are_not_opened() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        fs::write(root.join("file"), "x").unwrap();
        symlink("file", root.join("link")).unwrap();
        symlink(".", root.join("here")).unwrap();
        nix::unistd::mkfifo(&root.join("fifo"), Mode::S_IRWXU).unwrap();
        let paths = ["file", "link", "here/file", "fifo"];
        let outcomes = paths.map(|name| found(&root.join(name), &Backing::BuildId(vec![1]), 0));
        assert_eq!(outcomes, [true, false, false, false]);
    }

    #[test]
    fn a_file_written_after_it_was_mapped_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap().join("file");
        fs::write(&path, "x").unwrap();
        let file = fs::metadata(&path).unwrap();
        let device = (major(file.dev()) as u32, minor(file.dev()) as u32);
        let (inode, now) = (|number| Backing::Inode { device, number }, sampling::now());
        assert!(found(&path, &inode(file.ino()), now));
        assert!(!found(&path, &inode(file.ino() + 1), now));
        assert!(!found(&path, &inode(file.ino()), now.saturating_sub(60_000_000_000)));
    }
}
