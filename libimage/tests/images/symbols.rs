//! The right name for each byte of an ELF file, and none where it has none.

use std::fs;
use std::process::Command;

use harness::{compile_c, need, program, run};
use libimage::{
    FileOffset, Identity, LinkAddress, Stripping, SymbolTable, find_function, identify,
    is_go_program,
};
use proptest::prelude::*;

use crate::fixtures::{
    PROGRAM, compile_go, directory, extent, name_at, open, shell, table, without_section_headers,
};

#[track_caller]
fn assert_named(flags: &[&str]) {
    let directory = directory();
    let binary = compile_c(directory.path(), "demo", PROGRAM, flags);
    let table = table(&binary);
    for function in ["exported", "hidden", "main"] {
        let extent = extent(&binary, function);
        assert_eq!(name_at(&table, extent.start), Some(function), "{flags:?}");
        assert_eq!(name_at(&table, extent.end - 1), Some(function), "{flags:?}");
        assert_ne!(name_at(&table, extent.end), Some(function), "{flags:?}");
    }
    if flags.contains(&"-static") {
        return;
    }
    let listing = run(Command::new("objdump").args(["-d", "--disassemble=main"]).arg(&binary));
    let mut calls =
        listing.stdout.lines().filter(|line| line.contains("\tcall") || line.contains("\tbl\t"));
    let last_call = calls.next_back().expect("main calls puts");
    let stub = last_call.split_whitespace().rev().nth(1).expect("a target");
    let stub = u64::from_str_radix(stub, 16).expect("an address");
    assert_eq!(name_at(&table, stub), Some("puts@plt"), "{flags:?}");
}

#[test]
fn every_layout_of_the_default_linker() {
    for flags in [&[][..], &["-no-pie"], &["-static"], &["-shared", "-fPIC"], &["-Wl,-z,now"]] {
        assert_named(flags);
    }
}

