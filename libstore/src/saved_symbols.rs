//! Saved symbol tables: one file per image, holding bytes that this crate does not interpret.
//!
//! A file is one part or, for code that a runtime keeps adding to, several. A last part that is cut
//! short was never finished, and is passed over.

use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use rustc_hash::FxHashMap;

use crate::error::{At, Error};
use crate::layout;
use crate::model::ImageKey;

const MAGIC: &[u8; 8] = b"OPRSYM01";
const HEADER_BYTES: usize = 28;
const READ_BYTES: usize = 64 << 10;
/// The daemon asks for the rank of each sampled image in each slice. A table that passed its check
/// is trusted for this long, unless its file changes; a disk's decay changes no file's time.
const TRUSTED_FOR: Duration = Duration::from_secs(3600);
/// Past this, all tables are checked again.
const MOST_TRUSTED: usize = 8192;
/// A file that changed as lately as this can change again with the same time.
const SETTLED_AFTER_SECONDS: i64 = 2;

/// A file's inode and length, and the seconds and nanoseconds of its last change.
type Version = (u64, u64, i64, i64);

fn version(file: &Metadata) -> Version {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

/// The whole parts of a file.
#[derive(Clone, Copy, Debug)]
struct Intact {
    /// That of the last.
    rank: u64,
    bytes: u64,
    checked_at: Instant,
}

/// The saved symbol tables of a store.
#[derive(Clone, Debug)]
pub struct SavedSymbols {
    directory: PathBuf,
    trusted: Arc<Mutex<FxHashMap<Version, Intact>>>,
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

    fn of(rank: u64, part: &[u8]) -> Vec<u8> {
        let (length, crc) = (part.len() as u64, crc32fast::hash(part));
        [&MAGIC[..], &rank.to_le_bytes(), &length.to_le_bytes(), &crc.to_le_bytes()].concat()
    }
}

impl SavedSymbols {
    /// Those of the store in `store`.
    pub fn of(store: &Path) -> Self {
        Self { directory: store.join("symbols"), trusted: Arc::default() }
    }

    /// The rank that the image's table was last saved or extended with, if an intact one is there.
    pub fn rank(&self, key: &ImageKey) -> Option<u64> {
        Some(self.check(&layout::open_regular(&self.path(key)).ok()?)?.rank)
    }

    fn check(&self, file: &File) -> Option<Intact> {
        let metadata = file.metadata().ok()?;
        let known = self.trusted().get(&version(&metadata)).copied();
        if let Some(intact) = known.filter(|intact| intact.checked_at.elapsed() < TRUSTED_FOR) {
            return Some(intact);
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        let intact = read_parts(file, |_| {}).ok()??;
        if now.saturating_sub(metadata.ctime()) >= SETTLED_AFTER_SECONDS {
            self.trust(&metadata, intact);
        }
        Some(intact)
    }

    fn trusted(&self) -> MutexGuard<'_, FxHashMap<Version, Intact>> {
        self.trusted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn trust(&self, file: &Metadata, intact: Intact) {
        let mut trusted = self.trusted();
        if trusted.len() >= MOST_TRUSTED {
            trusted.clear();
        }
        trusted.insert(version(file), intact);
    }

    /// The image's table, with its parts one after another: `None` if none was saved,
    /// [`Error::Damaged`] if it fails its check.
    pub fn load(&self, key: &ImageKey) -> Result<Option<Vec<u8>>, Error> {
        let mut table = Vec::new();
        Ok(self.read(key, |bytes| table.extend_from_slice(bytes))?.map(|_| table))
    }

    /// The same a piece at a time, and then its rank. Pieces come before they are checked.
    pub fn read(&self, key: &ImageKey, take: impl FnMut(&[u8])) -> Result<Option<u64>, Error> {
        let path = self.path(key);
        let file = match layout::open_regular(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.at(&path)?,
        };
        match read_parts(&file, take).at(&path)? {
            Some(intact) => Ok(Some(intact.rank)),
            None => {
                Err(Error::Damaged { path, detail: "the saved symbols fail their checksum".into() })
            }
        }
    }

    /// The images whose tables were saved or extended at `time` or later.
    pub fn changed_since(&self, time: SystemTime) -> Vec<ImageKey> {
        let is_changed = |path: &PathBuf| {
            path.metadata().and_then(|it| it.modified()).is_ok_and(|changed| changed >= time)
        };
        let key = |path: PathBuf| ImageKey::parse(path.file_name()?.to_str()?);
        layout::entries(&self.directory).filter(is_changed).filter_map(key).collect()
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
        let header = Header::of(rank, table);
        layout::create_directory(&self.directory)?;
        let result = layout::create_file(&draft)
            .and_then(|mut file| file.write_all(&header).and_then(|()| file.write_all(table)))
            .and_then(|()| fs::rename(&draft, &path));
        if result.is_err() {
            let _ = fs::remove_file(&draft);
        }
        result.at(&path)
    }

    /// Adds a part to the image's table, if that is intact and has `after_rank`.
    pub(crate) fn extend(
        &self,
        key: &ImageKey,
        after_rank: u64,
        rank: u64,
        part: &[u8],
    ) -> Result<bool, Error> {
        let path = self.path(key);
        let Ok(file) = layout::private_file().create(false).read(true).open(&path) else {
            return Ok(false);
        };
        let Some(before) = self.check(&file).filter(|intact| intact.rank == after_rank) else {
            return Ok(false);
        };
        let bytes = [&Header::of(rank, part)[..], part].concat();
        let write = || {
            self.trusted().remove(&version(&file.metadata()?));
            file.set_len(before.bytes)?;
            file.write_all_at(&bytes, before.bytes)?;
            file.metadata()
        };
        // Trusting our own write keeps the cost of a part from growing with the table.
        let after = Intact { rank, bytes: before.bytes + bytes.len() as u64, ..before };
        self.trust(&write().at(&path)?, after);
        Ok(true)
    }
}

/// Passes the content of the whole parts to `take`. `None` if there is none, or one is damaged.
fn read_parts(file: &File, mut take: impl FnMut(&[u8])) -> io::Result<Option<Intact>> {
    let (length, checked_at) = (file.metadata()?.len(), Instant::now());
    let (mut input, mut buffer) = (BufReader::new(file), vec![0; READ_BYTES.min(length as usize)]);
    let (mut intact, mut position) = (None, 0);
    while let Some(room) = (length - position).checked_sub(HEADER_BYTES as u64) {
        let mut bytes = [0; HEADER_BYTES];
        input.read_exact(&mut bytes)?;
        let header = match Header::parse(&bytes) {
            Some(header) if header.length <= room => header,
            // A power cut can leave zeros in place of the end.
            None if bytes != [0; HEADER_BYTES] => return Ok(None),
            _ => break,
        };
        let (mut left, mut crc) = (header.length as usize, crc32fast::Hasher::new());
        while left > 0 {
            let piece = &mut buffer[..left.min(READ_BYTES)];
            input.read_exact(piece)?;
            crc.update(piece);
            take(piece);
            left -= piece.len();
        }
        if crc.finalize() != header.crc {
            return Ok(None);
        }
        position += HEADER_BYTES as u64 + header.length;
        intact = Some(Intact { rank: header.rank, bytes: position, checked_at });
    }
    Ok(intact)
}
