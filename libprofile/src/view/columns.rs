//! The groups of columns: one for each event, CPU or thread that is kept apart.

use std::collections::BTreeSet;

use libstore::Sampling;

use crate::Error;
use crate::model::{EventId, Profile, Sample};

/// Keeps a table under two gigabytes when thousands of threads were separated.
const MAX_CELLS: usize = 50_000_000;

/// The samples that one group of columns counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Column {
    pub(crate) event: EventId,
    pub(crate) cpu: Option<u32>,
    pub(crate) tgid: Option<u32>,
    pub(crate) tid: Option<u32>,
}

/// What tells the groups of a text table apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Axis {
    Event,
    Cpu,
    Process,
    Thread,
}

/// The groups that have samples, in order.
#[derive(Clone, Debug)]
pub(crate) struct Columns {
    pub(crate) list: Vec<Column>,
    by_thread: bool,
}

impl Columns {
    /// A group for everything that was separated and not merged.
    pub(crate) fn of(profile: &Profile) -> Result<Self, Error> {
        Self::new(profile, true)
    }

    /// For layouts that have rows for threads.
    pub(crate) fn without_threads(profile: &Profile) -> Result<Self, Error> {
        Self::new(profile, false)
    }

    fn new(profile: &Profile, by_thread: bool) -> Result<Self, Error> {
        let mut columns = Self { list: Vec::new(), by_thread };
        // Samples are in the order of their events and labels, which decide their column.
        let (mut found, mut last) = (BTreeSet::new(), None);
        for (sample, _) in profile.samples.iter() {
            if last.replace((sample.event, sample.labels)) != Some((sample.event, sample.labels)) {
                found.insert(columns.column(profile, &sample));
            }
        }
        columns.list.extend(found);
        if columns.len().saturating_mul(profile.locations.len()) > MAX_CELLS {
            return Err(Error::Usage(format!(
                "the table would have {} groups of columns, too many for its rows; add --merge=tgid,cpu, or choose with tgid: or cpu:",
                columns.len()
            )));
        }
        Ok(columns)
    }

    fn column(&self, profile: &Profile, sample: &Sample) -> Column {
        let labels = &profile[sample.labels];
        Column {
            event: sample.event,
            cpu: labels.cpu,
            tgid: labels.tgid.filter(|_| self.by_thread),
            tid: labels.tid.filter(|_| self.by_thread),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    pub(super) fn splits_threads(&self) -> bool {
        self.by_thread
    }

    pub(crate) fn index_of(&self, profile: &Profile, sample: &Sample) -> usize {
        let wanted = self.column(profile, sample);
        self.list.partition_point(|column| *column < wanted)
    }

    /// The one thing that varies, which is all that a text table has room for.
    pub(crate) fn axis(&self, profile: &Profile) -> Result<Axis, Error> {
        // Where events share a name, that name alone would not choose between them.
        let mut events = self.list.iter().map(|column| &profile[column.event]);
        let qualified = events.find(|event| event.name != event.stored.name);
        let one_event = format!("event:{}", qualified.map_or("NAME", |event| &event.name));
        let varies = |differ: fn(&Column, &Column) -> bool| {
            self.list.windows(2).any(|pair| differ(&pair[0], &pair[1]))
        };
        let threaded = self.list.iter().any(|c| c.tid.is_some() && c.tid != c.tgid);
        let axes = [
            (varies(|a, b| a.event != b.event), Axis::Event, "event", &*one_event),
            (varies(|a, b| a.cpu != b.cpu), Axis::Cpu, "CPU", "cpu:N or --merge=cpu"),
            (
                varies(|a, b| (a.tgid, a.tid) != (b.tgid, b.tid)),
                if threaded { Axis::Thread } else { Axis::Process },
                "thread",
                "tid:N or --merge=tgid",
            ),
        ];
        match axes.into_iter().filter(|axis| axis.0).collect::<Vec<_>>()[..] {
            [] => Ok(Axis::Event),
            [(_, axis, ..)] => Ok(axis),
            [(_, _, first, fix_first), (_, _, second, fix_second), ..] => {
                Err(Error::Usage(format!(
                    "the samples differ both by {first} and by {second}, and a table has columns for \
                 one of these; add {fix_first}, or {fix_second}"
                )))
            }
        }
    }
}

impl Column {
    /// OProfile's heading for the group.
    pub(crate) fn label(self, profile: &Profile, axis: Axis) -> String {
        let number = |id: Option<u32>| id.map_or("all".into(), |id| id.to_string());
        let event = &profile[self.event];
        let name = event.name.split(':').next().filter(|_| !event.stored.name.contains(':'));
        let name = name.unwrap_or(&event.stored.name);
        match (axis, &event.stored.sampling) {
            (Axis::Event, _) if event.stored.is_about_waits() => name.into(),
            (Axis::Event, Sampling::Period(count)) => format!("{name}:{count}"),
            (Axis::Event, Sampling::Rate(rate)) => format!("{name}:{rate}hz"),
            (Axis::Event, Sampling::ReadWith(_)) => name.into(),
            (Axis::Cpu, _) => format!("cpu:{}", number(self.cpu)),
            (Axis::Process, _) => format!("tgid:{}", number(self.tgid)),
            (Axis::Thread, _) => format!("tid:{}", number(self.tid)),
        }
    }

    /// A heading that is unique however many things vary.
    pub(crate) fn full_label(self, profile: &Profile) -> String {
        let parts = [("cpu", self.cpu), ("tgid", self.tgid), ("tid", self.tid)];
        let parts = parts.into_iter().filter_map(|(tag, id)| Some(format!(" {tag}:{}", id?)));
        [profile[self.event].name.clone()].into_iter().chain(parts).collect()
    }
}
