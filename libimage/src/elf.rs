//! An ELF file, read piecewise: goblin parses each structure, and this module decides which bytes
//! are worth fetching.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

use goblin::container::Ctx;
use goblin::elf::compression_header::{CompressionHeader, ELFCOMPRESS_ZLIB};
use goblin::elf::program_header::PT_LOAD;
use goblin::elf::section_header::{SHF_COMPRESSED, SHN_XINDEX, SHT_NOBITS, SHT_RELA};
use goblin::elf::{Header, ProgramHeader, Reloc, RelocSection, SectionHeader, Sym};

use crate::Error;
use crate::address::{Segment, Segments};
use crate::cursor::string_at;
use crate::layout::code_digest;

/// The most that the recorder reads of one table.
pub(crate) const TABLE_LIMIT: u64 = 256 << 20;
const HEADERS_LIMIT: u64 = 8 << 20;
const ENTRIES_PER_READ: u64 = 2048;
const ELFCOMPRESS_ZSTD: u32 = 2;

/// Where the bytes of a file come from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    File { file: &'a File, length: u64 },
    Memory(&'a [u8]),
}

impl<'a> Source<'a> {
    /// Refuses pipes and devices, whose reads may block or never end.
    pub(crate) fn open(file: &'a File) -> Result<Self, Error> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(Error::WrongKind("a regular file"));
        }
        Ok(Self::File { file, length: metadata.len() })
    }

    pub(crate) fn length(self) -> u64 {
        match self {
            Self::File { length, .. } => length,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    pub(crate) fn read(
        self,
        part: &'static str,
        offset: u64,
        size: u64,
        limit: u64,
    ) -> Result<Vec<u8>, Error> {
        let end = offset.checked_add(size).filter(|&end| end <= self.length());
        let end = end.ok_or(Error::Damaged(part))?;
        Error::check_size(part, size, limit)?;
        match self {
            Self::Memory(bytes) => Ok(bytes[offset as usize..end as usize].to_vec()),
            Self::File { file, .. } => {
                let mut bytes = vec![0; size as usize];
                file.read_exact_at(&mut bytes, offset)?;
                Ok(bytes)
            }
        }
    }

    /// Passes the whole file to `visit`, a piece at a time.
    pub(crate) fn scan(self, mut visit: impl FnMut(&[u8])) -> Result<(), Error> {
        const PIECE: u64 = 128 << 10;
        for offset in (0..self.length()).step_by(PIECE as usize) {
            visit(&self.read("content", offset, PIECE.min(self.length() - offset), PIECE)?);
        }
        Ok(())
    }
}

/// The headers of an ELF file.
pub(crate) struct Elf<'a> {
    pub(crate) source: Source<'a>,
    pub(crate) header: Header,
    pub(crate) context: Ctx,
    pub(crate) program_headers: Vec<ProgramHeader>,
    /// Empty where the section headers are missing or damaged: a program runs without them.
    pub(crate) sections: Vec<SectionHeader>,
    section_names: Vec<u8>,
}

impl<'a> Elf<'a> {
    pub(crate) fn open(file: &'a File) -> Result<Self, Error> {
        Self::parse(Source::open(file)?)
    }

    pub(crate) fn parse(source: Source<'a>) -> Result<Self, Error> {
        let not_elf = |_| Error::WrongKind("an ELF file");
        let start = source.read("header", 0, source.length().min(64), 64)?;
        let header = goblin::elf::Elf::parse_header(&start).map_err(not_elf)?;
        let context =
            Ctx::new(header.container().map_err(not_elf)?, header.endianness().map_err(not_elf)?);
        let (part, count) = ("program header table", usize::from(header.e_phnum));
        let size = (count * ProgramHeader::size(context)) as u64;
        let bytes = source.read(part, header.e_phoff, size, HEADERS_LIMIT)?;
        let program_headers =
            ProgramHeader::parse(&bytes, 0, count, context).map_err(|_| Error::Damaged(part))?;
        let (sections, section_names) = read_sections(source, &header, context).unwrap_or_default();
        Ok(Self { source, header, context, program_headers, sections, section_names })
    }

    pub(crate) fn loaded(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.program_headers.iter().filter(|header| header.p_type == PT_LOAD)
    }

    pub(crate) fn segments(&self) -> Segments {
        Segments::new(self.loaded().map(Segment::of))
    }

    /// The same with a digest of the code, by which a saved table tells its build from others.
    pub(crate) fn segments_to_save(&self) -> Segments {
        self.segments().with_digest(code_digest(self))
    }

    /// The section of that name, if the file holds its content.
    pub(crate) fn section(&self, name: &str) -> Option<&SectionHeader> {
        self.sections_named(name).find(|section| section.sh_type != SHT_NOBITS)
    }

    /// The sections of that name, also where a debug file has only their headers.
    pub(crate) fn sections_named<'s, 'n>(
        &'s self,
        name: &'n str,
    ) -> impl Iterator<Item = &'s SectionHeader> + use<'s, 'n, 'a> {
        self.sections.iter().filter(move |section| {
            string_at(&self.section_names, section.sh_name as u64) == name.as_bytes()
        })
    }

