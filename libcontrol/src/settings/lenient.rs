//! Single keys of the settings file, for tools that a mistake in another key must not stop.
//! Mistakes are opcontrol's to report.

use std::path::PathBuf;

use libop::daemonrc;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::de::DeTable;

use super::{Extras, Runtimes, SettingsFile};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Directory {
    session_dir: PathBuf,
}

impl SettingsFile {
    /// The session directory, if the file can be read and names one.
    pub fn session_dir(&self) -> Option<PathBuf> {
        let Some(text) = self.text().ok()? else {
            let mut old = daemonrc::read(&self.old_file()?).ok()?;
            let directory = PathBuf::from(old.remove("SESSION_DIR")?.value.ok()?);
            return directory.is_absolute().then_some(directory);
        };
        read::<Directory>(&text, "session-dir").map(|found| found.session_dir)
    }

    /// The extras; the defaults if the file cannot be read. Arguments can hold secrets, so a
    /// `command-lines` that makes no sense counts as `false`. Likewise such `runtimes` count as
    /// `none`, so that no process's memory is read against the file's intent.
    pub fn extras(&self) -> Extras {
        let text = self.text().ok().flatten().unwrap_or_default();
        let only = |key| read::<Extras>(&text, key);
        Extras {
            command_lines: only("command-lines").is_some_and(|found| found.command_lines),
            runtimes: only("runtimes").map_or(Some(Runtimes::NONE), |found| found.runtimes),
            waits: only("waits").is_some_and(|found| found.waits),
            cpu_budget: only("cpu-budget").map(|found| found.cpu_budget).unwrap_or_default(),
        }
    }
}

fn read<T: DeserializeOwned>(text: &str, key: &str) -> Option<T> {
    let (mut table, _mistakes) = DeTable::parse_recoverable(text);
    let entry = table.get_mut().remove_entry(key);
    *table.get_mut() = entry.into_iter().collect();
    T::deserialize(toml::Deserializer::from(table)).ok()
}

#[cfg(test)]
mod tests {
    use crate::settings::file::tests::file_with;

    #[test]
    fn a_mistake_in_another_key_does_not_matter() {
        for mistake in ["calgraph = 2", "callgraph = 'deep'", "max-size = 1GiB"] {
            let (_directory, file) =
                file_with(&format!("{mistake}\nsession-dir = '/p'\ncommand-lines = false\n"));
            assert!(file.load().is_err());
            assert_eq!(file.session_dir(), Some("/p".into()), "{mistake}");
            assert!(!file.extras().command_lines, "{mistake}");
            assert!(file_with(mistake).1.extras().command_lines, "{mistake}");
        }
    }

    #[test]
    fn a_mistake_in_one_extra_leaves_the_other() {
        let extras = |text| {
            let extras = file_with(text).1.extras();
            (extras.command_lines, extras.runtimes.map(|runtimes| runtimes.to_string()))
        };
        assert_eq!(extras(""), (true, None));
        assert_eq!(extras("runtimes = 'ruby'"), (true, Some("none".into())));
        assert_eq!(extras("runtimes = none"), (true, Some("none".into())));
        assert_eq!(extras("command-lines = 7\nruntimes = ['jvm']"), (false, Some("jvm".into())));
    }

    #[test]
    fn a_misspelt_value_leaves_arguments_out() {
        for line in ["command-lines = 'no'", "command-lines = no", "command-lines = False"] {
            assert!(!file_with(line).1.extras().command_lines, "{line}");
        }
    }
}
