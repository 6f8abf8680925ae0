//! What ties a binary to its separate debug file, for the recorder and for reports alike.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use goblin::elf::section_header::SHT_SYMTAB;

use crate::cursor::Cursor;
use crate::elf::Elf;
use crate::identity::build_id;
use crate::layout::is_linked_like;
use crate::{Error, Identity};

pub(crate) const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// The file name that a binary's `.gnu_debuglink` gives.
pub fn debug_link_name(binary: &File) -> Option<OsString> {
    Some(debug_link(&Elf::open(binary).ok()?)?.0)
}

/// Where a local debug file of the binary at `path` may be, the likeliest first.
pub fn debug_file_places(
    path: &Path,
    build_id: Option<&[u8]>,
    link: Option<&OsStr>,
) -> Vec<PathBuf> {
    let identity = build_id.map(|id| Identity::BuildId(id.into()));
    let by_id = identity.map(|id| Path::new(DEBUG_DIRECTORY).join(in_build_id_tree(&id, ".debug")));
    by_id.into_iter().chain(places_by_name(path, link)).collect()
}

/// Refuses a file that is not the debug file of `binary`, or that has no symbols.
pub fn check_debug_file(binary: &File, debug: &File) -> Result<(), Error> {
    let (binary, debug) = (Elf::open(binary)?, Elf::open(debug)?);
    debug.section_of_type(SHT_SYMTAB).ok_or(Error::Lacks("symbol table"))?;
    let crc = debug_link(&binary).map(|(_, crc)| crc);
    if is_linked_like(&debug, &binary) && is_of_build(&debug, build_id(&binary).as_deref(), crc) {
        return Ok(());
    }
    Err(Error::WrongKind("the debug file of this build"))
}

/// Build IDs decide where both files have one; otherwise the debuglink's checksum does.
pub(crate) fn is_of_build(debug: &Elf, wanted: Option<&[u8]>, link_crc: Option<u32>) -> bool {
    match (wanted, build_id(debug)) {
        (Some(wanted), Some(own)) => wanted == own,
        _ => link_crc.is_some_and(|wanted| {
            let mut crc = crc32fast::Hasher::new();
            debug.source.scan(|piece| crc.update(piece)).is_ok() && crc.finalize() == wanted
        }),
    }
}

/// The file name and checksum in `.gnu_debuglink`.
pub(crate) fn debug_link(binary: &Elf) -> Option<(OsString, u32)> {
    let link = binary.content(binary.section(".gnu_debuglink")?, 4096).ok()?;
    let name = Cursor(&link).string()?;
    let crc = Cursor::at(&link, (name.len() as u64 + 1).next_multiple_of(4))?.u32()?;
    Some((Path::new(OsStr::from_bytes(name)).file_name()?.into(), crc))
}

/// Beside the binary, in `.debug` there, and under the system's directory.
pub(crate) fn places_by_name(path: &Path, link: Option<&OsStr>) -> Vec<PathBuf> {
    let (Some(directory), Some(own)) = (path.parent(), path.file_name()) else { return Vec::new() };
    let usual = [own, OsStr::new(".debug")].join(OsStr::new(""));
    let system = crate::debug::reroot(Path::new(DEBUG_DIRECTORY), directory);
    [directory, &directory.join(".debug"), &system].map(|at| at.join(link.unwrap_or(&usual))).into()
}

pub(crate) fn in_build_id_tree(identity: &Identity, suffix: &str) -> String {
    let hex = identity.to_string();
    let (first, rest) = hex.split_at(hex.len().min(2));
    format!(".build-id/{first}/{rest}{suffix}")
}
