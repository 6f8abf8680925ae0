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
    let stubs =
        [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| elf.section(name));
    let stubs =
        stubs.map(|plt| (plt.sh_addr..plt.sh_addr.saturating_add(plt.sh_size), Mark::Stubs));
    let functions = if may_hold_c_library(elf) { functions } else { &[] };
    let context_start = context_start(elf, architecture, functions);
    let context_start = context_start.map(|range| (with_byte_before(range), Mark::ContextStart));
    let in_vdso = (architecture == Architecture::Aarch64).then(|| sigreturn_in_vdso(elf)).flatten();
    let clone_returns = clone_returns(elf, functions).map(|range| (range, Mark::CloneReturn));
    stubs.chain(context_start).chain(in_vdso).chain(clone_returns).collect()
}

/// A return address is looked up one byte early.
fn with_byte_before(range: Range<u64>) -> Range<u64> {
    range.start.saturating_sub(1)..range.end
}

/// Finds the system call `rt_sigreturn`, which a signal's handler returns to.
pub(super) fn sigreturn(
    architecture: Architecture,
    (address, code): (u64, &[u8]),
) -> Option<(Range<u64>, Mark)> {
    let spellings: &[&[u8]] = match architecture {
        // mov $15, %rax or %eax; syscall
        Architecture::X86_64 => &[b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\xb8\x0f\0\0\0\x0f\x05"],
        // mov x8, #139; svc #0
        Architecture::Aarch64 => &[b"\x68\x11\x80\xd2\x01\0\0\xd4"],
    };
    spellings.iter().find_map(|spelling| {
        let start = address.checked_add(memchr::memmem::find(code, spelling)? as u64)?;
        Some((with_byte_before(start..start.checked_add(spelling.len() as u64)?), Mark::Sigreturn))
    })
}

/// In a file as small as aarch64's vDSO, whose rules for it are missing or incomplete.
fn sigreturn_in_vdso(elf: &Elf) -> Option<(Range<u64>, Mark)> {
    let bytes = elf.source.read("content", 0, elf.source.length(), 128 << 10).ok()?;
    sigreturn(Architecture::Aarch64, (elf.segments().link_address(FileOffset(0))?.0, &bytes))
}

/// glibc's `__start_context`. It has no exported symbol, and rules that promise a caller.
fn context_start(elf: &Elf, architecture: Architecture, functions: &[Entry]) -> Option<Range<u64>> {
    const LONGEST: u64 = 48;
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    // Both begin by loading the context that follows, and testing it.
    let is_context_start = |code: &[u8]| match architecture {
        Architecture::X86_64 => code
            .strip_prefix(ENDBR64)
            .unwrap_or(code)
            .starts_with(&[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff]),
        Architecture::Aarch64 => {
            let is_hint = |word: &&[u8; 4]| matches!(word, [_, _, 0x03, 0xd5]);
            let mut words = code.as_chunks().0.iter().skip_while(is_hint);
            matches!(
                (words.next(), words.next()),
                (Some([0xe0, 0x03, 0x13, 0xaa]), Some([.., 0xb4 | 0xb5]))
            )
        }
    };
    let functions = functions.iter().map(|entry| entry.addresses.clone());
    functions
        .filter(|addresses| (12..=LONGEST).contains(&(addresses.end - addresses.start)))
        .find(|addresses| read_code(elf, addresses).is_some_and(|code| is_context_start(&code)))
}

/// On x86_64, glibc's `clone` and `clone3` have no rules from their system call until the two sides
/// have parted.
fn clone_returns(elf: &Elf, functions: &[Entry]) -> impl Iterator<Item = Range<u64>> {
    const LENGTH: u64 = 10;
    const MOST: usize = 4;
    // syscall; test %rax,%rax; jl; je; ret
    let is_clone_return =
        |code: &[u8]| matches!(code, [0x0f, 0x05, 0x48, 0x85, 0xc0, 0x7c, _, 0x74, 0x01, 0xc3]);
    let after_frameless = functions.windows(2).filter(|pair| pair[0].is_empty);
    after_frameless
        .map(|pair| pair[0].addresses.end..pair[1].addresses.start)
        .filter(|gap| gap.end.checked_sub(gap.start) == Some(LENGTH))
        .filter(move |gap| read_code(elf, gap).is_some_and(|code| is_clone_return(&code)))
        .take(MOST)
}

/// glibc names `makecontext` among its symbols, and a static program has its own C library.
fn may_hold_c_library(elf: &Elf) -> bool {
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
