//! What can go wrong with a store.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;
use rusqlite::ffi::SQLITE_IOERR_SHMSIZE;

use crate::layout::FORMAT_VERSION;

/// A failure to read or write a store. Each names its path.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("{} holds no samples", .0.display())]
    NoStore(PathBuf),
    #[error(
        "{} has format version {version}, and this release reads up to {FORMAT_VERSION}; upgrade oprofile-rs",
        path.display()
    )]
    NewerFormat { path: PathBuf, version: u32 },
    #[error(
        "{} was written by the original OProfile, whose sample files only its own tools read; \
         move it away or choose another --session-dir",
        .0.display()
    )]
    OriginalOprofile(PathBuf),
    #[error("{} is damaged: {detail}", path.display())]
    Damaged { path: PathBuf, detail: String },
    #[error("old samples were merged or expired while they were being read; try again")]
    Changed,
    #[error("no permission to read {}; be root or a member of the group oprofile, which may read the daemon's samples but not operf's", .0.display())]
    Forbidden(PathBuf),
    #[error("{} is in use{}", path.display(), pid.map(|pid| format!(" by process {pid}")).unwrap_or_default())]
    Locked { path: PathBuf, pid: Option<u32> },
    #[error("{0:?} cannot name a session: it must be a plain name without a directory part")]
    BadSessionName(String),
    #[error("the session {} exists already; choose another name", .0.display())]
    SessionExists(PathBuf),
    #[error("{needed} more bytes would take too much of the disk cap of {cap}; raise --max-size")]
    OverCap { needed: u64, cap: u64 },
    #[error("a slice refers to an image, event, context, process or call that it does not list")]
    DanglingReference,
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{}: {source}", path.display())]
    Catalog { path: PathBuf, source: rusqlite::Error },
}

impl Error {
    /// Whether more room would have helped.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match self {
            Self::OverCap { .. } => true,
            Self::Io { source, .. } => {
                matches!(source.kind(), StorageFull | QuotaExceeded | FileTooLarge)
            }
            Self::Catalog { source, .. } => source.sqlite_error().is_some_and(|error| {
                // The second is a WAL index that could not grow.
                error.code == ErrorCode::DiskFull
                    || error.extended_code.get() == SQLITE_IOERR_SHMSIZE
            }),
            _ => false,
        }
    }
}

/// Adds the path to a failure.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::Io { path: path.into(), source })
    }
}

impl<T> At<T> for rusqlite::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        // Our statements are fixed, so one that SQLite cannot compile has met a damaged schema.
        use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
        self.map_err(|source| match source.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase | Unknown) | None => {
                Error::Damaged { path: path.into(), detail: source.to_string() }
            }
            Some(_) => Error::Catalog { path: path.into(), source },
        })
    }
}
