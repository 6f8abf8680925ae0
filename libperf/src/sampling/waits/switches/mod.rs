//! Waits without BPF. The kernel writes a record at every switch of a task, which gives the times.
//! The stacks come from looking at threads in `/proc` while they sleep.
//!
//! A look can wait for the process, so all this has a thread of its own.

mod ledger;
mod records;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender, TrySendError};
use std::thread;
use std::time::Duration;

use ledger::Ledger;
use records::SwitchRings;

use super::{SleepingStack, WaitPart};
use crate::procfs;
use crate::sampling::{Sampler, SamplingError, Target, Task, Waker, now};

const LOOK_INTERVAL: Duration = Duration::from_millis(4);
const LOOKS_AT_A_TIME: usize = 4;
/// With so many waits unread, their reader is woken and waited for.
const MOST_UNREAD: usize = 256;

/// One wait, or several short ones of one thread.
#[derive(Debug)]
#[non_exhaustive]
pub struct SwitchedWait {
    /// Whose.
    pub task: Task,
    /// Its state, time and weight.
    pub part: WaitPart,
    /// Missing if the thread was not seen asleep.
    pub stack: Option<Arc<SleepingStack>>,
}

/// What [`Switches`] has to tell.
#[derive(Debug)]
#[non_exhaustive]
pub enum SwitchNews {
    /// A wait, or its part up to a cut.
    Wait(SwitchedWait),
    /// All waits up to this time have been told, as was asked.
    Cut(u64),
    /// So many records found their ring full.
    Lost(u64),
}

/// Follows the tasks of a [`Sampler`] for as long as it lives.
pub struct Switches {
    news: Receiver<SwitchNews>,
    cuts: Sender<u64>,
}

impl Switches {
    /// Copies `stack_size` bytes at each look. The sampler's target must not be the system.
    pub fn start(sampler: &Sampler, stack_size: usize) -> Result<Self, SamplingError> {
        let (rings, mut ledger) = (SwitchRings::open(sampler)?, Ledger::default());
        if let Target::Process(_) = sampler.target() {
            let sleepers = sampler.opener.threads.iter().filter_map(|&tid| {
                let pid = *procfs::status_numbers(tid, "Tgid").first()? as u32;
                procfs::is_asleep(tid).then_some(Task { pid, tid })
            });
            sleepers.for_each(|task| ledger.leave(task, now(), false));
        }
        let ((outbox, news), (cuts, inbox)) = (mpsc::sync_channel(MOST_UNREAD), mpsc::channel());
        let watcher = Watcher { rings, ledger, stack_size, outbox, waker: sampler.waker() };
        thread::Builder::new().name("op-switches".into()).spawn(move || watcher.run(&inbox))?;
        Ok(Self { news, cuts })
    }

    /// Asks for the waits that have not ended, up to `until`.
    pub fn ask_for_cut(&self, until: u64) {
        let _ = self.cuts.send(until);
    }

    /// What has come since the last call.
    pub fn news(&self) -> impl Iterator<Item = SwitchNews> {
        self.news.try_iter().take(4 * MOST_UNREAD)
    }
}

struct Watcher {
    rings: SwitchRings,
    ledger: Ledger,
    stack_size: usize,
    outbox: SyncSender<SwitchNews>,
    waker: Waker,
}

impl Watcher {
    fn run(mut self, cuts: &Receiver<u64>) {
        loop {
            let cut = match cuts.recv_timeout(LOOK_INTERVAL) {
                Ok(until) => Some(until),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let lost = self.rings.replay(&mut self.ledger);
            if let Some(until) = cut {
                self.ledger.cut(until);
            }
            let waits = std::mem::take(&mut self.ledger.charged).into_iter().map(SwitchNews::Wait);
            let lost = (lost > 0).then_some(SwitchNews::Lost(lost));
            waits.chain(lost).chain(cut.map(SwitchNews::Cut)).for_each(|news| self.send(news));
            for task in self.ledger.unseen_sleepers(LOOKS_AT_A_TIME) {
                let stack = SleepingStack::from_proc(task, self.stack_size);
                let is_uninterruptible = procfs::is_uninterruptible(task.tid);
                self.ledger.note_look(task, stack, is_uninterruptible, now());
            }
        }
    }

    fn send(&self, news: SwitchNews) {
        if let Err(TrySendError::Full(news)) = self.outbox.try_send(news) {
            self.waker.wake();
            let _ = self.outbox.send(news);
        }
    }
}
