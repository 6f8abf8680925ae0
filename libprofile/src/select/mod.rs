//! Which samples are wanted, as plain data, and the language of words that says so.

mod cgroup;
mod event_name;
mod fleet;
mod links;
mod pattern;
mod pitfalls;
mod process;
mod selection;
mod stacks;
mod time;
mod waits;

pub(crate) use cgroup::{Container, container_of, pod_of, unit_of};
pub(crate) use event_name::{Qualifier, names_event, qualified_name};
pub use fleet::{BUILT_IN_LABELS, LabelKey};
pub(crate) use pattern::Patterns;
pub(crate) use pitfalls::Pitfall;
pub(crate) use process::{Unrecorded, Verdict, command_line_of};
pub use selection::{SampleAttributes, Selection, Specification};
pub(crate) use stacks::Matches;
pub use stacks::{StackSelection, pattern_for};
pub use time::parse_duration;
pub use waits::Timing;
pub(crate) use waits::WaitKind;
