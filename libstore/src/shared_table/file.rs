//! The file of a shared table: a header line, a page of parity, and chunks with checksums.
//!
//! Many blocks depend on it, so it can mend itself. The parity makes the XOR of all its pages
//! zero. After damage within one page that XOR is the damage, and the checksums tell the page.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::error::{At, Error};
use crate::layout;

const MAGIC: &[u8] = b"oprofile-rs shared 2\n";
const PAGE: usize = 4096;
const FIRST_CHUNK: usize = MAGIC.len() + PAGE;
/// The length of the kind and content, and their checksum.
const CHUNK_HEADER: usize = 8;
const MOST_FILE_BYTES: u64 = 512 << 20;
/// Each page that is tried costs a checksum of its chunk. This bounds the bytes of all of those.
const MENDING_BUDGET: usize = 4 << 30;

fn fold_into(sum: &mut [u8; PAGE], position: usize, bytes: &[u8]) {
    bytes.iter().zip(position..).for_each(|(byte, at)| sum[at % PAGE] ^= byte);
}

/// It starts from the position, so that neither zeros nor a chunk in another place pass.
fn checksum(position: usize, bytes: &[u8]) -> u32 {
    let mut sum = crc32fast::Hasher::new_with_initial(position as u32);
    sum.update(bytes);
    sum.finalize()
}

/// A file that is being written. It is made by the first append.
pub(super) struct ChunkFile {
    path: PathBuf,
    length: usize,
    /// The XOR of the pages, without the parity.
    sum: Box<[u8; PAGE]>,
}

impl ChunkFile {
    pub(super) fn new(path: PathBuf) -> Self {
        let mut sum = Box::new([0; PAGE]);
        fold_into(&mut sum, 0, MAGIC);
        Self { path, length: FIRST_CHUNK, sum }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Gives how much the file grew on disk. After a failure nothing more may be appended.
    pub(super) fn append(&mut self, chunks: &[(u8, Vec<u8>)]) -> Result<u64, Error> {
        let mut bytes = Vec::new();
        for (kind, content) in chunks {
            let body = [&[*kind][..], content].concat();
            let crc = checksum(self.length + bytes.len(), &body);
            bytes.extend([body.len() as u32, crc].into_iter().flat_map(u32::to_le_bytes));
            bytes.extend(body);
        }
        fold_into(&mut self.sum, self.length, &bytes);
        let (wrapped, parity) = self.sum.split_at(MAGIC.len());
        let head = [MAGIC, parity, wrapped].concat();
        let write = || {
            let is_new = self.length == FIRST_CHUNK;
            let file = layout::private_file().truncate(is_new).open(&self.path)?;
            let before = file.metadata()?;
            let appended = file.write_all_at(&bytes, self.length as u64);
            if let Err(error) = appended.and_then(|()| file.write_all_at(&head, 0)) {
                let _ = file.set_len(before.len());
                return Err(error);
            }
            let after = layout::size_on_disk(&file.metadata()?);
            Ok(after.saturating_sub(layout::size_on_disk(&before)))
        };
        let grown = write().at(&self.path)?;
        self.length += bytes.len();
        Ok(grown)
    }
}

/// Passes each chunk's kind and content to `take`, up to the first that it refuses or that cannot
/// be mended.
pub(super) fn read_chunks(
    path: &Path,
    mut take: impl FnMut(u8, &[u8]) -> Option<()>,
) -> Result<(), Error> {
    let Some(mut bytes) = layout::unless_damaged(read_file(path), path)? else { return Ok(()) };
    let length = bytes.len();
    // A file that was cut within its last page is mended like any other.
    bytes.resize(length.next_multiple_of(PAGE), 0);
    let mut position = FIRST_CHUNK;
    while let Some(body) = chunk_at(&bytes, position).or_else(|| mend(&mut bytes, position)) {
        position = body.end;
        let taken = bytes[body].split_first().and_then(|(&kind, content)| take(kind, content));
        if taken.is_none() {
            break;
        }
    }
    Ok(())
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (layout::open_regular(path)?, Vec::new());
    if file.metadata()?.len() > MOST_FILE_BYTES {
        return Err(ErrorKind::FileTooLarge.into());
    }
    file.read_to_end(&mut bytes).map(|_| bytes)
}

/// Where the body of the chunk at `position` claims to be, and its checksum.
fn header_at(bytes: &[u8], position: usize) -> Option<(Range<usize>, u32)> {
    let (length, rest) = bytes.get(position..)?.split_first_chunk()?;
    let start = position + CHUNK_HEADER;
    let body = start..start + u32::from_le_bytes(*length) as usize;
    Some((body, u32::from_le_bytes(*rest.first_chunk()?)))
}

fn chunk_at(bytes: &[u8], position: usize) -> Option<Range<usize>> {
    let (body, crc) = header_at(bytes, position)?;
    (checksum(position, bytes.get(body.clone())?) == crc).then_some(body)
}

/// Undoes the damage in whichever page makes the chunk at `position` pass its check.
fn mend(bytes: &mut [u8], position: usize) -> Option<Range<usize>> {
    let (claimed, _) = header_at(bytes, position)?;
    let mut damage = [0; PAGE];
    bytes.chunks(PAGE).for_each(|page| toggle(&mut damage, page));
    if damage == [0; PAGE] {
        return None;
    }
    let pages = position / PAGE..claimed.end.min(bytes.len()).div_ceil(PAGE);
    for page in pages.take(2.max(MENDING_BUDGET / claimed.len().max(1))) {
        toggle(&mut bytes[page * PAGE..], &damage);
        if let Some(body) = chunk_at(bytes, position) {
            return Some(body);
        }
        toggle(&mut bytes[page * PAGE..], &damage);
    }
    None
}

fn toggle(bytes: &mut [u8], mask: &[u8]) {
    bytes.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}
