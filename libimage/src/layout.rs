//! Where a file has its code. A build ID does not say: `patchelf` moves code and keeps the ID, and a
//! build may be given any ID.

use std::fs::File;

use goblin::elf::ProgramHeader;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::address::Segment;
use crate::cursor::Cursor;
use crate::elf::Elf;
use crate::{Error, FileOffset, Segments};

/// In a qualified ID, it stands between the build ID and the digest of the layout.
const MARK: [u8; 4] = *b"+lay";
/// The digest covers so many pieces of `.text`, which are all of a small one.
const PIECES: u64 = 32;
const PIECE_BYTES: u64 = 4096;

/// What copies of one binary have in common, stripped or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The executable segments, with the digest of the code.
    code: Segments,
    is_rearranged: bool,
}

impl Layout {
    /// That of an ELF file.
    pub fn of(file: &File) -> Result<Self, Error> {
        let elf = Elf::open(file)?;
        let code = elf.loaded().filter(|header| header.is_executable()).map(Segment::of);
        // No linker begins a file so. `patchelf` does, when it makes room before a program's code.
        let is_rearranged = elf
            .loaded()
            .next()
            .is_some_and(|first| first.p_offset == 0 && first.is_write() && !first.is_executable());
        Ok(Self { code: Segments::new(code).with_digest(code_digest(&elf)), is_rearranged })
    }

    /// Whether the file was plainly changed after it was linked, in a way that moved its code.
    pub fn is_rearranged(&self) -> bool {
        self.is_rearranged
    }

    /// Its executable segments.
    pub fn code(&self) -> &Segments {
        &self.code
    }

    /// Whether its offsets mean what they do in a file with those segments, as far as they tell.
    pub fn fits(&self, other: &Segments) -> bool {
        let is_there = |segment| other.filled().any(|theirs| theirs == segment);
        (other.filled().next().is_none() || self.code.filled().all(is_there))
            && agree(self.code.digest(), other.digest())
    }

    /// Whether a loader would map some of its code from `offset`.
    pub fn is_mapped_from(&self, offset: FileOffset, page_size: u64) -> bool {
        let distance = |segment: &Segment| segment.offset.checked_sub(offset.0);
        self.code.filled().filter_map(distance).any(|distance| distance < page_size)
    }

    /// An ID for this layout of a build whose own ID stands for another.
    pub fn qualify(&self, build_id: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.code.encode(&mut bytes);
        [build_id, &MARK, &xxh3_64(&bytes).to_be_bytes()].concat()
    }

    /// The build ID in an ID that may be [qualified](Self::qualify).
    pub fn unqualified(id: &[u8]) -> &[u8] {
        let marked = id.split_last_chunk::<8>().and_then(|(rest, _)| rest.strip_suffix(&MARK));
        marked.unwrap_or(id)
    }

    /// The bytes to send.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![self.is_rearranged.into()];
        self.code.encode(&mut bytes);
        bytes
    }

    /// Reads what [`encode`](Self::encode) gave.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&flag, rest) = bytes.split_first()?;
        Some(Self { code: Segments::decode(&mut Cursor(rest))?, is_rearranged: flag != 0 })
    }
}

impl Segment {
    pub(crate) fn of(header: &ProgramHeader) -> Self {
        Self { offset: header.p_offset, address: header.p_vaddr, size: header.p_filesz }
    }
}

fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}

/// A hash of `.text`, which neither stripping nor moving changes.
pub(crate) fn code_digest(elf: &Elf) -> Option<u64> {
    let (text, mut digest) = (elf.section(".text")?, Xxh3::new());
    let step = text.sh_size.div_ceil(PIECES).max(PIECE_BYTES);
    for start in (0..text.sh_size).step_by(step as usize) {
        let (offset, size) =
            (text.sh_offset.checked_add(start)?, PIECE_BYTES.min(text.sh_size - start));
        digest.update(&elf.source.read("code", offset, size, PIECE_BYTES).ok()?);
    }
    Some(digest.digest())
}

/// Whether `debug` has its code at the link-time addresses of `binary`.
pub(crate) fn is_linked_like(debug: &Elf, binary: &Elf) -> bool {
    let text = |elf: &Elf| elf.sections_named(".text").next().map(|it| (it.sh_addr, it.sh_size));
    match text(binary) {
        Some(theirs) => {
            agree(text(debug), Some(theirs))
                && code_digest(debug).is_none_or(|own| agree(Some(own), code_digest(binary)))
        }
        None => is_linked_within(debug, &binary.segments()),
    }
}

/// The same for a binary of which only the segments are known. One end of a segment may have moved.
pub(crate) fn is_linked_within(debug: &Elf, segments: &Segments) -> bool {
    let Some(text) = debug.sections_named(".text").next() else { return true };
    let ends = |start: u64, size| (start, start.saturating_add(size));
    let (start, end) = ends(text.sh_addr, text.sh_size);
    let holds_text = |&(from, to): &(u64, u64)| from <= start && end <= to;
    let own = debug.loaded().map(|header| ends(header.p_vaddr, header.p_memsz)).find(holds_text);
    let mut theirs =
        segments.filled().map(|segment| ends(segment.address, segment.size)).peekable();
    let is_unknown = theirs.peek().is_none();
    let shares_an_end = |(from, to)| own.is_none_or(|own| own.0 == from || own.1 == to);
    (is_unknown || theirs.find(holds_text).is_some_and(shares_an_end))
        && agree(code_digest(debug), segments.digest())
}
