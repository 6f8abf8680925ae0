//! The last stage: a thread that writes finished slices to the store, so that a slow disk holds
//! up nothing else.

mod backlog;
mod store;
#[cfg(test)]
pub(crate) mod tests;

use std::any::Any;
use std::io;
use std::mem;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use libcontrol::Totals;
use libstore::{Cause, Caveats, DetailedSlice, Loss, SessionDir};

use crate::lock;
use backlog::Backlog;

pub(crate) use backlog::without_samples;
pub(crate) use store::{Receipt, Store};

type StoreTask = Box<dyn FnOnce(&mut Store) + Send>;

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

/// How the recording is going, for any thread to see.
#[derive(Default)]
struct Ledger {
    totals: Mutex<Totals>,
    drained_at: Mutex<Option<u64>>,
    rate_divisor: Mutex<Option<u32>>,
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

    fn note_panic(&self, panic: &(dyn Any + Send)) -> libstore::Error {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or_else(|| panic.downcast_ref::<&str>().copied());
        let error = writer_failure(message.unwrap_or("a panic"));
        tracing::error!("{error}");
        self.set_failure(|failures| &mut failures.panic, Some(&error));
        error
    }

    fn count(&self, slice: &DetailedSlice) {
        self.count_losses(&slice.losses);
        let throttled: u64 = slice.accounts.iter().map(|account| account.throttled).sum();
        lock(&self.totals).throttled_seconds += throttled as f64 / 1e9;
    }

    fn count_losses(&self, losses: &[Loss]) {
        let mut totals = lock(&self.totals);
        for loss in losses.iter().filter(|loss| loss.cause != Cause::Filtered) {
            *totals.lost.entry(loss.cause.to_string()).or_default() += loss.samples;
        }
    }
}

/// The way to the writing thread, which ends with the last of these.
#[derive(Clone)]
pub(crate) struct WriteQueue {
    /// Whoever sends a task waits for its end, so there are few.
    tasks: Sender<StoreTask>,
    ledger: Arc<Ledger>,
}

impl WriteQueue {
    /// Takes the session directory's lock, and starts the thread.
    pub(crate) fn open(session: SessionDir) -> Result<Self, libstore::Error> {
        let (ledger, path) = (Arc::<Ledger>::default(), session.path().to_owned());
        let mut store = Store::new(session, ledger.clone())?;
        let (tasks, inbox) = mpsc::channel::<StoreTask>();
        let serve = move || {
            loop {
                match inbox.recv_timeout(store.time_to_chores()) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => store.do_chores(),
                    Ok(task) => task(&mut store),
                }
                if store.are_chores_overdue() {
                    store.do_chores();
                }
            }
        };
        let thread = thread::Builder::new().name("op-write".into()).spawn(serve);
        thread
            .map(|_| Self { tasks, ledger })
            .map_err(|source| libstore::Error::Io { path, source })
    }

    /// Runs `task` on the writing thread, after all that was handed over before.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Store) -> Result<T, libstore::Error> + Send + 'static,
    ) -> Result<T, libstore::Error> {
        let (result, outcome) = mpsc::channel();
        let _ = self.tasks.send(Box::new(move |store| _ = result.send(store.guard(task))));
        outcome.recv().unwrap_or_else(|_| Err(writer_failure("its thread has ended")))
    }

    /// Like [`Self::run`], for a caller that has other work meanwhile.
    pub(crate) async fn run_async<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Store) -> Result<T, libstore::Error> + Send + 'static,
    ) -> Result<T, libstore::Error> {
        let (result, outcome) = tokio::sync::oneshot::channel();
        let _ = self.tasks.send(Box::new(move |store| _ = result.send(store.guard(task))));
        outcome.await.unwrap_or_else(|_| Err(writer_failure("its thread has ended")))
    }

    /// Returns once the directory is given up.
    pub(crate) fn release(&self) {
        let _ = self.run(|store| {
            store.release();
            Ok(())
        });
    }

    /// Takes what is left of a slice whose samples were lost, without waiting.
    pub(crate) fn note_loss(&self, remains: DetailedSlice) {
        self.ledger.count(&remains);
        lock(&self.ledger.backlog).push(remains);
    }

    /// Shows a panic that cost a slice, like one of its own.
    pub(crate) fn note_panic(&self, panic: &(dyn Any + Send)) -> libstore::Error {
        self.ledger.note_panic(panic)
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

    /// `None` while the rate is as it was asked for.
    pub(crate) fn rate_divisor(&self) -> MutexGuard<'_, Option<u32>> {
        lock(&self.ledger.rate_divisor)
    }

    /// The caveats of all slices so far.
    pub(crate) fn caveats(&self) -> MutexGuard<'_, Caveats> {
        lock(&self.ledger.caveats)
    }
}
