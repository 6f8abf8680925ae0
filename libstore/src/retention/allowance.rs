//! Which epoch to thin next, and how far.
//!
//! Each stretch of time has an allowance: the last day has a fifth of the cap, and all older time up
//! to the age limit has two fifths. The rest is left for recent epochs at full detail. Only when room
//! is needed is the oldest epoch that takes more than its allowance thinned down to it.

use std::fs;

use rustc_hash::FxHashSet;

use super::Retention;
use super::owners::Owners;
use super::rewrite::{Input, Rewrite};
use crate::dictionary::{self, Dictionary};
use crate::epoch::Epoch;
use crate::error::Error;
use crate::layout::{self, disk_usage};
use crate::model::{SECOND, Time};
use crate::slice_entry::SliceEntry;
use crate::writer::{DAY, Writer};

const LAST_DAYS_PART: f64 = 0.2;
const OLDER_DAYS_PART: f64 = 0.4;
/// The last day's part is first shared by 21 seconds, and then by four times as long.
const SPAN_STEP: Time = 4;
const SHORTER_SPANS: u32 = 7;
/// The age that allowances are reckoned for when there is no limit.
const USUAL_AGE: Time = 30 * DAY;
/// Where symbols and the catalog take the rest, all days get by on less before any is removed.
const SQUEEZES: [f64; 4] = [1.0, 0.5, 0.25, 0.125];
/// An epoch that is nearer to its allowance than this is left alone.
const TOLERANCE: f64 = 1.25;
/// Fewer rows share less of their stacks, so each takes more room.
const LOSS_OF_SHARING: f64 = 1.12;
/// Thinning cannot help an epoch that is this small, or mostly symbols and half-empty disk blocks.
const LEAST_SAMPLE_BYTES: u64 = 32 << 10;
const LEAST_SAMPLE_PART: u64 = 4;
/// Each slice adds an error of its own, so a day needs this times the root of their number.
const LEAST_BYTES_FOR_ONE_SLICE: f64 = (256 << 10) as f64;
/// A thinned slice keeps a row for each exact total, so it must be long enough to hold as many more.
const LEAST_BYTES_FOR_A_TOTAL: f64 = 100.0;
/// No epoch is longer than this part of the age limit, or a day.
const LEAST_EPOCHS: Time = 8;
const RESOLUTIONS: [u32; 4] = [60, 600, 3600, 21_600];
const COARSEST_RESOLUTION: u32 = 86_400;
/// With fewer rows a day, shares would mislead. Such a day is removed instead.
const LEAST_ROWS_A_DAY: f64 = 4096.0;

impl Retention {
    /// The bytes that a second of history may take. A recent one shares with `recent_span`.
    fn allowance(&self, recent_span: Option<Time>) -> f64 {
        let cap = self.max_bytes.unwrap_or(u64::MAX) as f64;
        let older = OLDER_DAYS_PART * cap / seconds(self.reckoned_age());
        recent_span.map_or(older, |span| older.max(LAST_DAYS_PART * cap / seconds(span)))
    }

    fn reckoned_age(&self) -> Time {
        self.max_age().unwrap_or(USUAL_AGE)
    }
}

fn seconds(time: Time) -> f64 {
    time.max(1) as f64 / SECOND as f64
}

/// The length of the shortest slices that so many bytes a second leave accurate.
fn finest_resolution(per_second: f64, exact_totals: usize) -> u32 {
    let is_long_enough = |&length: &u32| {
        let slices_a_day = seconds(DAY) / f64::from(length);
        per_second * seconds(DAY) >= LEAST_BYTES_FOR_ONE_SLICE * slices_a_day.sqrt()
            && per_second * f64::from(length) >= LEAST_BYTES_FOR_A_TOTAL * exact_totals as f64
    };
    RESOLUTIONS.into_iter().find(is_long_enough).unwrap_or(COARSEST_RESOLUTION)
}

impl Writer {
    /// The epoch that is being written is thinned only if that `is_urgent`.
    pub(super) fn next_to_thin(&self, is_urgent: bool) -> Result<Option<Rewrite>, Error> {
        let epochs = &self.epochs.list;
        let candidates = &epochs[..epochs.len().saturating_sub(usize::from(!is_urgent))];
        let mut sizes = Vec::new();
        for squeeze in SQUEEZES {
            for (index, epoch) in candidates.iter().enumerate() {
                if index == sizes.len() {
                    sizes.push(self.sample_bytes(epoch)?);
                }
                if let Some(rewrite) = self.plan(index, sizes[index], squeeze)? {
                    return Ok(Some(rewrite));
                }
            }
        }
        Ok(None)
    }

