//! What `/proc` and `/sys` say of processes that ran, and modules that were loaded, before the
//! kernel began to report changes.

mod details;
mod memory;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sampling::{Address, Backing, Mapping, Name, mapped_path, now};

pub use details::{Details, has_our_pids};
pub use memory::{ProcessMemory, map_stack_pages, sealed_code};

/// A process as `/proc` showed it.
#[derive(Clone, Debug, Default)]
pub struct Process {
    /// Its ID.
    pub pid: u32,
    /// When the reading began.
    pub time: u64,
    /// Its parent's ID.
    pub parent: u32,
    /// Its executable; `None` for a kernel thread.
    pub executable: Option<PathBuf>,
    /// Its threads that have not ended.
    pub threads: Vec<(u32, Name)>,
    /// Its executable memory.
    pub mappings: Vec<Mapping>,
    /// For anonymous code that directly follows a file's mapping, the mapping that this file would
    /// have there. Such code may be a copy of the file's, made to get huge pages.
    pub displaced: Vec<Mapping>,
}

/// A loaded kernel module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// Its name.
    pub name: String,
    /// From its first address, its size with data included.
    pub range: Range<Address>,
}

/// The CPUs that are online now.
pub fn online_cpus() -> io::Result<Vec<u32>> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online")?;
    libop::parse_cpu_list(list.trim())
        .ok_or_else(|| io::Error::other("the list of online CPUs is malformed"))
}

/// The IDs of all processes.
pub fn pids() -> io::Result<Vec<u32>> {
    numbered_entries("/proc")
}

/// The IDs of a process's threads.
pub fn threads(pid: u32) -> io::Result<Vec<u32>> {
    numbered_entries(format!("/proc/{pid}/task"))
}

pub(crate) fn parent(pid: u32) -> Option<u32> {
    Some(Stat::read(pid, pid)?.parent)
}

