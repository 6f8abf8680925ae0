//! What the IDs in one answer of the server stand for, in the terms of a store.

use std::ffi::OsString;

use indexmap::{IndexMap, IndexSet};
use libfleet::read::{Application, Callers, Column, Reporter, Scope, ShippedEvent, Sum, Sums};
use libstore::{
    CallId, CallTree, Context, ContextId, Event, EventId, Frame, Host, HostId, Image, ImageId,
    ImageKey, ImageKind, Process, Sample, SharedTable, SourceFrame, Stack, Time, Unit,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Error;
use crate::model::ProcessKey;
use crate::select::{SampleAttributes, Selection};
use crate::source::catalog::{Catalog, Origin};
use crate::source::processes::{LastSeen, ProcessNumber, Processes, separated_process};

const OF_CONTEXTS: [Column; 5] =
    [Column::Application, Column::Command, Column::Cgroup, Column::Thread, Column::Cpu];

/// The events in some time, by their IDs in the fleet. An [`EventId`] is a position among them.
pub(super) type Events = IndexMap<u64, ShippedEvent, FxBuildHasher>;

/// Where a column was not asked for, any host stands for its own, and all else is left empty.
pub(super) struct Dictionary<'a> {
    reporters: &'a [&'a Reporter],
    /// By the IDs of a name and of labels, either of which may be 0.
    host_ids: FxHashMap<(u64, u64), HostId>,
    events: &'a Events,
    image_ids: IndexSet<u64, FxBuildHasher>,
    pub(super) images: Vec<Image>,
    pub(super) contexts: IndexMap<[u64; 5], Context, FxBuildHasher>,
    processes: FxHashMap<u64, Process>,
    stacks: FxHashMap<u64, (Stack, Option<CallId>)>,
    pub(super) table: SharedTable,
}

impl<'a> Dictionary<'a> {
    /// Fetches all that `sums` refer to. Of `reporters` that could stand for a host, the first does.
    pub(super) fn load(
        (tables, scope): (&libfleet::Fleet, &Scope),
        reporters: &'a [&'a Reporter],
        events: &'a Events,
        sums: &Sums,
    ) -> Result<Self, Error> {
        let mut host_ids = FxHashMap::default();
        for (id, &&Reporter { host_id, label_set, .. }) in (0..).map(HostId).zip(reporters) {
            for key in [(host_id, label_set), (host_id, 0), (0, label_set), (0, 0)] {
                host_ids.entry(key).or_insert(id);
            }
        }
        let mut image_ids = IndexSet::from_iter(sums.iter().map(|sum| sum.get(Column::Image)));
        let (mut calls, mut stacks) = (CallTree::default(), FxHashMap::default());
        let stack_ids = sums.column(Column::Stack).chain(sums.column(Column::RuntimeStack));
        let mut previous: Vec<((u64, u64), CallId)> = Vec::new();
        tables.visit_entries(scope, stack_ids, |id, Callers { stack, frames, .. }| {
            // Most frames are those of the stack before, and need no search.
            let shared = previous.iter().zip(&frames).take_while(|((it, _), frame)| it == *frame);
            previous.truncate(shared.count());
            for &(image, offset) in &frames[previous.len()..] {
                let frame = Frame { image: ImageId(image_ids.insert_full(image).0 as u32), offset };
                let caller = previous.last().map(|&(_, call)| call);
                previous.push(((image, offset), calls.call(caller, frame)));
            }
            stacks.insert(id, (stack, previous.last().map(|&(_, call)| call)));
        })?;
        let mut images = tables.entries::<Image>(scope, image_ids.iter().copied())?;
        let images =
            Vec::from_iter(image_ids.iter().map(|id| images.remove(id).unwrap_or_else(any_image)));
        let table = table_of((tables, scope), calls, &images)?;
        let contexts = contexts_of((tables, scope), sums)?;
        let processes = tables.entries(scope, sums.column(Column::Process))?;
        Ok(Self {
            reporters,
            host_ids,
            events,
            image_ids,
            images,
            contexts,
            processes,
            stacks,
            table,
        })
    }

    /// A sum as a store would hold it, and its origin. `None` if its host or its event is unknown.
    pub(super) fn sample(&self, sum: Sum) -> Option<(Origin, Sample)> {
        let host = *self.host_ids.get(&(sum.get(Column::Host), sum.get(Column::LabelSet)))?;
        let image = ImageId(self.image_ids.get_index_of(&sum.get(Column::Image))? as u32);
        let context =
            ContextId(self.contexts.get_index_of(&OF_CONTEXTS.map(|it| sum.get(it)))? as u32);
        let event = EventId(self.events.get_index_of(&sum.get(Column::Event))? as u32);
        let callers = self.stacks.get(&sum.get(Column::Stack).max(sum.get(Column::RuntimeStack)));
        let (stack, caller) = callers.copied().unwrap_or((Stack::NotRecorded, None));
        let (leaf, (count, period, ..)) =
            (Frame { image, offset: sum.get(Column::Place) }, sum.figures());
        Some((
            (host, image, context),
            Sample { event, context, stack, leaf, caller, count, period },
        ))
    }

    /// The processes of `sums`, each described once.
    pub(super) fn processes(
        &self,
        sums: &Sums,
        selection: &Selection,
    ) -> (Processes, ProcessNumbers) {
        let mut sightings = IndexMap::<_, Time, FxBuildHasher>::default();
        for sum in sums.iter() {
            let Some((origin, _)) = self.sample(sum) else { continue };
            let latest = sightings.entry(Sighting::of(sum, origin)).or_insert(Time::MIN);
            *latest = sum.get(Column::Latest).cast_signed().max(*latest);
        }
        let (mut last_seen, mut keys) = (LastSeen::default(), Vec::new());
        for (sighting, time) in sightings {
            let Some((key, process)) = self.describe(sighting) else { continue };
            let latest = last_seen.entry((key.clone(), process)).or_insert(time);
            *latest = time.max(*latest);
            keys.push((sighting, key));
        }
        let processes = Processes::of(last_seen, selection);
        let numbers = keys.iter().filter_map(|(it, key)| Some((*it, processes.number_of(key)?)));
        let numbers = ProcessNumbers(numbers.collect());
        (processes, numbers)
    }

    fn describe(&self, sighting: Sighting) -> Option<(ProcessKey, Process)> {
        let (host, process) = match sighting {
            Sighting::Recorded(host, id) => (host, self.processes.get(&id)?.clone()),
            Sighting::InContext(host, context) => (host, separated_process(self.context(context))?),
        };
        Some((ProcessKey::of(self.host(host), &process), process))
    }
}

