//! The samples of a slice that one thread has summed. A part numbers its images and calls itself, so
//! threads share nothing, and the parts are joined when the slice is closed.

use std::sync::{Arc, LazyLock};

use libperf::sampling::Address;
use libruntime::Name;
use libstore::{
    Call, CallId, CallTree, Cause, EventId, Frame, ImageId, Loss, SourceFrame, Stack, Ticks,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::charges::{Charge, ChargeId, KeptStack, WaitKey};
use super::jitdumps::Jitdump;
use super::owners::OwnerId;
use super::sums::{SumKey, Sums};
use crate::model::{
    Clocks, ClosedSlice, Code, CodeId, Lookup, Origin, Questions, Request, Sighting, TimedSample,
};

/// Further stacks with untouched pages wait for the next slice.
const MOST_HOLES: usize = 128;
/// One request serves for this much of a stack.
const HOLE_SPACING: u64 = 64 << 10;

static SOURCE_FRAMES: LazyLock<Arc<Code>> =
    LazyLock::new(|| Code::new(&SourceFrame::image().paths[0], Origin::SourceFrames));

/// What a sample adds to the slice, apart from its place.
#[derive(Clone, Copy)]
pub(super) struct Weight {
    pub(super) event: EventId,
    pub(super) owner: OwnerId,
    pub(super) time: u64,
    pub(super) period: u64,
    /// Set for a wait, which stands for this in place of the event, time and period.
    pub(super) charge: Option<ChargeId>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct PartId {
    /// The number of its slice.
    pub(super) slice: u64,
    /// Its position among that one's parts.
    pub(super) index: usize,
}

#[derive(Default)]
pub(super) struct SlicePart {
    pub(super) id: PartId,
    pub(super) clocks: Clocks,
    pub(super) ticks: Ticks,
    pub(super) questions: Questions,
    pub(super) charges: Vec<Charge>,
    /// Those of its unfinished waits, for the slices that follow.
    pub(super) kept_stacks: Vec<(WaitKey, KeptStack)>,
    pub(super) code: Vec<(Arc<Code>, Sighting)>,
    pub(super) source_frames: FxHashMap<u64, Arc<SourceFrame>>,
    /// How many chains the kernel's own limit made shorter than was asked for.
    pub(super) chains_cut: u64,
    sums: Sums,
    calls: CallTree,
    /// Outermost first.
    last_stack: Vec<(Frame, CallId)>,
    images: FxHashMap<CodeId, ImageId>,
    jitdumps: FxHashMap<ImageId, Vec<(ImageId, u64)>>,
    timed_samples: Vec<TimedSample>,
    losses: FxHashMap<(EventId, Cause), u64>,
    /// The threads and the parts of their stacks that were asked to be mapped.
    holes: FxHashSet<(u32, u64)>,
}

impl SlicePart {
    /// An empty part of the same slice.
    pub(super) fn sibling(&self, index: usize) -> Self {
        let id = PartId { index, ..self.id };
        Self { id, clocks: self.clocks, ticks: self.ticks, ..Self::default() }
    }

    /// A measure of the memory that it takes.
    pub(super) fn entries(&self) -> usize {
        let rows = self.sums.len() + self.timed_samples.len() / 4;
        let rows = rows + 4 * self.source_frames.len() + self.charges.len();
        rows + self.calls.calls().len() + 8 * self.code.len()
    }

    /// The frame at `offset` in `code`. The first in each piece of code has its names fetched.
    #[inline]
    pub(super) fn frame(
        &mut self,
        (code, offset): (&Arc<Code>, u64),
        sighting: impl FnOnce() -> Sighting,
    ) -> Frame {
        let image = self.images.get(&code.id).copied().unwrap_or_else(|| {
            let sighting = sighting();
            self.questions.requests.push(Request::Read(code.clone(), sighting.clone()));
            self.include(code, &sighting)
        });
        Frame { image, offset }
    }

    pub(super) fn source_frame(&mut self, name: &Name) -> Frame {
        self.source_frames.entry(name.offset).or_insert_with(|| name.frame.clone());
        Frame { image: self.include(&SOURCE_FRAMES, &Sighting::default()), offset: name.offset }
    }

    /// From now on, frames in `image` are named by `dump` and by their time.
    pub(super) fn describe_by(&mut self, image: ImageId, dump: &Jitdump) {
        let nearest = self.include(&dump.code, &dump.sighting);
        if self.jitdumps.get(&image).is_none_or(|dumps| dumps[0].0 != nearest) {
            let dumps = dump.lineage().map(|it| (self.include(&it.code, &it.sighting), it.until));
            let dumps = dumps.collect();
            self.jitdumps.insert(image, dumps);
        }
    }

    pub(super) fn include(&mut self, code: &Arc<Code>, sighting: &Sighting) -> ImageId {
        *self.images.entry(code.id).or_insert_with(|| {
            self.code.push((code.clone(), sighting.clone()));
            ImageId(self.code.len() as u32 - 1)
        })
    }

    /// Adds a sample. `callers` come innermost first.
    #[inline]
    pub(super) fn add(&mut self, weight: Weight, leaf: Frame, callers: &[Frame], stack: Stack) {
        let Weight { event, owner, time, period, charge } = weight;
        if let Some(charge) = charge {
            return self.add_charge(charge, weight, &[&[leaf], callers].concat(), stack);
        }
        let caller = self.file_stack(callers);
        let Frame { image, offset } = leaf;
        let tick = self.ticks.at(self.clocks.time_of_day(time)).try_into().unwrap_or(u16::MAX);
        let key = SumKey { offset, image, owner, caller, tick, event: event.0 as u16, stack };
        let is_timed = |frame: &Frame| self.jitdumps.contains_key(&frame.image);
        if !self.jitdumps.is_empty() && callers.iter().chain([&leaf]).any(is_timed) {
            self.timed_samples.push(TimedSample { time, row: self.sums.empty_row(key), period });
        } else {
            self.sums.add(key, period);
        }
    }

    /// Gives the innermost call. The outer ones are mostly the last stack's, and need no search.
    #[inline]
    fn file_stack(&mut self, callers: &[Frame]) -> Option<CallId> {
        let inwards = callers.iter().rev();
        let pairs = inwards.clone().zip(&self.last_stack);
        let common = pairs.take_while(|(frame, (last, _))| *frame == last).count();
        self.last_stack.truncate(common);
        let mut caller = self.last_stack.last().map(|&(_, call)| call);
        for &frame in inwards.skip(common) {
            let call = self.calls.call(caller, frame);
            self.last_stack.push((frame, call));
            caller = Some(call);
        }
        caller
    }

    /// Makes [`Self::entries`] exact.
    pub(super) fn end_round(&mut self) {
        self.sums.settle();
    }

    pub(super) fn lose(&mut self, event: EventId, cause: Cause) {
        *self.losses.entry((event, cause)).or_default() += 1;
    }

    /// Takes a copy of a stack that is not full, and so has met a page that its thread never touched.
    pub(super) fn note_hole(&mut self, tid: u32, sp: u64) {
        if self.holes.len() < MOST_HOLES && self.holes.insert((tid, sp / HOLE_SPACING)) {
            self.questions.lookups.push(Lookup::StackPages { tid, sp: Address(sp) });
        }
    }

    /// Puts all that this part and the `others` have in `closed`. Only this one has jitdumps and
    /// charges. A call that several parts have is listed for each, and the store keeps it once.
    pub(super) fn join_into(mut self, others: Vec<Self>, closed: &mut ClosedSlice) {
        let slice = &mut closed.slice;
        slice.samples = std::mem::take(&mut self.sums).into_rows();
        slice.calls = std::mem::take(&mut self.calls).into_calls();
        for part in others {
            let images = Vec::from_iter(part.code.iter().map(|(code, at)| self.include(code, at)));
            let frame = |frame: Frame| Frame { image: images[frame.image.0 as usize], ..frame };
            let earlier_calls = slice.calls.len();
            let call = |call: CallId| CallId::at(earlier_calls + call.index());
            let calls = part.calls.into_calls().into_iter();
            slice.calls.extend(
                calls.map(|it| Call { frame: frame(it.frame), caller: it.caller.map(call) }),
            );
            slice.samples.extend(part.sums.into_rows().into_iter().map(|mut row| {
                (row.sample.leaf, row.sample.caller) =
                    (frame(row.sample.leaf), row.sample.caller.map(call));
                row
            }));
            self.source_frames.extend(part.source_frames);
            for (key, samples) in part.losses {
                *self.losses.entry(key).or_default() += samples;
            }
        }
        slice.source_frames = self.source_frames.into_values().map(Arc::unwrap_or_clone).collect();
        let loss = |((event, cause), samples)| Loss { event: Some(event), cause, samples };
        slice.losses.extend(self.losses.into_iter().map(loss));
        slice.details.ticks = self.ticks;
        (closed.code, closed.jitdumps) = (self.code, self.jitdumps);
        closed.timed_samples = self.timed_samples;
    }
}
