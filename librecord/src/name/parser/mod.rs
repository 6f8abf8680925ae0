//! The child process that parses other people's files. It has no privileges, can open, write and
//! start nothing, and is given each file as a descriptor.
//!
//! A question is a descriptor, a message, and perhaps the descriptor of a debug file. An answer is two
//! messages, JSON and bytes. A message is its length in four bytes and its content.

mod client;
mod confinement;
mod description;
mod jit_part;
mod kernel;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use libimage::{Kallsyms, SymbolTable, UnwindSections};
use libperf::descriptors;
use serde::{Deserialize, Serialize};

use super::inheritance::Line;
use crate::model::KernelLayout;

pub(crate) use client::running_parsers_cpu_time;
pub(super) use client::{ParseError, Parser};
pub(super) use description::{Contents, Description, Known};
pub(super) use jit_part::JitPart;

const MESSAGE_LIMIT: u32 = 256 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Question {
    Identity,
    ContentHash,
    /// Whether it is an ELF file, or an archive with some.
    Contents,
    /// Refused unless the debug file that comes with it is its own.
    IsDebugFile,
    Symbols,
    UnwindSections,
    Runtime,
    /// The part after this bookmark.
    PerfMap([u64; 2]),
    JitDump([u64; 2]),
    /// The unwind rules of a copy of the code at this address.
    GeneratedRules(u64),
    /// The lines before the second bookmark. Those before the first were surely there at a fork.
    PerfMapAtFork([u64; 2], [u64; 2]),
    Kernel,
    Module {
        name: String,
        start: u64,
        size: u64,
        /// If so, it is refused unless the list has the module's code at `start`.
        may_have_moved: bool,
    },
}

impl Question {
    /// Whether the file may change while it is read.
    pub(super) fn is_about_growing_file(&self) -> bool {
        matches!(
            self,
            Self::PerfMap(_)
                | Self::PerfMapAtFork(..)
                | Self::JitDump(_)
                | Self::Kernel
                | Self::Module { .. }
        )
    }
}

/// What comes with the bytes of a table.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    Table,
    /// The bytes are its layout, if it is an ELF file.
    Identity(Description),
    Contents(Contents),
    Hash([u8; 16]),
    Runtime(Option<Box<libruntime::Description>>),
    JitPart(JitPart),
    Lines(Vec<Line>),
    Kernel(KernelLayout),
    Refused(String),
}

/// Answers questions on standard input, which is a socket, until it closes.
pub fn serve_parser() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    confinement::confine()?;
    while let Some(file) = descriptors::receive(&socket)? {
        let (question, has_debug_file) = serde_json::from_slice(&read_message(&mut socket)?)?;
        let debug = if has_debug_file { descriptors::receive(&socket)? } else { None };
        let outcome = answer(question, &file, debug.as_ref());
        let (answer, table) =
            outcome.unwrap_or_else(|error| (Answer::Refused(error.to_string()), Vec::new()));
        drop((file, debug));
        write_message(&mut socket, &serde_json::to_vec(&answer)?)?;
        write_message(&mut socket, &table)?;
        // Even a small file may have taken tens of megabytes, and several parsers may be idle.
        drop(table);
        libperf::heap::trim();
    }
    Ok(())
}

fn answer(
    question: Question,
    file: &File,
    debug: Option<&File>,
) -> Result<(Answer, Vec<u8>), libimage::Error> {
    let kallsyms = || Kallsyms::parse(BufReader::with_capacity(1 << 16, file));
    Ok(match question {
        Question::Identity => description::of(file)?,
        Question::ContentHash => (Answer::Hash(libimage::content_hash(file)?), Vec::new()),
        Question::Contents => (Answer::Contents(Contents::of(file)), Vec::new()),
        Question::IsDebugFile => {
            libimage::check_debug_file(file, debug.ok_or(libimage::Error::Lacks("debug file"))?)?;
            (Answer::Table, Vec::new())
        }
        Question::PerfMapAtFork(sure, end) => {
            jit_part::lines_at_fork(file, sure.into(), end.into())?
        }
        Question::Symbols => {
            let table = match debug {
                Some(debug) => SymbolTable::from_elf_and_debug_file(file, debug),
                None => SymbolTable::from_elf(file),
            };
            (Answer::Table, table?.encode())
        }
        Question::UnwindSections => {
            let sections = match debug {
                Some(debug) => UnwindSections::from_elf_and_debug_file(file, debug),
                None => UnwindSections::from_elf(file),
            };
            (Answer::Table, sections?.encode())
        }
        Question::Runtime => {
            (Answer::Runtime(libruntime::Description::of(file)?.map(Box::new)), Vec::new())
        }
        Question::PerfMap(bookmark) => jit_part::of_perf_map(file, bookmark.into())?,
        Question::JitDump(bookmark) => jit_part::of_jitdump(file, bookmark.into())?,
        Question::GeneratedRules(address) => {
            (Answer::Table, UnwindSections::from_generated_code(file, address)?.encode())
        }
        Question::Kernel => kernel::describe(kallsyms()?),
        Question::Module { name, start, size, may_have_moved } => {
            let symbols = kallsyms()?;
            if may_have_moved && !symbols.has_module_at(&name, start) {
                return Err(libimage::Error::Lacks("module at that address"));
            }
            (Answer::Table, symbols.module_table(&name, start, size).encode())
        }
    })
}

fn write_message(socket: &mut impl Write, content: &[u8]) -> io::Result<()> {
    socket.write_all(&u32::try_from(content.len()).unwrap_or(u32::MAX).to_le_bytes())?;
    socket.write_all(content)
}

fn read_message(socket: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > MESSAGE_LIMIT {
        return Err(io::Error::other("its table is larger than the limit of 256 MiB"));
    }
    let mut content = vec![0; length as usize];
    socket.read_exact(&mut content).map(|()| content)
}