#[test]
fn lld_and_mold() {
    need!(program("ld.lld"));
    need!(program("mold"));
    for linker in ["-fuse-ld=lld", "-fuse-ld=mold"] {
        assert_named(&[linker]);
        assert_named(&[linker, "-no-pie", "-Wl,-z,now"]);
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn indirect_branch_tracking_and_32_bit_files() {
    assert_named(&["-fcf-protection", "-Wl,-z,ibtplt"]);
    let directory = directory();
    let source = "int puts(const char *); int greet(void) { return puts(\"\") + 1; }";
    let flags = ["-m32", "-shared", "-fPIC", "-nostdlib"];
    let library = compile_c(directory.path(), "small.so", source, &flags);
    let table = table(&library);
    assert_eq!(name_at(&table, extent(&library, "greet").start), Some("greet"));
    assert!(table.iter().any(|symbol| symbol.name == "puts@plt"));
}

#[test]
fn gaps_and_unsized_labels_have_no_name_once_local_symbols_are_gone() {
    let directory = directory();
    let source = format!("{PROGRAM} __asm__(\".text; .globl bare; bare: nop; nop\");");
    let library = compile_c(directory.path(), "full.so", &source, &["-shared", "-fPIC"]);
    shell(directory.path(), "strip full.so -o stripped.so; strip -x full.so -o global.so");
    let stripped = table(&directory.path().join("stripped.so"));
    assert_eq!(name_at(&stripped, extent(&library, "exported").start), Some("exported"));
    assert!(extent(&library, "hidden").all(|address| name_at(&stripped, address).is_none()));
    let bare = find_function(&open(&library), "bare").unwrap();
    assert_eq!(stripped.lookup(bare[0]), None);
    assert_eq!(table(&directory.path().join("global.so")).lookup(bare[0]), None);
    let flags = ["-shared", "-fPIC", "-Wl,-x"];
    let discarded = compile_c(directory.path(), "discarded.so", &source, &flags);
    assert_eq!(table(&discarded).lookup(bare[0]), None);
    assert_eq!(table(&library).lookup(bare[0]).unwrap().name, "bare");
}

#[test]
fn a_function_without_a_size_ends_at_the_next_symbol() {
    let directory = directory();
    let source = r#"__asm__(".section code,\"ax\"; .globl first; .type first,@function\n"
        "mark: first: .skip 16; first.again: .skip 16; \"$x.1\": .skip 16\n"
        "helper: .skip 16; .type numbers,@object; numbers: .skip 16\n"
        "sized: .skip 16; inner: .skip 16; .size sized,32; .skip 16\n"
        "before: .skip 16; .cfi_startproc; .skip 16; .cfi_endproc\n"
        "last: .skip 16; .section more,\"ax\"; .skip 16; .text");
        int main(void) { return 0; }"#;
    let binary = compile_c(directory.path(), "demo", source, &[]);
    let (table, start) = (table(&binary), extent(&binary, "sized").start - 80);
    let names = (0..12).map(|index| name_at(&table, start + index * 16 + 8).unwrap_or("?"));
    let expected = "first first first helper ? sized sized ? before ? last ?";
    assert_eq!(names.collect::<Vec<_>>().join(" "), expected);
}

#[test]
fn globals_that_mold_makes_local_do_not_pass_for_the_local_symbols() {
    need!(program("mold"));
    let directory = directory();
    let source = format!("{PROGRAM} __asm__(\".text; .globl bare; bare: nop; nop\");");
    for (locals, expected) in [("-Wl,-X", Some("bare")), ("-Wl,-x", None)] {
        let binary = compile_c(directory.path(), "demo", &source, &["-fuse-ld=mold", locals]);
        let bare = find_function(&open(&binary), "bare").unwrap();
        assert_eq!(table(&binary).lookup(bare[0]).map(|symbol| symbol.name), expected);
    }
}

#[test]
fn stripping_only_debug_information_keeps_the_names_of_functions_without_a_size() {
    let directory = directory();
    let source = format!("{PROGRAM} __asm__(\".text; .globl bare; bare: nop; nop\");");
    let library = compile_c(directory.path(), "full.so", &source, &["-shared", "-fPIC"]);
    shell(directory.path(), "strip -g full.so -o lean.so");
    let bare = find_function(&open(&library), "bare").unwrap();
    let lean = table(&directory.path().join("lean.so"));
    assert_eq!(lean.lookup(bare[0]).unwrap().name, "bare");
}

#[test]
fn without_section_headers_the_dynamic_segment_gives_the_same_names() {
    need!(program("ld.lld").and(program("mold")));
    let directory = directory();
    let linkers =
        ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv", "-fuse-ld=lld", "-fuse-ld=mold"];
    for flag in linkers {
        let library = compile_c(directory.path(), "a.so", PROGRAM, &["-shared", "-fPIC", flag]);
        let hidden = extent(&library, "hidden");
        shell(directory.path(), "strip a.so");
        let (whole, bare) = (table(&library), table(&without_section_headers(&library)));
        // A stub that is never bound lazily looks like any other jump.
        let expected = whole.iter().filter(|symbol| symbol.name != "__cxa_finalize@plt");
        let found = bare.iter().filter(|symbol| symbol.name != "__cxa_finalize@plt");
        assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{flag}");
        for name in ["main", "exported", "puts@plt"] {
            assert!(bare.iter().any(|symbol| symbol.name == name), "{flag}: {name}");
        }
        let start = bare.segments().file_offset(LinkAddress(hidden.start)).unwrap();
        assert_eq!(bare.unnamed_function(start).unwrap().start, start);
    }
}

#[test]
fn the_bounds_of_unnamed_functions_are_saved_and_others_are_not() {
    let directory = directory();
    let binary = compile_c(directory.path(), "demo", PROGRAM, &["-no-pie", "-rdynamic"]);
    shell(directory.path(), "strip demo -o small; objcopy --only-keep-debug demo debug");
    let small = directory.path().join("small");
    let (whole, stripped) = (table(&binary), table(&small));
    let offset = |address| stripped.segments().file_offset(LinkAddress(address)).unwrap();
    let hidden = extent(&binary, "hidden");
    let (first, last) = (offset(hidden.start), offset(hidden.end - 1));
    assert_eq!(stripped.unnamed_function(last), Some(first..offset(hidden.end)));
    assert_eq!(stripped.lookup(last), None);
    assert_eq!(stripped.len(), stripped.iter().count());
    assert_eq!(stripped.unnamed_function(offset(extent(&binary, "exported").start)), None);
    assert_eq!(whole.unnamed_function(last), None);

    let debug = open(&directory.path().join("debug"));
    let joined = SymbolTable::from_elf_and_debug_file(&open(&small), &debug).unwrap();
    assert!(joined.iter().eq(whole.iter()));
    let strippings = [&whole, &stripped, &joined].map(SymbolTable::stripping);
    assert_eq!(strippings, [Stripping::None, Stripping::All, Stripping::None].map(Some));
}

#[test]
fn mini_debug_info_names_local_functions() {
    need!(program("xz"));
    let directory = directory();
    let binary = compile_c(directory.path(), "demo", PROGRAM, &[]);
    shell(
        directory.path(),
        "objcopy --only-keep-debug demo mini; xz mini; strip demo -o small
         objcopy --add-section .gnu_debugdata=mini.xz small",
    );
    let table = table(&directory.path().join("small"));
    assert_eq!(name_at(&table, extent(&binary, "hidden").start), Some("hidden"));
}

#[test]
fn stripped_go_programs_keep_their_names() {
    need!(program("go"));
    let directory = directory();
    for mode in ["internal", "external"] {
        let binary = compile_go(directory.path(), "demo", &[&format!("-ldflags=-linkmode={mode}")]);
        shell(directory.path(), "strip demo -o small");
        let table = table(&directory.path().join("small"));
        assert_eq!(name_at(&table, extent(&binary, "main.spin").start), Some("main.spin"));
        assert!(is_go_program(&open(&binary)));
    }
    let small = compile_go(directory.path(), "small", &["-ldflags=-s -w"]);
    assert!(table(&small).iter().any(|symbol| symbol.name == "main.spin"));
}

#[test]
fn functions_are_found_by_alias_and_by_source_name() {
    let directory = directory();
    let source = format!("{PROGRAM} void _ZN2ns4workEi(int n) {{ sink = n; }}");
    let binary = compile_c(directory.path(), "demo", &source, &["-no-pie"]);
    let table = table(&binary);
    let found = |name| -> Vec<u64> {
        let offsets = find_function(&open(&binary), name).unwrap();
        offsets.into_iter().map(|offset| table.link_address(offset).0).collect()
    };
    assert_eq!(found("__exported_alias"), [extent(&binary, "exported").start]);
    assert_eq!(found("ns::work"), [extent(&binary, "_ZN2ns4workEi").start]);
    assert_eq!(found("ns::work(int)"), found("ns::work"));
    assert_eq!(found("inlined"), []);
}

#[test]
fn identity_is_the_build_id_else_the_content() {
    let directory = directory();
    let with = compile_c(directory.path(), "with", PROGRAM, &["-Wl,--build-id=0x0102abcd"]);
    assert_eq!(identify(&open(&with)).unwrap(), Identity::BuildId(vec![1, 2, 0xab, 0xcd]));

    let without = compile_c(directory.path(), "without", PROGRAM, &["-Wl,--build-id=none"]);
    let before = identify(&open(&without)).unwrap();
    let mut bytes = fs::read(&without).unwrap();
    fs::write(&with, &bytes).unwrap();
    assert_eq!(identify(&open(&with)).unwrap(), before);
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&with, &bytes).unwrap();
    assert_ne!(identify(&open(&with)).unwrap(), before);
}

proptest! {
    #![proptest_config(harness::seeded(100))]

    #[test]
    fn the_innermost_function_owns_each_byte(
        functions in prop::collection::btree_set((0..300_u64, 0..40_u64), 0..60),
    ) {
        // Long names, so that the table has several blocks.
        let name = |start, size| format!("{start}+{size}{}", "x".repeat(900));
        let named = functions.iter().map(|&(start, size)| (start, size, name(start, size)));
        let table = SymbolTable::from_functions(named);
        for offset in 0..350 {
            let holders = functions.iter().filter(|(start, size)| (*start..start + size).contains(&offset));
            let expected = holders.max_by_key(|(start, size)| (start, std::cmp::Reverse(size)));
            let found = table.lookup(FileOffset(offset));
            prop_assert_eq!(
                found.map(|symbol| (symbol.start.0, symbol.size, symbol.name.to_owned())),
                expected.map(|&(start, size)| (start, size, name(start, size)))
            );
        }
    }
}
