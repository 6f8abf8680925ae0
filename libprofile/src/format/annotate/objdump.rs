//! Disassembly by binutils or LLVM, of the very file whose identity was checked.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::process::Command;

use libimage::debug::Found;
use libimage::{LinkAddress, SymbolTable};

use crate::escape::label;

/// Each instruction's lines by its address. Its own is the last; options may put others before it.
pub(super) type Instructions = BTreeMap<u64, Vec<String>>;

/// The disassemblers to try, and their arguments.
pub(super) struct Objdump {
    programs: Vec<OsString>,
    arguments: Vec<String>,
}

impl Objdump {
    /// `OBJDUMP` if it is set; else the usual one, then those for the other `architectures`.
    pub(super) fn new<'a>(
        architectures: impl Iterator<Item = &'a str>,
        arguments: Vec<String>,
    ) -> Self {
        // The names come from the samples, and must not choose a program of their own.
        let known = architectures.filter(|name| ["x86_64", "aarch64"].contains(name));
        let cross = known.map(|name| format!("{name}-linux-gnu-objdump"));
        let usual = ["objdump".into()].into_iter().chain(cross).chain(["llvm-objdump".into()]);
        let programs = match std::env::var_os("OBJDUMP") {
            Some(program) => vec![program],
            None => usual.map(OsString::from).collect(),
        };
        Self { programs, arguments }
    }

    /// The instructions at link-time `addresses`, or the first complaint.
    pub(super) fn disassemble(
        &self,
        binary: &Found,
        addresses: &Range<u64>,
    ) -> Result<Instructions, String> {
        let instructions = self.with_any(binary, addresses, &[])?;
        // Without section headers, objdump sees no code in an ELF file.
        match instructions.is_empty().then(|| as_raw_code(binary, addresses.start)).flatten() {
            Some(raw) => self.with_any(binary, addresses, &raw),
            None => Ok(instructions),
        }
    }

    fn with_any(
        &self,
        binary: &Found,
        addresses: &Range<u64>,
        more: &[String],
    ) -> Result<Instructions, String> {
        let mut complaint = None;
        for program in &self.programs {
            match self.run(program, binary, addresses, more) {
                Ok(listing) => return Ok(parse(&listing)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => complaint = complaint.or(Some(error.to_string())),
            }
        }
        Err(complaint.unwrap_or_else(|| match &self.programs[..] {
            [named] => {
                format!("OBJDUMP names {}, which was not found; change or unset it", label(named))
            }
            _ => "objdump was not found; install binutils, or set OBJDUMP".into(),
        }))
    }

    fn run(
        &self,
        program: &OsString,
        binary: &Found,
        addresses: &Range<u64>,
        more: &[String],
    ) -> io::Result<String> {
        let output = Command::new(program)
            .args(["--disassemble", "--disassemble-zeroes", "--no-show-raw-insn"])
            .arg(format!("--start-address={:#x}", addresses.start))
            .arg(format!("--stop-address={:#x}", addresses.end))
            .args(more)
            .args(&self.arguments)
            .arg("/proc/self/fd/0")
            .stdin(binary.file.try_clone()?)
            .env("LC_ALL", "C")
            .env_remove("DEBUGINFOD_URLS")
            .output()?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(
                complaint.lines().next().unwrap_or("objdump failed").to_owned(),
            ));
        }
        Ok(label(OsStr::from_bytes(&output.stdout)))
    }
}

/// The arguments that have binutils read the file as bare instructions, placed as at `address`.
fn as_raw_code(binary: &Found, address: u64) -> Option<[String; 4]> {
    let mut machine = [0; 2];
    binary.file.read_exact_at(&mut machine, 18).ok()?;
    let machine = match u16::from_le_bytes(machine) {
        3 => "i386",
        62 => "i386:x86-64",
        183 => "aarch64",
        _ => return None,
    };
    let table = SymbolTable::from_elf(&binary.file).ok()?;
    let shift = address.checked_sub(table.segments().file_offset(LinkAddress(address))?.0)?;
    let (machine, shift) =
        (format!("--architecture={machine}"), format!("--adjust-vma={shift:#x}"));
    Some(["--disassemble-all".into(), "--target=binary".into(), machine, shift])
}

fn parse(listing: &str) -> Instructions {
    let address = |text: &str| u64::from_str_radix(text.trim_start(), 16).ok();
    let is_heading = |line: &str| line.starts_with("Disassembly of section");
    let is_label =
        |line: &str| line.split_once(" <").is_some_and(|(start, _)| address(start).is_some());
    let (mut instructions, mut lines) = (Instructions::new(), Vec::new());
    for line in listing.lines().skip_while(|line| !is_heading(line)) {
        if line.is_empty() || is_heading(line) || is_label(line) {
            continue;
        }
        lines.push(line.to_owned());
        let parts =
            line.split_once(':').filter(|(_, rest)| rest.trim_start_matches(' ').contains('\t'));
        if let Some(address) = parts.and_then(|(start, _)| address(start)) {
            instructions.insert(address, std::mem::take(&mut lines));
        }
    }
    instructions
}
