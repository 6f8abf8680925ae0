//! The Firefox Profiler's processed format, as `src/types/profile.ts` of that project defines it.
//!
//! The crate `fxprof-processed-profile` has no room for files, lines or fractions of a millisecond.

mod category;
mod samples;
mod stacks;
mod tables;
mod tracks;

use std::io::{self, Write};

use libstore::{SECOND, Time};
use serde::Serialize;
use serde_json::{Value, json};

use super::json_list::{JsonList, write_line};
use crate::escape::printable;
use crate::model::Profile;
use stacks::Stacks;
use tables::{Shared, Tables};
use tracks::Owner;

/// The first in which threads share their tables. The viewer upgrades all earlier than its own.
const PROCESSED_VERSION: u32 = 60;
/// That of Firefox's raw format at the time. It is required, and means nothing here.
const GECKO_VERSION: u32 = 32;
/// The others are in the viewer's menu of tracks.
const VISIBLE_TRACKS: usize = 20;

#[derive(Serialize)]
struct File<Threads> {
    meta: Value,
    libs: Value,
    shared: Shared,
    threads: Threads,
}

/// The profile must have a timeline.
pub(crate) fn write(out: &mut dyn Write, profile: &Profile, title: &str) -> io::Result<()> {
    let (mut stacks, mut tables) = (Stacks::new(profile), Tables::new(profile));
    let owners = tracks::owners(profile, &mut stacks, &mut tables);
    let (blank, libs) = (stacks.blank(&mut tables), tables.libraries());
    let meta = meta(profile, title, owners.iter().map(Owner::tracks).sum());
    let threads = JsonList::of(tracks::threads(profile, owners, blank));
    write_line(out, &File { meta, libs, shared: tables.finish(stacks.finish()), threads })
}

fn meta(profile: &Profile, title: &str, tracks: usize) -> Value {
    let notes = Vec::from_iter(profile.note_on_idle().into_iter().chain(profile.notes()));
    let entries = notes.iter().flat_map(|note| note.lines()).map(
        |line| json!({ "label": "Note", "format": "string", "value": printable(line.trim_start()) }),
    );
    json!({
        "version": GECKO_VERSION,
        "preprocessedProfileVersion": PROCESSED_VERSION,
        "product": printable(title),
        "importedFrom": "opreport",
        "startTime": milliseconds(profile.coverage.range().unwrap_or_default().start),
        "interval": milliseconds(interval(profile)),
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns" },
        "processType": 0,
        "stackwalk": 1,
        "categories": category::all(),
        "markerSchema": [],
        // Or the viewer would send the build IDs to Mozilla's symbol server.
        "symbolicated": true,
        "symbolicationNotSupported": true,
        "sourceCodeIsNotOnSearchfox": true,
        "usesOnlyOneStackType": profile.images.iter().all(|image| image.runtime.is_none()),
        "keepProfileThreadOrder": true,
        "initialVisibleThreads": Vec::from_iter(0..tracks.min(VISIBLE_TRACKS)),
        "initialSelectedThreads": [0],
        "extra": [{ "label": "Notes", "entries": Vec::from_iter(entries) }],
    })
}

/// The viewer shows this much more time after the last sample, so a coarse step must not be it.
fn interval(profile: &Profile) -> Time {
    let (all, step) =
        (profile.coverage.range().unwrap_or_default(), profile.timeline.map(|it| it.step));
    step.unwrap_or(SECOND).min((all.end.saturating_sub(all.start) / 100).max(1_000_000))
}

/// The format's unit of time.
fn milliseconds(nanoseconds: Time) -> f64 {
    nanoseconds as f64 / 1e6
}
