//! Stacks as a tree, so that their common outer frames are held, stored and named once.

use std::iter::successors;
use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use crate::model::Frame;

/// Refers to a [`Call`] in the list that it came with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(NonZeroU32);

impl CallId {
    /// The call at this position in its list.
    pub fn at(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    /// The position in the list.
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// One frame of a stack, other than its leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// The call site.
    pub frame: Frame,
    /// The call that led to it, which comes earlier in the list.
    pub caller: Option<CallId>,
}

/// Builds a list of calls without repeats.
#[derive(Debug, Default)]
pub struct CallTree {
    calls: Vec<Call>,
    /// For each call, the first that was made under it. Most have no other, and it mostly comes next
    /// in the list, so following it is far cheaper than a search of `others`.
    first_callees: Vec<Option<CallId>>,
    others: FxHashMap<Call, CallId>,
}

impl CallTree {
    /// The call at `frame` under `caller`.
    pub fn call(&mut self, caller: Option<CallId>, frame: Frame) -> CallId {
        let (call, new) = (Call { frame, caller }, CallId::at(self.calls.len()));
        let id = match caller.and_then(|caller| self.first_callees.get_mut(caller.index())) {
            Some(first @ None) => *first.insert(new),
            Some(Some(first)) if self.calls[first.index()].frame == frame => *first,
            _ => *self.others.entry(call).or_insert(new),
        };
        if id == new {
            self.calls.push(call);
            self.first_callees.push(None);
        }
        id
    }

    /// Adds another list with its frames translated, and gives each of its calls' new IDs.
    pub fn graft(
        &mut self,
        calls: &[Call],
        mut translate: impl FnMut(Frame) -> Frame,
    ) -> Vec<CallId> {
        let mut ids: Vec<CallId> = Vec::with_capacity(calls.len());
        for call in calls {
            let caller = call.caller.and_then(|caller| ids.get(caller.index()).copied());
            ids.push(self.call(caller, translate(call.frame)));
        }
        ids
    }

    /// The calls so far.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// The finished list.
    pub fn into_calls(self) -> Vec<Call> {
        self.calls
    }
}

/// Copies single stacks from one list of calls to the end of another, each call once.
pub(crate) struct StackCopier<'a> {
    from: &'a [Call],
    to: &'a mut Vec<Call>,
    copies: FxHashMap<CallId, CallId>,
}

impl<'a> StackCopier<'a> {
    pub(crate) fn new(from: &'a [Call], to: &'a mut Vec<Call>) -> Self {
        Self { from, to, copies: FxHashMap::default() }
    }

    pub(crate) fn copy(&mut self, innermost: CallId) -> CallId {
        let outwards = successors(Some(innermost), |call| self.from[call.index()].caller);
        let missing = Vec::from_iter(outwards.take_while(|call| !self.copies.contains_key(call)));
        for id in missing.into_iter().rev() {
            let Call { frame, caller } = self.from[id.index()];
            self.to.push(Call { frame, caller: caller.map(|caller| self.copies[&caller]) });
            self.copies.insert(id, CallId::at(self.to.len() - 1));
        }
        self.copies[&innermost]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ImageId;

    #[test]
    fn each_call_is_listed_once_whichever_came_first_under_its_caller() {
        let (mut tree, mut model) = (CallTree::default(), Vec::new());
        // The stacks are all numbers of four digits to the base of 3, out of order and twice.
        for stack in (0..162).map(|number| number * 37 % 81) {
            let mut caller = None;
            for place in [27, 9, 3, 1] {
                let frame = Frame { image: ImageId(0), offset: stack / place % 3 };
                let call = Call { frame, caller };
                if !model.contains(&call) {
                    model.push(call);
                }
                caller = Some(tree.call(caller, frame));
                assert_eq!(caller.map(CallId::index), model.iter().position(|it| *it == call));
            }
        }
        assert_eq!((tree.calls().len(), tree.into_calls()), (3 + 9 + 27 + 81, model));
    }
}
