//! What the kernel reports, as plain values.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// An address in a process or in the kernel, as opposed to an offset in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

/// A thread and its process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Task {
    /// The process ID.
    pub pid: u32,
    /// The thread ID.
    pub tid: u32,
}

/// A thread's command name: up to 15 bytes of its own choosing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Name([u8; 15]);

impl Name {
    /// The name in `bytes`, cut as the kernel cuts it.
    pub fn new(bytes: &[u8]) -> Self {
        let mut name = Self::default();
        name.0.iter_mut().zip(until_nul(bytes)).for_each(|(to, from)| *to = *from);
        name
    }

    /// The name's bytes.
    pub fn as_os_str(&self) -> &OsStr {
        OsStr::from_bytes(until_nul(&self.0))
    }

    /// Whether it is as long as a name can be.
    pub fn may_be_cut_short(&self) -> bool {
        !self.0.contains(&0)
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// What the CPU was running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// A process's own code.
    #[default]
    User,
    /// The kernel.
    Kernel,
    /// A virtual machine or a hypervisor, whose addresses mean nothing here.
    Guest,
}

/// One overflow of a counter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample<'a> {
    /// When.
    pub time: u64,
    /// Who was running.
    pub task: Task,
    /// Where.
    pub address: Address,
    /// In which mode.
    pub mode: Mode,
    /// How many events it stands for.
    pub period: u64,
    /// The ID of its cgroup; 0 where the kernel does not say.
    pub cgroup: u64,
    /// The kernel's part of the call chain, from the interrupted instruction outwards.
    pub kernel_chain: &'a [[u8; 8]],
    /// The process's part, found by frame pointers.
    pub user_chain: &'a [[u8; 8]],
    /// The thread's registers and stack, where they were asked for and it has any.
    pub user_stack: Option<UserStack<'a>>,
}

/// A thread's registers in user mode, and a copy of the top of its stack.
#[derive(Clone, Copy, Debug, Default)]
pub struct UserStack<'a> {
    /// The instruction pointer.
    pub ip: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer.
    pub fp: u64,
    /// aarch64's link register.
    pub lr: u64,
    /// Whether the thread runs 32-bit code.
    pub is_32_bit: bool,
    /// The bytes from `sp` upwards.
    pub bytes: &'a [u8],
}

/// What may come with a sample that has a copy of its stack. Each part is empty if it has not.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Attachments<'a> {
    /// The thread's general registers in user mode, in the order of the kernel's `perf_regs`.
    pub registers: &'a [[u8; 8]],
    /// What the BPF program copied of its runtime's frames.
    pub capture: &'a [u8],
}

/// An entry in an event's ring.
#[derive(Clone, Copy, Debug)]
pub(super) enum Record<'a> {
    /// A sample.
    Sample(Sample<'a>, Attachments<'a>),
    /// This many records found the ring full.
    Lost(u64),
    /// From this time the kernel holds the counter's interrupts back.
    Throttled(u64),
    /// From this time it lets them through again.
    Unthrottled(u64),
}

/// What the kernel says is behind a mapping.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Backing {
    /// A file with this build ID.
    BuildId(Vec<u8>),
    /// The file with this inode, or no file if the number is 0.
    Inode {
        /// The device's major and minor numbers.
        device: (u32, u32),
        /// The inode's number.
        number: u64,
    },
}

/// A range of a process's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its addresses.
    pub range: Range<Address>,
    /// The file offset of its first byte.
    pub offset: u64,
    /// The file.
    pub backing: Backing,
    /// Whether writes to it reach the file.
    pub shared: bool,
    /// The file's path as the process sees it, or a label such as `[vdso]`.
    pub path: PathBuf,
}

/// A path without the mark that the kernel adds once its file is unlinked.
pub fn mapped_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)).into()
}

/// Something that alters the meaning of later samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Memory became executable.
    Map(Task, Mapping),
    /// A thread took a new name.
    Rename(Task, Name),
    /// A process began to run another program.
    Exec(Task, Name),
    /// A thread or a process was created.
    Fork {
        /// The new one.
        child: Task,
        /// Its creator.
        parent: Task,
    },
    /// A thread ended.
    Exit(Task),
    /// The kernel generated a function, such as a BPF program.
    CodeLoaded(Range<Address>, String),
    /// The generated function at this address is gone.
    CodeUnloaded(Address),
    /// A cgroup with this ID was created.
    Cgroup(u64, PathBuf),
    /// Changes may be missing from here on.
    GapBegins,
    /// No more are missing.
    GapEnds,
}
