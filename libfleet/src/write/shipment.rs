//! One attempt at an upload. Its rows count once it is committed, and never if it is dropped.

use std::iter::successors;
use std::ops::Range;

use libstore::{
    CallId, Context, ContextId, Event, EventId, Excerpt, ExcerptPart, ImageId, ImageKey, Process,
    SavedSymbols, SliceIds, Snapshot, Stack, ThreadState, Time, time_of_day,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dictionary::Dictionary;
use super::{Sender, span};
use crate::server::{Encoder, random_id};
use crate::tables::bucket;
use crate::tables::entry::{Application, Callers, ShippedEvent, id_of};
use crate::tables::schema::{ENTRIES, SAMPLES, SPANS};
use crate::tables::upload::Contents;
use crate::{Error, Labels};

/// Rows are sent when they have grown to this.
const BUFFER_BYTES: usize = 2 << 20;

/// Whose samples they are, and what may be told of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Origin {
    /// The name that reports give the host.
    pub host: String,
    /// Its labels.
    pub labels: Labels,
    /// Whether the arguments of processes leave it.
    pub has_command_lines: bool,
}

/// What an upload had.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Receipt {
    /// Its rows.
    pub rows: u64,
    /// The samples that those stand for.
    pub samples: u64,
    /// The symbol tables that could not go with it.
    pub damaged_symbols: Vec<libstore::Error>,
}

/// An upload that is being sent.
pub struct Shipment<'a> {
    sender: &'a mut Sender,
    origin: &'a Origin,
    symbols: &'a SavedSymbols,
    id: u64,
    label_set: u64,
    time: Range<Time>,
    is_long: bool,
    slices: Vec<SliceIds>,
    contents: Contents,
    images: FxHashSet<ImageKey>,
    samples: Encoder,
    /// The ID of each one's machine, and its own columns.
    spans: Vec<(u64, Encoder)>,
    receipt: Receipt,
}

impl<'a> Shipment<'a> {
    pub(super) fn new(
        sender: &'a mut Sender,
        origin: &'a Origin,
        time: Range<Time>,
        symbols: &'a SavedSymbols,
    ) -> Self {
        let (label_set, is_new_hour) =
            sender.dictionary.file_under(&origin.labels, bucket::of(time.start));
        if is_new_hour {
            sender.symbol_ranks.clear();
        }
        Self {
            sender,
            origin,
            symbols,
            id: random_id(),
            label_set,
            time,
            is_long: false,
            slices: Vec::new(),
            contents: Contents::default(),
            images: FxHashSet::default(),
            samples: Encoder::default(),
            spans: Vec::new(),
            receipt: Receipt::default(),
        }
    }

    /// Adds an excerpt of `snapshot`.
    pub fn add(&mut self, snapshot: &Snapshot, excerpt: &Excerpt) -> Result<(), Error> {
        let events = || excerpt.info.accounts.iter().map(|it| (it.event, snapshot.event(it.event)));
        let mut ids = Ids::new(snapshot, Event::clock_beside_waits(events()));
        for part in &excerpt.parts {
            self.add_samples(excerpt, part, &mut ids)?;
        }
        self.images.extend(ids.images.keys().map(|&image| snapshot.image(image).key.clone()));
        self.is_long |= bucket::is_long(&self.time, excerpt.resolution);
        self.contents |= ids.contents;
        self.contents |= Contents::THINNED_BY_BUDGET.only_if(excerpt.is_thinned);

        let dictionary = &mut self.sender.dictionary;
        let mut machine = snapshot.host(excerpt.info.host).clone();
        machine.name.clone_from(&self.origin.host);
        let machine = dictionary.id(&machine);
        let has_waits = events().any(|(_, event)| event.is_about_waits());
        let waits = ids.images.keys().filter(|&&it| ThreadState::is_image(snapshot.image(it)));
        let waits = Vec::from_iter(waits.copied());
        let is_wait = |image| waits.contains(&image);
        let columns =
            span::encode(excerpt, has_waits, is_wait, |event| ids.event(event, dictionary));
        self.spans.push((machine, columns));

        for more in &excerpt.details.ids {
            match self.slices.last_mut() {
                Some(last)
                    if (last.series, last.numbers.end) == (more.series, more.numbers.start) =>
                {
                    last.numbers.end = more.numbers.end;
                }
                _ => self.slices.push(more.clone()),
            }
        }
        Ok(())
    }

    fn add_samples(
        &mut self,
        excerpt: &Excerpt,
        part: &ExcerptPart,
        ids: &mut Ids,
    ) -> Result<(), Error> {
        let (host, bucket) = (id_of(self.origin.host.as_bytes()), bucket::of(self.time.start));
        let weight = part.thinning.map_or(1, |it| it.weight.clamp(1, u32::MAX.into()) as u32);
        let processes = part.table.processes().iter().map(|process| self.process_id(process));
        let processes = Vec::from_iter(processes);
        let mut stacks = FxHashMap::default();
        for detailed in &part.samples {
            let (sample, dictionary) = (detailed.sample, &mut self.sender.dictionary);
            let [stack, runtime_stack] = *stacks
                .entry((sample.stack, sample.caller))
                .or_insert_with(|| ids.stacks(sample.stack, sample.caller, part, dictionary));
            let time = span::time_of(excerpt, detailed.tick);
            let row = self.samples.u64(self.id).u64(host).u64(self.label_set).u32(bucket);
            row.u64(ids.event(sample.event, dictionary));
            ids.context(sample.context, dictionary).into_iter().for_each(|id| _ = row.u64(id));
            row.u64(detailed.process.map_or(0, |process| processes[process.index()]));
            row.u64(ids.image(sample.leaf.image, dictionary)).u64(sample.leaf.offset);
            row.u64(stack)
                .u64(runtime_stack)
                .i64(time.start)
                .i64(time.end.saturating_sub(time.start));
            row.u64(sample.count).u64(sample.period).u32(weight);
            self.receipt.rows += 1;
            self.receipt.samples = self.receipt.samples.saturating_add(sample.count);
            if self.samples.0.len() + dictionary.rows.0.len() >= BUFFER_BYTES {
                self.send_rows()?;
            }
        }
        Ok(())
    }