    fn plan(&self, index: usize, bytes: u64, squeeze: f64) -> Result<Option<Rewrite>, Error> {
        let epoch = self.epochs.list[index];
        let is_recent = self.is_recent(&epoch);
        let per_second = squeeze * self.retention.allowance(is_recent.then(|| self.recent_span()));
        let length = seconds(epoch.end.saturating_sub(epoch.start));
        let allowed = per_second * length;
        if bytes < LEAST_SAMPLE_BYTES
            || bytes as f64 <= TOLERANCE * allowed
            || LEAST_SAMPLE_PART * bytes < self.footprint(index)?
        {
            return Ok(None);
        }
        let share = (allowed / bytes as f64).powf(LOSS_OF_SHARING);
        let least_rows = LEAST_ROWS_A_DAY * length / seconds(DAY);
        let mut inputs = Vec::from_iter(self.epoch_to_join(index)?.map(Input::whole));
        inputs.push(Input { epoch, share, least_rows });

        let fitting = finest_resolution(per_second, self.exact_totals(&epoch)?);
        let resolution = inputs.iter().map(|input| input.epoch.resolution).fold(fitting, u32::max);
        if self.thinning.futile.contains(&(epoch.id, resolution, is_recent)) {
            return Ok(None);
        }
        let first = inputs[0].epoch;
        let result = Epoch::empty(first.id, resolution, first.revision + 1);
        Ok(Some(Rewrite { inputs, result, keeps_ticks: is_recent, least_gain: bytes / 10 }))
    }

    /// How many of the epoch's totals thinning would keep exact.
    fn exact_totals(&self, epoch: &Epoch) -> Result<usize, Error> {
        let owners = Owners::in_dictionary(&Dictionary::load(&self.catalog, epoch.id)?);
        let totals = epoch.totals(&self.catalog)?.unwrap_or_default();
        let keys = totals.iter().map(|total| (total.image, total.event, owners.of(total.context)));
        Ok(FxHashSet::from_iter(keys).len())
    }

    /// The time that shares the last day's part: less than a day while there is less history, so
    /// that minutes are not thinned as if they had to last. It grows in steps, as each thins again.
    pub(super) fn recent_span(&self) -> Time {
        let epochs = || self.epochs.list.iter();
        let start = epochs().map(|epoch| epoch.start).min().unwrap_or(0);
        let length = epochs().map(|epoch| epoch.end).max().unwrap_or(0).saturating_sub(start);
        let spans = (0..SHORTER_SPANS).map(|steps| DAY / SPAN_STEP.pow(steps));
        spans.take_while(|&span| span >= length).last().unwrap_or(DAY)
    }

    /// Whether it ended within a day of the newest.
    fn is_recent(&self, epoch: &Epoch) -> bool {
        self.epochs.list.last().is_some_and(|newest| newest.end.saturating_sub(epoch.end) <= DAY)
    }

    /// A busy day has a hundred epochs, each with a file per binary, so thinned ones are joined.
    fn epoch_to_join(&self, index: usize) -> Result<Option<Epoch>, Error> {
        let Some(before) = index.checked_sub(1) else { return Ok(None) };
        let (earlier, later) = (self.epochs.list[before], self.epochs.list[index]);
        let joins = earlier.revision > 0
            && self.is_recent(&earlier) == self.is_recent(&later)
            && self.footprint(before)? < self.retention.epoch_bytes() / 2;
        let is_same_day = earlier.start.div_euclid(DAY) == later.start.div_euclid(DAY);
        Ok((joins && (is_same_day || self.may_span_days(&earlier, &later)?)).then_some(earlier))
    }

    /// Days that share an epoch expire together, so that is only for when their files are so small
    /// that much of the room goes to half-empty disk blocks.
    fn may_span_days(&self, earlier: &Epoch, later: &Epoch) -> Result<bool, Error> {
        let longest = self.retention.reckoned_age() / LEAST_EPOCHS;
        let on_disk = disk_usage(&earlier.directory(&self.store));
        Ok(later.end.saturating_sub(earlier.start) <= longest
            && 3 * self.sample_bytes(earlier)? < 2 * on_disk)
    }

    /// What thinning could shrink: the content of the epoch's files, and its slices' rows.
    fn sample_bytes(&self, epoch: &Epoch) -> Result<u64, Error> {
        let files = layout::entries(&epoch.directory(&self.store));
        let content: u64 = files.flat_map(fs::symlink_metadata).map(|file| file.len()).sum();
        Ok(content + SliceEntry::bytes_of_rows(&self.catalog, epoch.id)?)
    }

    /// What expiring the epoch would free, apart from its rows.
    fn footprint(&self, index: usize) -> Result<u64, Error> {
        let epoch = self.epochs.list[index];
        let next_id = self.epochs.list.get(index + 1).map_or(u32::MAX, |next| next.id);
        let images = dictionary::images_last_used_in(&self.catalog, epoch.id..next_id)?;
        let symbols: u64 = images.iter().map(|key| disk_usage(&self.symbols.path(key))).sum();
        Ok(symbols + disk_usage(&epoch.directory(&self.store)))
    }
}
