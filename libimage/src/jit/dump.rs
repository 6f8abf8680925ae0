//! Jitdumps: a record for each function that a JIT compiles or moves, with the time.

use std::collections::HashMap;
use std::fs::File;

use super::{Bookmark, MAX_LINE, PART_BYTES};
use crate::cursor::Cursor;
use crate::elf::{Source, TABLE_LIMIT};
use crate::symbols::{Binding, Builder, Overlap};
use crate::{Error, Segments, SymbolTable};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: u64 = 40;
/// A record's kind, length and time.
const PREFIX_BYTES: u64 = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;

/// The content of a `jit-PID.dump`.
#[derive(Debug)]
pub struct JitDump {
    /// Keyed by the offset of each function's code in the dump, which is never reused.
    pub table: SymbolTable,
    /// Where and when each function was placed, in the file's order.
    pub loads: Vec<CodeLoad>,
}

/// A function that was compiled at, or moved to, an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeLoad {
    /// When, on the writer's clock: `CLOCK_MONOTONIC` nanoseconds by convention.
    pub time: u64,
    /// Its process address from then on.
    pub address: u64,
    /// Its length.
    pub size: u64,
    /// Where its code is in the dump.
    pub offset: u64,
}

/// Some of a jitdump's records.
#[derive(Debug)]
#[non_exhaustive]
pub struct JitDumpPart {
    /// The functions that they compile, keyed as in [`JitDump::table`].
    pub table: SymbolTable,
    /// What they place where, in the file's order.
    pub placements: Vec<Placement>,
    /// Whether the dump has no more for now.
    pub is_last: bool,
    /// Where to go on.
    pub next: Bookmark,
}

/// Like a [`CodeLoad`], but a function that moves may have been compiled in an earlier part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// When, on the writer's clock.
    pub time: u64,
    /// Its process address from then on.
    pub address: u64,
    /// Its length.
    pub size: u64,
    /// The writer's number for it.
    pub index: u64,
    /// Where its code comes from.
    pub how: Placed,
}

/// How a function came to its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placed {
    /// It is new.
    Compiled {
        /// Where its code is in the dump.
        offset: u64,
    },
    /// It was elsewhere.
    Moved {
        /// Its address until then.
        from: u64,
    },
}

/// Reads a jitdump up to its last whole record.
pub fn read_jitdump(file: &File) -> Result<JitDump, Error> {
    let whole = read(file, Bookmark::default(), TABLE_LIMIT)?;
    let (mut offsets, mut loads) = (HashMap::new(), Vec::new());
    for Placement { time, address, size, index, how } in whole.placements {
        if let Placed::Compiled { offset } = how {
            offsets.insert(index, offset);
        }
        loads.extend(offsets.get(&index).map(|&offset| CodeLoad { time, address, size, offset }));
    }
    Ok(JitDump { table: whole.table, loads })
}

/// Reads a few MiB of a jitdump, beginning at `from`. One that was written anew is refused, since
/// its offsets would stand for two functions.
pub fn read_jitdump_part(file: &File, from: Bookmark) -> Result<JitDumpPart, Error> {
    // A writer's buffer may hold even the header back.
    if from == Bookmark::default() && Source::open(file)?.length() < HEADER_BYTES {
        let table = Builder::default().finish(&Segments::default(), Overlap::Innermost);
        return Ok(JitDumpPart { table, placements: Vec::new(), is_last: true, next: from });
    }
    read(file, from, PART_BYTES)
}

fn read(file: &File, from: Bookmark, enough_bytes: u64) -> Result<JitDumpPart, Error> {
    let source = Source::open(file)?;
    Error::check_size("content", source.length(), TABLE_LIMIT)?;
    let start = match from.position_in(source) {
        Some(0) => first_record(source)?,
        Some(position) => position,
        None => return Err(Error::WrongKind("the jitdump that was read before")),
    };
    let (mut builder, mut placements) = (Builder::default(), Vec::new());
    let (mut position, mut is_last) = (start, false);
    while !is_last && position - start < enough_bytes {
        match Record::at(source, position) {
            Some(record) => {
                placements.extend(record.placement(source, &mut builder));
                position = record.end;
            }
            None => is_last = true,
        }
    }
    let table = builder.finish(&Segments::default(), Overlap::Innermost);
    Ok(JitDumpPart { table, placements, is_last, next: Bookmark::at(source, position)? })
}

fn first_record(source: Source) -> Result<u64, Error> {
    let header = source.read("header", 0, HEADER_BYTES, HEADER_BYTES)?;
    let mut header = Cursor(&header);
    match (header.u32(), header.u32(), header.u32()) {
        (Some(MAGIC), _version, Some(size)) => Ok(u64::from(size).max(HEADER_BYTES)),
        _ => Err(Error::WrongKind("a jitdump file")),
    }
}

/// A record that is wholly in the file.
struct Record {
    kind: u32,
    time: u64,
    body: u64,
    end: u64,
}

impl Record {
    fn at(source: Source, position: u64) -> Option<Self> {
        let prefix = source.read("record", position, PREFIX_BYTES, PREFIX_BYTES).ok()?;
        let mut prefix = Cursor(&prefix);
        let (kind, length, time) = (prefix.u32()?, u64::from(prefix.u32()?), prefix.u64()?);
        let (body, end) = (position + PREFIX_BYTES, position + length);
        (body <= end && end <= source.length()).then_some(Self { kind, time, body, end })
    }

    /// What it places, if anything. A new function's name goes to `names`.
    fn placement(&self, source: Source, names: &mut Builder) -> Option<Placement> {
        const PID_TID_VMA: u64 = 16;
        if !matches!(self.kind, CODE_LOAD | CODE_MOVE) {
            return None;
        }
        let wanted = (self.end - self.body).min(MAX_LINE as u64);
        let body = source.read("record", self.body, wanted, wanted).ok()?;
        let mut body = Cursor(&body);
        body.take(PID_TID_VMA)?;
        let moved_from = if self.kind == CODE_MOVE { Some(body.u64()?) } else { None };
        let (address, size, index) = (body.u64()?, body.u64()?, body.u64()?);
        let how = match moved_from {
            Some(from) => Placed::Moved { from },
            None => {
                let name = body.string()?;
                let offset = self.body + wanted - body.0.len() as u64;
                offset.checked_add(size).filter(|&code_end| code_end <= self.end)?;
                names.add(offset, size, name, Binding::Exported);
                Placed::Compiled { offset }
            }
        };
        Some(Placement { time: self.time, address, size, index, how })
    }
}
