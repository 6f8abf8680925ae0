//! Why shipping stopped.

use std::io;
use std::path::PathBuf;

/// A failure of `opship`. Each names its input, and a remedy where there is one.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Settings(#[from] libop::InputError),
    #[error(transparent)]
    Fleet(#[from] libfleet::Error),
    #[error(transparent)]
    Store(#[from] libstore::Error),
    #[error(transparent)]
    Profile(#[from] libprofile::Error),
    #[error("cannot keep the cursor in {}: {source}; name another place with --state-dir", path.display())]
    Cursor { path: PathBuf, source: io::Error },
    #[error("another opship ships these samples, and holds {}; for a second fleet, give this one its own --state-dir", .0.display())]
    Busy(PathBuf),
    #[error("some samples were left out, as said above (batches: {batches})")]
    LeftOut { batches: u64 },
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

impl Error {
    /// Whether trying again a moment later may well succeed.
    pub(crate) fn is_passing(&self) -> bool {
        match self {
            Self::Fleet(error) => error.is_passing(),
            Self::Store(error) => matches!(error, libstore::Error::Changed),
            _ => false,
        }
    }
}
