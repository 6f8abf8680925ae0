//! Starting the measuring of waits, and cutting those that outlast a slice.
//!
//! A cut takes up to three passes over all threads. The first finds the sleepers, and the second gets
//! the registers of the new ones, whose stacks workers then read. The last cuts the waits, and shows
//! which of those threads have slept through their reading.

use std::sync::{Arc, Weak};

use libperf::sampling::waits::{Switches, WaitPlan, WaitProgram};
use libperf::sampling::{CaptureError, Sampler, SamplingError, Stacks, Target, now};
use libstore::{Account, Caveat, DetailedSlice, Event, EventId};

use super::lookups::Lookups;
use crate::aggregate::Aggregator;

/// A slice's waits are cut so long after its end. Most have ended by then, and brought their stacks.
const DELAY: u64 = 100_000_000;
/// For so long a cut waits for the stacks.
const PATIENCE: u64 = 1_000_000_000;

/// A cut that has begun.
struct Cut {
    until: u64,
    began: u64,
    /// Alive until the stacks have been read.
    readers: Weak<()>,
}

pub(super) struct Waits {
    plan: WaitPlan,
    /// Present in place of the sampler's BPF program.
    switches: Option<Switches>,
    cut: Option<Cut>,
    lost_switches: u64,
}

impl Waits {
    /// Has the waits of `sampler`'s target and of `others` measured. Where BPF is refused it also gives
    /// the reason, and the whole system then goes without.
    pub(super) fn start(
        sampler: &mut Sampler,
        plan: WaitPlan,
        others: &[u32],
    ) -> Result<(Option<Self>, Option<CaptureError>), SamplingError> {
        let mut waits = Self { plan, switches: None, cut: None, lost_switches: 0 };
        let refusal = sampler.add_waits(plan, others).err();
        if refusal.is_some() {
            if sampler.target() == Target::System {
                return Ok((None, refusal));
            }
            waits.switches = Some(Switches::start(sampler, waits.copy_size())?);
        }
        Ok((Some(waits), refusal))
    }

    fn copy_size(&self) -> usize {
        match self.plan.stacks {
            Stacks::Copied(bytes) => bytes as usize,
            _ => 256,
        }
    }

    /// Adds its events to a slice that has its times and all others, with what went wrong.
    pub(super) fn describe(&mut self, sampler: &mut Sampler, slice: &mut DetailedSlice) {
        let time = slice.end.abs_diff(slice.start) * u64::from(slice.host.cpus);
        for event in Event::of_waits(self.plan.rate) {
            let id = EventId(slice.events.len() as u32);
            slice.events.push(event);
            slice.accounts.push(Account {
                event: id,
                enabled: time,
                running: time,
                ..Default::default()
            });
        }
        let caveats = &mut slice.details.caveats;
        let nanoseconds = sampler.waits().map_or(0, WaitProgram::take_lost);
        caveats.extend((nanoseconds > 0).then_some(Caveat::WaitsLost { nanoseconds }));
        let records = std::mem::take(&mut self.lost_switches);
        caveats.extend((records > 0).then_some(Caveat::SwitchesLost { records }));
    }

    /// When there is next something to do, if that is not at once.
    pub(super) fn idle_until(&self, aggregator: &Aggregator) -> Option<u64> {
        aggregator.uncut_end().filter(|_| self.cut.is_none()).map(|end| end + DELAY)
    }

    /// The end of the slice whose waits are due to be cut.
    fn due(&self, aggregator: &Aggregator) -> Option<u64> {
        self.idle_until(aggregator).filter(|&time| time <= now()).map(|time| time - DELAY)
    }

    /// Takes in what switch records have told. Call it before each round's samples.
    pub(super) fn follow_switches(&mut self, aggregator: &mut Aggregator) {
        let Some(switches) = &self.switches else { return };
        let due = self.due(aggregator);
        if let Some(until) = due {
            self.cut = Some(Cut { until, began: now(), readers: Weak::new() });
        }
        let mut is_done = self.cut.as_ref().is_some_and(|cut| cut.began + PATIENCE < now());
        for report in switches.catch_up(due) {
            aggregator.add_thread_times(report.times);
            self.lost_switches += report.lost;
            is_done |= self.cut.as_ref().is_some_and(|cut| report.cut == Some(cut.until));
        }
        if let Some(Cut { until, .. }) = self.cut.take_if(|_| is_done) {
            aggregator.add_cut_waits(&[], until, now());
        }
    }

    /// Has the program tell for how long tasks have run. Call it as a slice ends.
    pub(super) fn count_running(sampler: &mut Sampler, aggregator: &mut Aggregator) {
        let follows_tasks = sampler.target() != Target::System;
        if let Some(program) = sampler.waits().filter(|_| follows_tasks) {
            aggregator.add_thread_times(or_none(program.count_running()));
        }
    }

    /// Goes on with the program's cut that is due, if one is. Call it after each round's samples.
    pub(super) fn advance_cut(
        &mut self,
        sampler: &mut Sampler,
        aggregator: &mut Aggregator,
        lookups: &Lookups,
    ) {
        let Some(program) = sampler.waits() else { return };
        if let Some(until) = self.due(aggregator) {
            let readers = self.read_sleepers(program, until, aggregator, lookups);
            self.cut = Some(Cut { until, began: now(), readers });
        }
        let is_ready =
            |cut: &mut Cut| cut.readers.strong_count() == 0 || cut.began + PATIENCE < now();
        if let Some(Cut { until, .. }) = self.cut.take_if(is_ready) {
            lookups.replies().for_each(|reply| aggregator.add_reply(reply, now()));
            aggregator.add_cut_waits(&or_none(program.cut(until)), until, now());
        }
    }

    fn read_sleepers(
        &self,
        program: &mut WaitProgram,
        until: u64,
        aggregator: &mut Aggregator,
        lookups: &Lookups,
    ) -> Weak<()> {
        let (chosen, readers) =
            (aggregator.choose_sleepers(&or_none(program.look(until, &[]))), Arc::new(()));
        if !chosen.is_empty() {
            let described = or_none(program.look(until, &chosen)).into_iter();
            let described = described.filter(|sleeper| sleeper.details.is_some());
            let jobs =
                described.map(|sleeper| (aggregator.instructions_for(sleeper.task.pid), sleeper));
            lookups.read_sleepers(jobs, self.copy_size(), &readers);
        }
        Arc::downgrade(&readers)
    }
}

/// A wait that a failed pass has left uncut still counts for the slice in which it ends.
fn or_none<T>(found: Result<Vec<T>, CaptureError>) -> Vec<T> {
    found.unwrap_or_else(|error| {
        tracing::warn!("the waits that outlast a slice are missing from it: {error}");
        Vec::new()
    })
}
