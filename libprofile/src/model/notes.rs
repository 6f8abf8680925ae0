//! How far a profile can be trusted: what was lost, unnamed, cut short or not counted.

use std::collections::{BTreeMap, BTreeSet};

use libstore::{Cause, ImageKind, Stack};
use serde::Serialize;

use super::detail_notes::detail_notes;
use super::recording_notes::{depth_limit, imported_from, recording_notes};
use super::remedies::remedy;
use super::{Grain, ImageId, Note, Profile, Sample, file_name, percent};
use crate::escape::{label, printable};

const LISTED_IMAGES: usize = 5;
/// Beside the worst, an image whose unnamed code has a smaller percentage is not worth a line.
const NOTABLE_IMAGE: f64 = 1.0;
const LISTED_WARNINGS: usize = 10;

/// The figures, in raw samples.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Completeness {
    /// Selected.
    pub(crate) samples: u64,
    /// Taken in the time range, selected or not, the lost ones included.
    pub(crate) taken: u64,
    /// Lost in the time range.
    pub(crate) lost: u64,
    /// Selected, and outside every symbol. Unknown where no symbols were read.
    pub(crate) unnamed: Option<u64>,
    /// Selected, with a stack that was cut short. Unknown where no stacks were read.
    pub(crate) truncated: Option<u64>,
    /// What the unnamed samples weigh, in percent of the selected ones.
    #[serde(skip)]
    pub(crate) unnamed_percent: f64,
    /// The same for those whose stack was cut short.
    #[serde(skip)]
    pub(crate) truncated_percent: f64,
}

impl Completeness {
    pub(crate) fn of(profile: &Profile) -> Self {
        let lost = |damaged: bool| {
            let faults = profile.losses.iter().filter(|loss| loss.cause != Cause::Filtered);
            sum(faults
                .filter(|loss| (loss.cause == Cause::Damaged) == damaged)
                .map(|loss| loss.samples))
        };
        let count = |wanted: &dyn Fn(&Sample) -> bool| {
            let rows = profile.samples.iter().filter(|(sample, _)| wanted(sample));
            sum(rows.map(|(_, weight)| weight.raw.count))
        };
        let weighed = |wanted: &dyn Fn(&Sample) -> bool| {
            shares(profile, |sample| Some(wanted(sample))).get(&true).copied().unwrap_or(0.0)
        };
        let is_unnamed = |sample: &Sample| unnamed_image(profile, sample).is_some();
        let (samples, has_stacks) = (count(&|_| true), count(&has_stack) > 0);
        // Slices count the samples of their damaged blocks, but a damaged slice counts nothing.
        let stored = profile.coverage.samples.max(samples.saturating_add(lost(true)));
        Self {
            samples,
            taken: stored.saturating_add(lost(false)),
            lost: lost(true).saturating_add(lost(false)),
            unnamed: (profile.grain > Grain::Image).then(|| count(&is_unnamed)),
            truncated: has_stacks.then(|| count(&is_cut)),
            unnamed_percent: weighed(&is_unnamed),
            truncated_percent: weighed(&is_cut),
        }
    }

    /// The shares that are lost, unnamed and cut short, in a few words each, unless they are zero.
    pub(crate) fn shortfalls(&self) -> impl Iterator<Item = String> {
        let figures = [
            (self.lost, percent(self.lost, self.taken), "lost"),
            (self.unnamed.unwrap_or(0), self.unnamed_percent, "unnamed"),
            (self.truncated.unwrap_or(0), self.truncated_percent, "cut short"),
        ];
        let present = figures.into_iter().filter(|&(samples, ..)| samples > 0);
        present.map(|(_, percent, what)| format!("{} {what}", rounded_share(percent)))
    }
}

impl Profile {
    /// All that a reader of it should know, a sentence each and the worst first.
    pub fn notes(&self) -> Vec<String> {
        let figures = Completeness::of(self);
        let mut notes = self.notes_on_reading.clone();
        notes.extend(abridged(self.warnings.clone()).into_iter().map(Note::on_file));
        notes.extend(self.note_on_sampled_hosts().map(Note::grave));
        notes.extend(recording_notes(self, &figures));
        notes.extend(self.note_on_estimates().map(Note::doubt));
        notes.extend(detail_notes(self, &figures));
        notes.extend(unnamed(self, &figures));
        notes.extend(truncated(self, &figures));
        notes.extend(self.runtime_notes());
        notes.extend(self.notes_on_focus());
        notes.extend(rebuilt(self).map(Note::remark));
        // The samples of a path then include those of other programs.
        let on_copies = if self.selection.names_binaries() { Note::grave } else { Note::remark };
        notes.extend(copied(self).map(on_copies));
        Note::worst_first(notes)
    }
}

/// The first few of what may be a warning for each of thousands of files.
pub(crate) fn abridged(mut warnings: Vec<String>) -> Vec<String> {
    let others = warnings.len().saturating_sub(LISTED_WARNINGS);
    warnings.truncate(LISTED_WARNINGS);
    warnings.extend(
        (others > 0)
            .then(|| format!("{others} more notes on files; select fewer binaries to see them")),
    );
    warnings
}

fn sum(numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(0, u64::saturating_add)
}

pub(crate) fn share(part: u64, whole: u64) -> String {
    rounded_share(percent(part, whole))
}

pub(crate) fn rounded_share(percent: f64) -> String {
    if percent < 0.05 { "under 0.1%".into() } else { format!("{percent:.1}%") }
}

