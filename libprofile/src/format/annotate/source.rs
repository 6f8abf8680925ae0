//! Annotated source files. An inlined instruction counts for the line that it was compiled from.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use libimage::debug::{Found, reroot};

use super::listing::{Annotated, add_weights, write_comment};
use super::{Annotator, scripts};
use crate::error::{At, Error};
use crate::escape::{label, printable};
use crate::model::{ImageId, Line, Weight, is_pseudo_file, rounded_share};
use crate::select::Patterns;
use crate::view::TableRow;

const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// The samples of one source file. Line 0 is the compiler's for code that has no line.
#[derive(Default)]
struct Sampled<'a> {
    total: Vec<Weight>,
    lines: BTreeMap<u32, Vec<Weight>>,
    functions: Vec<(u32, &'a TableRow<'a>)>,
    images: BTreeSet<ImageId>,
    /// The runtime that named it, unless a compiler did.
    runtime: Option<&'a str>,
}

impl Sampled<'_> {
    fn path(&self, name: &str) -> PathBuf {
        if self.runtime.is_some() { scripts::path_of(name) } else { name.into() }
    }
}

/// A source file as it is now.
pub(super) struct Text {
    pub(super) path: PathBuf,
    pub(super) lines: Vec<String>,
}

pub(super) fn annotate(annotator: &Annotator, out: &mut dyn Write) -> Result<(), Error> {
    let mut files = sampled_files(annotator);
    let has_lines = !files.is_empty();
    let is_chosen = file_filter(annotator);
    files.retain(|(name, sampled)| is_chosen(&sampled.path(name)));
    let has_scripts = files.iter().any(|(_, sampled)| sampled.runtime.is_some());
    let percent_without_lines =
        if files.is_empty() { 0.0 } else { note_samples_without_lines(annotator) };
    let mut built: BTreeMap<ImageId, Option<SystemTime>> = BTreeMap::new();
    let mut written = 0;
    for (name, sampled) in &files {
        let binary_time = |&image: &ImageId| {
            let binary = || annotator.files.local_binary(&annotator.table.profile[image].stored);
            *built.entry(image).or_insert_with(|| modified(&binary()?))
        };
        let text = match sampled.runtime {
            Some(runtime) => scripts::read(annotator, runtime, name, &sampled.functions),
            None => read(annotator, name, sampled.images.iter().filter_map(binary_time).min()),
        };
        let Some(text) = text else { continue };
        let (about, lines) =
            (summary(annotator, &text, sampled), listing(annotator, &text, sampled));
        match &annotator.options.output_dir {
            Some(directory) => write_file(
                annotator,
                &reroot(directory, &sampled.path(name)),
                &text,
                &lines,
                &about,
            )?,
            None => {
                if written == 0 {
                    write_comment(out, &annotator.header)?;
                }
                write_comment(out, &about)?;
                annotator.lister.write(out, &lines)?;
            }
        }
        written += 1;
    }
    Error::refuse(&[
        (
            !has_lines,
            "no selected sample has a source line; build with -g, install the debug package, or use --assembly",
        ),
        (
            files.is_empty(),
            "no selected sample is in a file that --include-file and --exclude-file leave",
        ),
        (
            written == 0 && !has_scripts && percent_without_lines > 50.0,
            "most samples have no source line, and the others' files were not found; build with -g, install the debug package, or use --assembly",
        ),
        (
            written == 0,
            "none of the source files was found; name their place with --search-dirs and --base-dirs",
        ),
    ])
}

/// Says what no listing can show, which may be most of the profile, and gives its percentage.
fn note_samples_without_lines(annotator: &Annotator) -> f64 {
    let samples = |weights: &[Weight]| -> f64 {
        let events = annotator
            .table
            .columns
            .list
            .iter()
            .map(|column| &annotator.table.profile[column.event]);
        events.zip(weights).map(|(event, &weight)| event.in_samples(weight)).sum()
    };
    let mut by_image: BTreeMap<&str, f64> = BTreeMap::new();
    for row in &annotator.table.rows {
        for part in row.parts.iter().filter(|part| line_in_file(part).is_none()) {
            *by_image.entry(row.image_path()).or_default() += samples(&part.weights);
        }
    }
    let percent = 100.0 * by_image.values().sum::<f64>() / samples(&annotator.table.totals);
    if let Some((image, _)) = by_image.iter().max_by(|(_, a), (_, b)| a.total_cmp(b)) {
        annotator.files.finder.note(format!(
            "{} of the samples have no source line and are not shown; {} has the most",
            rounded_share(percent),
            printable(image)
        ));
    }
    percent
}

fn line_in_file<'a>(row: &TableRow<'a>) -> Option<&'a Line> {
    row.line().filter(|line| row.runtime().is_none() || !is_pseudo_file(&line.file))
}

/// The files that have samples, the hottest first.
fn sampled_files<'a>(annotator: &Annotator<'a>) -> Vec<(&'a str, Sampled<'a>)> {
    let mut files: BTreeMap<&str, Sampled> = BTreeMap::new();
    for row in &annotator.table.rows {
        if let Some(line) = row.line() {
            files.entry(&line.file).or_default().functions.push((line.number, row));
        }
        for (part, line) in row.parts.iter().filter_map(|part| Some((part, line_in_file(part)?))) {
            let file = files.entry(&line.file).or_default();
            add_weights(&mut file.total, &part.weights);
            add_weights(file.lines.entry(line.number).or_default(), &part.weights);
            file.images.extend(row.key.image);
            file.runtime = file.runtime.or(row.runtime());
        }
    }
    let mut files: Vec<_> = files.into_iter().filter(|(_, file)| !file.total.is_empty()).collect();
    files.sort_by_key(|(_, file)| Reverse(file.total[0].value));
    files
}

