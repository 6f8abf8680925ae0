//! Code as the recorder first meets it: a mapping or a kernel range, not yet identified.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use libperf::procfs::Module;
use libperf::sampling::{Address, Backing, Task};
use libstore::{Image, ImageKey, ImageKind};

use super::keys;

pub(crate) enum Origin {
    /// A file, as it was at `mapped_at`.
    File {
        backing: Backing,
        mapped_at: u64,
        /// Where in it the mapping begins.
        offset: u64,
    },
    /// The ELF file that these bytes of an archive hold.
    Member {
        archive: Arc<Code>,
        range: Range<u64>,
    },
    /// Memory that holds either the code of `file` or generated code. `offset` is the file offset
    /// that `start` has or had. Its own offsets are addresses.
    Copy {
        file: Arc<Code>,
        start: Address,
        offset: u64,
        otherwise: Arc<Code>,
        basis: Basis,
    },
    /// All anonymous code of one process, which a perf map may name. Offsets are addresses.
    Anonymous {
        pid: u32,
        /// When the process forked or ran exec; 0 if that was not seen.
        began: u64,
        /// That of the process which forked it then.
        parent: Option<Arc<Code>>,
        /// Set for the part of it that lies where generated code lay before that fork or exec.
        reuse: Option<Reuse>,
    },
    /// The file in which a JIT describes each function as it places it.
    JitDump(Backing),
    /// One region of anonymous code until it is mapped anew. It has rules, and no samples of its own.
    Sealed,
    Vdso,
    /// The running kernel, which has this key.
    Kernel(ImageKey),
    /// A module of the kernel with this key.
    Module(Module, ImageKey),
    /// One function that the kernel generated, of this length.
    Generated(u64),
    /// The made-up image of Python, Java and JavaScript frames.
    SourceFrames,
    /// The made-up image that waits have their leaves in.
    ThreadStates,
    /// Code of which nothing more can be learnt.
    Nameless(ImageKind),
}

/// Anonymous code at addresses whose earlier names may no longer hold.
pub(crate) struct Reuse {
    /// The rest of the process's anonymous code.
    pub(crate) rest: Arc<Code>,
    /// Whether the earlier names are in the process's own map, and not in its ancestors'.
    pub(crate) follows_exec: bool,
    /// When some of it was last mapped. The kernel reports `mprotect` as it does `mmap`.
    pub(crate) mapped_at: AtomicU64,
}

/// Why memory may hold a file's code.
#[derive(Clone)]
pub(crate) enum Basis {
    /// It is anonymous and took the file's place, as a copy for huge pages does.
    Displaces,
    /// It is this such copy, inherited.
    Inherits(Arc<Code>),
    /// It maps the file, which may be no binary but a runtime's image or arena.
    Maps,
}

/// Tells one [`Code`] from all others, and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CodeId(u64);

pub(crate) struct Code {
    pub(crate) id: CodeId,
    pub(crate) label: Arc<Path>,
    pub(crate) origin: Origin,
    /// The image's key, unless its file gives a better one.
    pub(crate) key: ImageKey,
}

impl Code {
    pub(crate) fn new(label: &Path, origin: Origin) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let key = keys::of(label, &origin, id);
        Arc::new(Self { id: CodeId(id), label: label.into(), origin, key })
    }

    /// Whether its names come from a file that its process keeps adding to.
    pub(crate) fn is_growing(&self) -> bool {
        matches!(self.origin, Origin::Anonymous { .. } | Origin::JitDump(_))
    }

    /// For anonymous code, that of the process's parent.
    pub(crate) fn parent(&self) -> Option<&Arc<Self>> {
        match &self.origin {
            Origin::Anonymous { parent, .. } => parent.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn reuse(&self) -> Option<&Reuse> {
        match &self.origin {
            Origin::Anonymous { reuse, .. } => reuse.as_ref(),
            _ => None,
        }
    }

    /// For a mapping of what may be no binary, the file and what turns an address into its offset.
    pub(crate) fn mapped_file(&self) -> Option<(&Arc<Self>, u64)> {
        match &self.origin {
            Origin::Copy { file, start, offset, basis: Basis::Maps, .. } => {
                Some((file, offset.wrapping_sub(start.0)))
            }
            _ => None,
        }
    }

    /// Its image, for as long as no more is known of it.
    pub(crate) fn image(&self) -> Image {
        let kind = match self.origin {
            Origin::File { .. } | Origin::Member { .. } => ImageKind::Binary,
            Origin::Anonymous { .. } | Origin::Copy { .. } | Origin::Sealed => ImageKind::Anonymous,
            Origin::JitDump(_) | Origin::SourceFrames | Origin::ThreadStates => ImageKind::Jit,
            Origin::Vdso => ImageKind::Vdso,
            Origin::Kernel(_) => ImageKind::Kernel,
            Origin::Module(..) => ImageKind::Module,
            Origin::Generated(_) => ImageKind::Bpf,
            Origin::Nameless(kind) => kind,
        };
        Image { key: self.key.clone(), kind, paths: vec![self.label.to_path_buf()] }
    }
}

/// Where code was seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sighting {
    pub(crate) task: Task,
    /// The nearest first; 0 where unknown. They may share its root and outlive it.
    pub(crate) ancestors: [u32; 4],
    pub(crate) range: Range<Address>,
    pub(crate) address: Address,
}
