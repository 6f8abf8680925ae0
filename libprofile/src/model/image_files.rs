//! The binaries and debug files of sampled images. Each is checked against the sampled identity.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use libimage::debug::{Finder, Found, Lines};
use libimage::{Identity, SymbolTable};
use libstore::{Host, Image, ImageKey, ImageKind};

use crate::escape::label;

/// Finds the files of a profile's images.
#[derive(Debug)]
pub(crate) struct ImageFiles {
    pub(crate) finder: Finder,
    kernels: Vec<PathBuf>,
}

impl ImageFiles {
    pub(super) fn new(finder: Finder) -> Self {
        Self { finder, kernels: Vec::new() }
    }

    pub(super) fn look_for_kernels_of<'a>(&mut self, hosts: impl IntoIterator<Item = &'a Host>) {
        let places = |Host { kernel, .. }: &Host| {
            [
                format!("/usr/lib/debug/boot/vmlinux-{kernel}"),
                format!("/usr/lib/debug/lib/modules/{kernel}/vmlinux"),
                format!("/lib/modules/{kernel}/build/vmlinux"),
                format!("/boot/vmlinux-{kernel}"),
            ]
        };
        let kernels: IndexSet<String> = hosts.into_iter().flat_map(places).collect();
        self.kernels = kernels.into_iter().map(Into::into).collect();
    }

    /// What a file must match. Generated code and modules have no file that offsets apply to.
    pub(crate) fn identity(image: &Image) -> Option<Identity> {
        match (image.kind, &image.key) {
            (ImageKind::Binary | ImageKind::Kernel | ImageKind::Vdso, ImageKey::BuildId(id)) => {
                Some(Identity::BuildId(id.clone()))
            }
            (ImageKind::Binary, ImageKey::Hash(hash)) => Some(Identity::Hash(*hash)),
            _ => None,
        }
    }

    /// Has files checked against the layout that its saved table records.
    pub(crate) fn note_saved_table(&self, image: &Image, table: &SymbolTable) {
        if let Some(identity) = Self::identity(image).filter(|_| image.kind == ImageKind::Binary) {
            self.finder.expect_segments(identity, table.segments().clone());
        }
    }

    fn paths(&self, image: &Image) -> Vec<PathBuf> {
        let kernels = self.kernels.iter().filter(|_| image.kind == ImageKind::Kernel);
        image.paths.iter().chain(kernels).cloned().collect()
    }

    /// The binary, if it is on this machine.
    pub(crate) fn local_binary(&self, image: &Image) -> Option<Found> {
        self.finder.binary(&Self::identity(image)?, &self.paths(image))
    }

    /// The binary, from a debuginfod server if need be.
    pub(crate) fn binary(&self, image: &Image) -> Option<Found> {
        self.local_binary(image).or_else(|| self.finder.download_binary(&Self::identity(image)?))
    }

    /// The file with the most debug data, which may be the binary.
    pub(crate) fn debug_file(&self, image: &Image, binary: Option<&Found>) -> Option<Found> {
        self.finder.debug_file(&Self::identity(image)?, &self.paths(image), binary)
    }

    /// The line information in `source`.
    pub(crate) fn lines(&self, image: &Image, source: &Found) -> Option<Lines> {
        match Lines::open(source, &image.paths, &self.finder) {
            Err(libimage::Error::Lacks(_)) => None,
            result => self.readable(&source.path, result),
        }
    }

    /// Turns the failure to read a file into a note.
    pub(super) fn readable<T>(&self, path: &Path, result: Result<T, libimage::Error>) -> Option<T> {
        result.map_err(|error| self.finder.note(format!("{}: {error}", label(path)))).ok()
    }
}
