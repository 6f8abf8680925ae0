//! What a slice says beyond [`Slice`]: the process and the moment of each sample, the units of its
//! events, and how far it was thinned.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::call_tree::{Call, CallId};
use crate::caveat::Caveats;
use crate::model::{Account, Context, Event, Host, Image, Loss, Sample, Slice, Stack, Time};
use crate::source_frame::SourceFrame;

/// Refers to a [`Process`] in the list that it came with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(NonZeroU32);

impl ProcessId {
    /// The one at this position in the list.
    #[inline]
    pub fn at(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    /// The position in the list.
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// One program in one process: an exec begins another, with the same boot, PID and start.
///
/// Slices may describe it differently, as more becomes known of it or as it changes its title.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Process {
    /// The kernel's ID of the boot; zeros when unknown.
    pub boot: [u8; 16],
    /// Its ID, as the recorder saw it.
    pub pid: u32,
    /// When it was forked; 0 when unknown.
    pub start: Time,
    /// Its parent's ID; 0 when unknown.
    pub parent: u32,
    /// Its effective user ID.
    pub uid: Option<u32>,
    /// That user's name on the recording machine; empty when unknown.
    pub user: String,
    /// The path of its executable; empty for a kernel thread, and when unknown.
    pub executable: PathBuf,
    /// The command name of its main thread.
    pub command: OsString,
    /// Its arguments, the first included, with a NUL between each and the next. Empty when they are
    /// unknown or left out. A store keeps [`Self::COMMAND_LINE_LIMIT`] bytes.
    pub command_line: OsString,
    pub(crate) link: PathBuf,
}

impl Process {
    /// The bytes of a command line that are kept.
    pub const COMMAND_LINE_LIMIT: usize = 4096;

    /// The path or the name that it was started by, where that is not its executable's name.
    pub fn link(&self) -> Option<&Path> {
        Some(self.link.as_path()).filter(|link| !link.as_os_str().is_empty())
    }

    /// Sets or clears that.
    pub fn set_link(&mut self, link: Option<&Path>) {
        self.link = link.map(Into::into).unwrap_or_default();
    }
}

/// What an event's periods measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unit {
    /// Occurrences of the event.
    Count,
    /// Time.
    Nanoseconds,
    /// Memory, in an imported profile.
    Bytes,
}

impl Unit {
    /// The unit of an event that states none.
    pub fn implied_by(event: &Event) -> Self {
        if event.clock { Self::Nanoseconds } else { Self::Count }
    }
}

/// The samples of one event, context and stack, in one process and tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DetailedSample {
    /// Where they fell, and what they weigh.
    pub sample: Sample,
    /// Their process, where it is known.
    pub process: Option<ProcessId>,
    /// When they were taken; see [`Ticks`].
    pub tick: u32,
}

impl DetailedSample {
    /// These samples, of this process and tick.
    pub fn new(sample: Sample, process: Option<ProcessId>, tick: u32) -> Self {
        Self { sample, process, tick }
    }

    /// What orders the rows of one leaf.
    pub(crate) fn within_place(&self) -> (Stack, Option<CallId>, Option<ProcessId>, u32) {
        (self.sample.stack, self.sample.caller, self.process, self.tick)
    }
}

impl From<Sample> for DetailedSample {
    fn from(sample: Sample) -> Self {
        Self::new(sample, None, 0)
    }
}

/// How a slice's time is divided. Ticks are aligned to the clock, so the first and the last may
/// reach past the slice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticks {
    origin: Time,
    step: Time,
}

impl Ticks {
    /// One tick for the whole slice.
    pub const NONE: Self = Self { origin: 0, step: 0 };

    /// Ticks of `step` nanoseconds, of which the first holds `start`.
    pub fn new(start: Time, step: Time) -> Self {
        match step {
            ..=0 => Self::NONE,
            _ => Self { origin: start.saturating_sub(start.rem_euclid(step)), step },
        }
    }

    /// The length of a tick, unless the slice is not divided.
    pub fn step(self) -> Option<Time> {
        (self.step > 0).then_some(self.step)
    }

    /// The tick that holds `time`; the first for any earlier time.
    #[inline]
    pub fn at(self, time: Time) -> u32 {
        let tick = time.saturating_sub(self.origin).checked_div(self.step).unwrap_or(0);
        tick.clamp(0, u32::MAX.into()) as u32
    }

    /// The part of `slice` that `tick` covers.
    pub fn range(self, tick: u32, slice: Range<Time>) -> Range<Time> {
        let Some(step) = self.step() else { return slice };
        let start = self.origin.saturating_add(step.saturating_mul(tick.into()));
        let inside = |time: Time| time.min(slice.end).max(slice.start);
        inside(start)..inside(start.saturating_add(step))
    }

