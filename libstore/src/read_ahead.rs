//! Decoding blocks on one thread while another visits them.

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::{mem, panic, thread};

use crate::detailed::DetailedSample;
use crate::detailed_scan::{Damage, DetailedBlock, Needs, Scan, Source};
use crate::error::{At, Error};
use crate::model::ImageId;
use crate::shared_table::SharedTable;
use crate::slice_entry::SliceEntry;
use crate::snapshot::Snapshot;

/// Together about 4 MB, which keep the visitor busy while the next shared table is read.
const BATCH_ROWS: usize = 4096;
const WAITING_BATCHES: usize = 16;

/// Consecutive blocks, each with its range of the rows.
#[derive(Default)]
struct Batch<'a> {
    blocks: Vec<(&'a SliceEntry, ImageId, Arc<SharedTable>, Range<usize>)>,
    rows: Vec<DetailedSample>,
}

impl<'a> Batch<'a> {
    fn push(&mut self, (slice, image, table): Source<'a, '_>, rows: &[DetailedSample]) {
        self.rows.reserve(BATCH_ROWS.saturating_sub(self.rows.len()));
        let range = self.rows.len()..self.rows.len() + rows.len();
        self.blocks.push((slice, image, table.clone(), range));
        self.rows.extend_from_slice(rows);
    }

    /// Whether a block of `table` should begin another. Few rows may hold a large table alive.
    fn is_done_before(&self, rows: usize, table: &SharedTable) -> bool {
        self.blocks.last().is_some_and(|(_, _, last, _)| {
            self.rows.len() + rows > BATCH_ROWS || last.id() != table.id() && last.is_large()
        })
    }
}

impl Snapshot {
    /// Like [`Self::scan_detailed_in_any_order`] and in its order, but another thread decodes the
    /// blocks meanwhile.
    pub fn scan_detailed_ahead(
        &self,
        needs: Needs,
        wanted: impl FnMut(ImageId) -> bool + Send,
        mut visit: impl FnMut(&DetailedBlock<'_>),
    ) -> Result<Damage, Error> {
        let (sender, batches) = mpsc::sync_channel(WAITING_BATCHES);
        let decode = move || {
            let mut batch = Batch::default();
            // Sending fails only after a panic of the visitor.
            let scan = Scan::new(self, needs, |source @ (_, _, table), rows| {
                if batch.is_done_before(rows.len(), table) {
                    let _ = sender.send(mem::take(&mut batch));
                }
                batch.push(source, rows);
            });
            let damage = scan.in_any_order(wanted);
            let _ = sender.send(batch);
            damage
        };
        thread::scope(|scope| {
            let decoder = thread::Builder::new().spawn_scoped(scope, decode).at(&self.store)?;
            for Batch { blocks, rows } in batches {
                for (slice, image, table, range) in blocks {
                    visit(&DetailedBlock::new((slice, image, &table), &rows[range]));
                }
            }
            decoder.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }
}
