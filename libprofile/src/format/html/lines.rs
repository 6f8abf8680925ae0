//! The hottest lines of source, with their text.

use libstore::ImageKey;
use rustc_hash::{FxHashMap, FxHashSet};

use super::fold::{SHORT_NAME_BYTES, size_of_name};
use super::importance::most_important;
use super::rows::{LineNumber, merge};
use super::samples::{Samples, SourceLine};
use super::text;
use crate::format::annotate::source_text;

pub(super) const MOST_BYTES: usize = 250_000;
const MOST_FILES_READ: usize = 200;
const PLACE_BYTES: usize = 300;
const TEXT_BYTES: usize = 240;
/// The brackets, quotes and numbers around a line's text.
const FRAMING_BYTES: usize = 20;

pub(super) struct HotLine {
    pub(super) frame: u32,
    /// Its file and number.
    pub(super) place: String,
    /// Empty if the file was not found.
    pub(super) text: String,
}

/// Takes the lines that fit out of `samples`, whose rows then refer to those and to no others.
pub(super) fn keep_hottest(samples: &mut Samples) -> Vec<HotLine> {
    if samples.lines.is_empty() {
        return Vec::new();
    }
    let importance = samples.importance(samples.lines.len(), |key| key.line.map(LineNumber::index));
    let all = std::mem::take(&mut samples.lines);
    // Each build of a binary is judged against the file by itself.
    let mut files: FxHashMap<(&ImageKey, &str), Option<Vec<String>>> = FxHashMap::default();
    let (mut lines, mut frames) = (Vec::new(), FxHashSet::default());
    let kept = most_important(&importance, MOST_BYTES, |index| {
        let SourceLine { frame, line, profile, function } = all[index];
        let may_read = files.len() < MOST_FILES_READ;
        let read = || may_read.then(|| source_text(profile, function, &line.file))?;
        let build = &profile[profile[function].image].stored.key;
        let file = files.entry((build, &line.file)).or_insert_with(read).as_ref();
        let source = file.and_then(|file| file.get((line.number as usize).checked_sub(1)?));
        let source = source.map(|source| source.trim().replace('\t', " ")).unwrap_or_default();
        let place = text::name(&format!("{}:{}", line.file, line.number), PLACE_BYTES);
        let line = HotLine { frame, place, text: text::name(&source, TEXT_BYTES) };
        let bytes = text::size(&line.place) + text::size(&line.text) + FRAMING_BYTES;
        lines.push(line);
        let function = &samples.frames[frame as usize].name;
        bytes + if frames.insert(frame) { size_of_name(function, SHORT_NAME_BYTES) } else { 0 }
    });
    lines.truncate(kept.len());
    let numbers: FxHashMap<usize, _> = kept.into_iter().zip((0..).map(LineNumber::at)).collect();
    for side in &mut samples.sides {
        for key in side.rows.iter_mut().map(|row| &mut row.key) {
            key.line = key.line.and_then(|line| numbers.get(&(line.index() as usize)).copied());
        }
        merge(&mut side.rows);
    }
    lines
}
