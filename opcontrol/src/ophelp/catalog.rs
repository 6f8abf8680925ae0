//! Searching and describing events from every source, with whether each is available.

use std::collections::HashSet;
use std::io::{self, Write};

use libop::{Counted, Encoding, Events, Faults, Preset};
use serde::Serialize;

use super::{Error, write_json};
use crate::event_check::encoding_fields;

#[derive(Serialize)]
struct Entry {
    name: String,
    description: String,
    /// It opened here; on a described machine, it could be encoded.
    available: bool,
    derived: bool,
    reason: Option<String>,
    formula: Option<String>,
    parts: Vec<Part>,
}

#[derive(Serialize)]
struct Part {
    name: String,
    weight: i32,
    source: &'static str,
    unit_mask: u64,
    min_count: u64,
    unit: String,
    encodings: Vec<Encoding>,
}

impl Entry {
    fn new(events: &Events, name: String, description: String) -> Self {
        let found = events.lookup(&name);
        let reason = match &found {
            Ok(counted) => refusal(events, counted),
            Err(fault) => Some(fault.to_string()),
        };
        let derived = found.as_ref().ok().filter(|counted| counted.single().is_none());
        let formula = derived.map(Counted::formula);
        let parts =
            found.into_iter().flat_map(|counted| counted.terms).map(|(weight, event)| Part {
                name: event.name,
                weight,
                source: event.source.name(),
                unit_mask: event.mask.value,
                min_count: event.minimum.max(1),
                unit: event.unit,
                encodings: event.encodings,
            });
        let (available, derived) = (reason.is_none(), formula.is_some());
        Self { name, description, available, derived, reason, formula, parts: parts.collect() }
    }
}

fn refusal(events: &Events, counted: &Counted) -> Option<String> {
    let mut tried = counted.terms.iter().filter(|_| !events.is_acting());
    tried.find_map(|(_, event)| Some(libperf::permitted(event).err()?.explanation().to_owned()))
}

/// Every name that can be listed, with its description.
fn names(events: &Events) -> Vec<(String, String)> {
    let mut names = Vec::new();
    let tables = events.cores().iter().flat_map(|core| [&core.table, &core.imported]);
    for event in tables.flat_map(|table| &table.events) {
        if !event.description.is_empty() || event.masks.entries.iter().all(|e| e.name.is_none()) {
            names.push((event.name.clone(), event.description.clone()));
        }
        names.extend(event.masks.entries.iter().filter_map(|entry| {
            Some((format!("{}.{}", event.name, entry.name.as_ref()?), entry.description.clone()))
        }));
    }
    names.extend(libop::kernel_event_names());
    for pmu in events.pmus() {
        let description = format!("An event of the {} PMU", pmu.name);
        let named = |alias| (format!("{}/{alias}/", pmu.name), description.clone());
        names.extend(pmu.aliases().into_iter().map(named));
    }
    names.extend(Preset::all().iter().map(|p| (p.name.clone(), p.description.clone())));
    let mut seen = HashSet::new();
    names.retain(|(name, _)| seen.insert(name.clone()));
    names
}

fn yes_or_no(answer: bool) -> &'static str {
    if answer { "yes" } else { "no" }
}

pub(super) fn search(
    events: &Events,
    text: &str,
    json: bool,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let wanted = text.to_lowercase();
    let entries: Vec<_> = names(events)
        .into_iter()
        .filter(|(name, description)| {
            format!("{name} {description}").to_lowercase().contains(&wanted)
        })
        .map(|(name, description)| Entry::new(events, name, description))
        .collect();
    if json {
        return Ok(write_json(&entries, out)?);
    }
    let width = entries.iter().map(|entry| entry.name.len()).max();
    let width = width.ok_or_else(|| Error::NoMatch(text.into()))?.min(64);
    writeln!(out, "{:width$}  Available  Description", "Name")?;
    for Entry { name, available, description, .. } in entries {
        writeln!(out, "{name:width$}  {:9}  {description}", yes_or_no(available))?;
    }
    Ok(())
}

pub(super) fn presets(events: &Events, json: bool, out: &mut dyn Write) -> io::Result<()> {
    let entry =
        |preset: &Preset| Entry::new(events, preset.name.clone(), preset.description.clone());
    let entries: Vec<_> = Preset::all().iter().map(entry).collect();
    if json {
        return write_json(&entries, out);
    }
    writeln!(out, "Name          Code        Available  Derived  Description")?;
    for (Preset { name, code, description, .. }, entry) in Preset::all().iter().zip(entries) {
        let (available, derived) = (yes_or_no(entry.available), yes_or_no(entry.derived));
        writeln!(out, "{name:12}  {code:#x}  {available:9}  {derived:7}  {description}")?;
    }
    Ok(())
}

pub(super) fn describe(
    events: &Events,
    specs: &[String],
    json: bool,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let mut entries = Vec::new();
    for spec in specs {
        let counted = events.lookup(spec).map_err(|fault| Faults(vec![(spec.clone(), fault)]))?;
        let description = counted.single().map_or("A derived event", |event| &event.description);
        entries.push(Entry::new(events, spec.clone(), description.into()));
    }
    if json {
        return Ok(write_json(&entries, out)?);
    }
    Ok(entries.iter().try_for_each(|entry| write_entry(entry, out))?)
}

fn write_entry(entry: &Entry, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}: {}", entry.name, entry.description)?;
    match &entry.reason {
        Some(reason) => writeln!(out, "  Available: no: {reason}")?,
        None => writeln!(out, "  Available: yes")?,
    }
    if let Some(formula) = &entry.formula {
        writeln!(out, "  Formula: {formula}")?;
    }
    for Part { name, source, unit_mask, min_count, encodings, .. } in &entry.parts {
        writeln!(
            out,
            "  {name}: source {source}, unit mask {unit_mask:#x}, min count {min_count}"
        )?;
        for encoding in encodings {
            writeln!(out, "    {}", encoding_fields(encoding))?;
        }
    }
    Ok(())
}
