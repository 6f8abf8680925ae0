//! What a store holds, as plain values.
//!
//! In a [`Slice`] an ID is an index into the slice's own lists. In what a snapshot returns it is
//! the key that the snapshot's lookups take.

use std::ffi::OsString;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::call_tree::{Call, CallId};

/// Nanoseconds since 1970 UTC.
pub type Time = i64;

/// One second of [`Time`].
pub const SECOND: Time = 1_000_000_000;

/// The time now, by the system's clock.
pub fn time_of_day() -> Time {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as Time)
}

macro_rules! id {
    ($(#[$doc:meta] $name:ident),*) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);
    )*};
}

id! {
    /// Refers to an [`Image`].
    ImageId,
    /// Refers to an [`Event`].
    EventId,
    /// Refers to a [`Context`].
    ContextId,
    /// Refers to a [`Host`].
    HostId
}

/// An enumeration whose numbers are part of the format.
macro_rules! stored_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$about])* $variant = $code,)* }

        impl $name {
            /// The one that is stored as this number.
            pub fn from_code(code: u64) -> Option<Self> {
                match code { $($code => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

/// What makes two images the same one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ImageKey {
    /// The GNU build ID.
    BuildId(Vec<u8>),
    /// A hash of the content, for a binary without a build ID.
    Hash([u8; 16]),
    /// A hash of the circumstances, for code that no file could be matched against.
    Circumstances([u8; 16]),
}

impl ImageKey {
    /// The key for code that is known only by `description`.
    pub fn of_circumstances(description: &[u8]) -> Self {
        Self::Circumstances(xxhash_rust::xxh3::xxh3_128(description).to_le_bytes())
    }

    /// Reads one as it is displayed.
    pub fn parse(text: &str) -> Option<Self> {
        let (tag, hex) = text.split_once('-')?;
        let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
        let bytes: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect::<Option<_>>()?;
        match tag {
            "b" => Some(Self::BuildId(bytes)),
            "h" => bytes.try_into().ok().map(Self::Hash),
            "c" => bytes.try_into().ok().map(Self::Circumstances),
            _ => None,
        }
    }
}

impl fmt::Display for ImageKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tag, bytes) = match self {
            Self::BuildId(bytes) => ("b-", &bytes[..]),
            Self::Hash(bytes) => ("h-", &bytes[..]),
            Self::Circumstances(bytes) => ("c-", &bytes[..]),
        };
        f.write_str(tag)?;
        bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

stored_enum! {
    /// What kind of code an image is, which also says what its offsets count from.
    ImageKind {
        /// A file. Offsets are file offsets.
        Binary = 0,
        /// The kernel. Offsets count from `_text`.
        Kernel = 1,
        /// A kernel module. Offsets count from its load address.
        Module = 2,
        /// A BPF program or other code that the kernel generated. Offsets count from its start.
        Bpf = 3,
        /// The vDSO. Offsets are file offsets.
        Vdso = 4,
        /// Generated code of one process. Offsets are addresses, or positions in its jitdump.
        Jit = 5,
        /// Anonymous executable memory. Offsets are addresses.
        Anonymous = 6,
        /// Kernel code whose addresses were hidden or unknown. The offset is always 0.
        HiddenKernel = 7,
    }
}

/// A binary, or something that stands in for one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Its identity.
    pub key: ImageKey,
    /// Its kind.
    pub kind: ImageKind,
    /// Labels that it was seen under, the earliest first. A stored image has at least one.
    pub paths: Vec<PathBuf>,
}

impl Image {
    /// The label of the [`ImageKind::HiddenKernel`] that holds the samples of a user-mode event
    /// whose interrupt came only after the thread had entered the kernel.
    pub const SKID: &str = "kernel (skid)";
    /// The label of the one that holds the samples from inside virtual machines.
    pub const GUEST: &str = "guest (virtual machine)";
}

/// When an event was sampled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Sampling {
    /// Once in this many events.
    Period(u64),
    /// This many times a second.
    Rate(u64),
    /// Read whenever the named event, its group's leader, was sampled.
    ReadWith(String),
}

/// An event on one PMU, described so that a report needs no event tables.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// The name that reports show.
    pub name: String,
    /// What it counts.
    pub description: String,
    /// Its code in its table.
    pub code: u64,
    /// Its unit mask.
    pub unit_mask: u64,
    /// What the unit mask selects.
    pub mask_description: String,
    /// When it was sampled.
    pub sampling: Sampling,
    /// Whether kernel mode was counted.
    pub kernel: bool,
    /// Whether user mode was counted.
    pub user: bool,
    /// The PMU's name in sysfs. A hybrid machine has one event per core type, of one name.
    pub pmu: String,
    /// `perf_event_attr.config`.
    pub config: u64,
    /// Whether it is a software clock, whose periods are nanoseconds.
    pub clock: bool,
}

/// Who was running.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context {
    /// The path of the process's executable; the kernel's label for a kernel thread.
    pub application: PathBuf,
    /// The thread's command name.
    pub command: OsString,
    /// The path of its cgroup; empty when unknown.
    pub cgroup: OsString,
    /// The process and thread IDs, under `--separate=thread`.
    pub thread: Option<(u32, u32)>,
    /// The CPU, under `--separate=cpu`.
    pub cpu: Option<u32>,
    /// Whether reports file libraries under the application.
    pub separate_libraries: bool,
    /// Whether reports file the kernel under the application.
    pub separate_kernel: bool,
}

