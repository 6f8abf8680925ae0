//! The settings that came after version 0.1, whose [`Settings`] can take no more fields.

use serde::{Deserialize, Serialize};

use super::{CpuBudget, Runtimes, Settings, Unwind, flag_text};

/// All that a settings file holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// The keys that every version knows.
    pub settings: Settings,
    /// The others.
    pub extras: Extras,
}

impl Config {
    /// These settings with these extras.
    pub fn new(settings: Settings, extras: Extras) -> Self {
        Self { settings, extras }
    }

    /// Says so if runtimes are asked for without the DWARF stacks that their frames need.
    pub fn note_on_runtimes(&self) -> Option<String> {
        let asked = self.extras.runtimes.filter(|&runtimes| runtimes != Runtimes::NONE)?;
        let remedy = match (self.settings.callgraph.get(), self.settings.unwind) {
            (0, Unwind::Dwarf) => "--callgraph=128",
            (0, Unwind::Fp) => "--callgraph=128 --unwind=dwarf",
            (_, Unwind::Fp) => "--unwind=dwarf",
            (_, Unwind::Dwarf) => return None,
        };
        Some(format!(
            "--runtimes={asked} has no effect without DWARF stacks; `opcontrol {remedy}` records them"
        ))
    }
}

/// Settings under the names of their `opcontrol` flags. One that has its default is not written,
/// so that version 0.1 can read the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Extras {
    /// Whether the arguments of processes are recorded.
    #[serde(deserialize_with = "flag_text::switch", skip_serializing_if = "Clone::clone")]
    pub command_lines: bool,
    /// Whose frames are recorded in DWARF stacks; `None` for the default, which is all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtimes: Option<Runtimes>,
    /// Whether the time that threads are blocked or queued is recorded.
    #[serde(deserialize_with = "flag_text::switch", skip_serializing_if = "std::ops::Not::not")]
    pub waits: bool,
    /// Past this, the daemon lowers its rate.
    #[serde(skip_serializing_if = "CpuBudget::is_unlimited")]
    pub cpu_budget: CpuBudget,
}

impl Extras {
    pub(super) const KEYS: [&str; 4] = ["command-lines", "runtimes", "waits", "cpu-budget"];
}

impl Default for Extras {
    fn default() -> Self {
        Self { command_lines: true, runtimes: None, waits: false, cpu_budget: CpuBudget::default() }
    }
}
