//! Where GCC's unwinder lands an exception. It copies the catching frame's registers and return
//! address over those that it has saved, so its rules then lead to a function that did not call it.

use std::ops::Range;

use super::code::{Flow, flows};
use super::read_code;
use crate::cursor::Cursor;
use crate::elf::Elf;
use crate::unwind::Architecture;
use crate::unwind::entries::Section;
use crate::unwind::layout::Mark;

/// `DW_CFA_offset` for the first two registers, which pass the exception. Few other functions save them.
const SAVES_FIRST: u8 = 0x80;
const SAVES_SECOND: u8 = 0x81;
/// The unwinder has four such functions and their cold parts.
const MOST_CANDIDATES: usize = 32;
const LONGEST: u64 = 4096;

pub(in crate::unwind) fn exception_landings(
    elf: &Elf,
    architecture: Architecture,
    eh_frame: &Section,
) -> Vec<(Range<u64>, Mark)> {
    let landings = candidates(architecture, &eh_frame.bytes).into_iter().filter_map(|place| {
        let before = eh_frame.entries.iter().filter(|entry| entry.offset as usize <= place);
        let Range { start, end } = before.max_by_key(|entry| entry.offset)?.addresses;
        let code = (end - start <= LONGEST).then(|| read_code(elf, &(start..end)))??;
        landing_in(elf, architecture, (start, &code))
    });
    landings.flatten().map(|addresses| (addresses, Mark::DeadEnd)).collect()
}

/// The places in `rules` that seem to save both registers side by side.
fn candidates(architecture: Architecture, rules: &[u8]) -> Vec<usize> {
    match architecture {
        // They are pushed after all callee-saved registers.
        Architecture::X86_64 => {
            let places = memchr::memmem::find_iter(rules, &[SAVES_SECOND, 8, SAVES_FIRST, 9]);
            places.take(MOST_CANDIDATES).collect()
        }
        // They lie at the bottom of a frame that holds two contexts.
        Architecture::Aarch64 => {
            let saves_pair = |&place: &usize| {
                let mut cursor = Cursor(&rules[place + 1..]);
                cursor.varint().is_some_and(|slot| {
                    slot > 128
                        && cursor.take(1) == Some(&[SAVES_SECOND][..])
                        && cursor.varint() == Some(slot - 1)
                })
            };
            memchr::memchr_iter(SAVES_FIRST, rules)
                .filter(saves_pair)
                .take(MOST_CANDIDATES)
                .collect()
        }
    }
}

/// It calls the function that copies, and then an empty hook for debuggers. Its epilogue, which may
/// lie elsewhere, moves the stack pointer to the catching frame.
fn landing_in(
    elf: &Elf,
    architecture: Architecture,
    (address, code): (u64, &[u8]),
) -> Option<[Range<u64>; 2]> {
    let switch = address + switch_in(architecture, code)? as u64;
    let flows = flows(architecture, (address, code));
    let is_call = |(_, flow): &(_, Flow)| matches!(flow, Flow::Call(_));
    let calls_hook = |(_, flow): &(_, Flow)| match flow {
        Flow::Call(Some(target)) => is_empty_function(elf, architecture, *target),
        _ => false,
    };
    let path_end = |from: usize| flows[from..].iter().find(|(_, flow)| flow.ends_path());

    let hook = flows.iter().position(calls_hook)?;
    let (copying, _) = flows[..hook].iter().rfind(|it| is_call(it))?;
    // A return address is looked up one byte early.
    let after_copying = copying.end - 1..path_end(hook)?.0.end;

    let switch = flows.iter().position(|(addresses, _)| addresses.start == switch)?;
    let (before, _) = flows[..switch].iter().rfind(|it| is_call(it) || it.1.ends_path())?;
    Some([after_copying, before.end..path_end(switch)?.0.end])
}

fn switch_in(architecture: Architecture, code: &[u8]) -> Option<usize> {
    match architecture {
        // mov %rcx, %rsp
        Architecture::X86_64 => memchr::memmem::find(code, &[0x48, 0x89, 0xcc]),
        // add sp, sp, xN
        Architecture::Aarch64 => {
            let mut words = code.as_chunks().0.iter();
            Some(4 * words.rposition(|word| matches!(word, [0xff, 0x63, 0x20..0x40, 0x8b]))?)
        }
    }
}

/// Whether it returns after at most a landing pad and a probe's `nop`.
fn is_empty_function(elf: &Elf, architecture: Architecture, start: u64) -> bool {
    let code = read_code(elf, &(start..start.saturating_add(12))).unwrap_or_default();
    flows(architecture, (start, &code)).iter().take(3).any(|(_, flow)| *flow == Flow::Return)
}