    fn process_id(&mut self, process: &Process) -> u64 {
        let mut told = process.clone();
        if !self.origin.has_command_lines {
            self.contents |= Contents::WITHHELD_ARGUMENTS.only_if(!told.command_line.is_empty());
            told.command_line.clear();
        }
        self.sender.dictionary.id(&told)
    }

    fn send_rows(&mut self) -> Result<(), Error> {
        let Sender { fleet, dictionary, .. } = self.sender;
        fleet.server.insert(ENTRIES.name, &mut dictionary.rows)?;
        fleet.server.insert(SAMPLES.name, &mut self.samples)
    }

    /// Makes it count, in place of any with the same slices that were shipped up to `supersedes`.
    pub fn commit(mut self, supersedes: Option<Time>) -> Result<Receipt, Error> {
        self.send_rows()?;
        let unchecked = self.images.drain().filter(|it| !self.sender.symbol_ranks.contains_key(it));
        let unchecked = unchecked.collect();
        self.receipt.damaged_symbols = self.sender.send_symbols(self.symbols, unchecked)?;

        let bucket = bucket::of(self.time.start);
        let shipped = supersedes.map_or(0, |time| time.saturating_add(1)).max(time_of_day());
        let slices =
            self.slices.iter().flat_map(|it| [it.series, it.numbers.start, it.numbers.end]);
        let (slices, mut rows) = (Vec::from_iter(slices), Encoder::default());
        for (machine, columns) in &self.spans {
            rows.u64(self.id)
                .u64(id_of(self.origin.host.as_bytes()))
                .u64(self.label_set)
                .u64(*machine);
            rows.u32(bucket).u8(self.is_long).i64(shipped).array(&slices).u8(self.contents.0);
            rows.0.extend(&columns.0);
        }
        self.sender.fleet.server.insert(SPANS.name, &mut rows)?;
        Ok(self.receipt)
    }
}

/// The dictionary's IDs for those of one excerpt.
struct Ids<'a> {
    snapshot: &'a Snapshot,
    clock_beside_waits: Option<EventId>,
    events: FxHashMap<EventId, u64>,
    images: FxHashMap<ImageId, u64>,
    contexts: FxHashMap<ContextId, [u64; 5]>,
    contents: Contents,
}

impl<'a> Ids<'a> {
    fn new(snapshot: &'a Snapshot, clock_beside_waits: Option<EventId>) -> Self {
        let (events, images, contexts, contents) = Default::default();
        Self { snapshot, clock_beside_waits, events, images, contexts, contents }
    }

    fn event(&mut self, id: EventId, dictionary: &mut Dictionary) -> u64 {
        *self.events.entry(id).or_insert_with(|| {
            dictionary.id(&ShippedEvent {
                event: self.snapshot.event(id).clone(),
                unit: self.snapshot.unit(id),
                is_clock_beside_waits: self.clock_beside_waits == Some(id),
            })
        })
    }

    fn image(&mut self, id: ImageId, dictionary: &mut Dictionary) -> u64 {
        *self.images.entry(id).or_insert_with(|| dictionary.id(self.snapshot.image(id)))
    }

    /// The columns from `application` to `cpu`.
    fn context(&mut self, id: ContextId, dictionary: &mut Dictionary) -> [u64; 5] {
        *self.contexts.entry(id).or_insert_with(|| {
            let context = self.snapshot.context(id);
            let Context { separate_libraries, separate_kernel, thread, cpu, .. } = *context;
            self.contents |=
                Contents::SEPARATED_IMAGES.only_if(separate_libraries || separate_kernel);
            self.contents |= Contents::SEPARATED_THREADS.only_if(thread.is_some() || cpu.is_some());
            let path = context.application.clone();
            [
                dictionary.id(&Application { path, separate_libraries, separate_kernel }),
                dictionary.id(&context.command),
                dictionary.id(&context.cgroup),
                thread.map_or(0, |(pid, tid)| {
                    (u64::from(pid) << 32 | u64::from(tid)).wrapping_add(1)
                }),
                cpu.map_or(0, |cpu| u64::from(cpu) + 1),
            ]
        })
    }

    /// That of all callers, and that of the runtimes' among them, of which far fewer differ.
    fn stacks(
        &mut self,
        stack: Stack,
        innermost: Option<CallId>,
        part: &ExcerptPart,
        dictionary: &mut Dictionary,
    ) -> [u64; 2] {
        if stack == Stack::NotRecorded && innermost.is_none() {
            return [0; 2];
        }
        let calls = part.table.calls();
        let outwards = Vec::from_iter(successors(innermost, |call| calls[call.index()].caller));
        let (mut all, mut of_runtimes) = (Vec::new(), Vec::new());
        for frame in outwards.into_iter().rev().map(|call| calls[call.index()].frame) {
            let place = (self.image(frame.image, dictionary), frame.offset);
            all.push(place);
            if let Some(named) = part.table.source_frame(frame) {
                dictionary.id(named);
                of_runtimes.push(place);
                self.contents |= Contents::SOURCE_FRAMES;
            }
        }
        [all, of_runtimes].map(|frames| dictionary.id(&Callers { stack, frames }))
    }
}
