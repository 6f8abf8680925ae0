//! The calls of a profile's stacks, and walks along them.

use std::iter::successors;
use std::mem;
use std::ops::Deref;

use super::profile::Call;
use super::{CallId, LocationId, Sample};

/// A call comes after its caller.
#[derive(Debug)]
pub(crate) struct Calls(pub(super) Vec<Call>);

impl Deref for Calls {
    type Target = [Call];

    fn deref(&self) -> &[Call] {
        &self.0
    }
}

impl Calls {
    /// A call and those that led to it, each with its place.
    #[inline]
    pub(crate) fn outwards(
        &self,
        innermost: Option<CallId>,
    ) -> impl Iterator<Item = (CallId, LocationId)> {
        let calls = successors(innermost, |call| self[call.index()].caller);
        calls.map(|call| (call, self[call.index()].location))
    }

    /// A sample's stack, from its leaf outwards.
    #[inline]
    pub(crate) fn stack(&self, sample: &Sample) -> impl Iterator<Item = LocationId> + use<'_> {
        [sample.location].into_iter().chain(self.outwards(sample.caller).map(|(_, at)| at))
    }

    /// The same up to the first of the calls that `are_seen`. The others then are too.
    pub(crate) fn unseen_stack<'a>(
        &'a self,
        sample: &Sample,
        are_seen: &'a mut [bool],
    ) -> impl Iterator<Item = LocationId> + use<'a> {
        let calls = self.outwards(sample.caller);
        let new = calls.take_while(|(call, _)| !mem::replace(&mut are_seen[call.index()], true));
        [sample.location].into_iter().chain(new.map(|(_, at)| at))
    }

    /// Gives the outermost place of a sample's stack, without a walk.
    pub(crate) fn outermost(&self) -> impl Fn(&Sample) -> LocationId + use<> {
        let mut places = Vec::with_capacity(self.len());
        for Call { location, caller } in self.iter() {
            places.push(caller.map_or(*location, |caller| places[caller.index()]));
        }
        move |sample| sample.caller.map_or(sample.location, |caller| places[caller.index()])
    }
}
