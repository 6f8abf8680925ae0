//! The cgroups that samples name by their IDs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use libperf::sampling::Sample;
use rustc_hash::FxHashMap;

use crate::model::Hierarchies;

/// Removed cgroups are not reported. Past this many, the list is read anew.
const MOST_CGROUPS: usize = 32_768;

pub(super) struct Cgroups {
    hierarchies: Hierarchies,
    paths: FxHashMap<u64, Arc<Path>>,
}

impl Cgroups {
    pub(super) fn new(hierarchies: Hierarchies) -> Self {
        Self { hierarchies, paths: FxHashMap::default() }
    }

    /// Returns whether the list was dropped for its size.
    pub(super) fn add(&mut self, id: u64, path: PathBuf) -> bool {
        let is_full = self.paths.len() >= MOST_CGROUPS;
        if is_full {
            self.paths.clear();
        }
        if self.hierarchies.ids_are_unified {
            self.paths.insert(id, path.into());
        }
        is_full
    }

    /// `None` where the sample does not say, and `/proc` has to be asked.
    pub(super) fn of(&self, sample: &Sample<'_>) -> Option<Arc<Path>> {
        let is_telling =
            |path: &&Arc<Path>| !self.hierarchies.has_legacy || path.parent().is_some();
        let named = self.paths.get(&sample.cgroup).filter(is_telling).cloned();
        named.or_else(|| (sample.task.pid == 0).then(|| Path::new("/").into()))
    }
}
