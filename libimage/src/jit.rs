//! What just-in-time compilers write about their code: perf maps and jitdump files.

use std::fs::File;

use crate::cursor::Cursor;
use crate::elf::{Source, TABLE_LIMIT};
use crate::symbols::{Binding, Builder, Overlap};
use crate::{Error, Segments, SymbolTable};

const MAX_LINE: usize = 64 << 10;

/// The content of a `/tmp/perf-PID.map`.
#[derive(Debug)]
pub struct PerfMap {
    /// Keyed by process address. Where lines overlap, the last one wins.
    pub table: SymbolTable,
    /// How many lines were malformed or half written.
    pub rejected_lines: u64,
}

/// Reads lines of the form `START SIZE name`, with hexadecimal numbers.
pub fn read_perf_map(file: &File) -> Result<PerfMap, Error> {
    let source = Source::open(file)?;
    Error::check_size("content", source.length(), TABLE_LIMIT)?;
    let mut builder = Builder::default();
    let mut rejected_lines = 0;
    let mut line = Vec::new();
    source.scan(|piece| {
        for part in piece.split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(&part[..part.len().min(MAX_LINE - line.len())]);
            if part.ends_with(b"\n") {
                match parse_line(&line) {
                    Some((start, size, name)) => builder.add(start, size, name, Binding::Exported),
                    None => rejected_lines += u64::from(!line.trim_ascii().is_empty()),
                }
                line.clear();
            }
        }
    })?;
    // Without its newline, the last line's name may be only the start of one.
    rejected_lines += u64::from(!line.trim_ascii().is_empty());
    Ok(PerfMap { table: builder.finish(&Segments::default(), Overlap::LastAdded), rejected_lines })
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

/// Reads a jitdump up to its last whole record.
pub fn read_jitdump(file: &File) -> Result<JitDump, Error> {
    const MAGIC: u32 = 0x4a69_5444;
    const HEADER_SIZE: u64 = 40;
    let source = Source::open(file)?;
    Error::check_size("content", source.length(), TABLE_LIMIT)?;
    let header = source.read("header", 0, HEADER_SIZE, HEADER_SIZE)?;
    let mut header = Cursor(&header);
    let (Some(MAGIC), _version, Some(size)) = (header.u32(), header.u32(), header.u32()) else {
        return Err(Error::WrongKind("a jitdump file"));
    };
    let mut reader = DumpReader::default();
    let mut position = u64::from(size).max(HEADER_SIZE);
    while let Some(size) = reader.record(source, position) {
        position += size;
    }
    let table = reader.builder.finish(&Segments::default(), Overlap::Innermost);
    Ok(JitDump { table, loads: reader.loads })
}

#[derive(Default)]
struct DumpReader {
    builder: Builder,
    loads: Vec<CodeLoad>,
    /// The code's offset for each of the writer's code indexes.
    offsets: std::collections::HashMap<u64, u64>,
}

impl DumpReader {
    /// Takes in the record at `position`, and gives its size.
    fn record(&mut self, source: Source, position: u64) -> Option<u64> {
        const CODE_LOAD: u32 = 0;
        const CODE_MOVE: u32 = 1;
        const PREFIX: u64 = 16;
        const PID_TID_VMA: u64 = 16;
        let prefix = source.read("record", position, PREFIX, PREFIX).ok()?;
        let mut prefix = Cursor(&prefix);
        let (kind, length, time) = (prefix.u32()?, u64::from(prefix.u32()?), prefix.u64()?);
        let end = position + length;
        if length < PREFIX || end > source.length() {
            return None;
        }
        if matches!(kind, CODE_LOAD | CODE_MOVE) {
            let wanted = (length - PREFIX).min(MAX_LINE as u64);
            let body = source.read("record", position + PREFIX, wanted, wanted).ok()?;
            let mut body = Cursor(&body);
            body.take(PID_TID_VMA + if kind == CODE_MOVE { 8 } else { 0 })?;
            let (address, size, index) = (body.u64()?, body.u64()?, body.u64()?);
            if kind == CODE_LOAD {
                let name = body.string()?;
                let offset = position + PREFIX + wanted - body.0.len() as u64;
                offset.checked_add(size).filter(|&code_end| code_end <= end)?;
                self.builder.add(offset, size, name, Binding::Exported);
                self.offsets.insert(index, offset);
            }
            let offset = self.offsets.get(&index);
            self.loads.extend(offset.map(|&offset| CodeLoad { time, address, size, offset }));
        }
        Some(length)
    }
}
