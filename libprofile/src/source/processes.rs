//! The processes of some stores, each described once.
//!
//! Slices describe one process differently, as its arguments become known or it changes its title
//! or its user. So a first pass gathers them. A selection then takes all of a process or none, and
//! judges what its row shows.

use std::sync::Arc;

use indexmap::map::Entry;
use indexmap::{IndexMap, IndexSet};
use libstore::{
    Context, ContextId, DetailedBlock, DetailedSample, HostId, ImageId, Process, Snapshot, Time,
};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::WantedImages;
use crate::Error;
use crate::model::ProcessKey;
use crate::select::{Selection, Verdict};

/// A position among [`Processes`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ProcessNumber(usize);

/// When each description of a process had its last samples.
pub(super) type LastSeen = IndexMap<(ProcessKey, Process), Time, FxBuildHasher>;

/// Those that have samples in the selected time.
#[derive(Default)]
pub(crate) struct Processes {
    all: IndexMap<ProcessKey, (Arc<Process>, Verdict), FxBuildHasher>,
    /// Each with the position of its store: the images in which only processes that are left out
    /// have samples.
    idle_images: FxHashSet<(usize, ImageId)>,
}

/// The descriptions of processes in some slices.
struct Sightings<'a> {
    finder: ProcessFinder<'a>,
    descriptions: IndexSet<(ProcessKey, Process), FxBuildHasher>,
    /// For each of those, the time and the image of its last samples.
    latest: Vec<(Time, Option<ImageId>)>,
    /// Which of those, or an unknown process, had samples in which image.
    images: FxHashSet<(ImageId, Option<usize>)>,
}

impl<'a> Sightings<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let (descriptions, latest, images) = Default::default();
        Self { finder: ProcessFinder::new(snapshot), descriptions, latest, images }
    }

    fn add(&mut self, block: &DetailedBlock) {
        let whose = |row: &DetailedSample| (row.process, row.sample.context);
        for rows in block.samples.chunk_by(|a, b| whose(a) == whose(b)) {
            let description = self.finder.look_up(block, &rows[0], |key, process| {
                let (index, is_new) = self.descriptions.insert_full((key, process.clone()));
                self.latest.extend(is_new.then_some((Time::MIN, None)));
                Some(index)
            });
            let Some(description) = description else {
                self.images.insert((block.image, None));
                continue;
            };
            let (time, image) = &mut self.latest[description];
            let tick = rows.iter().map(|row| row.tick).fold(0, u32::max);
            let tick = block.details.ticks.range(tick, block.slice.start..block.slice.end);
            *time = tick.start.max(*time);
            if image.replace(block.image) != Some(block.image) {
                self.images.insert((block.image, Some(description)));
            }
        }
    }
}

impl Processes {
    /// Reads the images that may have selected samples.
    pub(crate) fn gather(snapshots: &[Snapshot], selection: &Selection) -> Result<Self, Error> {
        let (mut last_seen, mut ran) = (LastSeen::default(), FxHashSet::default());
        let mut is_intact = true;
        for (store, snapshot) in snapshots.iter().enumerate() {
            let admits_event = |event| selection.admits_event(snapshot.event(event));
            let wanted = WantedImages::of(snapshot, selection, admits_event);
            let take = |seen: Sightings| {
                let number = |(description, (time, _)): (_, (Time, _))| {
                    let entry = last_seen.entry(description);
                    let index = entry.index();
                    entry.and_modify(|known| *known = time.max(*known)).or_insert(time);
                    index
                };
                let numbers =
                    Vec::from_iter(seen.descriptions.into_iter().zip(seen.latest).map(number));
                let images = seen.images.into_iter();
                ran.extend(images.map(|(image, it)| ((store, image), it.map(|it| numbers[it]))));
            };
            let (wanted, empty) = (|image| wanted.contains(image), || Sightings::new(snapshot));
            is_intact &= snapshot.sum_processes(wanted, empty, Sightings::add, take)?;
        }
        let keys = Vec::from_iter(last_seen.keys().map(|(key, _)| key.clone()));
        let mut processes = Self::of(last_seen, selection);
        // Damage is counted when its image is read again.
        if is_intact {
            let mut idle = FxHashSet::from_iter(ran.iter().map(|&(image, _)| image));
            for (image, description) in ran {
                let number = description.and_then(|index| processes.number_of(&keys[index]));
                if processes.verdict(number, selection) != Verdict::LeftOut {
                    idle.remove(&image);
                }
            }
            processes.idle_images = idle;
        }
        Ok(processes)
    }

