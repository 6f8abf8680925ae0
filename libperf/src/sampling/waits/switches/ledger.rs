//! Giving the waits that switch records tell of the stacks that were seen.
//!
//! A long wait has its own stack, or none. A short one is seen only by chance, with odds in proportion
//! to its length, so one that was seen stands for the thread's short ones that were not.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::sampling::Task;
use crate::sampling::waits::{Activity, SleepingStack, ThreadTime, WaitPart};

/// A wait of this length is all but sure to be looked at.
const LONG: u64 = 20_000_000;
/// Short waits are summed for no longer than this, so that they keep their time.
const LONGEST_POOL: u64 = 100_000_000;
/// No more threads keep a copy of their stack.
const MOST_STACKS: usize = 1024;

#[derive(Clone)]
struct Look {
    stack: Arc<SleepingStack>,
    state: Activity,
    ended_at: u64,
}

struct Absence {
    /// From when it has not been charged.
    from: u64,
    is_preempted: bool,
    was_cut: bool,
    was_looked_at: bool,
    look: Option<Look>,
}

/// Short stretches of time that have not been charged.
#[derive(Default)]
struct Pool {
    span: Range<u64>,
    weight: u64,
}

impl Pool {
    /// Returns whether it is due.
    fn add(&mut self, span: Range<u64>) -> bool {
        let start = if self.weight == 0 { span.start } else { self.span.start };
        self.weight += span.end - span.start;
        self.span = start..span.end;
        span.end.saturating_sub(start) >= LONGEST_POOL
    }

    fn take(&mut self, state: Activity) -> Option<WaitPart> {
        let Self { span, weight } = std::mem::take(self);
        (weight > 0).then_some(WaitPart { state, span, weight })
    }
}

#[derive(Default)]
struct Thread {
    absence: Option<Absence>,
    /// Set while it is on a CPU, to the time from which that has not been counted.
    running_since: Option<u64>,
    running: Pool,
    last_look_at: u64,
    last_short_look: Option<Look>,
    naps: Pool,
    queued: Pool,
}

impl Thread {
    fn charge(&mut self, task: Task, wait: &Absence, end: u64, charged: &mut Vec<ThreadTime>) {
        let span = wait.from..end.max(wait.from);
        if wait.is_preempted {
            if self.queued.add(span) {
                self.charge_queued(task, charged);
            }
        } else if wait.was_cut || span.end - span.start >= LONG {
            let look = wait.look.clone();
            let state = look.as_ref().map_or(Activity::Sleeping, |look| look.state);
            let (part, stack) = (WaitPart::whole(state, span), look.map(|look| look.stack));
            charged.push(ThreadTime { task, part, stack });
        } else {
            self.last_short_look = wait.look.clone().or(self.last_short_look.take());
            if self.naps.add(span) || wait.look.is_some() {
                self.charge_naps(task, charged);
            }
        }
    }

    fn charge_queued(&mut self, task: Task, charged: &mut Vec<ThreadTime>) {
        let part = self.queued.take(Activity::Queued);
        charged.extend(part.map(|part| ThreadTime { task, part, stack: None }));
    }

    fn charge_naps(&mut self, task: Task, charged: &mut Vec<ThreadTime>) {
        let look = self.last_short_look.as_ref();
        let part = self.naps.take(look.map_or(Activity::Sleeping, |look| look.state));
        let stack = look.map(|look| look.stack.clone());
        charged.extend(part.map(|part| ThreadTime { task, part, stack }));
    }

    fn count_running(&mut self, until: u64) {
        if let Some(since) = self.running_since.as_mut().filter(|since| **since < until) {
            self.running.add(std::mem::replace(since, until)..until);
        }
    }

    fn charge_pools(&mut self, task: Task, until: u64, charged: &mut Vec<ThreadTime>) {
        self.count_running(until);
        let part = self.running.take(Activity::Running);
        charged.extend(part.map(|part| ThreadTime { task, part, stack: None }));
        self.charge_naps(task, charged);
        self.charge_queued(task, charged);
    }

    fn has_stack(&self) -> bool {
        self.last_short_look.is_some() || self.absence.as_ref().is_some_and(|it| it.look.is_some())
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    threads: HashMap<Task, Thread>,
    pub(super) charged: Vec<ThreadTime>,
}

impl Ledger {
    pub(super) fn leave(&mut self, task: Task, time: u64, is_preempted: bool) {
        let absence =
            Absence { from: time, is_preempted, was_cut: false, was_looked_at: false, look: None };
        let thread = self.threads.entry(task).or_default();
        thread.count_running(time);
        (thread.absence, thread.running_since) = (Some(absence), None);
    }

    pub(super) fn resume(&mut self, task: Task, time: u64) {
        let thread = self.threads.entry(task).or_default();
        thread.running_since = Some(time);
        if let Some(mut wait) = thread.absence.take() {
            wait.look.take_if(|look| look.ended_at >= time);
            thread.charge(task, &wait, time, &mut self.charged);
        }
    }

    /// Charges its sums, while its time still goes by the name and the program that it had.
    pub(super) fn settle(&mut self, task: Task, time: u64) {
        let thread = self.threads.entry(task).or_default();
        thread.charge_pools(task, time, &mut self.charged);
        // A command's first record is that of its exec.
        if thread.absence.is_none() {
            thread.running_since.get_or_insert(time);
        }
    }

