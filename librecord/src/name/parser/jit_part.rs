//! What a parser says of some more of a perf map or a jitdump.

use std::fs::File;

use libimage::UnwindSections;
use libimage::jit::{self, Bookmark};
use serde::{Deserialize, Serialize};

use super::Answer;
use crate::name::inheritance::Line;
use crate::name::jit::PAGE;
use crate::name::jit_frames::Placement;

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::name) struct JitPart {
    pub(in crate::name) is_first: bool,
    pub(in crate::name) is_last: bool,
    pub(in crate::name) has_functions: bool,
    /// The bookmark of the part after it.
    pub(in crate::name) next: [u64; 2],
    pub(in crate::name) rejected_lines: u64,
    pub(in crate::name) placements: Vec<Placement>,
    /// Whether their times are the CPU's counter.
    pub(in crate::name) has_counter_times: bool,
    /// So many bytes after the symbols are an unwind table.
    pub(in crate::name) rule_bytes: usize,
    /// Of a perf map, the pages in which functions begin.
    pub(in crate::name) pages: Vec<u64>,
}

pub(super) fn of_perf_map(
    file: &File,
    from: Bookmark,
) -> Result<(Answer, Vec<u8>), libimage::Error> {
    let read = jit::read_perf_map_part(file, from)?;
    let mut pages = Vec::from_iter(read.lines.table.iter().map(|symbol| symbol.start.0 / PAGE));
    pages.dedup();
    let part = JitPart {
        is_first: read.is_first,
        is_last: read.is_last,
        has_functions: !read.lines.table.is_empty(),
        next: read.next.into(),
        rejected_lines: read.lines.rejected_lines,
        placements: Vec::new(),
        has_counter_times: false,
        rule_bytes: 0,
        pages,
    };
    Ok((Answer::JitPart(part), read.lines.table.encode_as_part()))
}

/// The lines of a perf map, with their names one after another.
pub(super) fn lines_at_fork(
    file: &File,
    sure: Bookmark,
    end: Bookmark,
) -> Result<(Answer, Vec<u8>), libimage::Error> {
    let (mut lines, mut names) = (Vec::new(), Vec::new());
    jit::visit_perf_map(file, sure, end, |start, size, name, is_sure| {
        lines.push(Line(start, size, name.len(), is_sure));
        names.extend_from_slice(name);
    })?;
    Ok((Answer::Lines(lines), names))
}

pub(super) fn of_jitdump(
    file: &File,
    from: Bookmark,
) -> Result<(Answer, Vec<u8>), libimage::Error> {
    let read = jit::read_jitdump_part(file, from)?;
    let rules = read.rules.map(UnwindSections::encode).unwrap_or_default();
    let part = JitPart {
        is_first: from == Bookmark::default(),
        is_last: read.is_last,
        has_functions: !read.table.is_empty(),
        next: read.next.into(),
        rejected_lines: 0,
        placements: read.placements.into_iter().filter_map(Placement::of).collect(),
        has_counter_times: read.has_counter_times,
        rule_bytes: rules.len(),
        pages: Vec::new(),
    };
    Ok((Answer::JitPart(part), [read.table.encode_as_part(), rules].concat()))
}
