//! The time that threads ran and no sample stands for.
//!
//! A clock that follows tasks stops at each switch, and loses the ticks that fall due in one: a quarter
//! of them in a thread that does little else. Without privileges it also loses those in the kernel.

use std::mem;

use libstore::Stack;
use rustc_hash::FxHashMap;

use super::charges::{Charge, ChargedTime};
use super::open_slice::{OpenSlice, Weight};
use super::owners::OwnerId;

struct RunTime {
    /// That of its last sample, if it has any.
    owner: OwnerId,
    sampled: u64,
    measured: Option<ChargedTime>,
}

/// Those of one slice, by thread.
#[derive(Default)]
pub(super) struct RunTimes(FxHashMap<u32, RunTime>);

impl RunTimes {
    fn of(&mut self, tid: u32, owner: OwnerId) -> &mut RunTime {
        self.0.entry(tid).or_insert(RunTime { owner, sampled: 0, measured: None })
    }

    pub(super) fn add_sampled(&mut self, tid: u32, owner: OwnerId, period: u64) {
        let thread = self.of(tid, owner);
        (thread.owner, thread.sampled) = (owner, thread.sampled + period);
    }

    pub(super) fn add_measured(&mut self, tid: u32, owner: OwnerId, mut time: ChargedTime) {
        let thread = self.of(tid, owner);
        if let Some(ChargedTime { span, weight, .. }) = thread.measured.take() {
            time.span = span.start.min(time.span.start)..span.end.max(time.span.end);
            time.weight += weight;
        }
        thread.measured = Some(time);
    }
}

impl OpenSlice {
    /// Before it is closed.
    pub(super) fn add_unsampled_time(&mut self) {
        for RunTime { owner, sampled, measured } in mem::take(&mut self.run_times).0.into_values() {
            let Some(mut time) = measured.filter(|time| time.weight > sampled) else { continue };
            time.weight -= sampled;
            let weight = Weight { event: time.event, owner, time: 0, period: 0, charge: None };
            let charge = self.file_charge(Charge { times: vec![time], unfinished: None });
            self.add_charge(charge, weight, &[], Stack::NotRecorded);
        }
    }
}
