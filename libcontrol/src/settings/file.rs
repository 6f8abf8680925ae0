//! The settings file. A change rewrites only its own keys, so comments stay.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use libop::{InputError, TEXT_LIMIT, read_text, read_text_to_edit};
use serde::Deserialize;
use tempfile::NamedTempFile;
use toml::de::DeTable;
use toml_edit::DocumentMut;

use super::{Config, Extras, Settings, legacy};

/// A settings file, which need not exist.
#[derive(Clone, Debug)]
pub struct SettingsFile(PathBuf);

impl SettingsFile {
    /// The file that the service reads.
    pub const DEFAULT: &str = "/etc/oprofile/daemonrc.toml";

    /// The file that `OPROFILE_CONFIG` names, else the default one.
    pub fn chosen() -> Self {
        let path = std::env::var_os("OPROFILE_CONFIG").filter(|path| !path.is_empty());
        Self::at(path.map_or_else(|| Self::DEFAULT.into(), PathBuf::from))
    }

    /// The file at `path`.
    pub fn at(path: PathBuf) -> Self {
        Self(std::path::absolute(&path).unwrap_or(path))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether it is the service's.
    pub fn is_default(&self) -> bool {
        self.0 == Path::new(Self::DEFAULT)
    }

    /// Its settings. While it does not exist, those of an old `daemonrc`, or else the defaults.
    pub fn load(&self) -> Result<Settings, InputError> {
        self.load_config().map(|config| config.settings)
    }

    /// Like [`Self::load`], with the extras.
    pub fn load_config(&self) -> Result<Config, InputError> {
        if let Some(text) = self.text()? {
            return self.parse(&text);
        }
        let Some(old_file) = self.old_file() else { return Ok(Config::default()) };
        let settings = legacy::read(&old_file)?.with_resolved_paths(directory_of(&old_file));
        Ok(Config::new(settings, Extras::default()))
    }

    /// Puts a fault that was found in a setting's value at its line.
    pub fn blame(&self, key: &str, cause: impl std::fmt::Display) -> InputError {
        let cause = format!("{key}: {cause}");
        let Some(text) = self.text().ok().flatten() else {
            return InputError::invalid(self.old_file().as_ref().unwrap_or(&self.0), cause);
        };
        match text.lines().position(|line| key_of(line) == Some(key)) {
            Some(index) => InputError::syntax(&self.0, index + 1, cause),
            None => InputError::invalid(&self.0, cause),
        }
    }

    /// Writes the new file beside the old one, so that only [`Draft::commit`] is left to fail.
    /// Its extras stay as they are.
    pub fn draft(&self, settings: &Settings) -> Result<Draft, InputError> {
        self.draft_if_room(settings)?.ok_or_else(|| self.no_room())
    }

    /// Like [`Self::draft`], with the extras.
    pub fn draft_config(&self, config: &Config) -> Result<Draft, InputError> {
        self.draft_config_if_room(config)?.ok_or_else(|| self.no_room())
    }

    /// Like [`Self::draft`], but `None` if the disk is full.
    pub fn draft_if_room(&self, settings: &Settings) -> Result<Option<Draft>, InputError> {
        self.draft_change(|old| Config::new(settings.clone(), old.extras.clone()))
    }

    /// Like [`Self::draft_config`], but `None` if the disk is full.
    pub fn draft_config_if_room(&self, config: &Config) -> Result<Option<Draft>, InputError> {
        self.draft_change(|_| config.clone())
    }

    fn no_room(&self) -> InputError {
        unwritable(&self.target(), &ErrorKind::StorageFull.into())
    }

    fn draft_change(
        &self,
        change: impl FnOnce(&Config) -> Config,
    ) -> Result<Option<Draft>, InputError> {
        let text = match self.0.try_exists() {
            Ok(false) => String::new(),
            _ => read_text_to_edit(&self.0, TEXT_LIMIT)?,
        };
        let old = self.parse(&text)?;
        let content = edited(&text, &old, &change(&old));
        let content = content.map_err(|cause| InputError::invalid(&self.0, cause))?;
        let path = self.target();
        let write = || {
            fs::create_dir_all(directory_of(&path))?;
            let mut file = NamedTempFile::new_in(directory_of(&path))?;
            let old = fs::metadata(&path).map(|old| old.permissions());
            file.as_file()
                .set_permissions(old.unwrap_or_else(|_| Permissions::from_mode(0o644)))?;
            file.write_all(content.as_bytes())?;
            file.as_file().sync_all().map(|()| file)
        };
        match write() {
            Ok(file) => Ok(Some(Draft { file, path })),
            Err(error) if is_disk_full(&error) => Ok(None),
            Err(error) => Err(unwritable(&path, &error)),
        }
    }

    /// The file that a change replaces, so that a link to it stays a link.
    pub(super) fn target(&self) -> PathBuf {
        fs::canonicalize(&self.0).unwrap_or_else(|_| self.0.clone())
    }

    pub(super) fn old_file(&self) -> Option<PathBuf> {
        libop::daemonrc::find(&self.0, self.is_default())
    }

    pub(super) fn text(&self) -> Result<Option<String>, InputError> {
        match self.0.try_exists() {
            Ok(false) => Ok(None),
            _ => read_text(&self.0, TEXT_LIMIT).map(Some),
        }
    }

    fn parse(&self, text: &str) -> Result<Config, InputError> {
        let (settings, extras) = read_keys(text).map_err(|error| blamed(&self.0, text, &error))?;
        Ok(Config::new(settings.with_resolved_paths(directory_of(&self.0)), extras))
    }
}

/// Settings that are written but not yet in force. Dropping it changes nothing.
#[derive(Debug)]
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    /// Replaces the settings file in one step.
    pub fn commit(self) -> Result<(), InputError> {
        self.file
            .persist(&self.path)
            .map(drop)
            .map_err(|failure| unwritable(&self.path, &failure.error))
    }
}

