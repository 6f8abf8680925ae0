//! The function and line tables that Go's runtime needs, and that stripping therefore leaves.
//! The layout is that of Go 1.18 and later (`runtime/symtab.go`).

mod frames;
mod lines;
mod locate;

use std::fs::File;
use std::ops::Range;

use crate::cursor::{Cursor, string_at};
use crate::elf::Elf;

pub(crate) use frames::GoFunction;
pub(crate) use lines::GoLines;

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;

/// Whether Go's linker had a part in this file.
pub fn is_go_program(file: &File) -> bool {
    Elf::open(file).is_ok_and(|elf| locate::is_go(&elf))
}

/// A `pclntab`, with the offsets of its parts.
pub(crate) struct GoTable {
    bytes: Vec<u8>,
    header: Header,
}

#[derive(Clone, Copy)]
struct Header {
    magic: u32,
    function_count: u64,
    text: u64,
    names: u64,
    units: u64,
    files: u64,
    values: u64,
    instruction_size: u64,
    functions: u64,
    /// The address that the offsets of functions' data count from, which only the module gives.
    function_data: Option<u64>,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut cursor = Cursor(bytes);
        let magic = cursor.u32().filter(|magic| [MAGIC_1_18, MAGIC_1_20].contains(magic))?;
        let &[0, 0, instruction_size @ (1 | 2 | 4), word_size @ (4 | 8)] = cursor.take(4)? else {
            return None;
        };
        let mut words = [0; 8];
        for word in &mut words {
            *word = if word_size == 8 { cursor.u64()? } else { cursor.u32()?.into() };
        }
        let [function_count, _, text, names, units, files, values, functions] = words;
        let plausible = words[3..].is_sorted() && functions < bytes.len() as u64;
        (plausible && names > 0 && function_count < bytes.len() as u64 / 8).then_some(Self {
            magic,
            function_count,
            text,
            names,
            units,
            files,
            values,
            instruction_size: instruction_size.into(),
            functions,
            function_data: None,
        })
    }
}

impl GoTable {
    pub(crate) fn find(elf: &Elf) -> Option<Self> {
        locate::table(elf)
    }

    fn word(&self, offset: u64) -> Option<u64> {
        Cursor::at(&self.bytes, offset)?.u32().map(u64::from)
    }

    fn entry(&self, index: u64) -> Option<u64> {
        self.header.text.checked_add(self.word(self.header.functions + index * 8)?)
    }

    /// A 32-bit field of a function's record.
    fn field(&self, index: u64, field: u64) -> Option<u64> {
        let record = self.word(self.header.functions + index * 8 + 4)?;
        self.word(self.header.functions + record + field * 4)
    }

    /// Each function's link-time addresses and name.
    pub(crate) fn functions(&self) -> impl Iterator<Item = (Range<u64>, &[u8])> {
        (0..self.header.function_count).map_while(|index| {
            let name = string_at(&self.bytes, self.header.names + self.field(index, 1)?);
            Some((self.entry(index)?..self.entry(index + 1)?, name))
        })
    }

    /// The steps of the pc-value table at offset `table`: some bytes of its function, and their
    /// value. Offset 0 stands for no table.
    pub(crate) fn steps(&self, table: u64) -> impl Iterator<Item = (Range<u64>, i32)> {
        let start = self.header.values.checked_add(table).filter(|_| table != 0);
        let mut cursor =
            start.and_then(|start| Cursor::at(&self.bytes, start)).unwrap_or(Cursor(&[]));
        let (mut value, mut position) = (-1_i32, 0_u64);
        let step = move || {
            let zigzag = cursor.varint().filter(|&step| step != 0 || position == 0)? as u32;
            value = value.wrapping_add((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32));
            let start = position;
            let advance = cursor.varint()?.checked_mul(self.header.instruction_size)?;
            position = start.checked_add(advance)?;
            Some((start..position, value))
        };
        std::iter::from_fn(step).fuse()
    }
}
