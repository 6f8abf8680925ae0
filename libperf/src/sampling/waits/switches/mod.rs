//! Waits without BPF. The kernel writes a record at every switch of a task, which gives the times.
//! The stacks come from looking at threads in `/proc` while they sleep.
//!
//! A look can wait for the process, so all this has a thread of its own.

mod ledger;
mod records;

use std::mem;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use ledger::Ledger;
use records::SwitchRings;

use super::{SleepingStack, ThreadTime};
use crate::procfs;
use crate::sampling::{Sampler, SamplingError, Target, Task, now};

const LOOK_INTERVAL: Duration = Duration::from_millis(4);
const LOOKS_AT_A_TIME: usize = 4;
/// For so long a report is waited for. One that is later comes with the next.
const PATIENCE: Duration = Duration::from_millis(50);

/// What has happened since the last report.
#[derive(Debug)]
#[non_exhaustive]
pub struct SwitchReport {
    /// Single waits, and sums of short ones and of time on CPUs.
    pub times: Vec<ThreadTime>,
    /// So many records found their ring full.
    pub lost: u64,
    /// The time up to which it also has the waits that have not ended, if that was asked for.
    pub cut: Option<u64>,
}

/// Follows the tasks of a [`Sampler`] for as long as it lives.
pub struct Switches {
    requests: Sender<Option<u64>>,
    reports: Receiver<SwitchReport>,
}

impl Switches {
    /// Copies `stack_size` bytes at each look. The sampler's target must not be the system.
    pub fn start(sampler: &Sampler, stack_size: usize) -> Result<Self, SamplingError> {
        let (rings, mut ledger) = (SwitchRings::open(sampler)?, Ledger::default());
        if let Target::Process(_) = sampler.target() {
            for &tid in &sampler.opener.threads {
                let Some(&pid) = procfs::status_numbers(tid, "Tgid").first() else { continue };
                let task = Task { pid: pid as u32, tid };
                match procfs::is_asleep(tid) {
                    true => ledger.leave(task, now(), false),
                    false => ledger.resume(task, now()),
                }
            }
        }
        let ((outbox, reports), (requests, inbox)) = (mpsc::channel(), mpsc::channel());
        let watcher = Watcher { rings, ledger, stack_size, lost: 0 };
        let watch = move || watcher.run(&inbox, &outbox);
        thread::Builder::new().name("op-switches".into()).spawn(watch)?;
        Ok(Self { requests, reports })
    }

    /// The reports up to now. With a `cut`, one has the unfinished waits up to that time.
    pub fn catch_up(&self, cut: Option<u64>) -> Vec<SwitchReport> {
        let mut reports = Vec::from_iter(self.reports.try_iter());
        let _ = self.requests.send(cut);
        reports.extend(self.reports.recv_timeout(PATIENCE));
        reports
    }
}

struct Watcher {
    rings: SwitchRings,
    ledger: Ledger,
    stack_size: usize,
    lost: u64,
}

impl Watcher {
    fn run(mut self, requests: &Receiver<Option<u64>>, reports: &Sender<SwitchReport>) {
        let mut next_look = 0;
        loop {
            let pause = Duration::from_nanos(u64::saturating_sub(next_look, now()));
            let request = requests.recv_timeout(pause);
            self.lost += self.rings.replay(&mut self.ledger);
            match request {
                Ok(cut) => _ = reports.send(self.report(cut)),
                Err(RecvTimeoutError::Timeout) => {
                    self.look();
                    next_look = now() + LOOK_INTERVAL.as_nanos() as u64;
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn report(&mut self, cut: Option<u64>) -> SwitchReport {
        if let Some(until) = cut {
            self.ledger.cut(until);
        }
        SwitchReport {
            times: mem::take(&mut self.ledger.charged),
            lost: mem::take(&mut self.lost),
            cut,
        }
    }

    fn look(&mut self) {
        for task in self.ledger.unseen_sleepers(LOOKS_AT_A_TIME) {
            let stack = SleepingStack::from_proc(task, self.stack_size);
            let is_uninterruptible = procfs::is_uninterruptible(task.tid);
            self.ledger.note_look(task, stack, is_uninterruptible, now());
        }
    }
}
