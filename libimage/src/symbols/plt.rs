//! Names for PLT stubs. Linkers lay them out differently, so each stub's jump is decoded to find
//! its GOT slot, and the slot's relocation gives the name.

use std::collections::HashMap;
use std::ops::Range;

use goblin::elf::SectionHeader;
use goblin::elf::header::{EM_386, EM_AARCH64, EM_X86_64};
use goblin::elf::section_header::{SHT_DYNSYM, SHT_REL, SHT_RELA};

use super::Binding;
use super::from_elf::{Definition, for_each_entry};
use crate::cursor::Cursor;
use crate::dynamic::Dynamic;
use crate::elf::{Elf, TABLE_LIMIT};
use crate::{Error, LinkAddress};

const PLT_LIMIT: u64 = 16 << 20;
const MAX_RELOCATION_TABLES: usize = 8;
const MAX_CODE_SEGMENTS: usize = 4;

/// The stubs that jump through each GOT slot.
type Stubs = HashMap<u64, Range<u64>>;

/// Visits each stub as `name@plt`. `resolvers` names those that lead to the file's own ifuncs.
pub(super) fn for_each_stub(
    elf: &Elf,
    resolvers: &HashMap<LinkAddress, Vec<u8>>,
    visit: &mut dyn FnMut(Definition),
) -> Result<(), Error> {
    let (mut stubs, tables) =
        if elf.sections.is_empty() { stubs_in_segments(elf)? } else { stubs_in_sections(elf)? };
    if stubs.is_empty() {
        return Ok(());
    }
    let mut emit = |stub: Range<u64>, target: &[u8]| {
        let (address, size) = (LinkAddress(stub.start), stub.end.wrapping_sub(stub.start));
        let name = &[target, b"@plt"].concat();
        visit(Definition { address, size, name, binding: Binding::Exported });
    };

    let mut by_symbol: HashMap<usize, Vec<Range<u64>>> = HashMap::new();
    for table in &tables {
        elf.for_each_relocation(table, |relocation| {
            let Some(stub) = stubs.remove(&relocation.r_offset) else { return };
            let addend = LinkAddress(relocation.r_addend.unwrap_or(0) as u64);
            match (relocation.r_sym, resolvers.get(&addend)) {
                (0, Some(name)) => emit(stub, name),
                (0, None) => {}
                (symbol, _) => by_symbol.entry(symbol).or_default().push(stub),
            }
        })?;
    }

    let mut index = 0;
    for_each_entry(elf, SHT_DYNSYM, |_, name| {
        for stub in by_symbol.remove(&index).unwrap_or_default() {
            emit(stub, name);
        }
        index += 1;
    })
}

/// The stubs, and the tables that relocate their slots.
fn stubs_in_sections(elf: &Elf) -> Result<(Stubs, Vec<SectionHeader>), Error> {
    let mut stubs = Stubs::new();
    let got = elf.section(".got.plt").or(elf.section(".got")).map_or(0, |got| got.sh_addr);
    for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
        let Some(section) = elf.section(name) else { continue };
        let code = elf.content(section, PLT_LIMIT)?;
        // A stub that is never bound lazily may be a bare jump and its padding.
        let size = if matches!(code.get(6..8), Some([0x66, 0x90] | [0xcc, 0xcc])) { 8 } else { 16 };
        decode(elf, &code, section.sh_addr, (got, size), &mut stubs);
    }
    let tables = elf.sections.iter().filter(|table| matches!(table.sh_type, SHT_REL | SHT_RELA));
    let tables = tables.filter(|table| table.is_alloc()).take(MAX_RELOCATION_TABLES);
    Ok((stubs, tables.cloned().collect()))
}

/// Nothing says where the stubs are, so all code is searched for jumps through their own slots.
fn stubs_in_segments(elf: &Elf) -> Result<(Stubs, Vec<SectionHeader>), Error> {
    let mut stubs = Stubs::new();
    let dynamic = Dynamic::read(elf);
    let found = dynamic.and_then(|dynamic| dynamic.stub_relocations().zip(dynamic.got()));
    let Some((table, got)) = found else { return Ok(Default::default()) };
    for segment in elf.loaded().filter(|segment| segment.is_executable()).take(MAX_CODE_SEGMENTS) {
        let code = elf.source.read("segment", segment.p_offset, segment.p_filesz, TABLE_LIMIT)?;
        let unaligned = segment.p_vaddr.wrapping_neg() % 16;
        let code = code.get(unaligned as usize..).unwrap_or_default();
        decode(elf, code, segment.p_vaddr.wrapping_add(unaligned), (got, 16), &mut stubs);
    }
    Ok((stubs, vec![table]))
}

/// Only x86 needs the address of the GOT and the size of a stub.
fn decode(elf: &Elf, code: &[u8], address: u64, (got, size): (u64, usize), stubs: &mut Stubs) {
    match elf.header.e_machine {
        EM_X86_64 => x86_stubs(code, address, size, None, stubs),
        EM_386 => x86_stubs(code, address, size, Some(got), stubs),
        EM_AARCH64 => aarch64_stubs(code, address, stubs),
        _ => {}
    }
}

/// `got_32` is what `%ebx` holds in 32-bit position-independent code.
fn x86_stubs(code: &[u8], address: u64, size: usize, got_32: Option<u64>, stubs: &mut Stubs) {
    for (index, stub) in code.chunks_exact(size).enumerate() {
        let start = address.wrapping_add((index * size) as u64);
        for (at, window) in stub.windows(6).enumerate() {
            let &[0xff, mode, a, b, c, d] = window else { continue };
            let operand = i64::from(i32::from_le_bytes([a, b, c, d]));
            let slot = match (mode, got_32) {
                (0x25, None) => start.wrapping_add(at as u64 + 6).wrapping_add_signed(operand),
                (0x25, Some(_)) => u64::from(operand as u32),
                (0xa3, Some(got)) => got.wrapping_add_signed(operand),
                _ => continue,
            };
            stubs.insert(slot, start..start.wrapping_add(size as u64));
        }
    }
}

/// A stub is `[bti c;] adrp x16, page; ldr x17, [x16, offset]; add ...; [autia1716;] br x17`.
fn aarch64_stubs(code: &[u8], address: u64, stubs: &mut Stubs) {
    const BTI_C: u32 = 0xd503_245f;
    const AUTIA1716: u32 = 0xd503_219f;
    let word = |at: u64| Cursor::at(code, at).and_then(|mut cursor| cursor.u32()).unwrap_or(0);
    for at in (0..code.len() as u64).step_by(4) {
        let (adrp, ldr) = (word(at), word(at + 4));
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            continue;
        }
        let pages = (adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3;
        let distance = i64::from((pages << 11) as i32) << 1;
        let here = address.wrapping_add(at);
        let page = (here & !0xfff).wrapping_add_signed(distance);
        let slot = page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
        let before = if word(at.wrapping_sub(4)) == BTI_C { 4 } else { 0 };
        let length = if word(at + 12) == AUTIA1716 { 20 } else { 16 };
        stubs.insert(slot, here.wrapping_sub(before)..here.wrapping_add(length));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_aarch64_stub_leads_to_its_slot() {
        // adrp x16, 0x20000; ldr x17, [x16, #8]; add x16, x16, #8; br x17
        let code = [0x9000_0110_u32, 0xf940_0611, 0x9100_2210, 0xd61f_0220].map(u32::to_le_bytes);
        let mut stubs = Stubs::new();
        aarch64_stubs(code.as_flattened(), 0x600, &mut stubs);
        assert_eq!(stubs, Stubs::from([(0x20008, 0x600..0x610)]));
    }
}
