//! The files that an image needs, and where an archive keeps them so that reports find them.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use libimage::debug::{Found, build_id_path, reroot};
use libimage::{FileOffset, SymbolTable};
use libstore::{Image, ImageKind, SessionDir};
use rustc_hash::FxHashSet;

use crate::error::{At, Error};
use crate::escape::label;
use crate::model::ImageFiles;

/// A file, and the places that would suit it, the best first.
pub(super) struct ArchivedFile {
    pub(super) source: Found,
    places: Vec<PathBuf>,
}

/// The binary, its debug file, and the split or shared DWARF that covers `offsets`.
pub(super) fn needed(
    image: &Image,
    offsets: &FxHashSet<u64>,
    files: &ImageFiles,
) -> Vec<ArchivedFile> {
    let Some(identity) = ImageFiles::identity(image) else { return Vec::new() };
    let binary = files.local_binary(image);
    let debug = files.debug_file(image, binary.as_ref());
    if let (None, ImageKind::Binary, Some(path)) = (&binary, image.kind, image.paths.first()) {
        files.finder.note(format!(
            "the sampled build of {} is gone, so only its saved symbols are archived",
            label(path)
        ));
    }
    let companions = binary.as_ref().zip(debug.as_ref()).and_then(|(binary, debug)| {
        let (table, lines) =
            (SymbolTable::from_elf(&binary.file).ok()?, files.lines(image, debug)?);
        for &offset in offsets {
            lines.frames(table.link_address(FileOffset(offset)), &files.finder);
        }
        Some(lines.companions())
    });
    let companions = companions.into_iter().flatten();
    let companions = companions.filter_map(|(place, path)| {
        Some(ArchivedFile { source: Found::open(path)?, places: vec![place] })
    });
    let debug =
        debug.filter(|debug| binary.as_ref().is_none_or(|binary| binary.path != debug.path));
    let debug = debug
        .map(|source| ArchivedFile { source, places: vec![build_id_path(&identity, ".debug")] });
    // Of two builds that ran from one path, the second is kept by its identity.
    let own = image.paths.iter().filter(|path| path.is_absolute()).cloned();
    let binary = binary.map(|source| ArchivedFile {
        source,
        places: own.chain([build_id_path(&identity, "")]).collect(),
    });
    binary.into_iter().chain(debug).chain(companions).collect()
}

impl ArchivedFile {
    /// Copies the file to the first of its places that is free. It is there already if none is.
    pub(super) fn copy_under(mut self, root: &Path) -> Result<(), Error> {
        let samples = reroot(root, &SessionDir::new(SessionDir::DEFAULT).samples());
        let metadata = self.source.file.metadata().at(&self.source.path)?;
        let create = |path: &Path| {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::options()
                .write(true)
                .create_new(true)
                .mode(metadata.permissions().mode() & 0o755 | 0o400)
                .open(path)
        };
        for path in self
            .places
            .iter()
            .map(|place| reroot(root, place))
            .filter(|path| !path.starts_with(&samples))
        {
            use io::ErrorKind::{AlreadyExists, InvalidFilename, NotADirectory};
            let mut copy = match create(&path) {
                Err(error)
                    if matches!(error.kind(), AlreadyExists | NotADirectory | InvalidFilename) =>
                {
                    continue;
                }
                created => created.at(&path)?,
            };
            let source = &mut self.source.file;
            source.rewind().and_then(|()| io::copy(source, &mut copy)).at(&path)?;
            // opannotate compares it with the time of the source.
            return metadata.modified().and_then(|time| copy.set_modified(time)).at(&path);
        }
        Ok(())
    }
}
