//! DWARF's call frame information: finding its sections, and listing their entries.

use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CieOrFde, DW_CFA_nop, DW_EH_PE_pcrel, DW_EH_PE_sdata4,
    DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, UnwindSection,
};
use goblin::elf::program_header::PT_GNU_EH_FRAME;

use crate::Error;
use crate::cursor::Cursor;
use crate::elf::Elf;

pub(super) const SECTION_LIMIT: u64 = 64 << 20;

pub(super) type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The two spellings of the same rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    EhFrame,
    DebugFrame,
}

/// The rules of one function.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) addresses: Range<u64>,
    /// Where it is in its section.
    pub(super) offset: u32,
    /// It claims that the function never touches the stack.
    pub(super) is_empty: bool,
}

/// A section of rules.
#[derive(Debug)]
pub(super) struct Section {
    pub(super) dialect: Dialect,
    /// Where it was linked.
    pub(super) address: u64,
    pub(super) bytes: Vec<u8>,
    /// By address, up to its end or its first damaged entry.
    pub(super) entries: Vec<Entry>,
}

impl Section {
    pub(super) fn new(dialect: Dialect, address: u64, bytes: Vec<u8>, address_size: u8) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut entries = match dialect {
            Dialect::EhFrame => {
                let mut section = EhFrame::new(&bytes, LittleEndian);
                section.set_address_size(address_size);
                let usual =
                    (address_size == 8).then(|| list_usual(&section, &bases, address, &bytes));
                usual.flatten().unwrap_or_else(|| list(&section, &bases))
            }
            Dialect::DebugFrame => {
                let mut section = DebugFrame::new(&bytes, LittleEndian);
                section.set_address_size(address_size);
                list(&section, &bases)
            }
        };
        entries.retain(|entry| !entry.addresses.is_empty());
        // They come in a few long runs, which this sort merges.
        entries.sort_by_key(|entry| entry.addresses.start);
        Self { dialect, address, bytes, entries }
    }

    pub(super) fn eh_frame(elf: &Elf) -> Result<Option<Self>, Error> {
        let (address, bytes) = match (elf.section(".eh_frame"), eh_frame_in_segment(elf)) {
            (Some(section), _) => (section.sh_addr, elf.content(section, SECTION_LIMIT)?),
            (None, Some((address, offset, size))) => {
                (address, elf.source.read("unwind table", offset, size, SECTION_LIMIT)?)
            }
            (None, None) => return Ok(None),
        };
        Ok(Some(Self::new(Dialect::EhFrame, address, bytes, elf.context.size() as u8)))
    }

    pub(super) fn debug_frame(elf: &Elf) -> Option<Self> {
        let bytes = elf.content(elf.section(".debug_frame")?, SECTION_LIMIT).ok()?;
        Some(Self::new(Dialect::DebugFrame, 0, bytes, elf.context.size() as u8))
    }
}

fn list<'a, S: UnwindSection<Bytes<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<Entry> {
    let (mut listed, mut entries) = (Vec::new(), section.entries(bases));
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(S::cie_from_offset)
        {
            let addresses = function.initial_address()..function.end_address();
            let first = function.instructions(section, bases).next();
            let is_empty = matches!(first, Ok(None | Some(CallFrameInstruction::Nop)));
            listed.push(Entry { addresses, offset: function.offset() as u32, is_empty });
        }
    }
    listed
}

/// The same much faster, for a table whose addresses all have the form that compilers
/// give them: four bytes, counted from where they stand.
fn list_usual(
    section: &EhFrame<Bytes>,
    bases: &BaseAddresses,
    address: u64,
    bytes: &[u8],
) -> Option<Vec<Entry>> {
    let (mut listed, mut cursor, mut usual_commons) = (Vec::new(), Cursor(bytes), Vec::new());
    loop {
        let offset = bytes.len() - cursor.0.len();
        let Some(length @ 1..) = cursor.u32() else { return Some(listed) };
        let mut entry = Cursor(cursor.take(length.into())?);
        let back_to_common @ 1.. = entry.u32()? else { continue };
        let common = (offset + 4).checked_sub(back_to_common as usize)?;
        if !usual_commons.iter().rev().take(4).any(|&known| known == common) {
            let encoding =
                section.cie_from_offset(bases, common.into()).ok()?.fde_address_encoding()?;
            (encoding == DW_EH_PE_pcrel | DW_EH_PE_sdata4).then(|| usual_commons.push(common))?;
        }
        let here = address.wrapping_add(offset as u64 + 8);
        let start = here.wrapping_add_signed(entry.u32()?.cast_signed().into());
        let addresses = start..start.checked_add(entry.u32()?.into())?;
        let augmentation = entry.varint()?;
        entry.take(augmentation)?;
        let is_empty = entry.0.first().is_none_or(|&first| first == DW_CFA_nop.0);
        listed.push(Entry { addresses, offset: offset as u32, is_empty });
    }
}

/// Without section headers, the table runs from where the loader is told to its segment's end.
/// Gives its address, file offset and size.
fn eh_frame_in_segment(elf: &Elf) -> Option<(u64, u64, u64)> {
    let header = elf.program_headers.iter().find(|header| header.p_type == PT_GNU_EH_FRAME)?;
    let start = elf.source.read("unwind index", header.p_offset, 12, 12).ok()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.p_vaddr);
    let parsed = EhFrameHdr::new(&start, LittleEndian).parse(&bases, 8).ok()?;
    let address = parsed.eh_frame_ptr().direct().ok()?;
    elf.loaded().find_map(|segment| {
        let within = address.checked_sub(segment.p_vaddr).filter(|&at| at < segment.p_filesz)?;
        Some((address, segment.p_offset.checked_add(within)?, segment.p_filesz - within))
    })
}

/// The link-time addresses of each function in `.eh_frame`, in order. Stripping leaves these.
pub(crate) fn function_bounds(elf: &Elf) -> Vec<Range<u64>> {
    let entries = Section::eh_frame(elf).ok().flatten().into_iter().flat_map(|it| it.entries);
    entries.map(|entry| entry.addresses).collect()
}
