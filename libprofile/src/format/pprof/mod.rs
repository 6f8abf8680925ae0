//! pprof's gzipped protocol buffer, with a value per event, and those that Go's tools look for.

pub mod proto;
mod sample_types;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use libimage::{Identity, Layout};
use libstore::ImageKey;
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::figures::unit_name;
use crate::escape::printable;
use crate::model::{self, Profile};
use crate::parallel;
use crate::select::{WaitKind, command_line_of};
use sample_types::{SampleType, sample_types};

/// pprof's numbers are signed.
const LARGEST: u64 = i64::MAX as u64;

/// Messages that follow each other read as one. So the samples, which are nearly all of it, go out
/// in parts, between the fields before them and those after them.
pub(crate) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let (types, mut encoder) = (sample_types(profile), Encoder::new(profile));
    let mut tables = encoder.tables(&types);
    let sample_types = std::mem::take(&mut tables.sample_types);
    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&proto::Profile { sample_types, ..Default::default() }.encode_to_vec())?;
    encoder.write_samples(&mut gzip, &types)?;
    gzip.write_all(&tables.encode_to_vec())?;
    gzip.finish().map(drop)
}

/// Numbers things as they are first used. pprof's IDs start at 1.
struct Encoder<'p> {
    profile: &'p Profile,
    strings: IndexSet<String, FxBuildHasher>,
    /// The ID of each of the profile's, or 0.
    location_ids: Vec<u32>,
    /// Each of the profile's that is used.
    labels: Vec<Option<Vec<proto::Label>>>,
    images: IndexSet<model::ImageId>,
    /// The name, symbol, file and start line of each.
    functions: IndexSet<[u64; 4], FxBuildHasher>,
}

impl<'p> Encoder<'p> {
    fn new(profile: &'p Profile) -> Self {
        Self {
            profile,
            strings: IndexSet::from_iter([String::new()]),
            location_ids: vec![0; profile.locations.len()],
            labels: vec![None; profile.labels.len()],
            images: IndexSet::new(),
            functions: IndexSet::default(),
        }
    }

    fn string(&mut self, text: &str) -> u64 {
        let text = printable(text);
        let known = self.strings.get_index_of(&*text);
        known.unwrap_or_else(|| self.strings.insert_full(text.into()).0) as u64
    }

    /// All but the samples.
    fn tables(&mut self, types: &[SampleType]) -> proto::Profile {
        let profile = self.profile;
        let first = profile.sampled_events().next().map(|event| &profile[event]);
        let mut value_type =
            |name, unit| proto::ValueType { kind: self.string(name), unit: self.string(unit) };
        let sample_types: Vec<_> =
            types.iter().map(|kind| value_type(kind.name, kind.unit)).collect();
        let period_type = first.map(|event| value_type(&event.name, unit_name(event.unit())));
        let used = self.number_samples();
        self.images.extend(main_binary(profile));
        let locations: Vec<_> =
            (1..).zip(&used).map(|(id, location)| self.location(id, location)).collect();
        let mappings = self.mappings(&used, &locations);
        let comments = profile
            .notes()
            .iter()
            .flat_map(|note| note.lines())
            .map(|line| self.string(line))
            .collect();
        let functions = (1..).zip(std::mem::take(&mut self.functions)).map(
            |(id, [name, system_name, file_name, start_line])| proto::Function {
                id,
                name,
                system_name,
                file_name,
                start_line,
            },
        );
        let range = profile.coverage.range().unwrap_or_default();
        proto::Profile {
            default_sample_type: sample_types.first().map_or(0, |first| first.kind),
            sample_types,
            samples: Vec::new(),
            mappings,
            locations,
            functions: functions.collect(),
            strings: std::mem::take(&mut self.strings).into_iter().collect(),
            time_nanos: range.start,
            duration_nanos: range.end.saturating_sub(range.start),
            period_type,
            period: first.map_or(0, |event| event.period().min(LARGEST)),
            comments,
        }
    }

