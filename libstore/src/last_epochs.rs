//! A copy of the newest epochs' rows, in a file beside the catalog.
//!
//! SQLite takes a damaged frame for the end of its WAL, and drops every later commit without a
//! word. The copy is written after each commit, so a catalog that is behind it has lost slices.

use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::epoch::Epoch;
use crate::layout;
use crate::varint::{Cursor, put_all};

const FILE: &str = "last-epochs";
/// More than a WAL ever holds commits for, and few enough for one block of the disk.
const MOST_EPOCHS: usize = 64;
/// Every copy has this size, so only the first needs room on the disk.
const FILE_BYTES: usize = 4096;

/// The slices are stored whether or not this succeeds; a copy that is behind claims nothing.
pub(crate) fn write(store: &Path, epochs: &[Epoch]) {
    let mut rows = Vec::new();
    for epoch in &epochs[epochs.len().saturating_sub(MOST_EPOCHS)..] {
        put_all(&mut rows, [epoch.id.into(), epoch.form(), epoch.slices.into()]);
        put_all(&mut rows, [epoch.start as u64, epoch.end as u64, epoch.samples]);
    }
    rows.resize(FILE_BYTES - 4, 0);
    rows.extend(crc32fast::hash(&rows).to_le_bytes());
    let file = layout::private_file().open(store.join(FILE));
    let _ = file.and_then(|file| file.write_all_at(&rows, 0));
}

/// Oldest first; none if the file is missing or damaged.
pub(crate) fn read(store: &Path) -> Vec<Epoch> {
    let mut bytes = [0; FILE_BYTES];
    let is_read = layout::open_regular(&store.join(FILE))
        .is_ok_and(|mut file| file.read_exact(&mut bytes).is_ok());
    let (rows, crc) = bytes.split_at(FILE_BYTES - 4);
    if !is_read || crc != crc32fast::hash(rows).to_le_bytes() {
        return Vec::new();
    }
    let mut rows = Cursor(rows);
    let next = || {
        let empty = Epoch::of_form(rows.u32().filter(|&id| id != 0)?, rows.u64()?);
        Some(Epoch {
            slices: rows.u32()?,
            start: rows.u64()? as i64,
            end: rows.u64()? as i64,
            samples: rows.u64()?,
            ..empty
        })
    };
    std::iter::from_fn(next).collect()
}
