//! What a profile holds, as plain values. `profile[id]` looks any ID up.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::ops::{Index, Range};
use std::sync::Arc;

use libimage::{FileOffset, LinkAddress, Stripping};
use libstore::{Cause, Caveats, Host, ImageKind, Process, Stack, Time};
use rustc_hash::FxHashMap;

use super::runtime_counts::RuntimeCounts;
use super::sample_list::SampleList;
use super::stack_matcher::StackCounts;
use super::unnamed::remainder_name;
use super::{
    Attendance, By, Calls, Coverage, Event, Frames, Grain, ImageFiles, Note, OwningProcess, Tally,
    Timeline, Values, Weight,
};
use crate::select::{Selection, Unrecorded, WaitKind};

/// What stands for the code of an image that no symbol covers.
pub(crate) const NO_SYMBOLS: &str = "(no symbols)";

/// The selected samples, as finely as the [`Query`](super::Query) asked.
#[derive(Debug)]
pub struct Profile {
    pub(crate) selection: Selection,
    /// The time that was asked for.
    pub(crate) range: Range<Time>,
    pub(crate) grain: Grain,
    /// Whether frames are told apart by their lines.
    pub(super) shows_lines: bool,
    pub(crate) frames: Frames,
    pub(crate) by: By,
    pub(crate) values: Values,
    pub(crate) hosts: Vec<Host>,
    pub(crate) events: Vec<Event>,
    pub(crate) images: Vec<Image>,
    pub(crate) owners: Vec<String>,
    /// The owners that are processes.
    pub(crate) processes: BTreeMap<OwnerId, OwningProcess>,
    pub(crate) labels: Vec<Labels>,
    pub(crate) functions: Vec<Function>,
    /// The short names of the runtimes' source files, by path.
    pub(crate) script_names: FxHashMap<String, String>,
    pub(crate) locations: Vec<Location>,
    pub(crate) calls: Calls,
    pub(crate) samples: SampleList,
    /// The samples of the time range that no selection can include.
    pub(crate) losses: Vec<Loss>,
    /// The samples that were left out because something that the selection asks was not recorded.
    pub(super) undecided: BTreeMap<Unrecorded, u64>,
    pub(super) runtime_counts: RuntimeCounts,
    pub(super) stack_counts: StackCounts,
    /// The selected waits that are left out for being idle.
    pub(crate) folded_idle: Tally,
    /// The most nanoseconds that one shown wait weighs, of those that stand for others.
    pub(super) heaviest_estimate: u64,
    /// What else the recorder knew to be wrong in that time.
    pub(crate) caveats: Caveats,
    pub(crate) coverage: Coverage,
    /// Present if it is a fleet's.
    pub(crate) attendance: Option<Attendance>,
    pub(crate) timeline: Option<Timeline>,
    /// Where the samples of each step begin, and where those of the last one end.
    pub(super) step_edges: Vec<Time>,
    /// What was wrong with its files.
    pub(crate) warnings: Vec<String>,
    pub(super) notes_on_reading: Vec<Note>,
    /// Finds the binaries again, for what shows their code.
    pub(crate) files: ImageFiles,
    /// Whether a daemon may still add to its source.
    pub(super) is_live: bool,
    /// Whether any samples were selected, before the symbol filters.
    pub(super) had_samples: bool,
}

macro_rules! ids {
    ($($visibility:vis $id:ident => $list:ident: $item:ty,)*) => {$(
        #[doc = concat!("Refers to one of a profile's ", stringify!($list), ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $id(NonZeroU32);

        impl $id {
            #[inline]
            pub(crate) fn at(index: usize) -> Self {
                Self(NonZeroU32::MIN.saturating_add(index as u32))
            }

            #[inline]
            pub(crate) fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }

        impl Index<$id> for Profile {
            type Output = $item;

            #[inline]
            fn index(&self, id: $id) -> &$item {
                &self.$list[id.index()]
            }
        }
    )*};
}

ids! {
    pub(crate) HostId => hosts: Host,
    pub EventId => events: Event,
    pub ImageId => images: Image,
    pub(crate) OwnerId => owners: String,
    pub LabelsId => labels: Labels,
    pub(crate) FunctionId => functions: Function,
    pub LocationId => locations: Location,
    pub CallId => calls: Call,
}

