//! One binary's unwind rules, ready for walking.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Architecture;
use super::sections::Layout;
use crate::{Error, FileOffset};

/// Each table gets 4 GiB of made-up addresses that no other table had before it. Cached rules are
/// keyed by those, so they are shared by all processes that run a binary, and never go stale.
const SPAN: u64 = 1 << 32;
static NEXT_KEYS: AtomicU64 = AtomicU64::new(SPAN);

/// One binary's unwind rules.
pub struct UnwindTable {
    pub(super) architecture: Architecture,
    pub(super) layout: Layout,
    bytes: Vec<u8>,
    /// Where the index is in `bytes`. The rules follow it.
    index: Range<usize>,
    first_key: u64,
}

impl UnwindTable {
    /// Takes what [`UnwindSections::encode`](super::UnwindSections::encode) gave.
    pub fn decode(bytes: Vec<u8>) -> Result<Self, Error> {
        let damaged = || Error::Damaged("unwind table");
        let (layout, index) = Layout::decode(&bytes).ok_or_else(damaged)?;
        let architecture = Architecture::from_elf_machine(layout.machine).ok_or_else(damaged)?;
        let first_key = NEXT_KEYS.fetch_add(SPAN, Ordering::Relaxed);
        Ok(Self { architecture, layout, bytes, index, first_key })
    }

    pub(super) fn index(&self) -> &[u8] {
        &self.bytes[self.index.clone()]
    }

    pub(super) fn eh_frame(&self) -> &[u8] {
        &self.bytes[self.index.end..]
    }

    /// The bytes that it occupies.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity()
    }

    /// The link-time address of `offset`, and the key under which its rule is cached.
    #[inline]
    pub(super) fn place(&self, offset: FileOffset) -> Option<(u64, u64)> {
        let address = self.layout.segments.link_address(offset)?.0;
        let relative = address.checked_sub(self.layout.base).filter(|&at| at < SPAN - 1)?;
        Some((address, self.first_key + relative))
    }
}