    /// Numbers their locations and labels. Gives those locations.
    fn number_samples(&mut self) -> Vec<&'p model::Location> {
        let profile = self.profile;
        let (mut used, mut seen_calls) = (Vec::new(), vec![false; profile.calls.len()]);
        for (sample, _) in profile.samples.iter() {
            for location in profile.calls.unseen_stack(&sample, &mut seen_calls) {
                if self.location_ids[location.index()] == 0 {
                    used.push(&profile[location]);
                    self.location_ids[location.index()] = used.len() as u32;
                }
            }
            if self.labels[sample.labels.index()].is_none() {
                self.labels[sample.labels.index()] = Some(self.labels(sample.labels));
            }
        }
        used
    }

    /// One for each stack and its labels, with the values of all events.
    fn write_samples(&self, out: &mut impl Write, types: &[SampleType]) -> io::Result<()> {
        let (samples, calls) = (&self.profile.samples, &self.profile.calls);
        let (ids, labels) = (&self.location_ids, &self.labels);
        let identity = |&row: &u32| {
            let sample = samples.sample(row as usize);
            (sample.labels, sample.location, sample.caller)
        };
        let mut rows = Vec::from_iter(0..samples.len() as u32);
        // Each event's are in order already, which this sort makes use of.
        rows.sort_by_key(identity);
        let alike = Vec::from_iter(rows.chunk_by(|a, b| identity(a) == identity(b)));
        let encode = |part: Range<usize>| {
            let (mut bytes, mut one) = (Vec::new(), proto::Profile::default());
            one.samples.push(proto::Sample::default());
            for rows in &alike[part] {
                let (first, encoded) = (samples.sample(rows[0] as usize), &mut one.samples[0]);
                encoded.clear();
                encoded.locations.extend(calls.stack(&first).map(|at| u64::from(ids[at.index()])));
                encoded.labels.extend(labels[first.labels.index()].iter().flatten().cloned());
                encoded.values.extend(types.iter().map(|kind| {
                    let rows = rows.iter().map(|&row| row as usize);
                    let own = rows.filter(|&row| samples.sample(row).event == kind.event);
                    let values = own.map(|row| kind.values.of(samples.weight(row)));
                    values.fold(0, u64::saturating_add).min(LARGEST)
                }));
                one.encode(&mut bytes).expect("a vector grows as needed");
            }
            bytes
        };
        let parts = parallel::parts(0..alike.len());
        parallel::try_in_order(alike.len(), parts, encode, |bytes| out.write_all(&bytes))
    }

    fn labels(&mut self, id: model::LabelsId) -> Vec<proto::Label> {
        let (labels, process) = (&self.profile[id], self.profile.process_of(id));
        let owner = labels.owner.filter(|_| self.profile.by == model::By::Process);
        let number = |id: Option<u32>| id.map(|id| id.to_string()).unwrap_or_default();
        let pairs = [
            ("host", self.profile[labels.host].name.clone()),
            ("comm", labels.command.clone()),
            ("cgroup", labels.cgroup.clone()),
            ("wait", labels.wait.map_or("", WaitKind::name).into()),
            ("cpu", number(labels.cpu)),
            ("tgid", number(labels.tgid)),
            ("tid", number(labels.tid)),
            ("process", owner.map(|owner| self.profile[owner].clone()).unwrap_or_default()),
            ("pid", number(process.map(|process| process.pid))),
            ("cmdline", process.map(command_line_of).unwrap_or_default()),
        ];
        let known = pairs.iter().filter(|(_, text)| !text.is_empty());
        known
            .map(|(key, text)| proto::Label { key: self.string(key), text: self.string(text) })
            .collect()
    }

    fn location(&mut self, id: u64, location: &model::Location) -> proto::Location {
        let function = &self.profile[location.function];
        let name = self.profile.frame_name(location.function);
        // Without a symbol of its own, pprof leaves a name as it is.
        let inlined = location
            .inlined
            .iter()
            .map(|inlined| (&*inlined.name, None, &inlined.line, inlined.start_line));
        let symbol = function.symbol.as_deref().filter(|symbol| **symbol != *name);
        let own = (&*name, symbol, &location.line, location.start_line);
        let lines = inlined.chain([own]).map(|(name, symbol, line, start_line)| {
            let file = line.as_ref().map(|line| &*line.file);
            let [name, symbol, file] =
                [Some(name), symbol, file].map(|text| text.map_or(0, |text| self.string(text)));
            let key = [name, symbol, file, start_line.unwrap_or(0).into()];
            proto::Line {
                function: self.functions.insert_full(key).0 as u64 + 1,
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
        used: &[&model::Location],
        encoded: &[proto::Location],
    ) -> Vec<proto::Mapping> {
        let images = std::mem::take(&mut self.images);
        let mapping = |(id, image): (u64, model::ImageId)| {
            let image = &self.profile[image];
            let build_id = match &image.stored.key {
                ImageKey::BuildId(id) => {
                    Identity::BuildId(Layout::unqualified(id).into()).to_string()
                }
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
fn main_binary(profile: &model::Profile) -> Option<model::ImageId> {
    let mut weights: BTreeMap<_, model::Weight> = BTreeMap::new();
    let outermost = profile.calls.outermost();
    for (sample, weight) in profile.samples.iter() {
        *weights.entry(profile.function_at(outermost(&sample)).image).or_default() += weight;
    }
    weights.into_iter().max_by_key(|(_, weight)| weight.scaled).map(|(image, _)| image)
}