/// What some samples have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Sample {
    /// What was sampled.
    pub event: EventId,
    /// Who was running.
    pub labels: LabelsId,
    /// Where.
    pub location: LocationId,
    /// The call that led there.
    pub caller: Option<CallId>,
    /// How much of the stack is known.
    pub stack: Stack,
    /// The step of the timeline; 0 without one.
    pub step: u32,
}

impl Sample {
    /// One without a stack, in the first step.
    pub fn new(event: EventId, labels: LabelsId, location: LocationId) -> Self {
        Self { event, labels, location, caller: None, stack: Stack::NotRecorded, step: 0 }
    }
}

#[derive(Debug)]
pub(crate) struct Loss {
    pub(crate) event: Option<EventId>,
    pub(crate) cause: Cause,
    pub(crate) samples: u64,
}

#[derive(Debug)]
#[allow(unreachable_pub, reason = "it is the output of a public ID's `Index`")]
pub struct Image {
    pub(crate) stored: libstore::Image,
    /// The label to show.
    pub(crate) path: String,
    /// Set if it stands for a runtime or, where there are no stacks, for one of its source files.
    pub(crate) runtime: Option<String>,
    /// Whether any symbols were found for it.
    pub(crate) has_symbols: bool,
    /// That of the best file that its names came from, if some of its code is unnamed.
    pub(crate) stripping: Option<Stripping>,
    /// Whether some of its unnamed code is summed although its functions are known.
    pub(crate) hides_functions: bool,
}

impl Image {
    pub(crate) fn name(&self) -> &str {
        file_name(&self.path)
    }

    /// Whether `path` is one of its labels.
    pub(crate) fn is_at(&self, path: &str) -> bool {
        self.path == path || self.stored.paths.iter().any(|own| own.as_os_str() == path)
    }

    pub(crate) fn is_kernel(&self) -> bool {
        use ImageKind::{Bpf, HiddenKernel, Kernel, Module};
        matches!(self.stored.kind, Kernel | Module | Bpf | HiddenKernel)
    }
}

/// The last part of a path. Labels that are not paths stay whole.
pub(crate) fn file_name(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((_, name)) if path.starts_with('/') && !name.is_empty() => name,
        _ => path,
    }
}

/// Who was running. What the query did not ask for is left empty, so that such samples are summed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(unreachable_pub, reason = "it is the output of a public ID's `Index`")]
pub struct Labels {
    pub(crate) host: HostId,
    /// What the samples are filed under; `None` for their own image.
    pub(crate) owner: Option<OwnerId>,
    /// Its process, if the query asked and that was recorded.
    pub(crate) process: Option<OwnerId>,
    pub(crate) command: String,
    pub(crate) cgroup: String,
    pub(crate) tgid: Option<u32>,
    pub(crate) tid: Option<u32>,
    pub(crate) cpu: Option<u32>,
    /// In a report of waits or of wall time.
    pub(crate) wait: Option<WaitKind>,
    /// For hot lines, the place that asked for the wait.
    pub(crate) asker: Option<LocationId>,
}

/// A function, or the rest of the code of an image that has no name.
#[derive(Debug)]
pub(crate) struct Function {
    pub(crate) image: ImageId,
    /// The symbol as the linker sees it; `None` for unnamed code.
    pub(crate) symbol: Option<Arc<str>>,
    pub(crate) name: Arc<str>,
    pub(crate) offset: FileOffset,
    pub(crate) address: LinkAddress,
    pub(crate) size: u64,
    /// Where it begins.
    pub(crate) line: Option<Line>,
    /// For a function of a runtime, its file, which tells it from others of its name.
    pub(crate) script: Option<String>,
    /// Whether a runtime has given `line`. Otherwise it is the first that was on a stack.
    pub(crate) knows_start: bool,
}

/// An instruction or, at a coarser grain, the start of its function.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "it is the output of a public ID's `Index`")]
pub struct Location {
    pub(crate) function: FunctionId,
    pub(crate) offset: FileOffset,
    pub(crate) address: LinkAddress,
    /// The functions inlined here, innermost first, each with its own line.
    pub(crate) inlined: Vec<Inlined>,
    /// The line in the function itself.
    pub(crate) line: Option<Line>,
    /// The line that declares the function, if the query asked.
    pub(crate) start_line: Option<u32>,
}

impl Location {
    /// The line that the instruction was compiled from.
    pub(crate) fn innermost_line(&self) -> Option<&Line> {
        self.inlined.first().map_or(&self.line, |inlined| &inlined.line).as_ref()
    }
}

