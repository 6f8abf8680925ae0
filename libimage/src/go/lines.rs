//! Source lines and inlined calls from Go's own tables (`runtime/symtabinl.go`). Go 1.20 added the
//! start lines of functions, and rearranged the records of inlined calls.

use std::ops::Range;

use super::{GoTable, MAGIC_1_20};
use crate::LinkAddress;
use crate::cursor::{Cursor, string_at};
use crate::elf::{Elf, TABLE_LIMIT};

// The 32-bit fields of a function's record. Its lists of tables and of data follow them.
const FILE_VALUES: u64 = 5;
const LINE_VALUES: u64 = 6;
const TABLE_COUNT: u64 = 7;
const UNIT: u64 = 8;
/// From Go 1.20. The next field has the number of data in its highest byte.
const START_LINE: u64 = 9;

/// The table that gives each instruction's inlined call, and the data that lists those calls.
const CALL_INDEX_TABLE: u64 = 2;
const CALLS_DATA: u64 = 3;
/// Far more than the compiler nests, so that only a damaged table's cycle reaches it.
const MAX_DEPTH: usize = 256;

/// The line information of a Go program.
pub(crate) struct GoLines {
    table: GoTable,
    /// Empty where it was not found, which leaves inlined calls unknown.
    function_data: Vec<u8>,
}

/// One level of what an instruction belongs to.
pub(crate) struct GoFrame<'a> {
    /// The function, if it was inlined.
    pub(crate) inlined: Option<&'a [u8]>,
    pub(crate) file: &'a [u8],
    pub(crate) line: u32,
    pub(crate) start_line: Option<u32>,
}

struct InlinedCall<'a> {
    name: &'a [u8],
    /// How far into the function an instruction lies that has the call's own line.
    site: u64,
    start_line: Option<u32>,
}

impl GoLines {
    pub(crate) fn find(elf: &Elf) -> Option<Self> {
        let table = GoTable::find(elf)?;
        Some(Self { function_data: function_data(elf, &table).unwrap_or_default(), table })
    }

    /// The link-time addresses of Go's code.
    pub(crate) fn code(&self) -> Range<u64> {
        let entry = |index| self.table.entry(index).unwrap_or(0);
        entry(0)..entry(self.table.header.function_count)
    }

    /// The frames of a link-time address, the innermost inlined one first.
    pub(crate) fn frames(&self, address: u64) -> Vec<GoFrame<'_>> {
        self.try_frames(address).unwrap_or_default()
    }

    fn try_frames(&self, address: u64) -> Option<Vec<GoFrame<'_>>> {
        let (function, mut within) = self.function_at(address)?;
        let mut frames = Vec::new();
        while frames.len() < MAX_DEPTH {
            let (file, line) = self.line(function, within)?;
            let index = self.call_index(function, within);
            let Some(call) = index.and_then(|index| self.inlined_call(function, index)) else {
                // The line of an unknown inlined function does not count from this one's start.
                let start_line = self.start_line(function).filter(|_| index.is_none());
                frames.push(GoFrame { inlined: None, file, line, start_line });
                return Some(frames);
            };
            let (inlined, start_line) = (Some(call.name), call.start_line);
            frames.push(GoFrame { inlined, file, line, start_line });
            within = call.site;
        }
        None
    }

    /// The function's number, and how far into it the address lies.
    fn function_at(&self, address: u64) -> Option<(u64, u64)> {
        let (mut index, mut end) = (0, self.table.header.function_count);
        while end - index > 1 {
            let middle = index.midpoint(end);
            if self.table.entry(middle)? <= address { index = middle } else { end = middle }
        }
        Some((index, address.checked_sub(self.table.entry(index)?)?))
    }

    fn line(&self, function: u64, within: u64) -> Option<(&[u8], u32)> {
        let table = &self.table;
        let file = self.value(table.field(function, FILE_VALUES)?, within)?;
        let name = table
            .word(table.header.units + (table.field(function, UNIT)? + u64::from(file)) * 4)?;
        let line = self.value(table.field(function, LINE_VALUES)?, within)?;
        Some((string_at(&table.bytes, table.header.files + name), line))
    }

    fn has_start_lines(&self) -> bool {
        self.table.header.magic == MAGIC_1_20
    }

    fn start_line(&self, function: u64) -> Option<u32> {
        self.table.field(function, START_LINE).filter(|_| self.has_start_lines())?.try_into().ok()
    }

    /// The field that the lists begin at.
    fn lists(&self) -> u64 {
        START_LINE + 1 + u64::from(self.has_start_lines())
    }

    fn call_index(&self, function: u64, within: u64) -> Option<u32> {
        self.table.field(function, TABLE_COUNT).filter(|&count| count > CALL_INDEX_TABLE)?;
        self.value(self.table.field(function, self.lists() + CALL_INDEX_TABLE)?, within)
    }

    fn inlined_call(&self, function: u64, index: u32) -> Option<InlinedCall<'_>> {
        let field = |field| self.table.field(function, field);
        field(self.lists() - 1).filter(|&bytes| bytes >> 24 > CALLS_DATA)?;
        let calls = field(self.lists() + field(TABLE_COUNT)? + CALLS_DATA)?;
        let record = |size: u64| Cursor::at(&self.function_data, calls + u64::from(index) * size);
        // A later Go may rearrange `moduledata`, and other bytes must not pass for a call.
        let (name, site, start_line) = if self.has_start_lines() {
            let mut call = record(16)?;
            call.u32().filter(|&kind| kind <= u8::MAX.into())?;
            (call.u32()?, call.u32()?, Some(call.u32().filter(|&line| line > 0)?))
        } else {
            let mut call = record(20)?;
            // The call's parent, kind, file and line. Its site leads to the same.
            call.take(12)?;
            (call.u32()?, call.u32()?, None)
        };
        let GoTable { bytes, header } = &self.table;
        let name_at = header.names + u64::from(name);
        let begins_name = name == 0 || bytes.get(name_at as usize - 1) == Some(&0);
        (begins_name && name_at < header.units).then(|| InlinedCall {
            name: string_at(bytes, name_at),
            site: site.into(),
            start_line,
        })
    }

    /// What a table says of the instruction that is `within` bytes into its function.
    fn value(&self, table: u64, within: u64) -> Option<u32> {
        let (_, value) = self.table.steps(table).find(|(bytes, _)| bytes.contains(&within))?;
        value.try_into().ok()
    }
}

/// The bytes from where the functions' data begins, to the end of its section or segment.
fn function_data(elf: &Elf, table: &GoTable) -> Option<Vec<u8>> {
    let address = table.header.function_data?;
    let sections = elf.sections.iter().filter(|section| section.is_alloc());
    let sections = sections.map(|section| (section.sh_addr, section.sh_size));
    let mut holders = sections.chain(elf.loaded().map(|load| (load.p_vaddr, load.p_filesz)));
    let rest = holders.find_map(|(start, size)| {
        size.checked_sub(address.checked_sub(start)?).filter(|&rest| rest > 0)
    })?;
    let offset = elf.segments().file_offset(LinkAddress(address))?.0;
    elf.source.read("Go's function data", offset, rest.min(TABLE_LIMIT), TABLE_LIMIT).ok()
}
