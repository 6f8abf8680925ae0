//! What a slice says besides its samples: its machine and events, and how their counters fared.

use std::ops::Range;

use libperf::sampling::{Sampler, Target, Throttling, Usage};
use libstore::{Account, Cause, Caveat, DetailedSlice, EventId, Loss, Time};

use super::hidden_samples::HiddenSamples;
use super::period_check;

pub(super) struct Headings {
    /// What all slices have in common.
    common: DetailedSlice,
    hidden_samples: HiddenSamples,
}

impl Headings {
    pub(super) fn new(common: DetailedSlice) -> Self {
        Self { common, hidden_samples: HiddenSamples::default() }
    }

    /// That of the slice which ends now. `lowered` tells of its time at a lowered rate.
    pub(super) fn next(
        &mut self,
        sampler: &mut Sampler,
        times: Range<Time>,
        lowered: Option<Caveat>,
    ) -> DetailedSlice {
        let mut slice = self.common.clone();
        (slice.start, slice.end) = (times.start, times.end);
        slice.host.cpus = sampler.cpu_count() as u32;
        for (usage, event) in sampler.take_usage().into_iter().zip((0..).map(EventId)) {
            let Usage { enabled, running, throttled, uncounted, lost } = usage;
            slice.accounts.push(Account { event, enabled, running, throttled, uncounted });
            let loss = Loss { event: Some(event), cause: Cause::RingOverflow, samples: lost };
            slice.losses.extend((lost > 0).then_some(loss));
        }
        let caveats = &mut slice.details.caveats;
        for Throttling { event, cpu, usage, .. } in sampler.take_throttling() {
            let (throttled, running) = (usage.throttled, usage.running);
            caveats.add(Caveat::Throttled { event, cpu, throttled, running });
        }
        // Long unfinished periods would look like hidden samples.
        if lowered.is_none() && sampler.has_captures() && sampler.target() == Target::System {
            caveats.extend(self.hidden_samples.since_last(sampler.periods()));
        }
        caveats.extend(lowered);
        let at_zero = sampler.events_at_zero().into_iter();
        caveats.extend(at_zero.map(|event| Caveat::StayedAtZero { event }));
        slice
    }
}

/// The caveats of the recording as a whole, which go with its last slice.
pub(super) fn last_caveats(sampler: &Sampler) -> impl Iterator<Item = Caveat> {
    let follows_tasks = sampler.target() != Target::System;
    let events = sampler.periods().into_iter();
    events.flat_map(move |(event, periods)| period_check::caveats(event, periods, follows_tasks))
}
