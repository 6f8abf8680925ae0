//! The samples of a window of time, loaded once with their stacks, steps and processes.

use std::ops::Range;

use libstore::{SECOND, Time, Unit};

use super::{Layout, Recipe, Step, Strip};
use crate::Error;
use crate::model::{
    By, EventId, Grain, Merge, Narrowable, Narrowing, Profile, Query, Steps, Values,
};
use crate::select::names_event;
use crate::source::{self, Source};
use crate::view;

/// Each has a column of its own on a terminal of 80.
const STEPS: u32 = 76;

pub(super) struct Window {
    samples: Narrowable,
    /// Those that have samples.
    pub(super) events: Vec<SampledEvent>,
    /// What must be summed to leave one column.
    pub(super) separations: Vec<Merge>,
    pub(super) has_stacks: bool,
    pub(super) names_binaries: bool,
    pub(super) notes: Vec<String>,
    by: By,
    steps: Vec<Range<Time>>,
    /// The latest strip, with its event and process. Moving a range leaves it as it is.
    strip: Option<((EventId, Option<u32>), Strip)>,
}

#[derive(Clone)]
pub(super) struct SampledEvent {
    id: EventId,
    stored: libstore::Event,
    pub(super) name: String,
    pub(super) is_weighted: bool,
    pub(super) is_about_waits: bool,
    is_cpu_time: bool,
    is_time: bool,
    has_periods: bool,
}

impl SampledEvent {
    /// Whether `name` is its own, or the longer one that it has beside a namesake in a wider window.
    pub(super) fn is_called(&self, name: &str) -> bool {
        name == self.name || name.len() > self.name.len() && names_event(name, &self.stored)
    }

    /// The `wanted` values if it has them. Scaled counts would mean something else in each range,
    /// so an event at a rate has events by default.
    pub(super) fn values(&self, wanted: Option<Values>) -> Values {
        match wanted {
            _ if !self.has_periods => Values::Samples,
            Some(Values::Time) if !self.is_time => Values::Events,
            Some(wanted) => wanted,
            None if self.is_about_waits => Values::Time,
            None if self.is_weighted => Values::Events,
            None => Values::Samples,
        }
    }
}

impl Window {
    /// Refuses a window without samples, as a report would.
    pub(super) fn load(
        source: &dyn Source,
        recipe: &Recipe,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Self, Error> {
        let (steps, values) = (Some(Steps::About(STEPS)), Values::Samples);
        let query = Query { steps, values, processes: true, labels: true, ..recipe.query()? };
        let profile = source::load(source, &query, progress)?;
        profile.check().map_err(|refusal| match refusal {
            // They may say what was lost or left out.
            Error::NoSamples(why) => {
                Error::NoSamples([vec![why], profile.notes()].concat().join("\nNote: "))
            }
            other => other,
        })?;
        let events = profile.sampled_events().map(|id| SampledEvent {
            id,
            stored: profile[id].stored.clone(),
            name: profile[id].name.clone(),
            is_weighted: profile[id].is_weighted(),
            is_cpu_time: profile[id].is_cpu_time(),
            is_about_waits: profile[id].stored.is_about_waits(),
            is_time: profile[id].unit() == Unit::Nanoseconds,
            has_periods: profile[id].has_periods(),
        });
        let separations = [
            profile.labels.iter().any(|labels| labels.cpu.is_some()).then_some(Merge::Cpu),
            profile.labels.iter().any(|labels| labels.tgid.is_some()).then_some(Merge::Tgid),
        ];
        let steps = 0..profile.timeline.map_or(0, |timeline| timeline.steps);
        Ok(Self {
            events: events.collect(),
            separations: separations.into_iter().flatten().collect(),
            has_stacks: !profile.calls.is_empty(),
            names_binaries: profile.selection.names_binaries(),
            notes: notes(&profile),
            by: profile.by,
            steps: steps.map(|step| profile.time_of_steps(step..step + 1)).collect(),
            strip: None,
            samples: Narrowable::new(profile),
        })
    }

    /// The steps that hold just the samples of `range`, if there are such.
    pub(super) fn steps_of(&self, range: &Range<Time>) -> Option<Range<u32>> {
        let first = self.steps.iter().position(|step| step.start == range.start)?;
        let last = self.steps.iter().rposition(|step| step.end == range.end)?;
        Some(first as u32..last as u32 + 1)
    }

    /// Some of its samples, filed as the report of `recipe` files them.
    pub(super) fn part(
        &mut self,
        recipe: &Recipe,
        event: &SampledEvent,
        pid: Option<u32>,
        steps: Option<Range<u32>>,
    ) -> &mut Profile {
        let roots_stacks = matches!(recipe.layout, Layout::Tree(..) | Layout::Flame);
        let by = recipe.by.unwrap_or(if roots_stacks { By::Comm } else { self.by });
        let (event, grain) = (event.id, Grain::Function);
        let part = Narrowing { event, pid, steps, by, grain, keeps_steps: false };
        let profile = self.samples.narrow(&part);
        profile.values = recipe.values.unwrap_or_default();
        profile
    }

    pub(super) fn strip(&mut self, event: &SampledEvent, pid: Option<u32>) -> Strip {
        let key = (event.id, pid);
        if let Some((_, strip)) = self.strip.as_ref().filter(|(known, _)| *known == key) {
            return strip.clone();
        }
        let (by, grain) = (self.by, Grain::Image);
        let part = Narrowing { event: event.id, pid, steps: None, by, grain, keeps_steps: true };
        let steps = view::steps(self.samples.narrow(&part));
        let steps = steps.iter().zip(&self.steps).map(|(step, range)| {
            let raw = step.weights.first().copied().unwrap_or_default().raw;
            let amount = if event.has_periods { raw.period } else { raw.count };
            let per = if event.is_time && event.has_periods { 1 } else { SECOND };
            let rate =
                (step.recorded > 0).then(|| amount as f64 * per as f64 / step.recorded as f64);
            Step { range: range.clone(), rate }
        });
        let unit = match event {
            SampledEvent { has_periods: false, .. } => "samples/s",
            SampledEvent { is_about_waits: true, .. } => "threads",
            SampledEvent { is_time: true, is_cpu_time: false, .. } => "threads",
            SampledEvent { is_time: true, .. } => "CPUs",
            _ => "events/s",
        };
        // A slice without ticks may take all the time of the steps beside its own.
        let strip = Strip { unit, steps: steps.filter(|step| !step.range.is_empty()).collect() };
        self.strip.insert((key, strip)).1.clone()
    }
}

/// All that a report of `profile` would say beside its figures.
pub(super) fn notes(profile: &Profile) -> Vec<String> {
    let mut notes = Vec::from_iter(profile.note_on_range());
    notes.extend(profile.notes());
    notes.extend(profile.note_on_idle());
    notes.extend(profile.coverage.describe().into_iter().skip(1));
    notes.extend(profile.describe_missing_hosts());
    notes
}
