//! Jitdumps: a record for each function that a JIT compiles or moves, with the time.

use std::collections::HashMap;
use std::fs::File;

use super::{Bookmark, MAX_LINE, PART_BYTES};
use crate::cursor::Cursor;
use crate::elf::{Source, TABLE_LIMIT};
use crate::symbols::{Binding, Builder, Overlap};
use crate::unwind::JitRules;
use crate::{Error, Segments, SymbolTable, UnwindSections};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: u64 = 40;
/// A record's kind, length and time.
const PREFIX_BYTES: u64 = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// It describes the function that is loaded next.
const UNWINDING_INFO: u32 = 4;
/// In the header's flags.
const HAS_COUNTER_TIMES: u64 = 1;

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
    /// The unwind rules of those that have any, keyed in the same way.
    pub rules: Option<UnwindSections>,
    /// Whether its times are the CPU's counter, and not the monotonic clock.
    pub has_counter_times: bool,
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
    /// Whether it is among the part's [`rules`](JitDumpPart::rules).
    pub has_rules: bool,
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
    for Placement { time, address, size, index, how, .. } in whole.placements {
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
        return Ok(JitDumpPart {
            table,
            placements: Vec::new(),
            rules: None,
            has_counter_times: false,
            is_last: true,
            next: from,
        });
    }
    read(file, from, PART_BYTES)
}

fn read(file: &File, from: Bookmark, enough_bytes: u64) -> Result<JitDumpPart, Error> {
    let source = Source::open(file)?;
    Error::check_size("content", source.length(), TABLE_LIMIT)?;
    let header = Header::read(source)?;
    let start = match from.position_in(source) {
        Some(0) => header.first_record,
        Some(position) => position,
        None => return Err(Error::WrongKind("the jitdump that was read before")),
    };
    let (mut builder, mut placements) = (Builder::default(), Vec::new());
    let (mut position, mut is_last) = (start, false);
    let (mut rules, mut unwinding) = (JitRules::new(), None);
    while !is_last && (position - start < enough_bytes || unwinding.is_some()) {
        let Some(record) = Record::at(source, position) else {
            is_last = true;
            continue;
        };
        position = record.end;
        let mut placement = record.placement(source, &mut builder);
        if let Some(Placement { size, how: Placed::Compiled { offset }, has_rules, .. }) =
            &mut placement
        {
            let eh_frame = unwinding.take().and_then(|record: Record| record.eh_frame(source));
            *has_rules = eh_frame.is_some_and(|eh_frame| rules.add(*offset, *size, &eh_frame));
        } else if record.kind == UNWINDING_INFO {
            unwinding = Some(record);
        }
        placements.extend(placement);
    }
    // Rules whose function is not written yet are read again with it.
    let position = unwinding.map_or(position, |record| record.body - PREFIX_BYTES);
    let table = builder.finish(&Segments::default(), Overlap::Innermost);
    let (rules, has_counter_times) = (rules.finish(), header.flags & HAS_COUNTER_TIMES != 0);
    let next = Bookmark::at(source, position)?;
    Ok(JitDumpPart { table, placements, rules, has_counter_times, is_last, next })
}

struct Header {
    first_record: u64,
    flags: u64,
}

impl Header {
    fn read(source: Source) -> Result<Self, Error> {
        const MACHINE_TO_TIME: u64 = 20;
        let header = source.read("header", 0, HEADER_BYTES, HEADER_BYTES)?;
        let mut header = Cursor(&header);
        let (magic, _version, size) = (header.u32(), header.u32(), header.u32());
        match (magic, size, header.take(MACHINE_TO_TIME).and_then(|_| header.u64())) {
            (Some(MAGIC), Some(size), Some(flags)) => {
                Ok(Self { first_record: u64::from(size).max(HEADER_BYTES), flags })
            }
            _ => Err(Error::WrongKind("a jitdump file")),
        }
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

    /// The `.eh_frame` in a record of unwinding information.
    fn eh_frame(&self, source: Source) -> Option<Vec<u8>> {
        let body = source.read("record", self.body, self.end - self.body, MAX_LINE as u64).ok()?;
        let mut body = Cursor(&body);
        let (size, index_size, _mapped_size) = (body.u64()?, body.u64()?, body.u64()?);
        let mut content = Cursor(body.take(size)?);
        // The specification puts the index first, and writers put it last. A table begins with a
        // length and a zero.
        if Cursor::at(content.0, 4)?.u32()? != 0 {
            content.take(index_size)?;
        }
        Some(content.take(size.checked_sub(index_size)?)?.to_vec())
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
        Some(Placement { time: self.time, address, size, index, how, has_rules: false })
    }
}
