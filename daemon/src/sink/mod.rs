//! The thread that writes slices to the store, so that a slow disk never holds up the rings.

mod backlog;
mod seal;
mod store;
#[cfg(test)]
mod tests;

use std::io;
use std::mem;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::SystemTime;

use libstore::{Cause, Caveats, SessionDir, Slice, Time};

#[cfg(any(test, feature = "replay"))]
pub(crate) use seal::seal;
pub(crate) use store::Store;

use crate::lock;
use crate::naming::Namer;
use crate::recorder::ClosedSlice;
use backlog::Backlog;
use libcontrol::Totals;

/// Past this many waiting slices, new ones are counted as lost to a slow disk.
const QUEUE_LIMIT: usize = 4;

pub(crate) fn time_of_day() -> Time {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as Time)
}

/// A slice on its way to the store.
pub(crate) struct Delivery {
    pub(crate) closed: ClosedSlice,
    pub(crate) namer: Arc<Namer>,
    /// If there are any, only the samples in these binaries are kept.
    filter: Vec<PathBuf>,
}

impl Delivery {
    /// What all deliveries of one recording have in common. `slice` has its host and events.
    pub(crate) fn template(slice: Slice, namer: Arc<Namer>, filter: Vec<PathBuf>) -> Self {
        Self { closed: ClosedSlice { slice, ..ClosedSlice::default() }, namer, filter }
    }

    pub(crate) fn with(&self, mut closed: ClosedSlice) -> Self {
        closed.slice.host = self.closed.slice.host.clone();
        closed.slice.events = self.closed.slice.events.clone();
        Self { closed, namer: self.namer.clone(), filter: self.filter.clone() }
    }
}

enum Message {
    Slice(Box<Delivery>),
    Task(Box<dyn FnOnce(&mut Store) + Send>),
}

fn writer_failure(cause: &str) -> libstore::Error {
    let source = io::Error::other(format!("its writer has failed: {cause}"));
    libstore::Error::Io { path: "the store".into(), source }
}

/// What has gone wrong, each until the same kind of work succeeds.
#[derive(Default)]
struct Failures {
    write: Option<String>,
    sync: Option<String>,
    panic: Option<String>,
}

/// What the sink thread shares with the others.
#[derive(Default)]
struct Ledger {
    totals: Mutex<Totals>,
    drained_at: Mutex<Option<u64>>,
    caveats: Mutex<Caveats>,
    backlog: Mutex<Backlog>,
    failures: Mutex<Failures>,
}

impl Ledger {
    /// Sets one kind of failure, shows it in the totals, and gives what it was before.
    fn set_failure(
        &self,
        kind: fn(&mut Failures) -> &mut Option<String>,
        error: Option<&libstore::Error>,
    ) -> Option<String> {
        let mut failures = lock(&self.failures);
        let before = mem::replace(kind(&mut failures), error.map(ToString::to_string));
        let Failures { write, sync, panic } = &*failures;
        lock(&self.totals).write_error = [panic, write, sync].into_iter().find_map(Clone::clone);
        before
    }

    fn count(&self, slice: &Slice) {
        let mut totals = lock(&self.totals);
        for loss in slice.losses.iter().filter(|loss| loss.cause != Cause::Filtered) {
            *totals.lost.entry(loss.cause.to_string()).or_default() += loss.samples;
        }
        totals.throttled_seconds +=
            slice.accounts.iter().map(|account| account.throttled as f64 / 1e9).sum::<f64>();
    }
}

/// The way to the sink thread, which ends with the last of these.
#[derive(Clone)]
pub(crate) struct Inlet {
    messages: SyncSender<Message>,
    ledger: Arc<Ledger>,
}

impl Inlet {
    /// Takes the session directory's lock, and starts the thread.
    pub(crate) fn open(session: SessionDir) -> Result<Self, libstore::Error> {
        let (ledger, path) = (Arc::<Ledger>::default(), session.path().to_owned());
        let mut store = Store::new(session, ledger.clone())?;
        let (messages, inbox) = mpsc::sync_channel(QUEUE_LIMIT);
        let serve = move || {
            loop {
                let message = match inbox.recv_timeout(store.time_to_chores()) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    received => received.ok(),
                };
                let is_idle = message.is_none();
                match message {
                    // A failure is counted in the store and shown in the totals.
                    Some(Message::Slice(delivery)) => {
                        _ = store.guard(|store| store.write(*delivery))
                    }
                    Some(Message::Task(task)) => task(&mut store),
                    None => {}
                }
                if is_idle || store.are_chores_overdue() {
                    store.do_chores();
                }
            }
        };
        let thread = thread::Builder::new().name("op-sink".into()).spawn(serve);
        thread
            .map(|_| Self { messages, ledger })
            .map_err(|source| libstore::Error::Io { path, source })
    }

    /// Hands over a slice without waiting.
    pub(crate) fn offer(&self, delivery: Delivery) {
        let (message, cause) = match self.messages.try_send(Message::Slice(Box::new(delivery))) {
            Ok(()) => return,
            Err(TrySendError::Full(message)) => (message, Cause::WriterBehind),
            Err(TrySendError::Disconnected(message)) => (message, Cause::WriteFailed),
        };
        if let Message::Slice(delivery) = message {
            let remains = backlog::without_samples(&delivery.closed.slice, cause);
            self.ledger.count(&remains);
            lock(&self.ledger.backlog).push(remains, delivery.closed.caveats);
        }
    }

    /// Runs `task` on the sink thread, after all that was handed over before.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Store) -> Result<T, libstore::Error> + Send + 'static,
    ) -> Result<T, libstore::Error> {
        let (result, outcome) = mpsc::channel();
        let task = Box::new(move |store: &mut Store| _ = result.send(store.guard(task)));
        let _ = self.messages.send(Message::Task(task));
        outcome.recv().unwrap_or_else(|_| Err(writer_failure("its thread has ended")))
    }

    /// False from a panic until samples are next written.
    pub(crate) fn is_healthy(&self) -> bool {
        lock(&self.ledger.failures).panic.is_none()
    }

    pub(crate) fn totals(&self) -> MutexGuard<'_, Totals> {
        lock(&self.ledger.totals)
    }

    /// When the rings were last drained, on the records' clock; `None` while paused.
    pub(crate) fn drained_at(&self) -> MutexGuard<'_, Option<u64>> {
        lock(&self.ledger.drained_at)
    }

    /// The caveats of all slices so far.
    pub(crate) fn caveats(&self) -> MutexGuard<'_, Caveats> {
        lock(&self.ledger.caveats)
    }
}
