//! The few places in the C library, the vDSO and the PLT that are known by their name or their bytes.

use std::ops::Range;

use goblin::elf::program_header::PT_INTERP;
use goblin::elf::section_header::SHT_DYNSYM;

use super::read_code;
use crate::FileOffset;
use crate::elf::Elf;
use crate::unwind::Architecture;
use crate::unwind::entries::Entry;
use crate::unwind::layout::Mark;

/// `functions` are those of `.eh_frame`.
pub(in crate::unwind) fn landmarks(
    elf: &Elf,
    architecture: Architecture,
    functions: &[Entry],
) -> Vec<(Range<u64>, Mark)> {
    // A return address is looked up one byte early.
    let with_byte_before = |range: Range<u64>| range.start.saturating_sub(1)..range.end;
    let stubs = [".plt", ".plt.sec", ".plt.got"].into_iter().filter_map(|name| elf.section(name));
    let stubs =
        stubs.map(|plt| (plt.sh_addr..plt.sh_addr.saturating_add(plt.sh_size), Mark::Stubs));
    let sigreturn = (architecture == Architecture::Aarch64).then(|| sigreturn(elf)).flatten();
    let context_start = context_start(elf, architecture, functions);
    let sigreturn = sigreturn.map(|range| (with_byte_before(range), Mark::ArmSigreturn));
    let context_start = context_start.map(|range| (with_byte_before(range), Mark::ContextStart));
    stubs.chain(sigreturn).chain(context_start).collect()
}

/// Finds `mov x8, #139; svc #0` in a file as small as the vDSO, which has no rules for it.
fn sigreturn(elf: &Elf) -> Option<Range<u64>> {
    const CODE: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
    let bytes = elf.source.read("content", 0, elf.source.length(), 128 << 10).ok()?;
    let offset = memchr::memmem::find(&bytes, &CODE)?;
    let start = elf.segments().link_address(FileOffset(offset as u64))?.0;
    Some(start..start.checked_add(CODE.len() as u64)?)
}

/// glibc's `__start_context`. It has no exported symbol, and rules that promise a caller.
fn context_start(elf: &Elf, architecture: Architecture, functions: &[Entry]) -> Option<Range<u64>> {
    const LONGEST: u64 = 48;
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const BTI_C: &[u8] = &[0x5f, 0x24, 0x03, 0xd5];
    // Both begin by loading the context that follows, and testing it.
    let is_context_start = |code: &[u8]| match architecture {
        Architecture::X86_64 => code
            .strip_prefix(ENDBR64)
            .unwrap_or(code)
            .starts_with(&[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff]),
        Architecture::Aarch64 => matches!(
            code.strip_prefix(BTI_C).unwrap_or(code),
            [0xe0, 0x03, 0x13, 0xaa, _, _, _, 0xb4 | 0xb5, ..]
        ),
    };
    if !may_hold_makecontext(elf) {
        return None;
    }
    let functions = functions.iter().map(|entry| entry.addresses.clone());
    functions
        .filter(|addresses| (12..=LONGEST).contains(&(addresses.end - addresses.start)))
        .find(|addresses| read_code(elf, addresses).is_some_and(|code| is_context_start(&code)))
}

/// The C library names it among its symbols, and a static program has its own C library.
fn may_hold_makecontext(elf: &Elf) -> bool {
    const LARGEST_NAMES: u64 = 128 << 10;
    let names =
        elf.section_of_type(SHT_DYNSYM).and_then(|table| elf.sections.get(table.sh_link as usize));
    let has_interpreter = elf.program_headers.iter().any(|header| header.p_type == PT_INTERP);
    match names.filter(|names| names.sh_size > 1) {
        Some(names) => elf
            .content(names, LARGEST_NAMES)
            .is_ok_and(|names| memchr::memmem::find(&names, b"makecontext\0").is_some()),
        None => !has_interpreter,
    }
}