/// How some samples tell of their process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sighting {
    Recorded(HostId, u64),
    InContext(HostId, ContextId),
}

impl Sighting {
    fn of(sum: Sum, (host, _, context): Origin) -> Self {
        match sum.get(Column::Process) {
            0 => Self::InContext(host, context),
            id => Self::Recorded(host, id),
        }
    }
}

/// Finds the process of a sum among the [`Processes`] that it came with.
#[derive(Default)]
pub(super) struct ProcessNumbers(FxHashMap<Sighting, ProcessNumber>);

impl ProcessNumbers {
    pub(super) fn of(&self, sum: Sum, origin: Origin) -> Option<ProcessNumber> {
        self.0.get(&Sighting::of(sum, origin)).copied()
    }
}

fn any_image() -> Image {
    const LABEL: &str = "(any binary)";
    let key = ImageKey::of_circumstances(LABEL.as_bytes());
    Image { key, kind: ImageKind::Anonymous, paths: vec![LABEL.into()] }
}

fn table_of(
    (tables, scope): (&libfleet::Fleet, &Scope),
    calls: CallTree,
    images: &[Image],
) -> Result<SharedTable, Error> {
    let (calls, key) = (calls.into_calls(), SourceFrame::image().key);
    let of_runtimes = (0..).map(ImageId).zip(images).filter(|(_, image)| image.key == key);
    let source_images = Vec::from_iter(of_runtimes.map(|(id, _)| id));
    let frames = calls.iter().map(|call| call.frame).filter(|it| source_images.contains(&it.image));
    let frames = tables.entries(scope, frames.map(|frame| frame.offset))?;
    Ok(SharedTable::new(calls, &source_images, frames.into_values().collect()))
}

fn contexts_of(
    (tables, scope): (&libfleet::Fleet, &Scope),
    sums: &Sums,
) -> Result<IndexMap<[u64; 5], Context, FxBuildHasher>, Error> {
    let applications = tables.entries::<Application>(scope, sums.column(Column::Application))?;
    let names = sums.column(Column::Command).chain(sums.column(Column::Cgroup));
    let names = tables.entries::<OsString>(scope, names)?;
    let mut contexts = IndexMap::default();
    for sum in sums.iter() {
        contexts.entry(OF_CONTEXTS.map(|column| sum.get(column))).or_insert_with(|| {
            let name = |column| names.get(&sum.get(column)).cloned().unwrap_or_default();
            let application = applications.get(&sum.get(Column::Application));
            let Application { path, separate_libraries, separate_kernel, .. } =
                application.cloned().unwrap_or_default();
            Context {
                application: path,
                command: name(Column::Command),
                cgroup: name(Column::Cgroup),
                thread: sum.thread(),
                cpu: sum.cpu(),
                separate_libraries,
                separate_kernel,
            }
        });
    }
    Ok(contexts)
}

impl Catalog for Dictionary<'_> {
    fn host(&self, HostId(index): HostId) -> &Host {
        &self.reporters[index as usize].host
    }

    fn image(&self, ImageId(index): ImageId) -> &Image {
        &self.images[index as usize]
    }

    fn context(&self, ContextId(index): ContextId) -> &Context {
        &self.contexts[index as usize]
    }

    fn event(&self, EventId(index): EventId) -> &Event {
        &self.events[index as usize].event
    }

    fn unit(&self, EventId(index): EventId) -> Unit {
        self.events[index as usize].unit
    }

    fn attributes(&self, (host, image, context): Origin) -> SampleAttributes<'_> {
        let mut attributes =
            SampleAttributes::new(self.host(host), self.image(image), self.context(context));
        attributes.labels = Some(&self.reporters[host.0 as usize].labels);
        attributes
    }
}
