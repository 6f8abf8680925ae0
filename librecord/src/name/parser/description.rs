//! What a parser says of a file before any table is read from it.

use std::ffi::OsString;
use std::fs::File;
use std::ops::Range;

use libimage::{Identity, Layout, zip};
use serde::{Deserialize, Serialize};

use super::Answer;

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::name) struct Description {
    pub(in crate::name) known: Known,
    /// The name in its debuglink.
    pub(in crate::name) link: Option<OsString>,
}

/// What a file is known by.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::name) enum Known {
    /// With the digest of its functions' names, unless it is stripped.
    BuildId(Vec<u8>, Option<u64>),
    Hash([u8; 16]),
}

pub(super) fn of(file: &File) -> Result<(Answer, Vec<u8>), libimage::Error> {
    let known = match libimage::identify(file)? {
        Identity::BuildId(id) => Known::BuildId(id, libimage::names_digest(file)),
        Identity::Hash(hash) => Known::Hash(hash),
    };
    let description = Description { known, link: libimage::debug_link_name(file) };
    let layout = Layout::of(file).map(|layout| layout.encode());
    Ok((Answer::Identity(description), layout.unwrap_or_default()))
}

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::name) enum Contents {
    Elf,
    /// The names and places of the ELF files in an archive.
    Members(Vec<(OsString, Range<u64>)>),
    Other,
}

impl Contents {
    pub(super) fn of(file: &File) -> Self {
        if libimage::pointer_size(file).is_ok() {
            return Self::Elf;
        }
        let members = zip::members(file).unwrap_or_default().into_iter();
        let members = Vec::from_iter(members.map(|member| (member.name.into(), member.range)));
        if members.is_empty() { Self::Other } else { Self::Members(members) }
    }
}
