//! The profile so far. A source describes each thing once, and adds samples by the IDs that it gets.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use libimage::FileOffset;
use libimage::debug::Finder;
use libstore::{Account, Cause, Caveats, Host, Process, SourceFrame, Time, Unit};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::owners::Owners;
use super::profile::{Call, HostId, Loss};
use super::runtime_counts::RuntimeCounts;
use super::sample_list::SampleSums;
use super::stack_matcher::StackMatcher;
use super::symbolizer::{SymbolLookup, Symbolizer};
use super::{
    Attendance, By, CallId, Calls, Clues, Coverage, Demangle, Event, EventId, Grain, ImageFiles,
    ImageId, Labels, LabelsId, LocationId, Merge, Note, Profile, Query, RecordedSpan, Sample,
    Tally, Timeline, TreeSet, waits,
};
use crate::Error;
use crate::escape::label;
use crate::select::{SampleAttributes, Selection, Unrecorded};

/// Names and sums what a source gives it, as finely as the query asks. It selects nothing.
pub struct ProfileBuilder<'a> {
    pub(super) query: &'a Query,
    selection: Selection,
    symbolizer: Symbolizer<'a>,
    pub(super) matcher: StackMatcher<'a>,
    pub(super) files: ImageFiles,
    coverage: Coverage,
    timeline: Option<Timeline>,
    step_edges: Vec<Time>,
    hosts: IndexSet<Host>,
    events: IndexMap<(libstore::Event, Unit), Account>,
    owners: Owners,
    pub(super) labels: IndexSet<Labels, FxBuildHasher>,
    calls: TreeSet<Call>,
    samples: SampleSums,
    clues: FxHashMap<LocationId, Clues>,
    pub(super) runtime_counts: RuntimeCounts,
    pub(super) folded_idle: Tally,
    pub(super) heaviest_estimate: u64,
    losses: IndexMap<(Option<EventId>, Cause), u64>,
    undecided: BTreeMap<Unrecorded, u64>,
    caveats: Caveats,
    notes: Vec<Note>,
    pub(crate) attendance: Option<Attendance>,
}

impl<'a> ProfileBuilder<'a> {
    pub(crate) fn new(query: &'a Query, saved_symbols: SymbolLookup<'a>, finder: Finder) -> Self {
        Self {
            query,
            selection: query.selection.clone(),
            symbolizer: Symbolizer::new(query, saved_symbols),
            matcher: StackMatcher::new(query, saved_symbols),
            files: ImageFiles::new(finder),
            coverage: Coverage::default(),
            timeline: None,
            step_edges: Vec::new(),
            hosts: IndexSet::new(),
            events: IndexMap::new(),
            owners: Owners::default(),
            labels: IndexSet::default(),
            calls: TreeSet::default(),
            samples: SampleSums::default(),
            clues: FxHashMap::default(),
            runtime_counts: RuntimeCounts::default(),
            folded_idle: Tally::default(),
            heaviest_estimate: 0,
            losses: IndexMap::new(),
            undecided: BTreeMap::new(),
            caveats: Caveats::default(),
            notes: Vec::new(),
            attendance: None,
        }
    }

    /// Takes what the query's selection has turned out to mean, for those who select again.
    pub(crate) fn widen_selection(&mut self, selection: &Selection) {
        self.selection.clone_from(selection);
    }

    /// Takes the selected `spans` and the `extent` of the whole source, before any samples. Gives
    /// the steps to sum the samples by, if the query has a timeline.
    pub fn cover(
        &mut self,
        spans: &[RecordedSpan],
        extent: Option<Range<Time>>,
    ) -> Result<Option<Timeline>, Error> {
        let of_one_host = spans.chunk_by(|a, b| ptr::eq(a.host, b.host));
        let hosts: IndexSet<&Host> = of_one_host.map(|spans| spans[0].host).collect();
        self.cover_sums(hosts, spans, spans, extent)
    }

