//! Telling from a mapping what kind of code it holds.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use libperf::sampling::{Address, Backing, Mapping};
use libstore::ImageKind;
use rustc_hash::FxHashMap;

use crate::model::{Code, Origin};

/// Past this, the files that no process maps any more are forgotten.
const MOST_FILES: usize = 4096;

pub(super) enum Kind {
    File,
    Anonymous,
    /// A JIT maps its dump only to have it noticed.
    JitDump,
    /// Code that the kernel supplies, such as the vDSO.
    Special,
}

impl Kind {
    pub(super) fn of(mapping: &Mapping) -> Self {
        const MEMORY: [&[u8]; 6] =
            [b"//anon", b"[anon", b"[heap]", b"[stack", b"/dev/zero", b"/anon_hugepage"];
        const SHARED_MEMORY: [&[u8]; 2] = [b"/memfd:", b"/SYSV"];
        let path = mapping.path.as_os_str().as_encoded_bytes();
        let starts_with_any =
            |prefixes: &[&[u8]]| prefixes.iter().any(|prefix| path.starts_with(prefix));
        let name = mapping.path.file_name().unwrap_or_default().as_encoded_bytes();
        if path.is_empty()
            || starts_with_any(&MEMORY)
            || mapping.shared && starts_with_any(&SHARED_MEMORY)
        {
            Self::Anonymous
        } else if path.starts_with(b"[") {
            Self::Special
        } else if name.starts_with(b"jit-") && name.ends_with(b".dump") {
            Self::JitDump
        } else {
            Self::File
        }
    }
}

/// Whether a mapped file needs no second look: the kernel found a build ID in it, or it is named as
/// libraries are.
pub(super) fn is_plainly_binary(mapping: &Mapping) -> bool {
    let name = mapping.path.file_name().unwrap_or_default().as_encoded_bytes();
    matches!(mapping.backing, Backing::BuildId(_))
        || name.split(|&byte| byte == b'.').skip(1).any(|part| part == b"so")
}

/// The code that processes share.
#[derive(Default)]
pub(super) struct SharedCode {
    by_content: FxHashMap<(Backing, PathBuf), Arc<Code>>,
    /// An inode stands for one content only within one scan: a file may be overwritten in place.
    scanned: FxHashMap<(Backing, PathBuf), Arc<Code>>,
    prune_at: usize,
}

impl SharedCode {
    pub(super) fn file(
        &mut self,
        mapping: &Mapping,
        mapped_at: u64,
        is_scanned: bool,
    ) -> Arc<Code> {
        let Mapping { backing, path, .. } = mapping;
        let new = || Code::new(path, Origin::File { backing: backing.clone(), mapped_at });
        let known = match backing {
            Backing::BuildId(_) => self.pruned(),
            Backing::Inode { .. } if is_scanned => &mut self.scanned,
            Backing::Inode { .. } => return new(),
        };
        known.entry((backing.clone(), path.clone())).or_insert_with(new).clone()
    }

    pub(super) fn special(&mut self, mapping: &Mapping) -> Arc<Code> {
        // A 32-bit process has another vDSO than ours, which is the one that gets read.
        let (label, origin) = match mapping.path.to_str() {
            Some("[vdso]") if mapping.range.end > Address(1 << 32) => {
                (&*mapping.path, Origin::Vdso)
            }
            Some("[vdso]") => (Path::new("[vdso32]"), Origin::Nameless(ImageKind::Vdso)),
            _ => (&*mapping.path, Origin::Nameless(ImageKind::Vdso)),
        };
        let key = (Backing::BuildId(Vec::new()), label.into());
        self.pruned().entry(key).or_insert_with(|| Code::new(label, origin)).clone()
    }

    pub(super) fn end_scan(&mut self) {
        self.scanned = FxHashMap::default();
    }

    fn pruned(&mut self) -> &mut FxHashMap<(Backing, PathBuf), Arc<Code>> {
        if self.by_content.len() >= self.prune_at {
            self.by_content.retain(|_, code| Arc::strong_count(code) > 1);
            self.prune_at = self.by_content.len() + MOST_FILES;
        }
        &mut self.by_content
    }
}
