//! speedscope's JSON: a sampled profile per event, with the stacks of `folded` in the order of time.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use indexmap::IndexSet;
use libstore::Unit;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;
use serde_json::json;

use super::code::active_functions;
use super::json_list::JsonList;
use super::measure::Measure;
use crate::escape::{printable, printable_shared};
use crate::lists::Lists;
use crate::model::{Calls, EventId, LocationId, Profile, Sample, SampleList};
use crate::parallel;
use crate::view::{Stem, marks, root};

/// speedscope recognises its files by this.
const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

#[derive(PartialEq, Eq, Hash)]
struct Frame<'p> {
    name: Arc<str>,
    file: Option<Cow<'p, str>>,
    line: Option<u32>,
}

#[derive(Serialize)]
struct JsonFrame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

/// A sample that weighs something.
#[derive(Clone, Copy)]
struct Entry {
    /// Its place among the profile's samples.
    row: u32,
    /// Its labels among [`FrameTable::stems`].
    stem: u32,
}

/// The stacks may take gigabytes, so the file is written piece by piece.
pub(crate) fn write(out: &mut dyn Write, profile: &Profile, title: &str) -> io::Result<()> {
    let mut table = FrameTable::new(profile);
    let events = Vec::from_iter(profile.sampled_events().map(|it| (it, table.add(it))));
    let exporter = format!("opreport@{}", env!("CARGO_PKG_VERSION"));
    let [schema, name, exporter] = [SCHEMA, &printable(title), &exporter].map(|text| json!(text));
    write!(
        out,
        r#"{{"$schema":{schema},"name":{name},"exporter":{exporter},"shared":{{"frames":"#
    )?;
    let frames = table.frames.iter();
    let frames = frames.map(|Frame { name, file, line }| JsonFrame {
        name,
        file: file.as_deref(),
        line: *line,
    });
    serde_json::to_writer(&mut *out, &JsonList::of(frames))?;
    write!(out, r#"}},"profiles":["#)?;
    for (position, (event, moments)) in events.into_iter().enumerate() {
        write!(out, "{}", if position > 0 { "," } else { "" })?;
        write_profile(out, &table, event, &moments)?;
    }
    writeln!(out, "]}}")
}

/// `moments` have the entries of one owner and step each.
fn write_profile(
    out: &mut dyn Write,
    table: &FrameTable,
    event: EventId,
    moments: &[Vec<Entry>],
) -> io::Result<()> {
    let profile = table.profile;
    let measure = Measure::of(&profile[event], profile.values);
    // It has no unit for counts, so the name says what they are.
    let (unit, suffix) = match measure {
        Measure::Samples => ("none", " (samples)"),
        Measure::Events if profile[event].unit() == Unit::Bytes => ("bytes", ""),
        Measure::Events => ("none", " (events)"),
        Measure::Nanoseconds => ("nanoseconds", ""),
    };
    let name = json!(format!("{}{suffix}", printable(&profile[event].name)));
    let end = measure.amount(profile[event].total);
    write!(
        out,
        r#"{{"type":"sampled","name":{name},"unit":"{unit}","startValue":0,"endValue":{end}"#
    )?;
    write!(out, r#","samples":["#)?;
    let (samples, calls) = (&profile.samples, &profile.calls);
    let writer = StackWriter {
        samples,
        calls,
        measure,
        stems: &table.stems,
        at: &table.at,
        lists: &table.lists,
    };
    let (mut all_weights, mut separator) = (Vec::new(), "");
    let size = |moment: &Vec<Entry>| moment.len();
    let jobs = parallel::batches(moments, size);
    parallel::try_in_order(
        moments.iter().map(size).sum(),
        jobs,
        |it| writer.write(it),
        |(text, weights)| {
            all_weights.extend(weights);
            out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
            out.write_all(&text[1..])
        },
    )?;
    write!(out, r#"],"weights":"#)?;
    out.write_all(&serde_json::to_vec(&all_weights)?)?;
    write!(out, "}}")
}

/// What spelling out stacks takes. Unlike a profile, threads can share it.
struct StackWriter<'a> {
    samples: &'a SampleList,
    calls: &'a Calls,
    measure: Measure,
    stems: &'a Lists,
    at: &'a [Option<u32>],
    lists: &'a Lists,
}

impl StackWriter<'_> {
    /// The distinct stacks of each moment from their roots, each after a comma, and their weights.
    fn write(&self, moments: &[Vec<Entry>]) -> (Vec<u8>, Vec<u64>) {
        let (mut text, mut weights, mut stack) = (Vec::new(), Vec::new(), Vec::new());
        for entries in moments {
            let mut stacks = Lists::default();
            for entry in entries {
                stack.clear();
                for location in self.calls.stack(&self.samples.sample(entry.row as usize)) {
                    let frames =
                        self.at[location.index()].map_or(&[][..], |it| &self.lists[it as usize]);
                    stack.extend(frames.iter().copied());
                }
                stack.extend(self.stems[entry.stem as usize].iter().copied());
                stack.reverse();
                stacks.push(&stack);
            }
            let amount =
                |entry: &Entry| self.measure.amount(self.samples.weight(entry.row as usize));
            let mut sorted =
                Vec::from_iter((0..).zip(entries).map(|(at, it)| (&stacks[at], amount(it))));
            sorted.sort_unstable();
            for same in sorted.chunk_by(|(a, _), (b, _)| a == b) {
                let (stack, _) = same[0];
                text.push(b',');
                serde_json::to_writer(&mut text, stack).expect("a vector takes any numbers");
                weights.push(same.iter().map(|&(_, amount)| amount).fold(0, u64::saturating_add));
            }
        }
        (text, weights)
    }
}

/// Numbers frames as they are first used.
struct FrameTable<'p> {
    profile: &'p Profile,
    frames: IndexSet<Frame<'p>, FxBuildHasher>,
    /// For each location that is used, which of the `lists` has its frames, innermost first.
    at: Vec<Option<u32>>,
    lists: Lists,
    /// The labels above stacks, innermost first.
    stems: Lists,
    seen_calls: Vec<bool>,
}

