//! When to read a process's details from `/proc`.
//!
//! No record has a process's arguments or user, and a process can be gone before its first sample is
//! seen. So a young one is read at once and again soon, as it may be setting its title or its user.
//! From then on it is read only as it is sampled, whenever its age has doubled.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::process::Process;
use crate::model::ProcessKey;

const MILLISECOND: u64 = 1_000_000;
/// Most children have run exec by this age, and need no reading of their own.
const SHORTEST_PAUSE: u64 = 10 * MILLISECOND;
/// The least time from one reading to the next that samples bring about.
const SAMPLED_PAUSE: u64 = 250 * MILLISECOND;
const LONGEST_PAUSE: u64 = 60_000 * MILLISECOND;
/// Before this age, a program has hardly reached its own code.
const STARTING: u64 = 3 * MILLISECOND;
/// The age of the last reading that needs no sample.
const YOUTH: u64 = 125 * MILLISECOND;
/// Processes without samples get one reading in this time, and can save up for a burst. In a storm
/// of forks the others are read only if they are sampled and still there.
const UNSAMPLED_INTERVAL: u64 = 5 * MILLISECOND;
const UNSAMPLED_BURST: u64 = 400;
/// Past this many planned readings, a new process is read only when it is sampled.
const MOST_PLANNED: usize = 4096;

#[derive(Default)]
pub(super) struct Readings {
    planned: BinaryHeap<Reverse<(u64, ProcessKey)>>,
    /// The processes that were sampled in this round, and are due.
    sampled: Vec<ProcessKey>,
    /// The readings of processes without samples have used their allowance up to this time.
    spent_until: u64,
}

impl Readings {
    pub(super) fn plan_after_fork(&mut self, key: ProcessKey, time: u64) {
        self.plan(key, time + SHORTEST_PAUSE);
    }

    pub(super) fn plan(&mut self, key: ProcessKey, due: u64) {
        if self.planned.len() < MOST_PLANNED {
            self.planned.push(Reverse((due, key)));
        }
    }

    /// A reading at `time` found no arguments, as in the middle of an exec.
    pub(super) fn plan_after_failure(&mut self, process: &Process, time: u64) {
        if time < process.began + YOUTH {
            self.plan(process.identity.key, time + SHORTEST_PAUSE);
        }
    }

    #[inline]
    pub(super) fn note_sample(&mut self, process: &mut Process, time: u64) {
        if time >= process.next_reading {
            process.next_reading = u64::MAX;
            self.sampled.push(process.identity.key);
        }
    }

    pub(super) fn next_due(&self) -> Option<u64> {
        self.planned.peek().map(|&Reverse((due, _))| due)
    }

    /// The processes that are due, each once, and whether that is by plan.
    pub(super) fn take_due(&mut self, now: u64) -> Vec<(ProcessKey, bool)> {
        let mut due = Vec::new();
        while let Some(&Reverse((time, key))) = self.planned.peek()
            && time <= now
        {
            self.planned.pop();
            due.push((key, true));
        }
        due.extend(self.sampled.drain(..).map(|key| (key, false)));
        due.sort_by_key(|&(key, _)| key);
        due.dedup_by_key(|&mut (key, _)| key);
        due
    }

    /// Returns whether a live process that is due is to be read, and settles when it is next due.
    pub(super) fn grant(&mut self, process: &mut Process, is_planned: bool, now: u64) -> bool {
        let age = now.saturating_sub(process.began);
        if is_planned && age < YOUTH {
            let pause = if age < STARTING { 0 } else { YOUTH - age };
            self.plan(process.identity.key, now + pause.max(SHORTEST_PAUSE));
        }
        if !process.is_sampled && !self.spend(now) {
            return false;
        }
        if process.is_sampled {
            process.check_files_if_lasting(now);
        }
        process.next_reading = now + age.clamp(SAMPLED_PAUSE, LONGEST_PAUSE);
        true
    }

    fn spend(&mut self, now: u64) -> bool {
        let saved_since = now.saturating_sub(UNSAMPLED_BURST * UNSAMPLED_INTERVAL);
        let spent_until = self.spent_until.max(saved_since) + UNSAMPLED_INTERVAL;
        if spent_until <= now {
            self.spent_until = spent_until;
        }
        spent_until <= now
    }
}
