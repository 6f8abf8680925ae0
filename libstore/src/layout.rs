//! A store's directory: its format marker, and how files in it are made, removed and measured.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{EMFILE, ENFILE, ENOMEM, O_NOFOLLOW, O_NONBLOCK};

use crate::error::{At, Error};

/// The format that this release writes. It reads all from 1 on.
pub const FORMAT_VERSION: u32 = 2;
const FORMAT_FILE: &str = "format";
const FORMAT_PREFIX: &str = "oprofile-rs store ";

/// What one more file may take on disk beyond its bytes.
pub(crate) const FILE_OVERHEAD: u64 = 4096;

/// Checks that `store` is one that this release understands, before anything else touches it.
/// Gives its version.
pub(crate) fn check_format(store: &Path) -> Result<u32, Error> {
    if ["{root}", "{kern}"].iter().any(|name| store.join(name).exists()) {
        return Err(Error::OriginalOprofile(store.into()));
    }
    let path = store.join(FORMAT_FILE);
    let mut text = Vec::new();
    match open_regular(&path).and_then(|file| file.take(64).read_to_end(&mut text)) {
        Ok(_) => {}
        Err(error) => {
            return match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => Err(Error::NoStore(store.into())),
                ErrorKind::PermissionDenied => Err(Error::Forbidden(store.into())),
                _ => Err(error).at(&path),
            };
        }
    }
    let text = String::from_utf8_lossy(&text);
    match text.strip_prefix(FORMAT_PREFIX).and_then(|version| version.trim_end().parse().ok()) {
        Some(version @ 1..=FORMAT_VERSION) => Ok(version),
        Some(version) if version > FORMAT_VERSION => {
            Err(Error::NewerFormat { path: store.into(), version })
        }
        _ => Err(Error::Damaged { path, detail: "it does not state a format version".into() }),
    }
}

/// Marks `store` as a complete one of this format, in one step.
pub(crate) fn write_format(store: &Path) -> Result<(), Error> {
    let path = store.join(FORMAT_FILE);
    let text = format!("{FORMAT_PREFIX}{FORMAT_VERSION}\n");
    let draft = path.with_extension("new");
    create_file(&draft)
        .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))
        .and_then(|()| fs::rename(&draft, &path))
        .at(&path)
}

/// Opens a file of a store that may have come from anywhere, without waiting on a FIFO.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// `None` for a file that is missing or cannot be read. A lack of permission, descriptors or memory
/// says nothing about the file, and must not pass for damage.
pub(crate) fn unless_damaged<T>(read: io::Result<T>, path: &Path) -> Result<Option<T>, Error> {
    match read {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Err(Error::Forbidden(path.into()))
        }
        Err(error) if is_our_own_limit(&error) => Err(error).at(path),
        read => Ok(read.ok()),
    }
}

pub(crate) fn is_our_own_limit(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(EMFILE | ENFILE | ENOMEM))
}

/// The paths in a directory; none if it cannot be read.
pub(crate) fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Options for a file that only its owner and group may read.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(0o640).custom_flags(O_NOFOLLOW);
    options
}

pub(crate) fn create_file(path: &Path) -> io::Result<File> {
    private_file().truncate(true).open(path)
}

pub(crate) fn create_directory(path: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o750).create(path).at(path)
}

pub(crate) fn remove_directory(path: &Path) -> Result<(), Error> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.at(path),
    }
}

/// Flushes a file or directory to the disk. One that has gone needs no flushing.
pub(crate) fn sync(path: &Path) -> Result<(), Error> {
    match File::open(path).and_then(|file| file.sync_data()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.at(path),
    }
}

pub(crate) fn size_on_disk(metadata: &fs::Metadata) -> u64 {
    (metadata.blocks() * 512).max(metadata.len())
}

/// The bytes of a directory's own list of names, which grows with it.
pub(crate) fn listing_size(directory: &Path) -> u64 {
    fs::symlink_metadata(directory).map_or(0, |metadata| size_on_disk(&metadata))
}

/// The bytes that a file, or a directory with all that it holds, takes on disk.
pub fn disk_usage(path: &Path) -> u64 {
    let Ok(metadata) = fs::symlink_metadata(path) else { return 0 };
    let entries = metadata.is_dir().then(|| fs::read_dir(path).ok()).flatten();
    let inside = entries.into_iter().flatten().flatten().map(|entry| disk_usage(&entry.path()));
    size_on_disk(&metadata) + inside.sum::<u64>()
}
