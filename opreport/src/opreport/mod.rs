//! `opreport`: where the samples fell.

mod args;
mod output_file;
mod view;
mod viewer;
mod watch;

use std::io::{self, Write};

pub use args::Args;
use libprofile::select::Selection;
use libprofile::source::Source;
use libprofile::{Error, Profile, Query, Report, write_notes};

use crate::loading::{load, load_unchecked, notes_on, with_messages};

/// Writes the report to `out`, or to the output file, and notes on it to `messages`.
pub fn run(args: Args, out: &mut dyn Write, messages: &mut dyn Write) -> Result<(), Error> {
    with_messages(args.selection.quiet, messages, |messages| report(args, out, messages))
}

fn report(args: Args, out: &mut dyn Write, messages: &mut dyn Write) -> Result<(), Error> {
    let specification = args.specification()?;
    if args.interactive {
        return viewer::run(args.opening(specification)?, &args.selection, out, messages);
    }
    let selection = &specification.selection;
    let report = args.report(&specification)?;
    if args.writes_to_terminal() {
        view::check_for_terminal(report.view)?;
    }
    if let Some(seconds) = args.watch {
        return watch::run(&args.selection, &report, selection, seconds, out, messages);
    }
    if report.view.is_xml() && !report.sort.is_empty() {
        write_notes(messages, ["XML is not sorted, so --sort is ignored".into()])?;
    }

    let samples = args.selection.source(selection, messages)?;
    let old_samples =
        specification.baseline.as_ref().map(|old| args.selection.source(old, &mut io::sink()));
    let old_samples = old_samples.transpose()?;
    let (new, old) = match specification.baseline.as_ref().zip(old_samples.as_ref()) {
        None => (load(samples.source(), &report.query(selection)?, messages)?, None),
        Some((baseline, old_samples)) => {
            let mut old = load_side("old", old_samples.source(), baseline, &report, messages)?;
            let new = load_side("new", samples.source(), selection, &report, messages)?;
            old.weigh_like(&new);
            (new, Some(old))
        }
    };
    let load_more = |query: &Query| load_unchecked(samples.source(), query);
    let mut write =
        |out: &mut dyn Write| report.write_loading(&new, old.as_ref(), &load_more, out, messages);
    match &args.output_file {
        None => write(out),
        Some(path) => {
            output_file::write(path, write)?;
            Ok(write_notes(messages, args.note_on_file_name())?)
        }
    }
}

/// Loads one side of a comparison, and says in its notes and its refusal which it is.
fn load_side(
    side: &str,
    source: &dyn Source,
    selection: &Selection,
    report: &Report,
    messages: &mut dyn Write,
) -> Result<Profile, Error> {
    let profile = load_unchecked(source, &report.query(selection)?)?;
    write_notes(messages, notes_on(&profile).map(|note| format!("in the {side} profile, {note}")))?;
    profile.check().map_err(|error| match error {
        Error::NoSamples(why) => Error::NoSamples(format!("of the {side} profile {why}")),
        other => other,
    })?;
    Ok(profile)
}
