//! Stacks of names.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{AddAssign, Range};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::renaming::{renamed, renamed_processes};
use super::{CommonScale, FrameNames, NamedFrame, Stem, marks, root};
use crate::lists::Lists;
use crate::model::{By, EventId, Profile, SampleList, Weight};
use crate::parallel;

/// One side of a comparison: a profile, and those of its events that are summed.
type Side<'p, 'e> = (&'p Profile, &'e [EventId]);

fn roots<'p>((profile, events): Side<'p, '_>) -> BTreeSet<&'p str> {
    let samples = events.iter().flat_map(|&event| profile.samples.of(event));
    samples.map(|(sample, _)| root(profile, &sample)).collect()
}

pub(crate) fn renamed_roots(old: Side, new: Side) -> BTreeMap<String, String> {
    let ((old_profile, _), (new_profile, _)) = (old, new);
    let pairs = match new_profile.by {
        By::Process => Vec::from_iter(renamed_processes(old_profile, new_profile)),
        _ => Vec::from_iter(renamed(&roots(old), &roots(new))),
    };
    pairs.into_iter().map(|(old, new)| (old.into(), new.into())).collect()
}

/// The weight now, and in the old profile of a comparison.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weights {
    pub(crate) new: Weight,
    pub(crate) old: Weight,
}

impl AddAssign for Weights {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.new += other.new;
        self.old += other.old;
    }
}

/// What becomes of a function that calls itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recursion {
    Kept,
    /// It is one frame.
    Folded,
}

/// The stacks of one event, one for each sample. Several may have the same names.
#[derive(Debug)]
pub(crate) struct Stacks<'p> {
    frames: FrameNames,
    /// The frames of each from its root, which is its owner.
    paths: Lists,
    /// The row of each among the samples of its side.
    rows: Vec<u32>,
    new: &'p SampleList,
    /// The old side's samples, and its first stack.
    old: Option<(&'p SampleList, usize)>,
    /// In a comparison, the new names of roots that only the old profile has.
    renamed_roots: BTreeMap<String, String>,
    pub(crate) total: Weights,
    /// Present if values are compared, and not shares.
    pub(crate) scale: Option<CommonScale>,
}

impl<'p> Stacks<'p> {
    pub(crate) fn new(new: Side<'p, '_>, old: Option<Side<'p, '_>>, recursion: Recursion) -> Self {
        let mut stacks = Self {
            frames: FrameNames { omits_images: old.is_some(), ..FrameNames::default() },
            paths: Lists::default(),
            rows: Vec::new(),
            new: &new.0.samples,
            old: None,
            renamed_roots: old.map(|old| renamed_roots(old, new)).unwrap_or_default(),
            total: Weights::default(),
            scale: None,
        };
        stacks.total.new = stacks.add(new, recursion);
        if let Some(old @ (profile, _)) = old {
            stacks.old = Some((&profile.samples, stacks.len()));
            stacks.total.old = stacks.add(old, recursion);
        }
        stacks
    }

    /// Gives the side's total.
    fn add(&mut self, (profile, events): Side, recursion: Recursion) -> Weight {
        let (samples, calls) = (&profile.samples, &profile.calls);
        let rows = Vec::from_iter(
            events.iter().flat_map(|&event| samples.rows_of(event)).map(|row| row as u32),
        );
        let at = self.frames.of_locations(profile);
        let (stems, stem_of) = self.stems(profile, &rows);
        let paths = |part: Range<usize>| {
            let (mut paths, mut path) = (Lists::default(), Vec::new());
            for stack in part {
                path.clear();
                for location in calls.stack(&samples.sample(rows[stack] as usize)) {
                    path.extend(at[location.index()].iter().copied());
                }
                path.extend(stems[stem_of[stack] as usize].iter().copied());
                path.reverse();
                if recursion == Recursion::Folded {
                    path.dedup();
                }
                paths.push(&path);
            }
            paths
        };
        let parts = parallel::parts(0..rows.len());
        parallel::in_order(rows.len(), parts, paths, |paths| self.paths.append(&paths));
        self.rows.extend(&rows);
        rows.iter().map(|&row| samples.weight(row as usize)).sum()
    }

    /// The labels above the stacks, innermost first, and which of those each of the `rows` has.
    fn stems(&mut self, profile: &Profile, rows: &[u32]) -> (Vec<Vec<u32>>, Vec<u32>) {
        let mut stems: IndexMap<Stem, Vec<u32>, FxBuildHasher> = IndexMap::default();
        let stem_of = Vec::from_iter(rows.iter().map(|&row| {
            let sample = &profile.samples.sample(row as usize);
            let entry = stems.entry(Stem::of(profile, sample));
            let index = entry.index() as u32;
            entry.or_insert_with(|| {
                let owner = root(profile, sample);
                let owner = self.renamed_roots.get(owner).map_or(owner, String::as_str);
                let labels = marks(profile, sample).chain([owner.into()]);
                labels.map(|label| self.frames.label(&label)).collect()
            });
            index
        }));
        (stems.into_values().collect(), stem_of)
    }

    pub(crate) fn is_comparison(&self) -> bool {
        self.total.old.raw.count > 0
    }

    /// The smallest value that is at least `percent` of the new total.
    pub(crate) fn least_value(&self, percent: f64) -> u64 {
        (percent / 100.0 * self.total.new.value as f64).ceil() as u64
    }

    /// The roots of the old profile that count under another name, each with that name.
    pub(crate) fn renamed_roots(&self) -> &BTreeMap<String, String> {
        &self.renamed_roots
    }

    pub(crate) fn len(&self) -> usize {
        self.paths.len()
    }

    /// What paths refer to.
    pub(crate) fn frames(&self) -> &IndexSet<NamedFrame, FxBuildHasher> {
        &self.frames.list
    }

    #[inline]
    pub(crate) fn path(&self, stack: usize) -> &[u32] {
        &self.paths[stack]
    }

    #[inline]
    pub(crate) fn weights(&self, stack: usize) -> Weights {
        let (row, none) = (self.rows[stack] as usize, Weight::default());
        match self.old {
            Some((old, first)) if stack >= first => Weights { new: none, old: old.weight(row) },
            _ => Weights { new: self.new.weight(row), old: none },
        }
    }
}
