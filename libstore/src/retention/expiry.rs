//! Removing an epoch, in a way that works on a full disk.
//!
//! Even deleting rows needs room, for the WAL. So the files go first, and the epoch's directory
//! stays behind, empty and renamed, to tell readers that its rows no longer count. It goes with
//! the rows, as soon as the catalog can be written.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::dictionary;
use crate::error::{At, Error};
use crate::layout::{self, disk_usage, entries, listing_size};
use crate::writer::Writer;

fn remove_files_in(directory: &Path) -> Result<(), Error> {
    entries(directory).try_for_each(|file| fs::remove_file(&file).at(&file))
}

impl Writer {
    pub(crate) fn expire(&mut self, index: usize) -> Result<(), Error> {
        let epoch = self.epochs.list[index];
        let (directory, marker) = (epoch.directory(&self.store), epoch.expiry_mark(&self.store));
        let bytes = disk_usage(&directory);
        match fs::rename(&directory, &marker) {
            Err(error) if error.kind() == ErrorKind::NotFound => layout::create_directory(&marker)?,
            renamed => renamed.at(&directory)?,
        }
        self.epochs.expired.push(self.epochs.list.remove(index));
        self.file_bytes = self.file_bytes.saturating_sub(bytes);
        // The mark must be on the disk first, or a power cut could leave an epoch with no files.
        layout::sync(&self.store)?;
        remove_files_in(&marker)?;
        self.remove_unused_symbols()?;
        match self.update_catalog() {
            Err(error) if error.is_disk_full() => Ok(()),
            updated => updated,
        }
    }

    /// Deletes the rows of expired epochs, and puts back those that the catalog had lost.
    pub(crate) fn update_catalog(&mut self) -> Result<(), Error> {
        let (catalog, epochs) = (&self.catalog, &mut self.epochs);
        if epochs.expired.is_empty() && !epochs.has_restored {
            return Ok(());
        }
        let updated = catalog.transaction(|| {
            epochs.expired.iter().try_for_each(|epoch| epoch.delete(catalog))?;
            if epochs.has_restored {
                epochs.list.iter().try_for_each(|epoch| epoch.put(catalog))?;
            }
            epochs.put_count(catalog)?;
            dictionary::forget_before(catalog, epochs.oldest_id())
        });
        if updated.is_err() {
            // This gives back the room that the attempt took in the WAL.
            let _ = catalog.checkpoint();
            return updated;
        }
        epochs.has_restored = false;
        let expired = std::mem::take(&mut epochs.expired);
        // The catalog must be on the disk first, or a power cut could bring the rows back.
        catalog.shrink()?;
        expired
            .iter()
            .try_for_each(|epoch| layout::remove_directory(&epoch.expiry_mark(&self.store)))
    }

    pub(crate) fn remove_unused_symbols(&mut self) -> Result<(), Error> {
        let listing = listing_size(self.symbols.directory());
        for path in entries(self.symbols.directory()) {
            let key = path.file_name().unwrap_or_default().to_string_lossy();
            let is_used = self.fresh_symbols.contains(&*key)
                || self.reserved_symbols.contains(&*key)
                || dictionary::has_image(&self.catalog, &key, self.epochs.oldest_id())?;
            if !is_used {
                let bytes = disk_usage(&path);
                if fs::remove_file(&path).is_ok() {
                    self.file_bytes = self.file_bytes.saturating_sub(bytes);
                }
            }
        }
        // Some file systems shrink a directory as it empties.
        let shrunk = listing.saturating_sub(listing_size(self.symbols.directory()));
        self.file_bytes = self.file_bytes.saturating_sub(shrunk);
        Ok(())
    }

    /// Removes the files of epochs whose creation, merging or expiry was cut short.
    pub(crate) fn remove_stray_epochs(&mut self) -> Result<(), Error> {
        let listed =
            Vec::from_iter(self.epochs.list.iter().map(|epoch| epoch.directory(&self.store)));
        let markers =
            Vec::from_iter(self.epochs.expired.iter().map(|epoch| epoch.expiry_mark(&self.store)));
        for path in entries(&self.store) {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            if markers.contains(&path) {
                remove_files_in(&path)?;
            } else if name.starts_with(b"epoch-") && !listed.contains(&path) {
                layout::remove_directory(&path)?;
            }
        }
        if markers.is_empty() { Ok(()) } else { self.remove_unused_symbols() }
    }
}
