//! A live table of the latest samples. The daemon is asked to write them early, where it may be.

use std::io::{self, Write};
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

const POLL: Duration = Duration::from_millis(250);
/// Each dump costs the daemon a slice and a flush of the disk.
const REFRESH: Duration = Duration::from_secs(2);
const ANSWER_PATIENCE: Duration = Duration::from_secs(5);
const UNHURRIED: &str =
    "only root and the group oprofile may ask the daemon to dump, so this changes every 10 s";
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Shows a new table whenever samples were added, until interrupted or the reader leaves.
pub(super) fn run(
    flags: &SelectionArgs,
    report: &Report,
    selection: &Selection,
    seconds: u32,
    out: &mut dyn Write,
    messages: &mut dyn Write,
) -> Result<(), Error> {
    refuse_if(
        selection.is_timed(),
        "--watch follows the present, so it takes no --since or --until",
    )?;
    let mut shown = None;
    let stores = flags.stores(selection, messages)?;
    let (mut next_dump, mut is_forbidden) = (Instant::now(), false);
    loop {
        if let Some(session) = stores.live_session().filter(|_| Instant::now() >= next_dump) {
            // Without a daemon that answers, the store still says what there is to show.
            let answer = control::dump(&SessionDir::new(session), ANSWER_PATIENCE);
            is_forbidden = matches!(answer, Err(ControlError::Forbidden(_)));
            next_dump = Instant::now() + REFRESH;
        }
        let latest = match stores.extent() {
            Ok(extent) => extent.map(|range| range.end),
            Err(Error::NoSession { .. }) if shown.is_some() => None,
            Err(error) => return Err(error),
        };
        if shown.replace(latest) != Some(latest) {
            let end = latest.unwrap_or(0);
            let mut query = report.query(selection)?;
            query.range = end.saturating_sub(Time::from(seconds) * SECOND)..end;
            let (mut table, mut notes) = (Vec::new(), Vec::new());
            write_notes(&mut notes, is_forbidden.then(|| UNHURRIED.into()))?;
            match load(&stores, &query, &mut notes) {
                Ok(profile) => report.write(&profile, None, &mut table, &mut notes)?,
                Err(error @ (Error::NoSamples(_) | Error::NoSession { .. })) => {
                    writeln!(table, "Waiting: {}", printable(&error.to_string()))?;
                }
                Err(error) => return Err(error),
            }
            show(
                &String::from_utf8_lossy(&table),
                &String::from_utf8_lossy(&notes),
                out,
                messages,
            )?;
        }
        thread::sleep(POLL);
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
