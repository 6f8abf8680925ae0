//! Charging a wait to the ticks that it covered, and keeping its stack for the slices to come.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use libstore::{EventId, Frame, ImageId, SECOND, SourceFrame, Stack, ThreadState};

use super::process::Memory;
use super::slice_part::{SlicePart, Weight};
use crate::model::{Code, Origin, Sighting};

/// In a slice with more entries than this, a wait is charged to one tick in each second.
const CROWDED: usize = 500_000;

static STATES: LazyLock<Arc<Code>> =
    LazyLock::new(|| Code::new(&ThreadState::image().paths[0], Origin::ThreadStates));

/// One wait of one thread. It has one stack for as long as it lasts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct WaitKey {
    pub(super) tid: u32,
    pub(super) left_at: u64,
}

/// Some time that lies within one slice.
#[derive(Clone)]
pub(super) struct ChargedTime {
    pub(super) event: EventId,
    pub(super) state: ThreadState,
    pub(super) span: Range<u64>,
    pub(super) weight: u64,
    /// Whether that stands for other waits too.
    pub(super) is_estimate: bool,
}

/// What a sample stands for in place of its period.
#[derive(Default)]
pub(super) struct Charge {
    pub(super) times: Vec<ChargedTime>,
    /// Set if the wait goes on, so that its stack is wanted again.
    pub(super) unfinished: Option<WaitKey>,
}

impl Charge {
    /// That of a clock's sample.
    pub(super) fn running(event: EventId, time: u64, period: u64) -> Self {
        let (state, span) = (ThreadState::Running, time..time + 1);
        let time = ChargedTime { event, state, span, weight: period, is_estimate: false };
        Self { times: vec![time], unfinished: None }
    }
}

/// A position in a slice's charges.
#[derive(Clone, Copy)]
pub(super) struct ChargeId(u32);

/// A stack that belongs to no slice.
pub(super) struct KeptStack {
    /// What the images of its frames index.
    code: Vec<Arc<Code>>,
    /// Innermost first.
    frames: Vec<Frame>,
    source_frames: Vec<(u64, Arc<SourceFrame>)>,
    stack: Stack,
}

impl KeptStack {
    /// Whether another reading might give more, as it does once unwind rules have come.
    pub(super) fn may_improve(&self) -> bool {
        matches!(self.stack, Stack::Failed | Stack::Shed)
            || self.source_frames.iter().any(|(_, frame)| frame.why_missing().is_some())
    }
}

/// The part of `weight` that falls in `span` up to `time`.
pub(super) fn share_until(weight: u64, span: &Range<u64>, time: u64) -> u64 {
    let passed = time.min(span.end).saturating_sub(span.start);
    let share =
        (u128::from(weight) * u128::from(passed)).checked_div((span.end - span.start).into());
    share.map_or(if time > span.start { weight } else { 0 }, |share| share as u64)
}

impl SlicePart {
    pub(super) fn file_charge(&mut self, charge: Charge) -> ChargeId {
        self.charges.push(charge);
        ChargeId(self.charges.len() as u32 - 1)
    }

    /// Adds the time of a charge under `frames`, which come innermost first.
    pub(super) fn add_charge(
        &mut self,
        ChargeId(id): ChargeId,
        weight: Weight,
        frames: &[Frame],
        stack: Stack,
    ) {
        let Charge { times, unfinished } = std::mem::take(&mut self.charges[id as usize]);
        if let Some(wait) = unfinished {
            let kept = self.keep(frames, stack);
            self.kept_stacks.push((wait, kept));
        }
        let image = self.include(&STATES, &Sighting::default());
        let tick = self.ticks.step().unwrap_or(SECOND);
        let step = if self.entries() > CROWDED { SECOND } else { tick };
        for ChargedTime { event, state, span, weight: total, is_estimate } in times {
            let (leaf, mut time) = (Frame { image, offset: state.offset(is_estimate) }, span.start);
            let mut charged = 0;
            while charged < total {
                let next = time + (step - self.clocks.time_of_day(time).rem_euclid(step)) as u64;
                let period = share_until(total, &span, next) - charged;
                if period > 0 {
                    let weight = Weight { event, time, period, charge: None, ..weight };
                    self.add(weight, leaf, frames, stack);
                }
                (time, charged) = (next, charged + period);
            }
        }
    }

    fn keep(&self, frames: &[Frame], stack: Stack) -> KeptStack {
        let (mut images, mut source_frames) = (Vec::new(), Vec::new());
        let mut keep = |&Frame { image, offset }: &Frame| {
            if matches!(self.code[image.0 as usize].0.origin, Origin::SourceFrames) {
                source_frames
                    .extend(self.source_frames.get(&offset).map(|it| (offset, it.clone())));
            }
            let known = images.iter().position(|&known| known == image).unwrap_or_else(|| {
                images.push(image);
                images.len() - 1
            });
            Frame { image: ImageId(known as u32), offset }
        };
        let frames = frames.iter().map(&mut keep).collect();
        let code = images.iter().map(|image| self.code[image.0 as usize].0.clone()).collect();
        KeptStack { code, frames, source_frames, stack }
    }

    /// The frames of `kept` in this slice, and how much of the stack they are. `sighting` says where
    /// some code lies in `memory`.
    pub(super) fn restore(
        &mut self,
        kept: &KeptStack,
        memory: &Memory,
        sighting: impl Fn(&Code) -> Sighting,
    ) -> (Vec<Frame>, Stack) {
        self.source_frames.extend(kept.source_frames.iter().cloned());
        let images = Vec::from_iter(kept.code.iter().map(|code| {
            let image = self.frame((code, 0), || sighting(code)).image;
            if let Some(dump) = memory.jitdumps.of(code.id) {
                self.describe_by(image, dump);
            }
            image
        }));
        let restore = |frame: &Frame| Frame { image: images[frame.image.0 as usize], ..*frame };
        (kept.frames.iter().map(restore).collect(), kept.stack)
    }
}
