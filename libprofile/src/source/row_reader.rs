//! Turning stored rows into a profile's samples: their stacks, their waits and their owners.

use std::iter::successors;

use libstore::{Frame, ImageKind, SharedTable, SliceInfo, Stack};
use rustc_hash::FxHashMap;

use super::catalog::{Catalog, Origin};
use super::places::Places;
use super::processes::ProcessNumber;
use super::stack_rows::JudgedStacks;
use super::wait_rows::Verdicts;
use super::{
    CallId, EventId, ImageId, LabelsId, LocationId, Processes, ProfileBuilder, Sample, Tally,
};
use crate::Query;
use crate::model::{Callers, Leaf};
use crate::select::{Timing, Verdict, WaitKind};

/// Some samples whose event, host, image and context are selected.
pub(super) struct Row {
    pub(super) sample: libstore::Sample,
    pub(super) process: Option<ProcessNumber>,
    pub(super) tally: Tally,
    /// If it is a sum of waits, what the heaviest of them weighs.
    pub(super) heaviest: Option<u64>,
    pub(super) step: u32,
}

/// Remembers the answer for the latest key.
struct Latest<Key, Answer>(Option<(Key, Answer)>);

impl<Key: PartialEq, Answer: Copy> Latest<Key, Answer> {
    fn of(&mut self, key: Key, look_up: impl FnOnce() -> Answer) -> Answer {
        self.0.take_if(|(latest, _)| *latest != key);
        let (_, answer) = self.0.get_or_insert_with(|| (key, look_up()));
        *answer
    }
}

/// Where a row counts.
pub(super) struct Placed {
    pub(super) location: LocationId,
    pub(super) caller: Option<CallId>,
    /// Whether it is filed under a runtime's file.
    pub(super) is_source: bool,
    pub(super) kind: Option<WaitKind>,
    /// The place that asked for a wait, if the query wants it beside the stack.
    pub(super) asker: Option<LocationId>,
}

/// Translates one catalog's IDs into the profile's. `None` is what the specification leaves out.
pub(super) struct RowReader<'a, 'q> {
    pub(super) profile: &'a mut ProfileBuilder<'q>,
    pub(super) query: &'a Query,
    pub(super) catalog: &'a dyn Catalog,
    pub(super) processes: &'a Processes,
    events: FxHashMap<libstore::EventId, Option<EventId>>,
    labels: FxHashMap<(Origin, Option<ProcessNumber>), LabelsId>,
    /// The shared table that was read last, and those of its calls that are translated.
    table: Option<u64>,
    calls: Vec<Option<Callers>>,
    /// The calls of the stack in hand that are not.
    untranslated: Vec<libstore::CallId>,
    places: Places<'a>,
    pub(super) verdicts: Verdicts,
    pub(super) judged: JudgedStacks,
}

impl<'a, 'q> RowReader<'a, 'q> {
    pub(super) fn new(
        profile: &'a mut ProfileBuilder<'q>,
        query: &'a Query,
        catalog: &'a dyn Catalog,
        processes: &'a Processes,
    ) -> Self {
        let (events, labels, table, calls, verdicts, judged) = Default::default();
        Self {
            profile,
            query,
            catalog,
            processes,
            events,
            labels,
            table,
            calls,
            untranslated: Vec::new(),
            places: Places::default(),
            verdicts,
            judged,
        }
    }

    /// Adds a slice's accounts and losses. `event` gives the ID of each that is selected.
    pub(super) fn add_ledger(
        &mut self,
        slice: &SliceInfo,
        event: impl Fn(&mut Self, libstore::EventId) -> Option<EventId>,
    ) {
        for account in &slice.accounts {
            let Some(event) = event(self, account.event) else { continue };
            self.profile.add_account(event, account);
        }
        for loss in &slice.losses {
            let event = loss.event.map(|id| event(self, id));
            if event != Some(None) {
                self.profile.add_loss(event.flatten(), loss.cause, loss.samples);
            }
        }
    }

