//! What the walker needs from a binary, as one byte string: `.eh_frame`, an index in the form of
//! `.eh_frame_hdr`, and the places that have no rules.
//!
//! The index is always built here, since static programs have none.

use std::fs::File;
use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use goblin::elf::program_header::PT_GNU_EH_FRAME;

use super::Architecture;
use crate::cursor::{Cursor, push_varint};
use crate::elf::Elf;
use crate::{Error, FileOffset, LinkAddress, Segments};

const EH_FRAME_LIMIT: u64 = 64 << 20;
const MAX_ADDRESS: u64 = u64::MAX - u32::MAX as u64;

/// The unwind information of one binary.
#[derive(Debug)]
pub struct UnwindSections {
    layout: Layout,
    index: Vec<u8>,
    eh_frame: Vec<u8>,
}

/// All addresses are link-time ones.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) machine: u64,
    pub(super) segments: Segments,
    /// The lowest loaded address.
    pub(super) base: u64,
    /// The address of `.eh_frame`, which the index is relative to as well.
    pub(super) eh_frame: u64,
    /// Where aarch64's vDSO returns from a signal; zero elsewhere.
    pub(super) sigreturn: u64,
    /// The PLT sections, for which only some linkers write rules.
    pub(super) stubs: [Range<u64>; 3],
}

impl UnwindSections {
    /// Fails for a binary that has no table, or is not for x86_64 or aarch64.
    pub fn from_elf(file: &File) -> Result<Self, Error> {
        let elf = Elf::open(file)?;
        let machine = elf.header.e_machine.into();
        let architecture = Architecture::from_elf_machine(machine).filter(|_| elf.context.is_big());
        let architecture = architecture.ok_or(Error::WrongKind("for x86_64 or aarch64"))?;
        let sigreturn = (architecture == Architecture::Aarch64).then(|| sigreturn(&elf)).flatten();
        let (address, eh_frame) = match (read_eh_frame(&elf), sigreturn) {
            (Err(Error::Lacks(_)), Some(_)) => (0, Vec::new()),
            (found, _) => found?,
        };
        if address > MAX_ADDRESS {
            return Err(Error::Damaged("unwind table"));
        }
        let stubs = [".plt", ".plt.sec", ".plt.got"].map(|name| {
            elf.section(name).map_or(0..0, |plt| plt.sh_addr..plt.sh_addr.wrapping_add(plt.sh_size))
        });
        let layout = Layout {
            machine,
            segments: elf.segments(),
            base: elf.loaded().map(|segment| segment.p_vaddr).min().unwrap_or(0),
            eh_frame: address,
            sigreturn: sigreturn.map_or(0, |address| address.0),
            stubs,
        };
        Ok(Self { layout, index: build_index(address, &eh_frame), eh_frame })
    }

    /// The bytes that [`UnwindTable::decode`](super::UnwindTable::decode) takes.
    pub fn encode(self) -> Vec<u8> {
        let Self { layout, mut index, eh_frame: mut bytes } = self;
        let mut front = Vec::new();
        layout.segments.encode(&mut front);
        let fields = [layout.machine, layout.base, layout.eh_frame, layout.sigreturn];
        let stubs = layout.stubs.iter().flat_map(|range| [range.start, range.end]);
        for number in fields.into_iter().chain(stubs).chain([index.len() as u64]) {
            push_varint(&mut front, number);
        }
        front.append(&mut index);
        // In place, so that the largest part is not held twice.
        bytes.reserve_exact(front.len());
        bytes.splice(..0, front);
        bytes
    }
}

impl Layout {
    /// The layout, and where the index is. `.eh_frame` follows it, to the end.
    pub(super) fn decode(bytes: &[u8]) -> Option<(Self, Range<usize>)> {
        let mut cursor = Cursor(bytes);
        let segments = Segments::decode(&mut cursor)?;
        let mut next = || cursor.varint();
        let (machine, base, eh_frame, sigreturn) = (next()?, next()?, next()?, next()?);
        let stubs = [next()?..next()?, next()?..next()?, next()?..next()?];
        let index_size = next()?;
        let start = bytes.len() - cursor.0.len();
        let index = start..start + cursor.take(index_size)?.len();
        is_sound_index(eh_frame, &bytes[index.clone()])
            .then_some((Self { machine, segments, base, eh_frame, sigreturn, stubs }, index))
    }
}

