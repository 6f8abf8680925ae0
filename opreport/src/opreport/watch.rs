//! A live table of the latest samples. The daemon is asked to write them early, where it may be.

use std::io::{self, Write};
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use console::Term;
use libcontrol::control::{self, ControlError};
use libop::printable;
use libprofile::select::Selection;
use libprofile::source::Source;
use libprofile::{Error, Report, write_notes};
use libstore::{SECOND, SessionDir, Time};

use crate::flags::{SelectionArgs, refuse_if};
use crate::loading::load;
use crate::samples::Samples;

const POLL: Duration = Duration::from_millis(250);
/// Hosts ship once a minute, and each new table is work for a server that others use too.
const FLEET_POLL: Duration = Duration::from_secs(10);
/// Each dump costs the daemon a slice and a flush of the disk.
const REFRESH: Duration = Duration::from_secs(2);
const ANSWER_PATIENCE: Duration = Duration::from_secs(5);
const UNHURRIED: &str = "only root and the group oprofile may ask the daemon to dump, so this changes every 10 s, \
     or every minute while the machine is quiet";
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Follows the latest seconds of a source.
pub(super) struct Follower {
    length: Time,
    /// That of the daemon which writes it.
    session: Option<SessionDir>,
    next_dump: Instant,
    is_forbidden: bool,
    latest: Option<Range<Time>>,
    /// How long to wait between two calls of [`Self::news`].
    pub(super) pause: Duration,
}

impl Follower {
    pub(super) fn new(samples: &Samples, seconds: u32) -> Self {
        Self {
            length: Time::from(seconds) * SECOND,
            session: samples.live_session().map(SessionDir::new),
            next_dump: Instant::now(),
            is_forbidden: false,
            latest: None,
            pause: if let Samples::Fleet(_) = samples { FLEET_POLL } else { POLL },
        }
    }

    /// Those seconds, if they are others than at the last call. It asks for a dump when one is due.
    pub(super) fn news(&mut self, source: &dyn Source) -> Result<Option<Range<Time>>, Error> {
        if let Some(session) = self.session.as_ref().filter(|_| Instant::now() >= self.next_dump) {
            // Without a daemon that answers, the store still says what there is to show.
            let answer = control::dump(session, ANSWER_PATIENCE);
            self.is_forbidden = matches!(answer, Err(ControlError::Forbidden(_)));
            self.next_dump = Instant::now() + REFRESH;
        }
        let end = match source.extent() {
            Ok(extent) => extent.map_or(0, |range| range.end),
            Err(Error::NoSession { .. }) if self.latest.is_some() => 0,
            Err(error) => return Err(error),
        };
        let latest = end.saturating_sub(self.length)..end;
        Ok((self.latest.replace(latest.clone()).as_ref() != Some(&latest)).then_some(latest))
    }

    /// Whether the daemon refused the last dump, and so writes at its own pace.
    pub(super) fn is_forbidden(&self) -> bool {
        self.is_forbidden
    }
}

pub(super) fn refuse_times(selection: &Selection) -> Result<(), Error> {
    refuse_if(
        selection.is_timed(),
        "--watch follows the present, so it takes no --since or --until",
    )
}

/// Shows a new table whenever samples were added, until interrupted or the reader leaves.
pub(super) fn run(
    flags: &SelectionArgs,
    report: &Report,
    selection: &Selection,
    seconds: u32,
    out: &mut dyn Write,
    messages: &mut dyn Write,
) -> Result<(), Error> {
    refuse_times(selection)?;
    let samples = flags.source(selection, messages)?;
    let mut follower = Follower::new(&samples, seconds);
    loop {
        if let Some(latest) = follower.news(samples.source())? {
            let mut query = report.query(selection)?;
            query.range = latest;
            let (mut table, mut notes) = (Vec::new(), Vec::new());
            write_notes(&mut notes, follower.is_forbidden().then(|| UNHURRIED.into()))?;
            match load(samples.source(), &query, &mut notes) {
                Ok(profile) => report.write(&profile, None, &mut table, &mut notes)?,
                Err(error @ (Error::NoSamples(_) | Error::NoSession { .. })) => {
                    writeln!(table, "Waiting: {}", printable(&error.to_string()))?;
                }
                Err(error) => return Err(error),
            }
            if flags.quiet {
                notes.clear();
            }
            show(
                &String::from_utf8_lossy(&table),
                &String::from_utf8_lossy(&notes),
                out,
                messages,
            )?;
        }
        thread::sleep(follower.pause);
    }
}

/// On a terminal, one screenful in place of the last; elsewhere, one table after another.
fn show(table: &str, notes: &str, out: &mut dyn Write, messages: &mut dyn Write) -> io::Result<()> {
    if let Some((rows, columns)) = Term::stdout().size_checked() {
        let room = usize::from(rows).saturating_sub(1);
        let notes: Vec<_> = notes.lines().take(room / 4).collect();
        write!(out, "{CLEAR_SCREEN}")?;
        for line in table.lines().take(room - notes.len()).chain(notes) {
            writeln!(out, "{line:.*}", columns.into())?;
        }
    } else {
        write!(messages, "{notes}")?;
        writeln!(out, "{table}")?;
    }
    out.flush()
}
