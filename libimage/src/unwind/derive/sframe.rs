//! SFrame, versions 1 to 3, as "The SFrame Format" of GNU binutils specifies it.

use std::ops::Range;

use gimli::Register;

use super::frame_rule::{FrameEnd, FrameRule, Relative, RuleWriter, Saved};
use crate::cursor::Cursor;
use crate::unwind::Architecture;

const MAGIC: [u8; 2] = [0xe2, 0xde];
/// A function's start counts from the field that holds it, and not from the section's start.
const STARTS_COUNT_FROM_FIELD: u8 = 4;
/// In a function's first byte of flags. The rows of a PLT repeat with each stub.
const REPEATS: u8 = 1 << 4;
const IS_SIGNAL_FRAME: u8 = 1 << 7;

struct Section<'a> {
    architecture: Architecture,
    version: u8,
    flags: u8,
    /// From a frame's end; zero if each row has its own.
    return_address: i8,
    rows: &'a [u8],
}

struct Function<'a> {
    addresses: Range<u64>,
    flags: u8,
    /// Its rows name a register with each offset.
    is_flexible: bool,
    row_count: u32,
    rows: Cursor<'a>,
}

/// Writes the rules of the functions that `is_wanted`, up to the first damaged one, and gives the
/// addresses of those.
pub(super) fn write_rules(
    (address, bytes): (u64, &[u8]),
    is_wanted: impl Fn(&Range<u64>) -> bool,
    writer: &mut RuleWriter,
) -> Vec<Range<u64>> {
    let Some((section, count, mut list)) = Section::parse(bytes, writer.architecture) else {
        return Vec::new();
    };
    // Damaged functions may share their rows, and must not cost more than sound ones could.
    let mut rows_left = section.rows.len() as u64;
    let mut written = Vec::new();
    for _ in 0..count {
        let position = if section.flags & STARTS_COUNT_FROM_FIELD == 0 {
            0
        } else {
            list.0.as_ptr().addr() - bytes.as_ptr().addr()
        };
        let origin = address.wrapping_add(position as u64);
        let Some(function) = section.function(origin, &mut list) else { break };
        let Some(left) = rows_left.checked_sub(function.row_count.into()) else { break };
        rows_left = left;
        if function.flags & (REPEATS | IS_SIGNAL_FRAME) == 0 && is_wanted(&function.addresses) {
            written.push(function.addresses.clone());
            section.write_function(function, writer);
        }
    }
    written
}

impl<'a> Section<'a> {
    /// With the number of its functions, and their list.
    fn parse(bytes: &'a [u8], architecture: Architecture) -> Option<(Self, u32, Cursor<'a>)> {
        let mut header = Cursor(bytes.strip_prefix(&MAGIC)?);
        let &[version @ 1..=3, flags, _abi, _frame_pointer, return_address, extra] =
            header.take(6)?
        else {
            return None;
        };
        let (count, _rows, _row_bytes) = (header.u32()?, header.u32()?, header.u32()?);
        let (list, rows) = (header.u32()?, header.u32()?);
        header.take(extra.into())?;
        let rows = Cursor::at(header.0, rows.into())?.0;
        let return_address = return_address.cast_signed();
        let section = Self { architecture, version, flags, return_address, rows };
        Some((section, count, Cursor::at(header.0, list.into())?))
    }

