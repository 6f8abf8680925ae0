//! Copying a profile's stacks into another tree, with one visit to each call.

use crate::model::{CallId, Calls, LocationId};

/// What each call has become in the other tree.
pub(crate) struct CallNodes<'p> {
    calls: &'p Calls,
    /// What the call's stack last hung from, plus one, and its node there.
    nodes: Vec<(u32, u32)>,
    /// Innermost first.
    missing: Vec<(CallId, LocationId)>,
}

impl<'p> CallNodes<'p> {
    pub(crate) fn new(calls: &'p Calls) -> Self {
        Self { calls, nodes: vec![(0, 0); calls.len()], missing: Vec::new() }
    }

    /// Finds how much of a stack the tree has under `stem`, which is any number that tells the
    /// places apart where stacks hang. Gives the last node of that, and the calls after it,
    /// innermost first. [`Self::complete`] must follow.
    #[inline]
    pub(crate) fn find(
        &mut self,
        stem: u32,
        innermost: Option<CallId>,
    ) -> (Option<u32>, impl Iterator<Item = LocationId>) {
        self.missing.clear();
        let known = self.calls.outwards(innermost).find_map(|(call, location)| {
            let (last_stem, node) = self.nodes[call.index()];
            self.missing.extend((last_stem != stem + 1).then_some((call, location)));
            (last_stem == stem + 1).then_some(node)
        });
        (known, self.missing.iter().map(|&(_, location)| location))
    }

    /// Has the missing calls added, outermost first. `add` gives each one's node.
    #[inline]
    pub(crate) fn complete(&mut self, stem: u32, mut add: impl FnMut(LocationId) -> u32) {
        for (call, location) in self.missing.drain(..).rev() {
            self.nodes[call.index()] = (stem + 1, add(location));
        }
    }
}
