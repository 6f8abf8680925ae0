//! The row of each frame, for the views that visit all the frames of all stacks.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::table::RowKey;
use crate::model::{LabelsId, LocationId, Profile};

/// Numbers rows as they first come.
pub(super) struct RowNumbers {
    pub(super) keys: IndexSet<RowKey, FxBuildHasher>,
    /// For each location, the labels that it last came with and its row then. Samples are in the
    /// order of their labels, so that mostly spares a search.
    latest: Vec<Option<(LabelsId, u32)>>,
}

impl RowNumbers {
    pub(super) fn new(profile: &Profile) -> Self {
        Self { keys: IndexSet::default(), latest: vec![None; profile.locations.len()] }
    }

    /// The `key` must follow from the `labels` and the `location` alone.
    #[inline]
    pub(super) fn of(
        &mut self,
        labels: LabelsId,
        location: LocationId,
        key: impl FnOnce() -> RowKey,
    ) -> u32 {
        match &mut self.latest[location.index()] {
            Some((known, row)) if *known == labels => *row,
            latest => {
                let row = self.keys.insert_full(key()).0 as u32;
                *latest = Some((labels, row));
                row
            }
        }
    }
}
