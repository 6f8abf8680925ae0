//! Appending to a store. The caller makes sure that there is one writer, by the session's lock.

use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, mem};

use rustc_hash::FxHashSet;

use crate::catalog::Catalog;
use crate::detailed::{DetailedSlice, SliceIds};
use crate::epoch::{Epoch, Epochs, FINEST_RESOLUTION, totals_of};
use crate::epoch_files::EpochFiles;
use crate::error::{At, Error};
use crate::interning::{check_references, intern_slice};
use crate::last_epochs;
use crate::last_ids::LastIds;
use crate::layout::{self, FILE_OVERHEAD, FORMAT_VERSION, disk_usage, listing_size};
use crate::model::{Image, ImageKey, SECOND, Slice, Time};
use crate::retention::{Retention, ThinningState};
use crate::saved_symbols::SavedSymbols;
use crate::slice_entry::SliceEntry;
use crate::unsynced::Unsynced;

pub(crate) const DAY: Time = 86_400 * SECOND;

/// Appends slices and symbol tables to one store, and keeps it within its [`Retention`].
pub struct Writer {
    pub(crate) store: PathBuf,
    pub(crate) catalog: Catalog,
    pub(crate) symbols: SavedSymbols,
    pub(crate) retention: Retention,
    pub(crate) thinning: ThinningState,
    pub(crate) removed_until: Option<Time>,
    pub(crate) epochs: Epochs,
    /// Bytes on disk apart from the catalog's.
    pub(crate) file_bytes: u64,
    /// Bytes added since the newest epoch began, symbol tables included.
    pub(crate) epoch_bytes: u64,
    /// Tables saved since the last slice, whose images the catalog may not list yet.
    pub(crate) fresh_symbols: FxHashSet<String>,
    /// Tables that the coming slice uses, though every epoch that used them may go before it.
    pub(crate) reserved_symbols: FxHashSet<String>,
    /// The store's format, which is an older one until something is written.
    version: u32,
    /// The files of the epoch that takes the next slice, unless that must begin another.
    open_epoch: Option<EpochFiles>,
    next_slice: SliceIds,
    ids: LastIds,
    unsynced: Unsynced,
    inode: u64,
}

impl Writer {
    /// Opens the store in `store`, or creates it, and clears away what a crash left half done. A
    /// store of an older format is upgraded by the first write; its samples stay where they are.
    pub fn open(store: &Path, retention: Retention) -> Result<Self, Error> {
        let version = match layout::check_format(store) {
            Err(Error::NoStore(_)) => None,
            checked => Some(checked?),
        };
        layout::create_directory(store)?;
        let catalog = Catalog::open_for_writing(store)?;
        if version.is_none() {
            catalog.create_tables()?;
            if catalog.number("SELECT id FROM store", [])?.is_none() {
                Epochs::default().put_count(&catalog)?;
            }
            catalog.checkpoint()?;
            layout::write_format(store)?;
        }
        // Series 0 is that of format 1.
        let series = RandomState::new().hash_one(store).max(1);
        let mut writer = Self {
            store: store.into(),
            epochs: Epochs::load(store, &catalog)?,
            ids: LastIds::load(&catalog)?,
            catalog,
            symbols: SavedSymbols::of(store),
            retention,
            thinning: ThinningState::default(),
            file_bytes: 0,
            epoch_bytes: 0,
            fresh_symbols: FxHashSet::default(),
            reserved_symbols: FxHashSet::default(),
            removed_until: None,
            version: version.unwrap_or(FORMAT_VERSION),
            open_epoch: None,
            next_slice: SliceIds { series, numbers: 0..1 },
            unsynced: Unsynced::default(),
            inode: fs::metadata(store).at(store)?.ino(),
        };
        writer.unsynced.add([store.into()]);
        writer.remove_stray_epochs()?;
        last_epochs::write(store, &writer.epochs.list);
        writer.file_bytes = disk_usage(store).saturating_sub(writer.catalog.disk_usage());
        if let Some(newest) = writer.epochs.list.last()
            && !SliceEntry::has_format_1(&writer.catalog, newest.id)?
        {
            writer.epoch_bytes = disk_usage(&newest.directory(store));
            writer.open_epoch = Some(EpochFiles::new(newest.directory(store)));
        }
        Ok(writer)
    }

