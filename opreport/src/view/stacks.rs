//! Stacks of names, and the trees that they form.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use libstore::Stack;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::diff::renamed;
use crate::profile::{EventId, LocationId, Profile, Sample, file_name};

const TRUNCATED: &str = "[truncated]";

/// One level of a stack, known by its name so that those of two builds are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Frame {
    pub(crate) name: String,
    /// The image's file name; empty for a label.
    pub(crate) image: String,
    pub(crate) kind: FrameKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FrameKind {
    /// Not code: whose stack it is, or the mark of one that was cut short.
    Label,
    User,
    Kernel,
}

/// Numbers the frames of one or two profiles.
#[derive(Debug, Default)]
pub(crate) struct Frames {
    pub(crate) list: IndexSet<Frame, FxBuildHasher>,
    /// For the profile at hand, innermost first.
    at: FxHashMap<LocationId, Vec<u32>>,
    /// Set in a comparison, where a library may have changed its name with its version.
    omits_images: bool,
    /// In a comparison, the new names of roots that only the old profile has.
    renamed_roots: BTreeMap<String, String>,
}

/// The label at the root of a sample's stack.
fn root<'p>(profile: &'p Profile, sample: &Sample) -> &'p str {
    let owner = profile.owner_of(sample);
    if profile.by.names_files() { file_name(owner) } else { owner }
}

fn roots((profile, event): (&Profile, EventId)) -> BTreeSet<&str> {
    let samples = profile.samples.iter().filter(|(sample, _)| sample.event == event);
    samples.map(|(sample, _)| root(profile, sample)).collect()
}

impl Frames {
    /// A sample's frames from the root, which is its owner, with inlined calls spelt out.
    pub(crate) fn path(&mut self, profile: &Profile, sample: &Sample) -> Vec<u32> {
        let mut number = |name: &str, image: &str, kind| {
            let image = if self.omits_images { "" } else { image };
            self.list.insert_full(Frame { name: name.into(), image: image.into(), kind }).0 as u32
        };
        let mut path = Vec::new();
        for location in profile.stack(sample) {
            path.extend_from_slice(self.at.entry(location).or_insert_with(|| {
                let image = &profile[profile.function_at(location).image];
                let kind = if image.is_kernel() { FrameKind::Kernel } else { FrameKind::User };
                let function = profile.frame_name(profile[location].function);
                let inlined = profile[location].inlined.iter().map(|inlined| &inlined.name);
                inlined.chain([&function]).map(|name| number(name, image.name(), kind)).collect()
            }));
        }
        if sample.stack > Stack::Complete {
            path.push(number(TRUNCATED, "", FrameKind::Label));
        }
        let owner = root(profile, sample);
        let owner = self.renamed_roots.get(owner).map_or(owner, String::as_str);
        path.push(number(owner, "", FrameKind::Label));
        path.reverse();
        path
    }
}

/// Samples now, and in the old profile of a comparison.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub(crate) new: u64,
    pub(crate) old: u64,
}

impl Counts {
    fn plus(self, other: Self) -> Self {
        Self { new: self.new.saturating_add(other.new), old: self.old.saturating_add(other.old) }
    }
}

/// The distinct stacks of one event.
#[derive(Debug, Default)]
pub(crate) struct Stacks {
    frames: Frames,
    paths: IndexMap<Vec<u32>, Counts, FxBuildHasher>,
    pub(crate) total: Counts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Direction {
    /// From the outermost callers to what they call
    TopDown,
    /// From each function to its callers
    BottomUp,
}

/// A node of a tree. Each stack counts once in it, however often it recurses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node<'s> {
    pub(crate) frame: &'s Frame,
    pub(crate) depth: usize,
    /// The samples to its left, as a flame graph lays them out.
    pub(crate) start: u64,
    /// Top-down, the samples that end here; bottom-up, those that end in the root's function.
    pub(crate) own: u64,
    pub(crate) total: Counts,
}

/// A stack, and the level in it that a node stands for.
type Position = (u32, u32);

impl Stacks {
    pub(crate) fn new(new: (&Profile, EventId), old: Option<(&Profile, EventId)>) -> Self {
        let mut stacks = Self::default();
        stacks.frames.omits_images = old.is_some();
        let pairs = old.into_iter().flat_map(|old| renamed(&roots(old), &roots(new)));
        stacks.frames.renamed_roots = pairs.map(|(old, new)| (old.into(), new.into())).collect();
        stacks.add(new, |count| Counts { new: count, old: 0 });
        old.into_iter().for_each(|old| stacks.add(old, |count| Counts { new: 0, old: count }));
        stacks
    }

