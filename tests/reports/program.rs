//! A real program with debug data, and samples placed on its lines by binutils.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::{compile_c, run};
use libimage::{Identity, LinkAddress, SymbolTable, identify};
use libstore::{Image, ImageKey, ImageKind};

use crate::replay::{Binary, Recording, Session, process};

pub(crate) const SOURCE: &str = "volatile long sink;
static inline __attribute__((always_inline)) void square(long i) {
    sink += i * i;
}
static __attribute__((noinline)) void heavy(long n) {
    for (long i = 0; i < n; i++)
        square(i);
}
__attribute__((noinline)) void light(long n) {
    sink ^= n;
}
int main(int argc, char **argv) {
    heavy(argc);
    light(argc);
    return 0;
}
";

pub(crate) struct Program {
    pub(crate) path: PathBuf,
    pub(crate) binary: Binary,
    /// The line table as binutils reads it: addresses and their lines.
    lines: Vec<(u64, u32)>,
}

/// What the daemon would store for a file.
pub(crate) fn recorded(path: &Path) -> Binary {
    let file = File::open(path).expect("the binary exists");
    let key = match identify(&file).expect("an identity") {
        Identity::BuildId(id) => ImageKey::BuildId(id),
        Identity::Hash(hash) => ImageKey::Hash(hash),
    };
    let table = SymbolTable::from_elf(&file).expect("a sound binary").encode();
    Binary {
        image: Image { key, kind: ImageKind::Binary, paths: vec![path.into()] },
        table: Some(table),
    }
}

pub(crate) fn shell(directory: &Path, script: &str) -> String {
    run(Command::new("sh").current_dir(directory).args(["-ec", script])).success().stdout
}

impl Program {
    pub(crate) fn build(directory: &Path, flags: &[&str]) -> Self {
        let path =
            compile_c(directory, "demo", SOURCE, &[&["-g", "-Wl,--build-id"], flags].concat());
        let table = shell(directory, "objdump --dwarf=decodedline demo");
        let lines = table.lines().filter_map(|row| {
            let mut fields = row.split_whitespace().skip(1);
            let line = fields.next()?.parse().ok()?;
            Some((u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()?, line))
        });
        Self { binary: recorded(&path), path, lines: lines.collect() }
    }

    /// The address of the first instruction of a line.
    pub(crate) fn address(&self, line: u32) -> u64 {
        self.lines.iter().find(|entry| entry.1 == line).expect("the line has code").0
    }

    /// 1,000 samples: 700 on the inlined line, 200 on its loop and 100 in `light`.
    pub(crate) fn recording(&self) -> Recording {
        let table = SymbolTable::decode(self.binary.table.clone().expect("a table"))
            .expect("a sound table");
        let offset =
            |line| table.segments().file_offset(LinkAddress(self.address(line))).expect("code").0;
        let mut recording = Recording::at(0);
        recording.context = process(&self.path);
        for (caller, line, count) in [(13, 3, 700), (13, 6, 200), (14, 10, 100)] {
            recording.add(&[(&self.binary, offset(caller)), (&self.binary, offset(line))], count);
        }
        recording
    }
}

/// A session that holds the program and its samples.
pub(crate) fn profiled(flags: &[&str]) -> (Session, Program) {
    let session = Session::new();
    let program = Program::build(session.path(), flags);
    session.write("current", [program.recording()]);
    (session, program)
}
