//! Finding the calls of `_PyEval_EvalFrameDefault` in a native stack. Before 3.10 nothing else says
//! where a Python frame belongs, and each has a call of its own.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::Observation;

/// An interpreter has a handful.
const MOST_CALL_SITES: usize = 64;
/// The evaluator has linked its frame in by the end of so much code.
const BEGINNING: u64 = 256;

pub(super) struct Evaluators {
    code: Range<u64>,
    /// The return addresses of calls to it. They show it in the parts that the compiler moved away,
    /// which a stripped binary does not name.
    call_sites: FxHashSet<u64>,
}

impl Evaluators {
    pub(super) fn new(code: Range<u64>) -> Self {
        Self { code, call_sites: FxHashSet::default() }
    }

    pub(super) fn is_beginning(&self, address: u64) -> bool {
        address.wrapping_sub(self.code.start) < BEGINNING
    }

    fn is_at(&mut self, place: usize, sample: &Observation) -> bool {
        let call_site = sample.frames.get(place + 1).map(|caller| caller.registers.ip);
        if !self.code.contains(&sample.frames[place].registers.ip) {
            return call_site.is_some_and(|site| self.call_sites.contains(&site));
        }
        if self.call_sites.len() < MOST_CALL_SITES {
            self.call_sites.extend(call_site);
        }
        true
    }

    /// The first from `first` on. The last frame of a stack that is cut stands for all beyond it.
    pub(super) fn next(&mut self, first: usize, sample: &Observation) -> Option<usize> {
        let last = sample.frames.len().checked_sub(1).filter(|_| !sample.is_whole);
        (first..sample.frames.len()).find(|&place| self.is_at(place, sample)).or(last)
    }

    /// The evaluator of each of `count` runs of frames, unless there are too few.
    pub(super) fn pair(
        &mut self,
        count: usize,
        is_cut: bool,
        sample: &Observation,
    ) -> Option<Vec<usize>> {
        let all = 0..sample.frames.len();
        let mut places = Vec::from_iter(all.clone().filter(|&place| self.is_at(place, sample)));
        if is_cut || !sample.is_whole {
            if places.len() < count && sample.is_whole {
                return None;
            }
            places.resize(count, all.last()?);
        } else if places.len() == count + 1 {
            // The innermost has yet to link its frame in, or has taken it out.
            places.remove(0);
        }
        // Those beyond are the ones that a greenlet was started from.
        places.truncate(count);
        (places.len() == count).then_some(places)
    }
}
