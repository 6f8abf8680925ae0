//! How far a growing file has been read.

use std::fs::File;

use xxhash_rust::xxh3::Xxh3;

use crate::Error;
use crate::elf::Source;

/// So much of each end of what was read tells a file that grew from one that was written anew.
const COMPARED_BYTES: u64 = 32 << 10;

/// Where the next part of a file begins. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bookmark {
    position: u64,
    digest: u64,
}

impl Bookmark {
    /// The end of `file` as it is now.
    pub fn at_end(file: &File) -> Result<Self, Error> {
        let source = Source::open(file)?;
        Self::at(source, source.length())
    }

    pub(super) fn at(source: Source, position: u64) -> Result<Self, Error> {
        if position == 0 {
            return Ok(Self::default());
        }
        let (size, mut digest) = (position.min(COMPARED_BYTES), Xxh3::new());
        for start in [0, position - size] {
            digest.update(&source.read("content", start, size, COMPARED_BYTES)?);
        }
        Ok(Self { position, digest: digest.digest() })
    }

    /// Its position, unless what comes before that has changed.
    pub(super) fn position_in(self, source: Source) -> Option<u64> {
        Self::at(source, self.position).is_ok_and(|now| now == self).then_some(self.position)
    }
}

impl From<Bookmark> for [u64; 2] {
    fn from(bookmark: Bookmark) -> Self {
        [bookmark.position, bookmark.digest]
    }
}

impl From<[u64; 2]> for Bookmark {
    fn from([position, digest]: [u64; 2]) -> Self {
        Self { position, digest }
    }
}
