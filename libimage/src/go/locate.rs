//! Finds Go's table in a file, and the runtime's `moduledata`, which says what its offsets count
//! from. That the two point at each other also tells the table from that of an embedded program.

use goblin::elf::header::ET_DYN;
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use memchr::memmem;

use super::{GoTable, Header, MAGIC_1_20};
use crate::cursor::Cursor;
use crate::dynamic::Dynamic;
use crate::elf::{Elf, TABLE_LIMIT};

/// An external linker merges the table into a section that holds other things too.
const TABLE_SECTIONS: [&str; 4] =
    [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro", ".rodata"];
const MODULE_SECTIONS: [&str; 2] = [".go.module", ".noptrdata"];
const MAX_SEGMENTS: usize = 8;
/// Each but one is the table of an embedded program.
const MAX_CANDIDATES: usize = 32;

// Among the words of `moduledata`.
const MODULE_NAMES: u64 = 1;
const MODULE_FIRST_ADDRESS: u64 = 20;
const MODULE_LAST_ADDRESS: u64 = 21;
const MODULE_TEXT: u64 = 22;
const MODULE_FUNCTION_DATA_1_18: u64 = 38;
const MODULE_FUNCTION_DATA_1_20: u64 = 40;

/// Bytes, and where they were linked.
struct Area {
    address: u64,
    bytes: Vec<u8>,
}

pub(super) fn is_go(elf: &Elf) -> bool {
    let marked = |kind: u32, writable: bool, mark: &[u8]| {
        segments(elf, kind, writable).any(|area| memmem::find(&area.bytes, mark).is_some())
    };
    [".go.buildinfo", ".note.go.buildid"].iter().any(|name| elf.section(name).is_some())
        || marked(PT_NOTE, false, b"\x04\0\0\0Go\0\0")
        || elf.sections.is_empty() && marked(PT_LOAD, true, b"\xff Go buildinf:")
}

pub(super) fn table(elf: &Elf) -> Option<GoTable> {
    if !is_go(elf) {
        return None;
    }
    let with_module = |places: &mut dyn Iterator<Item = Area>, mut data: Vec<Area>| {
        if elf.header.e_type == ET_DYN {
            relocate(elf, &mut data);
        }
        search(places, |header, table, address| {
            data.iter().find_map(|data| place(elf, header, table, address, data))
        })
    };
    with_module(&mut sections(elf, &TABLE_SECTIONS), sections(elf, &MODULE_SECTIONS).collect())
        // Section headers may be missing, and `llvm-strip` garbles the names of Go's.
        .or_else(|| {
            with_module(&mut segments(elf, PT_LOAD, false), segments(elf, PT_LOAD, true).collect())
        })
        // Should a later Go rearrange `moduledata`, a table in its own section may do without.
        .or_else(|| {
            let mut own = sections(elf, &TABLE_SECTIONS[..2]);
            search(&mut own, |header, _, _| (header.text != 0).then_some(header))
        })
}

/// The first table in `places` whose header is completed, given its bytes and their address.
fn search(
    places: &mut dyn Iterator<Item = Area>,
    complete: impl Fn(Header, &[u8], u64) -> Option<Header>,
) -> Option<GoTable> {
    for Area { address, mut bytes } in places {
        let marks = memmem::find_iter(&bytes, b"\xff\xff\xff\0\0");
        let starts = marks.filter_map(|at| at.checked_sub(1));
        let candidates = starts.filter_map(|start| Some((start, Header::parse(&bytes[start..])?)));
        let found = candidates.take(MAX_CANDIDATES).find_map(|(start, header)| {
            Some((start, complete(header, &bytes[start..], address.wrapping_add(start as u64))?))
        });
        if let Some((start, header)) = found {
            bytes.drain(..start);
            return Some(GoTable { bytes, header });
        }
    }
    None
}

/// Completes the header of the `table` at `address`, if `data` holds its module.
fn place(elf: &Elf, header: Header, table: &[u8], address: u64, data: &Area) -> Option<Header> {
    let size = elf.context.size();
    let entry = |index: u64| Cursor::at(table, header.functions + index * 8)?.u32().map(u64::from);
    let (first, last) = (entry(0)?, entry(header.function_count)?);
    memmem::find_iter(&data.bytes, &address.to_le_bytes()[..size]).find_map(|start| {
        let word = |index: u64| {
            let mut cursor = Cursor::at(&data.bytes[start..], index * size as u64)?;
            if size == 8 { cursor.u64() } else { cursor.u32().map(u64::from) }
        };
        let text = word(MODULE_TEXT)?;
        let agrees = word(MODULE_NAMES)? == address.checked_add(header.names)?
            && word(MODULE_FIRST_ADDRESS)? == text.checked_add(first)?
            && word(MODULE_LAST_ADDRESS)? == text.checked_add(last)?;
        let function_data = word(match header.magic {
            MAGIC_1_20 => MODULE_FUNCTION_DATA_1_20,
            _ => MODULE_FUNCTION_DATA_1_18,
        });
        agrees.then_some(Header { text, function_data, ..header })
    })
}

fn sections<'a>(elf: &'a Elf, names: &'a [&str]) -> impl Iterator<Item = Area> + 'a {
    names.iter().filter_map(|name| {
        let section = elf.section(name)?;
        Some(Area { address: section.sh_addr, bytes: elf.content(section, TABLE_LIMIT).ok()? })
    })
}

fn segments<'a>(elf: &'a Elf, kind: u32, writable: bool) -> impl Iterator<Item = Area> + 'a {
    let headers = elf.program_headers.iter();
    let headers =
        headers.filter(move |header| header.p_type == kind && (header.is_write() || !writable));
    headers.take(MAX_SEGMENTS).filter_map(|header| {
        let bytes = elf.source.read("segment", header.p_offset, header.p_filesz, TABLE_LIMIT);
        Some(Area { address: header.p_vaddr, bytes: bytes.ok()? })
    })
}

/// Fills in the pointers that some linkers leave as zero for the dynamic linker.
fn relocate(elf: &Elf, areas: &mut [Area]) {
    let Some(dynamic) = Dynamic::read(elf) else { return };
    let size = elf.context.size();
    let symbols = std::cell::LazyCell::new(|| {
        let mut values = Vec::new();
        if let Some(table) = dynamic.symbols() {
            let _ = elf.for_each_symbol(&table, |symbol| values.push(symbol.st_value));
        }
        values
    });
    for table in dynamic.relocations() {
        // What damage leaves unfilled fails the checks of the module.
        let _ = elf.for_each_relocation(&table, |relocation| {
            let slot = areas.iter_mut().find_map(|area| {
                let start = usize::try_from(relocation.r_offset.checked_sub(area.address)?).ok()?;
                area.bytes.get_mut(start..)?.get_mut(..size)
            });
            // Without an addend of its own, a relocation has it in the slot.
            let (Some(slot), Some(addend)) = (slot, relocation.r_addend) else { return };
            let base = match relocation.r_sym {
                0 => 0,
                symbol => symbols.get(symbol).copied().unwrap_or(0),
            };
            slot.copy_from_slice(&base.wrapping_add_signed(addend).to_le_bytes()[..size]);
        });
    }
}
