//! Why a profile cannot be shown.

use libstore::Unit;

use super::recording_notes::{imported_from, why_nothing_was_taken};
use super::{Completeness, Event, Profile, Values};
use crate::Error;
use crate::select::Selection;

pub(crate) const NO_STACKS: &str =
    "no call stacks were recorded; use `opcontrol --callgraph=DEPTH` or `operf -g`";

impl Profile {
    /// Refuses a profile that has no samples, saying why, or that cannot give the values asked for.
    pub fn check(&self) -> Result<(), Error> {
        if !self.had_samples {
            let why = self.why_no_stack_matches().or_else(|| self.why_no_waits());
            let why = why.or_else(|| self.why_no_runtime_frames());
            Err(Error::NoSamples(why.unwrap_or_else(|| why_empty(self))))
        } else if self.samples.is_empty() {
            Err(self.refusal_of_symbol_filters())
        } else {
            check_values(self)
        }
    }

    pub(crate) fn refusal_of_symbol_filters(&self) -> Error {
        Error::NoSamples(format!(
            "are left by the symbol filters, which take exact names{}; --focus takes part of a \
             name, and keeps what that function calls",
            self.hint_on_runtime_leaves()
        ))
    }

    /// For a view that needs stacks, says so if it has none.
    pub(crate) fn note_on_missing_stacks(&self) -> Option<String> {
        let note = match imported_from(self) {
            None => NO_STACKS,
            Some("perf.data") => "no call stacks were recorded; use `perf record -g`",
            Some(_) => "the imported file has no callers for these samples",
        };
        self.calls.is_empty().then(|| note.into())
    }
}

/// Refuses values that the profile's events cannot give.
fn check_values(profile: &Profile) -> Result<(), Error> {
    let events = || profile.sampled_events().map(|event| &profile[event]);
    let is_clock = |event: &&Event| event.unit() == Unit::Nanoseconds;
    if profile.values == Values::Time
        && let Some(other) = events().find(|event| !is_clock(event))
    {
        let choice = events().find(is_clock).map(|clock| format!("add event:{}, or ", clock.name));
        return Err(Error::Usage(format!(
            "--values=time needs a clock, and {} is not one; {}use --values=events",
            other.name,
            choice.unwrap_or_default()
        )));
    }
    match events().find(|event| profile.values != Values::Samples && !event.has_periods()) {
        Some(event) => Err(Error::Usage(format!(
            "the periods of {} are missing or too large to sum; use --values=samples",
            event.name
        ))),
        None => Ok(()),
    }
}

fn why_empty(profile: &Profile) -> String {
    let (coverage, selection) = (&profile.coverage, &profile.selection);
    match (&coverage.extent, coverage.range()) {
        (None, _) if profile.attendance.is_some() => {
            "have been shipped to that fleet; `opship --once` on a host sends its own".into()
        }
        (Some(_), None) if profile.attendance.is_some() && selection.chooses_hosts() => format!(
            "match {}{}; without that, --by=host lists the hosts, and --by=label:KEY a label's values",
            selection.filters.join(" "),
            if selection.is_timed() { " in that time" } else { "" }
        ),
        (Some(_), None) if profile.attendance.is_some() && !selection.is_timed() => {
            "of that fleet are whole".into()
        }
        (None, _) if !profile.is_live => "are in that session".into(),
        (None, _) => {
            "have been written; while a daemon samples, run `opcontrol --dump` or wait ten \
            seconds, and otherwise see the log in the session's samples folder"
                .into()
        }
        (Some(extent), None) if selection.is_timed() => {
            format!("were recorded in that time; the session runs from {}", coverage.show(extent))
        }
        _ if Completeness::of(profile).lost > 0 && selection.filters.is_empty() => {
            "survived".into()
        }
        _ if selection.filters.is_empty() && !selection.exclude_dependent => {
            format!("were taken: {}", why_nothing_was_taken(profile))
        }
        _ if selection.needs_separation() => format!(
            "match {}; cpu:, tgid: and tid: only match what was recorded under --separate, \
             and pid: needs no such setting",
            selection.filters.join(" ")
        ),
        _ if !selection.processes.is_empty() => why_no_process_matches(selection),
        _ if selection.filters.is_empty() => "are left by --exclude-dependent".into(),
        _ => format!(
            "match {}; without that, `opreport -f` lists the events and binaries, and --by the \
             applications, commands, cgroups, units, containers or hosts",
            selection.filters.join(" ")
        ),
    }
}

fn why_no_process_matches(selection: &Selection) -> String {
    let mut why = format!(
        "match {}; without that, `opreport --by=process` lists the processes that were sampled",
        selection.filters.join(" ")
    );
    if !selection.processes.command_lines.is_empty() {
        why +=
            "; cmdline: takes whole words, so put * where one goes on, and repeat it for a choice";
    }
    if !selection.processes.users.is_empty() {
        why += "; a user whom the recording machine had no name for goes by number";
    }
    why
}
