//! A program that finds a function in a binary, and names an address in it.

use std::fs::File;

use libimage::debug::{Finder, Found, Lines};
use libimage::{FileOffset, Identity, Kallsyms, StackWalker, SymbolTable, demangle, jit};

#[test]
fn it_names_a_function_and_its_line() {
    let directory = tempfile::tempdir().unwrap();
    let source = "int _Z4worki(int n) { return n; }\nint main(void) { return _Z4worki(0); }\n";
    let path = harness::compile_c(directory.path(), "demo", source, &["-g", "-Wl,--build-id"]);
    let file = File::open(&path).unwrap();
    assert!(matches!(libimage::identify(&file).unwrap(), Identity::BuildId(_)));

    let table = SymbolTable::decode(SymbolTable::from_elf(&file).unwrap().encode()).unwrap();
    let start: FileOffset = libimage::find_function(&file, "_Z4worki").unwrap()[0];
    assert_eq!(demangle(table.lookup(FileOffset(start.0 + 1)).unwrap().name), "work(int)");

    let finder = Finder::new(Vec::new(), Vec::new(), None);
    let lines = Lines::open(&Found { path, file }, &[], &finder).unwrap();
    assert_eq!(lines.frames(table.link_address(start), &finder)[0].line, Some(1));
}

#[test]
fn it_names_code_without_a_binary() {
    let map = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&map, "1000 10 jitted\n").unwrap();
    let tables = [
        jit::read_perf_map(map.as_file()).unwrap().table,
        SymbolTable::from_functions([(0, 4, "listed")]),
        Kallsyms::parse(&b"10 T _text\n18 T schedule\n20 T _etext\n"[..]).unwrap().kernel_table(),
    ];
    let last = |table: &SymbolTable| table.iter().last().unwrap().name.to_owned();
    assert_eq!(tables.each_ref().map(last), ["jitted", "listed", "schedule"]);

    let registers = libimage::Registers { ip: 1, sp: 2, fp: 3, lr: 4 };
    let end = StackWalker::new().walk(registers, &[], 8, |_| libimage::Code::Unmapped, |_| ());
    assert_ne!(end, libimage::StackEnd::Complete);
}

released! {
    libimage
    items { debug::Debuginfod, debug::Finder, debug::build_id_path, debug::reroot, debug::Lines,
        jit::read_perf_map, jit::read_jitdump, Segments, demangle, shorten_templates, pointer_size,
        is_go_program, build_id_in_notes, content_hash, identify, Kallsyms, SymbolTable,
        find_function, names_digest, symbol_address, StackWalker, UnwindSections, UnwindTable }
    struct (debug::Found) { path, file }
    struct (debug::SourceFrame) { function, file, line }
    struct (jit::PerfMap) { table, rejected_lines }
    struct (jit::JitDump) { table, loads }
    struct (jit::CodeLoad) { time, address, size, offset }
    struct (FileOffset) { 0 }
    struct (LinkAddress) { 0 }
    struct (Symbol) { start, size, name }
    struct (Registers) { ip, sp, fp, lr }
    enum (Error) { Io, WrongKind, Damaged, TooLarge, Lacks }
    enum (Identity) { BuildId, Hash }
    enum (Code) { Table, NoTable, Unmapped }
    enum (StackEnd) { Complete, TooDeep, CopyEnded, Failed }
    impl (debug::Debuginfod) { from_environment }
    impl (debug::Finder) { new, take_notes, note, binary, download_binary, debug_file }
    impl (debug::Found) { open }
    impl (debug::Lines) { open, frames, companions }
    impl (Segments) { link_address, file_offset }
    impl (Kallsyms) { is_hidden, text, kernel_table, module_table, generated_code }
    impl (SymbolTable) { from_elf, from_debug_file, encode, len, is_empty, segments, link_address,
        lookup, iter }
    impl (StackWalker) { new }
    impl (UnwindSections) { from_elf, encode }
    impl (UnwindTable) { decode, memory }
}
