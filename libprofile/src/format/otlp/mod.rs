//! OpenTelemetry's profiles: a resource per process, with a profile per event.

mod attributes;
mod dictionary;
pub(crate) mod proto;

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexMap;
use libfleet::write::Origin;
use prost::Message;
use rustc_hash::FxHashMap;

use super::figures::unit_name;
use super::measure::Measure;
use crate::model::{EventId, Labels, Profile};
use crate::select::Timing;
use dictionary::Dictionary;

/// The value of each stack with each list of attributes, both by their indices.
type Samples = BTreeMap<(i32, Vec<i32>), u64>;

/// The samples of one process in one cgroup.
struct Resource {
    attributes: Vec<(String, proto::AnyValue)>,
    events: BTreeMap<EventId, Samples>,
}

pub(crate) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    out.write_all(&message(profile, None).encode_to_vec())
}

/// What a file holds or, with the `origin` that its host gives it, what a receiver is sent.
pub(crate) fn message(profile: &Profile, origin: Option<&Origin>) -> proto::ProfilesData {
    let notes = Vec::from_iter(profile.note_on_idle().into_iter().chain(profile.notes()));
    let mut builder = MessageBuilder { profile, origin, notes, dictionary: Dictionary::default() };
    let resources = builder.resources().into_iter();
    let resource_profiles = resources.map(|resource| builder.resource_profiles(resource)).collect();
    proto::ProfilesData { resource_profiles, dictionary: Some(builder.dictionary.finish(profile)) }
}

struct MessageBuilder<'p> {
    profile: &'p Profile,
    origin: Option<&'p Origin>,
    notes: Vec<String>,
    dictionary: Dictionary,
}

impl MessageBuilder<'_> {
    fn resources(&mut self) -> Vec<Resource> {
        let (profile, dictionary) = (self.profile, &mut self.dictionary);
        let (mut resources, mut known_labels) = (IndexMap::new(), FxHashMap::default());
        for (sample, weight) in &profile.samples {
            let amount = Measure::of(&profile[sample.event], profile.values).amount(*weight);
            if amount == 0 {
                continue;
            }
            let labels @ Labels { host, process, cgroup, .. } = &profile[sample.labels];
            let resource = resources.entry((host, process, cgroup)).or_insert_with(|| Resource {
                attributes: attributes::of_resource(profile, labels, self.origin),
                events: BTreeMap::new(),
            });
            let attribute_indices = known_labels
                .entry(sample.labels)
                .or_insert_with(|| dictionary.attributes(attributes::of_sample(labels)));
            let identity = (dictionary.stack(profile, sample), attribute_indices.clone());
            let sum = resource.events.entry(sample.event).or_default().entry(identity).or_default();
            *sum = sum.saturating_add(amount);
        }
        resources.into_values().collect()
    }

    fn resource_profiles(&mut self, resource: Resource) -> proto::ResourceProfiles {
        let attributes = resource.attributes.into_iter();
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

    fn event_profile(&mut self, id: EventId, samples: Samples) -> proto::Profile {
        let (profile, event, dictionary) = (self.profile, &self.profile[id], &mut self.dictionary);
        let counted = dictionary.value_type(type_name(profile, id), unit_name(event.unit()));
        let counts_samples = Measure::of(event, profile.values) == Measure::Samples;
        // A wait has a length of its own, and is not taken once in a period.
        let has_period = counts_samples || !event.stored.is_about_waits();
        let samples = samples.into_iter().map(|((stack_index, attribute_indices), value)| {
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
