//! Notes beside a report, for its reader and not for programs.

use std::io::{self, Write};

use libstore::Sampling;

use crate::escape::printable_note;
use crate::model::{Frames, Profile, Values};

/// Writes notes, which may quote other people's names.
pub fn write_notes(
    messages: &mut dyn Write,
    notes: impl IntoIterator<Item = String>,
) -> io::Result<()> {
    notes.into_iter().try_for_each(|note| writeln!(messages, "Note: {}", printable_note(&note)))
}

/// Says what a count stands for where a selection has its own mean period, and so its own scale.
pub(crate) fn note_scales(profile: &Profile, messages: &mut dyn Write) -> io::Result<()> {
    let is_part = profile.selection.divides_events() || profile.frames == Frames::Runtime;
    let is_own_scale = profile.values == Values::Samples && is_part;
    let events = profile.sampled_events().map(|event| &profile[event]);
    let events = events.filter(|event| !matches!(event.stored.sampling, Sampling::Period(_)));
    let notes = events.filter(|event| is_own_scale && event.is_weighted()).map(|event| {
        format!(
            "counts of {} are scaled to this selection's mean period, {}; to compare them with \
             another report's, use --values=events",
            event.name,
            event.period()
        )
    });
    write_notes(messages, notes)
}
