//! Every source of function names that an ELF file may carry.

use std::collections::HashMap;
use std::fs::File;
use std::num::NonZeroUsize;
use std::ops::Range;

use goblin::elf::section_header::{SHF_EXECINSTR, SHN_LORESERVE, SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::{STB_LOCAL, STB_WEAK, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE};
use goblin::elf::{SectionHeader, Sym};
use xz4rust::{XzDecoder, XzReader};

use super::sizeless::Sizeless;
use super::{Binding, Builder, Overlap, Stripping, SymbolTable, plt};
use crate::demangle::{demangle, qualified_name};
use crate::dynamic::Dynamic;
use crate::elf::{Elf, Source, TABLE_LIMIT, read_capped};
use crate::go::GoTable;
use crate::unwind::function_bounds;
use crate::{Error, FileOffset, LinkAddress, Segments};

const MINI_DEBUG_INFO_LIMIT: u64 = 64 << 20;

/// A function as the file describes it.
pub(crate) struct Definition<'a> {
    pub(crate) address: LinkAddress,
    pub(crate) size: u64,
    pub(crate) name: &'a [u8],
    pub(crate) binding: Binding,
}

impl SymbolTable {
    /// Gathers `.symtab`, `.dynsym`, MiniDebugInfo, Go's function table and the PLT stubs, and the
    /// bounds of the functions that those leave unnamed.
    pub fn from_elf(file: &File) -> Result<Self, Error> {
        let elf = Elf::open(file)?;
        gather(&[&elf], &elf.segments_to_save())
    }

    /// The symbols of a separate debug file. Its own offsets mean nothing, so they are placed by
    /// the `segments` of the binary that it describes.
    pub fn from_debug_file(file: &File, segments: &Segments) -> Result<Self, Error> {
        gather(&[&Elf::open(file)?], segments)
    }

    /// One table of all that a binary and its separate debug file know.
    pub fn from_elf_and_debug_file(binary: &File, debug: &File) -> Result<Self, Error> {
        let binary = Elf::open(binary)?;
        gather(&[&binary, &Elf::open(debug)?], &binary.segments_to_save())
    }
}

/// The first of the `files` gives the stubs and the unwind table.
fn gather(files: &[&Elf], segments: &Segments) -> Result<SymbolTable, Error> {
    let mut builder = Builder::default();
    // Many symbols may share one long string, so the sum is not bounded by the file's size.
    let mut add = |function: Definition| {
        if let Some(start) = segments.file_offset(function.address)
            && builder.name_bytes() <= TABLE_LIMIT
        {
            builder.add(start.0, function.size, function.name, function.binding);
        }
    };
    let (mut resolvers, mut stripping) = (HashMap::new(), Stripping::All);
    let unwound = unwound_functions(files[0]);
    for elf in files {
        let mut sizeless = Sizeless::default();
        let note = &mut |symbol: &Sym, name: &[u8]| sizeless.note(elf, symbol, name);
        for_each_function_noting(elf, note, &mut |function| {
            if function.binding == Binding::Resolver {
                let known: &mut Vec<u8> = resolvers.entry(function.address).or_default();
                let rank = |name| Binding::Exported.preference(name);
                if known.is_empty() || rank(function.name) < rank(known) {
                    *known = function.name.to_vec();
                }
            }
            add(function);
        })?;
        stripping = stripping.min(sizeless.stripping());
        sizeless.finish(&unwound, &mut add);
    }
    // Damage to the stubs' relocations need not cost the functions their names.
    let _ = plt::for_each_stub(files[0], &resolvers, &mut add);
    Error::check_size("symbol table", builder.name_bytes(), TABLE_LIMIT)?;
    let in_file = unwound.into_iter().filter_map(|function| {
        let start = segments.file_offset(LinkAddress(function.start))?.0;
        Some(start..start.checked_add(function.end - function.start)?)
    });
    builder.set_bounds(stripping, in_file.collect());
    Ok(builder.finish(segments, Overlap::Innermost))
}

/// The link-time bounds of the functions in the unwind table, in order.
fn unwound_functions(elf: &Elf) -> Vec<Range<u64>> {
    // A debug file has the binary's program headers, but not what they point at.
    if !elf.sections.is_empty() && elf.section(".eh_frame").is_none() {
        return Vec::new();
    }
    let mut functions = function_bounds(elf);
    // Some linkers leave the entry of a function that they have dropped, at address 0.
    functions.retain(|function| function.start != 0);
    functions
}

/// Where the functions called `name` start: any alias counts, as does a C++ or Rust name with or
/// without its parameters. An ifunc's resolver does not, since calls never pass through it.
pub fn find_function(file: &File, name: &str) -> Result<Vec<FileOffset>, Error> {
    let elf = Elf::open(file)?;
    let segments = elf.segments();
    let mut starts = Vec::new();
    // A mangled name spells out its identifiers, which spares demangling all the others.
    let path = name.split(['(', '<']).next().unwrap_or(name);
    let identifier = path.rsplit([':', '~']).next().unwrap_or(path);
    for_each_function(&elf, &mut |function| {
        let symbol = String::from_utf8_lossy(function.name);
        let named = symbol == name
            || symbol.contains(identifier)
                && (demangle(&symbol) == name || qualified_name(&symbol).as_deref() == Some(name));
        // A `.cold` part demangles to its function's name, but is no entry point.
        let is_entry = symbol == name || !symbol.contains(".cold");
        if named && is_entry && function.binding != Binding::Resolver {
            starts.extend(segments.file_offset(function.address));
        }
    })?;
    starts.sort_unstable();
    starts.dedup();
    Ok(starts)
}

