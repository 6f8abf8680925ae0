//! Finding the source files that a runtime named. A profiled process chose those names.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use libimage::debug::Found;
use percent_encoding::percent_decode_str;

use super::Annotator;
use super::source::{Text, modified, places, read_found};
use crate::escape::{label, printable};

/// The path that a runtime's name for a file stands for. ES modules go by their URL.
pub(super) fn path_of(name: &str) -> PathBuf {
    let Some(url) = name.strip_prefix("file://") else { return name.into() };
    let path = url.split(['?', '#']).next().unwrap_or(url);
    OsString::from_vec(percent_decode_str(path).collect()).into()
}

/// Finds and reads the file that `runtime` calls `name`.
pub(super) fn read(annotator: &Annotator, runtime: &str, name: &str) -> Option<Text> {
    let (profile, path) = (annotator.table.profile, path_of(name));
    let is_java = runtime == "jvm" && path.is_relative();
    // A file name alone would put the samples of a library's `app.py` on the user's own. Java's
    // files say which they are.
    let kept = if is_java { 1 } else { profile.short_name(name).split('/').count() };
    let short: PathBuf = path.iter().skip(path.iter().count().saturating_sub(kept)).collect();
    let here = is_java.then(|| short.clone());
    let found = places(annotator, &path, Some(&short)).chain(here).filter_map(Found::open);
    // Files in /proc claim to be regular and empty, and reading some of them waits for ever.
    let found = found.filter(|found| found.file.metadata().is_ok_and(|about| about.len() > 0));
    let mut texts =
        found.filter_map(|found| Some((modified(&found), read_found(annotator, found)?)));
    let is_it = |text: &Text| !is_java || text.path.ends_with(&path) || is_in_package(text, name);
    let note = |note: String| annotator.files.finder.note(note);
    let Some((changed, text)) = texts.find(|(_, text)| is_it(text)) else {
        note(format!("the source file {} was not found", printable(name)));
        return None;
    };
    let changed = changed.and_then(|time| jiff::Timestamp::try_from(time).ok());
    let last_sample = profile.coverage.range().map(|range| i128::from(range.end));
    if changed.map(jiff::Timestamp::as_nanosecond) > last_sample {
        note(format!(
            "{} is newer than its samples, so they may be shown at the wrong lines",
            printable(&label(&text.path))
        ));
    }
    Some(text)
}

/// Whether `text` declares the package whose folder the file `name` is in.
fn is_in_package(text: &Text, name: &str) -> bool {
    let Some((folder, _)) = name.rsplit_once('/') else { return true };
    let package = folder.replace('/', ".");
    text.lines.iter().any(|line| {
        let declared = line.trim_start().strip_prefix("package ");
        declared.and_then(|rest| rest.trim_start().split([';', ' ']).next()) == Some(&package)
    })
}
