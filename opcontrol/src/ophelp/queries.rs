//! The one-line answers that scripts ask for.

use std::io::{self, Write};

use libop::{Checked, Events, Faults, Flags};

use super::Error;

/// OProfile sets the counter's enable bit in an extra mask that has flags.
const ENABLE_BIT: u64 = 1 << 22;
/// How OProfile carries `pebs` among the bits of an extra mask.
const PEBS_BIT: u64 = 1 << 19;

pub(super) fn codes(events: &Events, names: &[String], out: &mut dyn Write) -> Result<(), Error> {
    for name in names {
        let event = events.lookup(name).and_then(|counted| counted.into_single());
        writeln!(out, "{}", event.map_err(|fault| Faults(vec![(name.clone(), fault)]))?.code)?;
    }
    Ok(())
}

pub(super) fn counters(checked: &[Checked], out: &mut dyn Write) -> io::Result<()> {
    for Checked { event, .. } in checked {
        match (&event.extension, event.encodings.iter().find_map(|encoding| encoding.counter)) {
            (Some(word), _) => write!(out, "{word} ")?,
            (None, Some(counter)) => write!(out, "{counter} ")?,
            (None, None) => write!(out, "N/A ")?,
        }
    }
    writeln!(out)
}

pub(super) fn unit_masks(checked: &[Checked], out: &mut dyn Write) -> io::Result<()> {
    checked.iter().try_for_each(|Checked { event, .. }| match &event.mask.name {
        Some(name) => writeln!(out, "{name}"),
        None => writeln!(out, "{}", event.mask.value),
    })
}

pub(super) fn extra_masks(checked: &[Checked], out: &mut dyn Write) -> io::Result<()> {
    checked.iter().try_for_each(|Checked { event, .. }| {
        let (value, flags) = (event.mask.value, event.mask.flags);
        let bits = match event.mask.name {
            None => 0,
            Some(_) if flags == Flags::default() => value,
            Some(_) => {
                flags.config | ENABLE_BIT | value << 8 | if flags.pebs { PEBS_BIT } else { 0 }
            }
        };
        writeln!(out, "{bits}")
    })
}
