//! Some slices with all that they refer to, whole or thinned, for those who copy them elsewhere.

use std::ops::Range;

use super::draft::Draft;
use super::gatherer::Gatherer;
use crate::caveat::Caveat;
use crate::detailed::{DetailedSample, SliceDetails, Thinning};
use crate::error::Error;
use crate::follower::News;
use crate::model::{Cause, ImageId, Loss, SECOND, Time};
use crate::shared_table::SharedTable;
use crate::slice_entry::{SliceEntry, SliceInfo};

const MINUTE_IN_SECONDS: u32 = 60;

/// A slice, or neighbours that were joined. Its IDs are those of its snapshot.
#[derive(Debug)]
#[non_exhaustive]
pub struct Excerpt {
    /// Its time, accounts and losses. Damaged blocks are among those, and not among its samples.
    pub info: SliceInfo,
    /// The rest, apart from its thinning, which each part has.
    pub details: SliceDetails,
    /// Its samples. Waits are thinned apart from the others, which they would else crowd out.
    pub parts: Vec<ExcerptPart>,
    /// Whether it was thinned here, and not just in the store.
    pub is_thinned: bool,
    /// The slices that the store has merged into it began within one period of this length.
    pub resolution: Time,
}

/// Samples that were thinned together, if at all.
#[derive(Debug)]
#[non_exhaustive]
pub struct ExcerptPart {
    /// Grouped by image, event and context.
    pub samples: Vec<DetailedSample>,
    /// What they refer to, and nothing else.
    pub table: SharedTable,
    /// Present if they were thinned, here or in the store.
    pub thinning: Option<Thinning>,
}

/// Makes excerpts of the slices in some [`News`].
pub struct Excerpts<'a> {
    news: &'a News,
    gatherer: Gatherer<'a>,
}

impl<'a> Excerpts<'a> {
    /// It keeps the shared table that it read last, so neighbours are best read in order.
    pub fn new(news: &'a News) -> Self {
        let snapshot = news.snapshot();
        let directory = news.part().epoch.directory(&snapshot.store);
        Self { news, gatherer: Gatherer::new(&snapshot.dictionary, [directory].into_iter()) }
    }

    /// Passes on the slices at these `positions`, one excerpt at a time. With `rows_per_minute`,
    /// their samples are thinned to about so many rows, and so are their waits.
    pub fn read<E: From<Error>>(
        &mut self,
        positions: Range<usize>,
        rows_per_minute: Option<u32>,
        mut take: impl FnMut(Excerpt) -> Result<(), E>,
    ) -> Result<(), E> {
        let slices = &self.news.part().slices[positions];
        let wait_images = &self.news.snapshot().dictionary.wait_images;
        let is_wait = |image| wait_images.contains(&image);
        let count = |slices: &[SliceEntry], waits: bool| -> f64 {
            let blocks = slices.iter().flat_map(SliceEntry::blocks);
            blocks.filter(|it| is_wait(it.image) == waits).map(|it| it.samples as f64).sum()
        };
        let length: f64 = slices.iter().map(|it| it.info.end.abs_diff(it.info.start) as f64).sum();
        let minutes = (length / (60 * SECOND) as f64).max(1.0);
        let budget = rows_per_minute.map_or(f64::INFINITY, |rows| f64::from(rows) * minutes);
        let [samples, waits] = [false, true].map(|waits| count(slices, waits));
        if samples.max(waits) <= budget {
            let whole = |slices| take(self.excerpt(slices, |_| true, None)?);
            return slices.chunks(1).try_for_each(whole);
        }
        for run in slices.chunk_by(can_be_joined) {
            let rows = budget * count(run, false) / samples.max(1.0);
            let mut excerpt = self.excerpt(run, |image| !is_wait(image), Some(rows))?;
            if count(run, true) > 0.0 {
                let rows = budget * count(run, true) / waits;
                excerpt.add_samples_of(self.excerpt(run, is_wait, Some(rows))?, run);
            }
            take(excerpt)?;
        }
        Ok(())
    }

    fn excerpt(
        &mut self,
        slices: &'a [SliceEntry],
        wanted: impl Fn(ImageId) -> bool,
        rows: Option<f64>,
    ) -> Result<Excerpt, Error> {
        let mut draft = Draft::new(&slices[0], MINUTE_IN_SECONDS, true);
        draft.allow_rows(rows.unwrap_or(0.0), rows.is_some());
        for slice in slices {
            draft.make_room(&self.gatherer.owners);
            self.gatherer.read(0, slice, &wanted, &mut draft)?;
        }
        let (SliceEntry { mut info, mut details, .. }, content) = self.gatherer.finish(draft)?;
        let snapshot = self.news.snapshot();
        // A file that the writer has just merged away looks like damage.
        if is_damaged(&info, &details) && !snapshot.still_has(&self.news.part().epoch) {
            return Err(Error::Changed);
        }
        let counts = content.samples.iter().map(|row| row.sample.count);
        info.samples = counts.fold(0, u64::saturating_add);
        let source_images = &snapshot.dictionary.source_images;
        let table = SharedTable::new(content.calls, source_images, content.source_frames);
        let part = ExcerptPart {
            samples: content.samples,
            table: table.with_processes(content.processes),
            thinning: details.thinning.take(),
        };
        let is_thinned = rows.is_some() && part.thinning.is_some();
        let resolution = Time::from(self.news.part().epoch.resolution) * SECOND;
        Ok(Excerpt { info, details, parts: vec![part], is_thinned, resolution })
    }
}

impl Excerpt {
    /// Takes in `other`, which has other images of the same `slices`, and the damage found there.
    fn add_samples_of(&mut self, other: Self, slices: &[SliceEntry]) {
        // Both have what the slices had lost before, and that must count once.
        let [samples, stacks, processes] =
            slices.iter().fold(damage(&other.info, &other.details), |found, slice| {
                let known = damage(&slice.info, &slice.details);
                std::array::from_fn(|at| found[at].saturating_sub(known[at]))
            });
        self.info.add_loss(Loss { event: None, cause: Cause::Damaged, samples });
        if stacks > 0 || processes > 0 {
            self.details.caveats.add(Caveat::DetailsLost { stacks, processes });
        }
        self.info.samples = self.info.samples.saturating_add(other.info.samples);
        self.is_thinned |= other.is_thinned;
        self.parts.extend(other.parts);
    }
}

/// Without ticks, a slice's own ends are all that says when its samples were taken.
fn can_be_joined(earlier: &SliceEntry, later: &SliceEntry) -> bool {
    let tick = earlier.details.ticks.step();
    tick.is_some()
        && (tick, earlier.info.end) == (later.details.ticks.step(), later.info.start)
        && earlier.info.host == later.info.host
}

/// The samples that damage has cost, and those that it has cost their callers or their process.
fn damage(info: &SliceInfo, details: &SliceDetails) -> [u64; 3] {
    let losses = info.losses.iter().filter(|loss| loss.cause == Cause::Damaged);
    let details = details.caveats.iter().find_map(|caveat| match *caveat {
        Caveat::DetailsLost { stacks, processes } => Some((stacks, processes)),
        _ => None,
    });
    let (stacks, processes) = details.unwrap_or_default();
    [losses.map(|loss| loss.samples).fold(0, u64::saturating_add), stacks, processes]
}

fn is_damaged(info: &SliceInfo, details: &SliceDetails) -> bool {
    damage(info, details) != [0; 3]
}
