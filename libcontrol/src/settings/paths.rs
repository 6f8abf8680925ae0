//! The settings that name files. A relative path starts from `base`: the working directory for a
//! flag, and its own directory for a file.

use std::fs;
use std::path::{Path, PathBuf};

use super::Settings;

/// As the kernel's file, this files its samples under `no-vmlinux`.
const NO_KERNEL_FILE: &str = "none";

impl Settings {
    /// Sets the image filter from a comma list of paths, or `all`.
    pub fn set_image_filter(&mut self, list: &str, base: &Path) {
        self.image = images(Path::new(list), base);
    }

    /// Gives the paths that a file spelt out the meaning that they have as flags.
    pub(super) fn with_resolved_paths(mut self, base: &Path) -> Self {
        self.image = self.image.iter().flat_map(|list| images(list, base)).collect();
        let vmlinux = self.vmlinux.filter(|path| !path.as_os_str().is_empty());
        self.vmlinux =
            vmlinux.map(|path| if Self::is_no_vmlinux(&path) { path } else { base.join(path) });
        self
    }

    /// Whether `vmlinux` is the word for having no kernel's file, rather than a path.
    pub fn is_no_vmlinux(vmlinux: &Path) -> bool {
        vmlinux == Path::new(NO_KERNEL_FILE)
    }

    /// A note for each file that is named and not there. That is no error: a binary may be in a
    /// container or still to be built, and an upgrade of the kernel must not stop the service.
    pub fn missing_files(&self) -> Vec<String> {
        let images = self.image.iter().filter(|path| !path.is_file()).map(|path| {
            format!("the image filter names {path:?}, which is no file here; it matches only once a binary runs from that path")
        });
        let kernel =
            self.vmlinux.iter().filter(|path| !Self::is_no_vmlinux(path) && !path.is_file());
        let kernel = kernel.map(|path| {
            format!("vmlinux names {path:?}, which is no file here, so the kernel will have no source lines")
        });
        images.chain(kernel).collect()
    }
}

fn images(list: &Path, base: &Path) -> Vec<PathBuf> {
    let text = list.to_string_lossy();
    // A file may have a comma in its own path.
    let is_one_path = text.contains(',') && base.join(list).is_file();
    let paths = text.split(|c| c == ',' && !is_one_path).map(str::trim);
    let paths = paths.filter(|path| !matches!(*path, "" | "all"));
    paths.map(|path| without_links(&base.join(path))).collect()
}

/// The path as the kernel will report it, even if its last parts do not exist yet.
fn without_links(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        let mut resolved = fs::canonicalize(start).ok()?;
        resolved.extend(path.strip_prefix(start).ok()?);
        Some(resolved)
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.into())
}
