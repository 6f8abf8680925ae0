//! Rebuilding a store's slices from the samples that a specification admits.

use std::collections::BTreeMap;
use std::iter::successors;
use std::mem;

use indexmap::IndexSet;
use libstore::{
    Account, CallId, CallTree, Cause, Caveat, ContextId, Damage, DetailedBlock, DetailedSample,
    DetailedSlice, Error, EventId, Frame, Image, ImageId, ImageKey, Loss, Needs, ProcessId, Sample,
    SharedTable, SliceDetails, SliceInfo, Snapshot, SourceFrame,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::select::{Selection, Verdict};
use crate::source::{Catalog, ProcessFinder, Processes};

/// The images on the selected stacks, with the offsets in each.
pub(super) type UsedImages = BTreeMap<ImageKey, (Image, FxHashSet<u64>)>;

/// Passes every slice to `keep`. One without selected samples still tells time and losses.
pub(super) fn select(
    snapshot: &Snapshot,
    selection: &Selection,
    processes: &Processes,
    used: &mut UsedImages,
    mut keep: impl FnMut(DetailedSlice) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut slices = snapshot.slices_with_details();
    let Some(first) = slices.next() else { return Ok(()) };
    let mut copy = SliceCopy::new(snapshot, selection, first);
    let mut outcome = Ok(());
    let mut finish = |copy: SliceCopy| {
        if outcome.is_ok() && selection.admits_host(snapshot.host(copy.info.host)) {
            outcome = keep(copy.finish(used));
        }
    };
    let mut finder = ProcessFinder::new(snapshot);
    let visit = |block: &DetailedBlock| {
        while !std::ptr::eq(copy.info, block.slice)
            && let Some(next) = slices.next()
        {
            finish(mem::replace(&mut copy, SliceCopy::new(snapshot, selection, next)));
        }
        copy.add(block, |row| {
            processes.verdict(finder.find(block, row, processes), selection) == Verdict::Selected
        });
    };
    let mut needs = Needs::default();
    (needs.stacks, needs.processes, needs.ticks) = (true, true, true);
    let damage = snapshot.scan_detailed(needs, |_| true, visit)?;
    copy.own_up_to(damage);
    finish(copy);
    slices.for_each(|slice| finish(SliceCopy::new(snapshot, selection, slice)));
    outcome
}

/// A slice being rebuilt. Its IDs are positions among the snapshot's IDs that it uses.
struct SliceCopy<'a> {
    snapshot: &'a Snapshot,
    selection: &'a Selection,
    info: &'a SliceInfo,
    /// All that needs no translation at the end.
    slice: DetailedSlice,
    events: IndexSet<EventId>,
    images: IndexSet<ImageId>,
    contexts: IndexSet<ContextId>,
    calls: CallTree,
    source_frames: IndexSet<SourceFrame>,
    /// The copies of calls and processes, by their table and their ID in it.
    copied_calls: FxHashMap<(u64, CallId), CallId>,
    copied_processes: FxHashMap<(u64, ProcessId), ProcessId>,
}

impl<'a> SliceCopy<'a> {
    fn new(
        snapshot: &'a Snapshot,
        selection: &'a Selection,
        (info, details): (&'a SliceInfo, &'a SliceDetails),
    ) -> Self {
        let mut copy = Self {
            snapshot,
            selection,
            info,
            slice: DetailedSlice::default(),
            events: IndexSet::new(),
            images: IndexSet::new(),
            contexts: IndexSet::new(),
            calls: CallTree::default(),
            source_frames: IndexSet::new(),
            copied_calls: FxHashMap::default(),
            copied_processes: FxHashMap::default(),
        };
        copy.slice.details = details.clone();
        let accounts = info.accounts.iter();
        copy.slice.accounts = accounts
            .filter_map(|&account| Some(Account { event: copy.event(account.event)?, ..account }))
            .collect();
        let losses = info.losses.iter().filter_map(|&loss| match loss.event {
            Some(event) => Some(Loss { event: Some(copy.event(event)?), ..loss }),
            None => Some(loss),
        });
        copy.slice.losses = losses.collect();
        copy
    }

    fn event(&mut self, id: EventId) -> Option<EventId> {
        self.selection
            .admits_event(self.snapshot.event(id))
            .then(|| EventId(self.events.insert_full(id).0 as u32))
    }

