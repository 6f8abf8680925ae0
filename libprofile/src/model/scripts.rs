//! Short names for the source files of runtimes. Many share a file name, such as `__init__.py`, so
//! each keeps as many directories as tell it from the profile's others.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::{Profile, file_name};

/// Whether a runtime's name for some code is not that of a file, as `<string>` and `node:fs` are.
pub(crate) fn is_pseudo_file(script: &str) -> bool {
    script.starts_with('<') || script.starts_with("node:")
}

/// The ends of `path` that begin after a `/`, the shortest first, and then all of it.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    let after_slashes = path.rmatch_indices('/').map(|(at, _)| &path[at + 1..]);
    after_slashes.filter(|_| !is_pseudo_file(path)).chain([path])
}

impl Profile {
    /// What a binary or a runtime's file is called where there is no room for its path.
    pub(crate) fn short_name<'a>(&'a self, path: &'a str) -> &'a str {
        self.script_names.get(path).map_or_else(|| file_name(path), String::as_str)
    }

    pub(super) fn name_scripts(&mut self) {
        let paths = self.functions.iter().filter_map(|function| function.script.as_deref());
        // Sorted from their ends, each path is beside the one that shares most of its end.
        let from_end = |path| (Vec::from_iter(str::rsplit(path, '/')), path);
        let sorted = Vec::from_iter(BTreeSet::from_iter(paths.map(from_end)));
        for (index, (parts, path)) in sorted.iter().enumerate() {
            let shared = |(other, _): &(Vec<&str>, &str)| {
                parts.iter().zip(other).take_while(|(own, other)| own == other).count()
            };
            let neighbours = [index.wrapping_sub(1), index + 1].map(|index| sorted.get(index));
            let shared = neighbours.into_iter().flatten().map(shared).max().unwrap_or(0);
            let name = endings(path).nth(shared).filter(|name| !name.is_empty()).unwrap_or(path);
            self.script_names.insert((*path).into(), name.into());
        }
    }

    /// Gives each file the name that it has in `new`, also if it has moved, as releases do.
    pub(super) fn name_scripts_like(&mut self, new: &Self) {
        let new_names: FxHashSet<&str> = new.script_names.values().map(String::as_str).collect();
        for (path, name) in &mut self.script_names {
            let moved = || {
                let distinct = endings(path).filter(|ending| ending.len() >= name.len());
                distinct.filter(|ending| new_names.contains(ending)).last()
            };
            if let Some(same) = new.script_names.get(path).map(String::as_str).or_else(moved) {
                *name = same.into();
            }
        }
    }
}
