//! The tables that all profiles of a message share. They hold only what is used, and that once.

use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use libstore::Stack;
use rustc_hash::FxBuildHasher;

use super::attributes::{self, Attributes};
use super::proto;
use crate::escape::printable;
use crate::format::code::{ActiveFunction, active_functions};
use crate::model::{Calls, ImageId, LocationId, Profile, Sample};
use crate::view::TRUNCATED;

/// Numbers its entries as they are first used, after the empty one.
struct Table<Entry>(IndexSet<Entry, FxBuildHasher>);

impl<Entry: Default + Eq + Hash> Default for Table<Entry> {
    fn default() -> Self {
        Self(IndexSet::from_iter([Entry::default()]))
    }
}

impl<Entry: Eq + Hash> Table<Entry> {
    fn index(&mut self, entry: Entry) -> i32 {
        self.0.insert_full(entry).0 as i32
    }

    fn finish(self) -> Vec<Entry> {
        self.0.into_iter().collect()
    }
}

#[derive(Default)]
pub(super) struct Dictionary {
    strings: Table<String>,
    attributes: Table<proto::KeyValueAndUnit>,
    functions: Table<proto::Function>,
    locations: Table<proto::Location>,
    /// Each with the end of its highest address so far.
    images: IndexMap<ImageId, u64>,
    /// The index of each of the profile's locations, or 0.
    known_locations: Vec<i32>,
    /// That of the mark of stacks that were cut short, or 0.
    truncated: i32,
}

impl Dictionary {
    pub(super) fn new(profile: &Profile) -> Self {
        Self { known_locations: vec![0; profile.locations.len()], ..Self::default() }
    }

    pub(super) fn value_type(&mut self, name: &str, unit: &str) -> proto::ValueType {
        proto::ValueType { type_strindex: self.string(name), unit_strindex: self.string(unit) }
    }

    pub(super) fn attributes(&mut self, attributes: Attributes) -> Vec<i32> {
        let index = |(key, value)| {
            let key_strindex = self.string(key);
            self.attributes.index(proto::KeyValueAndUnit { key_strindex, value: Some(value) })
        };
        attributes.into_iter().map(index).collect()
    }

    /// Adds the locations of a stack.
    pub(super) fn add_stack(
        &mut self,
        profile: &Profile,
        sample: &Sample,
        seen_calls: &mut [bool],
    ) {
        for location in profile.calls.unseen_stack(sample, seen_calls) {
            if self.known_locations[location.index()] == 0 {
                self.known_locations[location.index()] = self.location(profile, location);
            }
        }
        if sample.stack > Stack::Complete && self.truncated == 0 {
            self.truncated = self.label(TRUNCATED);
        }
    }

    /// Makes `stack` that of a sample which was added.
    pub(super) fn stack(&self, calls: &Calls, sample: &Sample, stack: &mut proto::Stack) {
        let indices = &mut stack.location_indices;
        indices.clear();
        indices.extend(calls.stack(sample).map(|at| self.known_locations[at.index()]));
        indices.extend((sample.stack > Stack::Complete).then_some(self.truncated));
    }

    fn string(&mut self, text: &str) -> i32 {
        let text = printable(text);
        let known = self.strings.0.get_index_of(&*text).map(|index| index as i32);
        known.unwrap_or_else(|| self.strings.index(text.into()))
    }

    /// A location that is no code.
    fn label(&mut self, name: &str) -> i32 {
        let function = proto::Function { name_strindex: self.string(name), ..Default::default() };
        let lines = vec![proto::Line { function_index: self.functions.index(function), line: 0 }];
        self.locations.index(proto::Location { lines, ..Default::default() })
    }

    fn location(&mut self, profile: &Profile, id: LocationId) -> i32 {
        let (image, address) = (profile.function_at(id).image, profile[id].offset.0);
        let is_machine_code = profile[image].runtime.is_none();
        let location = proto::Location {
            mapping_index: if is_machine_code { self.mapping(image, address) } else { 0 },
            address,
            lines: active_functions(profile, id).iter().map(|it| self.line(it)).collect(),
            attribute_indices: self.attributes(attributes::of_location(&profile[image])),
        };
        self.locations.index(location)
    }

    fn line(&mut self, active: &ActiveFunction) -> proto::Line {
        let function = proto::Function {
            name_strindex: self.string(&active.name),
            system_name_strindex: self.string(active.symbol.unwrap_or_default()),
            filename_strindex: self.string(active.file.unwrap_or_default()),
            start_line: active.start_line.unwrap_or(0).into(),
        };
        let line = active.line.unwrap_or(0).into();
        proto::Line { function_index: self.functions.index(function), line }
    }

    /// That of `image`, which grows to hold `address`.
    fn mapping(&mut self, image: ImageId, address: u64) -> i32 {
        let entry = self.images.entry(image);
        let (index, limit) = (entry.index(), entry.or_default());
        *limit = address.saturating_add(1).max(*limit);
        index as i32 + 1
    }

    pub(super) fn finish(mut self, profile: &Profile) -> proto::ProfilesDictionary {
        let mut mapping_table = vec![proto::Mapping::default()];
        for (image, memory_limit) in std::mem::take(&mut self.images) {
            mapping_table.push(proto::Mapping {
                memory_limit,
                filename_strindex: self.string(&profile[image].path),
                attribute_indices: self.attributes(attributes::of_mapping(&profile[image])),
            });
        }
        proto::ProfilesDictionary {
            mapping_table,
            location_table: self.locations.finish(),
            function_table: self.functions.finish(),
            link_table: vec![proto::Link {}],
            string_table: self.strings.finish(),
            attribute_table: self.attributes.finish(),
        }
    }
}
