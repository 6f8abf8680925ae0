//! What two profiles that are compared call by different names.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::model::Profile;
use crate::select::command_line_of;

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
    let mut newcomers: FxHashMap<_, _> =
        new.processes.iter().map(|(&id, process)| (&process.key, (&*new[id], process))).collect();
    let mut names = BTreeMap::new();
    let mut by_command_line: FxHashMap<String, [Vec<&str>; 2]> = FxHashMap::default();
    for (&id, process) in &old.processes {
        if let Some((name, _)) = newcomers.remove(&process.key) {
            names.insert(&*old[id], name);
        } else {
            let [gone, _] = by_command_line.entry(command_line_of(&process.stored)).or_default();
            gone.push(&old[id]);
        }
    }
    for (name, process) in newcomers.into_values() {
        let [_, come] = by_command_line.entry(command_line_of(&process.stored)).or_default();
        come.push(name);
    }
    names.extend(by_command_line.values().filter_map(only_pair));
    names.retain(|old, new| old != new);
    names
}

fn only_pair<'p>([old, new]: &[Vec<&'p str>; 2]) -> Option<(&'p str, &'p str)> {
    match (&old[..], &new[..]) {
        (&[old], &[new]) => Some((old, new)),
        _ => None,
    }
}