/// A hash of the functions in `.symtab`; `None` for a stripped file. GNU ld leaves that table out
/// of the build ID, so builds that differ only in their functions' names share one.
pub fn names_digest(file: &File) -> Option<u64> {
    let mut digest = None;
    let mut add = |function: Definition| {
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed(function.name, function.address.0);
        digest = Some(hash.wrapping_add(digest.unwrap_or(0)));
    };
    visit_table(&Elf::open(file).ok()?, SHT_SYMTAB, &mut add).ok()?;
    digest
}

/// The link-time address of the symbol in code that has exactly this name.
pub fn symbol_address(file: &File, name: &str) -> Result<Option<LinkAddress>, Error> {
    let mut address = None;
    for_each_function(&Elf::open(file)?, &mut |function| {
        if function.name == name.as_bytes() {
            address = Some(function.address);
        }
    })?;
    Ok(address)
}

fn for_each_function(elf: &Elf, visit: &mut dyn FnMut(Definition)) -> Result<(), Error> {
    for_each_function_noting(elf, &mut |_, _| {}, visit)
}

/// `note` is shown every entry of `.symtab`, with its name.
fn for_each_function_noting(
    elf: &Elf,
    note: &mut dyn FnMut(&Sym, &[u8]),
    visit: &mut dyn FnMut(Definition),
) -> Result<(), Error> {
    visit_table(elf, SHT_DYNSYM, visit)?;
    // `strip -x` leaves a table, but none of Go's functions in it.
    let mut names_go = false;
    for_each_entry(elf, SHT_SYMTAB, |symbol, name| {
        names_go |= name == b"runtime.main";
        note(symbol, name);
        definition(elf, symbol, name).into_iter().for_each(&mut *visit);
    })?;
    if elf.section_of_type(SHT_SYMTAB).is_none()
        && let Some(bytes) = mini_debug_info(elf)
        && let Ok(inner) = Elf::parse(Source::Memory(&bytes))
    {
        visit_table(&inner, SHT_SYMTAB, visit)?;
    }
    if !names_go && let Some(table) = GoTable::find(elf) {
        for (range, name) in table.functions() {
            let (address, size) = (LinkAddress(range.start), range.end.saturating_sub(range.start));
            visit(Definition { address, size, name, binding: Binding::Exported });
        }
    }
    Ok(())
}

fn visit_table(elf: &Elf, kind: u32, visit: &mut dyn FnMut(Definition)) -> Result<(), Error> {
    for_each_entry(elf, kind, |symbol, name| {
        definition(elf, symbol, name).into_iter().for_each(&mut *visit);
    })
}

/// Visits all symbols of the table of this `kind`, with their names.
pub(super) fn for_each_entry(
    elf: &Elf,
    kind: u32,
    mut visit: impl FnMut(&Sym, &[u8]),
) -> Result<(), Error> {
    let (table, strings) = match elf.section_of_type(kind) {
        Some(table) => (table.clone(), elf.strings_of(table)?),
        None if kind == SHT_DYNSYM && elf.sections.is_empty() => {
            let tables = Dynamic::read(elf).and_then(|all| all.symbols().zip(all.strings()));
            let Some((table, strings)) = tables else { return Ok(()) };
            (table, elf.content(&strings, TABLE_LIMIT)?)
        }
        None => return Ok(()),
    };
    elf.for_each_symbol(&table, |symbol| {
        let rest = strings.get(symbol.st_name..).unwrap_or_default();
        // `.symtab` spells a versioned symbol `name@VERSION`.
        visit(&symbol, &rest[..memchr::memchr2(0, b'@', rest).unwrap_or(0)]);
    })
}

fn definition<'a>(elf: &Elf, symbol: &Sym, name: &'a [u8]) -> Option<Definition<'a>> {
    let (address, size) = (LinkAddress(symbol.st_value), symbol.st_size);
    Some(Definition { address, size, name, binding: function_binding(elf, symbol)? })
}

pub(super) fn function_binding(elf: &Elf, symbol: &Sym) -> Option<Binding> {
    let is_code = |section: &SectionHeader| section.sh_flags & u64::from(SHF_EXECINSTR) != 0;
    let in_code = match symbol.st_shndx {
        0 => return None,
        // Without section headers, only a symbol's type tells code from data.
        index if elf.sections.is_empty() && index < SHN_LORESERVE as usize => false,
        index => is_code(elf.sections.get(index)?),
    };
    match symbol.st_type() {
        STT_GNU_IFUNC => Some(Binding::Resolver),
        STT_NOTYPE if !in_code => None,
        STT_FUNC | STT_NOTYPE if symbol.st_bind() == STB_LOCAL => Some(Binding::Local),
        STT_FUNC | STT_NOTYPE if symbol.st_bind() == STB_WEAK => Some(Binding::Weak),
        STT_FUNC | STT_NOTYPE => Some(Binding::Exported),
        _ => None,
    }
}

/// The small xz-compressed ELF file with which some distributions keep their local symbols.
fn mini_debug_info(elf: &Elf) -> Option<Vec<u8>> {
    let packed = elf.content(elf.section(".gnu_debugdata")?, MINI_DEBUG_INFO_LIMIT).ok()?;
    let decoder = XzDecoder::in_heap_with_alloc_dict_size(4096, MINI_DEBUG_INFO_LIMIT as usize);
    let buffer = NonZeroUsize::new(16 << 10)?;
    let reader =
        XzReader::new_with_buffer_size_and_decoder(std::io::Cursor::new(packed), buffer, decoder);
    read_capped(reader, MINI_DEBUG_INFO_LIMIT)
}
