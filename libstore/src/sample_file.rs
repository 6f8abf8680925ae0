//! One image's sample file in one epoch: a header line, then blocks.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::error::{At, Error};
use crate::layout::{self, FORMAT_VERSION, is_our_own_limit};
use crate::model::{Image, ImageId};
use crate::slice_entry::BlockEntry;

const MAX_NAME_BYTES: usize = 64;
const MAX_OPEN_FILES: usize = 128;
const MAX_READ_AHEAD: u64 = 256 << 10;

/// Named after the image's first path for people, and after its ID to be unique.
pub(crate) fn path(epoch_directory: &Path, id: ImageId, image: &Image) -> PathBuf {
    let name = image.paths.first().and_then(|path| path.file_name()).unwrap_or_default();
    let plain = |&byte: &u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'.' | b'-' | b'+' => char::from(byte),
        _ => '_',
    };
    let name: String = name.as_bytes().iter().take(MAX_NAME_BYTES).map(plain).collect();
    epoch_directory.join(format!("{}-{}.samples", name.trim_start_matches(['.', '-']), id.0))
}

/// Appends a block of so many `samples` after whatever the file holds, torn writes included. Also
/// gives how much the file grew on disk.
pub(crate) fn append(
    path: &Path,
    id: ImageId,
    image: &Image,
    block: &[u8],
    samples: u64,
) -> Result<(BlockEntry, u64), Error> {
    let append = || {
        let mut file = layout::private_file().append(true).open(path)?;
        let before = file.metadata()?;
        let header = match before.len() {
            0 => format!("oprofile-rs samples {FORMAT_VERSION} {}\n", image.key),
            _ => String::new(),
        };
        if let Err(error) = file.write_all(&[header.as_bytes(), block].concat()) {
            let _ = file.set_len(before.len());
            return Err(error);
        }
        let entry = BlockEntry {
            image: id,
            position: before.len() + header.len() as u64,
            length: block.len().try_into().map_err(|_| ErrorKind::FileTooLarge)?,
            samples,
            crc: crc32fast::hash(block),
        };
        let after = file.metadata()?;
        Ok((entry, layout::size_on_disk(&after).saturating_sub(layout::size_on_disk(&before))))
    };
    append().at(path)
}

/// Reads and checks the bytes of one epoch's blocks.
pub(crate) struct SampleFiles {
    directory: PathBuf,
    files: FxHashMap<ImageId, (File, u64)>,
    /// Where `bytes` were read from.
    origin: Option<(ImageId, u64)>,
    bytes: Vec<u8>,
    /// Up to which position the blocks that follow the next one are wanted too.
    pub(crate) read_ahead: u64,
}

impl SampleFiles {
    pub(crate) fn new(directory: PathBuf) -> Self {
        let files = FxHashMap::default();
        Self { directory, files, origin: None, bytes: Vec::new(), read_ahead: 0 }
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// The block's bytes, or `None` if they are damaged or missing.
    pub(crate) fn read(
        &mut self,
        entry: &BlockEntry,
        image: &Image,
    ) -> Result<Option<&[u8]>, Error> {
        let place = layout::unless_damaged(self.read_bytes(entry, image), &self.directory)?;
        let bytes = place.map(|place| &self.bytes[place]);
        Ok(bytes.filter(|bytes| crc32fast::hash(bytes) == entry.crc))
    }

    /// Gives the block's place in `bytes`.
    fn read_bytes(&mut self, entry: &BlockEntry, image: &Image) -> io::Result<Range<usize>> {
        let size = entry.length as usize;
        if let Some((_, start)) = self.origin.filter(|&(image, _)| image == entry.image)
            && let Some(skipped) = entry.position.checked_sub(start)
            && skipped.saturating_add(size as u64) <= self.bytes.len() as u64
        {
            return Ok(skipped as usize..skipped as usize + size);
        }
        if !self.files.contains_key(&entry.image) {
            if self.files.len() == MAX_OPEN_FILES {
                self.files.clear();
            }
            let path = path(&self.directory, entry.image, image);
            let file = layout::open_regular(&path).or_else(|error| {
                if !is_our_own_limit(&error) {
                    return Err(error);
                }
                self.files.clear();
                layout::open_regular(&path)
            })?;
            let length = file.metadata()?.len();
            self.files.insert(entry.image, (file, length));
        }
        let (file, length) = &self.files[&entry.image];
        if entry.position.saturating_add(entry.length.into()) > *length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let ahead = self.read_ahead.min(*length).saturating_sub(entry.position).min(MAX_READ_AHEAD);
        self.origin = None;
        self.bytes.resize(size.max(ahead as usize), 0);
        // An unreadable sector further on must not cost this block.
        if file.read_exact_at(&mut self.bytes, entry.position).is_err() {
            self.bytes.truncate(size);
            file.read_exact_at(&mut self.bytes, entry.position)?;
        }
        self.origin = Some((entry.image, entry.position));
        Ok(0..size)
    }
}
