//! The session directory as the writing thread keeps it: locked, synced, within its limits, and made
//! anew if it is removed or damaged.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use libstore::{
    Cause, Caveat, DetailedSlice, Error, Retention, SessionDir, SessionLock, Unsynced, Writer,
    time_of_day,
};

use super::backlog::without_samples;
use super::{Failures, Ledger};
use crate::lock;
use crate::model::{FinishedSlice, Symbols};

/// A power cut loses the open slice and at most this much more.
const SYNC_INTERVAL: Duration = Duration::from_secs(50);

/// What became of a slice.
pub(crate) struct Receipt {
    /// Whether its samples were stored. If not, they were counted as lost.
    pub(crate) outcome: Result<(), Error>,
    /// Whether each of its symbol tables was saved.
    pub(crate) saved: Vec<bool>,
    /// The [`Store::generation`] that it went to.
    pub(crate) generation: u64,
}

pub(crate) struct Store {
    session: SessionDir,
    lock: Option<SessionLock>,
    writer: Option<Writer>,
    /// What writers that were closed had not synced.
    unsynced: Unsynced,
    retention: Retention,
    ledger: Arc<Ledger>,
    generation: u64,
    has_warned_of_symbols: bool,
    /// What the next slice must say of the store before this one.
    predecessor: Option<Caveat>,
    chores_at: Instant,
    /// Whether another epoch may be due for merging.
    may_merge_more: bool,
}

impl Store {
    pub(super) fn new(session: SessionDir, ledger: Arc<Ledger>) -> Result<Self, Error> {
        Ok(Self {
            lock: Some(session.lock()?),
            session,
            writer: None,
            unsynced: Unsynced::default(),
            retention: Retention::default(),
            ledger,
            generation: 0,
            has_warned_of_symbols: false,
            predecessor: None,
            chores_at: Instant::now() + SYNC_INTERVAL,
            may_merge_more: false,
        })
    }

