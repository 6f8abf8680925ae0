//! What to record and for how long to keep it, and the file that holds this.

mod cpu_budget;
mod extras;
mod file;
mod flag_text;
mod fleet;
mod legacy;
mod lenient;
mod lock;
mod paths;
mod runtimes;
mod values;

use std::path::PathBuf;

use libop::{Events, Faults, ResolvedEvent};
use libstore::SessionDir;
use serde::{Deserialize, Serialize};

pub use cpu_budget::CpuBudget;
pub use extras::{Config, Extras};
pub use file::{Draft, SettingsFile};
pub use fleet::FleetSettings;
pub use lock::SettingsLock;
pub use runtimes::Runtimes;
pub use values::{Age, Depth, KernelRange, Separate, Size, StackSize, Unwind};

/// The settings, under the names of the `opcontrol` flags that change them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Event specifications; none means the default event.
    #[serde(deserialize_with = "flag_text::events")]
    pub events: Vec<String>,
    /// Where samples are kept.
    #[serde(deserialize_with = "flag_text::directory")]
    pub session_dir: PathBuf,
    /// What is told apart besides application, command and cgroup.
    pub separate: Separate,
    /// How many callers are recorded.
    pub callgraph: Depth,
    /// How they are found.
    pub unwind: Unwind,
    /// How much of a stack is copied to find them.
    pub stack_size: StackSize,
    /// If there are any, only samples in these binaries are kept.
    #[serde(deserialize_with = "flag_text::paths")]
    pub image: Vec<PathBuf>,
    /// The kernel's file, or `none`.
    #[serde(deserialize_with = "flag_text::optional_path")]
    pub vmlinux: Option<PathBuf>,
    /// Where the kernel's code is, for when kallsyms does not say.
    pub kernel_range: Option<KernelRange>,
    /// How many samples each CPU's ring holds; 0 leaves it to the rate.
    #[serde(deserialize_with = "flag_text::parsed")]
    pub cpu_buffer_size: u32,
    /// Older samples are removed.
    pub max_age: Age,
    /// Old samples are thinned, and then removed, to stay below this.
    pub max_size: Size,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            events: Vec::new(),
            session_dir: SessionDir::DEFAULT.into(),
            separate: Separate::default(),
            callgraph: Depth::default(),
            unwind: Unwind::default(),
            stack_size: StackSize::default(),
            image: Vec::new(),
            vmlinux: None,
            kernel_range: None,
            cpu_buffer_size: 0,
            max_age: Age::default(),
            max_size: Size::default(),
        }
    }
}

impl Settings {
    /// The events as `machine` counts them. If they outnumber its counters, they take turns.
    pub fn resolve(&self, machine: &Events) -> Result<Vec<ResolvedEvent>, Faults> {
        let default = ["default".into()];
        let specs = if self.events.is_empty() { &default[..] } else { &self.events };
        machine.resolve_multiplexed(specs, self.callgraph.get() > 0)
    }
}
