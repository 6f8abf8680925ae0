//! Putting each frame in generated code in the function that had its address at its time.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use libimage::jit::CodeLoad;
use libstore::{CallTree, DetailedSample, Frame, ImageId};
use rustc_hash::FxHashMap;

use crate::model::ClosedSlice;

/// Past this many functions of one jitdump, further ones stay unnamed.
const MOST_FUNCTIONS: usize = 1 << 20;

/// Where a jitdump's functions are. It moves forward in time, as the slices do.
#[derive(Default)]
pub(crate) struct JitLayout {
    by_address: BTreeMap<u64, CodeLoad>,
    /// What is placed later than any sample so far, by time.
    ahead: VecDeque<CodeLoad>,
}

impl JitLayout {
    pub(crate) fn add(&mut self, loads: impl IntoIterator<Item = CodeLoad>) {
        self.ahead.extend(loads);
        self.ahead.make_contiguous().sort_by_key(|load| load.time);
    }

    fn advance_to(&mut self, time: u64) {
        while let Some(load) = self.ahead.pop_front_if(|load| load.time <= time) {
            let end = load.address.saturating_add(load.size);
            while let Some((&start, old)) = self.by_address.range(..end).next_back()
                && start.saturating_add(old.size) > load.address
            {
                self.by_address.remove(&start);
            }
            if load.size > 0 && self.by_address.len() < MOST_FUNCTIONS {
                self.by_address.insert(load.address, load);
            }
        }
    }

    /// The offset in the dump of what `address` held at `time`.
    fn offset_at(&mut self, time: u64, address: u64) -> Option<u64> {
        self.advance_to(time);
        let (start, load) = self.by_address.range(..=address).next_back()?;
        (address - start < load.size).then(|| load.offset.wrapping_add(address - start))
    }
}

/// Moves the frames that a dump covers into it, and sums their samples. `layouts` are by the dumps'
/// images.
pub(crate) fn place_jit_frames(
    closed: &mut ClosedSlice,
    layouts: &mut FxHashMap<ImageId, JitLayout>,
) {
    let ClosedSlice { slice, jitdumps, timed_samples, .. } = closed;
    if timed_samples.is_empty() {
        return;
    }
    let mut place = |time, frame: Frame| {
        let &image = jitdumps.get(&frame.image)?;
        Some(Frame { image, offset: layouts.get_mut(&image)?.offset_at(time, frame.offset)? })
    };
    let mut calls = CallTree::default();
    // The calls are distinct, so each keeps its ID.
    calls.graft(&mem::take(&mut slice.calls), |frame| frame);
    let (mut callers, mut first_alike) = (Vec::new(), FxHashMap::default());
    timed_samples.sort_unstable();
    for &(time, index) in &*timed_samples {
        let DetailedSample { sample, process, tick, .. } = &mut slice.samples[index];
        while let Some(call) = sample.caller.map(|id| calls.calls()[id.index()]) {
            callers.push(place(time, call.frame).unwrap_or(call.frame));
            sample.caller = call.caller;
        }
        while let Some(frame) = callers.pop() {
            sample.caller = Some(calls.call(sample.caller, frame));
        }
        sample.leaf = place(time, sample.leaf).unwrap_or(sample.leaf);

        let stack = (sample.stack, sample.leaf, sample.caller);
        let key = (sample.event, sample.context, stack, *process, *tick);
        let (count, period) = (mem::take(&mut sample.count), mem::take(&mut sample.period));
        let sum = &mut slice.samples[*first_alike.entry(key).or_insert(index)].sample;
        (sum.count, sum.period) = (sum.count + count, sum.period.saturating_add(period));
    }
    slice.samples.retain(|row| row.sample.count > 0);
    slice.calls = calls.into_calls();
    timed_samples.clear();
}