fn read_eh_frame(elf: &Elf) -> Result<(u64, Vec<u8>), Error> {
    if let Some(section) = elf.section(".eh_frame") {
        return Ok((section.sh_addr, elf.content(section, EH_FRAME_LIMIT)?));
    }
    // Without section headers, the table runs from where the loader is told to its segment's end.
    let locate = || {
        let header = elf.program_headers.iter().find(|header| header.p_type == PT_GNU_EH_FRAME)?;
        let start = elf.source.read("unwind index", header.p_offset, 12, 12).ok()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.p_vaddr);
        let parsed = EhFrameHdr::new(&start, LittleEndian).parse(&bases, 8).ok()?;
        let address = parsed.eh_frame_ptr().direct().ok()?;
        elf.loaded().find_map(|segment| {
            let within =
                address.checked_sub(segment.p_vaddr).filter(|&at| at < segment.p_filesz)?;
            Some((address, segment.p_offset.checked_add(within)?, segment.p_filesz - within))
        })
    };
    let (address, offset, size) = locate().ok_or(Error::Lacks("unwind table"))?;
    Ok((address, elf.source.read("unwind table", offset, size, EH_FRAME_LIMIT)?))
}

/// Lists the functions up to the table's end or its first damaged entry.
fn build_index(address: u64, eh_frame: &[u8]) -> Vec<u8> {
    let bases = BaseAddresses::default().set_eh_frame(address);
    let mut section = EhFrame::new(eh_frame, LittleEndian);
    section.set_address_size(8);
    let mut functions = Vec::new();
    let mut entries = section.entries(&bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
            && let Ok(start) =
                i32::try_from(function.initial_address().wrapping_sub(address) as i64)
            && function.len() > 0
        {
            functions.push((start, function.offset() as i32));
        }
    }
    functions.sort_unstable();

    let mut index = index_header(address, functions.len());
    for (start, entry) in functions {
        index.extend(start.to_le_bytes());
        index.extend(entry.to_le_bytes());
    }
    index
}

/// Version 1; an 8-byte address; a 4-byte count; then come pairs of 4-byte relative addresses.
fn index_header(address: u64, count: usize) -> Vec<u8> {
    [&[1, 0x04, 0x03, 0x3b][..], &address.to_le_bytes(), &(count as u32).to_le_bytes()].concat()
}

/// gimli takes it on trust that an index points into its table, so the daemon makes sure.
fn is_sound_index(address: u64, index: &[u8]) -> bool {
    index.split_at_checked(16).is_some_and(|(header, pairs)| {
        address <= MAX_ADDRESS
            && header == index_header(address, pairs.len() / 8)
            && pairs.chunks_exact(8).all(|pair| pair[7] < 0x80)
    })
}

/// Finds `mov x8, #139; svc #0` in a file as small as the vDSO, which has no rules for it.
fn sigreturn(elf: &Elf) -> Option<LinkAddress> {
    const CODE: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
    let bytes = elf.source.read("content", 0, elf.source.length(), 128 << 10).ok()?;
    let offset = bytes.windows(CODE.len()).position(|window| window == CODE)?;
    elf.segments().link_address(FileOffset(offset as u64))
}

/// The link-time addresses of each function in `.eh_frame`, in no order. Stripping leaves these.
pub(crate) fn function_bounds(elf: &Elf) -> Vec<Range<u64>> {
    let Ok((address, eh_frame)) = read_eh_frame(elf) else { return Vec::new() };
    let bases = BaseAddresses::default().set_eh_frame(address);
    let mut section = EhFrame::new(&eh_frame, LittleEndian);
    section.set_address_size(elf.context.size() as u8);
    let (mut bounds, mut entries) = (Vec::new(), section.entries(&bases));
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
        {
            bounds.push(function.initial_address()..function.end_address());
        }
    }
    bounds
}
