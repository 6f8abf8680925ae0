//! A session directory that can be sampled into, paused, reset and saved.

use std::time::Duration;

use libcontrol::Totals;
use libperf::sampling::{self, SamplingError};
use libstore::{Caveat, Caveats, Retention, SessionDir, SessionLock};

use crate::cpu_time::cpu_time;
use crate::drain::Drain;
use crate::job::Job;
use crate::name::{Fate, Outcome};
use crate::write::WriteQueue;

/// Rings that have not been drained for this long mean that the recorder is stuck.
const STUCK: Duration = Duration::from_secs(30);

/// Why a profiler could not do as it was told.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The counters could not be opened.
    #[error(transparent)]
    Sampling(#[from] SamplingError),
    /// The store could not be written.
    #[error(transparent)]
    Store(#[from] libstore::Error),
    /// The thread that drains the rings is gone.
    #[error("the recorder has failed, and its last samples are lost; start the profiler again")]
    RecorderFailed,
}

/// The one writer of a session directory.
pub struct Profiler {
    session: SessionDir,
    writer: WriteQueue,
    /// `None` while paused.
    drain: Option<Drain>,
}

impl Profiler {
    /// Takes the directory's lock. The store keeps everything, and nothing is sampled yet.
    pub fn open(session: SessionDir) -> Result<Self, Error> {
        Ok(Self { writer: WriteQueue::open(session.clone())?, session, drain: None })
    }

    /// Returns once `job` is being sampled, with notes for the user. It takes over from any job
    /// before it, which goes on if this one cannot start.
    pub fn start(&mut self, job: &Job) -> Result<Vec<String>, Error> {
        let drain = self.prepare(job)?;
        self.writer.run(|store| store.writer().map(drop))?;
        Ok(self.switch_to(drain))
    }

    /// Like [`Self::start`], but on a full disk samples are counted as lost until there is room.
    pub fn start_even_if_full(&mut self, job: &Job) -> Result<Vec<String>, Error> {
        let drain = self.prepare(job)?;
        let note = match self.writer.run(|store| store.writer().map(drop)) {
            Ok(()) => None,
            Err(error) if error.is_disk_full() => {
                Some(format!("{error}; samples are counted as lost until there is room"))
            }
            Err(error) => return Err(error.into()),
        };
        Ok(self.switch_to(drain).into_iter().chain(note).collect())
    }

    /// Like [`Self::start`], but the samples so far become the session `previous`.
    pub fn start_afresh(&mut self, job: &Job) -> Result<Vec<String>, Error> {
        let drain = self.prepare(job)?;
        self.writer.run(|store| store.close()?.retire().and_then(|()| store.writer().map(drop)))?;
        Ok(self.switch_to(drain))
    }

    fn prepare(&self, job: &Job) -> Result<Drain, SamplingError> {
        Drain::prepare(job, &self.session.current(), self.writer.clone())
    }

    fn switch_to(&mut self, drain: Drain) -> Vec<String> {
        let last = self.drain.take().map(Drain::finish);
        drain.enable();
        // A failure is counted in the store and shown in the totals, like that of any slice.
        let _ = last.map(wait_for);
        let mut notes = self.drain.insert(drain).notes.clone();
        self.writer.caveats().retain(|caveat| {
            let is_news = matches!(caveat, Caveat::StoreSetAside { .. });
            notes.extend(is_news.then(|| caveat.to_string()));
            !is_news
        });
        notes
    }

    /// Returns once every sample taken before the call is on disk.
    pub fn dump(&self) -> Result<(), Error> {
        self.cut(Fate::Store)?;
        self.flush()
    }

    /// Stops sampling, and dumps.
    pub fn stop(&mut self) -> Result<(), Error> {
        let last = self.drain.take().map_or(Ok(()), |drain| wait_for(drain.finish()));
        *self.writer.drained_at() = None;
        let mut totals = self.writer.totals();
        (totals.samples_per_second, totals.processes) = (0.0, 0);
        drop(totals);
        last.and_then(|()| self.flush())
    }

    /// What has been recorded and lost so far.
    pub fn totals(&self) -> Totals {
        self.writer.totals().clone()
    }

    /// What else is wrong with the slices so far.
    pub fn caveats(&self) -> Caveats {
        self.writer.caveats().clone()
    }

    /// A view of it for other threads.
    pub fn monitor(&self) -> Monitor {
        Monitor(self.writer.clone())
    }

    /// Why the job that is being sampled goes without the waits that it asks for.
    pub fn why_no_waits(&self) -> Option<String> {
        self.drain.as_ref()?.waits_missing.clone()
    }

    /// Whether it has been started, and not stopped since.
    pub fn is_sampling(&self) -> bool {
        self.drain.is_some()
    }

    /// Whether it should be sampling, and has to be started again for that.
    pub fn has_failed(&self) -> bool {
        self.drain.as_ref().is_some_and(Drain::has_failed)
    }

    /// Ends the thread that drains the rings, as a panic would.
    #[cfg(feature = "faults")]
    pub fn fail(&self) {
        self.drain.iter().for_each(Drain::fail);
    }

    /// Sets the limits of the store, and applies them.
    pub fn set_retention(&self, retention: Retention) -> Result<(), Error> {
        Ok(self.writer.run(move |store| {
            store.set_retention(retention);
            Ok(())
        })?)
    }

    /// Deletes the current samples. This works on a full disk too.
    pub fn reset(&self) -> Result<(), Error> {
        self.cut(Fate::Discard)?;
        self.replace_store(|lock| lock.reset())
    }

    /// Renames the current samples. Returns whether there were any.
    pub fn save(&self, name: String) -> Result<bool, Error> {
        self.dump()?;
        self.replace_store(move |lock| lock.save(&name))
    }

    fn replace_store<T: Send + 'static>(
        &self,
        change: impl FnOnce(&SessionLock) -> Result<T, libstore::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let outcome =
            self.writer.run(|store| change(store.close()?).inspect(|_| store.forget_backlog()))?;
        // The open slice counts on symbols that the old store had. Writing it now has them read
        // again while their files are still there.
        match self.cut(Fate::Store) {
            Err(Error::RecorderFailed) => Err(Error::RecorderFailed),
            _ => Ok(outcome),
        }
    }

    /// Closes the store, until there is more to write.
    pub fn close_store(&self) -> Result<(), Error> {
        Ok(self.writer.run(|store| store.close().map(drop))?)
    }

    /// Closes the open slice, and returns once it and all earlier ones have met their fate.
    fn cut(&self, fate: Fate) -> Result<(), Error> {
        self.drain.as_ref().map_or(Ok(()), |drain| wait_for(drain.cut(fate)))
    }

    fn flush(&self) -> Result<(), Error> {
        Ok(self.writer.run(|store| store.flush())?)
    }
}

