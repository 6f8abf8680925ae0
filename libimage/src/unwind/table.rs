//! One binary's unwind rules, ready for walking.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use framehop::aarch64::UnwinderAarch64;
use framehop::x86_64::UnwinderX86_64;
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};

use super::Architecture;
use super::sections::Layout;
use crate::{Error, FileOffset};

/// Each table gets 4 GiB of made-up addresses that no other table had before it. Cached rules are
/// keyed by those, so they are shared by all processes that run a binary, and stay right when
/// framehop's 16-bit cache generation wraps.
const SPAN: u64 = 1 << 32;
static NEXT_KEYS: AtomicU64 = AtomicU64::new(SPAN);

/// One binary's unwind rules.
pub struct UnwindTable {
    pub(super) architecture: Architecture,
    pub(super) layout: Layout,
    pub(super) index: Part,
    pub(super) eh_frame: Part,
    pub(super) unwinder: AnyUnwinder,
    first_key: u64,
}

pub(super) enum AnyUnwinder {
    X86_64(UnwinderX86_64<Part>),
    Aarch64(UnwinderAarch64<Part>),
}

/// A share of the encoded bytes.
#[derive(Clone, Default)]
pub(super) struct Part(Arc<Vec<u8>>, Range<usize>);

impl Deref for Part {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

impl UnwindTable {
    /// Takes what [`UnwindSections::encode`](super::UnwindSections::encode) gave.
    pub fn decode(bytes: Vec<u8>) -> Result<Self, Error> {
        let damaged = || Error::Damaged("unwind table");
        let (layout, index) = Layout::decode(&bytes).ok_or_else(damaged)?;
        let architecture = Architecture::from_elf_machine(layout.machine).ok_or_else(damaged)?;
        let bytes = Arc::new(bytes);
        let eh_frame = Part(bytes.clone(), index.end..bytes.len());
        let index = Part(bytes, index);

        let first_key = NEXT_KEYS.fetch_add(SPAN, Ordering::Relaxed);
        let sections = ExplicitModuleSectionInfo {
            base_svma: layout.base,
            eh_frame_svma: Some(layout.eh_frame..layout.eh_frame),
            eh_frame: Some(eh_frame.clone()),
            eh_frame_hdr_svma: Some(layout.eh_frame..layout.eh_frame),
            eh_frame_hdr: Some(index.clone()),
            ..Default::default()
        };
        let keys = first_key..first_key + (SPAN - 1);
        let module = Module::new(String::new(), keys, first_key, sections);
        let unwinder = match architecture {
            Architecture::X86_64 => AnyUnwinder::X86_64(holding(module)),
            Architecture::Aarch64 => AnyUnwinder::Aarch64(holding(module)),
        };
        Ok(Self { architecture, layout, index, eh_frame, unwinder, first_key })
    }

    /// The bytes that it occupies.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.eh_frame.0.capacity()
    }

    /// The link-time address of `offset`, and the key under which its rule is cached.
    pub(super) fn place(&self, offset: FileOffset) -> Option<(u64, u64)> {
        let address = self.layout.segments.link_address(offset)?.0;
        let relative = address.checked_sub(self.layout.base).filter(|&at| at < SPAN - 1)?;
        Some((address, self.first_key + relative))
    }
}

fn holding<U: Unwinder + Default>(module: U::Module) -> U {
    let mut unwinder = U::default();
    unwinder.add_module(module);
    unwinder
}
