//! The lines of source that samples count at.
//!
//! A sample counts at the line that its instruction was compiled from or, if that file is not here,
//! at the nearest line that inlined it. For totals it counts once at every line on its stack.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Annotator;
use super::listing::add_weights;
use crate::escape::printable;
use crate::model::{ImageId, Line, LocationId, Sample, Weight, is_pseudo_file, rounded_share};
use crate::view::TableRow;

/// Less inlined code than this percentage hides no hot line.
const NOTABLE_INLINING: f64 = 10.0;

/// The samples of one source file. Line 0 is the compiler's for code that has no line.
#[derive(Default)]
pub(super) struct SampledFile<'a> {
    pub(super) total: Vec<Weight>,
    pub(super) lines: BTreeMap<u32, Vec<Weight>>,
    pub(super) functions: Vec<(u32, &'a TableRow<'a>)>,
    pub(super) images: BTreeSet<ImageId>,
    /// The runtime that named it, unless a compiler did.
    pub(super) runtime: Option<&'a str>,
}

/// The samples of the annotated functions, by file. Its other sums are in samples of any event.
pub(super) struct SampledLines<'a> {
    annotator: &'a Annotator<'a>,
    files: IndexMap<&'a str, SampledFile<'a>>,
    are_present: FxHashMap<&'a str, bool>,
    /// The file's position and the line's number, for each line that a location counts at.
    of_locations: FxHashMap<LocationId, Vec<(usize, u32)>>,
    all: f64,
    /// By the image of their leaf.
    without_lines: BTreeMap<&'a str, f64>,
    /// Those that count in another file than their function's.
    in_headers: f64,
    /// Those that count at a line that inlined them.
    moved: f64,
}

impl<'a> SampledLines<'a> {
    pub(super) fn of(annotator: &'a Annotator<'a>) -> Self {
        let table = annotator.table;
        let mut lines = Self {
            annotator,
            files: IndexMap::new(),
            are_present: FxHashMap::default(),
            of_locations: FxHashMap::default(),
            all: 0.0,
            without_lines: BTreeMap::new(),
            in_headers: 0.0,
            moved: 0.0,
        };
        let shown: FxHashSet<_> = table.rows.iter().filter_map(|row| row.key.function).collect();
        let (profile, depth) =
            (table.profile, if annotator.options.total { usize::MAX } else { 1 });
        for (sample, weight) in profile.samples.iter() {
            let frames = profile.stack(&sample).take(depth);
            let frames = Vec::from_iter(frames.filter(|&at| shown.contains(&profile[at].function)));
            lines.add(&sample, weight, &frames);
        }
        for (row, line) in table.rows.iter().filter_map(|row| Some((row, row.line()?))) {
            if let Some(file) = lines.files.get_mut(&*line.file) {
                file.functions.push((line.number, row));
            }
        }
        lines
    }

    fn add(&mut self, sample: &Sample, weight: Weight, frames: &[LocationId]) {
        let (table, profile) = (self.annotator.table, self.annotator.table.profile);
        let samples = profile[sample.event].in_samples(weight);
        self.all += samples;
        let mut places = Vec::new();
        // Of files that weigh the same, the outermost caller's is met, and so listed, first.
        for &location in frames.iter().rev() {
            if !self.of_locations.contains_key(&location) {
                let found = self.places_of(location);
                self.of_locations.insert(location, found);
            }
            places.extend_from_slice(&self.of_locations[&location]);
        }
        match (&places[..], frames) {
            (_, []) => return,
            ([], _) => {
                let image = &profile[profile.function_at(sample.location).image];
                *self.without_lines.entry(&image.path).or_default() += samples;
            }
            (&[(file, _)], &[leaf]) if !self.annotator.options.total => {
                let name = self.files.get_index(file).map(|(&name, _)| name);
                let is_elsewhere = |line: Option<&Line>| line.map(|line| &*line.file) != name;
                if is_elsewhere(profile[leaf].innermost_line()) {
                    self.moved += samples;
                }
                if is_elsewhere(profile[leaf].line.as_ref()) {
                    self.in_headers += samples;
                }
            }
            _ => {}
        }
        let mut weights = vec![Weight::default(); table.columns.len()];
        weights[table.columns.index_of(profile, sample)] = weight;
        places.sort_unstable();
        places.dedup();
        for of_file in places.chunk_by(|a, b| a.0 == b.0) {
            let file = &mut self.files[of_file[0].0];
            add_weights(&mut file.total, &weights);
            for &(_, number) in of_file {
                add_weights(file.lines.entry(number).or_default(), &weights);
            }
        }
    }

    fn places_of(&mut self, location: LocationId) -> Vec<(usize, u32)> {
        let profile = self.annotator.table.profile;
        let (image, location) = (profile.function_at(location).image, &profile[location]);
        let runtime = profile[image].runtime.as_deref();
        let inwards =
            location.line.iter().chain(location.inlined.iter().rev().flat_map(|it| &it.line));
        let mut lines = Vec::from_iter(inwards);
        lines.retain(|line| runtime.is_none() || !is_pseudo_file(&line.file));
        if !self.annotator.options.total && !location.inlined.is_empty() {
            let innermost = location.innermost_line();
            let present = lines.iter().rev().copied().find(|line| self.is_present(&line.file));
            lines = Vec::from_iter(innermost.map(|innermost| present.unwrap_or(innermost)));
        }
        let place = |line: &'a Line| {
            let entry = self.files.entry(&line.file);
            let position = entry.index();
            let file = entry.or_default();
            file.images.insert(image);
            file.runtime = file.runtime.or(runtime);
            (position, line.number)
        };
        lines.into_iter().map(place).collect()
    }

    fn is_present(&mut self, name: &'a str) -> bool {
        *self.are_present.entry(name).or_insert_with(|| self.annotator.sources.find(name).is_some())
    }

    fn percent(&self, samples: f64) -> f64 {
        100.0 * samples / self.all.max(f64::MIN_POSITIVE)
    }

    /// The percentage that no listing can show, which may be most of the profile.
    pub(super) fn percent_without_lines(&self) -> f64 {
        self.percent(self.without_lines.values().sum())
    }

    /// What is not shown, or not where a reader would look for it.
    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let most = self.without_lines.iter().max_by(|(_, a), (_, b)| a.total_cmp(b));
        let without_lines = most.map(|(image, _)| {
            format!(
                "{} of the samples have no source line and are not shown; {} has the most",
                rounded_share(self.percent_without_lines()),
                printable(image)
            )
        });
        let in_headers = (self.percent(self.in_headers) >= NOTABLE_INLINING).then(|| {
            format!(
                "{} of the samples are in code that was inlined from another file; --total \
                 credits the lines that call it",
                rounded_share(self.percent(self.in_headers))
            )
        });
        let moved = (self.moved > 0.0).then(|| {
            format!(
                "{} of the samples are in inlined code whose file was not found, and count at the \
                 line that inlined it",
                rounded_share(self.percent(self.moved))
            )
        });
        [without_lines, in_headers, moved].into_iter().flatten()
    }

    /// The files that have samples, the hottest first.
    pub(super) fn hottest_files(&self) -> Vec<(&'a str, &SampledFile<'a>)> {
        let mut files = Vec::from_iter(self.files.iter().map(|(&name, file)| (name, file)));
        if !self.annotator.options.total {
            files.sort_by_key(|&(name, _)| name);
        }
        files.sort_by_key(|(_, file)| Reverse(file.total[0].value));
        files
    }
}
