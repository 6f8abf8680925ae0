//! The settings that came after version 0.1, whose [`Settings`] can take no more fields.

use serde::{Deserialize, Serialize};

use super::{Settings, flag_text};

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
}

impl Extras {
    pub(super) const KEYS: [&str; 1] = ["command-lines"];
}

impl Default for Extras {
    fn default() -> Self {
        Self { command_lines: true }
    }
}