    fn frame(&mut self, frame: Frame) -> Frame {
        Frame { image: ImageId(self.images.insert_full(frame.image).0 as u32), ..frame }
    }

    fn add(
        &mut self,
        block: &DetailedBlock,
        mut admits_process: impl FnMut(&DetailedSample) -> bool,
    ) {
        let group = |row: &DetailedSample| (row.sample.event, row.sample.context);
        for rows in block.samples.chunk_by(|a, b| group(a) == group(b)) {
            let (event, context) = group(&rows[0]);
            let attributes = self.snapshot.attributes((self.info.host, block.image, context));
            let Some(event) = self.event(event) else { continue };
            if !self.selection.admits_in_some_process(attributes) {
                continue;
            }
            for row in rows.iter().filter(|row| admits_process(row)) {
                let sample = Sample {
                    event,
                    context: ContextId(self.contexts.insert_full(context).0 as u32),
                    leaf: self.frame(row.sample.leaf),
                    caller: self.stack(row.sample.caller, block.shared),
                    ..row.sample
                };
                let process = row.process.map(|id| self.process(id, block.shared));
                self.slice.samples.push(DetailedSample::new(sample, process, row.tick));
            }
        }
    }

    /// Copies one process and no other, since arguments can hold secrets.
    fn process(&mut self, id: ProcessId, table: &SharedTable) -> ProcessId {
        *self.copied_processes.entry((table.id(), id)).or_insert_with(|| {
            self.slice.processes.push(table.processes()[id.index()].clone());
            ProcessId::at(self.slice.processes.len() - 1)
        })
    }

    /// Copies one stack and no other, so that nothing unselected reaches the archive.
    fn stack(&mut self, innermost: Option<CallId>, table: &SharedTable) -> Option<CallId> {
        let outwards = successors(innermost, |call| table.calls()[call.index()].caller);
        let is_missing = |call: &CallId| !self.copied_calls.contains_key(&(table.id(), *call));
        for id in Vec::from_iter(outwards.take_while(is_missing)).into_iter().rev() {
            let call = table.calls()[id.index()];
            self.source_frames.extend(table.source_frame(call.frame).cloned());
            let caller = call.caller.map(|caller| self.copied_calls[&(table.id(), caller)]);
            let frame = self.frame(call.frame);
            self.copied_calls.insert((table.id(), id), self.calls.call(caller, frame));
        }
        Some(self.copied_calls[&(table.id(), innermost?)])
    }

    fn own_up_to(&mut self, Damage { samples, stacks, processes, .. }: Damage) {
        self.slice.losses.push(Loss { event: None, cause: Cause::Damaged, samples });
        if stacks > 0 || processes > 0 {
            self.slice.details.caveats.add(Caveat::DetailsLost { stacks, processes });
        }
    }

    fn finish(self, used: &mut UsedImages) -> DetailedSlice {
        let (snapshot, mut slice) = (self.snapshot, self.slice);
        (slice.start, slice.end) = (self.info.start, self.info.end);
        slice.host = snapshot.host(self.info.host).clone();
        slice.events =
            self.events.iter().map(|&id| (snapshot.event(id).clone(), snapshot.unit(id))).collect();
        slice.contexts = self.contexts.iter().map(|&id| snapshot.context(id).clone()).collect();
        slice.images = self.images.iter().map(|&id| snapshot.image(id).clone()).collect();
        slice.calls = self.calls.into_calls();
        slice.source_frames = self.source_frames.into_iter().collect();
        if let Some(thinning) = &mut slice.details.thinning {
            let counts = slice.samples.iter().map(|row| row.sample.count);
            thinning.narrow(counts.fold(0, u64::saturating_add), self.info.samples);
        }

        let mut offsets = vec![Vec::new(); slice.images.len()];
        let leaves = slice.samples.iter().map(|row| row.sample.leaf);
        for frame in leaves.chain(slice.calls.iter().map(|call| call.frame)) {
            offsets[frame.image.0 as usize].push(frame.offset);
        }
        for (image, offsets) in slice.images.iter().zip(offsets) {
            let unused = || (image.clone(), FxHashSet::default());
            let (_, known) = used.entry(image.key.clone()).or_insert_with(unused);
            known.extend(offsets);
        }
        slice
    }
}
