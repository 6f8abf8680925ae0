//! A real recording, from which slices of any rate are drawn.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::Path;

use libimage::{FileOffset, SymbolTable};
use libstore::{
    ALL_TIME, Call, CallId, CallTree, ContextId, DetailedBlock, DetailedSample, DetailedSlice,
    EventId, Frame, ImageId, ImageKey, Needs, Process, ProcessId, SECOND, Snapshot, Ticks, Time,
};

use crate::Outcome;

/// A function by its image and start. An image's unnamed code counts as one.
pub(super) type Function = (ImageKey, Option<FileOffset>);

pub(super) struct Pool {
    /// The recording as one slice, with a row for each sample in the order of time.
    pub(super) all: DetailedSlice,
    tables: HashMap<ImageKey, SymbolTable>,
    random: u64,
}

/// The position of `key` in `list`, to which a new one adds its `value`.
fn index_in<Key: Eq + Hash, T>(
    (indexes, list): (&mut HashMap<Key, u32>, &mut Vec<T>),
    key: Key,
    value: impl FnOnce() -> T,
) -> u32 {
    *indexes.entry(key).or_insert_with(|| {
        list.push(value());
        list.len() as u32 - 1
    })
}

pub(super) fn everything() -> Needs {
    let mut needs = Needs::default();
    (needs.stacks, needs.processes, needs.ticks) = (true, true, true);
    needs
}

impl Pool {
    pub(super) fn of(store: &Path) -> Outcome<Self> {
        let (snapshot, mut all) = (Snapshot::open(store, ALL_TIME)?, DetailedSlice::default());
        let (mut images, mut contexts) = (HashMap::new(), HashMap::new());
        let mut processes = HashMap::<Process, u32>::new();
        let (mut tree, mut table, mut calls) = (CallTree::default(), None, Vec::new());
        let mut timed = Vec::new();
        let visit = |block: &DetailedBlock<'_>| {
            let mut translate = |frame: Frame| {
                let image = || snapshot.image(frame.image).clone();
                let index = index_in((&mut images, &mut all.images), frame.image, image);
                Frame { image: ImageId(index), ..frame }
            };
            if table.replace(block.shared.id()) != Some(block.shared.id()) {
                calls = tree.graft(block.shared.calls(), &mut translate);
            }
            for &(mut row) in block.samples {
                let (sample, time) = (&mut row.sample, block.slice.start..block.slice.end);
                if all.events.is_empty() {
                    all.events
                        .push((snapshot.event(sample.event).clone(), snapshot.unit(sample.event)));
                }
                let (count, own) = (sample.count, sample.context);
                let context = index_in((&mut contexts, &mut all.contexts), own, || {
                    snapshot.context(own).clone()
                });
                (sample.event, sample.context) = (EventId(0), ContextId(context));
                (sample.count, sample.period) = (1, sample.period / count);
                sample.leaf = translate(sample.leaf);
                sample.caller = sample.caller.map(|caller| calls[caller.index()]);
                row.process = row.process.map(|id| {
                    let process = &block.shared.processes()[id.index()];
                    let lists = (&mut processes, &mut all.processes);
                    ProcessId::at(index_in(lists, process.clone(), || process.clone()) as usize)
                });
                let time = block.details.ticks.range(row.tick, time).start;
                timed.extend(std::iter::repeat_n((time, row), count as usize));
            }
        };
        snapshot.scan_detailed(everything(), |_| true, visit)?;
        timed.sort_by_key(|&(time, _)| time);
        (all.samples, all.calls) =
            (timed.into_iter().map(|(_, row)| row).collect(), tree.into_calls());

        let mut tables = HashMap::new();
        for image in &all.images {
            if let Some(bytes) = snapshot.saved_symbols().load(&image.key)? {
                tables.insert(image.key.clone(), SymbolTable::decode(bytes)?);
            }
        }
        Ok(Self { all, tables, random: 1 })
    }

    pub(super) fn function(&self, image: &ImageKey, offset: u64) -> Function {
        let symbol = self.tables.get(image).and_then(|table| table.lookup(FileOffset(offset)));
        (image.clone(), symbol.map(|symbol| symbol.start))
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) as usize % bound
    }

    /// A slice of so many `samples` from any half of the recording. `drawn` counts each row's uses.
    pub(super) fn draw(
        &mut self,
        start: Time,
        seconds: Time,
        samples: usize,
        drawn: &mut [u32],
    ) -> DetailedSlice {
        let mut slice = DetailedSlice::default();
        (slice.start, slice.end) = (start, start + seconds * SECOND);
        (slice.events, slice.images) = (self.all.events.clone(), self.all.images.clone());
        (slice.contexts, slice.processes) = (self.all.contexts.clone(), self.all.processes.clone());
        slice.details.ticks = Ticks::new(start, SECOND);

        let (rows, mut tree) = (self.all.samples.len(), CallTree::default());
        let (first, mut copies) = (self.below(rows), vec![None; self.all.calls.len()]);
        for _ in 0..samples {
            let index = (first + self.below(rows / 2)) % rows;
            let DetailedSample { mut sample, process, .. } = self.all.samples[index];
            sample.caller = copy(sample.caller, &self.all.calls, &mut tree, &mut copies);
            let tick = self.below(seconds as usize) as u32;
            slice.samples.push(DetailedSample::new(sample, process, tick));
            drawn[index] += 1;
        }
        slice.calls = tree.into_calls();
        slice
    }
}

fn copy(
    call: Option<CallId>,
    calls: &[Call],
    tree: &mut CallTree,
    copies: &mut [Option<CallId>],
) -> Option<CallId> {
    let index = call?.index();
    if copies[index].is_none() {
        let caller = copy(calls[index].caller, calls, tree, copies);
        copies[index] = Some(tree.call(caller, calls[index].frame));
    }
    copies[index]
}
