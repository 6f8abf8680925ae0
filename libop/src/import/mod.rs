//! Turning a vendor's JSON into `events` and `unit_masks` files for one machine's cores.

mod convert;
mod render;
mod sources;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::events::Events;
use crate::input::InputError;
use crate::machine::Core;

/// The table made for one core type.
#[derive(Debug)]
pub struct Imported {
    /// The core type's PMU.
    pub pmu: String,
    /// Where the table was written.
    pub directory: PathBuf,
    /// The vendor's names of the events in it.
    pub names: Vec<String>,
    /// The events that it cannot express, each with the reason.
    pub left_out: Vec<(String, String)>,
}

/// Reads the files under `source` that describe each core type, and writes its table under `root`.
pub fn import(events: &Events, source: &Path, root: &Path) -> Result<Vec<Imported>, InputError> {
    if events.cores.iter().all(|core| core.model.is_empty()) {
        let cause = "there is no PMU here to import events for; give --cpuid-dump for another CPU";
        return Err(InputError::invalid(source, cause));
    }
    // Nothing is written until every core type has been read.
    let tables = events.cores.iter().map(|core| table_for(core, source, root));
    let tables = tables.collect::<Result<Vec<_>, _>>()?;
    for (imported, files) in &tables {
        write(&imported.directory, files).map_err(|cause| {
            let cause =
                format!("cannot write the table: {cause}; use sudo, or set OPROFILE_EVENTS_DIR");
            InputError::invalid(&imported.directory, cause)
        })?;
    }
    Ok(tables.into_iter().map(|(imported, _)| imported).collect())
}

fn table_for(
    core: &Core,
    source: &Path,
    root: &Path,
) -> Result<(Imported, render::Files), InputError> {
    let (mut converted, mut left_out, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for record in sources::records(core, source)? {
        let Some(name) = record.name().filter(|_| record.concerns(core)) else { continue };
        match convert::event(&record, &name, core.is_arm()) {
            Ok(event) if seen.insert(name.to_lowercase()) => converted.push(event),
            Ok(_) => left_out.push((name, "its name is already taken".into())),
            Err(reason) => left_out.push((name, reason)),
        }
    }
    if converted.is_empty() {
        let cause = format!("it has no events that the {} PMU can count", core.pmu);
        return Err(InputError::invalid(source, cause));
    }
    let files = render::files(&converted);
    if files.iter().any(|(_, text)| text.len() as u64 > crate::TEXT_LIMIT) {
        return Err(InputError::invalid(source, "its table would exceed the limit of 16 MiB"));
    }
    let names = converted.iter().map(convert::VendorEvent::full_name).collect();
    let directory = root.join(core.import_directory());
    Ok((Imported { pmu: core.pmu.clone(), directory, names, left_out }, files))
}

/// Every tool loads this directory, so it appears whole or not at all.
fn write(directory: &Path, files: &render::Files) -> io::Result<()> {
    let draft = directory.with_extension("new");
    fs::create_dir_all(&draft)?;
    files.iter().try_for_each(|(name, text)| fs::write(draft.join(name), text))?;
    if directory.exists() {
        fs::remove_dir_all(directory)?;
    }
    fs::rename(draft, directory)
}
