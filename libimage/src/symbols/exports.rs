//! The functions and variables by which a binary describes itself to debuggers.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;

use goblin::elf::section_header::SHT_DYNSYM;

use super::from_elf::for_each_entry;
use crate::elf::Elf;
use crate::{Error, LinkAddress};

/// No table of constants is larger.
const VALUE_LIMIT: u64 = 64 << 10;

/// Some of the symbols that a binary exports, which outlast stripping.
pub struct Exports<'a> {
    elf: Elf<'a>,
    symbols: HashMap<Vec<u8>, Range<u64>>,
}

impl<'a> Exports<'a> {
    /// Those that begin with one of `prefixes`. A 32-bit binary has none.
    pub fn read(file: &'a File, prefixes: &[&str]) -> Result<Self, Error> {
        let (elf, mut symbols) = (Elf::open(file)?, HashMap::new());
        for_each_entry(&elf, SHT_DYNSYM, |symbol, name| {
            let is_wanted = prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
            if is_wanted && symbol.st_shndx != 0 && elf.context.is_big() {
                let end = symbol.st_value.saturating_add(symbol.st_size);
                symbols.insert(name.to_vec(), symbol.st_value..end);
            }
        })?;
        Ok(Self { elf, symbols })
    }

    /// The link-time addresses of a symbol.
    pub fn range(&self, name: &str) -> Option<Range<u64>> {
        self.symbols.get(name.as_bytes()).cloned()
    }

    /// The first bytes of a variable, as the file initialises them. They are zeros past its end.
    pub fn bytes<const N: usize>(&self, name: &str) -> Option<[u8; N]> {
        let Range { start, end } = self.range(name)?;
        let mut value = [0; N];
        // A variable that begins as zeros may have no place in the file.
        if let Some(offset) = self.elf.segments().file_offset(LinkAddress(start)) {
            let size = (end - start).min(N as u64);
            let bytes = self.elf.source.read("variable", offset.0, size, VALUE_LIMIT).ok()?;
            value[..bytes.len()].copy_from_slice(&bytes);
        }
        Some(value)
    }

    /// For each executable segment, its range in the file and its first link-time address.
    pub fn code_segments(&self) -> Vec<(Range<u64>, u64)> {
        let code = self.elf.loaded().filter(|header| header.is_executable());
        let end = |offset: u64, size| offset.saturating_add(size);
        code.map(|it| (it.p_offset..end(it.p_offset, it.p_filesz), it.p_vaddr)).collect()
    }
}
