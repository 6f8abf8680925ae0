//! The tables that the dynamic linker reads. It finds them by the program headers, so they are
//! there even in a file without section headers.

use goblin::elf::Sym;
use goblin::elf::dynamic::{
    DT_GNU_HASH, DT_HASH, DT_JMPREL, DT_PLTGOT, DT_PLTREL, DT_PLTRELSZ, DT_REL, DT_RELA, DT_RELASZ,
    DT_RELSZ, DT_STRSZ, DT_STRTAB, DT_SYMTAB,
};
use goblin::elf::program_header::PT_DYNAMIC;
use goblin::elf::section_header::{SHT_DYNSYM, SHT_REL, SHT_RELA, SHT_STRTAB, SectionHeader};

use crate::LinkAddress;
use crate::cursor::Cursor;
use crate::elf::{Elf, TABLE_LIMIT};

const DYNAMIC_LIMIT: u64 = 1 << 20;
/// How much of a hash table's last chain is read. A real one has a handful of entries.
const CHAIN_LIMIT: u64 = 64 << 10;

/// The dynamic segment. Its tables come as the section headers that would describe them.
pub(crate) struct Dynamic<'a> {
    elf: &'a Elf<'a>,
    entries: Vec<(u64, u64)>,
}

impl<'a> Dynamic<'a> {
    pub(crate) fn read(elf: &'a Elf) -> Option<Self> {
        let segment = elf.program_headers.iter().find(|header| header.p_type == PT_DYNAMIC)?;
        let (offset, size) = (segment.p_offset, segment.p_filesz);
        let bytes = elf.source.read("dynamic segment", offset, size, DYNAMIC_LIMIT).ok()?;
        let mut cursor = Cursor(&bytes);
        let mut word =
            || if elf.context.is_big() { cursor.u64() } else { cursor.u32().map(u64::from) };
        let entries = std::iter::from_fn(|| Some((word().filter(|&tag| tag != 0)?, word()?)));
        Some(Self { elf, entries: entries.collect() })
    }

    fn value(&self, wanted: u64) -> Option<u64> {
        self.entries.iter().find_map(|&(tag, value)| (tag == wanted).then_some(value))
    }

    fn offset(&self, tag: u64) -> Option<u64> {
        Some(self.elf.segments().file_offset(LinkAddress(self.value(tag)?))?.0)
    }

    fn table(&self, kind: u32, start: u64, size: u64) -> Option<SectionHeader> {
        let sh_offset = self.offset(start)?;
        Some(SectionHeader { sh_type: kind, sh_offset, sh_size: size, ..SectionHeader::default() })
    }

    pub(crate) fn relocations(&self) -> impl Iterator<Item = SectionHeader> {
        let tables = [(SHT_RELA, DT_RELA, DT_RELASZ), (SHT_REL, DT_REL, DT_RELSZ)];
        tables
            .into_iter()
            .filter_map(|(kind, start, size)| self.table(kind, start, self.value(size)?))
    }

    /// Those of the GOT slots that only PLT stubs jump through.
    pub(crate) fn stub_relocations(&self) -> Option<SectionHeader> {
        let kind = if self.value(DT_PLTREL)? == DT_RELA { SHT_RELA } else { SHT_REL };
        self.table(kind, DT_JMPREL, self.value(DT_PLTRELSZ)?)
    }

    pub(crate) fn got(&self) -> Option<u64> {
        self.value(DT_PLTGOT)
    }

    pub(crate) fn strings(&self) -> Option<SectionHeader> {
        self.table(SHT_STRTAB, DT_STRTAB, self.value(DT_STRSZ)?)
    }

    pub(crate) fn symbols(&self) -> Option<SectionHeader> {
        let size = self.symbol_count()?.checked_mul(Sym::size(self.elf.context.container) as u64)?;
        self.table(SHT_DYNSYM, DT_SYMTAB, size)
    }

    /// No entry gives it, but the hash tables imply it.
    fn symbol_count(&self) -> Option<u64> {
        if let Some(table) = self.offset(DT_HASH) {
            return self.words(table, 2)?.pop();
        }
        let table = self.offset(DT_GNU_HASH)?;
        let &[bucket_count, first_hashed, filter_size, _] = &self.words(table, 4)?[..] else {
            return None;
        };
        let buckets = table + 16 + filter_size * self.elf.context.size() as u64;
        let last_chain = self.words(buckets, bucket_count)?.into_iter().max()?;
        let Some(before) = last_chain.checked_sub(first_hashed) else { return Some(first_hashed) };
        let chain = buckets + (bucket_count + before) * 4;
        let room = self.elf.source.length().checked_sub(chain)?.min(CHAIN_LIMIT);
        let end = self.words(chain, room / 4)?.iter().position(|hash| hash & 1 == 1)?;
        Some(last_chain + end as u64 + 1)
    }

    fn words(&self, offset: u64, count: u64) -> Option<Vec<u64>> {
        let bytes = self.elf.source.read("hash table", offset, count * 4, TABLE_LIMIT).ok()?;
        let mut cursor = Cursor(&bytes);
        Some(std::iter::from_fn(|| cursor.u32().map(u64::from)).collect())
    }
}
