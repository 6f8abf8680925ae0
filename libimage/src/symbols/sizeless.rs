//! Functions whose symbols have no size, as hand-written assembly often leaves them.
//!
//! Such a function ends at the next symbol. That holds only while the file has its local symbols:
//! without them, it would be given the code of the static functions that follow it.

use std::ops::Range;

use goblin::elf::section_header::SHF_EXECINSTR;
use goblin::elf::sym::{STB_LOCAL, STT_FILE, STT_NOTYPE, STT_SECTION, STV_DEFAULT};
use goblin::elf::{SectionHeader, Sym};

use super::from_elf::{Definition, function_binding};
use super::{Binding, Stripping};
use crate::LinkAddress;
use crate::elf::{Elf, TABLE_LIMIT};

/// Static functions of GCC's and of LLVM's start-up files. They show that local symbols are there
/// once `strip -g` has taken the names of the sources.
const START_UP_LOCALS: [&[u8]; 2] = [b"frame_dummy", b"__do_init"];

/// Takes in the entries of `.symtab`, in their order.
#[derive(Default)]
pub(super) struct Sizeless {
    has_table: bool,
    has_locals: bool,
    /// Whether it has local symbols without a type, under no source.
    has_bare_labels: bool,
    /// mold makes all that a program does not export local, so such labels then prove nothing.
    has_demoted_globals: bool,
    /// Whether the last source file had a name.
    source_is_named: Option<bool>,
    /// Of every symbol in code but the labels.
    extents: Vec<Range<u64>>,
    candidates: Vec<Candidate>,
    names: Vec<u8>,
}

struct Candidate {
    start: u64,
    section_end: u64,
    name: Range<usize>,
    binding: Binding,
    has_type: bool,
}

impl Sizeless {
    pub(super) fn note(&mut self, elf: &Elf, symbol: &Sym, name: &[u8]) {
        self.has_table = true;
        if symbol.st_type() == STT_FILE {
            self.source_is_named = Some(!name.is_empty());
        }
        self.has_demoted_globals |= name == b"_etext" && symbol.st_bind() == STB_LOCAL;
        let is_code = |section: &&SectionHeader| section.sh_flags & u64::from(SHF_EXECINSTR) != 0;
        let Some(section) = elf.sections.get(symbol.st_shndx).filter(is_code) else { return };
        let (is_local, has_type) = (symbol.st_bind() == STB_LOCAL, symbol.st_type() != STT_NOTYPE);
        // Arm's mapping symbols, such as `$x`, outlast `strip -x`.
        if symbol.st_type() == STT_SECTION || is_local && !has_type && name.starts_with(b"$") {
            return;
        }
        // Linkers make hidden symbols local, and keep those even under `-x`. GNU ld files them
        // under a source without a name, or under none.
        let was_local = is_local && symbol.st_visibility() == STV_DEFAULT;
        self.has_locals |= was_local && self.source_is_named == Some(true);
        self.has_locals |= is_local && START_UP_LOCALS.contains(&name);
        self.has_bare_labels |= was_local && self.source_is_named.is_none() && !has_type;
        // The labels within a function: nasm's `f.again` and `..@1.again`, and `.L1`.
        if is_local && !has_type && symbol.st_size == 0 && name.contains(&b'.') {
            return;
        }
        let start = symbol.st_value;
        self.extents.push(start..start.saturating_add(symbol.st_size));
        if symbol.st_size == 0
            && start >= section.sh_addr
            && self.names.len() as u64 <= TABLE_LIMIT
            && let Some(binding) = function_binding(elf, symbol)
        {
            let section_end = section.sh_addr.saturating_add(section.sh_size);
            let name_start = self.names.len();
            self.names.extend_from_slice(name);
            let name = name_start..self.names.len();
            self.candidates.push(Candidate { start, section_end, name, binding, has_type });
        }
    }

    pub(super) fn stripping(&self) -> Stripping {
        let has_locals = self.has_locals || self.has_bare_labels && !self.has_demoted_globals;
        match (self.has_table, has_locals) {
            (false, _) => Stripping::All,
            (true, false) => Stripping::Locals,
            (true, true) => Stripping::None,
        }
    }

    /// Visits each function with the size that it can have. `unwound` are the ascending bounds from
    /// the unwind table, which also show the functions of an object that was stripped by itself.
    pub(super) fn finish(mut self, unwound: &[Range<u64>], visit: &mut dyn FnMut(Definition)) {
        if self.stripping() != Stripping::None || self.candidates.is_empty() {
            return;
        }
        self.extents.sort_unstable_by_key(|extent| extent.start);
        self.candidates.sort_by_key(|candidate| (candidate.start, !candidate.has_type));
        let (mut extents, mut named_until) = (self.extents.iter().peekable(), 0);
        for aliases in self.candidates.chunk_by(|a, b| a.start == b.start) {
            let Candidate { start, section_end, has_type, .. } = aliases[0];
            while let Some(extent) = extents.next_if(|extent| extent.start <= start) {
                named_until = named_until.max(extent.end);
            }
            let next = extents.peek().map_or(u64::MAX, |extent| extent.start);
            let end = match unwound.get(unwound.partition_point(|bounds| bounds.start < start)) {
                Some(own) if own.start == start => own.end.min(next),
                Some(other) => other.start.min(next),
                None => next,
            };
            // A label within a function that has a size takes nothing from it.
            if start < named_until {
                continue;
            }
            let size = end.min(section_end).saturating_sub(start);
            // One without a type may be a mere mark, such as the start of a section.
            for alias in aliases.iter().filter(|alias| alias.has_type == has_type) {
                let (address, name) = (LinkAddress(start), &self.names[alias.name.clone()]);
                visit(Definition { address, size, name, binding: alias.binding });
            }
        }
    }
}
