//! OpenTelemetry's profiles: a resource per process, with a profile per event.

mod attributes;
mod dictionary;
pub(crate) mod proto;
mod stack_table;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use indexmap::IndexMap;
use libfleet::write::Origin;
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::figures::unit_name;
use super::measure::Measure;
use crate::model::{EventId, Labels, LabelsId, Profile};
use crate::parallel;
use crate::select::Timing;
use dictionary::Dictionary;
use stack_table::{EncodedStacks, StackTable};

/// The index of a stack, the labels that give its attributes, and a value. Several may be alike.
type Samples = Vec<(i32, LabelsId, u64)>;

/// The samples of one process in one cgroup.
struct Resource<'p> {
    labels: &'p Labels,
    events: BTreeMap<EventId, Samples>,
}

/// Writes what a file holds or, with the `origin` that its host gives it, what a receiver is sent.
/// Messages that follow each other read as one, so each resource goes out by itself.
pub(crate) fn write(
    out: &mut dyn Write,
    profile: &Profile,
    origin: Option<&Origin>,
) -> io::Result<()> {
    let notes = Vec::from_iter(profile.note_on_idle().into_iter().chain(profile.notes()));
    let (dictionary, attributes) = (Dictionary::new(profile), vec![None; profile.labels.len()]);
    let mut builder = MessageBuilder { profile, origin, notes, dictionary, attributes };
    let rows = builder.rows();
    builder.number_samples(&rows);
    let (resources, stacks) = builder.resources(&rows);
    for resource in resources {
        let resource_profiles = vec![builder.resource_profiles(resource)];
        out.write_all(&proto::ProfilesData { resource_profiles }.encode_to_vec())?;
    }
    stacks.write_dictionary(out, &builder.dictionary.finish(profile))
}

struct MessageBuilder<'p> {
    profile: &'p Profile,
    origin: Option<&'p Origin>,
    notes: Vec<String>,
    dictionary: Dictionary,
    /// For each of the profile's labels that is used, the indices of its samples' attributes.
    attributes: Vec<Option<Vec<i32>>>,
}

impl<'p> MessageBuilder<'p> {
    fn amount(&self, row: usize) -> u64 {
        let Profile { samples, values, .. } = self.profile;
        Measure::of(&self.profile[samples.sample(row).event], *values).amount(samples.weight(row))
    }

    /// The rows of the profile's samples that weigh something.
    fn rows(&self) -> Vec<usize> {
        (0..self.profile.samples.len()).filter(|&row| self.amount(row) > 0).collect()
    }

    /// Puts their attributes and locations in the dictionary.
    fn number_samples(&mut self, rows: &[usize]) {
        let (profile, dictionary) = (self.profile, &mut self.dictionary);
        let mut seen_calls = vec![false; profile.calls.len()];
        for sample in rows.iter().map(|&row| profile.samples.sample(row)) {
            self.attributes[sample.labels.index()].get_or_insert_with(|| {
                dictionary.attributes(attributes::of_sample(&profile[sample.labels]))
            });
            dictionary.add_stack(profile, &sample, &mut seen_calls);
        }
    }

    fn resources(&self, rows: &[usize]) -> (Vec<Resource<'p>>, StackTable) {
        let (profile, dictionary) = (self.profile, &self.dictionary);
        let (samples, calls) = (&profile.samples, &profile.calls);
        let encode = |part: Range<usize>| {
            let (mut stacks, mut stack) = (EncodedStacks::default(), proto::Stack::default());
            for &row in &rows[part.clone()] {
                dictionary.stack(calls, &samples.sample(row), &mut stack);
                stacks.push(&stack);
            }
            (&rows[part], stacks)
        };
        let (mut table, mut resources) =
            (StackTable::new(), IndexMap::<_, _, FxBuildHasher>::default());
        let mut resource_of = vec![None; profile.labels.len()];
        parallel::in_order(rows.len(), parallel::parts(0..rows.len()), encode, |(rows, stacks)| {
            for (&row, stack) in rows.iter().zip(table.indices(&stacks)) {
                let sample = samples.sample(row);
                let resource = *resource_of[sample.labels.index()].get_or_insert_with(|| {
                    let labels @ Labels { host, process, cgroup, .. } = &profile[sample.labels];
                    let entry = resources.entry((host, process, cgroup));
                    let index = entry.index();
                    entry.or_insert(Resource { labels, events: BTreeMap::new() });
                    index
                });
                let own = resources[resource].events.entry(sample.event).or_default();
                own.push((stack, sample.labels, self.amount(row)));
            }
        });
        (resources.into_values().collect(), table)
    }

    fn resource_profiles(&mut self, resource: Resource) -> proto::ResourceProfiles {
        let attributes =
            attributes::of_resource(self.profile, resource.labels, self.origin).into_iter();
        let attributes = attributes.map(|(key, value)| proto::KeyValue { key, value: Some(value) });
        let scope = proto::InstrumentationScope {
            name: "oprofile-rs".into(),
            version: env!("CARGO_PKG_VERSION").into(),
        };
        let profiles = resource.events.into_iter();
        let profiles =
            profiles.map(|(event, samples)| self.event_profile(event, samples)).collect();
        proto::ResourceProfiles {
            resource: Some(proto::Resource { attributes: attributes.collect() }),
            scope_profiles: vec![proto::ScopeProfiles { scope: Some(scope), profiles }],
        }
    }

    fn event_profile(&mut self, id: EventId, mut samples: Samples) -> proto::Profile {
        let (profile, event, dictionary) = (self.profile, &self.profile[id], &mut self.dictionary);
        let counted = dictionary.value_type(type_name(profile, id), unit_name(event.unit()));
        let counts_samples = Measure::of(event, profile.values) == Measure::Samples;
        // A wait has a length of its own, and is not taken once in a period.
        let has_period = counts_samples || !event.stored.is_about_waits();
        let identity =
            |&(stack, labels, _): &(i32, LabelsId, u64)| (stack, &self.attributes[labels.index()]);
        samples.sort_unstable_by_key(identity);
        let samples = samples.chunk_by(|a, b| identity(a) == identity(b)).map(|alike| {
            let (stack_index, attributes) = identity(&alike[0]);
            let value = alike.iter().map(|&(.., value)| value).fold(0, u64::saturating_add);
            let attribute_indices = attributes.clone().unwrap_or_default();
            proto::Sample { stack_index, attribute_indices, values: vec![signed(value)] }
        });
        let range = profile.coverage.range().unwrap_or_default();
        proto::Profile {
            period_type: has_period.then(|| counted.clone()),
            period: if has_period { signed(event.period()) } else { 0 },
            sample_type: Some(if counts_samples {
                dictionary.value_type("samples", "count")
            } else {
                counted
            }),
            samples: samples.collect(),
            time_unix_nano: range.start.try_into().unwrap_or(0),
            duration_nano: range.end.abs_diff(range.start),
            attribute_indices: dictionary.attributes(attributes::of_profile(event, &self.notes)),
        }
    }
}

/// The name that receivers know, or else the event's. A second `cpu` would count time twice.
fn type_name(profile: &Profile, event: EventId) -> &str {
    let first_clock = profile.sampled_events().find(|&event| profile[event].is_cpu_time());
    match profile.selection.timing {
        Timing::Waits => "off_cpu",
        Timing::Wall => "wall",
        Timing::Sampled if first_clock == Some(event) => "cpu",
        Timing::Sampled => &profile[event].name,
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