fn numbered_entries(directory: impl AsRef<Path>) -> io::Result<Vec<u32>> {
    let entries = fs::read_dir(directory)?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// The start of a thread's `stat`.
struct Stat {
    name: Name,
    /// As `ps` shows it.
    state: char,
    parent: u32,
    is_ending: bool,
    is_kernel: bool,
    /// Since the boot.
    start: Duration,
}

impl Stat {
    fn read(pid: u32, tid: u32) -> Option<Self> {
        const PF_EXITING: u64 = 0x4;
        const PF_KTHREAD: u64 = 0x0020_0000;
        let mut buffer = [0; 1024];
        // The fields that are wanted come within this much, which one call reads.
        let length =
            File::open(format!("/proc/{pid}/task/{tid}/stat")).ok()?.read(&mut buffer).ok()?;
        let line = &buffer[..length];
        // The name may hold any byte, parentheses too.
        let open = line.iter().position(|&byte| byte == b'(')?;
        let close = line.iter().rposition(|&byte| byte == b')')?;
        let mut fields = str::from_utf8(&line[close + 1..]).ok()?.split_ascii_whitespace();
        let state = fields.next()?.chars().next()?;
        let (parent, flags) = (fields.next()?.parse().ok()?, fields.nth(4)?.parse::<u64>().ok()?);
        let name = Name::new(line.get(open + 1..close)?);
        let (is_ending, is_kernel) = (flags & PF_EXITING != 0, flags & PF_KTHREAD != 0);
        Some(Self {
            name,
            state,
            parent,
            is_ending,
            is_kernel,
            start: Duration::from_millis(10 * fields.nth(12)?.parse::<u64>().ok()?),
        })
    }
}

/// Whether any thread of a process still runs. One that only waits to be reaped does not.
pub fn is_running(pid: u32) -> bool {
    threads(pid).is_ok_and(|threads| threads.into_iter().any(is_alive))
}

/// How long ago a process began, rounded up to the next tick of 10 ms.
pub fn age(pid: u32) -> Option<Duration> {
    let uptime = Duration::from(nix::time::ClockId::CLOCK_BOOTTIME.now().ok()?);
    Some(uptime.saturating_sub(Stat::read(pid, pid)?.start))
}

/// The words after `key` in a thread's `status`, as numbers.
pub fn status_numbers(tid: u32, key: &str) -> Vec<u64> {
    let status = fs::read(format!("/proc/{tid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    line.unwrap_or_default().split_ascii_whitespace().map_while(|word| word.parse().ok()).collect()
}

/// Whether a thread exists, and has not begun to exit.
pub fn is_alive(tid: u32) -> bool {
    Stat::read(tid, tid).is_some_and(|status| !status.is_ending)
}

pub(crate) fn is_asleep(tid: u32) -> bool {
    Stat::read(tid, tid).is_some_and(|status| status.state != 'R' && !status.is_ending)
}

pub(crate) fn is_uninterruptible(tid: u32) -> bool {
    Stat::read(tid, tid).is_some_and(|status| status.state == 'D')
}

/// Reads one process. It has no threads if it has ended. This can block for as long as the process
/// waits for a page of its own.
pub fn process(pid: u32) -> Process {
    let mut process = Process { pid, time: now(), ..Process::default() };
    let mut is_kernel = false;
    for tid in threads(pid).unwrap_or_default() {
        if let Some(status) = Stat::read(pid, tid).filter(|status| !status.is_ending) {
            (process.parent, is_kernel) = (status.parent, status.is_kernel);
            process.threads.push((tid, status.name));
        }
    }
    if !is_kernel {
        // A leader that has ended shows no memory, so ask a thread that lives.
        let memory = process.threads.iter().find_map(|(tid, _)| {
            let maps =
                fs::read(format!("/proc/{tid}/maps")).ok().filter(|maps| !maps.is_empty())?;
            Some((maps, fs::read_link(format!("/proc/{tid}/exe")).ok()?))
        });
        let (maps, executable) = memory.unwrap_or_default();
        process.executable = Some(mapped_path(executable.as_os_str().as_bytes()));
        (process.mappings, process.displaced) = parse_maps(&maps);
    }
    process
}

fn parse_maps(maps: &[u8]) -> (Vec<Mapping>, Vec<Mapping>) {
    let (mut code, mut displaced) = (Vec::new(), Vec::new());
    let mut previous: Option<Mapping> = None;
    let is_file = |mapping: &Mapping| !matches!(mapping.backing, Backing::Inode { number: 0, .. });
    for (mapping, is_code) in maps.split(|&byte| byte == b'\n').filter_map(parse_maps_line) {
        let before = previous.replace(mapping.clone());
        let before = before.filter(|file| is_file(file) && file.range.end == mapping.range.start);
        if let Some(file) = before.filter(|_| is_code && !is_file(&mapping)) {
            let offset = file.offset + (file.range.end.0 - file.range.start.0);
            displaced.push(Mapping { range: mapping.range.clone(), offset, ..file });
        }
        code.extend(is_code.then_some(mapping));
    }
    (code, displaced)
}

fn parse_maps_line(line: &[u8]) -> Option<(Mapping, bool)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let ((start, end), access) = (field()?.split_once('-')?, field()?);
    let (offset, (major, minor)) = (hex(field()?)?, field()?.split_once(':')?);
    let device = (hex(major)? as u32, hex(minor)? as u32);
    let backing = Backing::Inode { device, number: field()?.parse().ok()? };
    let path = mapped_path(&with_newlines(fields.next().unwrap_or_default().trim_ascii_start()));
    let range = Address(hex(start)?)..Address(hex(end)?);
    let mapping = Mapping { range, offset, backing, shared: access.ends_with('s'), path };
    Some((mapping, access.contains('x')))
}

/// A newline is the one byte that `maps` escapes.
fn with_newlines(mut path: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(path.len());
    while let Some((&byte, rest)) = path.split_first() {
        let (byte, rest) = path.strip_prefix(br"\012").map_or((byte, rest), |rest| (b'\n', rest));
        bytes.push(byte);
        path = rest;
    }
    bytes
}

/// The loaded modules whose addresses this process may see.
pub fn modules() -> Vec<Module> {
    let list = fs::read_to_string("/proc/modules").unwrap_or_default();
    let module = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let (name, size) = (fields.next()?.to_owned(), fields.next()?.parse().ok()?);
        let start = u64::from_str_radix(fields.nth(3)?.strip_prefix("0x")?, 16).ok()?;
        let range = Address(start)..Address(start.checked_add(size)?);
        (start != 0).then_some(Module { name, range })
    };
    list.lines().filter_map(module).collect()
}

/// A thread's cgroup; `None` if it has ended too far for that to be known.
pub fn cgroup(tid: u32) -> Option<PathBuf> {
    // The file claims to be empty, and would otherwise be read a few bytes at a time.
    let mut list = Vec::with_capacity(1024);
    File::open(format!("/proc/{tid}/cgroup")).ok()?.read_to_end(&mut list).ok()?;
    let path = most_telling_cgroup(&list);
    // These are also how a thread that is ending is shown.
    if path == b"/" || path.ends_with(b" (deleted)") {
        Stat::read(tid, tid).filter(|status| !status.is_ending)?;
    }
    Some(OsStr::from_bytes(path).into())
}

/// A host may have several hierarchies, and place processes in only some of them.
fn most_telling_cgroup(list: &[u8]) -> &[u8] {
    let entries = list.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
        Some((fields.next()?, fields.next()?))
    });
    let placed = entries.filter(|(_, path)| *path != b"/");
    let depth = |path: &[u8]| path.iter().filter(|&&byte| byte == b'/').count();
    let best = placed.max_by_key(|&(controllers, path)| {
        (controllers.is_empty(), controllers == b"name=systemd", depth(path))
    });
    best.map_or(b"/", |(_, path)| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_give_code_with_its_real_path() {
        let maps = b"1000-2000 r--p 00000000 08:01 42     /a b\\012c (deleted)\n\
                     2000-4000 r-xp 00000000 00:00 0 \n\
                     4000-5000 r-xp 00003000 08:01 42     /a b\\012c (deleted)\n\
                     9000-a000 rw-p 00000000 00:00 0      [stack]\n";
        let (code, displaced) = parse_maps(maps);
        let summary = |list: Vec<Mapping>| {
            Vec::from_iter(list.into_iter().map(|map| (map.range.start.0, map.offset, map.path)))
        };
        assert_eq!(summary(code), [(0x2000, 0, "".into()), (0x4000, 0x3000, "/a b\nc".into())]);
        assert_eq!(summary(displaced), [(0x2000, 0x1000, "/a b\nc".into())]);
    }

    #[test]
    fn this_process_has_its_own_code() {
        let process = process(std::process::id());
        assert_eq!(process.executable, std::env::current_exe().ok());
        let here = Address(this_process_has_its_own_code as *const () as u64);
        let mapping = process.mappings.iter().find(|mapping| mapping.range.contains(&here));
        assert_eq!(mapping.map(|mapping| &mapping.path), process.executable.as_ref());
    }

    #[test]
    fn the_cgroup_comes_from_the_hierarchy_that_is_in_use() {
        assert_eq!(
            most_telling_cgroup(b"0::/system.slice/a.service\n"),
            b"/system.slice/a.service"
        );
        assert_eq!(most_telling_cgroup(b"2:cpu:/x/y\n1:name=systemd:/a\n0::/b\n"), b"/b");
        assert_eq!(most_telling_cgroup(b"2:cpu:/x/y\n1:name=systemd:/a\n"), b"/a");
        assert_eq!(
            most_telling_cgroup(b"2:cpu:/docker/1:2\n1:name=systemd:/\n0::/\n"),
            b"/docker/1:2"
        );
        assert_eq!(most_telling_cgroup(b"1:cpu:/\n0::/\n"), b"/");
    }
}
