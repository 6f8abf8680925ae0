//! Finding a core's events among Intel's perfmon, Linux's pmu-events or Arm's files.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::input::{InputError, TEXT_LIMIT, content_lines, read_text};
use crate::machine::{Core, arm_model};
use crate::number::hex;

const JSON_LIMIT: u64 = 64 << 20;

/// One object of a vendor's list of events.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Record(Map<String, Value>);

impl Record {
    /// The first of these fields that it has, as text.
    pub(super) fn field(&self, keys: &[&str]) -> Option<String> {
        keys.iter().find_map(|key| match self.0.get(*key)? {
            Value::Null => None,
            Value::String(text) => Some(text.trim().to_owned()),
            other => Some(other.to_string()),
        })
    }

    /// Metrics have none.
    pub(super) fn name(&self) -> Option<String> {
        self.field(&["EventName", "name", "ArchStdEvent"])
            .filter(|_| !self.0.contains_key("MetricExpr"))
    }

    /// Linux keeps the events of all of a hybrid CPU's core types in the same files.
    pub(super) fn concerns(&self, core: &Core) -> bool {
        self.field(&["Unit"]).is_none_or(|unit| !unit.starts_with("cpu_") || unit == core.pmu)
    }
}

/// A file of Intel's or Arm's. Linux's are bare lists.
#[derive(Default, Deserialize)]
struct File {
    #[serde(default, alias = "Events")]
    events: Vec<Record>,
    cpuid: Option<String>,
}

fn read(path: &Path) -> Result<File, InputError> {
    let text = read_text(path, JSON_LIMIT)?;
    let parsed = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(&text).map(|events| File { events, cpuid: None }),
        false => serde_json::from_str(&text),
    };
    parsed.map_err(|error| InputError::syntax(path, error.line(), error))
}

/// The JSON files in a directory, in order; or the file itself.
fn json_files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    files
}

fn read_all(path: &Path) -> Result<Vec<Record>, InputError> {
    let mut records = Vec::new();
    for file in json_files(path) {
        records.extend(read(&file)?.events);
    }
    Ok(records)
}

pub(super) fn records(core: &Core, source: &Path) -> Result<Vec<Record>, InputError> {
    if let Err(cause) = fs::read_dir(source) {
        return Err(InputError::Unreadable { path: source.to_owned(), cause });
    }
    let architecture = if core.is_arm() { "arm64" } else { "x86" };
    let roots =
        [source.to_owned(), source.join(architecture), source.join("arch").join(architecture)];
    let found = match roots.iter().find(|root| root.join("mapfile.csv").exists()) {
        Some(root) => mapped(core, root)?,
        None if core.is_arm() => arm_file(core, source)?,
        None => {
            return Err(InputError::invalid(source, "it has no mapfile.csv to choose files by"));
        }
    };
    let cause = format!("it has no file for this CPU ({}, PMU {})", core.model, core.pmu);
    found.ok_or_else(|| InputError::invalid(source, cause))
}

fn arm_file(core: &Core, source: &Path) -> Result<Option<Vec<Record>>, InputError> {
    let nested = source.join("pmu");
    for path in json_files(if nested.is_dir() { &nested } else { source }) {
        let file = read(&path)?;
        if file.cpuid.is_some_and(|cpuid| cpuid.eq_ignore_ascii_case(&core.model)) {
            return Ok(Some(file.events));
        }
    }
    Ok(None)
}

/// The events that the first matching row of `mapfile.csv` points to.
fn mapped(core: &Core, root: &Path) -> Result<Option<Vec<Record>>, InputError> {
    let path = root.join("mapfile.csv");
    let text = read_text(&path, TEXT_LIMIT)?;
    if !text.lines().any(|line| line.split(',').nth(3).is_some_and(|kind| kind.contains("core"))) {
        return Err(InputError::invalid(
            &path,
            "it has no line of the form MODEL,VERSION,FILE,core",
        ));
    }
    let target = content_lines(&text).find_map(|(_, line)| {
        let cells: Vec<_> = line.split(',').map(|cell| cell.trim().trim_matches('"')).collect();
        let suits = match cells[..] {
            [_, _, _, "core", ..] => true,
            [_, _, _, "hybridcore", _, _, role, ..] => matches!(
                (role, core.pmu.as_str()),
                ("Core", "cpu_core" | "cpu")
                    | ("Atom", "cpu_atom")
                    | ("LowPower_Atom", "cpu_lowpower")
            ),
            _ => false,
        };
        (suits && is_model(core, cells[0])).then(|| root.join(cells[2].trim_start_matches('/')))
    });
    let Some(target) = target else { return Ok(None) };
    let mut records = read_all(&target)?;
    if core.is_arm() {
        inherit_standard_events(&mut records, read_all(root)?);
    }
    Ok(Some(records))
}

fn is_model(core: &Core, pattern: &str) -> bool {
    if core.is_arm() {
        return hex(pattern).is_some_and(|midr| arm_model(midr) == core.model);
    }
    let without_stepping = core.model.rsplit_once('-').map_or("", |(model, _)| model);
    Regex::new(&format!("(?i)^(?:{pattern})$"))
        .is_ok_and(|regex| regex.is_match(&core.model) || regex.is_match(without_stepping))
}

/// Linux's Arm files name the architecture's events, and define them beside the map file.
fn inherit_standard_events(records: &mut [Record], standard: Vec<Record>) {
    let by_name =
        standard.into_iter().filter_map(|event| Some((event.name()?.to_lowercase(), event)));
    let standard: HashMap<_, _> = by_name.collect();
    for record in records {
        let base =
            record.field(&["ArchStdEvent"]).and_then(|name| standard.get(&name.to_lowercase()));
        for (key, value) in base.iter().flat_map(|base| &base.0) {
            record.0.entry(key).or_insert_with(|| value.clone());
        }
    }
}
