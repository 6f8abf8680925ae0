//! Rewriting epochs as one of coarser slices, whole or thinned.
//!
//! The new epoch is written to a directory of its own and synced, and one catalog transaction
//! switches to it. A crash or a full disk at any point leaves either the old epochs or the new one.

use std::collections::BTreeMap;

use super::draft::Draft;
use super::gatherer::Gatherer;
use crate::dictionary::Dictionary;
use crate::epoch::{Epoch, totals_of};
use crate::epoch_files::EpochFiles;
use crate::error::Error;
use crate::last_epochs;
use crate::layout::{self, disk_usage};
use crate::model::{Cause, Loss, Total};
use crate::slice_entry::SliceEntry;
use crate::writer::Writer;

/// An epoch to be rewritten.
pub(super) struct Input {
    pub(super) epoch: Epoch,
    /// The part of its rows to keep.
    pub(super) share: f64,
    /// How many to keep in any case.
    pub(super) least_rows: f64,
}

impl Input {
    pub(super) fn whole(epoch: Epoch) -> Self {
        Self { epoch, share: 1.0, least_rows: 0.0 }
    }
}

pub(super) struct Rewrite {
    /// Neighbours, the oldest first.
    pub(super) inputs: Vec<Input>,
    /// Still empty. It has the ID of the first input, so that no dictionary entry seems older than it.
    pub(super) result: Epoch,
    pub(super) keeps_ticks: bool,
    /// If it frees fewer bytes than this, doing it again would not help.
    pub(super) least_gain: u64,
}

impl Rewrite {
    pub(super) fn merging(epoch: Epoch, resolution: u32) -> Self {
        let result = Epoch::empty(epoch.id, resolution, epoch.revision);
        Self { inputs: vec![Input::whole(epoch)], result, keeps_ticks: false, least_gain: 0 }
    }

    pub(super) fn epochs(&self) -> impl Iterator<Item = &Epoch> {
        self.inputs.iter().map(|input| &input.epoch)
    }
}

impl Writer {
    pub(super) fn rewrite(&mut self, rewrite: &Rewrite) -> Result<(), Error> {
        self.prepare_to_write()?;
        let directory = rewrite.result.directory(&self.store);
        layout::remove_directory(&directory)?;
        layout::create_directory(&directory)?;
        if let Err(error) = self.write_and_switch(rewrite) {
            layout::remove_directory(&directory)?;
            // This gives back the room that the attempt took in the WAL.
            let _ = self.catalog.checkpoint();
            return Err(error);
        }
        self.file_bytes += disk_usage(&directory);
        // The catalog must be on the disk first, or a power cut could bring the old rows back.
        let recorded = self.catalog.shrink();
        last_epochs::write(&self.store, &self.epochs.list);
        for original in rewrite.epochs().map(|epoch| epoch.directory(&self.store)) {
            self.file_bytes = self.file_bytes.saturating_sub(disk_usage(&original));
            layout::remove_directory(&original)?;
        }
        recorded
    }

