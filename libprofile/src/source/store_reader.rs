//! Reading the selected samples of stores, by the cheapest way that the query allows.

use std::ops::Range;

use indexmap::IndexMap;
use libstore::{Block, Cause, Frame, SliceInfo, Snapshot, Time};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{
    CallId, EventId, ImageId, LabelsId, LocationId, ProfileBuilder, RecordedSpan, Sample, Tally,
    Timeline,
};
use crate::select::SampleAttributes;
use crate::{Error, Grain, Query};

pub(super) fn extent(snapshots: &[Snapshot]) -> Option<Range<Time>> {
    let extents = snapshots.iter().filter_map(Snapshot::extent);
    extents.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

pub(super) fn read(
    snapshots: &[Snapshot],
    query: &Query,
    profile: &mut ProfileBuilder,
    progress: &mut dyn FnMut(f64),
) -> Result<(), Error> {
    let mut spans = Vec::new();
    for snapshot in snapshots {
        for (slice, caveats) in snapshot.slices_with_caveats() {
            let host = snapshot.host(slice.host);
            if query.selection.admits_host(host) {
                spans.push(RecordedSpan::new(host, slice.start..slice.end, slice.samples));
                profile.add_caveats(caveats);
            }
        }
    }
    let timeline = profile.cover(&spans, extent(snapshots))?;
    if snapshots.len() > 1 && has_repeats(&spans) {
        profile.warn("some samples seem to be in two sessions, and count twice".into());
    }
    for (done, snapshot) in snapshots.iter().enumerate() {
        let mut progress = |share| progress((done as f64 + share) / snapshots.len() as f64);
        let (events, images, labels) = Default::default();
        StoreReader { profile, query, timeline, snapshot, events, images, labels }
            .read(&mut progress)?;
    }
    Ok(())
}

fn has_repeats(spans: &[RecordedSpan]) -> bool {
    let mut seen = FxHashSet::default();
    let mut busy = spans.iter().filter(|span| span.samples > 0);
    busy.any(|span| !seen.insert((span.host, span.range.clone(), span.samples)))
}

/// What a selection can ask about the samples that have these IDs.
pub(crate) fn attributes_in(
    snapshot: &Snapshot,
    host: libstore::HostId,
    image: libstore::ImageId,
    context: libstore::ContextId,
) -> SampleAttributes<'_> {
    SampleAttributes::new(snapshot.host(host), snapshot.image(image), snapshot.context(context))
}

/// One image's samples without their stacks, by step and then by offset, so that each is named once.
type Offsets = IndexMap<
    (libstore::HostId, libstore::EventId, libstore::ContextId, u32),
    FxHashMap<u64, Tally>,
    FxBuildHasher,
>;

fn tally(row: &libstore::Sample) -> Tally {
    Tally::new(row.count, row.period)
}

fn groups(block: &Block) -> impl Iterator<Item = &[libstore::Sample]> {
    block.samples.chunk_by(|a, b| (a.event, a.context) == (b.event, b.context))
}

/// Translates one store's IDs into the profile's. `None` is what the specification leaves out.
struct StoreReader<'a, 'q> {
    profile: &'a mut ProfileBuilder<'q>,
    query: &'a Query,
    timeline: Option<Timeline>,
    snapshot: &'a Snapshot,
    events: FxHashMap<libstore::EventId, Option<EventId>>,
    images: FxHashMap<libstore::ImageId, ImageId>,
    labels: FxHashMap<(libstore::HostId, libstore::ImageId, libstore::ContextId), Option<LabelsId>>,
}

impl StoreReader<'_, '_> {
    fn read(mut self, progress: &mut dyn FnMut(f64)) -> Result<(), Error> {
        let (snapshot, query) = (self.snapshot, self.query);
        let slices = snapshot
            .slices()
            .filter(|slice| query.selection.admits_host(snapshot.host(slice.host)));
        slices.for_each(|slice| self.add_ledger(slice));
        let damaged = if query.grain == Grain::Image && self.timeline.is_none() {
            snapshot.totals(|total| self.add_total(&total))?
        } else {
            self.scan(progress)?
        };
        self.profile.add_loss(None, Cause::Damaged, damaged);
        Ok(())
    }

