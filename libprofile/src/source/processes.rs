//! The processes of some stores, each described once.
//!
//! Slices describe one process differently, as its arguments become known or it changes its title
//! or its user. So a first pass gathers them. A selection then takes all of a process or none, and
//! judges what its row shows.

use indexmap::IndexMap;
use libstore::{
    Context, ContextId, DetailedBlock, DetailedSample, HostId, Needs, Process, Snapshot, Time,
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
pub(crate) struct Processes(IndexMap<ProcessKey, (Process, Verdict), FxBuildHasher>);

impl Processes {
    /// Reads the images that may have selected samples.
    pub(crate) fn gather(snapshots: &[Snapshot], selection: &Selection) -> Result<Self, Error> {
        let mut needs = Needs::default();
        (needs.processes, needs.ticks) = (true, true);
        let mut last_seen = LastSeen::default();
        for snapshot in snapshots {
            let admits_event = |event| selection.admits_event(snapshot.event(event));
            let wanted = WantedImages::of(snapshot, selection, admits_event);
            let mut finder = ProcessFinder::new(snapshot);
            let visit = |block: &DetailedBlock| {
                for row in block.samples {
                    let description = finder.look_up(block, row, |key, process| {
                        let entry = last_seen.entry((key, process.clone()));
                        let index = entry.index();
                        entry.or_insert(Time::MIN);
                        Some(index)
                    });
                    let Some(description) = description else { continue };
                    let tick =
                        block.details.ticks.range(row.tick, block.slice.start..block.slice.end);
                    last_seen[description] = last_seen[description].max(tick.start);
                }
            };
            snapshot.scan_detailed_in_any_order(needs, |image| wanted.contains(image), visit)?;
        }
        Ok(Self::of(last_seen, selection))
    }

    pub(super) fn of(mut last_seen: LastSeen, selection: &Selection) -> Self {
        last_seen.sort_by_cached_key(|_, &time| time);
        let mut processes = Self::default();
        for (key, later) in last_seen.into_keys() {
            let (known, verdict) =
                processes.0.entry(key).or_insert((later.clone(), Verdict::LeftOut));
            update(known, later);
            *verdict = selection.processes.judge(Some(known));
        }
        processes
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
        self.0.values().map(|(process, _)| process)
    }

    pub(super) fn number_of(&self, key: &ProcessKey) -> Option<ProcessNumber> {
        self.0.get_index_of(key).map(ProcessNumber)
    }

    pub(crate) fn describe(&self, ProcessNumber(index): ProcessNumber) -> &Process {
        let (process, _) = &self.0[index];
        process
    }

    /// What the `selection` that they were gathered for makes of one, or of an unknown one.
    pub(crate) fn verdict(&self, number: Option<ProcessNumber>, selection: &Selection) -> Verdict {
        let Some(ProcessNumber(index)) = number else { return selection.processes.judge(None) };
        let (_, verdict) = self.0[index];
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
        if processes.0.is_empty() {
            return None;
        }
        self.look_up(block, row, |key, _| processes.0.get_index_of(&key)).map(ProcessNumber)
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
