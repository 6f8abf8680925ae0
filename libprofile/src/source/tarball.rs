//! An archive as one file: a tar, compressed with zstd or gzip.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Component, Path};
use std::time::{Duration, UNIX_EPOCH};

use flate2::write::GzEncoder;
use tempfile::{NamedTempFile, TempDir};

use crate::error::{At, Error};
use crate::escape::label;

const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// Enough to reach a tar's mark.
pub(crate) const HEADER_BYTES: u64 = 512;
const MAX_UNPACKED_BYTES: u64 = 16 << 30;
/// Real archives shrink about fourfold. The allowance is for small ones that are mostly padding.
const MAX_EXPANSION: u64 = 200;
const EXPANSION_ALLOWANCE: u64 = 64 << 20;
const MAX_ENTRIES: usize = 1_000_000;

/// How a tar is compressed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Packing {
    Plain,
    Gzip,
    Zstd,
}

impl Packing {
    /// That which a file name asks for.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "tar" => Some(Self::Plain),
            "gz" | "tgz" => Some(Self::Gzip),
            "zst" | "tzst" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// That of a file which begins with `start`.
    pub(crate) fn of_content(start: &[u8]) -> Option<Self> {
        if start.starts_with(ZSTD_MAGIC) {
            Some(Self::Zstd)
        } else if start.starts_with(GZIP_MAGIC) {
            Some(Self::Gzip)
        } else {
            (start.get(257..262) == Some(b"ustar")).then_some(Self::Plain)
        }
    }
}

/// Packs what `root` holds into a new file, which appears whole or not at all.
pub(crate) fn pack(root: &Path, target: &Path, packing: Packing) -> io::Result<()> {
    fn tar<W: Write>(root: &Path, out: W) -> io::Result<W> {
        let mut tar = tar::Builder::new(out);
        tar.sparse(false);
        tar.append_dir_all(".", root)?;
        tar.into_inner()
    }
    let draft = NamedTempFile::new_in(root.parent().unwrap_or(root))?;
    let mut out = BufWriter::new(draft.as_file());
    match packing {
        Packing::Plain => tar(root, &mut out),
        Packing::Gzip => tar(root, GzEncoder::new(&mut out, flate2::Compression::fast()))?.finish(),
        Packing::Zstd => {
            let mut encoder = zstd::Encoder::new(&mut out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            encoder.include_checksum(true)?;
            tar(root, encoder)?.finish()
        }
    }?;
    out.into_inner()?.sync_all()?;
    draft.persist_noclobber(target)?;
    Ok(())
}

/// Unpacks into a private directory. Only plain files are made, so no entry can lead out of it.
pub(crate) fn unpack(archive: &Path) -> Result<TempDir, Error> {
    let file = File::open(archive).at(archive)?;
    let directory =
        tempfile::Builder::new().prefix("oparchive").tempdir().at(&std::env::temp_dir())?;
    match unpack_into(file, directory.path()) {
        Ok(()) => Ok(directory),
        Err(error) => Err(Error::Archive { path: archive.into(), fault: error.to_string() }),
    }
}

fn unpack_into(file: File, root: &Path) -> io::Result<()> {
    let expanded = file.metadata()?.len().saturating_mul(MAX_EXPANSION);
    let limit = expanded.saturating_add(EXPANSION_ALLOWANCE).min(MAX_UNPACKED_BYTES);
    let too_large = || io::Error::other(format!("it unpacks to over {} MiB", limit >> 20));
    let mut file = BufReader::new(file);
    let mut content: Box<dyn Read> = match Packing::of_content(file.fill_buf()?) {
        Some(Packing::Zstd) => Box::new(zstd::Decoder::with_buffer(file)?),
        Some(Packing::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        Some(Packing::Plain) | None => Box::new(file),
    };
    let mut header = Vec::new();
    content.by_ref().take(HEADER_BYTES).read_to_end(&mut header)?;
    if !matches!(Packing::of_content(&header), Some(Packing::Plain)) {
        return Err(io::Error::other(
            "it is not a tar file, plain or compressed with zstd or gzip",
        ));
    }
    let mut tar = tar::Archive::new(header.as_slice().chain(content).take(limit));
    let mut claimed = 0u64;
    for (index, entry) in tar.entries()?.enumerate() {
        let mut entry = entry?;
        claimed = claimed.saturating_add(entry.size());
        if claimed > limit {
            return Err(too_large());
        }
        if index == MAX_ENTRIES {
            return Err(io::Error::other(format!("it has over {MAX_ENTRIES} entries")));
        }
        let name = entry.path()?.into_owned();
        let kind = entry.header().entry_type();
        let inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !name.components().all(inside) || !(kind.is_file() || kind.is_dir()) {
            let name = label(&name);
            return Err(io::Error::other(format!(
                "its entry {name} is not a plain file inside it"
            )));
        }
        if kind.is_file() {
            let path = root.join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut file = File::create(path)?;
            if io::copy(&mut entry, &mut file)? != entry.size() {
                return Err(io::Error::other("it is cut short"));
            }
            // A tar keeps whole seconds; rounding up keeps a binary newer than its source.
            let modified = Duration::from_secs(entry.header().mtime()?.saturating_add(1));
            UNIX_EPOCH.checked_add(modified).map_or(Ok(()), |time| file.set_modified(time))?;
        }
    }
    // The compressor's checksum comes after the tar's end.
    let mut rest = tar.into_inner();
    io::copy(&mut rest, &mut io::sink())?;
    if rest.limit() == 0 { Err(too_large()) } else { Ok(()) }
}
