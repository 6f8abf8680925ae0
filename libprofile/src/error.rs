//! Why a report could not be made.

use std::io;
use std::path::{Path, PathBuf};

use crate::escape::label;

/// A failure of a report tool. Each names its input, and a remedy where there is one.
///
/// It is also `opreport::Error`, which programs match exhaustively, so it can gain no variant.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("in the profile specification, {word:?}: {fault}")]
    Specification { word: String, fault: String },
    #[error("the time {text:?} {fault}")]
    Time { text: String, fault: String },
    #[error(
        "{} holds no samples; record some with `opcontrol --start` or `operf`, or name another \
         place with --session-dir{}",
        label(store),
        if saved.is_empty() { String::new() } else { format!(" or session:{}", saved.join(", session:")) }
    )]
    NoSession { store: PathBuf, saved: Vec<String> },
    #[error("no samples {0}")]
    NoSamples(String),
    #[error("{} is not a usable archive: {fault}", label(path))]
    Archive { path: PathBuf, fault: String },
    #[error(transparent)]
    Metric(#[from] libop::MetricError),
    #[error(transparent)]
    Store(#[from] libstore::Error),
    #[error("{}: {source}", label(path))]
    File { path: PathBuf, source: io::Error },
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

impl Error {
    /// Refuses the first of the `conflicts` that holds.
    pub(crate) fn refuse(conflicts: &[(bool, &str)]) -> Result<(), Self> {
        match conflicts.iter().find(|(holds, _)| *holds) {
            Some(&(_, message)) => Err(Self::Usage(message.into())),
            None => Ok(()),
        }
    }
}

/// Adds the path to a failure.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::File { path: path.into(), source })
    }
}

impl From<libfleet::Error> for Error {
    fn from(error: libfleet::Error) -> Self {
        match error {
            libfleet::Error::Store(error) => Self::Store(error),
            other => Self::Usage(other.to_string()),
        }
    }
}