    /// Whether the store is still where it was opened, and was not removed or replaced.
    pub fn is_in_place(&self) -> bool {
        fs::metadata(&self.store).is_ok_and(|now| now.ino() == self.inode)
            && layout::check_format(&self.store).is_ok()
            && self.catalog.is_in_place()
    }

    /// The bytes that the store takes on disk.
    pub fn disk_usage(&self) -> u64 {
        self.file_bytes + self.catalog.disk_usage()
    }

    /// Adds a slice, whole or not at all. It then survives the writer's death, and after
    /// [`Self::sync`] a power cut.
    pub fn append(&mut self, slice: Slice) -> Result<(), Error> {
        self.append_detailed(slice.into())
    }

    /// Like [`Self::append`], with the process and the moment of each sample.
    pub fn append_detailed(&mut self, mut slice: DetailedSlice) -> Result<(), Error> {
        check_references(&slice)?;
        // A slice of losses alone may come between a reservation and the slice that it is for.
        let has_images = !slice.images.is_empty();
        if has_images {
            self.reserve_symbols(&slice.images);
        }
        self.make_room(room_for(&slice))?;
        self.prepare_to_write()?;
        if slice.details.ids.is_empty() {
            slice.details.ids.push(self.next_slice.clone());
            let number = self.next_slice.numbers.end;
            self.next_slice.numbers = number..number + 1;
        }

        let (mut epochs, mut ids) = (self.epochs.clone(), self.ids);
        let current = epochs.list.pop_if(|epoch| self.can_take(epoch, &slice));
        let mut epoch = current.unwrap_or_else(|| {
            epochs.last_id += 1;
            Epoch::empty(epochs.last_id, FINEST_RESOLUTION, 0)
        });
        let directory = epoch.directory(&self.store);
        let listing = listing_size(&directory);
        layout::create_directory(&directory)?;
        let files = self.open_epoch.take().filter(|_| current.is_some());
        let files =
            self.open_epoch.insert(files.unwrap_or_else(|| EpochFiles::new(directory.clone())));
        let committed = self.catalog.transaction(|| {
            let (info, images) = intern_slice(&self.catalog, &mut ids, epoch.id, &mut slice)?;
            ids.put(&self.catalog)?;
            let mut entry = SliceEntry::new(info, mem::take(&mut slice.details));
            files.write(epoch.slices, &mut slice, &images, &mut entry)?;
            totals_of(entry.info.host, &slice.samples, |row| &row.sample)
                .try_for_each(|total| epoch.add_total(&self.catalog, &total))?;
            epoch.add_slice(&self.catalog, &entry)?;
            epoch.put(&self.catalog)?;
            epochs.list.push(epoch);
            if current.is_none() {
                epochs.put_count(&self.catalog)?;
            }
            Ok(entry.row_bytes())
        });
        let (grown, written) = (mem::take(&mut files.grown), mem::take(&mut files.written));
        self.file_bytes += grown + listing_size(&directory).saturating_sub(listing);
        let row_bytes = committed.inspect_err(|_| files.end_table())?;
        if current.is_none() {
            (self.epoch_bytes, self.thinning.is_resting) = (0, false);
            self.unsynced.add([self.store.clone()]);
        }
        self.epoch_bytes += grown + row_bytes;
        (self.epochs, self.ids) = (epochs, ids);
        last_epochs::write(&self.store, &self.epochs.list);
        self.fresh_symbols.clear();
        if has_images {
            self.reserved_symbols.clear();
        }
        self.unsynced.add(written.into_iter().chain([directory, self.catalog.wal()]));
        Ok(())
    }

    /// Brings the catalog up to date, and the store up to this format. An upgrade only adds a table
    /// that older readers ignore and then renames a file, so it can be cut short anywhere.
    pub(crate) fn prepare_to_write(&mut self) -> Result<(), Error> {
        self.update_catalog()?;
        if self.version < FORMAT_VERSION {
            self.catalog.create_tables()?;
            self.catalog.checkpoint()?;
            layout::write_format(&self.store)?;
            layout::sync(&self.store)?;
            self.version = FORMAT_VERSION;
        }
        Ok(())
    }

