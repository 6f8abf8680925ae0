//! What the daemon does with each request. Requests that change anything take turns.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use libcontrol::control::Request;
use libcontrol::settings::{Extras, Settings};
use libcontrol::wire::{FullAnswer, FullRequest};
use libcontrol::{FullStatus, Status};
use libperf::procfs;
use libperf::sampling::Target;
use librecord::{Job, Log, Monitor, Profiler};
use libstore::{Retention, SessionDir};

use super::ServiceError;

#[derive(Clone, Default)]
struct State {
    settings: Settings,
    extras: Extras,
    sampling: bool,
    waits_missing: Option<String>,
}

pub(super) struct Daemon {
    pub(super) session: SessionDir,
    profiler: Mutex<Profiler>,
    /// These two answer a request for the status while the profiler is busy.
    state: Mutex<State>,
    pub(super) monitor: Monitor,
    started: Instant,
}

impl Daemon {
    /// `extras` hold until a request brings others, which that of an old client never does.
    pub(super) fn new(session: SessionDir, profiler: Profiler, extras: Extras) -> Self {
        let settings = Settings { session_dir: session.path().into(), ..Settings::default() };
        let state = Mutex::new(State { settings, extras, ..State::default() });
        Self {
            session,
            monitor: profiler.monitor(),
            profiler: Mutex::new(profiler),
            state,
            started: Instant::now(),
        }
    }

    pub(super) fn handle(&self, request: FullRequest) -> Result<FullAnswer, ServiceError> {
        let FullRequest { request, extras, .. } = request;
        let profiler = || lock(&self.profiler);
        let mut notes = Vec::new();
        match request {
            Request::Status => return Ok(FullAnswer::Status(Box::new(self.status()))),
            Request::Start(settings) => notes = self.configure(settings, extras, true)?,
            Request::Configure(settings) => notes = self.configure(settings, extras, false)?,
            Request::Dump => profiler().dump()?,
            Request::Reset => profiler().reset()?,
            Request::Save(name) => {
                notes.extend(
                    (!profiler().save(name)?).then(|| "there are no samples to save".into()),
                );
            }
            Request::Stop => {
                let mut profiler = profiler();
                lock(&self.state).sampling = false;
                profiler.stop()?;
            }
        }
        Ok(FullAnswer::Done(notes))
    }

    fn configure(
        &self,
        mut settings: Settings,
        extras: Option<Extras>,
        starts: bool,
    ) -> Result<Vec<String>, ServiceError> {
        let machine = libperf::host_events()?;
        let events = settings.resolve(&machine)?;
        settings.events = events.iter().map(|event| event.spec.clone()).collect();
        settings.session_dir = self.session.path().into();

        let mut profiler = lock(&self.profiler);
        let before = lock(&self.state).clone();
        let extras = extras.unwrap_or_else(|| before.extras.clone());
        let (max_age, max_size) = (settings.max_age, settings.max_size);
        let samples_alike = extras == before.extras
            && settings == Settings { max_age, max_size, ..before.settings };
        let mut notes = Vec::new();
        let needs_start =
            if profiler.is_sampling() { !samples_alike || profiler.has_failed() } else { starts };
        if needs_start {
            let job = Job::new(Target::System, events, settings.clone(), &machine)
                .with_extras(extras.clone());
            notes = profiler.start_even_if_full(&job)?;
            notes.extend(settings.missing_files());
            if extras.command_lines && !before.extras.command_lines {
                notes.push(
                    "the arguments of processes are recorded from now on, and can hold secrets; \
                     --command-lines=false leaves them out again"
                        .into(),
                );
            }
            tracing::info!("sampling {}", settings.events.join(", "));
            notes.iter().for_each(|note| tracing::warn!("{note}"));
        }
        let max_bytes = settings.max_size.get().map(|cap| cap - Log::DISK_ALLOWANCE);
        let retention = Retention { max_age: settings.max_age.get(), max_bytes };
        let (sampling, waits_missing) = (profiler.is_sampling(), profiler.why_no_waits());
        *lock(&self.state) = State { settings, extras, sampling, waits_missing };
        profiler.set_retention(retention)?;
        Ok(notes)
    }

    /// Dumps for the last time, and closes the store.
    pub(super) fn shut_down(&self) -> Result<(), ServiceError> {
        let mut profiler = lock(&self.profiler);
        let stopped = profiler.stop();
        profiler.close_store().ok();
        Ok(stopped?)
    }

    fn status(&self) -> FullStatus {
        let State { settings, extras, sampling, waits_missing } = lock(&self.state).clone();
        let pid = std::process::id();
        let status = Status {
            pid,
            sampling,
            settings,
            cpu_seconds: self.monitor.cpu_time().as_secs_f64(),
            memory_bytes: procfs::status_numbers(pid, "VmRSS").first().map_or(0, |kib| kib << 10),
            totals: self.monitor.totals(),
            uptime_seconds: self.started.elapsed().as_secs_f64(),
        };
        let mut full = FullStatus::new(status, extras);
        full.waits_missing = waits_missing;
        full.rate_divisor = self.monitor.rate_divisor();
        full
    }
}

/// A request that panicked must not stop the later ones.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use harness::need;

    use super::*;

    #[test]
    fn starting_again_replaces_a_recorder_that_has_failed() {
        need!(harness::root());
        let directory = tempfile::tempdir().unwrap();
        let session = SessionDir::new(directory.path());
        let daemon =
            Daemon::new(session.clone(), Profiler::open(session).unwrap(), Extras::default());
        let settings = Settings { events: vec!["CPU_CLOCK:1hz".into()], ..Settings::default() };
        daemon.handle(Request::Start(settings.clone()).into()).unwrap();
        lock(&daemon.profiler).fail();
        let failure = daemon.handle(Request::Dump.into()).unwrap_err().to_string();
        assert!(failure.contains("the recorder has failed"), "{failure}");
        daemon.handle(Request::Start(settings).into()).unwrap();
        daemon.handle(Request::Dump.into()).unwrap();
    }
}
