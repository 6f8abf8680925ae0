//! Reading samples without their stacks, processes or seconds, which is far cheaper.

use indexmap::IndexMap;
use libstore::{Block, Frame, SliceDetails, SliceInfo};
use rustc_hash::FxBuildHasher;

use super::offset_sums::OffsetSums;
use super::store_reader::StoreReader;
use super::{Sample, Tally};
use crate::{Error, Grain};

/// One image's samples without their stacks, by step and then by offset, so that each is named once.
type Offsets = IndexMap<
    (libstore::HostId, libstore::EventId, libstore::ContextId, u32),
    OffsetSums,
    FxBuildHasher,
>;

impl StoreReader<'_, '_> {
    /// Gives the damaged samples.
    pub(super) fn scan_leaves(&mut self, progress: &mut dyn FnMut(f64)) -> Result<u64, Error> {
        let (snapshot, timeline, wanted) = (self.snapshot, self.timeline, self.wanted_images());
        let needs_offsets = self.rows.profile.grain() > Grain::Image;
        let add = |sums: &mut Offsets, slice: &SliceInfo, details: &SliceDetails, block: &Block| {
            let step = timeline.map_or(0, |timeline| timeline.step_of(slice.start..slice.end));
            for rows in block.samples.chunk_by(|a, b| (a.event, a.context) == (b.event, b.context))
            {
                let offsets =
                    sums.entry((slice.host, rows[0].event, rows[0].context, step)).or_default();
                for row in rows {
                    let offset = if needs_offsets { row.leaf.offset } else { 0 };
                    offsets.add(offset, row, details.thinning);
                }
            }
        };
        let (share_of, mut done) = (wanted.shares(), 0.0);
        let take = |image, sums| {
            progress(done);
            done += share_of(image);
            self.add_offsets(image, sums);
        };
        Ok(snapshot.sum_leaves_by_image(|image| wanted.contains(image), add, take)?)
    }

    fn add_offsets(&mut self, stored: libstore::ImageId, sums: Offsets) {
        let mut named = None;
        for ((host, event, context, step), offsets) in sums {
            let Some(event) = self.rows.event(event) else { continue };
            if !self.is_selected((host, stored, context)) {
                continue;
            }
            let labels = self.rows.labels((host, stored, context), None);
            let image = *named.insert(self.rows.image(stored));
            let locate = |(offset, tally)| (self.rows.profile.location(image, offset), tally);
            let mut located = Vec::from_iter(offsets.into_sorted().map(locate));
            // Neighbours are mostly of one function, and summing them here spares a search for each.
            located.dedup_by(|(next, more), (kept, sum)| {
                if next == kept {
                    *sum += *more;
                }
                next == kept
            });
            for (location, tally) in located {
                self.rows
                    .profile
                    .add(Sample { step, ..Sample::new(event, labels, location) }, tally);
            }
        }
        named.into_iter().for_each(|image| self.rows.profile.release(image));
    }

    pub(super) fn add_total(&mut self, total: &libstore::Total) {
        let Some(event) = self.rows.event(total.event) else { return };
        let origin = (total.host, total.image, total.context);
        if !self.is_selected(origin) {
            return;
        }
        let labels = self.rows.labels(origin, None);
        let location = self.rows.locate(Frame { image: total.image, offset: 0 });
        let sample = Sample::new(event, labels, location);
        self.rows.profile.add(sample, Tally::new(total.count, total.period));
    }
}