#[derive(Debug)]
pub(crate) struct Inlined {
    pub(crate) name: String,
    pub(crate) line: Option<Line>,
    pub(crate) start_line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Line {
    pub(crate) file: String,
    pub(crate) number: u32,
}

/// One frame of a stack, other than its leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(unreachable_pub, reason = "it is the output of a public ID's `Index`")]
pub struct Call {
    pub(crate) location: LocationId,
    pub(crate) caller: Option<CallId>,
}

impl Profile {
    pub(crate) fn function_at(&self, location: LocationId) -> &Function {
        &self[self[location].function]
    }

    /// What a sample is filed under.
    pub(crate) fn owner_of(&self, sample: &Sample) -> &str {
        let image = &self[self.function_at(sample.location).image];
        self[sample.labels].owner.map_or(&image.path, |owner| &self[owner])
    }

    /// The process that samples are filed under, if they are.
    pub(crate) fn process_of(&self, labels: LabelsId) -> Option<&Process> {
        Some(&*self.processes.get(&self[labels].owner?)?.stored)
    }

    /// A sample's stack, from its leaf outwards.
    #[inline]
    pub(crate) fn stack(&self, sample: &Sample) -> impl Iterator<Item = LocationId> + use<'_> {
        self.calls.stack(sample)
    }

    /// The machines' names, each once.
    pub(crate) fn host_names(&self) -> BTreeSet<&str> {
        self.hosts.iter().map(|host| host.name.as_str()).collect()
    }

    /// The events that have samples.
    pub(crate) fn sampled_events(&self) -> impl Iterator<Item = EventId> {
        (0..self.events.len()).map(EventId::at).filter(|&event| self[event].total.raw.count > 0)
    }

    /// Its sampled events that count what another profile's `peer` does: one for each period or
    /// rate that was used. Those of other modes or another PMU serve where none is closer.
    pub(crate) fn counterparts(&self, peer: &Event) -> Vec<EventId> {
        let distance = |event: EventId| {
            let (own, peer) = (&self[event].stored, &peer.stored);
            let has_other_modes = (own.kernel, own.user) != (peer.kernel, peer.user);
            (own.unit_mask != peer.unit_mask, own.pmu != peer.pmu, has_other_modes)
        };
        let namesakes =
            || self.sampled_events().filter(|&event| self[event].stored.name == peer.stored.name);
        let nearest = namesakes().map(distance).min();
        namesakes().filter(|&event| Some(distance(event)) == nearest).collect()
    }

    /// The name of a frame in a stack, where no column says which image unnamed code is in.
    pub(crate) fn frame_name(&self, function: FunctionId) -> Arc<str> {
        let function = &self[function];
        if function.is_remainder() {
            remainder_name(&self[function.image]).into()
        } else {
            function.name.clone()
        }
    }

    /// The same where no field holds a file or a line, which a runtime's frames need.
    pub(crate) fn frame_name_at(&self, location: LocationId) -> Arc<str> {
        let Location { function, line, .. } = &self[location];
        let name = self.frame_name(*function);
        let script = self[*function].script.as_ref().map(|path| self.short_name(path));
        match (script, line.as_ref().filter(|line| self.shows_lines && line.number > 0)) {
            (Some(script), Some(line)) => format!("{name} ({script}:{})", line.number).into(),
            (Some(script), None) => format!("{name} ({script})").into(),
            (None, _) => name,
        }
    }

    /// Keeps the samples whose leaf lies in a `wanted` function, with the weights that they have.
    pub(crate) fn retain_functions(&mut self, wanted: impl Fn(&Function) -> bool) {
        let wanted: Vec<bool> = self.functions.iter().map(wanted).collect();
        let function = |sample: &Sample| self.locations[sample.location.index()].function;
        self.samples.retain(|sample| wanted[function(sample).index()]);
        self.sum_events();
    }

    pub(super) fn sum_events(&mut self) {
        self.events.iter_mut().for_each(|event| event.total = Weight::default());
        for (sample, weight) in self.samples.iter() {
            self.events[sample.event.index()].total += weight;
        }
    }
}

impl Function {
    /// The names that a symbol filter may use.
    pub(crate) fn names(&self) -> [&str; 2] {
        [&self.name, self.symbol.as_ref().unwrap_or(&self.name)]
    }
}