/// What the samples of each class weigh, in percent of all those that have a class.
pub(super) fn shares<K: Ord>(
    profile: &Profile,
    class: impl Fn(&Sample) -> Option<K>,
) -> BTreeMap<K, f64> {
    let mut sums: BTreeMap<K, f64> = BTreeMap::new();
    for (sample, weight) in profile.samples.iter() {
        if let Some(class) = class(&sample) {
            *sums.entry(class).or_default() += profile[sample.event].in_samples(weight);
        }
    }
    let whole = sums.values().sum::<f64>().max(f64::MIN_POSITIVE);
    sums.values_mut().for_each(|sum| *sum = 100.0 * *sum / whole);
    sums
}

fn unnamed_image(profile: &Profile, sample: &Sample) -> Option<ImageId> {
    let function = profile.function_at(sample.location);
    function.symbol.is_none().then_some(function.image)
}

fn unnamed(profile: &Profile, figures: &Completeness) -> Option<Note> {
    figures.unnamed.filter(|&samples| samples > 0)?;
    let by_image = shares(profile, |sample| Some(unnamed_image(profile, sample))).into_iter();
    let mut images: Vec<_> =
        by_image.filter_map(|(image, percent)| Some((&profile[image?], percent))).collect();
    images.sort_by(|(a, a_percent), (b, b_percent)| {
        b_percent.total_cmp(a_percent).then_with(|| a.path.cmp(&b.path))
    });
    let mut note =
        format!("{} of the samples are unnamed:", rounded_share(figures.unnamed_percent));
    let notable =
        images.iter().take(LISTED_IMAGES).filter(|(_, percent)| *percent >= NOTABLE_IMAGE);
    let (listed, rest) = images.split_at(notable.count().max(1));
    for &(image, percent) in listed {
        let path = printable(&image.path);
        let remedy = remedy(image, percent, imported_from(profile) == Some("perf.data"));
        note += &format!("\n  {} in {path}: {remedy}", rounded_share(percent));
    }
    if !rest.is_empty() {
        note += &format!("\n  the rest in {} more images", rest.len());
    }
    if listed.iter().any(|(image, _)| image.hides_functions) {
        note += "\n  --unnamed=functions shows each unnamed function by itself";
    }
    Some(Note::unnamed(figures.unnamed_percent, note))
}

fn has_stack(sample: &Sample) -> bool {
    sample.stack != Stack::NotRecorded
}

fn is_cut(sample: &Sample) -> bool {
    sample.stack > Stack::Complete
}

fn truncated(profile: &Profile, figures: &Completeness) -> Option<Note> {
    figures.truncated.filter(|&samples| samples > 0)?;
    let by_end = shares(profile, |sample| has_stack(sample).then_some(sample.stack));
    let cut = shares(profile, |sample| has_stack(sample).then(|| is_cut(sample)));
    let causes = by_end.iter().filter_map(|(end, &percent)| {
        let cause = match end {
            Stack::NotRecorded | Stack::Complete => return None,
            Stack::TooDeep => depth_limit(profile),
            Stack::CopyEnded if imported_from(profile).is_some() => {
                "where the copy of the stack ended (`perf record --call-graph dwarf,65528` copies most)"
            }
            Stack::CopyEnded => {
                "where the copy of the stack ended (raise --stack-size if it is below 64K)"
            }
            Stack::Failed => "at a frame that could not be unwound",
            Stack::Shed => "under overload",
        };
        Some(format!("{} {cause}", rounded_share(percent)))
    });
    let causes = causes.collect::<Vec<_>>().join(", ");
    let cut = *cut.get(&true)?;
    Some(Note::skewed(cut, format!("{} of the stacks are cut short: {causes}", rounded_share(cut))))
}

/// Rows that look alike but are different builds.
fn rebuilt(profile: &Profile) -> Option<String> {
    let mut builds: BTreeMap<&str, usize> = BTreeMap::new();
    for image in profile.images.iter().filter(|image| image.stored.kind == ImageKind::Binary) {
        *builds.entry(&image.path).or_default() += 1;
    }
    let paths = builds.into_iter().filter(|&(_, count)| count > 1).take(LISTED_IMAGES);
    let paths: Vec<_> =
        paths.map(|(path, count)| format!("{} ({count})", printable(path))).collect();
    (!paths.is_empty()).then(|| {
        format!("different builds ran from one path, and are kept apart: {}", paths.join(", "))
    })
}

/// Rows that go by one name and hold the samples of others too.
fn copied(profile: &Profile) -> Option<String> {
    let copies = profile.images.iter().filter_map(|image| {
        let paths = image.stored.paths.iter().map(label);
        let mut others = paths.filter(|path| file_name(path) != image.name());
        let other = others.next().filter(|_| image.stored.paths.len() > 1)?;
        let more = Some(others.count()).filter(|&count| count > 0);
        let more = more.map_or(String::new(), |count| format!(" and {count} more"));
        Some(format!("{} and {}{more}", printable(&image.path), printable(&other)))
    });
    // Several builds may have run from the same two paths.
    let mut seen = BTreeSet::new();
    let copies: Vec<_> =
        copies.filter(|pair| seen.insert(pair.clone())).take(LISTED_IMAGES).collect();
    (!copies.is_empty()).then(|| {
        format!("copies of one binary are one image, which --by=app splits: {}", copies.join("; "))
    })
}
