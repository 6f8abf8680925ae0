//! What two profiles that are compared call by different names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use rustc_hash::FxHashMap;

use crate::model::{OwnerId, Profile};
use crate::select::command_line_of;

const LISTED_NAMES: usize = 5;
/// In ticks.
const MOMENT: f64 = 1.5;

/// Pairs the names that only one side has, from old to new: those that differ only in their
/// digits, as versions do, or else the single one that is left on each side.
pub(super) fn renamed<'p>(
    before: &BTreeSet<&'p str>,
    after: &BTreeSet<&'p str>,
) -> FxHashMap<&'p str, &'p str> {
    let mut by_stem: FxHashMap<String, [Vec<&str>; 2]> = FxHashMap::default();
    for &name in before.symmetric_difference(after) {
        let stem = name.replace(|c: char| c.is_ascii_digit() || c == '.', "");
        by_stem.entry(stem).or_default()[usize::from(after.contains(name))].push(name);
    }
    let unpaired = by_stem.values().filter(|sides| only_pair(sides).is_none());
    let rest = [0, 1].map(|side| unpaired.clone().flat_map(|sides| sides[side].clone()).collect());
    by_stem.values().chain([&rest]).filter_map(only_pair).collect()
}

/// The new names of the old profile's processes. One that the new profile lacks is taken to have
/// been restarted, if just one process on each side is left with its command line.
pub(crate) fn renamed_processes<'p>(
    old: &'p Profile,
    new: &'p Profile,
) -> BTreeMap<&'p str, &'p str> {
    // Most comparisons are not loaded by process, and need no walk over their samples.
    if old.processes.is_empty() {
        return BTreeMap::new();
    }
    let mut newcomers: FxHashMap<_, _> =
        new.processes.iter().map(|(&id, process)| (&process.key, (id, process))).collect();
    let (old_loads, new_loads) = (Loads::of(old), Loads::of(new));
    let mut names = BTreeMap::new();
    let mut by_command_line: FxHashMap<String, [Vec<&str>; 2]> = FxHashMap::default();
    for (&id, process) in &old.processes {
        let [gone, come] = by_command_line.entry(command_line_of(&process.stored)).or_default();
        let Some((same, _)) = newcomers.remove(&process.key) else {
            gone.push(&old[id]);
            continue;
        };
        names.insert(&*old[id], &*new[same]);
        if new_loads.has_only_a_moment(same, &old_loads, id) {
            gone.push(&old[id]);
        } else if old_loads.has_only_a_moment(id, &new_loads, same) {
            come.push(&new[same]);
        }
    }
    for (id, process) in newcomers.into_values() {
        let [_, come] = by_command_line.entry(command_line_of(&process.stored)).or_default();
        come.push(&new[id]);
    }
    names.extend(by_command_line.values().filter_map(only_pair));
    names.retain(|old, new| old != new);
    names
}

/// The samples of each owner, and the time that they are of.
struct Loads {
    samples: FxHashMap<OwnerId, f64>,
    ticks: f64,
}

impl Loads {
    fn of(profile: &Profile) -> Self {
        let mut samples: FxHashMap<OwnerId, f64> = FxHashMap::default();
        for (sample, weight) in profile.samples.iter() {
            if let Some(owner) = profile[sample.labels].owner {
                *samples.entry(owner).or_default() += weight.raw.count as f64;
            }
        }
        let elapsed = profile.coverage.elapsed() as f64;
        Self { samples, ticks: profile.coverage.tick.map_or(1.0, |tick| elapsed / tick as f64) }
    }

    /// Whether a process has about a tick's worth of its samples on the `other` side, and no more.
    /// A restart seldom falls on the edge of a tick, so each of the two has that on the wrong side.
    fn has_only_a_moment(&self, own: OwnerId, other: &Self, same: OwnerId) -> bool {
        let samples = |side: &Self, id| side.samples.get(&id).copied().unwrap_or(0.0);
        self.ticks.min(other.ticks) > 2.0 * MOMENT
            && samples(self, own) <= MOMENT * samples(other, same) / other.ticks
    }
}

fn only_pair<'p>([old, new]: &[Vec<&'p str>; 2]) -> Option<(&'p str, &'p str)> {
    match (&old[..], &new[..]) {
        (&[old], &[new]) => Some((old, new)),
        _ => None,
    }
}

/// Says which `things` of the old profile count under the new one's names.
pub(crate) fn renaming_note<Name: Display>(
    things: &str,
    names: &BTreeMap<Name, Name>,
) -> Option<String> {
    let pairs = names.iter().take(LISTED_NAMES).map(|(old, new)| format!("{old} as {new}"));
    let pairs =
        Vec::from_iter(pairs.chain((names.len() > LISTED_NAMES).then(|| "and more".into())));
    (!pairs.is_empty())
        .then(|| format!("the old profile's {things} count under new names: {}", pairs.join(", ")))
}
