//! A live table of the latest samples. It only reads, so it shows what the daemon has written.

use std::io::Write;
use std::thread;
use std::time::Duration;

use console::Term;
use libop::Metrics;
use libstore::{SECOND, Snapshot, Time};

use super::Args;
use super::report::{Report, Side};
use crate::Error;
use crate::escape::printable;
use crate::profile::Query;
use crate::select::Spec;
use crate::tools::loading::load;

const POLL: Duration = Duration::from_millis(250);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Shows a new table whenever samples were added, until interrupted or the reader leaves.
pub(super) fn run(
    args: &Args,
    metrics: &Metrics,
    spec: &Spec,
    seconds: u32,
    out: &mut dyn Write,
    messages: &mut dyn Write,
) -> Result<(), Error> {
    Error::refuse(&[(
        spec.is_timed(),
        "--watch follows the present, so it takes no --since or --until",
    )])?;
    let mut shown = None;
    let sources = args.selection.sources(spec, messages)?;
    loop {
        // An empty range reads no slices.
        let latest = match sources.open(&(Time::MAX..Time::MAX)) {
            Ok(snapshots) => {
                snapshots.iter().filter_map(Snapshot::extent).map(|range| range.end).max()
            }
            Err(Error::NoSession { .. }) if shown.is_some() => None,
            Err(error) => return Err(error),
        };
        if shown.replace(latest) != Some(latest) {
            let end = latest.unwrap_or(0);
            let query = Query {
                range: end.saturating_sub(Time::from(seconds) * SECOND)..end,
                ..args.query(spec)?
            };
            let (mut table, mut notes) = (Vec::new(), Vec::new());
            match load(&sources, &query, &mut notes) {
                Ok(profile) => {
                    let new = Side { profile, sources: &sources, spec };
                    Report { args, metrics, new, old: None }.write(&mut table, &mut notes)?;
                }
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
fn show(
    table: &str,
    notes: &str,
    out: &mut dyn Write,
    messages: &mut dyn Write,
) -> std::io::Result<()> {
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