    /// The same where one list has the times of these `hosts`, and another sums their samples.
    pub(crate) fn cover_sums<'h>(
        &mut self,
        hosts: impl IntoIterator<Item = &'h Host>,
        spans: &[RecordedSpan],
        sums: &[RecordedSpan],
        extent: Option<Range<Time>>,
    ) -> Result<Option<Timeline>, Error> {
        self.hosts = hosts.into_iter().cloned().collect();
        self.files.look_for_kernels_of(&self.hosts);
        self.coverage = Coverage::new(spans, sums, extent);
        if let (Some(range), Some(steps)) = (self.coverage.range(), self.query.steps) {
            let timeline = Timeline::new(range, spans, &self.coverage, steps)?;
            (self.timeline, self.step_edges) = (Some(timeline), timeline.edges(spans));
        }
        if self.query.functions_if_precise && self.coverage.is_precise() {
            self.symbolizer.grain = self.query.grain.max(Grain::Function);
        }
        Ok(self.timeline)
    }

    /// How finely places are told apart. After [`Self::cover`] it may be finer than the query's.
    pub fn grain(&self) -> Grain {
        self.symbolizer.grain
    }

    /// The ID of an event that was enabled, with or without samples.
    pub fn event(&mut self, stored: &libstore::Event, unit: Unit) -> EventId {
        let summed = waits::summed_event(self.query.selection.timing);
        let (stored, unit) = summed.as_ref().map_or((stored, unit), |it| (it, Unit::Nanoseconds));
        let merged = self.query.naming.merges(Merge::Unitmask);
        // Codes and descriptions differ between machines whose archives are summed.
        let same = |(known, known_unit): &(libstore::Event, Unit)| {
            (&known.name, &known.pmu, &known.sampling, known.kernel, known.user)
                == (&stored.name, &stored.pmu, &stored.sampling, stored.kernel, stored.user)
                && (merged || known.unit_mask == stored.unit_mask)
                && *known_unit == unit
        };
        let known = self.events.keys().position(same);
        let add = || self.events.insert_full((stored.clone(), unit), Account::default()).0;
        EventId::at(known.unwrap_or_else(add))
    }

    /// The ID of as much of these `attributes` as the query keeps apart.
    pub fn labels(&mut self, attributes: SampleAttributes) -> LabelsId {
        self.labels_sharing(attributes, None)
    }

    /// The same without a copy of their process, if the source has it to share.
    pub(crate) fn labels_sharing(
        &mut self,
        attributes: SampleAttributes,
        shared: Option<&Arc<Process>>,
    ) -> LabelsId {
        let (query, context) = (self.query, attributes.context);
        let labelled = |name| if query.labels { label(name) } else { String::new() };
        let unless_merged = |what, id: Option<u32>| id.filter(|_| !query.naming.merges(what));
        let (tgid, tid) = context.thread.unzip();
        let process = attributes.process.filter(|_| query.processes || query.by == By::Process);
        let process = process.map(|process| self.owners.process(attributes.host, process, shared));
        let named = || query.owner_of(attributes).map(|name| self.owners.named(name));
        let owner = process.filter(|_| query.by == By::Process).or_else(named);
        let known = self.hosts.get_index_of(attributes.host);
        let host = known.unwrap_or_else(|| self.hosts.insert_full(attributes.host.clone()).0);
        let labels = Labels {
            host: HostId::at(if query.labels { host } else { 0 }),
            owner,
            process,
            command: labelled(&context.command),
            cgroup: labelled(&context.cgroup),
            tgid: unless_merged(Merge::Tgid, tgid),
            tid: unless_merged(Merge::Tid, tid),
            cpu: unless_merged(Merge::Cpu, context.cpu),
            wait: None,
            asker: None,
        };
        LabelsId::at(self.labels.insert_full(labels).0)
    }

    /// The ID of an image that is on a selected stack.
    pub fn image(&mut self, stored: &libstore::Image) -> ImageId {
        self.symbolizer.image(stored)
    }

    /// Names a place in an image.
    pub fn location(&mut self, image: ImageId, offset: u64) -> LocationId {
        self.symbolizer.locate(image, FileOffset(offset), &self.files)
    }

    /// The place that a runtime has named.
    pub fn source_location(&mut self, frame: &SourceFrame) -> LocationId {
        self.symbolizer.locate_source(frame)
    }

    /// As much of a native caller's place as the query keeps apart.
    pub(crate) fn as_caller(&self, location: LocationId) -> LocationId {
        if self.query.hot_lines && !self.query.lines {
            self.symbolizer.whole_function(location)
        } else {
            location
        }
    }

    pub(crate) fn is_named(&self, location: LocationId) -> bool {
        self.symbolizer.is_named(location)
    }

    /// What the native code at `location` says about a wait.
    pub(crate) fn clues_at(&mut self, location: LocationId) -> Clues {
        *self.clues.entry(location).or_insert_with(|| {
            let (image, function, _) = self.symbolizer.describe(location);
            match function.symbol.as_deref().unwrap_or_default() {
                symbol if image.is_kernel() => Clues::of_kernel(symbol),
                symbol => Clues::of_native(&image.path, &Demangle::Normal.apply(symbol)),
            }
        })
    }

    /// Frees the symbols of an image that is unlikely to come again.
    pub fn release(&mut self, image: ImageId) {
        self.symbolizer.release(image);
    }

    /// The ID of the call at `location` under `caller`.
    #[inline]
    pub fn call(&mut self, caller: Option<CallId>, location: LocationId) -> CallId {
        CallId::at(self.calls.insert(caller.map(CallId::index), Call { location, caller }))
    }

    /// Adds selected samples.
    pub fn add(&mut self, sample: Sample, tally: Tally) {
        self.samples.add(sample, tally);
    }

    /// Adds to the time for which `event` was counted.
    pub fn add_account(&mut self, event: EventId, account: &Account) {
        let sum = &mut self.events[event.index()];
        sum.enabled = sum.enabled.saturating_add(account.enabled);
        sum.running = sum.running.saturating_add(account.running);
        sum.throttled = sum.throttled.saturating_add(account.throttled);
        sum.uncounted = sum.uncounted.saturating_add(account.uncounted);
    }

    /// Adds samples of the covered time that no selection can include.
    pub fn add_loss(&mut self, event: Option<EventId>, cause: Cause, samples: u64) {
        if samples > 0 {
            let sum = self.losses.entry((event, cause)).or_default();
            *sum = sum.saturating_add(samples);
        }
    }

    /// Counts samples that are left out for `lack` of what the selection asks about.
    pub(crate) fn add_undecided(&mut self, lack: Unrecorded, samples: u64) {
        let sum = self.undecided.entry(lack).or_default();
        *sum = sum.saturating_add(samples);
    }

    /// Adds what the recorder knew to be wrong in the covered time.
    pub fn add_caveats(&mut self, caveats: &Caveats) {
        let wants_waits = self.query.selection.asks_for_waits();
        self.caveats
            .extend(caveats.iter().filter(|it| wants_waits || !it.is_about_waits()).cloned());
    }

    /// Adds a sentence to the profile's notes.
    pub fn warn(&mut self, warning: String) {
        self.note(Note::grave(warning));
    }

    pub(crate) fn note(&mut self, note: Note) {
        self.notes.push(note);
    }

    pub(crate) fn finish(self, is_live: bool) -> Profile {
        let query = self.query;
        let events = self.events.iter();
        let all = || self.events.keys().map(|(stored, _)| stored);
        let events =
            events.map(|((stored, unit), &account)| Event::new(stored, *unit, account, all()));
        let (calls, samples) = (Calls(self.calls.into_nodes()), self.samples.finish());
        let (owners, processes) = self.owners.finish();
        let losses =
            self.losses.iter().map(|(&(event, cause), &samples)| Loss { event, cause, samples });
        let mut profile = Profile {
            selection: self.selection,
            range: query.range.clone(),
            grain: self.symbolizer.grain,
            shows_lines: query.lines,
            frames: query.frames(),
            by: query.by,
            values: query.values,
            hosts: self.hosts.into_iter().collect(),
            events: events.collect(),
            images: Vec::new(),
            owners,
            processes,
            labels: self.labels.into_iter().collect(),
            functions: Vec::new(),
            script_names: FxHashMap::default(),
            locations: Vec::new(),
            calls,
            had_samples: !samples.is_empty(),
            samples,
            losses: losses.collect(),
            undecided: self.undecided,
            runtime_counts: self.runtime_counts,
            stack_counts: self.matcher.counts,
            folded_idle: self.folded_idle,
            heaviest_estimate: self.heaviest_estimate,
            caveats: self.caveats,
            coverage: self.coverage,
            attendance: self.attendance,
            timeline: self.timeline,
            step_edges: self.step_edges,
            warnings: Vec::new(),
            notes_on_reading: self.notes,
            files: self.files,
            is_live,
        };
        profile.sum_events();
        self.symbolizer.finish(&mut profile);
        profile.weigh();
        if query.naming.filters() && !query.all_symbols {
            profile.retain_functions(|function| query.naming.admits(function.names()));
        }
        profile
    }
}
