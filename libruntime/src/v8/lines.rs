//! From a place in a script to its line. The source is too long to copy at each sample, so it is
//! read later, once. The collector may move it meanwhile, which is checked afterwards.

use rustc_hash::FxHashMap;

use crate::{Process, Refusal};

/// In characters. The functions of a longer script get no lines.
const LONGEST_SOURCE: u64 = 16 << 20;
const CHUNK: u64 = 64 << 10;
/// Past this many lines of all scripts, they are forgotten and read again.
const MOST_LINES: usize = 1 << 20;
const LINES_OF_EMPTY_SCRIPT: usize = 32;

/// Offsets from a pointer to an object, which is one past its start.
const MAP: u64 = u64::MAX;
const MAP_TYPE: u64 = 11;
const SCRIPT_SOURCE: u64 = 7;
const SCRIPT_FIRST_LINE: u64 = 23;
const SCRIPT_ID: u64 = 63;
const STRING_LENGTH: u64 = 11;
const STRING_FIRST: u64 = 15;
const STRING_SECOND: u64 = 23;

const NO_STRING: u16 = 128;
const ONE_BYTE: u16 = 8;
/// With the flag of an external string that does not keep the address of its characters.
const FORM: u16 = 7 | 16;

/// Each worker counts its scripts apart, and may get the memory of one that has ended.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ScriptKey {
    pub(super) thread: u32,
    pub(super) address: u64,
    pub(super) id: u32,
}

/// Both are counted from 1.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) line: u32,
    pub(super) column: u32,
}

struct Script {
    first_line: i64,
    line_ends: Vec<u32>,
}

pub(super) struct Lines {
    script_type: u16,
    scripts: FxHashMap<ScriptKey, Script>,
    count: usize,
}

/// Where a string's characters are.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Characters {
    address: u64,
    length: u64,
    width: u64,
}

fn type_of(process: &dyn Process, object: u64) -> Result<u16, Refusal> {
    match process.u64(object, MAP)? {
        map if map & 1 == 1 => process.u16(map, MAP_TYPE),
        _ => Err(Refusal::Torn),
    }
}

fn small_integer(process: &dyn Process, object: u64, at: u64) -> Result<i64, Refusal> {
    process.u64(object, at).map(|word| word as i64 >> 32)
}

fn characters(process: &dyn Process, mut string: u64) -> Result<Characters, Refusal> {
    let (length, mut skipped) = (u64::from(process.u32(string, STRING_LENGTH)?), 0_u64);
    for _ in 0..4 {
        let kind = type_of(process, string)?;
        let start = match kind & FORM {
            _ if kind >= NO_STRING => break,
            0 => string.wrapping_add(STRING_FIRST),
            2 => process.u64(string, STRING_SECOND)?,
            // A string that is joined, sliced or thin has its characters in another.
            form @ (1 | 3 | 5) => {
                if form == 3 {
                    skipped += u64::from(small_integer(process, string, STRING_SECOND)? as u32);
                }
                string = process.u64(string, STRING_FIRST)?;
                continue;
            }
            _ => break,
        };
        if length > LONGEST_SOURCE || skipped + length > process.u32(string, STRING_LENGTH)?.into()
        {
            break;
        }
        let width = if kind & ONE_BYTE == 0 { 2 } else { 1 };
        return Ok(Characters { address: start.wrapping_add(skipped * width), length, width });
    }
    Err(Refusal::Torn)
}

/// Lines are counted as editors count them, by their line feeds.
fn line_ends(process: &dyn Process, source: Characters) -> Result<Vec<u32>, Refusal> {
    let Characters { address, length, width } = source;
    let mut ends = Vec::new();
    for first in (0..length).step_by(CHUNK as usize) {
        let chunk = process
            .bytes(address.wrapping_add(first * width), CHUNK.min(length - first) * width)?;
        let units = (first as u32..).zip(chunk.chunks(width as usize));
        ends.extend(
            units.filter(|(_, unit)| matches!(unit, [b'\n'] | [b'\n', 0])).map(|(at, _)| at),
        );
        if ends.len() > MOST_LINES {
            return Err(Refusal::Torn);
        }
    }
    Ok(ends)
}

impl Lines {
    pub(super) fn new(script_type: u32) -> Self {
        Self { script_type: script_type as u16, scripts: FxHashMap::default(), count: 0 }
    }

    pub(super) fn memory(&self) -> usize {
        self.count * size_of::<u32>()
    }

    /// Of the character at `offset`.
    pub(super) fn position(
        &mut self,
        process: &dyn Process,
        key: ScriptKey,
        offset: u32,
    ) -> Option<Position> {
        if !self.scripts.contains_key(&key) {
            let script = self.read(process, key).ok()?;
            self.count += LINES_OF_EMPTY_SCRIPT + script.line_ends.len();
            if self.count > MOST_LINES {
                (self.scripts, self.count) = (FxHashMap::default(), script.line_ends.len());
            }
            self.scripts.insert(key, script);
        }
        let Script { first_line, line_ends } = self.scripts.get(&key)?;
        let before = &line_ends[..line_ends.partition_point(|&end| end < offset)];
        Some(Position {
            line: (first_line + before.len() as i64 + 1).try_into().ok()?,
            column: before.last().map_or(offset.saturating_add(1), |end| offset - end),
        })
    }

    fn read(&self, process: &dyn Process, key: ScriptKey) -> Result<Script, Refusal> {
        let script = key.address;
        let source = || {
            let is_there = type_of(process, script)? == self.script_type
                && small_integer(process, script, SCRIPT_ID)? == i64::from(key.id);
            if is_there {
                characters(process, process.u64(script, SCRIPT_SOURCE)?)
            } else {
                Err(Refusal::Torn)
            }
        };
        let before = source()?;
        let first_line = small_integer(process, script, SCRIPT_FIRST_LINE)?;
        let line_ends = line_ends(process, before)?;
        if source()? != before {
            return Err(Refusal::Torn);
        }
        Ok(Script { first_line, line_ends })
    }
}
