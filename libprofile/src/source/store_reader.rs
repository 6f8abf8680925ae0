//! Reading the selected samples of stores, by the cheapest way that the query allows.

use std::ops::Range;

use libstore::{
    Cause, Caveat, Caveats, Damage, DetailedBlock, DetailedSample, Event, Needs, SliceInfo,
    Snapshot, Ticks, Time,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::catalog::{Catalog, Origin};
use super::row_reader::{Row, RowReader};
use super::{
    EventId, ProcessFinder, Processes, ProfileBuilder, RecordedSpan, Tally, Timeline, WantedImages,
    omissions, wait_rows,
};
use crate::select::Timing;
use crate::{Error, Frames, Grain, Query};

const PROGRESS_STEP: f64 = 0.001;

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
    let query = &mut query.clone();
    if let Some(wider) = Processes::follow_links(snapshots, &query.selection)? {
        profile.widen_selection(&wider);
        query.selection = wider;
    }
    let mut spans = Vec::new();
    for snapshot in snapshots {
        for ((slice, details), waits) in
            snapshot.slices_with_details().zip(snapshot.waits_by_slice())
        {
            let host = snapshot.host(slice.host);
            if !query.selection.admits_host(host) {
                continue;
            }
            profile.add_caveats(&details.caveats);
            if wait_rows::covers(query.selection.timing, snapshot, slice) {
                let samples = match query.selection.timing {
                    Timing::Wall => slice.samples,
                    _ if query.selection.asks_for_waits() => waits,
                    _ => slice.samples.saturating_sub(waits),
                };
                let mut span = RecordedSpan::new(host, slice.start..slice.end, samples);
                (span.tick, span.thinning) = (details.ticks.step(), details.thinning);
                if let Some(thinning) = span.thinning.as_mut().filter(|_| samples < slice.samples) {
                    thinning.narrow(samples, slice.samples);
                }
                spans.push(span);
            }
        }
    }
    let timeline = profile.cover(&spans, extent(snapshots))?;
    if snapshots.len() > 1 && has_repeats(&spans) {
        profile.warn("some samples seem to be in two sessions, and count twice".into());
    }
    omissions::notes(snapshots, &query.selection)?.into_iter().for_each(|note| profile.note(note));
    let processes = if query.needs_processes() {
        Processes::gather(snapshots, &query.selection)?
    } else {
        Processes::default()
    };
    for (done, snapshot) in snapshots.iter().enumerate() {
        if wait_rows::lacks_waits(query.selection.timing, snapshot) {
            continue;
        }
        let mut progress = |share| progress((done as f64 + share) / snapshots.len() as f64);
        let reader = StoreReader {
            rows: RowReader::new(profile, query, snapshot, &processes),
            timeline,
            snapshot,
            position: done,
            has_source_frames: snapshots.iter().any(Snapshot::may_have_source_frames),
            process_finder: ProcessFinder::new(snapshot),
            selected: FxHashMap::default(),
        };
        reader.read(&mut progress)?;
    }
    Ok(())
}

fn has_repeats(spans: &[RecordedSpan]) -> bool {
    let mut seen = FxHashSet::default();
    let mut busy = spans.iter().filter(|span| span.samples > 0);
    busy.any(|span| !seen.insert((span.host, span.range.clone(), span.samples)))
}

/// Reads one store. `None` is what the specification leaves out.
pub(super) struct StoreReader<'a, 'q> {
    pub(super) rows: RowReader<'a, 'q>,
    pub(super) timeline: Option<Timeline>,
    pub(super) snapshot: &'a Snapshot,
    /// That of its store among the report's.
    position: usize,
    /// Whether any store of the report may have them. The notes on them weigh all stores' samples.
    has_source_frames: bool,
    process_finder: ProcessFinder<'a>,
    /// Whether each is selected, if its process is.
    selected: FxHashMap<Origin, bool>,
}

impl StoreReader<'_, '_> {
    fn read(mut self, progress: &mut dyn FnMut(f64)) -> Result<(), Error> {
        let (snapshot, query) = (self.snapshot, self.rows.query);
        let slices = snapshot
            .slices()
            .filter(|slice| query.selection.admits_host(snapshot.host(slice.host)));
        for slice in slices {
            self.rows.add_ledger(slice, |rows, event| event_in(rows, slice, event));
        }
        let needs = self.needs();
        let has_one_row_per_total =
            self.rows.profile.grain() == Grain::Image && self.timeline.is_none();
        let damaged = if needs != Needs::default() {
            self.scan_details(needs, progress)?
        } else if has_one_row_per_total {
            snapshot.totals(|total| self.add_total(&total))?
        } else {
            self.scan_leaves(progress)?
        };
        self.rows.profile.add_loss(None, Cause::Damaged, damaged);
        Ok(())
    }

