//! Derived rules, held at each instruction against those that the compiler wrote for the same code.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use gimli::{CfaRule, RegisterRule};
use harness::{Missing, need, program, run};

use super::code::instruction_starts;
use super::{Gaps, RuleWriter};
use crate::LinkAddress;
use crate::elf::Elf;
use crate::unwind::entries::{Dialect, Section};
use crate::unwind::layout::Layout;
use crate::unwind::rules::{RuleRow, Scratch};
use crate::unwind::{Architecture, UnwindTable};

#[derive(Debug, Default)]
struct Agreement {
    same: usize,
    missing: usize,
    different: Vec<u64>,
}

/// One may count from the frame pointer, and the other from the stack pointer. And a register that
/// was just saved or restored is in two places.
fn agree(derived: &RuleRow, given: &RuleRow) -> bool {
    let architecture = given.architecture;
    let ends_agree = match (derived.rules.cfa(), given.rules.cfa()) {
        (
            CfaRule::RegisterAndOffset { register, offset },
            CfaRule::RegisterAndOffset { register: other, offset: others },
        ) => register != other || offset == others,
        _ => true,
    };
    let mut saved = architecture.preserved().iter().copied().chain([architecture.return_address()]);
    ends_agree
        && saved.all(|register| {
            match [derived.rules, given.rules].map(|rules| rules.register(register)) {
                [Some(RegisterRule::Offset(one)), Some(RegisterRule::Offset(other))] => {
                    one == other
                }
                _ => true,
            }
        })
}

/// Has `derive` write rules as if the file had no `.eh_frame`. Empty entries are no yardstick.
fn agreement(path: &Path, derive: fn(&Elf, &Gaps, &mut RuleWriter)) -> Agreement {
    let file = File::open(path).unwrap();
    let elf = Elf::open(&file).unwrap();
    let architecture = Architecture::from_elf_machine(elf.header.e_machine.into()).unwrap();
    let table = |section| {
        let layout = Layout::new(architecture, elf.segments(), 0);
        UnwindTable::decode(layout.encode(vec![section])).unwrap()
    };
    let mut writer = RuleWriter::new(architecture);
    derive(&elf, &Gaps::of_all_code(&elf), &mut writer);
    let derived = table(Section::new(Dialect::EhFrame, 0, writer.finish(), 8));
    let given = Section::eh_frame(&elf).unwrap().unwrap();
    let (functions, given) = (given.entries.clone(), table(given));

    let (mut agreement, mut one, mut other) =
        (Agreement::default(), Scratch::default(), Scratch::default());
    for function in functions.iter().filter(|function| !function.is_empty) {
        let code = super::read_code(&elf, &function.addresses).unwrap();
        for address in instruction_starts(architecture, function.addresses.start, &code) {
            let offset = elf.segments().file_offset(LinkAddress(address)).unwrap();
            let Some(given) = given.place(offset).unwrap().row(&mut one) else { continue };
            match derived.place(offset).unwrap().row(&mut other) {
                None => agreement.missing += 1,
                Some(derived) if agree(&derived, &given) => agreement.same += 1,
                Some(_) => agreement.different.push(address),
            }
        }
    }
    agreement
}

fn installed(path: &str) -> Result<PathBuf, Missing> {
    Path::new(path).canonicalize().map_err(|_| Missing::Prerequisite(path.into()))
}

#[track_caller]
fn assert_code_agrees(path: &Path) {
    let Agreement { same, missing, different } =
        agreement(path, |elf, gaps, writer| _ = super::from_code(elf, gaps, writer));
    println!("{}: {same} same, {missing} missing, {} different", path.display(), different.len());
    assert!(same > 100_000 && missing * 20 < same, "{same} same, {missing} missing");
    assert!(different.len() * 200 < same, "{different:x?}");
}

#[test]
fn the_code_of_x86_libraries_gives_their_rules() {
    for name in ["libc.so.6", "libsqlite3.so.0"] {
        assert_code_agrees(&need!(installed(&format!("/usr/lib/x86_64-linux-gnu/{name}"))));
    }
}

#[test]
fn the_code_of_the_arm_c_library_gives_its_rules() {
    assert_code_agrees(&need!(installed("/usr/aarch64-linux-gnu/lib/libc.so.6")));
}

/// Small and large frames, one of a size that varies, and one that is aligned.
const FRAMES: &str = "void use(void *);
int small(int n) { use(&n); use(&n); return n; }
int large(int n) { char bytes[70000]; use(bytes); return bytes[n]; }
int varying(int n) { char bytes[n]; use(bytes); return *bytes; }
int saving(int a, int b, int c) { for (int i = 0; i < a; i++) use(0); return a * b + c; }
int aligned(int n) { _Alignas(64) char bytes[300]; use(bytes); return bytes[n]; }";

/// Gives the section's version.
#[track_caller]
fn assert_sframe_agrees(compiler: &mut Command) -> u8 {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("frames.c"), FRAMES).unwrap();
    let flags = ["-O2", "-Wa,--gsframe", "-shared", "-nostdlib", "-fno-plt", "-fPIC", "frames.c"];
    run(compiler.args(flags).current_dir(&directory)).success();
    let path = directory.path().join("a.out");
    let found = agreement(&path, |elf, gaps, writer| drop(super::from_sframe(elf, gaps, writer)));
    assert!(found.same > 50 && found.missing < 10 && found.different.is_empty(), "{found:x?}");

    let file = File::open(&path).unwrap();
    let elf = Elf::open(&file).unwrap();
    elf.content(elf.section(".sframe").unwrap(), 1 << 20).unwrap()[2]
}

#[test]
fn sframe_of_each_version_gives_the_rules_of_eh_frame() {
    let lacks = || Missing::Prerequisite("the folders of newer binutils in BINUTILS".into());
    let newer = need!(std::env::var_os("BINUTILS").ok_or_else(lacks));
    let mut versions = vec![assert_sframe_agrees(&mut Command::new("cc"))];
    for folder in std::env::split_paths(&newer) {
        versions.push(assert_sframe_agrees(Command::new("cc").arg("-B").arg(folder)));
    }
    assert!(versions.contains(&2) && versions.contains(&3), "{versions:?}");
}

#[test]
fn sframe_for_arm_gives_the_rules_of_eh_frame() {
    assert_sframe_agrees(&mut Command::new(need!(program("aarch64-linux-gnu-gcc"))));
}
