//! Recording two loops, and finding their samples in the store.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use libcontrol::settings::{Separate, Settings};
use libop::{Events, ResolvedEvent};
use libperf::procfs;
use libperf::sampling::{Address, Mapping, SamplingError, Target};
use librecord::{Job, Profiler};
use libstore::{ALL_TIME, Cause, SessionDir, Snapshot};

/// A loop that has run.
pub(super) struct Loop {
    pub(super) code: Range<Address>,
    /// Its turns, pages or steps.
    pub(super) work: u64,
    pub(super) cpu_time: Duration,
}

/// Sets a workload up, so that only what it returns has to be recorded.
pub(super) type Prepare = fn(&Events) -> io::Result<Box<dyn FnOnce() -> io::Result<[Loop; 2]>>>;

/// What the profile says of two loops.
pub(super) struct Observed {
    pub(super) loops: [Loop; 2],
    /// The events in each, scaled up for any time that the event had no counter.
    pub(super) events: [f64; 2],
    /// What the recorder knew to have gone wrong.
    pub(super) troubles: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Profiler(#[from] librecord::Error),
    #[error(transparent)]
    Store(#[from] libstore::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(super) fn observe(
    machine: &Events,
    event: ResolvedEvent,
    prepare: Prepare,
) -> Result<Observed, Error> {
    let work = prepare(machine)?;
    let directory = tempfile::Builder::new().prefix("oprofile-self-test").tempdir()?;
    let session = SessionDir::new(directory.path().join("session"));
    let mut profiler = Profiler::open(session.clone())?;
    // Other processes may run this program too.
    let separate = Separate { thread: true, ..Separate::default() };
    let settings = Settings { separate, ..Settings::default() };
    let job = |target| Job::new(target, vec![event.clone()], settings.clone(), machine);
    match profiler.start(&job(Target::System)) {
        Err(librecord::Error::Sampling(SamplingError::Open(denied))) if denied.is_permission() => {
            profiler.start(&job(Target::Process(std::process::id())))?
        }
        outcome => outcome?,
    };
    let loops = work()?;
    profiler.stop()?;

    let snapshot = Snapshot::open(&session.current(), ALL_TIME)?;
    let scale = multiplexing(&snapshot);
    let [first, second] = loops.each_ref().map(|it| events_in(&it.code, &snapshot));
    Ok(Observed {
        events: [first? * scale, second? * scale],
        loops,
        troubles: troubles(&profiler, scale),
    })
}

/// The events of this process in some of its code.
fn events_in(code: &Range<Address>, snapshot: &Snapshot) -> Result<f64, Error> {
    let (path, offsets) = place_in_file(code)?;
    let mut events = 0;
    snapshot.scan(
        |image| snapshot.image(image).paths.contains(&path),
        |_, block| {
            let own = block.samples.iter().filter(|sample| {
                let process = snapshot.context(sample.context).thread.map(|(process, _)| process);
                process == Some(std::process::id()) && offsets.contains(&sample.leaf.offset)
            });
            events += own.map(|sample| sample.period).sum::<u64>();
        },
    )?;
    Ok(events as f64)
}

fn place_in_file(code: &Range<Address>) -> io::Result<(PathBuf, Range<u64>)> {
    let mut mappings = procfs::process(std::process::id()).mappings.into_iter();
    let Mapping { range, offset, path, .. } = mappings
        .find(|mapping| mapping.range.contains(&code.start))
        .ok_or_else(|| io::Error::other("/proc does not show this program's code"))?;
    let in_file = |address: Address| address.0 - range.start.0 + offset;
    Ok((path, in_file(code.start)..in_file(code.end)))
}

/// Enabled time over running time.
fn multiplexing(snapshot: &Snapshot) -> f64 {
    let accounts = || snapshot.slices().flat_map(|slice| &slice.accounts);
    let enabled: u64 = accounts().map(|account| account.enabled).sum();
    let running: u64 = accounts().map(|account| account.running).sum();
    if running == 0 { 1.0 } else { enabled as f64 / running as f64 }
}

fn troubles(profiler: &Profiler, scale: f64) -> Vec<String> {
    let overflowed = profiler.totals().lost.get(&Cause::RingOverflow.to_string()).copied();
    let caveats = profiler.caveats();
    let caveats = caveats.iter().filter_map(|caveat| match caveat {
        libstore::Caveat::StayedAtZero { .. } => Some("its counter stayed at zero".into()),
        libstore::Caveat::Throttled { .. } => Some(caveat.to_string()),
        _ => None,
    });
    caveats
        .chain(overflowed.map(|samples| format!("{samples} samples found their ring full")))
        .chain(
            (scale > 1.01)
                .then(|| format!("it had a counter for {:.0}% of the time", 100.0 / scale)),
        )
        .collect()
}