    /// The part of `slice` whose ticks overlap `range`, unless that is all of it.
    pub fn cut(self, slice: Range<Time>, range: &Range<Time>) -> Option<Range<Time>> {
        let selected = self.overlapping(slice.start.max(range.start)..slice.end.min(range.end));
        (selected != self.overlapping(slice.clone())).then(|| {
            self.range(selected.start, slice.clone()).start..self.range(selected.end - 1, slice).end
        })
    }

    /// The ticks that overlap `range`.
    pub(crate) fn overlapping(self, range: Range<Time>) -> Range<u32> {
        self.at(range.start)..self.at(range.end.saturating_sub(1)).saturating_add(1)
    }

    pub(crate) fn origin(self) -> Time {
        self.origin
    }
}

/// Slices as they were first written. They keep these names through merging, thinning and archives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SliceIds {
    /// Drawn at random by the writer, each time that it opens a store. It is 0 for the slices of
    /// format 1, whose numbers are their times.
    pub series: u64,
    /// Their numbers in that series.
    pub numbers: Range<u64>,
}

impl SliceIds {
    /// These `numbers` of a `series`.
    pub fn new(series: u64, numbers: Range<u64>) -> Self {
        Self { series, numbers }
    }
}

/// How a slice was resampled to save room. Its counts and periods are then estimates, except for
/// their sums by image, event, application and cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thinning {
    /// About how many of its samples were kept.
    pub kept: u64,
    /// About the most samples that one which was kept stands for.
    pub weight: u64,
}

impl Thinning {
    /// That of a slice which `kept` so many samples, of which one stands for up to `weight`.
    pub fn new(kept: u64, weight: u64) -> Self {
        Self { kept, weight }
    }

    /// Makes it that of `some` of a slice's samples, of which there are `all`.
    pub fn narrow(&mut self, some: u64, all: u64) {
        self.kept = (self.kept as f64 * some as f64 / all.max(1) as f64).round() as u64;
    }
}

/// What a slice says of itself, beyond its times and accounts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SliceDetails {
    /// What its samples' ticks mean.
    pub ticks: Ticks,
    /// The machine's ID, which outlives its boots and its name.
    pub machine: Option<[u8; 16]>,
    /// The slices that it is made of. Where this is empty, the writer gives it the next of its own.
    pub ids: Vec<SliceIds>,
    /// Present if it was thinned.
    pub thinning: Option<Thinning>,
    /// What its readers must be told.
    pub caveats: Caveats,
}

/// A [`Slice`] with all that a store can hold. Its IDs are indexes into its own lists.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DetailedSlice {
    /// When it began.
    pub start: Time,
    /// When it ended, exclusive.
    pub end: Time,
    /// The machine.
    pub host: Host,
    /// Its events, with their units.
    pub events: Vec<(Event, Unit)>,
    /// Its images.
    pub images: Vec<Image>,
    /// Its contexts.
    pub contexts: Vec<Context>,
    /// Its processes.
    pub processes: Vec<Process>,
    /// What its frames in [`SourceFrame::image`] stand for, in any order.
    pub source_frames: Vec<SourceFrame>,
    /// Its calls. A call comes after its caller.
    pub calls: Vec<Call>,
    /// The samples, in any order. Equal ones are summed.
    pub samples: Vec<DetailedSample>,
    /// One for each event that was enabled, with or without samples.
    pub accounts: Vec<Account>,
    /// What is missing.
    pub losses: Vec<Loss>,
    /// The rest.
    pub details: SliceDetails,
}

impl From<Slice> for DetailedSlice {
    fn from(slice: Slice) -> Self {
        let with_unit = |event| {
            let unit = Unit::implied_by(&event);
            (event, unit)
        };
        Self {
            start: slice.start,
            end: slice.end,
            host: slice.host,
            events: slice.events.into_iter().map(with_unit).collect(),
            images: slice.images,
            contexts: slice.contexts,
            calls: slice.calls,
            samples: slice.samples.into_iter().map(Into::into).collect(),
            accounts: slice.accounts,
            losses: slice.losses,
            ..Self::default()
        }
    }
}

impl From<DetailedSlice> for Slice {
    fn from(slice: DetailedSlice) -> Self {
        Self {
            start: slice.start,
            end: slice.end,
            host: slice.host,
            events: slice.events.into_iter().map(|(event, _)| event).collect(),
            images: slice.images,
            contexts: slice.contexts,
            calls: slice.calls,
            samples: slice.samples.into_iter().map(|detailed| detailed.sample).collect(),
            accounts: slice.accounts,
            losses: slice.losses,
        }
    }
}
