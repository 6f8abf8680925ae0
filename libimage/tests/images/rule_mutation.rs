//! Damaged sources of unwind rules give fewer rules: never a panic or a hang.

use std::fs;

use harness::{compile_c, need, program, seeded};
use libimage::jit::{Bookmark, read_jitdump_part};
use libimage::{Code, FileOffset, Registers, StackWalker, Thread, UnwindSections, UnwindTable};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::fixtures::{compile_go, directory, shell};
use crate::kernel_and_jit::{file_of, jitdump};
use crate::mutation::{mutate, mutate_within};

/// Walks from places all over a table, with a stack that holds its own addresses.
fn walk_all_over(table: &UnwindTable, offsets: std::ops::Range<u64>) {
    const STACK: u64 = 0x7000_0000;
    let word = |index: u64| {
        if index.is_multiple_of(3) { STACK + 8 * index + 64 } else { offsets.start + index * 5 }
    };
    let stack = Vec::from_iter((0..64).flat_map(|index| word(index).to_le_bytes()));
    let mut walker = StackWalker::new();
    for ip in offsets.clone().step_by((offsets.end - offsets.start) as usize / 200 + 1) {
        let mut thread = Thread::new(Registers { ip, sp: STACK, fp: STACK + 16, lr: ip }, &stack);
        (thread.general, thread.chain) = (stack.as_chunks().0, stack.as_chunks().0);
        let mut callers = 0;
        walker.walk_thread(thread, 8, |at| Code::Table(table, FileOffset(at)), |_, _| callers += 1);
        assert!(callers <= 8);
    }
}

fn unwind_through_elf(bytes: &[u8]) {
    if let Ok(sections) = UnwindSections::from_elf(&file_of(bytes)) {
        let table = UnwindTable::decode(sections.encode()).expect("what was encoded decodes");
        walk_all_over(&table, 0..bytes.len() as u64);
    }
}

/// Where a section is in its file, according to binutils.
fn place_of(binary: &std::path::Path, section: &str) -> std::ops::Range<usize> {
    let listing = harness::run(std::process::Command::new("objdump").arg("-h").arg(binary));
    let listing = listing.success().stdout;
    let line = listing.lines().find(|line| line.contains(&format!(" {section} ")));
    let fields = Vec::from_iter(line.expect("the section is there").split_whitespace());
    let number = |field: usize| usize::from_str_radix(fields[field], 16).expect("a number");
    number(5)..number(5) + number(2)
}

#[test]
fn sframe_debug_frame_and_code_without_rules() {
    let directory = directory();
    let bare = ["-O1", "-fno-asynchronous-unwind-tables", "-Wl,-z,noseparate-code"];
    let described = [&bare[..], &["-g", "-Wa,--gsframe"]].concat();
    for (flags, section) in
        [(&described[..], ".sframe"), (&described, ".debug_frame"), (&bare, ".text")]
    {
        let binary = compile_c(directory.path(), "demo", include_str!("snapshot.c"), flags);
        if section == ".sframe" {
            shell(directory.path(), "objcopy -R .debug_frame demo");
        }
        mutate_within(
            &fs::read(&binary).unwrap(),
            place_of(&binary, section),
            150,
            unwind_through_elf,
        );
    }
}

#[test]
fn any_bytes_as_the_code_of_either_architecture() {
    const MACHINE_AT: usize = 18;
    let directory = directory();
    let flags = ["-fno-asynchronous-unwind-tables", "-Wl,-z,noseparate-code"];
    let binary = compile_c(directory.path(), "demo", include_str!("snapshot.c"), &flags);
    let (original, text) = (fs::read(&binary).unwrap(), place_of(&binary, ".text"));
    let cases = (prop::collection::vec(any::<u8>(), text.len()), prop_oneof![Just(62), Just(183)]);
    let outcome = TestRunner::new(seeded(200)).run(&cases, |(code, machine)| {
        let mut bytes = original.clone();
        bytes[text.clone()].copy_from_slice(&code);
        bytes[MACHINE_AT] = machine;
        unwind_through_elf(&bytes);
        let generated = UnwindSections::from_generated_code(&file_of(&code), 0x1000).unwrap();
        walk_all_over(&UnwindTable::decode(generated.encode()).unwrap(), 0x1000..0x1400);
        Ok(())
    });
    outcome.expect("no case panics");
}

#[test]
fn the_functions_that_land_exceptions() {
    let directory = directory();
    let source = "#include <unwind.h>\nint main(void) { _Unwind_Resume(0); }";
    let binary = compile_c(directory.path(), "demo", source, &["-static-libgcc"]);
    for section in [".eh_frame", ".text"] {
        let original = fs::read(&binary).unwrap();
        mutate_within(&original, place_of(&binary, section), 100, unwind_through_elf);
    }
}

#[test]
fn gos_frame_sizes() {
    need!(program("go"));
    let directory = directory();
    let binary = compile_go(directory.path(), "demo", &["-ldflags=-s -w"]);
    mutate_within(
        &fs::read(&binary).unwrap(),
        place_of(&binary, ".gopclntab"),
        20,
        unwind_through_elf,
    );
}

#[test]
fn a_jitdumps_rules() {
    let record = |kind: u64, body: &[&[u8]]| {
        let body = body.concat();
        [&(kind | (16 + body.len() as u64) << 32).to_le_bytes()[..], &[0; 8], &body].concat()
    };
    let words = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let eh_frame = b"\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0\
                     \x14\0\0\0\x1c\0\0\0\xd0\xff\xff\xff\x0b\0\0\0\0\x44\x0e\x10\x46\x0e\x08\0";
    let rules = record(4, &[&words(&[48, 0, 0]), eh_frame]);
    let load = record(0, &[&words(&[0, 0, 0x5000, 11, 1]), b"f\0", &[0; 11]]);
    let dump = [&jitdump()[..40], &rules, &load, &rules, &load].concat();
    let rules_of =
        |bytes: &[u8]| read_jitdump_part(&file_of(bytes), Bookmark::default()).ok()?.rules;
    assert!(rules_of(&dump).is_some());
    mutate(&dump, 500, |bytes| {
        if let Some(rules) = rules_of(bytes) {
            walk_all_over(&UnwindTable::decode(rules.encode()).unwrap(), 0..dump.len() as u64);
        }
    });
}