    fn write_and_switch(&mut self, rewrite: &Rewrite) -> Result<(), Error> {
        let (catalog, mut result) = (&self.catalog, rewrite.result);
        let dictionary = Dictionary::load(catalog, result.id)?;
        let slices = rewrite.epochs().map(|epoch| SliceEntry::load(catalog, epoch.id));
        let slices = slices.collect::<Result<Vec<_>, _>>()?;
        let directories = rewrite.epochs().map(|epoch| epoch.directory(&self.store));
        let mut copier = Copier {
            rewrite,
            dictionary: &dictionary,
            gatherer: Gatherer::new(&dictionary, directories),
            files: EpochFiles::new(result.directory(&self.store)),
            slices: Vec::new(),
            totals: BTreeMap::new(),
        };
        copier.copy(&slices)?;

        // Samples of slices whose own rows were damaged stay on record as lost.
        let claimed = rewrite.epochs().map(|epoch| epoch.samples).fold(0, u64::saturating_add);
        let listed = slices.iter().flatten().map(|slice| slice.info.samples);
        let samples = claimed.saturating_sub(listed.fold(0, u64::saturating_add));
        match copier.slices.first_mut() {
            Some(first) => {
                first.info.add_loss(Loss { event: None, cause: Cause::Damaged, samples })
            }
            None => {
                let Epoch { start, end, slices, .. } = rewrite.inputs[0].epoch;
                result = Epoch { start, end, slices, samples, ..result };
            }
        }
        layout::entries(&copier.files.directory).try_for_each(|file| layout::sync(&file))?;
        layout::sync(&copier.files.directory)?;
        layout::sync(&self.store)?;

        let mut epochs = self.epochs.clone();
        catalog.transaction(|| {
            rewrite.epochs().try_for_each(|epoch| epoch.delete(catalog))?;
            copier.slices.iter().try_for_each(|slice| result.add_slice(catalog, slice))?;
            copier.totals.values().try_for_each(|total| result.add_total(catalog, total))?;
            result.put(catalog)?;
            epochs.list.retain(|epoch| !rewrite.epochs().any(|input| input == epoch));
            epochs.list.insert(epochs.list.partition_point(|epoch| epoch.id < result.id), result);
            epochs.put_count(catalog)
        })?;
        self.epochs = epochs;
        Ok(())
    }
}

/// The new epoch, as far as it has been written.
struct Copier<'a> {
    rewrite: &'a Rewrite,
    dictionary: &'a Dictionary,
    gatherer: Gatherer<'a>,
    files: EpochFiles,
    slices: Vec<SliceEntry>,
    totals: BTreeMap<[u32; 4], Total>,
}

impl<'a> Copier<'a> {
    /// Takes each input's slices.
    fn copy(&mut self, slices: &'a [Vec<SliceEntry>]) -> Result<(), Error> {
        let &Rewrite { result, keeps_ticks, .. } = self.rewrite;
        let mut open: Option<Draft> = None;
        for (input, slices) in slices.iter().enumerate() {
            for slice in slices {
                let is_complete = |draft: &mut Draft| {
                    !draft.is_continued_by(slice, keeps_ticks)
                        || !draft.make_room(&self.gatherer.owners)
                };
                if let Some(draft) = open.take_if(is_complete) {
                    self.write(draft)?;
                }
                let draft =
                    open.get_or_insert_with(|| Draft::new(slice, result.resolution, keeps_ticks));
                self.read(input, slice, draft)?;
            }
        }
        open.map_or(Ok(()), |draft| self.write(draft))
    }

    fn read(
        &mut self,
        input: usize,
        slice: &'a SliceEntry,
        draft: &mut Draft,
    ) -> Result<(), Error> {
        let row_count = self.gatherer.read(input, slice, |_| true, draft)?;
        let Input { epoch, share, least_rows } = self.rewrite.inputs[input];
        let least_rows = least_rows * slice.info.samples as f64 / epoch.samples.max(1) as f64;
        draft.allow_rows(least_rows.max(share * row_count as f64), share < 1.0);
        Ok(())
    }

    fn write(&mut self, draft: Draft) -> Result<(), Error> {
        let (mut entry, mut content) = self.gatherer.finish(draft)?;
        let number = self.slices.len() as u32;
        self.files.write(number, &mut content, &self.dictionary.images, &mut entry)?;
        self.files.written.clear();
        for total in totals_of(entry.info.host, &content.samples, |row| &row.sample) {
            let key = [total.host.0, total.image.0, total.event.0, total.context.0];
            let sum = self.totals.entry(key).or_insert(Total { count: 0, period: 0, ..total });
            sum.count = sum.count.saturating_add(total.count);
            sum.period = sum.period.saturating_add(total.period);
        }
        self.slices.push(entry);
        Ok(())
    }
}