    /// Keeps the tables of the coming slice's `images` from going with old epochs, until it is
    /// appended. Saving its other tables can remove those epochs.
    pub fn reserve_symbols(&mut self, images: &[Image]) {
        self.reserved_symbols = images.iter().map(|image| image.key.to_string()).collect();
    }

    /// Saves an image's symbol table, unless one of the same or a higher `rank` is there.
    pub fn save_symbols(&mut self, key: &ImageKey, rank: u64, table: &[u8]) -> Result<(), Error> {
        if self.symbols.rank(key).is_some_and(|saved| saved >= rank) {
            return Ok(());
        }
        self.change_symbols(key, table, |symbols| symbols.save(key, rank, table))
    }

    /// The store's saved symbol tables.
    pub fn saved_symbols(&self) -> &SavedSymbols {
        &self.symbols
    }

    /// Adds a `part` to an image's symbol table, which then has `rank`. Returns false, and the whole
    /// table has to be saved, unless an intact one of `after_rank` is there.
    pub fn extend_symbols(
        &mut self,
        key: &ImageKey,
        after_rank: u64,
        rank: u64,
        part: &[u8],
    ) -> Result<bool, Error> {
        self.prepare_to_write()?;
        self.change_symbols(key, part, |symbols| symbols.extend(key, after_rank, rank, part))
    }

    fn change_symbols<T>(
        &mut self,
        key: &ImageKey,
        bytes: &[u8],
        change: impl FnOnce(&SavedSymbols) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.make_room(bytes.len() as u64 + 2 * FILE_OVERHEAD)?;
        let path = self.symbols.path(key);
        let size = || disk_usage(&path) + listing_size(self.symbols.directory());
        let before = size();
        let outcome = change(&self.symbols);
        let after = size();
        self.file_bytes = (self.file_bytes + after).saturating_sub(before);
        self.epoch_bytes += after.saturating_sub(before);
        outcome.inspect(|_| {
            self.fresh_symbols.insert(key.to_string());
            self.unsynced.add([path, self.symbols.directory().into()]);
        })
    }

    /// Puts everything written so far on the disk. What fails is tried again by the next call.
    pub fn sync(&mut self) -> Result<(), Error> {
        if self.unsynced.is_empty() {
            return Ok(());
        }
        self.unsynced.sync()?;
        self.catalog.checkpoint().inspect_err(|_| self.unsynced.add([self.catalog.wal()]))
    }

    /// Closes the store, and adds what is still to be synced to `unsynced`.
    pub fn close(self, unsynced: &mut Unsynced) {
        unsynced.take_over(self.unsynced);
    }

    fn can_take(&self, epoch: &Epoch, slice: &DetailedSlice) -> bool {
        let directory = epoch.directory(&self.store);
        self.open_epoch.as_ref().is_some_and(|files| files.directory == directory)
            && epoch.id == self.epochs.last_id
            && epoch.resolution == FINEST_RESOLUTION
            && epoch.start.div_euclid(DAY) == slice.start.div_euclid(DAY)
            && self.epoch_bytes < self.retention.epoch_bytes()
    }
}

/// A generous estimate of what a slice adds to the disk.
fn room_for(slice: &DetailedSlice) -> u64 {
    let rows = 8 * slice.samples.len() + 4 * slice.calls.len() + 512 * slice.contexts.len();
    let processes = slice.processes.iter().map(|process| 64 + process.command_line.len() / 2);
    let text = processes.sum::<usize>() + 64 * slice.source_frames.len();
    // Entries with one key share a file, as when a binary is listed for each of its runs.
    let images: FxHashSet<_> = slice.images.iter().map(|image| &image.key).collect();
    // The shared table's file begins with a page of parity.
    (rows + text) as u64 + (FILE_OVERHEAD + 512) * (images.len() as u64 + 3)
}
