//! The selected samples with their binaries, for another machine or a later day.

mod binaries;
mod samples;

use std::fs;
use std::path::{Path, PathBuf};

use libimage::SymbolTable;
use libstore::{Image, Retention, Snapshot, Writer};

use crate::error::{At, Error};
use crate::escape::label;
use crate::model::{Profile, abridged};
use crate::source::tarball::{self, Packing};
use crate::source::{Processes, Stores};
use samples::UsedImages;

const LOGS: [&str; 2] = ["oprofiled.log", "operf.log"];

/// What is to be archived.
#[derive(Debug)]
pub struct Archive<'a> {
    stores: &'a Stores,
    profile: &'a Profile,
}

impl<'a> Archive<'a> {
    /// The samples that were selected for `profile`, which was loaded from these `stores`.
    pub fn new(stores: &'a Stores, profile: &'a Profile) -> Self {
        Self { stores, profile }
    }

    /// The stores and the files that it would copy from.
    pub fn list(&self) -> Result<Vec<PathBuf>, Error> {
        let Profile { selection, files, .. } = self.profile;
        let (snapshots, processes) = self.open()?;
        let mut used = UsedImages::default();
        for snapshot in &snapshots {
            samples::select(snapshot, selection, &processes, &mut used, |_| Ok(()))?;
            for (key, (image, _)) in &used {
                self.note_layout(image, snapshot.saved_symbols().load(key).ok().flatten());
            }
        }
        let needed =
            used.values().flat_map(|(image, offsets)| binaries::needed(image, offsets, files));
        Ok(self.stores.paths().iter().cloned().chain(needed.map(|file| file.source.path)).collect())
    }

    fn note_layout(&self, image: &Image, saved: Option<Vec<u8>>) {
        if let Some(Ok(table)) = saved.map(SymbolTable::decode) {
            self.profile.files.note_saved_table(image, &table);
        }
    }

    /// What was missing on the way.
    pub fn take_notes(&self) -> Vec<String> {
        abridged(self.profile.files.finder.take_notes())
    }

    /// Builds the archive beside its place and moves it there, so that a failure leaves nothing.
    pub fn write(&self, target: &Path) -> Result<(), Error> {
        let absolute = std::path::absolute(target).at(target)?;
        let beside =
            if absolute.is_dir() { &absolute } else { absolute.parent().unwrap_or(&absolute) };
        fs::create_dir_all(beside).at(beside)?;
        let draft = tempfile::Builder::new().prefix(".oparchive").tempdir_in(beside).at(beside)?;
        self.fill(draft.path())?;
        if let Some(packing) = Packing::of(target) {
            return tarball::pack(draft.path(), target, packing).at(target);
        }
        // Entry by entry, since an existing directory may be a mount point or someone's working one.
        let move_in = || {
            fs::create_dir_all(target)?;
            fs::read_dir(draft.path())?.try_for_each(|entry| {
                entry.and_then(|entry| fs::rename(entry.path(), target.join(entry.file_name())))
            })
        };
        move_in().at(target)
    }

    /// A snapshot of each store, and their processes if the selection asks about those.
    fn open(&self) -> Result<(Vec<Snapshot>, Processes), Error> {
        let (snapshots, selection) =
            (self.stores.open(&self.profile.range)?, &self.profile.selection);
        if selection.processes.is_empty() {
            return Ok((snapshots, Processes::default()));
        }
        let processes = Processes::gather(&snapshots, selection)?;
        Ok((snapshots, processes))
    }

    fn fill(&self, root: &Path) -> Result<(), Error> {
        let Profile { selection, files, .. } = self.profile;
        let (snapshots, processes) = self.open()?;
        let samples = Stores::samples_in_archive(root);
        let mut used = UsedImages::default();
        for (store, snapshot) in self.stores.paths().iter().zip(snapshots) {
            let name = store.file_name().map(label).unwrap_or_default();
            let name = Some(name.trim_start_matches('.'))
                .filter(|name| !name.is_empty())
                .unwrap_or("current");
            let mut writer = Writer::open(&samples.join(name), Retention::default())?;
            samples::select(&snapshot, selection, &processes, &mut used, |slice| {
                writer.append_detailed(slice)
            })?;
            let symbols = snapshot.saved_symbols();
            for (key, (image, _)) in &used {
                match symbols.load(key) {
                    Ok(Some(table)) => {
                        writer.save_symbols(key, symbols.rank(key).unwrap_or(0), &table)?;
                        self.note_layout(image, Some(table));
                    }
                    Ok(None) => {}
                    Err(error) => files.finder.note(error.to_string()),
                }
            }
            writer.sync()?;
            for log in LOGS.iter().filter(|log| store.with_file_name(log).is_file()) {
                // Members of the group may be able to read samples and not the log.
                let _ = fs::copy(store.with_file_name(log), samples.join(log));
            }
        }
        let mut needed =
            used.values().flat_map(|(image, offsets)| binaries::needed(image, offsets, files));
        needed.try_for_each(|file| file.copy_under(root))
    }
}

/// Refuses a place for an archive that holds something already.
pub fn refuse_occupied(target: &Path) -> Result<(), Error> {
    let is_empty_directory = fs::read_dir(target).is_ok_and(|mut entries| entries.next().is_none());
    if target.symlink_metadata().is_err() || is_empty_directory && Packing::of(target).is_none() {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{} exists already; name a new file or an empty directory",
        label(target)
    )))
}
