//! Why a binary or a table could not be read.

use std::io;

/// Why a binary or a table could not be read. The caller knows the file's name and adds it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Reading failed.
    #[error("cannot read it: {0}")]
    Io(#[from] io::Error),
    /// The file is something else.
    #[error("it is not {0}")]
    WrongKind(&'static str),
    /// A part contradicts itself or runs past the end of the file.
    #[error("its {0} is damaged or cut short")]
    Damaged(&'static str),
    /// A part is past a stated limit.
    #[error("its {part} is larger than the limit of {} MiB", limit >> 20)]
    TooLarge {
        /// What is too large.
        part: &'static str,
        /// The limit, in bytes.
        limit: u64,
    },
    /// The file is sound, but lacks what was asked for.
    #[error("it has no {0}")]
    Lacks(&'static str),
}

impl Error {
    pub(crate) fn check_size(part: &'static str, size: u64, limit: u64) -> Result<(), Self> {
        if size > limit { Err(Self::TooLarge { part, limit }) } else { Ok(()) }
    }
}
