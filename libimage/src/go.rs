//! The function and line tables that Go's runtime needs, and that stripping therefore leaves.
//! The layout is that of Go 1.18 and later (`runtime/symtab.go`).

use std::fs::File;
use std::ops::Range;

use crate::cursor::{Cursor, string_at};
use crate::elf::{Elf, TABLE_LIMIT};

const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

/// Whether Go's linker had a part in this file.
pub fn is_go_program(file: &File) -> bool {
    Elf::open(file).is_ok_and(|elf| is_go(&elf))
}

fn is_go(elf: &Elf) -> bool {
    [".go.buildinfo", ".note.go.buildid"].iter().any(|name| elf.section(name).is_some())
}

/// A `pclntab`, with the offsets of its parts.
pub(crate) struct GoTable {
    bytes: Vec<u8>,
    header: Header,
}

struct Header {
    function_count: u64,
    text: u64,
    names: u64,
    units: u64,
    files: u64,
    values: u64,
    instruction_size: u64,
    functions: u64,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut cursor = Cursor(bytes);
        cursor.u32().filter(|magic| MAGICS.contains(magic))?;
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
            function_count,
            text,
            names,
            units,
            files,
            values,
            instruction_size: instruction_size.into(),
            functions,
        })
    }
}

impl GoTable {
    pub(crate) fn find(elf: &Elf) -> Option<Self> {
        if !is_go(elf) {
            return None;
        }
        // An external linker merges the table into a section that holds other things too.
        let places = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro", ".rodata"];
        places.iter().find_map(|name| {
            let mut bytes = elf.content(elf.section(name)?, TABLE_LIMIT).ok()?;
            let (start, mut header) = (0..bytes.len())
                .step_by(4)
                .find_map(|start| Some((start, Header::parse(&bytes[start..])?)))?;
            bytes.drain(..start);
            if header.text == 0 {
                header.text = text_start(elf)?;
            }
            Some(Self { bytes, header })
        })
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

    /// The source file and line of a link-time address.
    pub(crate) fn line(&self, address: u64) -> Option<(&[u8], u32)> {
        const FILE_VALUES: u64 = 5;
        const LINE_VALUES: u64 = 6;
        const UNIT: u64 = 8;
        let (mut index, mut end) = (0, self.header.function_count);
        while end - index > 1 {
            let middle = index.midpoint(end);
            if self.entry(middle)? <= address { index = middle } else { end = middle }
        }
        let within = address.checked_sub(self.entry(index)?)?;
        let file = self.value(self.field(index, FILE_VALUES)?, within)?;
        let name =
            self.word(self.header.units + (self.field(index, UNIT)? + u64::from(file)) * 4)?;
        let line = self.value(self.field(index, LINE_VALUES)?, within)?;
        Some((string_at(&self.bytes, self.header.files + name), line))
    }

    /// Runs a table of value and address steps up to `target` bytes into its function.
    fn value(&self, table: u64, target: u64) -> Option<u32> {
        let mut steps =
            Cursor::at(&self.bytes, self.header.values + table).filter(|_| table != 0)?;
        let (mut value, mut position) = (-1_i32, 0_u64);
        while position <= target {
            let zigzag = steps.varint().filter(|&step| step != 0 || position == 0)? as u32;
            value = value.wrapping_add((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32));
            let advance = steps.varint()?.checked_mul(self.header.instruction_size)?;
            position = position.checked_add(advance)?;
        }
        u32::try_from(value).ok()
    }
}

/// Where Go's code starts, if the table leaves that to a relocation or to the module's data.
fn text_start(elf: &Elf) -> Option<u64> {
    const TEXT_FIELD: u64 = 22;
    match elf.section(".go.module") {
        Some(module) => {
            let module = elf.content(module, 1 << 20).ok()?;
            let text = if elf.context.is_big() {
                Cursor::at(&module, TEXT_FIELD * 8)?.u64()?
            } else {
                Cursor::at(&module, TEXT_FIELD * 4)?.u32()?.into()
            };
            Some(text).filter(|&text| text != 0)
        }
        // With C code linked in, Go's does not start the section.
        None if elf.section(".eh_frame").is_some() => None,
        None => elf.section(".text").map(|text| text.sh_addr),
    }
}
