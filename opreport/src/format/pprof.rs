//! pprof's gzipped protocol buffer, with a value per event: its number of samples.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use libstore::ImageKey;
use prost::Message;

use crate::escape::printable;
use crate::profile::{self, Profile, notes};

/// The messages of pprof's `profile.proto`, as far as they are used. A string is an index.
mod proto {
    macro_rules! messages {
        ($($name:ident { $($(#[$about:meta])* $field:ident: $kind:ty,)* })*) => {$(
            #[derive(Clone, PartialEq, prost::Message)]
            pub(super) struct $name { $($(#[$about])* pub(super) $field: $kind,)* }
        )*};
    }

    messages! {
        Profile {
            #[prost(message, repeated, tag = 1)] sample_types: Vec<ValueType>,
            #[prost(message, repeated, tag = 2)] samples: Vec<Sample>,
            #[prost(message, repeated, tag = 3)] mappings: Vec<Mapping>,
            #[prost(message, repeated, tag = 4)] locations: Vec<Location>,
            #[prost(message, repeated, tag = 5)] functions: Vec<Function>,
            #[prost(string, repeated, tag = 6)] strings: Vec<String>,
            #[prost(int64, tag = 9)] time_nanos: i64,
            #[prost(int64, tag = 10)] duration_nanos: i64,
            #[prost(message, optional, tag = 11)] period_type: Option<ValueType>,
            #[prost(uint64, tag = 12)] period: u64,
            #[prost(uint64, repeated, tag = 13)] comments: Vec<u64>,
            #[prost(uint64, tag = 14)] default_sample_type: u64,
        }
        ValueType {
            #[prost(uint64, tag = 1)] kind: u64,
            #[prost(uint64, tag = 2)] unit: u64,
        }
        Sample {
            #[prost(uint64, repeated, tag = 1)] locations: Vec<u64>,
            #[prost(uint64, repeated, tag = 2)] values: Vec<u64>,
            #[prost(message, repeated, tag = 3)] labels: Vec<Label>,
        }
        Label {
            #[prost(uint64, tag = 1)] key: u64,
            #[prost(uint64, tag = 2)] text: u64,
        }
        Mapping {
            #[prost(uint64, tag = 1)] id: u64,
            #[prost(uint64, tag = 2)] memory_start: u64,
            #[prost(uint64, tag = 3)] memory_limit: u64,
            #[prost(uint64, tag = 4)] file_offset: u64,
            #[prost(uint64, tag = 5)] file_name: u64,
            #[prost(uint64, tag = 6)] build_id: u64,
            #[prost(bool, tag = 7)] has_functions: bool,
            #[prost(bool, tag = 8)] has_file_names: bool,
            #[prost(bool, tag = 9)] has_line_numbers: bool,
            #[prost(bool, tag = 10)] has_inline_frames: bool,
        }
        Location {
            #[prost(uint64, tag = 1)] id: u64,
            #[prost(uint64, tag = 2)] mapping: u64,
            #[prost(uint64, tag = 3)] address: u64,
            #[prost(message, repeated, tag = 4)] lines: Vec<Line>,
        }
        Line {
            #[prost(uint64, tag = 1)] function: u64,
            #[prost(uint64, tag = 2)] line: u64,
        }
        Function {
            #[prost(uint64, tag = 1)] id: u64,
            #[prost(uint64, tag = 2)] name: u64,
            #[prost(uint64, tag = 3)] system_name: u64,
            #[prost(uint64, tag = 4)] file_name: u64,
        }
    }
}

pub(crate) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&Encoder::new(profile).finish().encode_to_vec())?;
    gzip.finish().map(drop)
}

/// Numbers things as they are first used. pprof's IDs start at 1.
struct Encoder<'p> {
    profile: &'p Profile,
    strings: IndexSet<String>,
    locations: IndexSet<profile::LocationId>,
    images: IndexSet<profile::ImageId>,
    /// The name, symbol and file of each.
    functions: IndexSet<[u64; 3]>,
}

impl<'p> Encoder<'p> {
    fn new(profile: &'p Profile) -> Self {
        let (locations, images, functions) = Default::default();
        Self { profile, strings: IndexSet::from([String::new()]), locations, images, functions }
    }

    fn string(&mut self, text: &str) -> u64 {
        self.strings.insert_full(printable(text).into()).0 as u64
    }

    fn finish(mut self) -> proto::Profile {
        let profile = self.profile;
        let events: Vec<_> = profile.sampled_events().map(|event| &profile[event]).collect();
        let mut kind = |event: &profile::Event, unit| proto::ValueType {
            kind: self.string(&event.name),
            unit: self.string(unit),
        };
        let sample_types: Vec<_> = events.iter().map(|event| kind(event, "count")).collect();
        let period_type = events
            .first()
            .map(|event| kind(event, if event.stored.clock { "nanoseconds" } else { "count" }));
        let samples = self.samples();
        let used: Vec<_> = self.locations.iter().map(|&id| &profile[id]).collect();
        self.images.extend(main_binary(profile));
        let locations: Vec<_> =
            (1..).zip(&used).map(|(id, location)| self.location(id, location)).collect();
        let mappings = self.mappings(&used, &locations);
        let comments = notes(profile)
            .iter()
            .flat_map(|note| note.lines())
            .map(|line| self.string(line))
            .collect();
        let functions = (1..).zip(self.functions).map(|(id, [name, system_name, file_name])| {
            proto::Function { id, name, system_name, file_name }
        });
        let range = profile.coverage.range().unwrap_or_default();
        proto::Profile {
            default_sample_type: sample_types.first().map_or(0, |first| first.kind),
            sample_types,
            samples,
            mappings,
            locations,
            functions: functions.collect(),
            strings: self.strings.into_iter().collect(),
            time_nanos: range.start,
            duration_nanos: range.end.saturating_sub(range.start),
            period_type,
            period: events.first().map_or(0, |event| event.period()),
            comments,
        }
    }

    fn samples(&mut self) -> Vec<proto::Sample> {
        let profile = self.profile;
        let events: Vec<_> = profile.sampled_events().collect();
        let mut samples = BTreeMap::new();
        for (sample, weight) in &profile.samples {
            let entry =
                samples.entry((sample.task, sample.location, sample.caller)).or_insert_with(|| {
                    let stack =
                        profile.stack(sample).map(|at| self.locations.insert_full(at).0 as u64 + 1);
                    proto::Sample {
                        locations: stack.collect(),
                        values: vec![0; events.len()],
                        labels: self.labels(&profile[sample.task]),
                    }
                });
            let value = &mut entry.values[events.partition_point(|&event| event < sample.event)];
            *value = value.saturating_add(weight.count);
        }
        samples.into_values().collect()
    }

    fn labels(&mut self, task: &profile::Task) -> Vec<proto::Label> {
        let number = |id: Option<u32>| id.map(|id| id.to_string()).unwrap_or_default();
        let labels = [
            ("host", self.profile[task.host].name.clone()),
            ("comm", task.command.clone()),
            ("cgroup", task.cgroup.clone()),
            ("cpu", number(task.cpu)),
            ("tgid", number(task.process)),
            ("tid", number(task.thread)),
        ];
        let known = labels.iter().filter(|(_, text)| !text.is_empty());
        known
            .map(|(key, text)| proto::Label { key: self.string(key), text: self.string(text) })
            .collect()
    }

    fn location(&mut self, id: u64, location: &profile::Location) -> proto::Location {
        let function = &self.profile[location.function];
        let name = self.profile.frame_name(location.function);
        // Without a symbol of its own, pprof leaves a name as it is.
        let inlined = location.inlined.iter().map(|inlined| (&inlined.name, None, &inlined.line));
        let symbol = function.symbol.as_ref().filter(|symbol| **symbol != name);
        let lines = inlined.chain([(&name, symbol, &location.line)]).map(|(name, symbol, line)| {
            let file = line.as_ref().map(|line| &line.file);
            let strings =
                [Some(name), symbol, file].map(|text| text.map_or(0, |text| self.string(text)));
            proto::Line {
                function: self.functions.insert_full(strings).0 as u64 + 1,
                line: line.as_ref().map_or(0, |line| line.number.into()),
            }
        });
        let lines = lines.collect();
        let mapping = self.images.insert_full(function.image).0 as u64 + 1;
        proto::Location { id, mapping, address: location.address.0, lines }
    }

    /// Each image is mapped where it was linked, from its lowest used address to its highest.
    fn mappings(
        &mut self,
        used: &[&profile::Location],
        encoded: &[proto::Location],
    ) -> Vec<proto::Mapping> {
        let images = std::mem::take(&mut self.images);
        let mapping = |(id, image): (u64, profile::ImageId)| {
            let image = &self.profile[image];
            let build_id = match &image.stored.key {
                ImageKey::BuildId(id) => id.iter().map(|byte| format!("{byte:02x}")).collect(),
                _ => String::new(),
            };
            proto::Mapping {
                id,
                memory_start: u64::MAX,
                file_name: self.string(&image.path),
                build_id: self.string(&build_id),
                has_functions: true,
                ..proto::Mapping::default()
            }
        };
        let mut mappings: Vec<_> = (1..).zip(images).map(mapping).collect();
        for (location, encoded) in used.iter().zip(encoded) {
            let mapping = &mut mappings[encoded.mapping as usize - 1];
            if encoded.address < mapping.memory_start {
                (mapping.memory_start, mapping.file_offset) = (encoded.address, location.offset.0);
            }
            mapping.memory_limit = mapping.memory_limit.max(encoded.address.saturating_add(1));
            mapping.has_file_names |= location.line.is_some();
            mapping.has_line_numbers |= location.line.is_some();
            mapping.has_inline_frames |= location.line.is_some();
        }
        mappings
    }
}

/// pprof names a profile after its first mapping. This is the binary in which the most stacks
/// begin, which without stacks is the busiest.
fn main_binary(profile: &profile::Profile) -> Option<profile::ImageId> {
    let mut weights: BTreeMap<_, profile::Weight> = BTreeMap::new();
    for (sample, weight) in &profile.samples {
        let outermost = profile.stack(sample).last().unwrap_or(sample.location);
        *weights.entry(profile.function_at(outermost).image).or_default() += *weight;
    }
    weights.into_iter().max_by_key(|(_, weight)| weight.count).map(|(image, _)| image)
}
