//! Programs that were not started by their own path: through a link, or as the argument of the
//! dynamic linker.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use libperf::procfs::Details;
use libperf::sampling::{Mapping, Name};

use super::mappings::Kind;

/// What a process was started as.
#[derive(Clone, Default)]
pub(super) enum Launch {
    #[default]
    Unknown,
    /// The name that its exec gave it, which may be cut short or a script's.
    Named(Name),
    /// As `/proc` showed it.
    Read(Arc<Path>),
    /// By no name but its program's, as far as can be told.
    Plain,
}

impl Launch {
    pub(super) fn is_settled(&self) -> bool {
        matches!(self, Self::Read(_) | Self::Plain)
    }

    pub(super) fn may_be_cut_short(&self) -> bool {
        matches!(self, Self::Named(name) if name.may_be_cut_short())
    }

    /// Whether `/proc` may tell more.
    pub(super) fn is_in_doubt(&self, program: &Path) -> bool {
        match self {
            Self::Unknown => true,
            Self::Named(name) => program.file_name() != Some(name.as_os_str()),
            Self::Read(_) | Self::Plain => false,
        }
    }

    pub(super) fn learn(&mut self, details: &Details) {
        let Some(path) = details.exec_path() else { return };
        match self {
            Self::Unknown => {}
            // The process can overwrite what was read.
            Self::Named(name) if *name == cut_name(path) => {}
            _ => return,
        }
        // The kernel puts a script after its interpreter, and after one option of that.
        let mut words = details.command_line.split(|&byte| byte == 0).map(OsStr::from_bytes);
        let first = words.next().filter(|_| words.take(2).any(|word| word == path));
        let path = first.map_or(path, Path::new);
        let is_descriptor = path.starts_with("/proc") || path.starts_with("/dev/fd");
        let shown = if path.is_absolute() { Some(path) } else { path.file_name().map(Path::new) };
        *self =
            shown.filter(|_| !is_descriptor).map_or(Self::Plain, |path| Self::Read(path.into()));
    }

    /// The link that led to `program`, if one of another name did.
    pub(super) fn link(&self, program: &Path) -> Option<&Path> {
        match self {
            Self::Named(name) if *name != cut_name(program) => Some(Path::new(name.as_os_str())),
            Self::Read(path) if path.file_name() != program.file_name() => Some(path),
            _ => None,
        }
    }
}

fn file_name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

fn cut_name(path: &Path) -> Name {
    Name::new(file_name(path))
}

/// Whether an executable is glibc's dynamic linker or musl's, which is also its C library.
pub(super) fn is_dynamic_linker(path: &Path) -> bool {
    let name = file_name(path);
    let is_versioned =
        [&b"ld-linux"[..], b"ld-musl-", b"ld-2."].iter().any(|it| name.starts_with(it));
    is_versioned && is_library(name) || name == b"ld.so" || name == b"libc.so"
}

fn is_library(name: &[u8]) -> bool {
    name.split(|&byte| byte == b'.').skip(1).any(|part| part == b"so")
}

/// The program among the code of a process whose executable is the dynamic linker.
pub(super) fn loaded_program(mappings: &[Mapping]) -> Option<&Path> {
    let candidates = mappings.iter().filter(|mapping| {
        matches!(Kind::of(mapping), Kind::File)
            && !mapping.shared
            && !is_library(file_name(&mapping.path))
    });
    // One with fixed addresses lies low. Any other was mapped first, and mappings descend.
    let is_fixed = |mapping: &&Mapping| mapping.range.start.0 <= u32::MAX.into();
    let program = candidates.clone().find(is_fixed).or(candidates.max_by_key(|it| it.range.start));
    program.map(|mapping| mapping.path.as_path())
}