    fn needs(&self) -> Needs {
        let spans_steps = |timeline: Timeline| {
            self.snapshot.slices_with_details().any(|(slice, details)| {
                details.ticks.step().is_some()
                    && !timeline.holds_in_one_step(slice.start..slice.end)
            })
        };
        let mut needs = Needs::default();
        // Even the leaf of a wait is among its callers.
        let mut events = self
            .snapshot
            .slices()
            .flat_map(|slice| &slice.accounts)
            .map(|it| self.snapshot.event(it.event));
        needs.stacks = self.rows.query.stacks
            || !self.rows.query.selection.stacks.is_empty()
            || events.any(|event| {
                event.is_about_waits() && self.rows.query.selection.admits_event(event)
            })
            || match self.rows.query.frames() {
                Frames::Native => false,
                Frames::Mixed => self.has_source_frames,
                Frames::Runtime => true,
            };
        needs.processes = self.rows.query.needs_processes();
        needs.ticks = self.timeline.is_some_and(spans_steps);
        needs
    }

    pub(super) fn wanted_images(&mut self) -> WantedImages {
        let (snapshot, query) = (self.snapshot, self.rows.query);
        WantedImages::of(snapshot, &query.selection, |event| self.rows.event(event).is_some())
    }

    /// Gives the damaged samples.
    fn scan_details(&mut self, needs: Needs, progress: &mut dyn FnMut(f64)) -> Result<u64, Error> {
        let (snapshot, wanted) = (self.snapshot, self.wanted_images());
        let (processes, store) = (self.rows.processes, self.position);
        let wanted = |image| wanted.contains(image) && !processes.leave_out(store, image);
        let all = snapshot.slices().map(|slice| slice.samples as f64).sum::<f64>().max(1.0);
        let (mut read, mut shown) = (0.0, 0.0);
        let visit = |block: &DetailedBlock| {
            self.add_block(block, needs);
            read += block.samples.iter().map(|row| row.sample.count as f64).sum::<f64>() / all;
            if read > shown + PROGRESS_STEP {
                progress(read);
                shown = read;
            }
        };
        let Damage { samples, stacks, processes, .. } =
            snapshot.scan_detailed_ahead(needs, wanted, visit)?;
        if stacks > 0 || processes > 0 {
            self.rows
                .profile
                .add_caveats(&Caveats::from_iter([Caveat::DetailsLost { stacks, processes }]));
        }
        Ok(samples)
    }

    fn add_block(&mut self, block: &DetailedBlock, needs: Needs) {
        let ticks = if needs.ticks { block.details.ticks } else { Ticks::NONE };
        let group = |row: &DetailedSample| (row.sample.event, row.sample.context);
        for rows in block.samples.chunk_by(|a, b| group(a) == group(b)) {
            let (stored_event, context) = group(&rows[0]);
            let origin = (block.slice.host, block.image, context);
            let Some(event) = event_in(&mut self.rows, block.slice, stored_event) else { continue };
            if !self.is_selected(origin) {
                continue;
            }
            let (finder, processes) = (&mut self.process_finder, self.rows.processes);
            let rows = rows.iter().map(|row| {
                let time = || ticks.range(row.tick, block.slice.start..block.slice.end);
                Row {
                    sample: row.sample,
                    heaviest: None,
                    process: finder.find(block, row, processes),
                    tally: Tally::thinned(
                        row.sample.count,
                        row.sample.period,
                        block.details.thinning,
                    ),
                    step: self.timeline.map_or(0, |timeline| timeline.step_of(time())),
                }
            });
            self.rows.add(origin, (stored_event, event), block.shared, rows);
        }
    }

    pub(super) fn is_selected(&mut self, origin: Origin) -> bool {
        *self.selected.entry(origin).or_insert_with(|| {
            let attributes = self.snapshot.attributes(origin);
            self.rows.query.selection.admits_in_some_process(attributes)
        })
    }
}

/// The ID of an event of one slice, in which wall time takes only one of the clocks.
fn event_in(rows: &mut RowReader, slice: &SliceInfo, id: libstore::EventId) -> Option<EventId> {
    if rows.query.selection.timing == Timing::Wall && rows.catalog.event(id).clock {
        let events = slice.accounts.iter().map(|it| (it.event, rows.catalog.event(it.event)));
        Event::clock_beside_waits(events).filter(|&clock| clock == id)?;
    }
    rows.event(id)
}
