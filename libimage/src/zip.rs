//! Libraries that are stored whole in a zip archive, from where a loader can map them in place.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use goblin::elf::header::ELFMAG;
use rawzip::{CompressionMethod, ZipLocator};

use crate::Error;
use crate::elf::Source;

/// What stands between an archive's path and a member's name, as Android's loader spells it.
const SEPARATOR: &[u8] = b"!/";
/// The directory's last record is followed only by a comment of up to 64 KiB.
const SEARCHED_BYTES: u64 = 66 << 10;
const MOST_ENTRIES: usize = 1 << 20;
const MOST_MEMBERS: usize = 1024;
const LONGEST_NAME: usize = 1024;
const MEMBER_LIMIT: u64 = 512 << 20;

/// An ELF file in an archive.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its name, which is a relative path that leads nowhere outside.
    pub name: PathBuf,
    /// Where its bytes are in the archive.
    pub range: Range<u64>,
}

/// The first 1,024 uncompressed ELF files in an archive.
pub fn members(archive: &File) -> Result<Vec<Member>, Error> {
    let (source, mut buffer) =
        (Source::open(archive)?, vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE]);
    let locator = ZipLocator::new().max_search_space(SEARCHED_BYTES);
    let zip = locator.locate_in_reader(Positioned(archive), &mut buffer, source.length());
    let zip = zip.map_err(|_| Error::WrongKind("a zip archive"))?;
    let (mut entries, mut members) = (zip.entries(&mut buffer), Vec::new());
    for _ in 0..MOST_ENTRIES {
        // What comes before any damage still serves.
        let Ok(Some(entry)) = entries.next_entry() else { break };
        let path = entry.file_path();
        let name = Path::new(OsStr::from_bytes(path.as_ref()));
        let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
        if entry.compression_method() == CompressionMethod::STORE
            && is_plain
            && (1..=LONGEST_NAME).contains(&name.as_os_str().len())
            && let Ok((start, end)) =
                zip.get_entry(entry.wayfinder()).map(|it| it.compressed_data_range())
            && start < end
            && end <= source.length()
            && source.read("member", start, 4, 4).is_ok_and(|magic| magic == ELFMAG)
        {
            members.push(Member { name: name.into(), range: start..end });
        }
        if members.len() == MOST_MEMBERS {
            break;
        }
    }
    Ok(members)
}

/// Writes a member's bytes to `copy`. One of more than 512 MiB is refused.
pub fn extract(archive: &File, range: Range<u64>, mut copy: &File) -> Result<(), Error> {
    const PIECE: u64 = 128 << 10;
    Error::check_size("member", range.end.saturating_sub(range.start), MEMBER_LIMIT)?;
    let source = Source::open(archive)?;
    for offset in range.clone().step_by(PIECE as usize) {
        copy.write_all(&source.read("member", offset, PIECE.min(range.end - offset), PIECE)?)?;
    }
    Ok(())
}

/// The path by which a member is shown: `app.apk!/lib/libgame.so`.
pub fn member_path(archive: &Path, name: &Path) -> PathBuf {
    OsStr::from_bytes(
        &[archive.as_os_str().as_bytes(), name.as_os_str().as_bytes()].join(SEPARATOR),
    )
    .into()
}

/// The archive and the name in such a path.
pub(crate) fn split_path(path: &Path) -> Option<(&Path, &Path)> {
    let bytes = path.as_os_str().as_bytes();
    let at = memchr::memmem::rfind(bytes, SEPARATOR)?;
    let path_of = |bytes| Path::new(OsStr::from_bytes(bytes));
    Some((path_of(&bytes[..at]), path_of(&bytes[at + SEPARATOR.len()..])))
}

/// Reads without a descriptor of its own, which a parser could not make.
struct Positioned<'a>(&'a File);

impl rawzip::ReaderAt for Positioned<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> std::io::Result<usize> {
        std::os::unix::fs::FileExt::read_at(self.0, buffer, offset)
    }
}
