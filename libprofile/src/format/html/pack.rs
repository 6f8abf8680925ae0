//! The samples as the page reads them: only what is referred to, numbered anew, and in columns.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use super::fold::Contents;
use super::lines::HotLine;
use super::rows::{Place, Row, counts};
use super::samples::{FOLDED, OTHER_PROCESSES, Samples, UNKNOWN_PROCESS};
use super::sums::{Subject, Sum};
use super::text;
use super::tree::{ROOT, ancestry};

/// A number is written from its lowest five bits up. The second half of these says that more follow.
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const BITS: u32 = 5;
const MORE: u64 = 1 << BITS;

/// The bytes that a number takes.
pub(super) fn digits(number: u64) -> usize {
    (number.checked_ilog2().unwrap_or(0) / BITS + 1) as usize
}

/// Numbers as text, without the zeros at their end.
fn column(numbers: impl IntoIterator<Item = u64>) -> String {
    let (mut text, mut needed) = (String::new(), 0);
    for number in numbers {
        let mut rest = number;
        while rest >= MORE {
            text.push(DIGITS[(MORE + rest % MORE) as usize].into());
            rest /= MORE;
        }
        text.push(DIGITS[rest as usize].into());
        needed = if number > 0 { text.len() } else { needed };
    }
    text.truncate(needed);
    text
}

/// Each number less the one before it, doubled, and made odd for a negative sign.
fn differences(numbers: impl Iterator<Item = u64>) -> String {
    column(numbers.scan(0, |last: &mut u64, number| {
        let before = std::mem::replace(last, number);
        Some(2 * number.abs_diff(before) - u64::from(number < before))
    }))
}

/// How many entries each of so many steps has.
fn lengths(steps: usize, entries: impl Iterator<Item = u16>) -> String {
    let mut lengths = vec![0; steps];
    entries.for_each(|step| lengths[step as usize] += 1);
    column(lengths)
}

/// Numbers things in the order in which they are first asked for.
struct Numbering(IndexSet<u32, FxBuildHasher>);

impl Numbering {
    fn after(first: impl IntoIterator<Item = u32>) -> Self {
        Self(first.into_iter().collect())
    }

    fn of(&mut self, thing: u32) -> u64 {
        self.0.insert_full(thing).0 as u64
    }

    fn things(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|&thing| thing as usize)
    }
}

pub(super) fn pack(samples: &Samples, lines: &[HotLine], contents: &Contents) -> Value {
    let Contents { stacks, processes: by_process, sums, name_bytes } = contents;
    let mut frames = Numbering::after([ROOT, FOLDED]);
    let mut images = Numbering::after([0]);
    let mut processes = Numbering::after([UNKNOWN_PROCESS, OTHER_PROCESSES]);

    let places = number_places(samples, stacks.iter().chain(by_process.iter().flatten()).flatten());
    let (mut heights, mut node_frames) = (Vec::new(), Vec::new());
    for (place, number) in &places {
        let (node, own) = (place.node(), samples.nodes()[place.node() as usize]);
        let (parent, frame) =
            if place.is_folded() { (node, FOLDED) } else { (own.parent, own.frame) };
        heights.push(number - places[&Place::at(parent)]);
        node_frames.push(frames.of(frame));
    }

    let sides = Vec::from_iter(samples.sides.iter().enumerate().map(|(index, side)| {
        let mut pack = |rows: &[Row]| pack_rows(rows, side.steps, &places, &mut processes);
        json!({
            "stacks": pack(&stacks[index]),
            "processes": by_process.as_ref().map(|layer| pack(&layer[index])),
            "sums": sums.as_ref().map(|sums| pack_sums(&sums.sides[index], side.steps)),
        })
    }));
    let subjects = sums.iter().flat_map(|sums| &sums.subjects).map(|&subject| match subject {
        Subject::Function(frame) => ("functions", frames.of(frame)),
        Subject::Binary(image) => ("binaries", images.of(image)),
        Subject::Line(line) => ("lines", line.into()),
    });
    let subjects = Vec::from_iter(subjects);
    let lines = lines.iter().map(|line| json!([line.place, frames.of(line.frame), line.text]));
    let lines = Value::from_iter(lines);

    let name = |name: &str| text::name(name, *name_bytes);
    let frames = frames.things().map(|frame| &samples.frames[frame]);
    let frames = frames.map(|frame| json!([name(&frame.name), images.of(frame.image), frame.kind]));
    json!({
        "frames": Value::from_iter(frames),
        "images": Value::from_iter(images.things().map(|image| name(&samples.images[image]))),
        "processes": Value::from_iter(processes.things().map(|it| name(samples.processes[it]))),
        "otherProcesses": samples.processes.len() - processes.0.len(),
        "nodes": { "length": places.len(), "parents": column(heights), "frames": column(node_frames) },
        "lines": lines,
        "subjects": subjects,
        "sides": sides,
    })
}

/// The page's nodes: the places of `rows` and all above them, each after its parent.
fn number_places<'r>(
    samples: &Samples,
    rows: impl Iterator<Item = &'r Row>,
) -> BTreeMap<Place, u64> {
    let mut places = BTreeMap::from([(Place::at(ROOT), 0)]);
    for place in rows.map(|row| row.key.place) {
        for node in ancestry(samples.nodes(), place.node()) {
            if places.insert(Place::at(node), 0).is_some() {
                break;
            }
        }
        places.insert(place, 0);
    }
    places.values_mut().zip(0..).for_each(|(number, next)| *number = next);
    places
}

fn pack_rows(
    rows: &[Row],
    steps: usize,
    places: &BTreeMap<Place, u64>,
    processes: &mut Numbering,
) -> Value {
    let keys = || rows.iter().map(|row| row.key);
    json!({
        "lengths": lengths(steps, keys().map(|key| key.step)),
        "processes": differences(keys().map(|key| processes.of(key.process))),
        "nodes": differences(keys().map(|key| places[&key.place])),
        "lines": column(keys().map(|key| key.line.map_or(0, |line| u64::from(line.index()) + 1))),
        "flaws": column(keys().map(|key| u64::from(key.is_unnamed) + 2 * u64::from(key.is_cut))),
        "values": column(rows.iter().map(|row| row.value)),
        "counts": column(counts(rows)),
    })
}

fn pack_sums(sums: &BTreeMap<(u16, usize), Sum>, steps: usize) -> Value {
    json!({
        "lengths": lengths(steps, sums.keys().map(|&(step, _)| step)),
        "subjects": differences(sums.keys().map(|&(_, subject)| subject as u64)),
        "own": column(sums.values().map(|sum| sum.own)),
        "totals": column(sums.values().map(|sum| sum.total)),
    })
}