    /// Adds `rows` of one origin and event, whose callers are in `table`.
    pub(super) fn add(
        &mut self,
        origin @ (_, image, _): Origin,
        (stored_event, event): (libstore::EventId, EventId),
        table: &SharedTable,
        rows: impl Iterator<Item = Row>,
    ) {
        if self.table.replace(table.id()) != Some(table.id()) {
            self.calls.clear();
            self.calls.resize(table.calls().len(), None);
            self.verdicts = Verdicts::default();
            self.judged.begin_table();
        }
        // Most rows have the process of the row before, and many its leaf.
        let (mut labels, mut own_labels) = (Latest(None), Latest(None));
        let mut location = Latest(None);
        let are_waits = self.catalog.event(stored_event).is_about_waits();
        let image_kind = self.catalog.image(image).kind;
        for Row { sample, process, tally, heaviest, step } in rows {
            if !self.takes_process(process, sample.count) {
                continue;
            }
            if !self.query.selection.stacks.is_empty() {
                let matches = self.matches_of(sample, table);
                if !self.profile.takes_stack(event, matches, tally) {
                    continue;
                }
            }
            let placed = if are_waits {
                self.place_wait(event, sample, table, (tally, heaviest))
            } else {
                self.place_sample(event, (sample, image_kind), table, tally, &mut location)
            };
            let Some(Placed { location, caller, is_source, kind, asker }) = placed else {
                continue;
            };
            let labels = labels.of(process, || self.labels(origin, process));
            let labels = own_labels.of((labels, is_source, kind, asker), || {
                let labels = if is_source { self.profile.source_labels(labels) } else { labels };
                kind.map_or(labels, |kind| self.profile.labels_of_wait(labels, kind, asker))
            });
            // A stack that was read only for its innermost source frame is not shown. Without
            // its whole stack, a wait may be of another kind.
            let stack =
                if self.query.stacks || are_waits { sample.stack } else { Stack::NotRecorded };
            self.profile.add(Sample { event, labels, location, caller, stack, step }, tally);
        }
    }

    /// Where a sample counts whose leaf is in an image of this kind, unless it is left out.
    fn place_sample(
        &mut self,
        event: EventId,
        (sample, image_kind): (libstore::Sample, ImageKind),
        table: &SharedTable,
        tally: Tally,
        location: &mut Latest<Frame, LocationId>,
    ) -> Option<Placed> {
        let libstore::Sample { stack, leaf, caller, .. } = sample;
        let kind = (self.query.selection.timing == Timing::Wall).then_some(WaitKind::Running);
        if kind.is_some_and(|kind| !self.profile.takes_kind(kind, tally)) {
            return None;
        }
        // Exports list functions as they were first named, a leaf before its callers.
        if self.query.shows_native_stacks() {
            location.of(leaf, || self.locate(leaf));
        }
        let callers = self.callers(caller, table);
        self.profile.count_for_runtime(event, callers, stack, tally);
        let (counted_at, caller) = self.profile.leaf(callers, image_kind)?;
        let (location, is_source) = match counted_at {
            Leaf::Native => (location.of(leaf, || self.locate(leaf)), false),
            Leaf::Source(location) => (location, true),
        };
        Some(Placed { location, caller, is_source, kind, asker: None })
    }

    /// Whether it is selected. Its `samples` are counted if that cannot be told.
    fn takes_process(&mut self, process: Option<ProcessNumber>, samples: u64) -> bool {
        let verdict = self.processes.verdict(process, &self.query.selection);
        if let Verdict::Undecided(lack) = verdict {
            self.profile.add_undecided(lack, samples);
        }
        verdict == Verdict::Selected
    }

    /// Translates one stack. A table also has those of samples that are not selected.
    pub(super) fn callers(
        &mut self,
        innermost: Option<libstore::CallId>,
        table: &SharedTable,
    ) -> Callers {
        let outwards = successors(innermost, |call| table.calls()[call.index()].caller);
        self.untranslated.extend(outwards.take_while(|call| self.calls[call.index()].is_none()));
        let outermost = self.untranslated.last().map(|call| table.calls()[call.index()]);
        let mut outer = self.translated(outermost.map_or(innermost, |call| call.caller));
        while let Some(call) = self.untranslated.pop() {
            let frame = table.calls()[call.index()].frame;
            outer = match table.source_frame(frame) {
                Some(named) => self.profile.enter_source(outer, named),
                None => {
                    let image = self.places.of(frame.image, self.catalog);
                    let kind = image.kind();
                    self.profile.enter_native(outer, kind, |it| image.caller(frame.offset, it))
                }
            };
            self.calls[call.index()] = Some(outer);
        }
        outer
    }

    fn translated(&self, call: Option<libstore::CallId>) -> Callers {
        call.and_then(|call| self.calls[call.index()]).unwrap_or_default()
    }

    pub(super) fn locate(&mut self, frame: Frame) -> LocationId {
        self.places.of(frame.image, self.catalog).leaf(frame.offset, self.profile)
    }

    pub(super) fn image(&mut self, id: libstore::ImageId) -> ImageId {
        self.places.of(id, self.catalog).id(self.profile)
    }

    pub(super) fn event(&mut self, id: libstore::EventId) -> Option<EventId> {
        *self.events.entry(id).or_insert_with(|| {
            let stored = self.catalog.event(id);
            let is_selected = self.query.selection.admits_event(stored);
            is_selected.then(|| self.profile.event(stored, self.catalog.unit(id)))
        })
    }

    pub(super) fn labels(&mut self, origin: Origin, process: Option<ProcessNumber>) -> LabelsId {
        *self.labels.entry((origin, process)).or_insert_with(|| {
            let mut attributes = self.catalog.attributes(origin);
            let process = process.map(|number| self.processes.describe(number));
            attributes.process = process.map(|process| &**process);
            self.profile.labels_sharing(attributes, process)
        })
    }
}
