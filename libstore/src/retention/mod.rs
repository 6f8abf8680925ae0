//! Keeping a store within its age and size. Old epochs are merged, then thinned, and go last.

mod allowance;
mod balance;
mod draft;
mod excerpt;
mod expiry;
mod gatherer;
mod owners;
mod random;
mod rewrite;
mod thinning;

use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::epoch::Epoch;
use crate::error::Error;
use crate::layout::disk_usage;
use crate::model::Time;
use crate::writer::{DAY, Writer};
pub use excerpt::{Excerpt, ExcerptPart, Excerpts};
use rewrite::Rewrite;

/// How old an epoch must be for its slices to be merged to so many seconds, coarsest first.
const TIERS: [(Time, u32); 2] = [(3 * DAY, 600), (DAY, 60)];
const MAX_EPOCH_BYTES: u64 = 64 << 20;
/// What the WAL may grow by between two checks of the cap.
const WAL_ALLOWANCE: u64 = 256 << 10;

/// How much history a store keeps. The default keeps everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// Epochs that ended longer ago are removed.
    pub max_age: Option<Duration>,
    /// The cap on all of the store's files together. Younger epochs are thinned to stay below it,
    /// and removed only if that is not enough.
    pub max_bytes: Option<u64>,
}

impl Retention {
    /// Epochs are a small part of the cap, so that expiring one costs little history.
    pub(crate) fn epoch_bytes(&self) -> u64 {
        self.max_bytes.map_or(MAX_EPOCH_BYTES, |cap| MAX_EPOCH_BYTES.min(cap / 8))
    }

    fn max_age(&self) -> Option<Time> {
        self.max_age.and_then(|age| Time::try_from(age.as_nanos()).ok())
    }
}

/// An epoch's ID, and the resolution and ticks that thinning leaves it.
type Attempt = (u32, u32, bool);

/// What the writer has learnt by trying to thin.
#[derive(Default)]
pub(crate) struct ThinningState {
    /// Nothing could be thinned when that was last tried, so only need makes it worth trying again.
    pub(crate) is_resting: bool,
    /// What did not shrink its epoch, or failed.
    futile: FxHashSet<Attempt>,
    /// Those attempts were made under the allowances of this [`Writer::recent_span`].
    recent_span: Time,
    /// Writing goes on after a failure, and the next [`Writer::maintain`] tells of it.
    failure: Option<Error>,
}

impl Writer {
    /// Changes the limits, from the next write or [`Self::maintain`] on.
    pub fn set_retention(&mut self, retention: Retention) {
        self.retention = retention;
        self.thinning = ThinningState::default();
    }

    /// Expires what is too old, thins or expires what is over the cap, and merges one epoch that is
    /// due. Returns whether it merged one, as more may then be due.
    pub fn maintain(&mut self, now: Time) -> Result<bool, Error> {
        let max_age = self.retention.max_age();
        let age = |epoch: &Epoch| now.saturating_sub(epoch.end);
        while let Some(index) =
            self.epochs.list.iter().position(|epoch| max_age.is_some_and(|max| age(epoch) > max))
        {
            self.expire(index)?;
        }
        self.make_room(0)?;
        let merged = self.merge_one(now)?;
        self.thinning.failure.take().map_or(Ok(merged), Err)
    }

    /// The end of the last epoch that was removed for room, if any was since the last call.
    pub fn take_removed_until(&mut self) -> Option<Time> {
        self.removed_until.take()
    }

    fn merge_one(&mut self, now: Time) -> Result<bool, Error> {
        let due = self.epochs.list.iter().find_map(|epoch| {
            let age = now.saturating_sub(epoch.end);
            let (_, resolution) = TIERS.into_iter().find(|(older_than, _)| age > *older_than)?;
            (resolution > epoch.resolution).then_some((*epoch, resolution))
        });
        let Some((epoch, resolution)) = due else { return Ok(false) };
        // The merged copy stands beside the original for a moment.
        match self.make_room(disk_usage(&epoch.directory(&self.store))) {
            Err(Error::OverCap { .. }) => return Ok(false),
            result => result?,
        }
        if self.epochs.list.contains(&epoch) {
            self.rewrite(&Rewrite::merging(epoch, resolution))?;
        }
        Ok(true)
    }

    /// Thins, and then expires, epochs until `needed` more bytes fit under the cap.
    pub(crate) fn make_room(&mut self, needed: u64) -> Result<(), Error> {
        let Some(cap) = self.retention.max_bytes else { return Ok(()) };
        let over_cap = Error::OverCap { needed, cap };
        // History is not given up for something that could never fit.
        if needed > cap / 2 {
            return Err(over_cap);
        }
        let has_room = |writer: &Self, bytes| writer.disk_usage() + WAL_ALLOWANCE + bytes <= cap;
        // Thinning begins early, since its copy stands beside the original for a moment too.
        while !has_room(self, needed.max(self.retention.epoch_bytes())) {
            let is_urgent = !has_room(self, needed);
            if (is_urgent || !self.thinning.is_resting) && self.thin_one(is_urgent) {
                continue;
            }
            self.thinning.is_resting = true;
            if !is_urgent || self.epochs.list.is_empty() {
                break;
            }
            self.removed_until = Some(self.epochs.list[0].end);
            self.expire(0)?;
        }
        if !has_room(self, needed) {
            // Samples come before names.
            self.fresh_symbols.clear();
            self.reserved_symbols.clear();
            self.remove_unused_symbols()?;
        }
        if has_room(self, needed) { Ok(()) } else { Err(over_cap) }
    }

    /// Returns whether it is worth calling again.
    fn thin_one(&mut self, is_urgent: bool) -> bool {
        let recent_span = self.recent_span();
        if std::mem::replace(&mut self.thinning.recent_span, recent_span) != recent_span {
            self.thinning.futile.clear();
        }
        let rewrite = match self.next_to_thin(is_urgent) {
            Ok(Some(rewrite)) => rewrite,
            Ok(None) => return false,
            Err(error) => {
                self.thinning.failure = Some(error);
                return false;
            }
        };
        let before = self.disk_usage();
        let futile_for = match self.rewrite(&rewrite) {
            Ok(()) if before.saturating_sub(self.disk_usage()) >= rewrite.least_gain => None,
            Ok(()) => Some(&rewrite.result),
            // Expiry may yet make the room that it lacked.
            Err(error) if error.is_disk_full() => return false,
            Err(error) => {
                self.thinning.failure = Some(error);
                rewrite.epochs().last()
            }
        };
        let (resolution, keeps_ticks) = (rewrite.result.resolution, rewrite.keeps_ticks);
        self.thinning
            .futile
            .retain(|&(id, ..)| self.epochs.list.iter().any(|epoch| epoch.id == id));
        self.thinning.futile.extend(futile_for.map(|epoch| (epoch.id, resolution, keeps_ticks)));
        true
    }
}
