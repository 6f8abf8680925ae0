//! What can go wrong between a host, a server and a reader. No message holds a credential.

use crate::tables::SCHEMA_VERSION;

/// A failure to write or read a fleet. Each names its input, and a remedy where there is one.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Input(#[from] libop::InputError),
    #[error(transparent)]
    Store(#[from] libstore::Error),
    #[error("no answer from {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("no TLS connection to {url}: {cause}; {remedy}")]
    Tls { url: String, cause: String, remedy: &'static str },
    #[error(
        "{url} refuses the credentials: {message}; give them in OPROFILE_FLEET_USER and \
         OPROFILE_FLEET_PASSWORD, or in a file that OPROFILE_FLEET_CREDENTIALS names"
    )]
    Unauthorized { url: String, message: String },
    #[error(
        "a shard behind {url} is down, and any answer without it would be too small: {message}"
    )]
    ShardDown { url: String, message: String },
    #[error("{url} answers with status {status}: {message}")]
    Refused { url: String, status: u16, message: String },
    #[error("{url} has no tables for profiles; `opship --init --to={quoted}` makes them", quoted = quoted(url))]
    NoTables { url: String },
    #[error(
        "a shard behind {url} has no tables for profiles; run `opship --init --cluster=NAME` for each server"
    )]
    ShardLacksTables { url: String },
    #[error(
        "the tables at {url} have schema version {version}, and this release knows only \
         {SCHEMA_VERSION}; upgrade oprofile-rs"
    )]
    OtherSchema { url: String, version: u64 },
    #[error("the reply of {url} is not what ClickHouse sends; is that its HTTP port?")]
    Malformed { url: String },
    #[error("the reply of {url} is longer than {limit} MiB; select less time, or fewer hosts")]
    TooLong { url: String, limit: u64 },
    #[error(
        "{url} has samples whose {what} it lacks; a replica may be behind, and otherwise \
         `opship --again` on the hosts, with their usual flags, sends them anew"
    )]
    MissingEntry { url: String, what: &'static str },
}

impl Error {
    /// Whether the same request may well succeed a moment later.
    pub fn is_passing(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::ShardDown { .. }
                | Self::Refused { status: 408 | 429 | 500.., .. }
                | Self::Store(libstore::Error::Changed)
        )
    }
}

/// For a shell. No URL here has a quote in it.
fn quoted(url: &str) -> String {
    if url.contains(['?', '[']) { format!("'{url}'") } else { url.into() }
}
