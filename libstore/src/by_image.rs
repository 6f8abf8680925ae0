//! Reading one image after another. On a long history that reads each file in one go, and keeps
//! whatever the reader holds per image in the CPU's cache.

use std::collections::{BTreeMap, VecDeque};
use std::{iter, mem, panic, thread};

use crate::block::{Block, Known};
use crate::block_reader::BlockReader;
use crate::detailed::SliceDetails;
use crate::error::{At, Error};
use crate::model::ImageId;
use crate::slice_entry::{BlockEntry, SliceEntry, SliceInfo};
use crate::snapshot::{Part, Snapshot};

/// Each holds one image's sums, so this bounds memory.
const MOST_THREADS: usize = 8;
/// Few enough slices for their entries to stay in the CPU's first cache until they are decoded.
const WARMED_AT_ONCE: usize = 64;

/// A block, and where it belongs.
pub(crate) struct Placed<'a> {
    pub(crate) part: &'a Part,
    pub(crate) slice: &'a SliceEntry,
    pub(crate) entry: BlockEntry,
}

/// Whether blocks are read with their callers.
#[derive(Clone, Copy)]
pub(crate) enum Callers {
    Read,
    LeftOut,
}

/// The slices of `parts`, each beside its own.
pub(crate) fn slices_of<'a>(
    parts: impl IntoIterator<Item = &'a Part>,
) -> Vec<(&'a Part, &'a SliceEntry)> {
    parts.into_iter().flat_map(|part| iter::repeat(part).zip(&part.slices)).collect()
}

impl Snapshot {
    /// Like [`Self::scan`], but one image after another.
    pub fn scan_by_image(
        &self,
        wanted: impl FnMut(ImageId) -> bool,
        visit: impl FnMut(&SliceInfo, &Block),
    ) -> Result<u64, Error> {
        self.scan_parts_by_image(&Vec::from_iter(&self.parts), Callers::Read, wanted, visit)
    }

    /// Adds up each wanted image's blocks, several images at a time on as many threads, and passes
    /// the sums to `take` in order. Returns how many samples were lost to damage.
    pub fn sum_by_image<Sum: Default + Send>(
        &self,
        wanted: impl FnMut(ImageId) -> bool,
        add: impl Fn(&mut Sum, &SliceInfo, &Block) + Sync,
        take: impl FnMut(ImageId, Sum),
    ) -> Result<u64, Error> {
        let add = |sum: &mut Sum, slice: &SliceEntry, block: &Block| add(sum, &slice.info, block);
        self.sum_on_threads(Callers::Read, wanted, add, take)
    }

    /// Like [`Self::sum_by_image`], but the blocks have no callers. This is the fastest way to read.
    pub fn sum_leaves_by_image<Sum: Default + Send>(
        &self,
        wanted: impl FnMut(ImageId) -> bool,
        add: impl Fn(&mut Sum, &SliceInfo, &SliceDetails, &Block) + Sync,
        take: impl FnMut(ImageId, Sum),
    ) -> Result<u64, Error> {
        let add = |sum: &mut Sum, slice: &SliceEntry, block: &Block| {
            add(sum, &slice.info, &slice.details, block);
        };
        self.sum_on_threads(Callers::LeftOut, wanted, add, take)
    }

    fn sum_on_threads<Sum: Default + Send>(
        &self,
        callers: Callers,
        wanted: impl FnMut(ImageId) -> bool,
        add: impl Fn(&mut Sum, &SliceEntry, &Block) + Sync,
        mut take: impl FnMut(ImageId, Sum),
    ) -> Result<u64, Error> {
        let add_up = |(image, blocks): (ImageId, Vec<Placed<'_>>)| {
            let mut sum = Sum::default();
            self.read_image(&blocks, callers, |slice, block| add(&mut sum, slice, block))
                .map(|lost| (image, sum, lost))
        };
        let (images, mut damaged) =
            (self.blocks_by_image(slices_of(&self.parts), wanted), self.damaged);
        self.work_on_threads(images, add_up, |(image, sum, lost)| {
            damaged = damaged.saturating_add(lost);
            if self.dictionary.image(image) {
                take(image, sum);
            }
        })?;
        Ok(damaged)
    }

