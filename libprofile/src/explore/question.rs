//! What is asked of an explorer.

use std::ops::Range;

use libstore::Time;

use crate::Error;
use crate::model::{Frames, FunctionId, Profile};
use crate::view::Direction;

/// One view of one part of the samples. The default is the functions of all of them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Question {
    /// How they are arranged.
    pub topic: Topic,
    /// `None` for the one that the selection begins with.
    pub measure: Option<Measure>,
    /// The time that is divided into steps, in place of the selection's.
    pub window: Option<Range<Time>>,
    /// The part of that time which is wanted.
    pub range: Option<Range<Time>>,
    /// Only this process.
    pub pid: Option<u32>,
    /// Only the stacks that pass through this function, in place of the selection's focus.
    pub focus: Option<FunctionName>,
    /// Whose calls or code are shown; `None` for the hottest.
    pub function: Option<FunctionName>,
    /// Whose functions are shown; `None` for both kinds.
    pub frames: Option<Frames>,
    /// Whether functions and lines go by what they call, too.
    pub by_total: bool,
}

/// An arrangement of samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Topic {
    /// A row per process.
    Processes,
    /// A row per function.
    #[default]
    Functions,
    /// One function between its callers and callees.
    Calls,
    /// The stacks, with recursion folded.
    Tree(Direction),
    /// The stacks as a flame graph lays them out.
    Flame,
    /// One function's source lines.
    Source,
    /// One function's instructions.
    Assembly,
    /// How far the figures can be trusted.
    Notes,
}

impl Topic {
    /// Whether it is about one function.
    pub fn has_function(self) -> bool {
        matches!(self, Self::Calls | Self::Source | Self::Assembly)
    }

    pub(super) fn needs_stacks(self) -> bool {
        matches!(self, Self::Calls | Self::Tree(_) | Self::Flame)
    }
}

/// What the figures count.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// The first of the sampled events, whose names are not known before they are loaded.
    Samples,
    /// The sampled event of this name.
    Event(String),
    /// Time off the CPUs.
    Waits,
    /// Time on and off them.
    Wall,
}

impl Measure {
    /// What it is called.
    pub fn name(&self) -> &str {
        match self {
            Self::Samples => "samples",
            Self::Event(name) => name,
            Self::Waits => "waits",
            Self::Wall => "wall time",
        }
    }
}

/// A function as every load of the samples knows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct FunctionName {
    /// As stacks show it, with its file if it is a runtime's.
    pub in_stacks: String,
    /// As tables show it.
    pub(super) symbol: String,
    /// The path of its binary, or of a runtime's source file.
    pub(super) path: String,
    pub(super) is_runtime: bool,
}

impl FunctionName {
    pub(super) fn of(profile: &Profile, id: FunctionId) -> Self {
        let (function, name) = (&profile[id], profile.frame_name(id));
        let image = &profile[function.image];
        Self {
            in_stacks: match &function.script {
                Some(script) => format!("{name} ({})", profile.short_name(script)),
                None => name.to_string(),
            },
            symbol: function.name.to_string(),
            path: function.script.as_ref().unwrap_or(&image.path).clone(),
            is_runtime: image.runtime.is_some(),
        }
    }

    pub(super) fn lacks_samples(&self) -> Error {
        Error::NoSamples(format!("of this selection are in {}", self.in_stacks))
    }

    /// The names that it may have in tables. A runtime's function has its line in its name only
    /// where a namesake was loaded too.
    pub(super) fn symbols(&self) -> Vec<String> {
        let numbered = self.symbol.rsplit_once(':').filter(|(_, line)| line.parse::<u32>().is_ok());
        let bare = numbered.filter(|_| self.is_runtime).map(|(name, _)| name.into());
        [self.symbol.clone()].into_iter().chain(bare).collect()
    }
}
