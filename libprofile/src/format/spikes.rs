//! The spikes of a profile, and their JSON.

use std::io::{self, Write};

use libstore::{SECOND, Unit};
use serde_json::{Value, json};

use super::figures::Figures;
use super::json::{self, JsonProcess, instant};
use crate::model::{By, EventId, Profile};
use crate::view::{Growth, Spike};

/// What a search has found.
pub(crate) struct Spikes<'p> {
    /// The load over time.
    pub(crate) profile: &'p Profile,
    pub(crate) event: EventId,
    /// What their owners are.
    pub(crate) by: By,
    /// The most pronounced.
    pub(crate) list: Vec<Spike>,
    /// How many there are in all.
    pub(crate) found: usize,
}

impl Spikes<'_> {
    /// That of all their rates.
    pub(super) fn unit(&self) -> &'static str {
        match self.profile[self.event].unit() {
            Unit::Nanoseconds => Figures::of(self.profile).load_name(),
            _ => "events/s",
        }
    }

    pub(super) fn mean_rate(&self) -> f64 {
        let event = &self.profile[self.event];
        let per_nanosecond = Figures::of(self.profile).cpus(event.total);
        per_nanosecond * if event.unit() == Unit::Nanoseconds { 1.0 } else { SECOND as f64 }
    }
}

pub(crate) fn write_json(out: &mut dyn Write, spikes: &Spikes) -> io::Result<()> {
    let rates = |growth: &Growth| json!({ "rate": growth.during, "usual": growth.usual });
    let with = |mut row: Value, fields: Value| {
        fields.as_object().into_iter().flatten().for_each(|(name, it)| row[name] = it.clone());
        row
    };
    let owner = |owner: &Growth| {
        let row = with(rates(owner), json!({ "name": owner.name, "more": owner.more }));
        with(row, json!(owner.process.as_ref().map(JsonProcess::from)))
    };
    let function = |it: &Growth| with(rates(it), json!({ "symbol": it.name, "image": it.image }));
    let rows = spikes.list.iter().map(|spike| {
        let fields = json!({
            "start": instant(spike.range.start),
            "end": instant(spike.range.end),
            "owners": Value::from_iter(spike.owners.iter().map(owner)),
            "functions": Value::from_iter(spike.functions.iter().map(function)),
        });
        with(rates(&spike.all), fields)
    });
    let column = json!({
        "event": spikes.profile[spikes.event].name,
        "unit": spikes.unit(),
        "step_ns": spikes.profile.timeline.map(|timeline| timeline.step),
        "mean": spikes.mean_rate(),
        "spikes": spikes.found,
    });
    json::write(out, spikes.profile, vec![column], rows)
}
