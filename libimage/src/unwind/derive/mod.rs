//! Rules from sources other than DWARF, all rewritten as DWARF's.

mod code;
mod exceptions;
mod frame_rule;
mod gaps;
mod go;
mod jit;
mod landmarks;
mod sframe;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::ops::Range;

use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::STT_FUNC;

use super::entries::{self, SECTION_LIMIT};
use super::layout::Mark;
use crate::LinkAddress;
use crate::elf::Elf;
use code::Entry;
use gaps::SMALLEST_GAP;

pub(crate) use code::{Flow, flows};
pub(super) use exceptions::exception_landings;
pub(super) use frame_rule::RuleWriter;
pub(super) use gaps::Gaps;
pub(super) use go::from_go;
pub(crate) use jit::JitRules;
pub(super) use landmarks::landmarks;

const PT_GNU_SFRAME: u32 = 0x6474_e554;
/// So much code with rules is read along with that around it. A program's start has rules, and lies
/// between its functions and their cold parts.
const LONGEST_BRIDGE: u64 = 128;
/// So much code is decoded at once, which bounds the memory.
const LARGEST_PIECE: u64 = 4 << 20;
/// A file with more, as a browser is, gets no rules from its code. A megabyte takes a third of a
/// second, and rules for a part of a program make few of its stacks whole.
const MOST_CODE: u64 = 16 << 20;
/// So many of the functions with empty entries are looked at, the longest first. Nearly all of them
/// are a compiler's small leaves.
const MOST_EMPTY_ENTRIES: usize = 256;
const LONGEST_EMPTY: u64 = 64 << 10;
/// Such a function is taken to make its frame within so many bytes, if at all.
const PROLOGUE: u64 = 32;

fn read_code(elf: &Elf, addresses: &Range<u64>) -> Option<Vec<u8>> {
    let offset = elf.segments().file_offset(LinkAddress(addresses.start))?;
    let size = addresses.end.checked_sub(addresses.start)?;
    elf.source.read("code", offset.0, size, LARGEST_PIECE).ok()
}

/// Writes the rules that SFrame has for `gaps`, and gives their addresses.
pub(super) fn from_sframe(elf: &Elf, gaps: &Gaps, writer: &mut RuleWriter) -> Vec<Range<u64>> {
    let section = elf.section(".sframe").map(|it| (it.sh_addr, it.sh_offset, it.sh_size));
    let segment = elf.program_headers.iter().find(|header| header.p_type == PT_GNU_SFRAME);
    let place = section.or(segment.map(|it| (it.p_vaddr, it.p_offset, it.p_filesz)));
    let Some((address, offset, size)) = place else { return Vec::new() };
    let bytes = elf.source.read("SFrame section", offset, size, SECTION_LIMIT).unwrap_or_default();
    sframe::write_rules((address, &bytes), |addresses| gaps.holds(addresses), writer)
}

/// Writes the rules that the instructions in `gaps` prove. Gives where signal handlers return to, if
/// that is among them.
pub(super) fn from_code(
    elf: &Elf,
    gaps: &Gaps,
    writer: &mut RuleWriter,
) -> Option<(Range<u64>, Mark)> {
    let mut sigreturn = None;
    let entries = entries_in(elf, gaps);
    let entries_before = |address| entries.partition_point(|&(entry, _)| entry < address);
    let holds_code = |gap: &&Range<u64>| {
        gap.end - gap.start >= SMALLEST_GAP || entries_before(gap.start) < entries_before(gap.end)
    };
    let mut stretches = Vec::from_iter(gaps.0.iter().filter(holds_code).cloned());
    stretches.dedup_by(|next, stretch| {
        let is_near = next.start - stretch.end <= LONGEST_BRIDGE;
        stretch.end = if is_near { next.end } else { stretch.end };
        is_near
    });
    if stretches.iter().map(|it| it.end - it.start).fold(0, u64::saturating_add) > MOST_CODE {
        return None;
    }
    for Range { mut start, end: gap_end } in stretches {
        while start < gap_end {
            let mut end = gap_end.min(start.saturating_add(LARGEST_PIECE));
            let mut inside = &entries[entries_before(start)..entries_before(end)];
            // A function that is cut in two loses its rules.
            if let [others @ .., (last, _)] = inside
                && end < gap_end
                && *last > start
            {
                (end, inside) = (*last, others);
            }
            let code = read_code(elf, &(start..end)).unwrap_or_default();
            code::write_rules((start, &code), inside, |at| gaps.holds(&(at..at + 1)), writer);
            sigreturn =
                sigreturn.or_else(|| landmarks::sigreturn(writer.architecture, (start, &code)));
            start = end;
        }
    }
    sigreturn
}

/// Assembly often opens an entry for a function and says nothing in it, whatever the function pushes.
pub(super) fn in_place_of_empty_entries(
    elf: &Elf,
    functions: &[entries::Entry],
    writer: &mut RuleWriter,
) {
    let mut empty =
        Vec::from_iter(functions.iter().filter(|it| it.is_empty).map(|it| &it.addresses));
    let length = |addresses: &Range<u64>| addresses.end - addresses.start;
    if empty.len() > MOST_EMPTY_ENTRIES {
        empty
            .select_nth_unstable_by_key(MOST_EMPTY_ENTRIES, |addresses| Reverse(length(addresses)));
        empty.truncate(MOST_EMPTY_ENTRIES);
    }
    for addresses in empty.into_iter().filter(|addresses| length(addresses) <= LONGEST_EMPTY) {
        let start = addresses.start;
        let prologue = read_code(elf, &(start..start + length(addresses).min(PROLOGUE)));
        if code::makes_frame(writer.architecture, &prologue.unwrap_or_default()) {
            let code = read_code(elf, addresses).unwrap_or_default();
            code::write_rules((start, &code), &[(start, Entry::Certain)], |_| true, writer);
        }
    }
}

pub(super) fn from_generated_code(code: (u64, &[u8]), writer: &mut RuleWriter) {
    code::write_rules(code, &[], |_| true, writer);
}

/// Where the file says that functions begin, by address.
fn entries_in(elf: &Elf, gaps: &Gaps) -> Vec<(u64, Entry)> {
    let mut entries = vec![(elf.header.e_entry, Entry::Program)];
    if let Some(table) = elf.section_of_type(SHT_SYMTAB).or(elf.section_of_type(SHT_DYNSYM)) {
        // Damage costs only the entries after it.
        let _ = elf.for_each_symbol(table, |symbol| {
            let first_byte = symbol.st_value..symbol.st_value.saturating_add(1);
            if symbol.st_type() == STT_FUNC && symbol.st_shndx != 0 && gaps.holds(&first_byte) {
                entries.push((symbol.st_value, Entry::Certain));
            }
        });
    }
    entries.sort_unstable();
    entries
}
