//! Putting each frame in generated code in the function that had its address at its time.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::RangeInclusive;

use libimage::jit;
use libstore::{CallTree, Frame, ImageId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::{ClosedSlice, PlacedFunction, TimedSample};

/// Past this many functions of one jitdump, further ones stay unnamed.
const MOST_FUNCTIONS: usize = 1 << 20;
/// So many functions that lost their place are remembered, for the children that still have them.
const MOST_FORMER: usize = 1 << 16;
/// One search among those passes no more than this many.
const MOST_PASSED: usize = 256;

/// A [`jit::Placement`], in a form that a parser can send.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub(super) time: u64,
    address: u64,
    size: u64,
    from: CodeSource,
    has_rules: bool,
}

#[derive(Debug, Serialize, Deserialize)]
enum CodeSource {
    DumpOffset(u64),
    Address(u64),
}

impl Placement {
    pub(crate) fn of(placement: jit::Placement) -> Option<Self> {
        let jit::Placement { time, address, size, how, has_rules, .. } = placement;
        let from = match how {
            jit::Placed::Compiled { offset } => CodeSource::DumpOffset(offset),
            jit::Placed::Moved { from } => CodeSource::Address(from),
            _ => return None,
        };
        Some(Self { time, address, size, from, has_rules })
    }

    #[cfg(test)]
    pub(super) fn compiled(time: u64, address: u64, size: u64) -> Self {
        Self { time, address, size, from: CodeSource::DumpOffset(time << 16), has_rules: false }
    }

    pub(super) fn function(&self) -> PlacedFunction {
        let rules_at = match self.from {
            CodeSource::DumpOffset(offset) if self.has_rules => Some(offset),
            _ => None,
        };
        PlacedFunction { time: self.time, address: self.address, size: self.size, rules_at }
    }
}

#[derive(Clone, Copy)]
struct Function {
    /// When it was placed.
    since: u64,
    size: u64,
    /// Where its code is in the dump.
    offset: u64,
    last_sampled: u64,
}

/// One stay of a function at an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tenant {
    pub(super) start: u64,
    pub(super) size: u64,
    /// Where its code is in the dump.
    pub(super) offset: u64,
    since: u64,
}

/// The frames that no dump covered, each from its first sample to its last.
pub(crate) type Unplaced = FxHashMap<Frame, RangeInclusive<u64>>;

/// Where a jitdump's functions are. It moves forward in time, as the slices do.
#[derive(Default)]
pub(crate) struct JitLayout {
    by_address: BTreeMap<u64, Function>,
    /// By address and the time until which they had it.
    former: BTreeMap<(u64, u64), Function>,
    /// The keys of those, the oldest first.
    former_keys: VecDeque<(u64, u64)>,
    /// What is placed later than any sample so far, by time.
    ahead: VecDeque<Placement>,
    /// While part of the dump is unread, any address may have another function.
    is_complete: bool,
    latest_sample: u64,
    /// The offsets of the functions that, as later records show, were given samples after they had gone.
    overrun: Vec<u64>,
}

