//! Why a sample keeps only its native frames.

use serde::{Deserialize, Serialize};

/// Reports show these messages, and stores keep them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
#[non_exhaustive]
pub enum Refusal {
    #[error("{what} is not supported; {remedy}")]
    Unsupported { what: String, remedy: String },
    #[error("{cause}; {remedy}")]
    NoCaptures { cause: String, remedy: String },
    #[error("the process had not been recognised yet")]
    Starting,
    #[error("its frames were being changed, or are laid out in an unknown way")]
    Torn,
    #[error("a part of its memory was not mapped in")]
    Unreadable,
    #[error("the process has more than 2,000 threads")]
    TooManyThreads,
    #[error("the process ended before its frames were read")]
    Ended,
    #[error("there is no permission to read the process; run as root")]
    NotPermitted,
    #[error("its code may have been freed before it was read")]
    MayBeFreed,
    #[error("it was in generated code whose caller cannot be found")]
    UnknownFrame,
    #[error("its stack was cut short in native code; if that is deep, raise --stack-size")]
    NotReached,
    #[error("the profiler fell behind")]
    Behind,
}