pub(crate) fn wait_for(slice: Outcome) -> Result<(), Error> {
    Ok(slice.recv().map_err(|_| Error::RecorderFailed)??)
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let _ = self.cut(Fate::Discard);
        self.drain = None;
        self.writer.release();
    }
}

/// What can be asked of a [`Profiler`] while another thread is using it.
#[derive(Clone)]
pub struct Monitor(WriteQueue);

impl Monitor {
    /// What has been recorded and lost so far.
    pub fn totals(&self) -> Totals {
        self.0.totals().clone()
    }

    /// False while the rings go undrained, and from a panic until samples are next written.
    pub fn is_healthy(&self) -> bool {
        let drained_at = *self.0.drained_at();
        let is_recent = |time| sampling::now().saturating_sub(time) < STUCK.as_nanos() as u64;
        drained_at.is_none_or(is_recent) && self.0.is_healthy()
    }

    /// Makes the session directory again if it was removed, and locks it.
    pub fn restore_directory(&self) -> Result<(), libstore::Error> {
        self.0.run(|store| store.lock().map(drop))
    }

    /// The CPU time of this process and its parsers so far.
    pub fn cpu_time(&self) -> Duration {
        cpu_time()
    }

    /// What the rate is divided by, while it is lowered to keep to the CPU budget.
    pub fn rate_divisor(&self) -> Option<u32> {
        *self.0.rate_divisor()
    }
}