    /// Reads the blocks of the images that may have selected samples. Gives the damaged samples.
    fn scan(&mut self, progress: &mut dyn FnMut(f64)) -> Result<u64, Error> {
        let (snapshot, selection) = (self.snapshot, &self.query.selection);
        let wanted = snapshot.epoch_totals().map(|totals| {
            let mut sizes: FxHashMap<libstore::ImageId, f64> = FxHashMap::default();
            for total in totals {
                let attributes = attributes_in(snapshot, total.host, total.image, total.context);
                if self.event(total.event).is_some() && selection.admits(attributes) {
                    // The work on an image grows more slowly than its samples.
                    *sizes.entry(total.image).or_default() += (total.count as f64).sqrt();
                }
            }
            sizes
        });
        let size = |image| wanted.as_ref().map_or(Some(0.0), |sizes| sizes.get(&image).copied());
        let work = wanted.iter().flat_map(FxHashMap::values).sum::<f64>().max(1.0);
        let (mut current, mut done) = (None, 0.0);
        let mut reach = |image| {
            if current.replace(image) != Some(image) {
                progress(done / work);
                done += size(image).unwrap_or(0.0);
            }
        };
        let (is_wanted, timeline) = (|image| size(image).is_some(), self.timeline);
        let step_of = |slice: &SliceInfo| {
            timeline.map_or(0, |timeline| timeline.step_of(slice.start..slice.end))
        };
        if self.query.stacks {
            return Ok(snapshot.scan_by_image(is_wanted, |slice, block| {
                reach(block.image);
                self.add_stacks(slice.host, step_of(slice), block);
            })?);
        }
        let needs_offsets = self.query.grain > Grain::Image;
        let add = |sums: &mut Offsets, slice: &SliceInfo, block: &Block| {
            for rows in groups(block) {
                let offsets = sums
                    .entry((slice.host, rows[0].event, rows[0].context, step_of(slice)))
                    .or_default();
                for row in rows {
                    *offsets.entry(if needs_offsets { row.leaf.offset } else { 0 }).or_default() +=
                        tally(row);
                }
            }
        };
        Ok(snapshot.sum_by_image(is_wanted, add, |image, sums| {
            reach(image);
            self.add_offsets(image, sums);
        })?)
    }

    fn add_offsets(&mut self, stored: libstore::ImageId, sums: Offsets) {
        let mut named = None;
        for ((host, event, context, step), offsets) in sums {
            let Some(event) = self.event(event) else { continue };
            let Some(labels) = self.labels(host, stored, context) else { continue };
            let image = *named.insert(self.image(stored));
            let mut offsets = Vec::from_iter(offsets);
            offsets.sort_unstable_by_key(|&(offset, _)| offset);
            for (offset, tally) in offsets {
                let location = self.profile.location(image, offset);
                let sample = Sample {
                    event,
                    labels,
                    location,
                    caller: None,
                    stack: libstore::Stack::NotRecorded,
                    step,
                };
                self.profile.add(sample, tally);
            }
        }
        named.into_iter().for_each(|image| self.profile.release(image));
    }

    fn add_ledger(&mut self, slice: &SliceInfo) {
        for account in &slice.accounts {
            let Some(event) = self.event(account.event) else { continue };
            self.profile.add_account(event, account);
        }
        for loss in &slice.losses {
            let event = loss.event.map(|event| self.event(event));
            if event != Some(None) {
                self.profile.add_loss(event.flatten(), loss.cause, loss.samples);
            }
        }
    }

    fn add_total(&mut self, total: &libstore::Total) {
        let Some(event) = self.event(total.event) else { return };
        let Some(labels) = self.labels(total.host, total.image, total.context) else { return };
        let location = self.locate(Frame { image: total.image, offset: 0 });
        let sample = Sample::new(event, labels, location);
        self.profile.add(sample, Tally::new(total.count, total.period));
    }

    fn add_stacks(&mut self, host: libstore::HostId, step: u32, block: &Block) {
        let mut calls = vec![None; block.calls.len()];
        for rows in groups(block) {
            let Some(event) = self.event(rows[0].event) else { continue };
            let Some(labels) = self.labels(host, block.image, rows[0].context) else { continue };
            let image = self.image(block.image);
            for row in rows {
                let location = self.profile.location(image, row.leaf.offset);
                let caller = self.call(row.caller, block, &mut calls);
                let sample = Sample { event, labels, location, caller, stack: row.stack, step };
                self.profile.add(sample, tally(row));
            }
        }
    }

    /// Translates one stack. A block also has those of other contexts, which may not be selected.
    fn call(
        &mut self,
        innermost: Option<libstore::CallId>,
        block: &Block,
        known: &mut [Option<CallId>],
    ) -> Option<CallId> {
        let outwards = std::iter::successors(innermost, |call| block.calls[call.index()].caller);
        let new: Vec<_> = outwards.take_while(|call| known[call.index()].is_none()).collect();
        for index in new.into_iter().rev().map(libstore::CallId::index) {
            let libstore::Call { frame, caller } = block.calls[index];
            let location = self.locate(frame);
            let caller = caller.and_then(|caller| known[caller.index()]);
            known[index] = Some(self.profile.call(caller, location));
        }
        known[innermost?.index()]
    }

    fn locate(&mut self, frame: Frame) -> LocationId {
        let image = self.image(frame.image);
        self.profile.location(image, frame.offset)
    }

    fn image(&mut self, id: libstore::ImageId) -> ImageId {
        *self.images.entry(id).or_insert_with(|| self.profile.image(self.snapshot.image(id)))
    }

    fn event(&mut self, id: libstore::EventId) -> Option<EventId> {
        *self.events.entry(id).or_insert_with(|| {
            let stored = self.snapshot.event(id);
            self.query.selection.admits_event(stored).then(|| self.profile.event(stored))
        })
    }

    fn labels(
        &mut self,
        host: libstore::HostId,
        image: libstore::ImageId,
        context: libstore::ContextId,
    ) -> Option<LabelsId> {
        *self.labels.entry((host, image, context)).or_insert_with(|| {
            let attributes = attributes_in(self.snapshot, host, image, context);
            self.query.selection.admits(attributes).then(|| self.profile.labels(attributes))
        })
    }
}
