//! A binary is its content: the build ID where it has one, else a hash.

use std::fmt;
use std::fs::File;

use goblin::elf::note::NT_GNU_BUILD_ID;
use goblin::elf::program_header::PT_NOTE;
use goblin::elf::section_header::SHT_NOTE;
use xxhash_rust::xxh3::Xxh3;

use crate::cursor::Cursor;
use crate::elf::{Elf, Source};
use crate::{Error, Layout};

const NOTES_LIMIT: u64 = 64 << 10;
const MAX_NOTE_AREAS: usize = 32;

/// What tells one build from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Identity {
    /// The linker's GNU build ID, which may be [qualified](Layout::qualify) by a layout.
    BuildId(Vec<u8>),
    /// XXH3-128 of the whole file, big-endian.
    Hash([u8; 16]),
}

/// Lower-case hexadecimal.
impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let bytes: &[u8] = match self {
            Self::BuildId(bytes) => bytes,
            Self::Hash(bytes) => bytes,
        };
        bytes.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

/// The identity of any regular file. Only a file without a build ID is read to its end.
pub fn identify(file: &File) -> Result<Identity, Error> {
    let source = Source::open(file)?;
    if let Some(id) = Elf::parse(source).ok().and_then(|elf| build_id(&elf)) {
        return Ok(Identity::BuildId(id));
    }
    content_hash(file).map(Identity::Hash)
}

/// The hash of a whole file, for one that has no build ID or shares it with another build.
pub fn content_hash(file: &File) -> Result<[u8; 16], Error> {
    let mut hash = Xxh3::new();
    Source::open(file)?.scan(|piece| hash.update(piece))?;
    Ok(hash.digest128().to_be_bytes())
}

impl Identity {
    /// That of the build in any layout, by which its debug data is known.
    pub(crate) fn unqualified(&self) -> Self {
        match self {
            Self::BuildId(id) => Self::BuildId(Layout::unqualified(id).to_vec()),
            Self::Hash(_) => self.clone(),
        }
    }

    pub(crate) fn is_of(&self, file: &File) -> bool {
        match self {
            Self::BuildId(id) => {
                let own = Layout::unqualified(id);
                Elf::open(file).is_ok_and(|elf| build_id(&elf).is_some_and(|found| found == own))
                    && (own == id || Layout::of(file).is_ok_and(|it| it.qualify(own) == *id))
            }
            Self::Hash(hash) => content_hash(file).is_ok_and(|actual| actual == *hash),
        }
    }
}

pub(crate) fn build_id(elf: &Elf) -> Option<Vec<u8>> {
    // Segments first, as the kernel reads them. Modules and some debug files have only sections.
    let segments = elf.program_headers.iter().filter(|header| header.p_type == PT_NOTE);
    let sections = elf.sections.iter().filter(|header| header.sh_type == SHT_NOTE);
    segments
        .map(|header| (header.p_offset, header.p_filesz))
        .chain(sections.map(|header| (header.sh_offset, header.sh_size)))
        .take(MAX_NOTE_AREAS)
        .find_map(|(offset, size)| {
            let notes = elf.source.read("notes", offset, size.min(NOTES_LIMIT), NOTES_LIMIT);
            build_id_in_notes(&notes.ok()?)
        })
}

/// The build ID among bare little-endian ELF notes, such as `/sys/kernel/notes`.
pub fn build_id_in_notes(notes: &[u8]) -> Option<Vec<u8>> {
    let mut notes = Cursor(notes);
    loop {
        let (name_size, size, kind) = (notes.u32()?, u64::from(notes.u32()?), notes.u32()?);
        let name = notes.take(u64::from(name_size).next_multiple_of(4))?;
        let content = notes.take(size)?;
        // An ID of zeros is a placeholder that many different files share.
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" && content.iter().any(|&byte| byte != 0) {
            return Some(content.to_vec());
        }
        notes.take(size.next_multiple_of(4) - size)?;
    }
}