    /// Does several `jobs` at a time, and passes their results to `take` in order.
    pub(crate) fn work_on_threads<Job: Send, Done: Send>(
        &self,
        mut jobs: impl Iterator<Item = Job>,
        work: impl Fn(Job) -> Result<Done, Error> + Sync,
        mut take: impl FnMut(Done),
    ) -> Result<(), Error> {
        let threads =
            thread::available_parallelism().map_or(1, |cores| MOST_THREADS.min(2 * cores.get()));
        thread::scope(|scope| {
            let (mut running, work) = (VecDeque::new(), &work);
            loop {
                for job in jobs.by_ref().take(threads - running.len()) {
                    let thread = thread::Builder::new().spawn_scoped(scope, move || work(job));
                    running.push_back(thread.at(&self.store)?);
                }
                let Some(thread) = running.pop_front() else { return Ok(()) };
                take(thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?);
            }
        })
    }

    pub(crate) fn scan_parts_by_image(
        &self,
        parts: &[&Part],
        callers: Callers,
        wanted: impl FnMut(ImageId) -> bool,
        mut visit: impl FnMut(&SliceInfo, &Block),
    ) -> Result<u64, Error> {
        let mut images = self.blocks_by_image(slices_of(parts.iter().copied()), wanted);
        images.try_fold(self.damaged, |damaged, (_, blocks)| {
            let visit = |slice: &SliceEntry, block: &Block| visit(&slice.info, block);
            Ok(damaged.saturating_add(self.read_image(&blocks, callers, visit)?))
        })
    }

    /// Each image's blocks in the order written. Those of an unknown image are damage, and wanted.
    pub(crate) fn blocks_by_image<'a>(
        &'a self,
        slices: Vec<(&'a Part, &'a SliceEntry)>,
        mut wanted: impl FnMut(ImageId) -> bool,
    ) -> impl Iterator<Item = (ImageId, Vec<Placed<'a>>)> {
        let mut cursors = Vec::from_iter(slices.iter().map(|(_, slice)| slice.blocks()));
        // Each slice waits with its next block under that block's image.
        let mut waiting: BTreeMap<ImageId, Vec<(usize, BlockEntry)>> = BTreeMap::new();
        let mut due: Vec<usize> = (0..cursors.len()).collect();
        iter::from_fn(move || {
            for batch in mem::take(&mut due).chunks(WARMED_AT_ONCE) {
                batch.iter().for_each(|&slice| cursors[slice].warm());
                for &slice in batch {
                    let is_wanted = |image| wanted(image) || !self.dictionary.image(image);
                    if let Some(entry) = cursors[slice].next_of(is_wanted) {
                        waiting.entry(entry.image).or_default().push((slice, entry));
                    }
                }
            }
            let (image, mut blocks) = waiting.pop_first()?;
            blocks.sort_by_key(|&(slice, _)| slice);
            due.extend(blocks.iter().map(|&(slice, _)| slice));
            let place = |(index, entry): (usize, _)| {
                let (part, slice) = slices[index];
                Placed { part, slice, entry }
            };
            Some((image, blocks.into_iter().map(place).collect()))
        })
    }

    /// Gives the number of damaged samples.
    fn read_image(
        &self,
        blocks: &[Placed<'_>],
        callers: Callers,
        mut visit: impl FnMut(&SliceEntry, &Block),
    ) -> Result<u64, Error> {
        let mut damaged = 0u64;
        for file in blocks.chunk_by(|a, b| a.part.epoch.id == b.part.epoch.id) {
            let (epoch, last) = (&file[0].part.epoch, &file[file.len() - 1].entry);
            let mut reader = BlockReader::new(epoch.directory(&self.store), &self.dictionary);
            reader.files.read_ahead = last.position.saturating_add(last.length.into());
            let damaged_before = damaged;
            for Placed { slice, entry, .. } in file {
                let block = match callers {
                    Callers::Read => reader.with_calls(slice, entry, &self.tables)?,
                    Callers::LeftOut => reader.leaves(slice, entry)?,
                };
                match block {
                    Some(block) => visit(slice, block),
                    None => damaged = damaged.saturating_add(entry.samples),
                }
            }
            if damaged > damaged_before && !self.still_has(epoch) {
                return Err(Error::Changed);
            }
        }
        Ok(damaged)
    }
}
