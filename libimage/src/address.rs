//! The two ways to name a place in a binary, and the segments that convert between them.

use crate::cursor::{Cursor, push_varint};

/// A position in a file. Samples are stored this way, since it needs no parsing to compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileOffset(pub u64);

/// An address as the linker assigned it: what symbols, DWARF and disassemblers use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LinkAddress(pub u64);

/// Real binaries have a handful; the limit keeps conversions quick on hostile ones.
const MAX_SEGMENTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub(crate) offset: u64,
    pub(crate) address: u64,
    pub(crate) size: u64,
}

/// Where a binary's parts are loaded. Empty for code that has no ELF file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Segments(Vec<Segment>);

impl Segments {
    pub(crate) fn new(segments: impl Iterator<Item = Segment>) -> Self {
        Self(segments.take(MAX_SEGMENTS).collect())
    }

    /// Adds a digest of the code, as a segment that holds nothing and that any reader passes over.
    pub(crate) fn with_digest(mut self, digest: Option<u64>) -> Self {
        let mark = digest.filter(|_| self.0.len() < MAX_SEGMENTS);
        self.0.extend(mark.map(|address| Segment { offset: u64::MAX, address, size: 0 }));
        self
    }

    pub(crate) fn digest(&self) -> Option<u64> {
        let mark = self.0.last().filter(|last| (last.offset, last.size) == (u64::MAX, 0));
        mark.map(|mark| mark.address)
    }

    /// Those that hold something.
    pub(crate) fn filled(&self) -> impl Iterator<Item = &Segment> {
        self.0.iter().filter(|segment| segment.size > 0)
    }

    /// The link-time address of `offset`, if a segment holds it.
    pub fn link_address(&self, offset: FileOffset) -> Option<LinkAddress> {
        self.0.iter().find_map(|segment| {
            let within = offset.0.checked_sub(segment.offset).filter(|&at| at < segment.size)?;
            segment.address.checked_add(within).map(LinkAddress)
        })
    }

    /// The file offset of `address`, if a segment holds it.
    pub fn file_offset(&self, address: LinkAddress) -> Option<FileOffset> {
        self.0.iter().find_map(|segment| {
            let within = address.0.checked_sub(segment.address).filter(|&at| at < segment.size)?;
            segment.offset.checked_add(within).map(FileOffset)
        })
    }

    pub(crate) fn encode(&self, bytes: &mut Vec<u8>) {
        push_varint(bytes, self.0.len() as u64);
        for segment in &self.0 {
            for field in [segment.offset, segment.address, segment.size] {
                push_varint(bytes, field);
            }
        }
    }

    pub(crate) fn decode(cursor: &mut Cursor) -> Option<Self> {
        let count = cursor.varint().filter(|&count| count <= MAX_SEGMENTS as u64)?;
        let segment = |_| {
            let (offset, address, size) = (cursor.varint()?, cursor.varint()?, cursor.varint()?);
            Some(Segment { offset, address, size })
        };
        (0..count).map(segment).collect::<Option<_>>().map(Self)
    }
}
