//! The samples of a slice that is being recorded, summed as they come.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use libcontrol::settings::Separate;
use libruntime::Name;
use libstore::{
    CallId, CallTree, Cause, DetailedSlice, EventId, Frame, ImageId, Loss, SourceFrame, Stack,
    Ticks,
};
use rustc_hash::FxHashMap;

use super::charges::{Charge, ChargeId, KeptStack, WaitKey};
use super::jitdumps::Jitdump;
use super::owners::{OwnerId, Owners};
use super::processes::Processes;
use super::run_times::RunTimes;
use super::sums::{SumKey, Sums};
use crate::model::{
    Clocks, ClosedSlice, Code, CodeId, Origin, Questions, Request, Sighting, TimedSample,
};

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

pub(super) struct OpenSlice {
    /// How many came before it.
    pub(super) number: u64,
    /// Its time on the records' clock. That is empty until it begins, and endless until it ends.
    pub(super) span: Range<u64>,
    pub(super) clocks: Clocks,
    pub(super) ticks: Ticks,
    pub(super) owners: Owners,
    pub(super) questions: Questions,
    pub(super) charges: Vec<Charge>,
    /// Those of its unfinished waits, for the slices that follow.
    pub(super) kept_stacks: Vec<(WaitKey, KeptStack)>,
    pub(super) run_times: RunTimes,
    sums: Sums,
    calls: CallTree,
    /// Outermost first.
    last_stack: Vec<(Frame, CallId)>,
    pub(super) code: Vec<(Arc<Code>, Sighting)>,
    images: FxHashMap<CodeId, ImageId>,
    jitdumps: FxHashMap<ImageId, Vec<(ImageId, u64)>>,
    pub(super) source_frames: FxHashMap<u64, Arc<SourceFrame>>,
    timed_samples: Vec<TimedSample>,
    losses: FxHashMap<(EventId, Cause), u64>,
}

impl OpenSlice {
    pub(super) fn new(number: u64, separate: Separate) -> Self {
        let (questions, sums, calls, code, images, jitdumps, timed_samples, losses) =
            Default::default();
        let (owners, (clocks, ticks)) = (Owners::new(separate), Default::default());
        Self {
            number,
            span: u64::MAX..u64::MAX,
            charges: Vec::new(),
            kept_stacks: Vec::new(),
            run_times: RunTimes::default(),
            clocks,
            ticks,
            owners,
            questions,
            sums,
            calls,
            last_stack: Vec::new(),
            code,
            images,
            jitdumps,
            source_frames: FxHashMap::default(),
            timed_samples,
            losses,
        }
    }

    /// A measure of the memory that it takes.
    pub(super) fn entries(&self) -> usize {
        let rows = self.sums.len() + self.timed_samples.len() / 4;
        let rows = rows + 4 * self.source_frames.len() + self.charges.len();
        rows + self.calls.calls().len() + self.owners.entries() + 8 * self.code.len()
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

    /// Puts all that was recorded in `slice`, which has its times and accounts.
    pub(super) fn close(
        self,
        mut slice: DetailedSlice,
        processes: &mut Processes,
        kernel: &Path,
    ) -> ClosedSlice {
        let Self {
            number, ticks, owners, sums, calls, code, jitdumps, timed_samples, losses, ..
        } = self;
        slice.source_frames = self.source_frames.into_values().map(Arc::unwrap_or_clone).collect();
        let loss = |((event, cause), samples)| Loss { event: Some(event), cause, samples };
        slice.losses.extend(losses.into_iter().map(loss));
        (slice.samples, slice.calls) = (sums.into_rows(), calls.into_calls());
        slice.details.ticks = ticks;
        owners.describe(processes, kernel, &mut slice);
        ClosedSlice { number, slice, code, ended_code: Vec::new(), jitdumps, timed_samples }
    }
}
