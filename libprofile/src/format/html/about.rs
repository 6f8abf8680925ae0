//! What the page says about its samples: whose they are, their time, their units and their faults.

use libstore::{SECOND, Stack, Time, Unit};
use serde_json::{Value, json};

use super::Page;
use super::text::{name, shortened};
use super::tracks::{MOST_EVENTS, Series, Track};
use crate::escape::printable_note;
use crate::format::figures::Figures;
use crate::model::{Completeness, Profile, local_time, percent};
use crate::view::{are_time_ranges, renamed_processes, renaming_note};

const MILLISECOND: Time = SECOND / 1000;
const LISTED_HOSTS: usize = 10;
const MOST_NOTES: usize = 40;
const NOTE_BYTES: usize = 3000;
const NAME_BYTES: usize = 300;

pub(super) fn describe(page: &Page, tracks: &[Track]) -> Value {
    let profile = page.profile;
    let selection = [profile.selection.filters.clone(), profile.selection.stacks.words()].concat();
    let machines = profile.hosts.iter().map(|host| {
        let (kernel, architecture) = (&host.kernel, &host.architecture);
        format!("{}: Linux {kernel}, {architecture}, {} × {}", host.name, host.cpus, host.cpu_name)
    });
    let of_one_profile = tracks.chunk_by(|a, b| std::ptr::eq(a.new.profile, b.new.profile));
    let recordings = of_one_profile.map(|tracks| {
        json!({
            "timeline": timeline(&tracks[0].new),
            "covers": covers(tracks[0].new.profile),
            "notes": notes(&tracks[0].new, page.old),
            "idle": tracks[0].new.profile.note_on_idle(),
            "tracks": Value::from_iter(tracks.iter().map(describe_track)),
        })
    });
    let old = page.old.map(|old| {
        let are_timed = are_time_ranges(old, profile);
        json!({
            "covers": covers(old),
            "recorded": old.coverage.elapsed(),
            "measure": match (page.is_absolute, are_timed) {
                (false, _) => "share",
                (true, false) => "amount",
                (true, true) => "rate",
            },
            "cautions": page.cautions,
        })
    });
    json!({
        "selection": name(&selection.join(" "), NAME_BYTES),
        "hosts": listed(profile.host_names().into_iter().map(String::from)).join(", "),
        "machines": listed(machines),
        "recordings": Value::from_iter(recordings),
        "old": old,
    })
}

fn listed(all: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let others = all.len().saturating_sub(LISTED_HOSTS);
    let first = all.take(LISTED_HOSTS).map(|text| name(&text, NAME_BYTES));
    first.chain((others > 0).then(|| format!("{others} more"))).collect()
}

fn covers(profile: &Profile) -> Option<String> {
    profile.coverage.range().map(|range| profile.coverage.show(&range))
}

fn notes(series: &Series, old: Option<&Profile>) -> Vec<String> {
    let own = |profile: &Profile| {
        let gaps = profile.coverage.describe().into_iter().skip(1);
        Vec::from_iter(profile.describe_hosts().into_iter().chain(gaps).chain(profile.notes()))
    };
    let profile = series.profile;
    let mut notes = Vec::new();
    if series.stride > 1 {
        notes.push(format!(
            "each bar of the timeline sums {} steps; for single ones, choose less time with \
             --since and --until",
            series.stride
        ));
    }
    if profile.sampled_events().count() > MOST_EVENTS {
        notes.push(format!("only {MOST_EVENTS} events are shown; choose others with event:"));
    }
    notes.extend(own(profile));
    if let Some(old) = old {
        notes.extend(old.note_on_unmatched(profile));
        notes.extend(renaming_note("processes", &renamed_processes(old, profile)));
        notes.extend(
            own(old)
                .into_iter()
                .chain(old.note_on_idle())
                .map(|note| format!("old profile: {note}")),
        );
    }
    if notes.len() > MOST_NOTES {
        let others = notes.split_off(MOST_NOTES).len();
        notes.push(format!("{others} more notes were given when this page was made"));
    }
    notes.iter().map(|note| shortened(&printable_note(note), NOTE_BYTES)).collect()
}

/// Times are shown as on the machine that made the page, wherever it is opened.
fn timeline(series: &Series) -> Value {
    let profile = series.profile;
    let Some(timeline) = profile.timeline else { return Value::Null };
    let starts = series.steps().map(|steps| profile.time_of_steps(steps).start);
    let edges = Vec::from_iter(starts.chain([profile.time_of_steps(0..timeline.steps).end]));
    let recorded =
        series.steps().map(|steps| steps.map(|it| profile.recorded_in(it)).sum::<Time>());
    let form = format!("%F {}", timeline.clock_form());
    let labels = edges.iter().map(|&edge| local_time(edge).strftime(&form).to_string());
    let figures = Completeness::of(profile);
    json!({
        "edges": Value::from_iter(edges.iter().map(|edge| edge / MILLISECOND)),
        "labels": Value::from_iter(labels),
        "recorded": Value::from_iter(recorded),
        "lostPercent": percent(figures.lost, figures.taken),
    })
}

fn describe_track(Track { new, old }: &Track) -> Value {
    let (profile, event) = (new.profile, new.event());
    let load = match event.stored.is_about_waits() || event.is_time_of_threads() {
        true => Some("threads"),
        false => event.is_cpu_time().then_some("CPUs"),
    };
    // A selection has its own mean period, unless symbol filters have kept that of a wider one.
    let samples = event.in_samples(event.total);
    let has_own_scale = new.is_by_period && (samples - event.total.raw.count as f64).abs() < 0.5;
    let mut own = profile.samples.iter().filter(|(sample, _)| sample.event == new.events[0]);
    let worth = |old: &Series| old.period().zip(new.period()).map_or(1.0, |(old, new)| old / new);
    json!({
        "name": name(&event.name, NAME_BYTES),
        "description": name(&event.stored.description, NAME_BYTES),
        "unit": Figures::of(profile).headings(event.unit())[0],
        "load": load,
        "isTime": event.unit() == Unit::Nanoseconds,
        "period": new.period(),
        "samplesPerValue": (!has_own_scale).then(|| samples / event.total.value.max(1) as f64),
        "hasStacks": own.any(|(sample, _)| sample.stack != Stack::NotRecorded),
        "oldWorth": old.as_ref().map(worth),
    })
}
