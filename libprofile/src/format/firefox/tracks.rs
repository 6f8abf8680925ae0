//! A track for each process and event. The format calls it a thread.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::samples::{Entry, SampleTable, measure};
use super::stacks::{StackIndex, Stacks};
use super::tables::Tables;
use crate::escape::printable;
use crate::format::measure::Measure;
use crate::model::{Event, EventId, Profile, Sample};
use crate::select::command_line_of;

#[derive(Serialize)]
pub(super) struct Thread {
    #[serde(flatten)]
    description: Value,
    samples: SampleTable,
}

/// A process or, where none is known or `--by` asks, what else samples are filed under.
pub(super) struct Owner {
    name: String,
    pid: Option<u32>,
    /// In samples, which can be summed over events.
    load: f64,
    events: BTreeMap<EventId, Vec<Entry>>,
}

/// Each is made when it is asked for.
pub(super) fn threads(
    profile: &Profile,
    owners: Vec<Owner>,
    blank: StackIndex,
) -> impl Iterator<Item = Thread> {
    let mut uses: FxHashMap<Option<u32>, u32> = FxHashMap::default();
    owners.into_iter().flat_map(move |owner| {
        // The viewer groups by this text, and a PID is used again after each exec.
        let pid = owner.pid.map_or("unknown".into(), |pid| pid.to_string());
        let pid = match *uses.entry(owner.pid).and_modify(|uses| *uses += 1).or_default() {
            0 => pid,
            earlier => format!("{pid}.{earlier}"),
        };
        owner.events.into_iter().enumerate().map(move |(position, (event, entries))| {
            let event = &profile[event];
            let name = format!("{}: {}", heading(profile, event), owner.name);
            let description = json!({
                "name": printable(&name),
                "processName": printable(&owner.name),
                "pid": pid,
                "tid": if position == 0 { pid.clone() } else { format!("{pid}/{position}") },
                "isMainThread": position == 0,
                "processType": "default",
                "processStartupTime": 0, "processShutdownTime": null,
                "registerTime": 0, "unregisterTime": null,
                "pausedRanges": [],
                "markers": {
                    "length": 0, "name": [], "category": [], "data": [],
                    "phase": [], "startTime": [], "endTime": [],
                },
            });
            Thread { description, samples: SampleTable::new(profile, event, entries, blank) }
        })
    })
}

/// The event and, if its samples are counted, what one stands for.
fn heading(profile: &Profile, event: &Event) -> String {
    if measure(profile, event) == Measure::Samples && event.has_periods() {
        format!("{} (period {})", event.name, event.period())
    } else {
        event.name.clone()
    }
}

/// The busiest first.
pub(super) fn owners(profile: &Profile, stacks: &mut Stacks, tables: &mut Tables) -> Vec<Owner> {
    let mut owners: BTreeMap<_, Owner> = BTreeMap::new();
    for (row, (sample, weight)) in (0..).zip(profile.samples.iter()) {
        let process = profile[sample.labels].process;
        let key = (process, process.is_none().then(|| profile.owner_of(&sample)));
        let owner = owners.entry(key).or_insert_with(|| Owner::of(profile, &sample));
        owner.load += profile[sample.event].in_samples(weight);
        let entry = Entry { step: sample.step, stack: stacks.of(&sample, tables), row };
        owner.events.entry(sample.event).or_default().push(entry);
    }
    let mut owners = Vec::from_iter(owners.into_values());
    owners.sort_by(|a, b| b.load.total_cmp(&a.load));
    owners
}

impl Owner {
    pub(super) fn tracks(&self) -> usize {
        self.events.len()
    }

    fn of(profile: &Profile, sample: &Sample) -> Self {
        let process = profile[sample.labels].process.map(|id| &*profile.processes[&id].stored);
        Self {
            name: process.map_or_else(|| profile.owner_of(sample).into(), command_line_of),
            pid: process.map(|process| process.pid),
            load: 0.0,
            events: BTreeMap::new(),
        }
    }
}