    /// The thread that ran it has taken the leader's ID, and no record ends the one that it had.
    pub(super) fn exec(&mut self, task: Task, time: u64) {
        let is_former = |other: &Task, _: &mut Thread| other.pid == task.pid && *other != task;
        for (former, mut thread) in self.threads.extract_if(is_former) {
            thread.charge_pools(former, time, &mut self.charged);
        }
        self.settle(task, time);
    }

    pub(super) fn exit(&mut self, task: Task, time: u64) {
        self.settle(task, time);
        self.threads.remove(&task);
    }

    /// Charges all that is from before `until`. Every look so far has ended before the last record
    /// that was read, so a thread that is still away was asleep throughout its look.
    pub(super) fn cut(&mut self, until: u64) {
        for (&task, thread) in &mut self.threads {
            if let Some(mut wait) = thread.absence.take_if(|wait| wait.from < until) {
                wait.was_cut = true;
                thread.charge(task, &wait, until, &mut self.charged);
                thread.absence = Some(Absence { from: until, ..wait });
            }
            thread.charge_pools(task, until, &mut self.charged);
        }
    }

    /// Up to `most` threads whose sleep has had no look, those with the oldest last look first.
    pub(super) fn unseen_sleepers(&self, most: usize) -> Vec<Task> {
        let has_room = self.threads.values().filter(|it| it.has_stack()).count() < MOST_STACKS;
        let unseen = self.threads.iter().filter(|(_, thread)| {
            let is_unseen = |wait: &Absence| !wait.is_preempted && !wait.was_looked_at;
            thread.absence.as_ref().is_some_and(is_unseen) && (has_room || thread.has_stack())
        });
        let mut unseen = Vec::from_iter(unseen.map(|(&task, it)| (it.last_look_at, task)));
        unseen.sort_unstable_by_key(|&(last_look_at, _)| last_look_at);
        unseen.into_iter().take(most).map(|(_, task)| task).collect()
    }

    /// Takes what a look that ended at `time` saw. If that was nothing, it is tried again.
    pub(super) fn note_look(
        &mut self,
        task: Task,
        stack: Option<SleepingStack>,
        is_uninterruptible: bool,
        time: u64,
    ) {
        let Some(thread) = self.threads.get_mut(&task) else { return };
        let Some(wait) = &mut thread.absence else { return };
        let state = if is_uninterruptible { Activity::Uninterruptible } else { Activity::Sleeping };
        thread.last_look_at = time;
        wait.was_looked_at = stack.is_some() || time > wait.from + 10 * LONG;
        wait.look = stack.map(|stack| Look { stack: Arc::new(stack), state, ended_at: time });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK: Task = Task { pid: 1, tid: 2 };
    const MILLISECOND: u64 = 1_000_000;

    fn sleep(ledger: &mut Ledger, millis: Range<u64>, look_ends: Option<u64>) {
        ledger.leave(TASK, millis.start * MILLISECOND, false);
        if let Some(time) = look_ends {
            ledger.note_look(TASK, Some(SleepingStack::default()), false, time * MILLISECOND);
        }
        ledger.resume(TASK, millis.end * MILLISECOND);
    }

    /// The milliseconds of each, and whether it has a stack.
    fn charged(ledger: &Ledger) -> Vec<(u64, bool)> {
        let waits = ledger.charged.iter().filter(|it| it.part.state != Activity::Running);
        waits.map(|it| (it.part.weight / MILLISECOND, it.stack.is_some())).collect()
    }

    #[test]
    fn a_nap_that_was_seen_stands_for_other_naps_and_a_long_wait_only_for_itself() {
        let mut ledger = Ledger::default();
        sleep(&mut ledger, 0..2, None);
        sleep(&mut ledger, 3..53, Some(5));
        sleep(&mut ledger, 54..57, Some(55));
        sleep(&mut ledger, 60..90, None);
        sleep(&mut ledger, 91..92, None);
        ledger.exit(TASK, 92 * MILLISECOND);
        assert_eq!(charged(&ledger), [(50, true), (5, true), (30, false), (1, true)]);
        let all: u64 = ledger.charged.iter().map(|it| it.part.weight).sum();
        assert_eq!(all, 92 * MILLISECOND);
    }

    #[test]
    fn a_look_that_outlasted_its_wait_is_not_believed() {
        let mut ledger = Ledger::default();
        sleep(&mut ledger, 0..50, Some(51));
        assert_eq!(charged(&ledger), [(50, false)]);
    }

    #[test]
    fn a_cut_wait_is_charged_once_and_keeps_its_stack() {
        let mut ledger = Ledger::default();
        ledger.leave(TASK, 0, false);
        ledger.note_look(TASK, Some(SleepingStack::default()), false, MILLISECOND);
        ledger.cut(70 * MILLISECOND);
        assert_eq!(ledger.unseen_sleepers(1), []);
        ledger.resume(TASK, 75 * MILLISECOND);
        assert_eq!(charged(&ledger), [(70, true), (5, true)]);
    }
}
