//! Writing slices' samples into an epoch's directory. A catalog commit then makes them count.

use std::path::PathBuf;

use rustc_hash::FxHashMap;

use crate::block;
use crate::detailed::{DetailedSample, DetailedSlice};
use crate::error::Error;
use crate::model::{Image, ImageId, Sample};
use crate::sample_file;
use crate::shared_table::TableWriter;
use crate::slice_entry::SliceEntry;

pub(crate) struct EpochFiles {
    pub(crate) directory: PathBuf,
    table: Option<TableWriter>,
    /// How much the files have grown on disk, by failed writes too.
    pub(crate) grown: u64,
    /// The files that have changed.
    pub(crate) written: Vec<PathBuf>,
}

impl EpochFiles {
    pub(crate) fn new(directory: PathBuf) -> Self {
        Self { directory, table: None, grown: 0, written: Vec::new() }
    }

    /// Writes the samples of the epoch's slice `number`, which has the catalog's IDs, and lists
    /// them in `entry`. They are left in the order of blocks.
    pub(crate) fn write(
        &mut self,
        number: u32,
        slice: &mut DetailedSlice,
        images: &FxHashMap<u32, Image>,
        entry: &mut SliceEntry,
    ) -> Result<(), Error> {
        // It is put back only on success, since it then knows calls that its file lacks.
        let table = self.table.take().filter(|table| table.has_room_for(slice.calls.len()));
        let mut table = table.unwrap_or_else(|| TableWriter::new(&self.directory, number));
        let mut additions = table.begin_slice(&slice.calls, &slice.processes);

        slice.samples.retain(|row| row.sample.count > 0);
        slice.samples.sort_unstable_by_key(|row| packed_place(&row.sample));
        let mut rows = Vec::new();
        for samples in slice.samples.chunk_by(|a, b| a.sample.leaf.image == b.sample.leaf.image) {
            let ImageId(id) = samples[0].sample.leaf.image;
            let path = sample_file::path(&self.directory, ImageId(id), &images[&id]);
            for samples in samples.chunks(block::MOST_ROWS) {
                // New calls are numbered in the order of their leaves, which blocks write briefly.
                let known_calls = additions.known_calls();
                rows.clear();
                rows.extend_from_slice(samples);
                rows.iter_mut().for_each(|row| additions.renumber(row));
                sum_equal_rows(&mut rows);
                let bytes = block::encode(&rows, known_calls);
                let count = rows.iter().map(|row| row.sample.count).fold(0, u64::saturating_add);
                let (block, growth) =
                    sample_file::append(&path, ImageId(id), &images[&id], &bytes, count)?;
                entry.add_block(block);
                self.grown += growth;
            }
            self.written.push(path);
        }
        if let Some(growth) = additions.write(&slice.source_frames)? {
            self.grown += growth;
            self.written.push(table.path().into());
        }
        entry.table = table.number;
        self.table = Some(table);
        Ok(())
    }

    /// For when the slice that was written last did not become part of the store.
    pub(crate) fn end_table(&mut self) {
        self.table = None;
    }
}

/// In the order of [`Sample::place`], and compared with fewer branches.
fn packed_place(sample: &Sample) -> (u64, u128) {
    let image_and_event = u64::from(sample.leaf.image.0) << 32 | u64::from(sample.event.0);
    (image_and_event, u128::from(sample.context.0) << 64 | u128::from(sample.leaf.offset))
}

/// Takes rows that are sorted by place.
fn sum_equal_rows(rows: &mut Vec<DetailedSample>) {
    for leaf in rows.chunk_by_mut(|a, b| a.sample.place() == b.sample.place()) {
        leaf.sort_unstable_by_key(DetailedSample::within_place);
        // A leaf's parts must add up to it, even where that sum saturates.
        let mut room = u64::MAX;
        for row in leaf {
            row.sample.period = row.sample.period.min(room);
            room -= row.sample.period;
        }
    }
    rows.dedup_by(|next, kept| {
        let is_equal = next.within_place() == kept.within_place()
            && next.sample.place() == kept.sample.place();
        if is_equal {
            kept.sample.absorb(&next.sample);
        }
        is_equal
    });
}
