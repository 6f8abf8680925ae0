//! Reading one epoch's blocks, of either format, as finely as they are needed.

use std::mem;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::block::{Block, Level, Refiner};
use crate::call_tree::StackCopier;
use crate::detailed::DetailedSample;
use crate::dictionary::Dictionary;
use crate::error::Error;
use crate::model::{Sample, Stack};
use crate::sample_file::SampleFiles;
use crate::shared_table::{Contents, SharedTable};
use crate::slice_entry::{BlockEntry, SliceEntry};

/// Past this many calls, about 200 MB, all tables are dropped and read again.
const MOST_CACHED_CALLS: usize = 8 << 20;

/// Tables for readers that go through the same slices once for each image.
#[derive(Debug, Default)]
pub(crate) struct TableCache(Mutex<FxHashMap<(PathBuf, u32), Arc<SharedTable>>>);

pub(crate) struct BlockReader<'a> {
    pub(crate) files: SampleFiles,
    dictionary: &'a Dictionary,
    /// After reading rows of format 1, its calls are what they refer to.
    pub(crate) block: Block,
    refiner: Refiner,
}

impl<'a> BlockReader<'a> {
    pub(crate) fn new(directory: PathBuf, dictionary: &'a Dictionary) -> Self {
        let (block, refiner) = Default::default();
        Self { files: SampleFiles::new(directory), dictionary, block, refiner }
    }

    /// The block without its callers, or `None` if it is damaged or missing.
    pub(crate) fn leaves(
        &mut self,
        slice: &SliceEntry,
        entry: &BlockEntry,
    ) -> Result<Option<&Block>, Error> {
        if !self.decode(slice, entry, None)? {
            return Ok(None);
        }
        let leaf = |sample| Sample { stack: Stack::NotRecorded, caller: None, ..sample };
        if slice.is_format_1 {
            self.block.calls.clear();
            self.block.samples.iter_mut().for_each(|sample| *sample = leaf(*sample));
        } else if slice.selected_ticks.is_some() {
            self.block.samples.clear();
            self.block.samples.extend(self.refiner.rows.iter().map(|row| leaf(row.sample)));
        }
        Ok(Some(&self.block))
    }

    /// The block's rows, divided at least to `level`. Their IDs are not checked against the table.
    pub(crate) fn rows(
        &mut self,
        slice: &SliceEntry,
        entry: &BlockEntry,
        level: Level,
    ) -> Result<Option<&mut Vec<DetailedSample>>, Error> {
        Ok(self.decode(slice, entry, Some(level))?.then_some(&mut self.refiner.rows))
    }

    /// Reads just which processes a block has. Returns whether that says all about who ran when.
    pub(crate) fn list_processes(
        &mut self,
        slice: &SliceEntry,
        entry: &BlockEntry,
    ) -> Result<bool, Error> {
        let has_no_moments = !slice.is_format_1 && slice.details.ticks.step().is_none();
        let image = self.dictionary.images.get(&entry.image.0).filter(|_| has_no_moments);
        let Some(image) = image else { return Ok(false) };
        let bytes = self.files.read(entry, image)?;
        Ok(bytes.and_then(|bytes| self.refiner.list_processes(entry.image, bytes)).is_some())
    }

    /// The rows that were read last.
    pub(crate) fn last_rows(&mut self) -> &mut Vec<DetailedSample> {
        &mut self.refiner.rows
    }

    /// The block with calls of its own. One that lacks any of its stacks counts as damaged.
    pub(crate) fn with_calls(
        &mut self,
        slice: &SliceEntry,
        entry: &BlockEntry,
        cache: &TableCache,
    ) -> Result<Option<&Block>, Error> {
        if !self.decode(slice, entry, (!slice.is_format_1).then_some(Level::Stacks))? {
            return Ok(None);
        }
        if slice.is_format_1 {
            return Ok(Some(&self.block));
        }
        self.block.samples.clear();
        self.block.samples.extend(self.refiner.rows.iter().map(|row| row.sample));
        if self.block.samples.iter().any(|sample| sample.caller.is_some()) {
            let table = self.cached_table(slice.table, cache)?;
            let mut copier = StackCopier::new(table.calls(), &mut self.block.calls);
            for caller in self.block.samples.iter_mut().filter_map(|sample| sample.caller.as_mut())
            {
                if !table.has_stack(*caller) {
                    return Ok(None);
                }
                *caller = copier.copy(*caller);
            }
        }
        self.block.normalize();
        Ok(Some(&self.block))
    }

    pub(crate) fn table(&self, number: u32, contents: Contents) -> Result<SharedTable, Error> {
        let (directory, dictionary) = (self.files.directory(), self.dictionary);
        SharedTable::load(directory, number, contents, dictionary, &dictionary.source_images)
    }

    /// The calls of the format 1 block that was read last.
    pub(crate) fn take_own_table(&mut self) -> SharedTable {
        SharedTable::of_calls(mem::take(&mut self.block.calls))
    }

    fn cached_table(&self, number: u32, cache: &TableCache) -> Result<Arc<SharedTable>, Error> {
        let key = (self.files.directory().to_owned(), number);
        let mut tables = cache.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = tables.get(&key) {
            return Ok(table.clone());
        }
        if tables.values().map(|table| table.calls().len()).sum::<usize>() > MOST_CACHED_CALLS {
            tables.clear();
        }
        let table = self.table(number, Contents { stacks: true, processes: false })?;
        Ok(tables.entry(key).or_insert(Arc::new(table)).clone())
    }

    /// Returns whether the block is intact. It has rows if a `level` is given, or its slice is narrowed.
    fn decode(
        &mut self,
        slice: &SliceEntry,
        entry: &BlockEntry,
        level: Option<Level>,
    ) -> Result<bool, Error> {
        let Some(image) = self.dictionary.images.get(&entry.image.0) else { return Ok(false) };
        let Some(bytes) = self.files.read(entry, image)? else { return Ok(false) };
        let decoded = if slice.is_format_1 {
            let samples = self.block.decode_format_1(entry.image, bytes, self.dictionary);
            samples.map(|samples| (samples, &[][..]))
        } else {
            self.block.decode_leaves(entry.image, bytes, self.dictionary)
        };
        let Some((_, levels)) = decoded.filter(|&(samples, _)| samples == entry.samples) else {
            return Ok(false);
        };
        let level = if slice.selected_ticks.is_some() { Some(Level::Moments) } else { level };
        let Some(level) = level else { return Ok(true) };
        let is_intact = self.refiner.refine(&self.block.samples, levels, level).is_some();
        if let Some(ticks) = &slice.selected_ticks {
            self.refiner.rows.retain(|row| ticks.contains(&row.tick));
        }
        Ok(is_intact)
    }
}
