//! Reading waits, whose stored leaf is only their thread's state.

use std::iter::successors;

use libstore::{
    CallId, Frame, Sample, SharedTable, SliceInfo, Snapshot, SourceFrame, Stack, ThreadState,
};
use rustc_hash::FxHashMap;

use super::row_reader::{Placed, RowReader};
use super::{EventId, Tally};
use crate::model::{Clues, Leaf, waits};
use crate::select::{Timing, WaitKind};
use crate::{Frames, Grain};

/// The kind of a wait, and the call that asked for it.
type Verdict = (WaitKind, Option<CallId>);

/// What has been made of the stacks in one shared table.
#[derive(Default)]
pub(super) struct Verdicts {
    /// Those of each call's frame.
    clues: Vec<Option<Clues>>,
    source_clues: FxHashMap<Frame, Clues>,
    by_stack: FxHashMap<(ThreadState, Option<CallId>, Stack), Verdict>,
}

/// Whether a report of this `timing` covers `slice`. Without its waits, it would show too little.
pub(super) fn covers(timing: Timing, snapshot: &Snapshot, slice: &SliceInfo) -> bool {
    timing == Timing::Sampled
        || slice.accounts.iter().any(|account| snapshot.event(account.event).is_about_waits())
}

/// Whether a report of this `timing` needs waits, and no slice has any.
pub(super) fn lacks_waits(timing: Timing, snapshot: &Snapshot) -> bool {
    timing != Timing::Sampled && !snapshot.slices().any(|slice| covers(timing, snapshot, slice))
}

/// What stands for the frames of time that has none.
fn no_stack() -> SourceFrame {
    let mut frame = SourceFrame::default();
    (frame.runtime, frame.function) = ("(waits)".into(), "[no stack]".into());
    frame
}

impl RowReader<'_, '_> {
    /// Where a wait counts, unless it is left out. With stacks that is its innermost frame, and
    /// without them the function that asked for it.
    pub(super) fn place_wait(
        &mut self,
        event: EventId,
        sample: Sample,
        table: &SharedTable,
        (tally, heaviest): (Tally, Option<u64>),
    ) -> Option<Placed> {
        let Sample { leaf, caller: innermost, stack, .. } = sample;
        let state = ThreadState::at(leaf.offset).unwrap_or(ThreadState::Sleeping);
        let (kind, asker) = match self.profile.grain() {
            Grain::Image => (WaitKind::Other, innermost),
            _ => self.judge(state, innermost, stack, table),
        };
        let kind = waits::kind_in_thread(kind, &self.catalog.context(sample.context).command);
        if !self.profile.takes_kind(kind, tally) {
            return None;
        }
        if ThreadState::is_estimate(leaf.offset) {
            self.profile.add_estimate(heaviest.unwrap_or(tally.period / tally.count.max(1)));
        }
        let Some(libstore::Call { frame: leaf, caller: callers }) =
            innermost.map(|call| table.calls()[call.index()])
        else {
            let location = self.profile.source_location(&no_stack());
            let placed =
                Placed { location, caller: None, is_source: false, kind: Some(kind), asker: None };
            return (self.query.frames() != Frames::Runtime).then_some(placed);
        };
        let callers = self.callers(callers, table);
        self.profile.count_for_runtime(event, callers, stack, tally);
        let (counted_at, caller) =
            self.profile.leaf(callers, self.catalog.image(leaf.image).kind)?;
        let wants_asker = !self.query.stacks || self.query.hot_lines;
        let asker = asker.filter(|_| wants_asker && state != ThreadState::Running).map(|call| {
            let frame = table.calls()[call.index()].frame;
            match table.source_frame(frame) {
                Some(named) => self.profile.source_location(named),
                None => self.locate(frame),
            }
        });
        let location = match (asker.filter(|_| !self.query.stacks), counted_at) {
            (Some(location), _) | (None, Leaf::Source(location)) => location,
            (None, Leaf::Native) => self.locate(leaf),
        };
        let asker = asker.filter(|_| self.query.stacks);
        Some(Placed { location, caller, is_source: false, kind: Some(kind), asker })
    }

    fn judge(
        &mut self,
        state: ThreadState,
        innermost: Option<CallId>,
        stack: Stack,
        table: &SharedTable,
    ) -> Verdict {
        if let Some(&known) = self.verdicts.by_stack.get(&(state, innermost, stack)) {
            return known;
        }
        let frame = |call: CallId| table.calls()[call.index()].frame;
        let is_mark =
            |call| table.source_frame(frame(call)).is_some_and(|it| it.why_missing().is_some());
        let all = Vec::from_iter(successors(innermost, |call| table.calls()[call.index()].caller));
        let calls = Vec::from_iter(all.iter().copied().filter(|&call| !is_mark(call)));
        let clues = Vec::from_iter(calls.iter().map(|&call| self.clues(call, table)));
        let is_whole = stack == Stack::Complete && calls.len() == all.len();
        let place = waits::place(&clues, self.query.frames == Some(Frames::Native));
        let verdict = (waits::kind(state, &clues, is_whole), place.map(|place| calls[place]));
        self.verdicts.by_stack.insert((state, innermost, stack), verdict);
        verdict
    }

    fn clues(&mut self, call: CallId, table: &SharedTable) -> Clues {
        self.verdicts.clues.resize(table.calls().len(), None);
        if let Some(known) = self.verdicts.clues[call.index()] {
            return known;
        }
        let frame = table.calls()[call.index()].frame;
        let clues = match table.source_frame(frame) {
            Some(named) => {
                *self.verdicts.source_clues.entry(frame).or_insert_with(|| Clues::of_source(named))
            }
            None => {
                let location = self.locate(frame);
                self.profile.clues_at(location)
            }
        };
        *self.verdicts.clues[call.index()].insert(clues)
    }
}