    pub(crate) fn section_of_type(&self, kind: u32) -> Option<&SectionHeader> {
        self.sections.iter().find(|section| section.sh_type == kind)
    }

    /// A section's content, decompressed. `limit` bounds both sizes.
    pub(crate) fn content(&self, section: &SectionHeader, limit: u64) -> Result<Vec<u8>, Error> {
        let bytes = self.source.read("section", section.sh_offset, section.sh_size, limit)?;
        if section.sh_flags & u64::from(SHF_COMPRESSED) == 0 {
            return Ok(bytes);
        }
        let part = "compressed section";
        let header = CompressionHeader::parse(&bytes, 0, self.context);
        let header = header.map_err(|_| Error::Damaged(part))?;
        Error::check_size(part, header.ch_size, limit)?;
        let packed = bytes.get(CompressionHeader::size(self.context)..).unwrap_or_default();
        let unpacked = match header.ch_type {
            ELFCOMPRESS_ZLIB => {
                let size = header.ch_size as usize;
                miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed, size).ok()
            }
            ELFCOMPRESS_ZSTD => zstd::Decoder::with_buffer(packed)
                .ok()
                .and_then(|decoder| read_capped(decoder, header.ch_size)),
            _ => None,
        };
        unpacked.ok_or(Error::Damaged(part))
    }

    /// The string table that a symbol table refers to.
    pub(crate) fn strings_of(&self, table: &SectionHeader) -> Result<Vec<u8>, Error> {
        let strings = self.sections.get(table.sh_link as usize);
        self.content(strings.ok_or(Error::Damaged("symbol table"))?, TABLE_LIMIT)
    }

    pub(crate) fn for_each_symbol(
        &self,
        table: &SectionHeader,
        mut visit: impl FnMut(Sym),
    ) -> Result<(), Error> {
        let size = Sym::size(self.context.container);
        self.for_each_batch("symbol table", table, size, |bytes| {
            let symbols = Sym::parse(bytes, 0, bytes.len() / size, self.context).ok()?;
            symbols.into_iter().for_each(&mut visit);
            Some(())
        })
    }

    pub(crate) fn for_each_relocation(
        &self,
        table: &SectionHeader,
        mut visit: impl FnMut(Reloc),
    ) -> Result<(), Error> {
        let has_addends = table.sh_type == SHT_RELA;
        let size = Reloc::size(has_addends, self.context);
        self.for_each_batch("relocation table", table, size, |bytes| {
            let batch = RelocSection::parse(bytes, 0, bytes.len(), has_addends, self.context);
            batch.ok()?.iter().for_each(&mut visit);
            Some(())
        })
    }

    fn for_each_batch(
        &self,
        part: &'static str,
        table: &SectionHeader,
        entry_size: usize,
        mut visit: impl FnMut(&[u8]) -> Option<()>,
    ) -> Result<(), Error> {
        Error::check_size(part, table.sh_size, TABLE_LIMIT)?;
        let whole = table.sh_size - table.sh_size % entry_size as u64;
        let batch = ENTRIES_PER_READ * entry_size as u64;
        for start in (0..whole).step_by(batch as usize) {
            let offset = table.sh_offset.saturating_add(start);
            let bytes = self.source.read(part, offset, batch.min(whole - start), batch)?;
            visit(&bytes).ok_or(Error::Damaged(part))?;
        }
        Ok(())
    }
}

/// The size in bytes of an address in an ELF file.
pub fn pointer_size(file: &File) -> Result<usize, Error> {
    Ok(Elf::open(file)?.context.size())
}

fn read_sections(
    source: Source,
    header: &Header,
    context: Ctx,
) -> Option<(Vec<SectionHeader>, Vec<u8>)> {
    let offset = Some(header.e_shoff).filter(|&offset| offset != 0)?;
    let read = |count: u64| {
        let size = count.checked_mul(SectionHeader::size(context) as u64)?;
        let bytes = source.read("section table", offset, size, HEADERS_LIMIT).ok()?;
        SectionHeader::parse_from(&bytes, 0, count as usize, context).ok()
    };
    // Numbers too large for the file header are kept in the first section header.
    let sections = match header.e_shnum {
        0 => read(read(1)?.first()?.sh_size)?,
        count => read(count.into())?,
    };
    let names = match u32::from(header.e_shstrndx) {
        SHN_XINDEX => sections.first()?.sh_link,
        index => index,
    };
    let names = sections.get(names as usize)?;
    let names = source.read("section names", names.sh_offset, names.sh_size, HEADERS_LIMIT).ok()?;
    Some((sections, names))
}

/// All that a decompressor yields, unless that is more than `limit` bytes.
pub(crate) fn read_capped(decompressor: impl Read, limit: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    decompressor.take(limit + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= limit).then_some(bytes)
}
