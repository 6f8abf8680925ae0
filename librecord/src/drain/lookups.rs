//! Reading `/proc` and `/sys` for the aggregator. That can wait for a profiled process, so workers
//! do it.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Arc, Weak};

use libperf::procfs;
use libperf::sampling::{self, Waker};

use super::cgroups;
use crate::model::{CgroupQuery, Lookup, Reply};
use crate::pool::{Pool, Work};

/// Workers wait while this many replies are unread.
const MOST_REPLIES: usize = 256;
/// A lookup that takes longer is no longer waited for. Its reply is still used.
pub(super) const PATIENCE: u64 = 30_000_000_000;

pub(super) struct Lookups {
    pool: Pool<()>,
    outbox: Outbox,
    replies: Receiver<Reply>,
    /// For each round that had lookups, its horizon, and a token that they hold until they are
    /// answered or dropped.
    unanswered: VecDeque<(u64, Weak<()>)>,
}

impl Lookups {
    pub(super) fn new(waker: Waker) -> Self {
        let (sender, replies) = mpsc::sync_channel(MOST_REPLIES);
        let (pool, outbox) = (Pool::new("op-proc"), Outbox { sender, waker });
        Self { pool, outbox, replies, unanswered: VecDeque::new() }
    }

    /// Takes the lookups of the round that reached `horizon`.
    pub(super) fn submit(&mut self, lookups: Vec<Lookup>, horizon: u64) {
        self.unanswered.retain(|(at, token)| token.strong_count() > 0 && at + PATIENCE > horizon);
        let token = Arc::new(());
        if !lookups.is_empty() {
            self.unanswered.push_back((horizon, Arc::downgrade(&token)));
        }
        self.pool.submit(lookups.into_iter().map(|lookup| -> Work<()> {
            let (outbox, token) = (self.outbox.clone(), token.clone());
            Box::new(move |()| {
                // Samples may be going unnamed for want of these. The others can wait for a round.
                let is_urgent = matches!(lookup, Lookup::Scan(_) | Lookup::Cgroups);
                outbox.answer(lookup);
                drop(token);
                if is_urgent {
                    outbox.waker.wake();
                }
            })
        }));
    }

    /// The horizon of the oldest round that is not fully answered.
    pub(super) fn oldest_unanswered(&self) -> Option<u64> {
        self.unanswered.iter().find(|(_, token)| token.strong_count() > 0).map(|(at, _)| *at)
    }

    /// At least all that had come before the call.
    pub(super) fn replies(&self) -> impl Iterator<Item = Reply> {
        self.replies.try_iter().take(4 * MOST_REPLIES)
    }
}

#[derive(Clone)]
struct Outbox {
    sender: SyncSender<Reply>,
    waker: Waker,
}

impl Outbox {
    fn answer(&self, lookup: Lookup) {
        match lookup {
            Lookup::Scan(pid) => {
                let began = sampling::now();
                let pids = pid.map_or_else(|| procfs::pids().unwrap_or_default(), |pid| vec![pid]);
                pids.into_iter().for_each(|pid| self.send(Reply::Process(procfs::process(pid))));
                self.send(Reply::Scanned { began, pid });
            }
            Lookup::Cgroups => self.send(Reply::Cgroups(cgroups::list())),
            Lookup::Cgroup(CgroupQuery { process, tid, ancestors }) => {
                let mut tasks = [tid].into_iter().chain(ancestors).filter(|&id| id != 0);
                if let Some(path) = tasks.find_map(procfs::cgroup) {
                    self.send(Reply::Cgroup(process, path.into()));
                }
            }
        }
    }

    /// Nobody listens once the recording has ended.
    fn send(&self, reply: Reply) {
        if let Err(TrySendError::Full(reply)) = self.sender.try_send(reply) {
            self.waker.wake();
            let _ = self.sender.send(reply);
        }
    }
}
