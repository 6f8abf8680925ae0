//! Code that has no ELF file: the kernel's, and what JIT compilers emit.

use std::fs::File;
use std::io::Write;

use libimage::jit::{CodeLoad, read_jitdump, read_perf_map};
use libimage::{FileOffset, Kallsyms, SymbolTable};

pub(crate) const KALLSYMS: &str = "\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _text
ffffffff81000000 T _stext
ffffffff81000000 T startup
ffffffff81000100 T __pfx_schedule
ffffffff81000110 T __sched_text_start
ffffffff81000110 t schedule
ffffffff81000200 T _etext
ffffffff82000000 D jiffies
ffffffffc0001040 t second\t[demo]
ffffffffc0001000 t first\t[demo]
ffffffffc0001080 d counter\t[demo]
ffffffffc0009000 t bpf_prog_0123_filter\t[bpf]
";

pub(crate) const PERF_MAP: &str =
    "1000 100 old\n0x1040 0x10 new code (a b)\r\n\nnonsense\n2000  20\tlast\n3000 10 half-writ";

pub(crate) fn file_of(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile().expect("a temporary file");
    file.write_all(bytes).expect("it can be written");
    file
}

pub(crate) fn names<const N: usize>(table: &SymbolTable, offsets: [u64; N]) -> [&str; N] {
    offsets.map(|offset| table.lookup(FileOffset(offset)).map_or("", |symbol| symbol.name))
}

#[test]
fn kallsyms_gives_tables_relative_to_each_image() {
    let symbols = Kallsyms::parse(KALLSYMS.as_bytes()).unwrap();
    assert_eq!(symbols.text(), Some(0xffff_ffff_8100_0000..0xffff_ffff_8100_0200));
    let kernel = symbols.kernel_table();
    assert_eq!(names(&kernel, [0xff, 0x100, 0x1ff, 0x200]), ["startup", "", "schedule", ""]);
    assert_eq!(symbols.addresses_by_prefix(&["sched", "first"]), [0xffff_ffff_8100_0110]);
    let module = symbols.module_table("demo", 0xffff_ffff_c000_1000, 0x1000);
    assert_eq!(names(&module, [0x3f, 0x40, 0x80]), ["first", "second", ""]);
    let generated: Vec<_> = symbols.generated_code().collect();
    assert_eq!(generated, [(0xffff_ffff_c000_9000, "bpf_prog_0123_filter")]);
    assert!(!symbols.is_hidden());
}

#[test]
fn hidden_kallsyms_is_recognised() {
    let hidden = "0000000000000000 T _text\n0000000000000000 T schedule\n";
    let symbols = Kallsyms::parse(hidden.as_bytes()).unwrap();
    assert!(symbols.is_hidden() && symbols.text().is_none() && symbols.kernel_table().is_empty());
}

#[test]
fn the_last_line_of_a_perf_map_wins() {
    let map = read_perf_map(&file_of(PERF_MAP.as_bytes())).unwrap();
    let found = names(&map.table, [0x103f, 0x1040, 0x1050, 0x2000, 0x3000]);
    assert_eq!(found, ["old", "new code (a b)", "old", "last", ""]);
    assert_eq!(map.rejected_lines, 2);
}

#[test]
fn an_oversized_perf_map_is_refused_unread() {
    let file = file_of(b"");
    file.set_len(257 << 20).unwrap();
    assert!(read_perf_map(&file).unwrap_err().to_string().contains("256 MiB"));
}

/// Two functions compiled at one address; the second is then moved.
pub(crate) fn jitdump() -> Vec<u8> {
    let mut dump = [0x4a69_5444, 1, 40, 62, 0, 7, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    let mut record = |kind: u32, time: u64, fields: &[u64], tail: &[u8]| {
        dump.extend(
            [kind, (24 + fields.len() * 8 + tail.len()) as u32].map(u32::to_le_bytes).concat(),
        );
        dump.extend([time, 7].iter().chain(fields).flat_map(|field| field.to_le_bytes()));
        dump.extend(tail);
    };
    record(0, 10, &[0x5000, 0x5000, 4, 1], b"one\0CODE");
    record(2, 15, &[], b"debug information");
    record(0, 20, &[0x5000, 0x5000, 4, 2], b"two\0CODE");
    record(1, 30, &[0x6000, 0x5000, 0x6000, 4, 2], b"");
    dump
}

#[test]
fn a_jitdump_tells_reused_addresses_apart() {
    let bytes = jitdump();
    let dump = read_jitdump(&file_of(&bytes)).unwrap();
    let describe = |load: &CodeLoad| {
        assert_eq!(&bytes[load.offset as usize..][..load.size as usize], b"CODE");
        (load.time, load.address, names(&dump.table, [load.offset])[0])
    };
    let loads: Vec<_> = dump.loads.iter().map(describe).collect();
    assert_eq!(loads, [(10, 0x5000, "one"), (20, 0x5000, "two"), (30, 0x6000, "two")]);
    assert_eq!(read_jitdump(&file_of(&bytes[..bytes.len() - 1])).unwrap().loads.len(), 2);
}
