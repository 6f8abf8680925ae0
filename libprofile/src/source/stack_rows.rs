//! Judging stored stacks for `--focus` and `--ignore`. Each call of a shared table is judged once.

use std::iter::successors;

use libstore::{CallId, Frame, Sample, SharedTable, Stack, ThreadState};
use rustc_hash::FxHashMap;

use super::row_reader::RowReader;
use crate::select::Matches;

/// What has been made of the frames of one store, and of the calls in one shared table.
#[derive(Default)]
pub(super) struct JudgedStacks {
    native_frames: FxHashMap<Frame, Matches>,
    source_frames: FxHashMap<Frame, Matches>,
    /// What each call and its callers match.
    calls: Vec<Option<Matches>>,
}

impl JudgedStacks {
    pub(super) fn begin_table(&mut self) {
        self.source_frames.clear();
        self.calls.clear();
    }

    fn of_call(&self, call: Option<CallId>) -> Matches {
        call.and_then(|call| self.calls[call.index()]).unwrap_or_default()
    }
}

impl RowReader<'_, '_> {
    /// What the frames of a row's stack match.
    pub(super) fn matches_of(&mut self, sample: Sample, table: &SharedTable) -> Matches {
        let Sample { leaf, caller, stack, .. } = sample;
        self.judged.calls.resize(table.calls().len(), None);
        let outwards = successors(caller, |call| table.calls()[call.index()].caller);
        let new = outwards.take_while(|call| self.judged.calls[call.index()].is_none());
        for index in Vec::from_iter(new).into_iter().rev().map(CallId::index) {
            let libstore::Call { frame, caller } = table.calls()[index];
            let own = self.frame_matches(frame, table);
            self.judged.calls[index] = Some(own.and(self.judged.of_call(caller)));
        }
        let lack = if stack == Stack::Complete { Matches::default() } else { Matches::INCOMPLETE };
        self.frame_matches(leaf, table).and(self.judged.of_call(caller)).and(lack)
    }

    fn frame_matches(&mut self, frame: Frame, table: &SharedTable) -> Matches {
        let (judged, profile) = (&mut self.judged, &mut self.profile);
        if let Some(named) = table.source_frame(frame) {
            return *judged
                .source_frames
                .entry(frame)
                .or_insert_with(|| profile.matches_source(named));
        }
        *judged.native_frames.entry(frame).or_insert_with(|| {
            match self.catalog.image(frame.image) {
                // The stored leaf of a wait is no function.
                image if ThreadState::is_image(image) => Matches::default(),
                image => profile.matches_native(image, frame.offset),
            }
        })
    }
}
