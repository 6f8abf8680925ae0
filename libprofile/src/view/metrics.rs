//! Derived metrics per row, from the summed periods of its samples.

use std::collections::BTreeSet;

use libop::{Input, Metric, Metrics};
use libstore::SECOND;

use super::{Column, Table, TableRow};
use crate::Error;
use crate::model::{EventId, Profile, Weight};

/// With fewer samples of equal periods, chance alone moves a count by more than a fifth.
pub(crate) const TRUSTED_SAMPLES: u64 = 25;

pub(crate) const NO_CALLS: &str = "samples cannot give CALLS; `ocount --region` counts them";

/// A metric's value in one row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measure {
    pub(crate) value: Option<f64>,
    /// Whether something that it reads has too few samples there to trust.
    pub(crate) is_rough: bool,
}

/// Metrics whose inputs have been found in a profile.
pub(crate) struct Formulas<'p> {
    profile: &'p Profile,
    metrics: &'p Metrics,
    /// The events behind each input: one for each core type.
    sources: Vec<(&'p Input, Vec<EventId>)>,
}

impl<'p> Formulas<'p> {
    pub(crate) fn bind(profile: &'p Profile, metrics: &'p Metrics) -> Result<Self, Error> {
        let mut sources = Vec::new();
        for metric in &metrics.metrics {
            for input in metric.inputs() {
                let events =
                    events_of(profile, input).map_err(|cause| metric.refuse(input, cause))?;
                sources.push((input, events));
            }
        }
        Ok(Self { profile, metrics, sources })
    }

    /// What `T` stands for, if a formula reads it.
    pub(crate) fn meaning_of_time(&self) -> Option<String> {
        let (_, clocks) = self.sources.iter().find(|(input, _)| **input == Input::Time)?;
        Some(match clocks.first() {
            Some(&clock) => format!("T is each row's CPU time, by {}", self.profile[clock].name),
            None => format!(
                "T is the {:.1} s that were recorded; sample CPU_CLOCK too for each row's own time",
                self.recorded_seconds()
            ),
        })
    }

    fn recorded_seconds(&self) -> f64 {
        self.profile.coverage.recorded as f64 / SECOND as f64
    }

    /// Gives every row its values.
    pub(crate) fn apply(&self, table: &mut Table<'p>) {
        table.metrics = &self.metrics.metrics;
        table.hides_counts = self.metrics.hide_counters && !table.metrics.is_empty();
        let measure = |row: &mut TableRow| {
            let measure = |metric| self.measure(metric, &table.columns.list, &row.weights);
            row.measures = self.metrics.metrics.iter().map(measure).collect();
        };
        for row in &mut table.rows {
            measure(row);
            row.parts.iter_mut().for_each(measure);
        }
    }

    /// Sorts by the metric that the file chose, if it did.
    pub(crate) fn sort(&self, table: &mut Table) {
        let chosen = |metric: &Metric| Some(&metric.name) == self.metrics.sort_by.as_ref();
        if let Some(index) = self.metrics.metrics.iter().position(chosen) {
            let value = |row: &TableRow| row.measures[index].value.unwrap_or(f64::NEG_INFINITY);
            table.rows.sort_by(|a, b| value(b).total_cmp(&value(a)));
        }
    }

    fn measure(&self, metric: &Metric, columns: &[Column], weights: &[Weight]) -> Measure {
        let events = |wanted: &Input| {
            let source = self.sources.iter().find(|(input, _)| *input == wanted);
            source.map_or(&[][..], |(_, events)| events)
        };
        let weight = |event: EventId| -> Weight {
            let own = columns.iter().zip(weights).filter(|(column, _)| column.event == event);
            own.map(|(_, &weight)| weight).sum()
        };
        let estimate = |input: &Input| {
            let ran = events(input).iter().filter(|&&event| !self.profile[event].never_ran());
            ran.map(|&event| weight(event).raw.period as f64 * self.profile[event].scale())
                .reduce(|a, b| a + b)
        };
        let value = metric.evaluate(|input| match input {
            Input::Time if events(input).is_empty() => Some(self.recorded_seconds()),
            Input::Time => estimate(input).map(|nanoseconds| nanoseconds / SECOND as f64),
            _ => estimate(input),
        });
        let sampled = metric.inputs().iter().map(events).filter(|events| !events.is_empty());
        let mut samples =
            sampled.map(|events| events.iter().map(|&event| weight(event)).sum::<Weight>());
        Measure {
            value,
            is_rough: value.is_some()
                && samples.any(|sum| sum.raw.effective_count().round() < TRUSTED_SAMPLES as f64),
        }
    }
}

fn events_of(profile: &Profile, input: &Input) -> Result<Vec<EventId>, String> {
    let all = || (0..profile.events.len()).map(EventId::at);
    let name = match input {
        Input::Calls => return Err(NO_CALLS.into()),
        Input::Event(name) => name,
        Input::Time => match profile.events.iter().find(|event| event.is_cpu_time()) {
            Some(clock) => &clock.stored.name,
            None => return Ok(Vec::new()),
        },
    };
    let mut events: Vec<_> =
        all().filter(|&event| profile[event].name.eq_ignore_ascii_case(name)).collect();
    if events.is_empty() {
        events.extend(all().filter(|&event| libop::same_event(name, &profile[event].stored.name)));
    }
    let list = |events: &[EventId]| {
        events.iter().map(|&event| &*profile[event].name).collect::<Vec<_>>().join(", ")
    };
    let pmus: BTreeSet<_> = events.iter().map(|&event| &profile[event].stored.pmu).collect();
    match events.len() {
        0 => Err(format!(
            "{name} is not in this profile, which has {}",
            list(&all().collect::<Vec<_>>())
        )),
        count if count > pmus.len() => Err(format!(
            "{name} could be any of {}; give event: one of these, and the other events of the formula",
            list(&events)
        )),
        _ => Ok(events),
    }
}