    fn function(&self, origin: u64, list: &mut Cursor) -> Option<Function<'a>> {
        let start = origin.wrapping_add_signed(signed(list, if self.version < 3 { 4 } else { 8 })?);
        let addresses = start..start.checked_add(list.u32()?.into())?;
        let mut rows = Cursor::at(self.rows, list.u32()?.into())?;
        if self.version < 3 {
            let row_count = list.u32()?;
            let flags = list.take(if self.version == 1 { 1 } else { 4 })?[0];
            return Some(Function { addresses, flags, is_flexible: false, row_count, rows });
        }
        let &[low, high, flags, kind @ (0 | 1), _stub_size] = rows.take(5)? else { return None };
        let row_count = u16::from_le_bytes([low, high]).into();
        Some(Function { addresses, flags, is_flexible: kind == 1, row_count, rows })
    }

    fn write_function(&self, mut function: Function, writer: &mut RuleWriter) {
        let Range { start, end } = function.addresses;
        let size = (end - start) as u32;
        let mut rows = (0..function.row_count).map_while(|_| self.row(&mut function)).peekable();
        while let Some((from, rule)) = rows.next() {
            let to = rows.peek().map_or(size, |&(next, _)| next.min(size));
            writer.add(start.wrapping_add(from.into()), to.saturating_sub(from), &rule);
        }
    }

    /// The next row: how far into its function it begins, and its rule.
    fn row(&self, function: &mut Function) -> Option<(u32, FrameRule)> {
        let width = |code: u8| [1, 2, 4].get(usize::from(code)).copied();
        let rows = &mut function.rows;
        let start = rows.take(width(function.flags & 0xf)?)?;
        let start = start.iter().rev().fold(0, |all, &byte| all << 8 | u32::from(byte));
        let flags = rows.take(1)?[0];
        let word = |_| Some(signed(rows, width(flags >> 5 & 3)?)? as i32);
        let words: Vec<i32> = (0..flags >> 1 & 0xf).map(word).collect::<Option<_>>()?;
        let rule = match words.split_first() {
            None => FrameRule::outermost(self.architecture),
            Some(_) if function.is_flexible => self.flexible_rule(&words)?,
            Some((&offset, saved)) => self.rule(flags & 1 == 1, offset, saved),
        };
        Some((start, rule))
    }

    fn fixed_return_address(&self) -> Option<Saved> {
        (self.return_address != 0).then_some(Saved::InFrame(self.return_address.into()))
    }

    fn rule(&self, is_from_sp: bool, offset: i32, saved: &[i32]) -> FrameRule {
        let architecture = self.architecture;
        let register =
            if is_from_sp { architecture.stack_pointer() } else { architecture.frame_pointer() };
        let mut saved = saved.iter();
        let mut next = || saved.next().map_or(Saved::Unchanged, |&at| Saved::InFrame(at));
        let return_address = self.fixed_return_address().unwrap_or_else(&mut next);
        FrameRule::of_pointers(FrameEnd::At(Relative { register, offset }), return_address, next())
    }

    /// Each of the three parts is a word of control and an offset, or a zero if it is as usual.
    fn flexible_rule(&self, words: &[i32]) -> Option<FrameRule> {
        const FROM_REGISTER: i32 = 1;
        const IN_MEMORY: i32 = 2;
        let mut words = words.iter().copied();
        let mut next = || {
            let control = words.next().filter(|&control| control != 0)?;
            let register = Register((control >> 3 & 0x1f) as u16);
            Some((control & 3, Relative { register, offset: words.next()? }))
        };
        let end = match next()? {
            (FROM_REGISTER, place) => FrameEnd::At(place),
            (IN_MEMORY, _) => return None,
            (_, slot) => FrameEnd::Stored { slot, offset: 0 },
        };
        let saved = |(control, place): (i32, Relative)| match control {
            IN_MEMORY => Saved::InFrame(place.offset),
            FROM_REGISTER => Saved::InRegister(place.register),
            _ => Saved::InWord(place),
        };
        let return_address = next().map(saved).or(self.fixed_return_address());
        let frame_pointer = next().map_or(Saved::Unchanged, saved);
        Some(FrameRule::of_pointers(end, return_address.unwrap_or(Saved::Unchanged), frame_pointer))
    }
}

/// A little-endian number of `width` bytes.
fn signed(cursor: &mut Cursor, width: u64) -> Option<i64> {
    let (&highest, rest) = cursor.take(width)?.split_last()?;
    let highest = i64::from(highest.cast_signed());
    Some(rest.iter().rev().fold(highest, |all, &byte| all << 8 | i64::from(byte)))
}
