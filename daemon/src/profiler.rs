//! A session directory that can be sampled into, paused, reset and saved.

use libcontrol::Totals;
use libcontrol::settings::{Extras, Settings};
use libop::{Events, ResolvedEvent};
use libperf::sampling::{SamplingError, Target};
use libstore::{Caveat, Caveats, Host, Retention, SessionDir, SessionLock};

use crate::recording::{self, Recording};
use crate::sink::{Delivery, Inlet};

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

/// What to record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub(crate) target: Target,
    pub(crate) events: Vec<ResolvedEvent>,
    pub(crate) settings: Settings,
    pub(crate) extras: Extras,
    pub(crate) host: Host,
    pub(crate) with_descendants: bool,
}

impl Job {
    /// `events` take the place of those in `settings`.
    pub fn new(
        target: Target,
        events: Vec<ResolvedEvent>,
        settings: Settings,
        machine: &Events,
    ) -> Self {
        Self {
            target,
            events,
            settings,
            extras: Extras::default(),
            host: recording::host(machine),
            with_descendants: false,
        }
    }

    /// Replaces the default extras.
    pub fn with_extras(self, extras: Extras) -> Self {
        Self { extras, ..self }
    }

    /// Has a [`Target::Process`] include the processes that it started before the job did.
    pub fn with_descendants(self, with_descendants: bool) -> Self {
        Self { with_descendants, ..self }
    }
}

/// The one writer of a session directory.
pub struct Profiler {
    session: SessionDir,
    pub(crate) sink: Inlet,
    pub(crate) recording: Option<Recording>,
}

impl Profiler {
    /// Takes the directory's lock. The store keeps everything, and nothing is sampled yet.
    pub fn open(session: SessionDir) -> Result<Self, Error> {
        Ok(Self { sink: Inlet::open(session.clone())?, session, recording: None })
    }

    /// Returns once `job` is being sampled, with notes for the user. It takes over from any job
    /// before it, which goes on if this one cannot start.
    pub fn start(&mut self, job: &Job) -> Result<Vec<String>, Error> {
        let recording = self.prepare(job)?;
        self.sink.run(|store| store.writer().map(drop))?;
        Ok(self.switch_to(recording))
    }

    /// Like [`Self::start`], but on a full disk samples are counted as lost until there is room.
    pub(crate) fn start_even_if_full(&mut self, job: &Job) -> Result<Vec<String>, Error> {
        let recording = self.prepare(job)?;
        let note = match self.sink.run(|store| store.writer().map(drop)) {
            Ok(()) => None,
            Err(error) if error.is_disk_full() => {
                Some(format!("{error}; samples are counted as lost until there is room"))
            }
            Err(error) => return Err(error.into()),
        };
        Ok(self.switch_to(recording).into_iter().chain(note).collect())
    }

    /// Like [`Self::start`], but the samples so far become the session `previous`.
    pub fn start_afresh(&mut self, job: &Job) -> Result<Vec<String>, Error> {
        let recording = self.prepare(job)?;
        self.sink.run(|store| store.close()?.retire().and_then(|()| store.writer().map(drop)))?;
        Ok(self.switch_to(recording))
    }

    fn prepare(&self, job: &Job) -> Result<Recording, SamplingError> {
        Recording::prepare(job, &self.session.current(), self.sink.clone())
    }

    fn switch_to(&mut self, recording: Recording) -> Vec<String> {
        let last = self.recording.take().and_then(Recording::finish);
        recording.enable();
        // A failure is counted in the store and shown in the totals, like that of any slice.
        let _ = self.sink.run(|store| last.map_or(Ok(()), |last| store.write(last)));
        let mut notes = self.recording.insert(recording).notes.clone();
        self.sink.caveats().retain(|caveat| {
            let is_news = matches!(caveat, Caveat::StoreSetAside { .. });
            notes.extend(is_news.then(|| caveat.to_string()));
            !is_news
        });
        notes
    }

    /// Returns once every sample taken before the call is on disk.
    pub fn dump(&self) -> Result<(), Error> {
        self.store(self.cut()?)
    }

    /// Stops sampling, and dumps.
    pub fn stop(&mut self) -> Result<(), Error> {
        let last =
            self.recording.take().map(|recording| recording.finish().ok_or(Error::RecorderFailed));
        let mut totals = self.sink.totals();
        (totals.samples_per_second, totals.processes) = (0.0, 0);
        drop(totals);
        *self.sink.drained_at() = None;
        let last = self.sink.run(move |store| {
            last.iter().flatten().for_each(|slice| store.await_late_names(slice));
            Ok(last)
        })?;
        self.store(last.transpose()?)
    }

    /// What has been recorded and lost so far.
    pub fn totals(&self) -> Totals {
        self.sink.totals().clone()
    }

    /// What else is wrong with the slices so far.
    pub fn caveats(&self) -> Caveats {
        self.sink.caveats().clone()
    }

    pub(crate) fn is_sampling(&self) -> bool {
        self.recording.is_some()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.recording.as_ref().is_some_and(Recording::has_failed)
    }

    pub(crate) fn set_retention(&self, retention: Retention) -> Result<(), Error> {
        Ok(self.sink.run(move |store| {
            store.set_retention(retention);
            Ok(())
        })?)
    }

    /// Deletes the current samples. This works on a full disk too.
    pub(crate) fn reset(&self) -> Result<(), Error> {
        drop(self.cut()?);
        self.replace_store(|lock| lock.reset())
    }

    /// Renames the current samples. Returns whether there were any.
    pub(crate) fn save(&self, name: String) -> Result<bool, Error> {
        self.dump()?;
        self.replace_store(move |lock| lock.save(&name))
    }

    fn replace_store<T: Send + 'static>(
        &self,
        change: impl FnOnce(&SessionLock) -> Result<T, libstore::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let outcome =
            self.sink.run(|store| change(store.close()?).inspect(|_| store.forget_backlog()))?;
        // The open slice counts on symbols that the old store had. Writing it now has them read
        // again while their files are still there.
        if let Some(slice) = self.cut()? {
            let _ = self.sink.run(|store| store.write(slice));
        }
        Ok(outcome)
    }

    fn cut(&self) -> Result<Option<Delivery>, Error> {
        self.recording
            .as_ref()
            .map(|recording| recording.cut().ok_or(Error::RecorderFailed))
            .transpose()
    }

    fn store(&self, slice: Option<Delivery>) -> Result<(), Error> {
        Ok(self.sink.run(|store| {
            slice.map_or(Ok(()), |slice| store.write(slice)).and_then(|()| store.flush())
        })?)
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let _ = self.sink.run(|store| {
            store.release();
            Ok(())
        });
    }
}
