//! Real stacks of a program built without frame pointers.

use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use harness::{compile_c, run};
use libimage::{
    Code, FileOffset, Registers, StackEnd, StackWalker, SymbolTable, UnwindSections, UnwindTable,
};

use crate::fixtures::{directory, open, table};

pub(crate) struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    symbols: SymbolTable,
    pub(crate) encoded: Vec<u8>,
    pub(crate) table: Option<UnwindTable>,
}

pub(crate) struct Snapshots {
    /// The program's own mapping comes first.
    pub(crate) mappings: Vec<Mapping>,
    pub(crate) samples: Vec<(Registers, Vec<u8>)>,
}

impl Snapshots {
    pub(crate) fn take(flags: &[&str]) -> Self {
        let directory = directory();
        let binary = compile_c(directory.path(), "snapshot", include_str!("snapshot.c"), flags);
        let vdso = directory.path().join("vdso");
        let output = run(Command::new(binary).arg(&vdso)).success().stdout;
        let hex = |text: &str| u64::from_str_radix(text, 16).expect("a number");
        let mut snapshots = Self { mappings: Vec::new(), samples: Vec::new() };
        for line in output.lines() {
            let fields: Vec<_> = line.split_whitespace().collect();
            if let ["map", range, _, offset, _, _, path] = fields[..] {
                let (start, end) = range.split_once('-').expect("a range");
                let path = if path == "[vdso]" { vdso.clone() } else { PathBuf::from(path) };
                let encoded = UnwindSections::from_elf(&open(&path)).map(UnwindSections::encode);
                let encoded = encoded.unwrap_or_default();
                snapshots.mappings.push(Mapping {
                    addresses: hex(start)..hex(end),
                    offset: hex(offset),
                    symbols: table(&path),
                    table: UnwindTable::decode(encoded.clone()).ok(),
                    encoded,
                });
            } else if let ["sample", ip, sp, fp, lr, ref words @ ..] = fields[..] {
                let registers = Registers { ip: hex(ip), sp: hex(sp), fp: hex(fp), lr: hex(lr) };
                let stack = words.iter().flat_map(|word| hex(word).to_le_bytes()).collect();
                snapshots.samples.push((registers, stack));
            }
        }
        assert_eq!(snapshots.samples.len(), 50);
        snapshots
    }

    fn find(&self, address: u64) -> Option<(&Mapping, FileOffset)> {
        let mapping = self.mappings.iter().find(|mapping| mapping.addresses.contains(&address))?;
        Some((mapping, FileOffset(address - mapping.addresses.start + mapping.offset)))
    }

    /// The callers that are the program's own functions.
    pub(crate) fn walk(
        &self,
        walker: &mut StackWalker,
        (registers, stack): (Registers, &[u8]),
        depth: usize,
    ) -> (Vec<&str>, StackEnd) {
        let locate = |address| match self.find(address) {
            Some((Mapping { table: Some(table), .. }, offset)) => Code::Table(table, offset),
            Some(_) => Code::NoTable,
            None => Code::Unmapped,
        };
        let mut names = Vec::new();
        let end = walker.walk(registers, stack, depth, locate, |address| {
            let symbol = self.find(address).and_then(|(mapping, at)| mapping.symbols.lookup(at));
            names.extend(symbol.map(|symbol| symbol.name));
        });
        names.retain(|name| ["compare", "recurse", "main", "_start"].contains(name));
        (names, end)
    }
}

#[test]
fn stacks_cross_the_vdso_a_signal_qsort_and_recursion() {
    let expected = [&["compare"][..], &["recurse"; 20], &["main", "_start"]].concat();
    let mut walker = StackWalker::new();
    for link in ["-pie", "-static"] {
        let snapshots = Snapshots::take(&["-O1", "-fomit-frame-pointer", link]);
        for (registers, stack) in &snapshots.samples {
            let found = snapshots.walk(&mut walker, (*registers, stack), 100);
            assert_eq!(found, (expected.clone(), StackEnd::Complete), "{link} {registers:x?}");
        }
    }
}

#[test]
fn a_stack_cut_short_says_why() {
    let mut snapshots = Snapshots::take(&["-O1", "-fno-omit-frame-pointer"]);
    let (registers, stack) = snapshots.samples[0].clone();
    let mut walker = StackWalker::new();
    assert_eq!(snapshots.walk(&mut walker, (registers, &stack), 10).1, StackEnd::TooDeep);
    assert_eq!(snapshots.walk(&mut walker, (registers, &stack[..256]), 99).1, StackEnd::CopyEnded);
    let wild = Registers { ip: 8, ..registers };
    assert_eq!(snapshots.walk(&mut walker, (wild, &stack), 99), (vec![], StackEnd::Failed));

    snapshots.mappings[0].table = None;
    let (names, _) = snapshots.walk(&mut walker, (registers, &stack), 99);
    assert_eq!(names.iter().filter(|&&name| name == "recurse").count(), 20, "by frame pointers");
}

#[test]
fn cached_rules_survive_the_wrap_of_the_generation() {
    let mut walker = StackWalker::new();
    let mut walk = |snapshots: &Snapshots| {
        let (registers, stack) = &snapshots.samples[0];
        let (names, end) = snapshots.walk(&mut walker, (*registers, stack), 100);
        assert_eq!((names.len(), end), (23, StackEnd::Complete));
    };
    walk(&Snapshots::take(&["-O1", "-fomit-frame-pointer"]));
    let mut other = Snapshots::take(&["-O0"]);
    for _ in 0..33_000 {
        other.mappings[0].table = UnwindTable::decode(other.mappings[0].encoded.clone()).ok();
    }
    walk(&other);
}