/// A fault in the `text` of the file at `path`, with its line and its key.
pub(super) fn blamed(path: &Path, text: &str, error: &toml::de::Error) -> InputError {
    let start = error.span().map_or(0, |span| span.start);
    let line = text.bytes().take(start).filter(|&byte| byte == b'\n').count() + 1;
    let key = text.lines().take(line).filter_map(key_of).last().map(libop::excerpt);
    let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
    let message = String::from_iter(error.message().chars().take(400));
    InputError::syntax(path, line, format!("{key}{message}"))
}

pub(super) fn directory_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new("/"))
}

fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

fn unwritable(path: &Path, error: &io::Error) -> InputError {
    let remedy = match error.kind() {
        _ if is_disk_full(error) => "free some space on that disk",
        ErrorKind::PermissionDenied => "be root, or name another file in OPROFILE_CONFIG",
        _ => "name another file in OPROFILE_CONFIG",
    };
    InputError::invalid(path, format!("cannot save the settings: {}; {remedy}", error.kind()))
}

fn key_of(line: &str) -> Option<&str> {
    let key = line.split_once('=')?.0.trim();
    key.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)).then_some(key)
}

fn read_keys(text: &str) -> Result<(Settings, Extras), toml::de::Error> {
    let mut table = DeTable::parse(text)?;
    let extras = Extras::deserialize(toml::Deserializer::from(table.clone()))?;
    for key in Extras::KEYS {
        table.get_mut().remove(key);
    }
    Ok((Settings::deserialize(toml::Deserializer::from(table))?, extras))
}

fn keys_of(config: &Config) -> Result<toml::Table, toml::ser::Error> {
    let mut table = toml::Table::try_from(&config.settings)?;
    table.extend(toml::Table::try_from(&config.extras)?);
    Ok(table)
}

fn edited(text: &str, old: &Config, new: &Config) -> Result<String, Box<dyn std::error::Error>> {
    let mut document: DocumentMut = text.parse()?;
    let (old, new) = (keys_of(old)?, keys_of(new)?);
    old.keys().filter(|key| !new.contains_key(*key)).for_each(|key| _ = document.remove(key));
    for (key, value) in new.iter().filter(|&(key, value)| old.get(key) != Some(value)) {
        let mut value: toml_edit::Value = value.to_string().parse()?;
        if let Some(before) = document.get(key).and_then(|item| item.as_value()) {
            *value.decor_mut() = before.decor().clone();
        }
        document[key] = value.into();
    }
    Ok(document.to_string())
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::settings) fn file_with(text: &str) -> (tempfile::TempDir, SettingsFile) {
        let directory = tempfile::tempdir().unwrap();
        let file = SettingsFile::at(directory.path().join("daemonrc.toml"));
        fs::write(file.path(), text).unwrap();
        (directory, file)
    }

    #[test]
    fn a_change_keeps_comments_and_other_keys() {
        let (_directory, file) =
            file_with("# ours\ncallgraph = 8 # deep enough\nmax-age = '2 weeks'\n");
        let settings = Settings {
            callgraph: "9".parse().unwrap(),
            events: vec!["a\"b".into()],
            ..file.load().unwrap()
        };
        drop(file.draft(&settings).unwrap());
        assert_eq!(file.load().unwrap().callgraph.get(), 8);
        file.draft(&settings).unwrap().commit().unwrap();
        assert_eq!(file.load().unwrap(), settings);
        let text = fs::read_to_string(file.path()).unwrap();
        assert!(
            text.starts_with("# ours\ncallgraph = 9 # deep enough\nmax-age = '2 weeks'\n"),
            "{text}"
        );
    }

    #[test]
    fn a_program_that_knows_no_extras_loads_them_and_leaves_them_in_the_file() {
        let (_directory, file) = file_with("command-lines = false\ncallgraph = 8\n");
        let settings = Settings { callgraph: "9".parse().unwrap(), ..file.load().unwrap() };
        file.draft(&settings).unwrap().commit().unwrap();
        let text = || fs::read_to_string(file.path()).unwrap();
        assert_eq!(text(), "command-lines = false\ncallgraph = 9\n");
        assert!(!file.load_config().unwrap().extras.command_lines);

        file.draft_config(&Config::new(settings, Extras::default())).unwrap().commit().unwrap();
        assert_eq!(text(), "callgraph = 9\n");
    }

    #[test]
    fn a_mistake_is_named_by_line_and_key() {
        let mistakes = [
            ("callgraph = 2000", "line 2: callgraph: a depth is"),
            ("command-lines = 'no'", "2: command-lines: expected true or false"),
            ("runtimes = ['jvm', 'ruby']", "2: runtimes: \"ruby\" is no runtime"),
            ("calgraph = 2", "2: calgraph: unknown field"),
            ("events = [\n  7,\n]", "3: events: invalid type"),
            ("max-size = 1GiB", "2: max-size: "),
            ("session-dir = 'here'", "2: session-dir: the path must"),
        ];
        for (text, expected) in mistakes {
            let message =
                file_with(&format!("unwind = 'fp'\n{text}\n")).1.load().unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_file_from_another_system_reads_like_a_clean_one() {
        let load = |text| file_with(text).1.load().unwrap();
        assert_eq!(
            load("\u{feff}callgraph = 8 \r\n\tseparate = ['lib', 'cpu']"),
            load("callgraph = 8\nseparate = 'lib,cpu'\n")
        );
    }
}
