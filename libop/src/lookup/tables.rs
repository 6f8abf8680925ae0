//! Events from the cores' tables.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::{Answer, Event, Source};
use crate::cpu_types;
use crate::events::Events;
use crate::fault::Fault;
use crate::machine::Core;
use crate::table::{Counters, Mask, Table, TableEvent, Tables};

/// The name of every event in a built-in table, for any CPU.
pub(super) fn built_in_names() -> &'static BTreeSet<String> {
    static NAMES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
        let tables =
            cpu_types::all().iter().filter_map(|cpu| Tables::default().load(&cpu.directory).ok());
        tables.flat_map(|table| table.events).map(|event| event.name).collect()
    });
    &NAMES
}

impl Events {
    pub(crate) fn in_table(&self, name: &str) -> bool {
        let mut events = self
            .cores
            .iter()
            .flat_map(|core| core.table.events.iter().chain(&core.imported.events));
        events.any(|event| event.name.eq_ignore_ascii_case(name))
    }

    /// Finds `EVENT` with `mask`, or `EVENT.MASK` or `EVENT:MASK`, on every core type that has it.
    pub(super) fn table_event(&self, source: Source, name: &str, mask: &str) -> Answer {
        let (stem, inline_mask) = name.split_once([':', '.']).unwrap_or((name, ""));
        let mut whole: Option<Event> = None;
        let mut first_fault = None;
        for core in &self.cores {
            let table = if source == Source::Table { &core.table } else { &core.imported };
            let wanted = if inline_mask.is_empty() { mask } else { inline_mask };
            match select(core, table, stem, wanted) {
                Some(Ok((line, mask)))
                    if source == Source::Imported
                        && wanted.is_empty()
                        && line.description.is_empty()
                        && mask.name.is_some() =>
                {
                    return Some(Err(Fault::MaskNeeded(line.name.clone())));
                }
                Some(Ok((line, mask))) => {
                    let event = whole
                        .get_or_insert_with(|| described(line, &mask, source, inline_mask, wanted));
                    event.minimum = event.minimum.max(line.minimum);
                    event.encodings.push(core.encode(line, &mask));
                    event
                        .allowed
                        .extend(core.counters_for(line).map(|mask| (core.pmu.clone(), mask)));
                }
                Some(Err(fault)) => first_fault = first_fault.or(Some(fault)),
                None => {}
            }
        }
        if whole.is_some() && !inline_mask.is_empty() && !mask.is_empty() {
            return Some(Err(Fault::Malformed(
                "it has a unit mask in its name and another after it".into(),
            )));
        }
        whole.map(Ok).or(first_fault.map(Err))
    }
}

/// The first line with this name that accepts the mask.
fn select<'a>(
    core: &Core,
    table: &'a Table,
    name: &str,
    mask: &str,
) -> Option<Result<(&'a TableEvent, Mask), Fault>> {
    let mut lines: Vec<_> =
        table.events.iter().filter(|line| line.name.eq_ignore_ascii_case(name)).collect();
    let spellings: BTreeSet<_> = lines.iter().map(|line| line.name.clone()).collect();
    if spellings.contains(name) {
        lines.retain(|line| line.name == name);
    } else if spellings.len() > 1 {
        return Some(Err(Fault::AmbiguousName(spellings.into_iter().collect())));
    }
    let attempts = lines.into_iter().map(|line| {
        let mask = line.masks.select(mask)?;
        core.lacks(line).map_or(Ok((line, mask)), Err)
    });
    attempts.reduce(|first, next| if first.is_err() && next.is_ok() { next } else { first })
}

/// An event with no encodings yet.
fn described(
    line: &TableEvent,
    mask: &Mask,
    source: Source,
    inline_mask: &str,
    typed_mask: &str,
) -> Event {
    let (name, mask_field) = match &mask.name {
        Some(entry) if !inline_mask.is_empty() => (format!("{}.{entry}", line.name), String::new()),
        Some(entry) => (line.name.clone(), entry.clone()),
        // A default may be a number that a user is not allowed to type.
        None if typed_mask.is_empty() && line.masks.select(&mask.value.to_string()).is_err() => {
            (line.name.clone(), String::new())
        }
        None => (line.name.clone(), mask.value.to_string()),
    };
    let extension = match &line.counters {
        Counters::Extension(word) => Some(word.clone()),
        _ => None,
    };
    let description =
        if line.description.is_empty() { &mask.description } else { &line.description };
    let plain = Event::new(&name, description, source, Vec::new());
    Event { code: line.code.into(), mask: mask.clone(), mask_field, extension, ..plain }
}
