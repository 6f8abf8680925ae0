//! The trees that stacks form. Only the nodes that are heavy enough are ever made.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{FrameKind, NamedFrame, Stacks, Weights};
use crate::model::{Weight, percent};
use crate::parallel;

/// Which way a tree of stacks grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    /// From the outermost callers to what they call.
    TopDown,
    /// From each function to its callers.
    BottomUp,
}

/// A node of a tree. Each stack counts once in it, however often it recurses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TreeNode<'s> {
    pub(crate) frame: &'s NamedFrame,
    pub(crate) depth: usize,
    /// The value to its left, as a flame graph lays them out.
    pub(crate) start: u64,
    /// Top-down, the samples that end here; bottom-up, those that end in the root's function.
    pub(crate) own: Weight,
    pub(crate) total: Weights,
}

/// A stack, and the level in it that a node stands for.
type Position = (u32, u32);

/// A node whose children are still to be found.
struct Bud<'s> {
    frame: u32,
    node: TreeNode<'s>,
    positions: Vec<Position>,
}

/// The values now and in the old profile.
type Values = [u64; 2];

struct TreeBuilder<'s, 'p> {
    stacks: &'s Stacks<'p>,
    direction: Direction,
    least: u64,
}

impl Stacks<'_> {
    /// The nodes whose value is at least `least`, each before its children and the heaviest first.
    /// A comparison also has those whose old share was as large. Bottom-up, roots go by their own
    /// samples, or the callers of everything would lead.
    pub(crate) fn tree(&self, direction: Direction, least: u64) -> Vec<TreeNode<'_>> {
        let (builder, mut nodes) = (TreeBuilder { stacks: self, direction, least }, Vec::new());
        let roots = builder.roots().into_iter().rev();
        parallel::in_order(self.len(), roots, |root| builder.grow(root), |tree| nodes.extend(tree));
        nodes
    }
}

impl<'s> TreeBuilder<'s, '_> {
    fn path(&self, stack: u32) -> &[u32] {
        self.stacks.path(stack as usize)
    }

    fn roots(&self) -> Vec<Bud<'s>> {
        if self.direction == Direction::TopDown {
            return self.group((0..self.stacks.len() as u32).map(|stack| (stack, 0)), (0, 0));
        }
        let mut sums = vec![Values::default(); self.stacks.frames().len()];
        self.visit_outermost(|frame, (stack, _)| self.add(&mut sums[frame], stack));
        let is_root = |(values, frame): (Values, &NamedFrame)| {
            frame.kind != FrameKind::Label && self.is_shown(values)
        };
        let are_roots = Vec::from_iter(sums.into_iter().zip(self.stacks.frames()).map(is_root));
        let mut by_frame: FxHashMap<u32, Vec<Position>> = FxHashMap::default();
        self.visit_outermost(|frame, position| {
            if are_roots[frame] {
                by_frame.entry(frame as u32).or_default().push(position);
            }
        });
        let mut roots = self.siblings(by_frame, (0, 0));
        roots.sort_by_cached_key(|root| self.own(root, root.frame).value);
        roots
    }

    /// Visits each frame of each stack where it first comes.
    fn visit_outermost(&self, mut visit: impl FnMut(usize, Position)) {
        let mut last_stack = vec![u32::MAX; self.stacks.frames().len()];
        for stack in 0..self.stacks.len() as u32 {
            for (level, &frame) in (0..).zip(self.path(stack)) {
                if std::mem::replace(&mut last_stack[frame as usize], stack) != stack {
                    visit(frame as usize, (stack, level));
                }
            }
        }
    }

    /// A root and all below it.
    fn grow(&self, root: Bud<'s>) -> Vec<TreeNode<'s>> {
        let (root_frame, mut pending, mut nodes) = (root.frame, vec![root], Vec::new());
        while let Some(bud) = pending.pop() {
            nodes.push(TreeNode { own: self.own(&bud, root_frame), ..bud.node });
            let next =
                bud.positions.into_iter().filter_map(|(stack, level)| match self.direction {
                    Direction::TopDown if level as usize + 1 == self.path(stack).len() => None,
                    Direction::TopDown => Some((stack, level + 1)),
                    Direction::BottomUp => Some((stack, level.checked_sub(1)?)),
                });
            pending.extend(self.group(next, (bud.node.depth + 1, bud.node.start)));
        }
        nodes
    }

    fn own(&self, bud: &Bud, root: u32) -> Weight {
        let ends_here = |&&(stack, level): &&Position| match self.direction {
            Direction::TopDown => level as usize + 1 == self.path(stack).len(),
            Direction::BottomUp => self.path(stack).last() == Some(&root),
        };
        self.sum(bud.positions.iter().filter(ends_here)).new
    }

    fn sum<'a>(&self, positions: impl Iterator<Item = &'a Position>) -> Weights {
        let mut sum = Weights::default();
        positions.for_each(|&(stack, _)| sum += self.stacks.weights(stack as usize));
        sum
    }

    fn add(&self, [new, old]: &mut Values, stack: u32) {
        let weights = self.stacks.weights(stack as usize);
        (*new, *old) =
            (new.saturating_add(weights.new.value), old.saturating_add(weights.old.value));
    }

    fn is_shown(&self, [new, old]: Values) -> bool {
        let total = self.stacks.total;
        new >= self.least.max(1)
            || old > 0 && percent(old, total.old.value) >= percent(self.least, total.new.value)
    }

    /// The nodes at these positions, the heaviest last.
    fn group(
        &self,
        positions: impl Iterator<Item = Position>,
        place: (usize, u64),
    ) -> Vec<Bud<'s>> {
        let mut by_frame: FxHashMap<u32, Vec<Position>> = FxHashMap::default();
        for (stack, level) in positions {
            by_frame.entry(self.path(stack)[level as usize]).or_default().push((stack, level));
        }
        self.siblings(by_frame, place)
    }

    fn siblings(
        &self,
        by_frame: FxHashMap<u32, Vec<Position>>,
        (depth, mut start): (usize, u64),
    ) -> Vec<Bud<'s>> {
        let sibling = |(frame, positions): (u32, Vec<Position>)| {
            let (named, total) =
                (&self.stacks.frames()[frame as usize], self.sum(positions.iter()));
            let node = TreeNode { frame: named, depth, start: 0, own: Weight::default(), total };
            self.is_shown([total.new.value, total.old.value]).then_some(Bud {
                frame,
                node,
                positions,
            })
        };
        let mut siblings = Vec::from_iter(by_frame.into_iter().filter_map(sibling));
        siblings.sort_by_key(|Bud { node, .. }| {
            (node.total.new.value, node.total.old.value, Reverse(node.frame))
        });
        for Bud { node, .. } in siblings.iter_mut().rev() {
            node.start = start;
            start = start.saturating_add(node.total.new.value);
        }
        siblings
    }
}
