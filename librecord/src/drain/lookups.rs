//! Reading `/proc` and `/sys` for the aggregator. That can wait for a profiled process, so workers
//! do it.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Arc, Weak};

use libperf::procfs::{self, Details};
use libperf::sampling::waits::{SleepingStack, Unfinished};
use libperf::sampling::{self, Instructions, Waker};

use super::cgroups::{self, TaskCgroups};
use super::runtimes;
use super::users::Users;
use crate::model::{LentRuntime, Lookup, Reply};
use crate::pool::{Pool, Work};

/// Workers wait while this many replies are unread.
const MOST_REPLIES: usize = 256;
/// A lookup that takes longer is no longer waited for. Its reply is still used.
pub(super) const PATIENCE: u64 = 30_000_000_000;
const LARGEST_STACK_COPY: u64 = 64 << 10;

pub(super) struct Lookups {
    pool: Pool<Caches>,
    /// A process can make a read of its memory wait for ever, so that has workers of its own.
    memory_pool: Pool<()>,
    reader: Reader,
    replies: Receiver<Reply>,
    /// For each round that had lookups, its horizon, and a token that they hold until they are
    /// answered or dropped.
    unanswered: VecDeque<(u64, Weak<()>)>,
}

impl Lookups {
    pub(super) fn new(waker: Waker, reads_arguments: bool) -> Self {
        let (sender, replies) = mpsc::sync_channel(MOST_REPLIES);
        let argument_bytes =
            if reads_arguments { libstore::Process::COMMAND_LINE_LIMIT } else { 0 };
        let reader = Reader { sender, waker, argument_bytes, has_our_pids: procfs::has_our_pids() };
        let (pool, memory_pool) = (Pool::new("op-proc"), Pool::new("op-frames"));
        Self { pool, memory_pool, reader, replies, unanswered: VecDeque::new() }
    }

    /// Takes the lookups of the round that reached `horizon`.
    pub(super) fn submit(&mut self, lookups: Vec<Lookup>, horizon: u64) {
        self.unanswered.retain(|(at, token)| token.strong_count() > 0 && at + PATIENCE > horizon);
        let token = Arc::new(());
        if !lookups.is_empty() {
            self.unanswered.push_back((horizon, Arc::downgrade(&token)));
        }
        self.pool.submit(lookups.into_iter().map(|lookup| -> Work<Caches> {
            let (reader, token) = (self.reader.clone(), token.clone());
            Box::new(move |caches| {
                // Samples may be going unnamed for want of these. The others can wait for a round.
                let is_urgent = matches!(lookup, Lookup::Scan(_) | Lookup::Cgroups);
                reader.answer(lookup, caches);
                drop(token);
                if is_urgent {
                    reader.waker.wake();
                }
            })
        }));
    }

    pub(super) fn read_frames(&self, loans: Vec<LentRuntime>) {
        self.memory_pool.submit(loans.into_iter().map(|lent| -> Work<()> {
            let reader = self.reader.clone();
            Box::new(move |_| reader.send(runtimes::read(lent, reader.has_our_pids)))
        }));
    }

    /// Copies `size` bytes of the stack of each sleeper, and its frames by the instructions that it comes
    /// with. The workers hold `token` until then.
    pub(super) fn read_sleepers(
        &self,
        sleepers: impl Iterator<Item = (Option<Instructions>, Unfinished)>,
        size: usize,
        token: &Arc<()>,
    ) {
        let readable = sleepers.filter(|_| self.reader.has_our_pids);
        self.memory_pool.submit(readable.map(|(instructions, sleeper)| -> Work<()> {
            let (reader, token) = (self.reader.clone(), token.clone());
            Box::new(move |_| {
                if let Some(stack) = SleepingStack::read(&sleeper, size, instructions.as_ref()) {
                    let (tid, left_at) = (sleeper.task.tid, sleeper.left_at);
                    reader.send(Reply::Sleeper { tid, left_at, stack });
                }
                drop(token);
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

/// Each worker has its own.
#[derive(Default)]
struct Caches {
    users: Users,
    cgroups: TaskCgroups,
}

#[derive(Clone)]
struct Reader {
    sender: SyncSender<Reply>,
    waker: Waker,
    /// With 0, arguments never enter this process.
    argument_bytes: usize,
    /// If not, the details under a PID are some other process's.
    has_our_pids: bool,
}

impl Reader {
    fn answer(&self, lookup: Lookup, caches: &mut Caches) {
        match lookup {
            Lookup::Scan(pid) => {
                let began = sampling::now();
                let pids = pid.map_or_else(|| procfs::pids().unwrap_or_default(), |pid| vec![pid]);
                for pid in pids {
                    self.send(Reply::Process(procfs::process(pid)));
                    self.send_details(Details::read, pid, &mut caches.users);
                }
                self.send(Reply::Scanned { began, pid });
            }
            Lookup::Details(pid) => self.send_details(Details::read, pid, &mut caches.users),
            Lookup::ChangeableDetails(pid) => {
                self.send_details(Details::read_changeable, pid, &mut caches.users);
            }
            Lookup::StackPages { tid, sp } if self.has_our_pids => {
                procfs::map_stack_pages(tid, sp, LARGEST_STACK_COPY);
            }
            Lookup::StackPages { .. } => {}
            Lookup::Cgroups => self.send(Reply::Cgroups(cgroups::list())),
            Lookup::Cgroup(query) => {
                if let Some(path) = caches.cgroups.find(&query) {
                    self.send(Reply::Cgroup(query.process, path));
                }
            }
        }
    }

    fn send_details(&self, read: fn(u32, usize) -> Option<Details>, pid: u32, users: &mut Users) {
        if self.has_our_pids
            && let Some(details) = read(pid, self.argument_bytes)
        {
            let user = users.get(details.uid);
            self.send(Reply::Details(details, user));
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
