//! Building and inspecting the binaries that the tests read.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::run;
use libimage::{LinkAddress, SymbolTable};
use tempfile::TempDir;

pub(crate) const PROGRAM: &str = r#"
#include <stdio.h>
volatile long sink;
static inline __attribute__((always_inline)) void inlined(long i) { sink += i * i; }
__attribute__((noinline)) void exported(long n) { for (long i = 0; i < n; i++) inlined(i); }
static __attribute__((noinline)) void hidden(long n) { for (long i = 0; i < n; i++) sink ^= i; }
extern void __exported_alias(long) __attribute__((weak, alias("exported")));
int main(int argc, char **argv) { exported(argc); hidden(argc); return puts(argv[0]) < 0; }
"#;

const GO_PROGRAM: &str = "package main

//go:noinline
func spin(n int) int {
	return n*n + 1
}

func main() { println(spin(3)) }
";

pub(crate) fn directory() -> TempDir {
    tempfile::tempdir().expect("a temporary directory")
}

pub(crate) fn open(path: &Path) -> File {
    File::open(path).expect("the file exists")
}

pub(crate) fn table(path: &Path) -> SymbolTable {
    let table = SymbolTable::from_elf(&open(path)).expect("the binary is sound");
    SymbolTable::decode(table.encode()).expect("the encoding is sound")
}

pub(crate) fn name_at(table: &SymbolTable, address: u64) -> Option<&str> {
    Some(table.lookup(table.segments().file_offset(LinkAddress(address))?)?.name)
}

/// A function's addresses, according to binutils.
pub(crate) fn extent(binary: &Path, function: &str) -> std::ops::Range<u64> {
    let listing = run(Command::new("nm").arg("-S").arg(binary)).success().stdout;
    let line = listing.lines().find(|line| line.ends_with(&format!(" {function}")));
    let mut numbers =
        line.expect("nm lists it").split(' ').flat_map(|n| u64::from_str_radix(n, 16));
    let start = numbers.next().expect("an address");
    start..start + numbers.next().expect("a size")
}

pub(crate) fn shell(directory: &Path, script: &str) {
    run(Command::new("sh").current_dir(directory).args(["-ec", script])).success();
}

pub(crate) fn compile_go(directory: &Path, name: &str, flags: &[&str]) -> PathBuf {
    fs::write(directory.join("main.go"), GO_PROGRAM).expect("the source can be written");
    let mut go = Command::new("go");
    go.current_dir(directory).env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"));
    run(go.args(["build", "-o", name]).args(flags).arg("main.go")).success();
    directory.join(name)
}

/// A copy of a 64-bit file as `sstrip` leaves it.
pub(crate) fn without_section_headers(binary: &Path) -> PathBuf {
    let (mut bytes, copy) =
        (fs::read(binary).expect("the file exists"), binary.with_extension("bare"));
    bytes[0x28..0x30].fill(0);
    bytes[0x3c..0x40].fill(0);
    fs::write(&copy, bytes).expect("the copy can be written");
    copy
}
