//! The page's tree of frames, and sums along it.

use std::collections::BinaryHeap;

/// The node above all stacks, and its frame.
pub(super) const ROOT: u32 = 0;

/// It comes after its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) parent: u32,
    pub(super) frame: u32,
}

/// A node and those above it, but for the root.
pub(super) fn ancestry(nodes: &[Node], node: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(node), |&node| Some(nodes[node as usize].parent))
        .take_while(|&node| node != ROOT)
}

/// Takes values that end at some nodes. Visits each node that they pass through once, but for the
/// root, with the sum of those.
pub(super) fn visit_totals(
    nodes: &[Node],
    ends: impl Iterator<Item = (u32, u64)>,
    mut visit: impl FnMut(u32, u64),
) {
    let mut ends = Vec::from_iter(ends);
    ends.sort_unstable_by_key(|&(node, _)| node);
    // Going from the last node to the first, all that is below one comes before it. A sum waits
    // here only if its parent is not next, and most parents are.
    let mut waiting: BinaryHeap<(u32, u64)> = BinaryHeap::new();
    let (mut node, mut sum) = (ROOT, 0u64);
    loop {
        let top = |entry: Option<&(u32, u64)>| entry.map_or(ROOT, |&(node, _)| node);
        let next = top(ends.last()).max(top(waiting.peek()));
        if next > node {
            waiting.extend((node != ROOT).then_some((node, sum)));
            (node, sum) = (next, 0);
        }
        if node == ROOT {
            return;
        }
        while let Some((_, value)) = ends.pop_if(|(end, _)| *end == node) {
            sum = sum.saturating_add(value);
        }
        while top(waiting.peek()) == node {
            sum = sum.saturating_add(waiting.pop().map_or(0, |(_, value)| value));
        }
        visit(node, sum);
        node = nodes[node as usize].parent;
    }
}

/// For each node, whether none above it has its frame. There are so many `frames`.
pub(super) fn outermost_of_frames(nodes: &[Node], frames: usize) -> Vec<bool> {
    // Most nodes follow their parent, so the path from the root to the last one is kept.
    let (mut path, mut is_on_path) = (Vec::<u32>::new(), vec![false; frames]);
    let (mut are_outermost, mut entered) = (vec![false; nodes.len()], Vec::new());
    for node in 1..nodes.len() as u32 {
        for ancestor in ancestry(nodes, node).chain([ROOT]) {
            while let Some(left) = path.pop_if(|last| *last > ancestor).map(|it| it as usize) {
                is_on_path[nodes[left].frame as usize] &= !are_outermost[left];
            }
            if path.last().copied().unwrap_or(ROOT) == ancestor {
                break;
            }
            entered.push(ancestor);
        }
        for node in entered.drain(..).rev() {
            let frame = nodes[node as usize].frame as usize;
            are_outermost[node as usize] = !std::mem::replace(&mut is_on_path[frame], true);
            path.push(node);
        }
    }
    are_outermost
}

/// For each node, whether it has a `class` that none above it has. It is quick where most nodes
/// have that of their parent.
pub(super) fn outermost_of_classes(
    nodes: &[Node],
    class: impl Fn(u32) -> Option<u32>,
) -> Vec<bool> {
    let classes = Vec::from_iter(nodes.iter().map(|node| class(node.frame).map_or(0, |it| it + 1)));
    let is_outermost = |(node, &own): (&Node, &u32)| {
        own > 0 && ancestry(nodes, node.parent).all(|above| classes[above as usize] != own)
    };
    nodes.iter().zip(&classes).map(is_outermost).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    fn any_tree() -> impl Strategy<Value = Vec<Node>> {
        prop::collection::vec((any::<Option<Index>>(), 0..5u32), 1..50).prop_map(|choices| {
            let nodes =
                (0..).zip(choices).map(|(last, (parent, frame)): (u32, (Option<Index>, _))| Node {
                    parent: parent.map_or(last, |it| it.index(last as usize + 1) as u32),
                    frame,
                });
            [Node { parent: ROOT, frame: ROOT }].into_iter().chain(nodes).collect()
        })
    }

    proptest! {
        #![proptest_config(harness::seeded(500))]

        #[test]
        fn totals_are_those_of_a_walk_from_each_end(
            nodes in any_tree(),
            ends in prop::collection::vec((any::<Index>(), 0..9u64), 0..30),
        ) {
            let ends = ends.iter().map(|(end, value)| (end.index(nodes.len()) as u32, *value));
            let (mut expected, mut found) = (BTreeMap::new(), Vec::new());
            for (end, value) in ends.clone() {
                ancestry(&nodes, end).for_each(|node| *expected.entry(node).or_default() += value);
            }
            visit_totals(&nodes, ends, |node, total| found.push((node, total)));
            prop_assert_eq!(found, Vec::from_iter(expected.into_iter().rev()));
        }

        #[test]
        fn a_node_is_outermost_if_no_ancestor_has_its_class_or_frame(nodes in any_tree()) {
            let class = |frame: u32| frame.checked_sub(1);
            let of = |node: u32| class(nodes[node as usize].frame);
            let expected = (0..nodes.len() as u32).map(|node| {
                of(node).is_some() && ancestry(&nodes, node).skip(1).all(|it| of(it) != of(node))
            });
            prop_assert_eq!(outermost_of_classes(&nodes, class), Vec::from_iter(expected));

            let frame = |node: u32| nodes[node as usize].frame;
            let expected = (0..nodes.len() as u32).map(|node| {
                node != ROOT && ancestry(&nodes, node).skip(1).all(|it| frame(it) != frame(node))
            });
            prop_assert_eq!(outermost_of_frames(&nodes, 5), Vec::from_iter(expected));
        }
    }
}
