//! The list of events, in OProfile's layout.

use std::io::{self, Write};

use libop::{Core, Counters, Events, MaskSet, TableEvent};

const WIDTH: usize = 99;
const TAB_WIDTH: usize = 8;

/// The events of a core's tables that it can count.
pub(super) fn countable(core: &Core) -> impl Iterator<Item = &TableEvent> {
    let all = core.table.events.iter().chain(&core.imported.events);
    all.filter(|event| core.lacks(event).is_none())
}

/// Where to read more, or why the list is short.
pub(super) fn guidance(events: &Events) -> &'static str {
    match events.cores().first() {
        None => "This machine has no PMU that is known, so these are the kernel's software events.",
        Some(core) if core.is_fallback() && core.imported.events.is_empty() => {
            "This is the architectural fallback: the CPU has no table of its own. \
             `ophelp --import` adds one."
        }
        Some(_) => "The vendor's manual for this CPU has the details of each event.",
    }
}

pub(super) fn list(events: &Events, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "oprofile: available events for CPU type \"{}\"\n", events.cpu_name())?;
    writeln!(out, "{}", guidance(events))?;
    writeln!(out, "A unit mask with a name may be given by that name in place of its number.\n")?;
    for core in events.cores() {
        if events.cores().len() > 1 {
            writeln!(out, "Events of the {} PMU:\n", core.pmu)?;
        }
        for event in countable(core) {
            writeln!(out, "{}: ({})", event.name, placement(core, event))?;
            write_description(&event.description, event.minimum, out)?;
            write_masks(&event.masks, out)?;
        }
    }
    for event in libop::software_events() {
        writeln!(out, "{}: (software)", event.name)?;
        write_description(&event.description, event.minimum.max(1), out)?;
    }
    Ok(())
}

fn placement(core: &Core, event: &TableEvent) -> String {
    match event.counters {
        Counters::Extension(ref word) => format!("ext: {word}"),
        Counters::Listed(mask) if core.counters & !mask != 0 => {
            let counters: Vec<_> = libop::bits(mask).map(|bit| bit.to_string()).collect();
            format!("counter: {}", counters.join(", "))
        }
        _ => "counter: all".into(),
    }
}

fn write_description(description: &str, minimum: u64, out: &mut dyn Write) -> io::Result<()> {
    let ending = format!("(min count: {minimum})");
    write_wrapped(description.split_whitespace().chain([ending.as_str()]), 8, out)
}

fn write_masks(masks: &MaskSet, out: &mut dyn Write) -> io::Result<()> {
    if masks.name == "zero" {
        return Ok(());
    }
    let default =
        masks.numeric_default().map_or(masks.default.clone(), |value| format!("{value:#x}"));
    writeln!(out, "\tUnit masks (default {default})\n\t----------")?;
    for entry in &masks.entries {
        let name = entry.name.as_ref().map(|name| format!(" (name={name})"));
        let label = format!("{:#04x}:{}", entry.value, name.unwrap_or_default());
        write_wrapped(
            [label.as_str()].into_iter().chain(entry.description.split_whitespace()),
            14,
            out,
        )?;
    }
    Ok(())
}

/// Writes words after a tab, continuing on lines indented by `indent` spaces.
fn write_wrapped<'a>(
    mut words: impl Iterator<Item = &'a str>,
    indent: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let first = words.next().unwrap_or_default();
    write!(out, "\t{first}")?;
    let mut column = TAB_WIDTH + first.chars().count();
    for word in words {
        let length = word.chars().count();
        if column + 1 + length > WIDTH {
            write!(out, "\n{:indent$}{word}", "")?;
            column = indent + length;
        } else {
            write!(out, " {word}")?;
            column += 1 + length;
        }
    }
    writeln!(out)
}
