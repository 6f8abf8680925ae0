//! Choosing which slices go together.
//!
//! Readers drop an upload only as a whole, so two uploads must share no slice or one must have all
//! of the other's. A merged slice of which a part has gone therefore takes along every upload that
//! it touches.

use std::collections::BTreeMap;
use std::ops::Range;

use libstore::SliceIds;

use crate::slice_set::SliceSet;

/// A stored slice.
pub(crate) struct Slice<'a, Group> {
    pub(crate) ids: &'a [SliceIds],
    /// Only neighbours of one group share a batch.
    pub(crate) group: Group,
    pub(crate) is_due: bool,
}

/// Neighbouring slices that make one upload.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Batch {
    pub(crate) positions: Range<usize>,
    /// The positions of the earlier uploads whose place it takes.
    pub(crate) supersedes: Vec<usize>,
    /// It cannot go: one of those has slices that the store has lost, and would lose them too.
    pub(crate) is_blocked: bool,
}

/// The batches that hold all due `slices`, beside the earlier `uploads`.
pub(crate) fn batches<Group: PartialEq>(
    slices: &[Slice<Group>],
    uploads: &[&[SliceIds]],
) -> Vec<Batch> {
    let mut units = inseparable(slices, uploads);
    units.retain(|unit| slices[unit.positions.clone()].iter().any(|slice| slice.is_due));
    units.dedup_by(|next, kept| {
        let joins = kept.positions.end == next.positions.start
            && slices[kept.positions.start].group == slices[next.positions.start].group
            && !(kept.is_blocked || next.is_blocked);
        if joins {
            kept.absorb(next);
        }
        joins
    });
    units
}

impl Batch {
    fn absorb(&mut self, later: &mut Self) {
        self.positions.end = self.positions.end.max(later.positions.end);
        self.supersedes.append(&mut later.supersedes);
        self.is_blocked |= later.is_blocked;
    }
}

/// All `slices`, in runs that no upload reaches out of.
fn inseparable<Group>(slices: &[Slice<Group>], uploads: &[&[SliceIds]]) -> Vec<Batch> {
    let (mut stored, mut positions) = (SliceSet::default(), BTreeMap::new());
    let mut runs = Vec::new();
    for (position, slice) in slices.iter().enumerate() {
        stored.add(slice.ids);
        let place = |ids: &SliceIds| ((ids.series, ids.numbers.start), (ids.numbers.end, position));
        positions.extend(slice.ids.iter().map(place));
        runs.push(Batch {
            positions: position..position + 1,
            supersedes: Vec::new(),
            is_blocked: false,
        });
    }
    for (index, &upload) in uploads.iter().enumerate() {
        let touched = upload.iter().flat_map(|SliceIds { series, numbers, .. }| {
            let earlier = positions.range((*series, 0)..(*series, numbers.end)).rev();
            earlier.take_while(|(_, (end, _))| *end > numbers.start).map(|(_, &(_, at))| at)
        });
        if let Some((first, last)) = touched.clone().min().zip(touched.max()) {
            let is_blocked = !stored.has(upload);
            runs.push(Batch { positions: first..last + 1, supersedes: vec![index], is_blocked });
        }
    }
    runs.sort_by_key(|run| run.positions.start);
    runs.dedup_by(|next, kept| {
        let overlaps = next.positions.start < kept.positions.end;
        if overlaps {
            kept.absorb(next);
        }
        overlaps
    });
    runs
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The numbers up to `end`, cut at some of them.
    fn cut(end: u64, cuts: &[u64]) -> Vec<[SliceIds; 1]> {
        let mut edges = Vec::from_iter(cuts.iter().copied().filter(|&it| it < end).chain([0, end]));
        edges.sort_unstable();
        edges.dedup();
        edges.windows(2).map(|pair| [SliceIds::new(1, pair[0]..pair[1])]).collect()
    }

    fn plan(stored: &[[SliceIds; 1]], uploads: &[[SliceIds; 1]]) -> Vec<Batch> {
        let mut shipped = SliceSet::default();
        uploads.iter().for_each(|upload| shipped.add(upload));
        let slices = stored.iter().map(|ids| Slice {
            ids,
            group: ids[0].numbers.start / 6,
            is_due: !shipped.has(ids),
        });
        batches(&Vec::from_iter(slices), &Vec::from_iter(uploads.iter().map(|it| &it[..])))
    }

    #[test]
    fn a_merged_slice_takes_along_what_it_touches_unless_that_is_gone() {
        let (stored, uploads) = (cut(24, &[4, 10, 12]), cut(6, &[]));
        let first = Batch { positions: 0..2, supersedes: vec![0], is_blocked: false };
        assert_eq!(plan(&stored, &uploads)[0], first);
        let blocked = Batch { positions: 0..1, supersedes: vec![0], is_blocked: true };
        assert_eq!(plan(&stored[1..], &uploads)[0], blocked);
    }

    proptest! {
        #![proptest_config(harness::seeded(300))]

        #[test]
        fn every_slice_ends_up_in_one_upload_that_stays(
            merged_at in prop::collection::vec(0..40u64, 0..30),
            shipped_at in prop::collection::vec(0..40u64, 0..20),
            is_lost in prop::collection::vec(any::<bool>(), 21),
        ) {
            let stored = cut(40, &merged_at);
            let uploads = cut(40, &shipped_at).into_iter().zip(is_lost).filter(|(_, lost)| !lost);
            let uploads = Vec::from_iter(uploads.map(|(upload, _)| upload));
            let (mut staying, mut numbers) = (Vec::from_iter(0..uploads.len()), Vec::new());
            for batch in plan(&stored, &uploads) {
                prop_assert!(!batch.is_blocked);
                staying.retain(|index| !batch.supersedes.contains(index));
                numbers.extend(stored[batch.positions].iter().flat_map(|ids| ids[0].numbers.clone()));
            }
            numbers.extend(staying.into_iter().flat_map(|index| uploads[index][0].numbers.clone()));
            numbers.sort_unstable();
            prop_assert_eq!(numbers, Vec::from_iter(0..40));
        }
    }
}
