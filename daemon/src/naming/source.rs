//! Code as the recorder first meets it: a mapping or a kernel range, not yet identified.

use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use libimage::jit::CodeLoad;
use libperf::procfs::Module;
use libperf::sampling::{Address, Backing};
use libstore::{Image, ImageKey, ImageKind};

use super::binary::Binary;
use super::generated::TemporaryDirectory;
use super::reach::{Opened, Sighting};
use crate::lock;

pub(crate) enum Origin {
    /// A file, as it was at `mapped_at`.
    File {
        backing: Backing,
        mapped_at: u64,
    },
    /// Anonymous memory where `file` was mapped, so perhaps a copy of it. `offset` is the file
    /// offset that `start` had. Its own offsets are addresses.
    Copy {
        file: Arc<Source>,
        start: Address,
        offset: u64,
        otherwise: Arc<Source>,
    },
    /// All anonymous code of one process, which a perf map may name. Offsets are addresses.
    Anonymous {
        pid: u32,
        dump: OnceLock<Arc<Source>>,
    },
    /// The file in which a JIT describes each function as it places it.
    JitDump(Backing),
    Vdso,
    Kernel,
    Module(Module),
    /// One function that the kernel generated, of this length.
    Generated(u64),
    /// Code of which nothing more can be learnt.
    Nameless(ImageKind),
}

/// What workers have found out.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) binary: Option<Arc<Binary>>,
    /// Where it was seen last.
    pub(super) sighting: Sighting,
    pub(super) is_sampled: bool,
    /// Its file, opened in case it is sampled.
    pub(super) held: Option<Arc<Opened>>,
    /// For a copy that was confirmed, what turns an address into a file offset.
    pub(super) bias: Option<u64>,
    pub(super) temporary: Option<TemporaryDirectory>,
    /// The kernel's symbols, which are slow to read again for a new store.
    pub(super) kept: Option<Vec<u8>>,
    pub(super) loads: Vec<CodeLoad>,
}

pub(crate) struct Source {
    /// Never reused.
    pub(crate) serial: u64,
    pub(crate) label: Arc<Path>,
    pub(crate) origin: Origin,
    /// The image's key, unless its file gives a better one.
    pub(super) key: ImageKey,
    findings: Mutex<Findings>,
    claims: AtomicU32,
}

impl Source {
    /// `circumstances` tell it from other code of the same label.
    pub(crate) fn new(
        label: &Path,
        origin: Origin,
        circumstances: impl std::fmt::Debug,
    ) -> Arc<Self> {
        let key = match &origin {
            Origin::File { backing: Backing::BuildId(id), .. } => ImageKey::BuildId(id.clone()),
            _ => ImageKey::of_circumstances(format!("{label:?} {circumstances:?}").as_bytes()),
        };
        Self::keyed(label, origin, key)
    }

    pub(super) fn keyed(label: &Path, origin: Origin, key: ImageKey) -> Arc<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let serial = SERIALS.fetch_add(1, Ordering::Relaxed);
        let (findings, claims) = Default::default();
        Arc::new(Self { serial, label: label.into(), origin, key, findings, claims })
    }

    /// No one does anything slow while holding these.
    pub(super) fn findings(&self) -> MutexGuard<'_, Findings> {
        lock(&self.findings)
    }

    pub(super) fn binary(&self) -> Option<Arc<Binary>> {
        self.findings().binary.clone()
    }

    pub(super) fn held_and_sighting(&self) -> (Option<Arc<Opened>>, Sighting) {
        let findings = self.findings();
        (findings.held.clone(), findings.sighting.clone())
    }

    /// Notes where a sample fell in it.
    pub(crate) fn sampled(&self, sighting: Sighting) {
        let mut findings = self.findings();
        (findings.sighting, findings.is_sampled) = (sighting, true);
    }

    pub(crate) fn is_sampled(&self) -> bool {
        self.findings().is_sampled
    }

    /// Notes where it was just mapped. Returns whether its file should be captured.
    pub(crate) fn mapped(&self, sighting: Sighting) -> bool {
        let mut findings = self.findings();
        findings.sighting = sighting;
        findings.binary.is_none() && findings.held.is_none() && !self.is_claimed()
    }

    pub(crate) fn claim(self: &Arc<Self>) -> Claim {
        self.claims.fetch_add(1, Ordering::Relaxed);
        Claim(self.clone())
    }

    /// Whether a request for it is queued or under way.
    pub(crate) fn is_claimed(&self) -> bool {
        self.claims.load(Ordering::Acquire) > 0
    }

    /// Whether its names come from a file that its process keeps adding to.
    pub(crate) fn is_growing(&self) -> bool {
        matches!(self.settled().0.origin, Origin::Anonymous { .. } | Origin::JitDump(_))
    }

    /// The source that samples in this one are filed under, and what to add to their offsets.
    pub(crate) fn settled(&self) -> (&Self, u64) {
        match (&self.origin, self.findings().bias) {
            (Origin::Copy { file, .. }, Some(bias)) => (file, bias),
            (Origin::Copy { otherwise, .. }, None) => (otherwise, 0),
            _ => (self, 0),
        }
    }

    /// The image, as far as it is known by now.
    pub(crate) fn image(&self) -> Image {
        let binary = self.binary();
        let kind = match self.origin {
            Origin::File { .. } => ImageKind::Binary,
            Origin::Anonymous { .. } if binary.is_some() => ImageKind::Jit,
            Origin::Anonymous { .. } | Origin::Copy { .. } => ImageKind::Anonymous,
            Origin::JitDump(_) => ImageKind::Jit,
            Origin::Vdso => ImageKind::Vdso,
            Origin::Kernel => ImageKind::Kernel,
            Origin::Module(_) => ImageKind::Module,
            Origin::Generated(_) => ImageKind::Bpf,
            Origin::Nameless(kind) => kind,
        };
        let key = binary.map_or_else(|| self.key.clone(), |binary| binary.key.clone());
        Image { key, kind, paths: vec![self.label.to_path_buf()] }
    }

    /// Offers the symbols that were read to `save`. They stay in hand until it succeeds.
    pub(crate) fn save_table<E>(
        &self,
        save: impl FnOnce(&ImageKey, u64, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(binary) = self.binary() else { return Ok(()) };
        let Some(table) = binary.take_symbols() else { return Ok(()) };
        save(&binary.key, binary.rank, &table).inspect_err(|_| binary.set_symbols(Some(table)))
    }

    #[cfg(any(test, feature = "replay"))]
    pub(crate) fn set_loads(&self, loads: Vec<CodeLoad>) {
        self.findings().loads = loads;
    }

    /// Where and when a jitdump says that functions were placed. They are read anew for each slice.
    pub(crate) fn take_loads(&self) -> Vec<CodeLoad> {
        std::mem::take(&mut self.findings().loads)
    }
}

/// A source that work is pending on.
pub(crate) struct Claim(Arc<Source>);

impl Deref for Claim {
    type Target = Arc<Source>;

    fn deref(&self) -> &Arc<Source> {
        &self.0
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.claims.fetch_sub(1, Ordering::Release);
    }
}
