//! Anonymous code that is a copy of a file's, made to get huge pages.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::reach::Wanted;
use crate::model::{Code, Sighting};

/// Compares the sampled page with the file. Linkers may leave a few pages between a segment's
/// place in memory and its place in the file, so the neighbours of `expected` are tried too.
/// Gives what turns an address into a file offset.
pub(super) fn confirm(file: &Code, sighting: &Sighting, expected: u64) -> Option<u64> {
    const PAGE: u64 = 4096;
    let page_of = |file: &File, at| {
        let mut page = [0; PAGE as usize];
        file.read_at(&mut page, at).ok().map(|_| page)
    };
    let address = sighting.address.0 / PAGE * PAGE;
    let running = page_of(&File::open(format!("/proc/{}/mem", sighting.task.tid)).ok()?, address)?;
    let opened = Wanted::of(file)?.candidates(sighting).next()?;
    let biases = [0, -1, 1, -2, 2].map(|pages| expected.wrapping_add_signed(pages * PAGE as i64));
    biases
        .into_iter()
        .find(|&bias| page_of(&opened.file, address.wrapping_add(bias)) == Some(running))
}
