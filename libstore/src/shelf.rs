//! Saved symbol tables: one file per image, holding bytes that this crate does not interpret.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use crate::error::{At, Error};
use crate::layout;
use crate::model::ImageKey;

const MAGIC: &[u8; 8] = b"OPRSYM01";
const HEADER_BYTES: usize = 28;

/// The saved symbol tables of a store.
#[derive(Clone, Debug)]
pub struct Shelf {
    directory: PathBuf,
}

struct Header {
    rank: u64,
    length: u64,
    crc: u32,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (rank, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        Some(Self {
            rank: u64::from_le_bytes(*rank),
            length: u64::from_le_bytes(*length),
            crc: u32::from_le_bytes(*rest.first_chunk()?),
        })
    }
}

impl Shelf {
    /// The shelf of the store in `store`.
    pub fn of(store: &Path) -> Self {
        Self { directory: store.join("symbols") }
    }

    /// The rank that the image's table was saved with, if a whole one is there.
    pub fn rank(&self, key: &ImageKey) -> Option<u64> {
        let mut file = layout::open_regular(&self.path(key)).ok()?;
        let mut bytes = [0; HEADER_BYTES];
        file.read_exact(&mut bytes).ok()?;
        let header = Header::parse(&bytes)?;
        let length = file.metadata().ok()?.len().checked_sub(HEADER_BYTES as u64)?;
        (length == header.length).then_some(header.rank)
    }

    /// The image's table: `None` if none was saved, [`Error::Damaged`] if it fails its check.
    pub fn load(&self, key: &ImageKey) -> Result<Option<Vec<u8>>, Error> {
        let path = self.path(key);
        let mut bytes = Vec::new();
        match layout::open_regular(&path).and_then(|mut file| file.read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.at(&path)?,
        };
        match Header::parse(&bytes) {
            Some(header) if header.crc == crc32fast::hash(&bytes[HEADER_BYTES..]) => {
                bytes.drain(..HEADER_BYTES);
                Ok(Some(bytes))
            }
            _ => {
                Err(Error::Damaged { path, detail: "the saved symbols fail their checksum".into() })
            }
        }
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    pub(crate) fn path(&self, key: &ImageKey) -> PathBuf {
        self.directory.join(key.to_string())
    }

    /// Replaces the image's table in one step.
    pub(crate) fn save(&self, key: &ImageKey, rank: u64, table: &[u8]) -> Result<(), Error> {
        let (draft, path) = (self.directory.join("draft"), self.path(key));
        let (length, crc) = (table.len() as u64, crc32fast::hash(table));
        let header =
            [&MAGIC[..], &rank.to_le_bytes(), &length.to_le_bytes(), &crc.to_le_bytes()].concat();
        layout::create_directory(&self.directory)?;
        let result = layout::create_file(&draft)
            .and_then(|mut file| file.write_all(&header).and_then(|()| file.write_all(table)))
            .and_then(|()| fs::rename(&draft, &path));
        if result.is_err() {
            let _ = fs::remove_file(&draft);
        }
        result.at(&path)
    }
}
