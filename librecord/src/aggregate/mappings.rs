//! Telling from a mapping what kind of code it holds.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use libimage::is_in_system_directory;
use libperf::sampling::{Address, Backing, Mapping};
use libstore::ImageKind;
use rustc_hash::FxHashMap;

use crate::model::{Code, Origin};

/// Past this, the files that no process maps any more are forgotten.
const MOST_FILES: usize = 4096;
/// A build ID and a path can pass to a file with other names, so each mapping is checked anew. In a
/// storm of execs that is done for a burst, and then once in this time.
const CHECK_INTERVAL: u64 = 500_000_000;
const CHECK_BURST: u64 = 4;
/// Most execs map only what a package manager installed, and that is seldom replaced.
const PACKAGED_CHECK_INTERVAL: u64 = 20_000_000_000;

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
        || name.rsplit(|&byte| byte == b'.').find(|part| !part.iter().all(u8::is_ascii_digit))
            == Some(b"so")
}

/// The code that processes share.
#[derive(Default)]
pub(super) struct SharedCode {
    /// By the offset and length of the mapping too, which differ once a file's code has moved.
    by_content: FxHashMap<(Backing, PathBuf, u64, u64), Checked>,
    special: FxHashMap<PathBuf, Arc<Code>>,
    /// An inode stands for one content only within one scan: a file may be overwritten in place.
    scanned: FxHashMap<(Backing, PathBuf), Arc<Code>>,
    prune_at: usize,
}

/// The code of a file's latest mapping that had a check of its own.
struct Checked {
    code: Arc<Code>,
    /// Checks have used their allowance up to this time.
    spent_until: u64,
}

impl SharedCode {
    pub(super) fn file(
        &mut self,
        mapping: &Mapping,
        mapped_at: u64,
        is_scanned: bool,
    ) -> Arc<Code> {
        let Mapping { backing, path, range, offset, .. } = mapping;
        let new = || {
            Code::new(path, Origin::File { backing: backing.clone(), mapped_at, offset: *offset })
        };
        match backing {
            Backing::BuildId(_) => self.prune(),
            Backing::Inode { .. } if is_scanned => {
                return self
                    .scanned
                    .entry((backing.clone(), path.clone()))
                    .or_insert_with(new)
                    .clone();
            }
            Backing::Inode { .. } => return new(),
        }
        let key = (backing.clone(), path.clone(), *offset, range.end.0 - range.start.0);
        let (interval, burst) = if is_in_system_directory(path) {
            (PACKAGED_CHECK_INTERVAL, 1)
        } else {
            (CHECK_INTERVAL, CHECK_BURST)
        };
        let first = || Checked { code: new(), spent_until: mapped_at + interval };
        let again = |last: &mut Checked| {
            if last.spent_until < mapped_at + (burst - 1) * interval {
                let spent_until = last.spent_until.max(mapped_at) + interval;
                *last = Checked { code: new(), spent_until };
            }
        };
        self.by_content.entry(key).and_modify(again).or_insert_with(first).code.clone()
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
        self.prune();
        self.special.entry(label.into()).or_insert_with(|| Code::new(label, origin)).clone()
    }

    pub(super) fn end_scan(&mut self) {
        self.scanned = FxHashMap::default();
    }

    fn prune(&mut self) {
        if self.by_content.len() + self.special.len() >= self.prune_at {
            self.by_content.retain(|_, last| Arc::strong_count(&last.code) > 1);
            self.special.retain(|_, code| Arc::strong_count(code) > 1);
            self.prune_at = self.by_content.len() + self.special.len() + MOST_FILES;
        }
    }
}
