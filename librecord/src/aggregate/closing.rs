//! Ending a slice, and closing it once all is known that its samples wait for.

use std::mem;
use std::sync::Arc;

use libstore::{Caveat, DetailedSlice, Ticks, Time};

use super::identity::Program;
use super::open_slice::OpenSlice;
use super::{Aggregator, Scope};
use crate::model::{Clocks, ClosedSlice, Code, Origin};

/// With more ended slices than this, the oldest is closed as it is.
const MOST_ENDED: usize = 2;
/// For how long after its end a slice waits to learn about its processes.
const PATIENCE: u64 = 1_000_000_000;

/// A slice that takes no new samples. Those that wait for an unwind table still go to it.
pub(super) struct EndedSlice {
    pub(super) samples: OpenSlice,
    heading: DetailedSlice,
    ended_code: Vec<Arc<Code>>,
    /// When it took its last sample.
    pub(super) ended_at: u64,
    /// Whether the waits that outlast it have yet to be cut at its end.
    pub(super) awaits_cut: bool,
}

impl Aggregator {
    /// Says when the open slice began, before it has samples.
    pub(crate) fn begin_slice(&mut self, start: Time, clocks: Clocks) {
        (self.slice.main.ticks, self.slice.main.clocks) = (Ticks::new(start, self.tick), clocks);
        self.slice.span.start = (start - clocks.offset) as u64;
        self.processes.clocks = clocks;
    }

    /// Forgets what is no longer worth its memory. Ending a slice does so too.
    pub(crate) fn tidy(&mut self) {
        self.summer.tidy(self.horizon);
        self.processes.runtimes.tidy();
    }

    /// Whether the open slice has generated code, whose names are read when it ends and may not last.
    pub(crate) fn has_fleeting_names(&mut self) -> bool {
        let is_fleeting =
            |code: &Code| code.is_growing() || matches!(code.origin, Origin::Copy { .. });
        !self.processes.ended_code.is_empty()
            || self.slice.parts().flat_map(|part| &part.code).any(|(code, _)| is_fleeting(code))
    }

    /// Ends the open slice at the last horizon, and gives its number. `heading` has its times,
    /// events and accounts.
    pub(crate) fn end_slice(&mut self, mut heading: DetailedSlice) -> u64 {
        self.tidy();
        // Without a scan of the whole system, each process is looked up at its next sample.
        self.recovering_since.take_if(|_| self.scope != Scope::System);
        let blind_spots = self.blind_spots.close(self.scope, self.samples_taken);
        heading.details.caveats.extend(blind_spots.iter().cloned());

        let number = self.slice.number();
        self.slice.span.end = self.horizon;
        let next = OpenSlice::new(number + 1, self.separate);
        self.ended.push_back(EndedSlice {
            samples: mem::replace(&mut self.slice, next),
            heading,
            ended_code: mem::take(&mut self.processes.ended_code),
            ended_at: self.horizon,
            awaits_cut: self.has_waits,
        });
        self.processes.ended.end_slice();
        number
    }

    /// How many slices have ended, and are not closed.
    pub(crate) fn ended_slices(&self) -> usize {
        self.ended.len()
    }

    /// Closes the oldest ended slice, unless it has reason to wait. The lookups that were taken at
    /// horizons up to `answered_through` have had their replies.
    pub(crate) fn close_settled_slice(&mut self, answered_through: u64) -> Option<ClosedSlice> {
        let EndedSlice { samples, ended_at, awaits_cut, .. } = self.ended.front()?;
        let is_loading = |key| {
            self.processes.identity(key).is_some_and(|known| known.program == Program::Loading)
        };
        let awaits_processes = self.horizon < ended_at + PATIENCE
            && (answered_through < *ended_at || samples.owners.processes().any(is_loading));
        let awaits_stacks = *awaits_cut || self.summer.holds_any_of(samples.number());
        if (awaits_processes || awaits_stacks) && self.ended.len() <= MOST_ENDED {
            return None;
        }
        self.close_slice()
    }

    /// Closes the oldest ended slice. Samples that still wait are kept without their stacks.
    pub(crate) fn close_slice(&mut self) -> Option<ClosedSlice> {
        let EndedSlice { mut samples, mut heading, ended_code, .. } = self.ended.pop_front()?;
        self.summer.give_up(&self.kernel, &mut samples);
        samples.add_unsampled_time();
        for (wait, stack) in mem::take(&mut samples.main.kept_stacks) {
            self.sleepers.keep(wait, stack);
        }
        let (limit, mut stacks) = (self.summer.limits.longest_chain as u64, 0);
        for part in samples.parts() {
            self.processes.questions.append(&mut part.questions);
            stacks += part.chains_cut;
        }
        heading.details.caveats.extend((stacks > 0).then_some(Caveat::ChainsCut { limit, stacks }));
        let closed = samples.close(heading, &mut self.processes, &self.kernel.kernel.label);
        self.processes.ended.close_oldest_slice();
        Some(ClosedSlice { ended_code, ..closed })
    }
}