    fn add(&mut self, (profile, event): (&Profile, EventId), side: fn(u64) -> Counts) {
        self.frames.at.clear();
        for (sample, weight) in profile.samples.iter().filter(|(sample, _)| sample.event == event) {
            let counts = self.paths.entry(self.frames.path(profile, sample)).or_default();
            *counts = counts.plus(side(weight.count));
            self.total = self.total.plus(side(weight.count));
        }
    }

    /// The roots of the old profile that count under another name, each with that name.
    pub(crate) fn renamed_roots(&self) -> &BTreeMap<String, String> {
        &self.frames.renamed_roots
    }

    /// Makes one frame of a function that calls itself.
    pub(crate) fn fold_recursion(&mut self) {
        for (mut path, counts) in std::mem::take(&mut self.paths) {
            path.dedup();
            let sum = self.paths.entry(path).or_default();
            *sum = sum.plus(counts);
        }
    }

    /// Each stack from its root.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (impl Iterator<Item = &Frame>, Counts)> {
        self.paths.iter().map(|(path, &counts)| (path.iter().map(|&id| self.frame(id)), counts))
    }

    fn frame(&self, id: u32) -> &Frame {
        &self.frames.list[id as usize]
    }

    fn path(&self, stack: u32) -> &[u32] {
        self.paths.get_index(stack as usize).map_or(&[], |(path, _)| path)
    }

    /// The nodes with at least `least` samples, each before its children and the heaviest first.
    /// Bottom-up, roots go by their own samples, or the callers of everything would lead.
    pub(crate) fn tree(&self, direction: Direction, least: u64) -> Vec<Node<'_>> {
        let stacks = 0..self.paths.len() as u32;
        let roots: Vec<Position> = match direction {
            Direction::TopDown => stacks.map(|stack| (stack, 0)).collect(),
            Direction::BottomUp => stacks.flat_map(|stack| self.outermost_of_each(stack)).collect(),
        };
        let mut nodes = Vec::new();
        let mut pending = self.group(roots, (0, 0), least);
        if direction == Direction::BottomUp {
            pending.sort_by_cached_key(|(frame, _, positions)| {
                let ends_in_it = |&&(stack, _): &&Position| self.path(stack).last() == Some(frame);
                self.sum(positions.iter().filter(ends_in_it)).new
            });
        }
        let mut root = 0;
        while let Some((frame, mut node, positions)) = pending.pop() {
            root = if node.depth == 0 { frame } else { root };
            let ends_here = |&&(stack, level): &&Position| match direction {
                Direction::TopDown => level as usize + 1 == self.path(stack).len(),
                Direction::BottomUp => self.path(stack).last() == Some(&root),
            };
            node.own = self.sum(positions.iter().filter(ends_here)).new;
            let next = positions.into_iter().filter_map(|(stack, level)| {
                let level = if direction == Direction::TopDown {
                    level + 1
                } else {
                    level.checked_sub(1)?
                };
                ((level as usize) < self.path(stack).len()).then_some((stack, level))
            });
            pending.extend(self.group(next.collect(), (node.depth + 1, node.start), least));
            nodes.push(node);
        }
        nodes
    }

    fn outermost_of_each(&self, stack: u32) -> Vec<Position> {
        let path = self.path(stack);
        let mut levels: Vec<u32> = (0..path.len() as u32).collect();
        levels.retain(|&level| self.frame(path[level as usize]).kind != FrameKind::Label);
        levels.sort_by_key(|&level| path[level as usize]);
        levels.dedup_by_key(|level| path[*level as usize]);
        levels.into_iter().map(|level| (stack, level)).collect()
    }

    fn sum<'a>(&self, positions: impl Iterator<Item = &'a Position>) -> Counts {
        positions
            .map(|&(stack, _)| self.paths[stack as usize])
            .fold(Counts::default(), Counts::plus)
    }

    /// Siblings, the heaviest last.
    fn group(
        &self,
        positions: Vec<Position>,
        (depth, mut start): (usize, u64),
        least: u64,
    ) -> Vec<(u32, Node<'_>, Vec<Position>)> {
        let mut by_frame: FxHashMap<u32, Vec<Position>> = FxHashMap::default();
        for (stack, level) in positions {
            by_frame.entry(self.path(stack)[level as usize]).or_default().push((stack, level));
        }
        let sibling = |(id, positions): (u32, Vec<Position>)| {
            let total = self.sum(positions.iter());
            let node = Node { frame: self.frame(id), depth, start: 0, own: 0, total };
            (total.new >= least.max(1)).then_some((id, node, positions))
        };
        let mut siblings: Vec<_> = by_frame.into_iter().filter_map(sibling).collect();
        siblings.sort_by_key(|(_, node, _)| (node.total.new, std::cmp::Reverse(node.frame)));
        for (_, node, _) in siblings.iter_mut().rev() {
            node.start = start;
            start = start.saturating_add(node.total.new);
        }
        siblings
    }
}