fn file_filter(annotator: &Annotator) -> impl Fn(&Path) -> bool {
    let [included, excluded] = [&annotator.options.include_file, &annotator.options.exclude_file]
        .map(|globs| {
            let mut patterns = Patterns::default();
            globs.iter().for_each(|glob| patterns.add_path(glob));
            patterns
        });
    move |path| (included.is_empty() || included.matches_path(path)) && !excluded.matches_path(path)
}

pub(super) fn modified(file: &Found) -> Option<SystemTime> {
    file.file.metadata().ok()?.modified().ok()
}

/// Finds and reads the source file that was compiled as `name` into a binary `built` then.
pub(super) fn read(annotator: &Annotator, name: &str, built: Option<SystemTime>) -> Option<Text> {
    let note = |note: String| annotator.files.finder.note(note);
    let bare = Path::new(name).file_name().map(Path::new);
    let Some(found) = places(annotator, Path::new(name), bare).find_map(Found::open) else {
        note(format!("the source file {name} was not found"));
        return None;
    };
    let is_newer = built.is_some_and(|built| modified(&found) > Some(built));
    let text = read_found(annotator, found)?;
    if is_newer {
        let path = label(&text.path);
        note(format!(
            "{path} is newer than its binary, so samples may be shown at the wrong lines"
        ));
    }
    Some(text)
}

pub(super) fn read_found(annotator: &Annotator, found: Found) -> Option<Text> {
    let note = |note: String| annotator.files.finder.note(note);
    let (path, mut bytes) = (printable(&label(&found.path)).into_owned(), Vec::new());
    match (&found.file).take(MAX_SOURCE_BYTES + 1).read_to_end(&mut bytes) {
        Err(error) => note(format!("{path}: {error}")),
        Ok(size) if size as u64 > MAX_SOURCE_BYTES => {
            note(format!("{path} is over {} MiB", MAX_SOURCE_BYTES >> 20))
        }
        Ok(_) => {
            let text = String::from_utf8_lossy(&bytes);
            let lines = text.trim_start_matches('\u{feff}').lines().map(String::from).collect();
            return Some(Text { path: found.path, lines });
        }
    }
    None
}

/// A stripped prefix is the user's word on where the file is, so those places come first. The
/// `short` end of its name is the last resort.
pub(super) fn places<'a>(
    annotator: &'a Annotator,
    name: &'a Path,
    short: Option<&'a Path>,
) -> impl Iterator<Item = PathBuf> {
    let searched = |rest: &'a Path| {
        annotator.options.search_dirs.iter().map(move |directory| reroot(directory, rest))
    };
    let rebased =
        annotator.options.base_dirs.iter().filter_map(|base| name.strip_prefix(base).ok());
    rebased
        .flat_map(searched)
        .chain([name.into()])
        .chain([name].into_iter().chain(short).flat_map(searched))
}

fn summary(annotator: &Annotator, text: &Text, sampled: &Sampled) -> Vec<String> {
    let title = format!("Total samples for file : \"{}\"", label(&text.path));
    let mut about = vec![title, String::new(), annotator.lister.counts(&sampled.total)];
    let mut unplaced = Vec::new();
    for (_, weights) in sampled
        .lines
        .iter()
        .filter(|&(&line, _)| !(1..=text.lines.len()).contains(&(line as usize)))
    {
        add_weights(&mut unplaced, weights);
    }
    about.extend(
        (!unplaced.is_empty())
            .then(|| format!("{} at no line of this file", annotator.lister.counts(&unplaced))),
    );
    about
}

fn listing(annotator: &Annotator, text: &Text, sampled: &Sampled) -> Vec<Annotated> {
    let annotated = |(number, text): (u32, &String)| Annotated {
        text: text.clone(),
        weights: sampled.lines.get(&number).cloned().unwrap_or_default(),
    };
    let mut lines: Vec<_> = (1..).zip(&text.lines).map(annotated).collect();
    for &(number, row) in &sampled.functions {
        if let Some(line) = lines.get_mut((number as usize).wrapping_sub(1)) {
            line.text += &annotator.lister.function_total(row.symbol(), &row.weights);
        }
    }
    lines
}

/// The comments go last, so that each line keeps its number.
fn write_file(
    annotator: &Annotator,
    path: &Path,
    text: &Text,
    lines: &[Annotated],
    about: &[String],
) -> Result<(), Error> {
    if path
        .canonicalize()
        .is_ok_and(|target| text.path.canonicalize().is_ok_and(|source| source == target))
    {
        return Err(Error::Usage(format!(
            "--output-dir would overwrite the source file {}",
            label(path)
        )));
    }
    let write = || -> io::Result<()> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = BufWriter::new(File::create(path)?);
        annotator.lister.write(&mut file, lines)?;
        write_comment(&mut file, about)?;
        write_comment(&mut file, &annotator.header)?;
        file.flush()
    };
    write().at(path)
}