/// The machine that was profiled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Host {
    /// Its host name.
    pub name: String,
    /// Its kernel's release.
    pub kernel: String,
    /// Its architecture, as `uname -m` prints it.
    pub architecture: String,
    /// Its CPU type, such as `i386/arch_perfmon` or `timer`.
    pub cpu_type: String,
    /// The CPU type's display name.
    pub cpu_name: String,
    /// The estimated clock speed; 0 when unknown.
    pub cpu_khz: u64,
    /// How many CPUs were online.
    pub cpus: u32,
}

/// A place in an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    /// The image.
    pub image: ImageId,
    /// The offset; see [`ImageKind`]. A caller's offset lies inside its call instruction.
    pub offset: u64,
}

stored_enum! {
    /// How much of a sample's stack is known.
    Stack {
        /// Call graphs were off.
        NotRecorded = 0,
        /// The outermost frame was reached.
        Complete = 1,
        /// It was cut at the call-graph depth.
        TooDeep = 2,
        /// It was cut where the copy of the stack ended.
        CopyEnded = 3,
        /// It was cut at a frame that could not be unwound.
        Failed = 4,
        /// It was given up under overload, to keep the sample.
        Shed = 5,
    }
}

/// The samples of one event, context and stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sample {
    /// The event that was sampled.
    pub event: EventId,
    /// Who was running.
    pub context: ContextId,
    /// How much of the stack is known.
    pub stack: Stack,
    /// Where it was running.
    pub leaf: Frame,
    /// The call that led there.
    pub caller: Option<CallId>,
    /// How many samples.
    pub count: u64,
    /// Their summed period: how many events they stand for.
    pub period: u64,
}

impl Sample {
    /// What totals tell apart, in the order of blocks.
    pub(crate) fn group(&self) -> (ImageId, EventId, ContextId) {
        (self.leaf.image, self.event, self.context)
    }

    /// Its group and leaf.
    pub(crate) fn place(&self) -> ((ImageId, EventId, ContextId), u64) {
        (self.group(), self.leaf.offset)
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.period = self.period.saturating_add(other.period);
    }
}

/// The samples of one image, event and context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Total {
    /// The machine.
    pub host: HostId,
    /// The image of the samples' leaf.
    pub image: ImageId,
    /// The event.
    pub event: EventId,
    /// Who was running.
    pub context: ContextId,
    /// How many samples.
    pub count: u64,
    /// Their summed period.
    pub period: u64,
}

/// For how long an event was counted, in nanoseconds summed over CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// The event.
    pub event: EventId,
    /// Time that it was enabled.
    pub enabled: u64,
    /// The part of that time that it had a counter; less when multiplexed.
    pub running: u64,
    /// Time that the kernel held its interrupts back.
    pub throttled: u64,
    /// Time that a CPU had no working counter, as while it was offline.
    pub uncounted: u64,
}

impl Account {
    /// Makes it that of a `part` of its `whole` time.
    pub fn cut(&mut self, whole: &Range<Time>, part: &Range<Time>) {
        let share = part.end.abs_diff(part.start) as f64 / whole.end.abs_diff(whole.start) as f64;
        for time in [&mut self.enabled, &mut self.running, &mut self.throttled, &mut self.uncounted]
        {
            *time = (*time as f64 * share).round() as u64;
        }
    }
}

stored_enum! {
    /// Why samples are not in the profile.
    Cause {
        /// The kernel found the ring full.
        RingOverflow = 0,
        /// No mapping covered the address.
        NoMapping = 1,
        /// Records of mappings were lost, so any name could have been wrong.
        MappingsLost = 2,
        /// The disk was full, or the slice larger than the cap.
        DiskFull = 3,
        /// The store could not be written for another reason.
        WriteFailed = 4,
        /// The disk was too slow.
        WriterBehind = 5,
        /// Stored data failed its check.
        Damaged = 6,
        /// The image filter left them out.
        Filtered = 7,
        /// They fell in a virtual machine or its hypervisor.
        Guest = 8,
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RingOverflow => "ring overflow",
            Self::NoMapping => "no mapping",
            Self::MappingsLost => "lost mapping records",
            Self::DiskFull => "disk full",
            Self::WriteFailed => "write failed",
            Self::WriterBehind => "slow disk",
            Self::Damaged => "damaged block",
            Self::Filtered => "image filter",
            Self::Guest => "guest mode",
        })
    }
}

/// Samples that are not in the profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    /// Their event, where it is known.
    pub event: Option<EventId>,
    /// Why.
    pub cause: Cause,
    /// How many.
    pub samples: u64,
}

/// Everything recorded in one stretch of time. Lists may repeat an entry; the writer sums them.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// When it began.
    pub start: Time,
    /// When it ended, exclusive.
    pub end: Time,
    /// The machine.
    pub host: Host,
    /// What [`EventId`]s index.
    pub events: Vec<Event>,
    /// What [`ImageId`]s index.
    pub images: Vec<Image>,
    /// What [`ContextId`]s index.
    pub contexts: Vec<Context>,
    /// What [`CallId`]s index. A call comes after its caller.
    pub calls: Vec<Call>,
    /// The samples.
    pub samples: Vec<Sample>,
    /// One for each event that was enabled, with or without samples.
    pub accounts: Vec<Account>,
    /// What is missing.
    pub losses: Vec<Loss>,
}