impl JitLayout {
    pub(crate) fn add(&mut self, placements: Vec<Placement>, is_complete: bool) {
        self.ahead.extend(placements);
        self.is_complete = is_complete;
        if is_complete {
            self.ahead.make_contiguous().sort_by_key(|placement| placement.time);
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub(super) fn take_overrun(&mut self) -> Vec<u64> {
        if self.is_complete {
            self.advance_to(self.latest_sample);
        }
        mem::take(&mut self.overrun)
    }

    /// The offset in the dump of a sample's address.
    fn place_sample(&mut self, time: u64, address: u64) -> Option<u64> {
        let Tenant { start, offset, since, .. } = self.tenant_at(time, address)?;
        if let Some(function) = self.by_address.get_mut(&start).filter(|it| it.since == since) {
            function.last_sampled = function.last_sampled.max(time);
            self.latest_sample = self.latest_sample.max(time);
        }
        Some(offset.wrapping_add(address - start))
    }

    fn advance_to(&mut self, time: u64) {
        while let Some(placement) = self.ahead.pop_front_if(|next| next.time <= time) {
            let Placement { time: since, address, size, from, .. } = placement;
            let function = match from {
                CodeSource::DumpOffset(offset) => {
                    Some(Function { since, size, offset, last_sampled: 0 })
                }
                CodeSource::Address(old) => self
                    .evict(old, since)
                    .filter(|it| it.size == size)
                    .map(|it| Function { since, last_sampled: 0, ..it }),
            };
            let end = address.saturating_add(size);
            while let Some((&start, old)) = self.by_address.range(..end).next_back()
                && start.saturating_add(old.size) > address
            {
                self.evict(start, since);
            }
            if size > 0 && self.by_address.len() < MOST_FUNCTIONS {
                self.by_address.extend(function.map(|function| (address, function)));
            }
        }
    }

    fn evict(&mut self, address: u64, time: u64) -> Option<Function> {
        let function = self.by_address.remove(&address)?;
        if function.last_sampled > time {
            self.overrun.push(function.offset);
        }
        if self.former_keys.len() >= MOST_FORMER {
            self.former_keys.pop_front().and_then(|oldest| self.former.remove(&oldest));
        }
        self.former_keys.push_back((address, time));
        self.former.entry((address, time)).or_insert(function);
        Some(function)
    }

    /// The function that had `address` at `time`, which may be long past.
    pub(super) fn tenant_at(&mut self, time: u64, address: u64) -> Option<Tenant> {
        self.advance_to(time);
        let if_it_has = |start: u64, &Function { since, size, offset, .. }: &Function| {
            (since <= time && address - start < size).then_some(Tenant {
                start,
                size,
                offset,
                since,
            })
        };
        let current = self.by_address.range(..=address).next_back();
        current.and_then(|(&start, function)| if_it_has(start, function)).or_else(|| {
            let below = self.former.range(..=(address, u64::MAX)).rev().take(MOST_PASSED);
            let mut lasting = below.filter(|&(&(_, until), _)| time < until);
            lasting.find_map(|(&(start, _), function)| if_it_has(start, function))
        })
    }
}

/// Moves the frames that a dump covers into it, and sums their samples. `layouts` are by the dumps'
/// images.
pub(crate) fn place_jit_frames(
    closed: &mut ClosedSlice,
    layouts: &mut FxHashMap<ImageId, JitLayout>,
) -> Unplaced {
    let ClosedSlice { slice, jitdumps, timed_samples, .. } = closed;
    let mut unplaced = Unplaced::default();
    if timed_samples.is_empty() {
        return unplaced;
    }
    let mut in_dump = |time: u64, address, dumps: &[(ImageId, u64)]| {
        for &(image, until) in dumps {
            let layout = layouts.get_mut(&image).filter(|layout| layout.is_complete)?;
            if let Some(offset) = layout.place_sample(until.min(time), address) {
                return Some(Frame { image, offset });
            }
        }
        None
    };
    // It is called in the order of time.
    let mut place = |time, frame: Frame| {
        let placed = in_dump(time, frame.offset, jitdumps.get(&frame.image)?);
        if placed.is_none() {
            let times = unplaced.entry(frame).or_insert(time..=time);
            *times = *times.start()..=time;
        }
        placed
    };
    let mut calls = CallTree::default();
    // The calls are distinct, so each keeps its ID.
    calls.graft(&mem::take(&mut slice.calls), |frame| frame);
    let (mut callers, mut placed_rows) = (Vec::new(), FxHashMap::default());
    timed_samples.sort_unstable_by_key(|timed| timed.time);
    for TimedSample { time, row, period } in timed_samples.drain(..) {
        let mut placed = slice.samples[row];
        let sample = &mut placed.sample;
        while let Some(call) = sample.caller.map(|id| calls.calls()[id.index()]) {
            callers.push(place(time, call.frame).unwrap_or(call.frame));
            sample.caller = call.caller;
        }
        while let Some(frame) = callers.pop() {
            sample.caller = Some(calls.call(sample.caller, frame));
        }
        sample.leaf = place(time, sample.leaf).unwrap_or(sample.leaf);

        let key = (row, sample.leaf, sample.caller);
        let placed_row = *placed_rows.entry(key).or_insert_with(|| {
            slice.samples.push(placed);
            slice.samples.len() - 1
        });
        let sum = &mut slice.samples[placed_row].sample;
        (sum.count, sum.period) = (sum.count + 1, sum.period.saturating_add(period));
    }
    slice.samples.retain(|row| row.sample.count > 0);
    slice.calls = calls.into_calls();
    unplaced
}
