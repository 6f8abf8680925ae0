//! Perf maps: lines of the form `START SIZE name`, with hexadecimal numbers.

use std::fs::File;

use super::{Bookmark, MAX_LINE, PART_BYTES};
use crate::elf::{Source, TABLE_LIMIT};
use crate::symbols::{Binding, Builder, Overlap};
use crate::{Error, Segments, SymbolTable};

const READ_BYTES: u64 = 128 << 10;
const VISITED_LIMIT: u64 = 32 << 20;

/// The content of a `/tmp/perf-PID.map`.
#[derive(Debug)]
pub struct PerfMap {
    /// Keyed by process address. Where lines overlap, the last one wins.
    pub table: SymbolTable,
    /// How many lines were malformed or half written.
    pub rejected_lines: u64,
}

/// Some of a perf map's lines.
#[derive(Debug)]
#[non_exhaustive]
pub struct PerfMapPart {
    /// What they say.
    pub lines: PerfMap,
    /// Whether they are its first, which they also are when the map was written anew.
    pub is_first: bool,
    /// Whether the map has no more for now.
    pub is_last: bool,
    /// Where to go on. A half-written line is read again from there.
    pub next: Bookmark,
}

/// Reads a whole perf map.
pub fn read_perf_map(file: &File) -> Result<PerfMap, Error> {
    Ok(read(file, Bookmark::default(), TABLE_LIMIT)?.lines)
}

/// Reads a few MiB of a perf map, beginning at `from`.
pub fn read_perf_map_part(file: &File, from: Bookmark) -> Result<PerfMapPart, Error> {
    read(file, from, PART_BYTES)
}

/// Passes each function before `end` to `visit`, in the map's order: its start, size and name, and
/// whether it is also before `middle`. A map that was written anew since either is refused, and so
/// are more than 32 MiB.
pub fn visit_perf_map(
    file: &File,
    middle: Bookmark,
    end: Bookmark,
    mut visit: impl FnMut(u64, u64, &[u8], bool),
) -> Result<(), Error> {
    let source = Source::open(file)?;
    let positions = middle.position_in(source).zip(end.position_in(source));
    let (middle, end) = positions.ok_or(Error::WrongKind("the perf map that was seen before"))?;
    let (bytes, mut position) = (source.read("content", 0, end, VISITED_LIMIT)?, 0);
    for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
        position += line.len() as u64;
        if let Some((start, size, name)) = parse_line(&line[..line.len().min(MAX_LINE)]) {
            visit(start, size, name, position <= middle);
        }
    }
    Ok(())
}

fn read(file: &File, from: Bookmark, enough_bytes: u64) -> Result<PerfMapPart, Error> {
    let source = Source::open(file)?;
    Error::check_size("content", source.length(), TABLE_LIMIT)?;
    let start = from.position_in(source).unwrap_or(0);
    let (mut builder, mut rejected_lines, mut line) = (Builder::default(), 0, Vec::new());
    let (mut position, mut line_start) = (start, start);
    while position < source.length() && line_start - start < enough_bytes {
        let size = READ_BYTES.min(source.length() - position);
        let bytes = source.read("content", position, size, READ_BYTES)?;
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            position += piece.len() as u64;
            line.extend_from_slice(&piece[..piece.len().min(MAX_LINE - line.len())]);
            if piece.ends_with(b"\n") {
                match parse_line(&line) {
                    Some((start, size, name)) => builder.add(start, size, name, Binding::Exported),
                    None => rejected_lines += u64::from(!line.trim_ascii().is_empty()),
                }
                line.clear();
                line_start = position;
            }
        }
    }
    let is_last = position == source.length();
    // Without its newline, the last line's name may be only the start of one.
    rejected_lines += u64::from(is_last && !line.trim_ascii().is_empty());
    let table = builder.finish(&Segments::default(), Overlap::LastAdded);
    Ok(PerfMapPart {
        lines: PerfMap { table, rejected_lines },
        is_first: start == 0,
        is_last,
        next: Bookmark::at(source, line_start)?,
    })
}

fn parse_line(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let mut rest = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    let mut number = || {
        let (digits, after) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        rest = after.trim_ascii_start();
        let digits = str::from_utf8(digits).ok()?;
        let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
        u64::from_str_radix(digits, 16).ok()
    };
    let (start, size) = (number()?, number()?);
    start.checked_add(size).map(|_| (start, size, rest))
}
