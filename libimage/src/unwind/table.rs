//! One binary's unwind rules, ready for walking.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Architecture;
use super::layout::{Layout, StoredSection};
use crate::{Error, FileOffset, Segments};

/// Each table gets 4 GiB of made-up addresses that no other table had before it. Cached rules are
/// keyed by those, so they are shared by all processes that run a binary, and never go stale.
const SPAN: u64 = 1 << 32;
static NEXT_KEYS: AtomicU64 = AtomicU64::new(SPAN);
const SIGNPOST_SPACING: usize = 32;

/// One binary's unwind rules.
pub struct UnwindTable {
    pub(super) layout: Layout,
    sections: Vec<StoredSection>,
    /// For each section, the first address of each stretch of its index. A search of the whole
    /// index would wait for memory at nearly every step.
    signposts: Vec<Vec<u32>>,
    bytes: Vec<u8>,
    first_key: u64,
}

/// A place in a binary that has a table.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) table: &'a UnwindTable,
    /// At link time.
    pub(super) address: u64,
    /// What its rule is cached under.
    pub(super) key: u64,
}

/// An entry that may cover an address.
pub(super) struct Candidate<'a> {
    pub(super) section: &'a StoredSection,
    /// Those of the section.
    pub(super) bytes: &'a [u8],
    start: u64,
    pub(super) offset: usize,
}

impl UnwindTable {
    /// Takes what [`UnwindSections::encode`](super::UnwindSections::encode) gave.
    pub fn decode(bytes: Vec<u8>) -> Result<Self, Error> {
        let (layout, sections) = Layout::decode(&bytes).ok_or(Error::Damaged("unwind table"))?;
        let first_key = NEXT_KEYS.fetch_add(SPAN, Ordering::Relaxed);
        let signposts = Vec::from_iter(sections.iter().map(|section| {
            let (index, _) = bytes[section.index.clone()].as_chunks();
            index.iter().step_by(SIGNPOST_SPACING).map(start_in).collect()
        }));
        Ok(Self { layout, sections, signposts, bytes, first_key })
    }

    /// A table for a binary whose rules are not to be had. A stack ends in its first frame there.
    pub fn without_rules() -> Self {
        let layout = Layout::new(Architecture::NATIVE, Segments::default(), 0);
        Self {
            layout,
            sections: Vec::new(),
            signposts: Vec::new(),
            bytes: Vec::new(),
            first_key: 0,
        }
    }

    /// The bytes that it occupies.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity()
    }

    #[inline]
    pub(super) fn place(&self, offset: FileOffset) -> Option<Place<'_>> {
        let address = self.layout.segments.link_address(offset)?.0;
        let relative = address.checked_sub(self.layout.base).filter(|&at| at < SPAN - 1)?;
        Some(Place { table: self, address, key: self.first_key + relative })
    }

    /// Whether no mark begins or ends within `addresses`, and no derived rule can overrule another.
    pub(super) fn is_uniform(&self, addresses: &Range<u64>) -> bool {
        let is_within = |address| addresses.start < address && address < addresses.end;
        let first_section = || self.candidates(addresses.end - 1).next();
        !self.layout.marks.iter().any(|(mark, _)| is_within(mark.start) || is_within(mark.end))
            && first_section().is_none_or(|entry| !is_within(entry.start))
    }

    /// Whether an entry begins at this link-time address.
    pub(super) fn has_entry_at(&self, address: u64) -> bool {
        self.candidates(address).any(|candidate| candidate.start == address)
    }

    /// Of each section, the last entry that begins at or before `address`.
    pub(super) fn candidates(&self, address: u64) -> impl Iterator<Item = Candidate<'_>> {
        let relative = address.wrapping_sub(self.layout.base);
        self.sections.iter().zip(&self.signposts).filter_map(move |(section, signposts)| {
            let stretch = signposts.partition_point(|&start| u64::from(start) <= relative);
            let (index, _) = self.bytes[section.index.clone()].as_chunks();
            let stretch = index.chunks(SIGNPOST_SPACING).nth(stretch.checked_sub(1)?)?;
            let before =
                stretch.iter().filter(|pair| u64::from(start_in(pair)) <= relative).count();
            let pair = &stretch[before.checked_sub(1)?];
            Some(Candidate {
                section,
                bytes: &self.bytes[section.bytes.clone()],
                start: self.layout.base.wrapping_add(start_in(pair).into()),
                offset: (u64::from_le_bytes(*pair) >> 32) as usize,
            })
        })
    }
}

fn start_in(pair: &[u8; 8]) -> u32 {
    u64::from_le_bytes(*pair) as u32
}
