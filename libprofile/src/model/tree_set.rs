//! The nodes of a tree of stacks, each once.
//!
//! A new stack leaves the known ones somewhere, and all its nodes from there on are new. So most
//! nodes directly follow their parent, and are found there. Only the others take a hash table.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Numbers nodes as they first come. A node must say who its parent is.
pub(crate) struct TreeSet<Node> {
    nodes: Vec<Node>,
    branches: HashTable<u32>,
}

impl<Node> Default for TreeSet<Node> {
    fn default() -> Self {
        Self { nodes: Vec::new(), branches: HashTable::new() }
    }
}

impl<Node: Copy + Eq + Hash> TreeSet<Node> {
    /// The number of `node`, whose `parent` is in the set.
    #[inline]
    pub(crate) fn insert(&mut self, parent: Option<usize>, node: Node) -> usize {
        let next = parent.map_or(0, |parent| parent + 1);
        match self.nodes.get(next) {
            Some(&follower) if follower == node => next,
            Some(_) => self.insert_branch(node),
            None => {
                self.nodes.push(node);
                self.nodes.len() - 1
            }
        }
    }

    fn insert_branch(&mut self, node: Node) -> usize {
        let nodes = &self.nodes;
        let entry = self.branches.entry(
            FxBuildHasher.hash_one(node),
            |&known| nodes[known as usize] == node,
            |&known| FxBuildHasher.hash_one(nodes[known as usize]),
        );
        let number = *entry.or_insert(nodes.len() as u32).get() as usize;
        if number == nodes.len() {
            self.nodes.push(node);
        }
        number
    }

    /// A node comes after its parent.
    pub(crate) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(crate) fn into_nodes(self) -> Vec<Node> {
        self.nodes
    }
}

#[cfg(test)]
mod tests {
    use indexmap::IndexSet;
    use proptest::prelude::*;

    use super::TreeSet;

    proptest! {
        #![proptest_config(harness::seeded(300))]

        #[test]
        fn nodes_are_numbered_as_in_a_plain_set(
            stacks in prop::collection::vec(prop::collection::vec(0..3u8, 1..7), 1..60),
        ) {
            let (mut tree, mut plain) = (TreeSet::default(), IndexSet::new());
            for stack in stacks {
                let mut parent = None;
                for frame in stack {
                    let number = tree.insert(parent, (parent, frame));
                    prop_assert_eq!(number, plain.insert_full((parent, frame)).0);
                    parent = Some(number);
                }
            }
            prop_assert_eq!(tree.into_nodes(), Vec::from_iter(plain));
        }
    }
}
