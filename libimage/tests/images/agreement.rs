//! On real binaries, seeded addresses get the function, file and line that LLVM gives them.
//! `docs/names.md` explains each class of difference; any other fails the test.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::{Missing, need, program, run};
use libimage::debug::{Lines, SourceFrame};
use libimage::{FileOffset, SymbolTable, identify};

use crate::fixtures::{directory, open};
use crate::lines::system_finder;

const ADDRESSES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Same,
    /// The compiler's copy or part of a function, such as `f.cold`, which LLVM calls `f`.
    Variant,
    /// Another symbol of the same function, or its name in the source.
    Alias,
    /// Code without DWARF, which only the debug file's symbol table names; `nm` agrees.
    SymbolOnly,
    /// A linker's stub, which only we name.
    Stub,
    /// A function without a size, by one of the names of the nearest symbol that `nm` lists.
    Sizeless,
    /// Between functions, where LLVM names the one before and we name nothing.
    Padding,
    Unexplained,
}

/// A function, a file and a line for each level of inlining, the innermost first.
type Answer = Vec<(String, String, u32)>;

fn llvm_answers(binary: &Path, addresses: &[u64]) -> Vec<Answer> {
    let directory = directory();
    let list = directory.path().join("addresses");
    fs::write(&list, addresses.iter().map(|address| format!("{address:#x}\n")).collect::<String>())
        .expect("the list can be written");
    let mut llvm = Command::new("llvm-symbolizer");
    llvm.args(["--inlines", "--no-demangle", "--obj"]).arg(binary).env_remove("DEBUGINFOD_URLS");
    let output = run(llvm.stdin(open(&list))).success().stdout;
    let frame = |pair: &[&str]| {
        let mut parts = pair[1].rsplitn(3, ':').skip(1);
        let line = parts.next().and_then(|line| line.parse().ok()).expect("a line number");
        (pair[0].to_owned(), parts.next().expect("a file").to_owned(), line)
    };
    let answers = output.split_terminator("\n\n");
    answers
        .map(|answer| answer.lines().collect::<Vec<_>>().chunks(2).map(frame).collect())
        .collect()
}

/// Every name of each address, and the ends of sized symbols, according to binutils.
fn symbols(file: &Path) -> BTreeMap<u64, Vec<(String, u64)>> {
    let mut symbols: BTreeMap<u64, Vec<_>> = BTreeMap::new();
    for line in
        run(Command::new("nm").args(["-S", "--defined-only"]).arg(file)).success().stdout.lines()
    {
        if let [start, size, _, name] = line.split(' ').collect::<Vec<_>>()[..] {
            let [start, size] =
                [start, size].map(|number| u64::from_str_radix(number, 16).expect("hex"));
            symbols.entry(start).or_default().push((name.to_owned(), start + size));
        }
    }
    symbols
}

/// The names of each address that has a symbol, sized or not, according to binutils.
fn labels(file: &Path) -> BTreeMap<u64, Vec<String>> {
    let mut labels: BTreeMap<u64, Vec<_>> = BTreeMap::new();
    for line in run(Command::new("nm").arg("--defined-only").arg(file)).success().stdout.lines() {
        if let [start, _, name] = line.split(' ').collect::<Vec<_>>()[..] {
            labels
                .entry(u64::from_str_radix(start, 16).expect("hex"))
                .or_default()
                .push(name.into());
        }
    }
    labels
}

/// LLVM joins a relative compilation directory to itself: `./inet/./inet/ether.c`.
fn without_repeat(file: &str) -> PathBuf {
    let repeated = |&(directory, rest): &(&str, &str)| format!("./{rest}").starts_with(directory);
    file.split_once("/./")
        .filter(repeated)
        .map_or(file.into(), |(_, rest)| Path::new(".").join(rest))
}