impl<'p> FrameTable<'p> {
    fn new(profile: &'p Profile) -> Self {
        let (frames, lists, stems) = Default::default();
        let (at, seen_calls) =
            (vec![None; profile.locations.len()], vec![false; profile.calls.len()]);
        Self { profile, frames, at, lists, stems, seen_calls }
    }

    /// Numbers the frames of an event's samples, and gives those by owner and step.
    fn add(&mut self, event: EventId) -> Vec<Vec<Entry>> {
        let profile = self.profile;
        let measure = Measure::of(&profile[event], profile.values);
        // There is one lane, in which what went on side by side would seem to take turns.
        let mut lanes: IndexSet<_, FxBuildHasher> = IndexSet::default();
        let mut stems: FxHashMap<Stem, (u32, usize)> = FxHashMap::default();
        let mut moments: FxHashMap<(usize, u32), Vec<Entry>> = FxHashMap::default();
        for (row, (sample, weight)) in profile.samples.rows_of(event).zip(profile.samples.of(event))
        {
            if measure.amount(weight) == 0 {
                continue;
            }
            self.add_stack(&sample);
            let (stem, lane) = *stems.entry(Stem::of(profile, &sample)).or_insert_with(|| {
                let lane = (root(profile, &sample), profile[sample.labels].wait);
                (self.add_stem(&sample), lanes.insert_full(lane).0)
            });
            moments.entry((lane, sample.step)).or_default().push(Entry { row: row as u32, stem });
        }
        let named =
            moments.into_iter().map(|((lane, step), entries)| ((lanes[lane], step), entries));
        BTreeMap::from_iter(named).into_values().collect()
    }

    fn add_stack(&mut self, sample: &Sample) {
        let profile = self.profile;
        for location in profile.calls.unseen_stack(sample, &mut self.seen_calls) {
            self.at[location.index()].get_or_insert_with(|| {
                let number = |frame| self.frames.insert_full(frame).0 as u32;
                self.lists
                    .push(&Vec::from_iter(frames_at(profile, location).into_iter().map(number)));
                self.lists.len() as u32 - 1
            });
        }
    }

    fn add_stem(&mut self, sample: &Sample) -> u32 {
        let labels = marks(self.profile, sample).chain([root(self.profile, sample).into()]);
        let frames =
            labels.map(|label| Frame { name: printable(&label).into(), file: None, line: None });
        self.stems.push(&Vec::from_iter(frames.map(|it| self.frames.insert_full(it).0 as u32)));
        self.stems.len() as u32 - 1
    }
}

/// speedscope sums by frame, so those of machine code have their binary for a file, and no line.
fn frames_at(profile: &Profile, location: LocationId) -> Vec<Frame<'_>> {
    let image = &profile[profile.function_at(location).image];
    let frames = active_functions(profile, location).into_iter().map(|function| {
        let (name, file, line) = match image.runtime {
            Some(_) => {
                let line = function.line.or(function.start_line);
                (profile.frame_name_at(location), function.file, line)
            }
            None => (function.name, Some(&*image.path), None),
        };
        Frame { name: printable_shared(name), file: file.map(printable), line }
    });
    frames.collect()
}
