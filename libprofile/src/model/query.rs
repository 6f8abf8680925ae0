//! How finely a profile is loaded. Time and memory follow what is asked for here.

use std::fmt;
use std::ops::Range;

use libstore::Time;

use super::owners::{UNKNOWN_OWNER, UNKNOWN_PROCESS};
use super::{Frames, Merge, Naming, Steps, Values};
use crate::Error;
use crate::escape::label;
use crate::select::{
    Container, LabelKey, SampleAttributes, Selection, Timing, container_of, pod_of, unit_of,
};

/// The finest place in code that is told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Grain {
    /// A binary, or what stands in for one.
    #[default]
    Image,
    /// A function.
    Function,
    /// An instruction.
    Address,
}

/// What samples are filed under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// The binary, or its application where that was separated.
    #[default]
    Image,
    /// The process's executable.
    App,
    /// The command name.
    Comm,
    /// The cgroup's path.
    Cgroup,
    /// The systemd unit.
    Unit,
    /// The container.
    Container,
    /// The machine.
    Host,
    /// The process: its ID and its command line.
    Process,
    /// The UID of the Kubernetes pod.
    Pod,
    /// The value that a fleet's host has for this label.
    Label(LabelKey),
}

impl By {
    /// What a column of owners is called.
    pub(crate) fn noun(&self) -> &str {
        match self {
            Self::Image | Self::App => "app",
            Self::Comm => "comm",
            Self::Cgroup => "cgroup",
            Self::Unit => "unit",
            Self::Container => "container",
            Self::Host => "host",
            Self::Process => "process",
            Self::Pod => "pod",
            Self::Label(key) => key.as_str(),
        }
    }

    /// Whether owners are paths of binaries.
    pub(crate) fn names_files(self) -> bool {
        matches!(self, Self::Image | Self::App)
    }
}

/// As `--by` takes it.
impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image => f.write_str("image"),
            Self::Label(key) => write!(f, "label:{}", key.as_str()),
            other => f.write_str(other.noun()),
        }
    }
}

/// Which samples to load, and what to keep apart.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// Which samples.
    pub selection: Selection,
    /// The selection's time, fixed when the query was made. What counts from the session's start or
    /// end is fixed when it is loaded.
    pub range: Range<Time>,
    /// How finely their places in code are told apart.
    pub grain: Grain,
    /// Whether their callers are wanted.
    pub stacks: bool,
    /// `None` leaves it to [`Self::frames`].
    pub(crate) frames: Option<Frames>,
    pub(crate) by: By,
    pub(crate) values: Values,
    /// Source lines and inlined calls, which take the debug files.
    pub(crate) lines: bool,
    /// Without `lines`, just those of [`Profile::hot_line`](super::Profile::hot_line). It takes the
    /// grain of addresses, which native callers then do not keep.
    pub(crate) hot_lines: bool,
    /// Whether a table has every function on the stacks, and not just the leaves.
    pub(crate) inclusive: bool,
    /// Whether only the load is wanted. At the grain of images, all samples then share one place.
    pub(crate) load_only: bool,
    /// Each sample's process, whatever it is filed under.
    pub(crate) processes: bool,
    /// With lines, those that declare the functions.
    pub(crate) start_lines: bool,
    /// The kernel's link-time addresses, which take its `vmlinux`. Lines bring them too.
    pub(crate) addresses: bool,
    /// Each sample's host, command and cgroup.
    pub(crate) labels: bool,
    /// Those of a timeline, if one is wanted.
    pub(crate) steps: Option<Steps>,
    /// Whether functions are told apart, whatever the grain, if the parts of a second are. The
    /// phases of one command seldom differ in their binary.
    pub(crate) functions_if_precise: bool,
    pub(crate) naming: Naming,
    /// Whether names and lines are only those that were recorded, so that no binary is opened.
    pub(crate) spares_debug_files: bool,
    /// Leaves the symbol filters to the view.
    pub(crate) all_symbols: bool,
}

impl Query {
    /// The selected samples at this `grain`, without stacks or times.
    pub fn new(selection: &Selection, grain: Grain) -> Result<Self, Error> {
        Ok(Self {
            selection: selection.clone(),
            range: selection.range(None)?,
            // The kind of a wait follows from the names on its stack.
            grain: if selection.timing == Timing::Sampled {
                grain
            } else {
                grain.max(Grain::Function)
            },
            stacks: false,
            frames: None,
            by: By::Image,
            values: Values::Samples,
            lines: false,
            hot_lines: false,
            inclusive: false,
            load_only: false,
            processes: false,
            start_lines: false,
            addresses: false,
            labels: false,
            steps: None,
            functions_if_precise: false,
            naming: Naming::default(),
            spares_debug_files: false,
            all_symbols: false,
        })
    }

    /// Whose functions are shown. Unless that was chosen, no stack is read just for a runtime's.
    pub(crate) fn frames(&self) -> Frames {
        self.frames.unwrap_or(if self.stacks || self.selection.asks_for_waits() {
            Frames::Mixed
        } else {
            Frames::Native
        })
    }

    /// Whether functions will be rows, and not frames of stacks.
    pub(super) fn makes_table(&self) -> bool {
        !self.stacks || self.inclusive
    }

    /// The same for a table of every function on the stacks. The symbol filters then choose rows.
    pub(crate) fn with_callers(mut self) -> Self {
        (self.stacks, self.inclusive, self.all_symbols) = (true, true, true);
        self.selection.takes_callees = true;
        self
    }

    pub(crate) fn shows_native_stacks(&self) -> bool {
        self.stacks && self.frames() != Frames::Runtime
    }

    /// Whether samples are chosen by their process, or filed under it.
    pub fn needs_processes(&self) -> bool {
        self.processes || self.by == By::Process || !self.selection.processes.is_empty()
    }

    /// The name of the owner, unless that is a known process or the image itself.
    pub(super) fn owner_of(&self, attributes: SampleAttributes) -> Option<String> {
        let cgroup = || label(&attributes.context.cgroup);
        let owner = match self.by {
            By::Image if self.naming.merges(Merge::Lib) => return None,
            By::Image => label(attributes.separated_under()?),
            By::App => label(&attributes.context.application),
            By::Comm => label(&attributes.context.command),
            By::Cgroup => cgroup(),
            By::Unit => unit_of(&cgroup()).unwrap_or("(no unit)").into(),
            By::Container => {
                container_of(&cgroup()).map_or("(no container)", Container::short).into()
            }
            By::Host => attributes.host.name.clone(),
            By::Process => UNKNOWN_PROCESS.into(),
            By::Pod => pod_of(&cgroup()).unwrap_or_else(|| "(no pod)".into()),
            By::Label(key) => {
                let value = attributes.labels.and_then(|labels| labels.get(key.as_str()));
                value.cloned().unwrap_or_else(|| format!("(no {})", key.as_str()))
            }
        };
        Some(if owner.is_empty() { UNKNOWN_OWNER.into() } else { owner })
    }
}