/// `holders` are the symbols that binutils says hold the address, and `nearest` the last before it.
fn judge(
    name: Option<&str>,
    frames: &[SourceFrame],
    llvm: &Answer,
    (holders, nearest): (&[&str], &[String]),
) -> Verdict {
    // Without a line, LLVM names the file of the symbol.
    let place = |file: &str, line| (line > 0).then(|| (without_repeat(file), line));
    let ours = frames.iter().map(|frame| place(frame.file.as_deref()?, frame.line?));
    let mut ours: Vec<_> = ours.collect();
    ours.resize(ours.len().max(1), None);
    let same_places = ours.into_iter().eq(llvm.iter().map(|(_, file, line)| place(file, *line)));
    let mut inlined = frames.iter().zip(llvm).rev().skip(1);
    let same_inlined = inlined.all(|(ours, theirs)| ours.function.as_ref() == Some(&theirs.0));
    let theirs = llvm[llvm.len() - 1].0.as_str();
    let is_holder = |name: &str| {
        holders.iter().any(|holder| holder.split('@').next() == name.split('@').next())
    };
    let in_source = frames.last().and_then(|frame| frame.function.as_deref());
    match name {
        None if holders.is_empty() => Verdict::Padding,
        Some(name) if name.ends_with("@plt") && holders.is_empty() => Verdict::Stub,
        _ if !same_places || !same_inlined => Verdict::Unexplained,
        Some(name) if name == theirs => Verdict::Same,
        Some(name) if holders.is_empty() && nearest.iter().any(|label| label == name) => {
            Verdict::Sizeless
        }
        Some(name) if is_holder(name) && name.starts_with(&format!("{theirs}.")) => {
            Verdict::Variant
        }
        Some(name) if is_holder(name) && theirs == "??" => Verdict::SymbolOnly,
        Some(name) if is_holder(name) && (is_holder(theirs) || in_source == Some(theirs)) => {
            Verdict::Alias
        }
        _ => Verdict::Unexplained,
    }
}

fn compare(binary: &Path) -> Result<BTreeMap<Verdict, usize>, Missing> {
    program("llvm-symbolizer")?;
    let lacks = || Missing::Prerequisite(format!("{} with its debug package", binary.display()));
    let (finder, paths) = (system_finder(), [binary.canonicalize().map_err(|_| lacks())?]);
    let identity = identify(&open(binary)).expect("an identity");
    let found = finder.binary(&identity, &paths);
    let debug = finder.debug_file(&identity, &paths, found.as_ref()).ok_or_else(lacks)?;
    let lines = Lines::open(&debug, &paths, &finder).map_err(|_| lacks())?;
    let own = SymbolTable::from_elf(&open(binary)).expect("a sound binary");
    let separate =
        SymbolTable::from_debug_file(&debug.file, own.segments()).expect("a sound debug file");

    let code: Vec<_> =
        separate.iter().map(|symbol| symbol.start.0..symbol.start.0 + symbol.size).collect();
    let (start, end) = (code[0].start, code[code.len() - 1].end);
    let mut state = 0x6f70_726f_6669_6c65_u64;
    let offsets = std::iter::repeat_with(|| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        FileOffset(start + (state >> 24) % (end - start))
    });
    let offsets: Vec<_> = offsets.take(ADDRESSES).collect();
    let addresses: Vec<_> = offsets.iter().map(|&offset| own.link_address(offset).0).collect();
    let (answers, symbols) = (llvm_answers(binary, &addresses), symbols(&debug.path));
    let labels = labels(&debug.path);
    assert_eq!(answers.len(), ADDRESSES);

    let mut verdicts: BTreeMap<Verdict, usize> = BTreeMap::new();
    for (&offset, llvm) in offsets.iter().zip(&answers) {
        let address = own.link_address(offset);
        let name = own.lookup(offset).or_else(|| separate.lookup(offset)).map(|symbol| symbol.name);
        let near = symbols.range(..=address.0).rev().take(4).flat_map(|(_, names)| names);
        let holders: Vec<_> =
            near.filter(|(_, end)| address.0 < *end).map(|(name, _)| name.as_str()).collect();
        let frames = lines.frames(address, &finder);
        let nearest = labels.range(..=address.0).next_back().map_or(&[][..], |(_, names)| names);
        let verdict = judge(name, &frames, llvm, (&holders, nearest));
        assert_ne!(
            verdict,
            Verdict::Unexplained,
            "{address:x?}: {name:?} {frames:?}, but {llvm:?} in {holders:?}"
        );
        *verdicts.entry(verdict).or_default() += 1;
    }
    assert!(verdicts[&Verdict::Padding] < ADDRESSES / 20, "{verdicts:?}");
    Ok(verdicts)
}

#[test]
fn libc() {
    println!(
        "libc: {:?}",
        need!(compare(Path::new(&format!("/lib/{}-linux-gnu/libc.so.6", std::env::consts::ARCH))))
    );
}

#[test]
fn python() {
    println!("python3: {:?}", need!(compare(Path::new("/usr/bin/python3"))));
}

#[test]
fn one_of_our_own_binaries() {
    println!("our own: {:?}", need!(compare(&std::env::current_exe().unwrap())));
}