    /// Turns a panic in `work` into an error, so that the thread lives to count what it cost. The
    /// writer is opened afresh, which clears away what was half done.
    pub(super) fn guard<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or_else(|panic| {
            let error = self.ledger.note_panic(&*panic);
            self.close_writer();
            Err(error)
        })
    }

    fn close_writer(&mut self) {
        if let Some(writer) = self.writer.take() {
            writer.close(&mut self.unsynced);
        }
    }

    /// The session's lock, taken again if the directory was removed.
    pub(crate) fn lock(&mut self) -> Result<&SessionLock, Error> {
        let held = self.lock.take().filter(SessionLock::is_in_place);
        if held.is_none() {
            self.close_writer();
        }
        Ok(self.lock.insert(held.map_or_else(|| self.session.lock(), Ok)?))
    }

    /// Closes the current store, so that it can be renamed or removed.
    pub(crate) fn close(&mut self) -> Result<&SessionLock, Error> {
        self.close_writer();
        lock(&self.ledger.totals).disk_bytes = 0;
        self.lock()
    }

    /// Gives up the directory.
    pub(crate) fn release(&mut self) {
        (self.writer, self.lock) = (None, None);
    }

    /// Drops what could not be written, as part of a reset.
    pub(crate) fn forget_backlog(&mut self) {
        lock(&self.ledger.backlog).take();
        *lock(&self.ledger.failures) = Failures::default();
        lock(&self.ledger.totals).write_error = None;
    }

    pub(crate) fn set_retention(&mut self, retention: Retention) {
        if mem::replace(&mut self.retention, retention) != retention {
            self.writer.iter_mut().for_each(|writer| writer.set_retention(retention));
            self.do_chores();
        }
    }

    /// The current store, opened or created.
    pub(crate) fn writer(&mut self) -> Result<&mut Writer, Error> {
        self.lock()?;
        if self.writer.as_ref().is_some_and(|writer| !writer.is_in_place()) {
            self.close_writer();
        }
        let writer = self.writer.take().map_or_else(|| self.open(), Ok)?;
        lock(&self.ledger.totals).disk_bytes = writer.disk_usage();
        Ok(self.writer.insert(writer))
    }

    fn open(&mut self) -> Result<Writer, Error> {
        let writer = match Writer::open(&self.session.current(), self.retention) {
            Err(damage @ Error::Damaged { .. }) => {
                self.set_aside(&damage)?;
                Writer::open(&self.session.current(), self.retention)
            }
            other => other,
        };
        self.generation += 1;
        writer.inspect(|_| self.chores_at = Instant::now())
    }

    fn set_aside(&mut self, damage: &Error) -> Result<(), Error> {
        let name = format!("damaged-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ"));
        self.close()?.save(&name)?;
        tracing::error!("{damage}; the store is kept as the session {name}, and a new one begins");
        let caveat = Caveat::StoreSetAside { session: name };
        lock(&self.ledger.caveats).add(caveat.clone());
        self.predecessor = Some(caveat);
        Ok(())
    }

    /// Changes whenever a store is opened or tidied, after which it may lack symbols that it had.
    pub(crate) fn generation(&self) -> u64 {
        self.generation
    }

    /// Saves a slice's symbols, and then its samples.
    pub(crate) fn write(&mut self, finished: FinishedSlice) -> Receipt {
        let FinishedSlice { slice, symbols } = finished;
        let opened =
            self.guard(|store| store.writer().map(|writer| writer.reserve_symbols(&slice.images)));
        let saved = symbols.iter().map(|symbols| self.save_symbols(symbols)).collect();
        let outcome = self.write_samples(opened, slice);
        Receipt { outcome, saved, generation: self.generation }
    }

    fn write_samples(
        &mut self,
        opened: Result<(), Error>,
        slice: DetailedSlice,
    ) -> Result<(), Error> {
        self.ledger.count(&slice);
        if slice.samples.is_empty() {
            let mut backlog = lock(&self.ledger.backlog);
            backlog.push(without_samples(&slice, Cause::WriteFailed));
            let is_due = backlog.is_due();
            drop(backlog);
            return if is_due { self.write_backlog() } else { Ok(()) };
        }
        let mut remains = without_samples(&slice, Cause::WriteFailed);
        let known_losses = slice.losses.len();
        opened
            .and_then(|()| self.write_backlog())
            .and_then(|()| self.append(slice))
            .map(|()| _ = self.ledger.set_failure(|failures| &mut failures.panic, None))
            .inspect_err(|error| {
                let lost = &mut remains.losses[known_losses..];
                if error.is_disk_full() {
                    lost.iter_mut().for_each(|loss| loss.cause = Cause::DiskFull);
                }
                self.ledger.count_losses(lost);
                self.note(Some(error));
                lock(&self.ledger.backlog).push(remains);
            })
    }

    /// Puts everything that was handed over on the disk.
    pub(crate) fn flush(&mut self) -> Result<(), Error> {
        let written = self.write_backlog();
        written.and(self.sync())
    }

    fn sync(&mut self) -> Result<(), Error> {
        let earlier = self.unsynced.sync();
        let synced = earlier.and(self.writer.as_mut().map_or(Ok(()), Writer::sync));
        let before = self.ledger.set_failure(|failures| &mut failures.sync, synced.as_ref().err());
        if let (None, Err(error)) = (before, &synced) {
            tracing::error!("samples may not be on the disk: {error}");
        }
        synced
    }

    /// For how long to wait for other work. Merging goes on for as long as there is none.
    pub(super) fn time_to_chores(&self) -> Duration {
        let until_due = self.chores_at.saturating_duration_since(Instant::now());
        if self.may_merge_more { Duration::ZERO } else { until_due }
    }

    /// Whether they must be done even though other work waits.
    pub(super) fn are_chores_overdue(&self) -> bool {
        self.chores_at <= Instant::now()
    }

    /// Syncs, expires and merges. One epoch is merged at a time, so that slices do not pile up.
    pub(super) fn do_chores(&mut self) {
        let merged = self.guard(|store| {
            // A failure is noted, and must not keep expiry from making the room that it lacked.
            let _ = store.sync();
            store.maintain()
        });
        if let Err(error) = &merged {
            tracing::warn!("cannot tidy the store: {error}");
        }
        self.may_merge_more = merged.unwrap_or(false);
        self.chores_at = Instant::now() + SYNC_INTERVAL;
    }

    /// The limits hold for a daemon that has not sampled yet, too.
    fn maintain(&mut self) -> Result<bool, Error> {
        if self.lock.is_none() || !self.session.current().exists() {
            return Ok(false);
        }
        self.generation += 1;
        let writer = self.writer()?;
        let (merged, size) = (writer.maintain(time_of_day()), writer.disk_usage());
        self.log_removal();
        lock(&self.ledger.totals).disk_bytes = size;
        merged
    }

    fn log_removal(&mut self) {
        if let Some(end) = self.writer.as_mut().and_then(Writer::take_removed_until)
            && let Ok(end) = jiff::Timestamp::from_nanosecond(end.into())
        {
            tracing::warn!("to stay under --max-size, the samples before {end:.0} were removed");
        }
    }

    /// Returns whether the store has them now.
    fn save_symbols(&mut self, symbols: &Symbols) -> bool {
        let Symbols { key, label, rank, after_rank, table } = symbols;
        let saved = self.guard(|store| match (&mut store.writer, after_rank) {
            (Some(writer), None) => writer.save_symbols(key, *rank, table).map(|()| true),
            (Some(writer), Some(after)) => writer.extend_symbols(key, *after, *rank, table),
            (None, _) => Ok(false),
        });
        saved.unwrap_or_else(|error| {
            let complaint = format!("cannot save the symbols of {label:?}: {error}");
            // Each slice tries again, which would fill the log.
            match mem::replace(&mut self.has_warned_of_symbols, true) {
                false => tracing::warn!("{complaint}"),
                true => tracing::debug!("{complaint}"),
            }
            false
        })
    }

    fn write_backlog(&mut self) -> Result<(), Error> {
        let mut waiting = lock(&self.ledger.backlog).take().into_iter();
        while let Some(slice) = waiting.next() {
            if let Err(error) = self.append(slice.clone()) {
                let mut backlog = lock(&self.ledger.backlog);
                [slice].into_iter().chain(waiting).for_each(|slice| backlog.push(slice));
                return Err(error);
            }
        }
        Ok(())
    }

    fn append(&mut self, mut slice: DetailedSlice) -> Result<(), Error> {
        let outcome = self.guard(|store| {
            // Opening it may set one aside.
            store.writer()?;
            slice.details.caveats.extend(store.predecessor.clone());
            let writer = store.writer()?;
            writer.append_detailed(slice)?;
            let size = writer.disk_usage();
            store.predecessor = None;
            Ok(size)
        });
        self.log_removal();
        self.note(outcome.as_ref().err());
        match &outcome {
            Ok(size) => lock(&self.ledger.totals).disk_bytes = *size,
            Err(damage @ Error::Damaged { .. }) => self.set_aside(damage)?,
            Err(error) if error.is_disk_full() => {}
            // A file system that was read-only for a while leaves descriptors that stay useless.
            Err(_) => self.close_writer(),
        }
        outcome.map(drop)
    }

    /// Logs the beginning and the end of a run of failures.
    fn note(&self, error: Option<&Error>) {
        match (self.ledger.set_failure(|failures| &mut failures.write, error), error) {
            (None, Some(error)) => tracing::error!("samples are being lost: {error}"),
            (Some(_), None) => tracing::info!("samples are being written again"),
            _ => {}
        }
    }
}