    pub(super) fn of(mut last_seen: LastSeen, selection: &Selection) -> Self {
        last_seen.sort_by_cached_key(|_, &time| time);
        let mut processes = Self::default();
        for (key, later) in last_seen.into_keys() {
            match processes.all.entry(key) {
                Entry::Occupied(known) => update(Arc::make_mut(&mut known.into_mut().0), later),
                Entry::Vacant(new) => _ = new.insert((later.into(), Verdict::LeftOut)),
            }
        }
        for (process, verdict) in processes.all.values_mut() {
            *verdict = selection.processes.judge(Some(process));
        }
        processes
    }

    /// Whether all the samples of an image are left out, in the store at this position.
    pub(super) fn leave_out(&self, store: usize, image: ImageId) -> bool {
        self.idle_images.contains(&(store, image))
    }

    /// The selection that takes the links which `selection` names, if it names any.
    pub(super) fn follow_links(
        snapshots: &[Snapshot],
        selection: &Selection,
    ) -> Result<Option<Selection>, Error> {
        if !selection.names_applications() {
            return Ok(None);
        }
        let mut contexts = Vec::new();
        for snapshot in snapshots {
            let totals = snapshot.epoch_totals().into_iter().flatten();
            let ids: FxHashSet<_> = totals.map(|total| total.context).collect();
            contexts.extend(ids.into_iter().map(|id| snapshot.context(id)));
        }
        if !selection.may_name_links(&contexts) {
            return Ok(None);
        }
        let all = Self::gather(snapshots, &selection.of_any_application())?;
        Ok(selection.through_links(all.iter()))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Process> {
        self.all.values().map(|(process, _)| &**process)
    }

    pub(super) fn number_of(&self, key: &ProcessKey) -> Option<ProcessNumber> {
        self.all.get_index_of(key).map(ProcessNumber)
    }

    pub(crate) fn describe(&self, ProcessNumber(index): ProcessNumber) -> &Arc<Process> {
        let (process, _) = &self.all[index];
        process
    }

    /// What the `selection` that they were gathered for makes of one, or of an unknown one.
    pub(crate) fn verdict(&self, number: Option<ProcessNumber>, selection: &Selection) -> Verdict {
        let Some(ProcessNumber(index)) = number else { return selection.processes.judge(None) };
        let (_, verdict) = self.all[index];
        verdict
    }
}

/// Takes what a `later` description knows.
fn update(process: &mut Process, later: Process) {
    process.set_link(later.link());
    if later.parent != 0 {
        process.parent = later.parent;
    }
    if later.uid.is_some() && (later.uid != process.uid || !later.user.is_empty()) {
        (process.uid, process.user) = (later.uid, later.user);
    }
    if !later.command.is_empty() {
        process.command = later.command;
    }
    if !later.command_line.is_empty() {
        process.command_line = later.command_line;
    }
}

/// Finds the process of one store's rows. It looks each record of a shared table up once.
pub(crate) struct ProcessFinder<'a> {
    snapshot: &'a Snapshot,
    /// The table and the host that `of_records` is about.
    table: Option<(u64, HostId)>,
    of_records: Vec<Option<usize>>,
    of_contexts: FxHashMap<(HostId, ContextId), Option<usize>>,
}

impl<'a> ProcessFinder<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, table: None, of_records: Vec::new(), of_contexts: FxHashMap::default() }
    }

    /// The process of `row`, if that is known.
    pub(crate) fn find(
        &mut self,
        block: &DetailedBlock,
        row: &DetailedSample,
        processes: &Processes,
    ) -> Option<ProcessNumber> {
        if processes.all.is_empty() {
            return None;
        }
        self.look_up(block, row, |key, _| processes.all.get_index_of(&key)).map(ProcessNumber)
    }

    fn look_up(
        &mut self,
        block: &DetailedBlock,
        row: &DetailedSample,
        number: impl FnOnce(ProcessKey, &Process) -> Option<usize>,
    ) -> Option<usize> {
        let (snapshot, host, records) = (self.snapshot, block.slice.host, block.shared.processes());
        let number =
            |process: &Process| number(ProcessKey::of(snapshot.host(host), process), process);
        let Some(record) = row.process else {
            let context = row.sample.context;
            let look_up = || number(&separated_process(snapshot.context(context))?);
            return *self.of_contexts.entry((host, context)).or_insert_with(look_up);
        };
        let table = Some((block.shared.id(), host));
        if self.table != table {
            (self.table, self.of_records) = (table, vec![None; records.len()]);
        }
        let known = &mut self.of_records[record.index()];
        *known = known.or_else(|| number(&records[record.index()]));
        *known
    }
}

/// What `--separate=thread` has left of a process in a store of format 1.
pub(super) fn separated_process(context: &Context) -> Option<Process> {
    let (pid, _) = context.thread?;
    let mut process = Process::default();
    (process.pid, process.command) = (pid, context.command.clone());
    // A kernel thread's application is the kernel's label.
    if context.application.is_absolute() {
        process.executable.clone_from(&context.application);
    }
    Some(process)
}
