//! Roll-ups: the samples of ten minutes or an hour, summed over hosts.
//!
//! One has the short uploads of its buckets that counted when it was made. Its fingerprint is the
//! sum of the IDs in all spans that had a say in that, so a host that is late makes it stale.

use std::collections::BTreeMap;
use std::ops::Range;

use libstore::Time;
use rustc_hash::FxHashMap;

use super::schema::{ROLLED_SAMPLES, ROLLUPS, SPANS};
use super::upload::Contents;
use super::{Fleet, Upload, bucket};
use crate::Error;
use crate::server::{Encoder, Set};

/// How many buckets a roll-up has, the most first.
pub(crate) const LENGTHS: [u32; 2] = [bucket::IN_AN_HOUR, 1];

#[derive(Clone, Debug)]
pub(crate) struct Rollup {
    pub(crate) id: u64,
    pub(crate) buckets: Range<u32>,
    pub(crate) fingerprint: u64,
    pub(crate) contents: Contents,
    /// That of its uploads.
    pub(crate) time: Range<Time>,
    pub(crate) samples: u64,
    /// The short uploads of its buckets that it has left out.
    pub(crate) superseded: Vec<u64>,
}

impl Rollup {
    /// Whether it lies within one step of this length, where steps begin at its multiples.
    pub(crate) fn fits(&self, step: Time) -> bool {
        step % (self.buckets.len() as Time * bucket::LENGTH) == 0
    }

    pub(crate) fn encode(&self, row: &mut Encoder) {
        row.u64(self.id).u32(self.buckets.start).u32(self.buckets.end - self.buckets.start);
        row.u64(self.fingerprint).u8(self.contents.0).i64(self.time.start).i64(self.time.end);
        row.u64(self.samples).array(&self.superseded);
    }
}

/// Whether `upload` is in the roll-up of `buckets`, or may supersede one that would be.
pub(crate) fn has_a_say(upload: &Upload, buckets: &Range<u32>) -> bool {
    match upload.is_long {
        true => upload.overlaps(&bucket::time_of(buckets)),
        false => buckets.contains(&upload.bucket),
    }
}

/// The fingerprint of `buckets`, from some `uploads` that include all which have a say in it.
pub(crate) fn fingerprint(buckets: &Range<u32>, uploads: &[Upload]) -> u64 {
    let uploads = uploads.iter().filter(|upload| has_a_say(upload, buckets));
    uploads.map(|upload| upload.id.wrapping_mul(upload.spans)).fold(0, u64::wrapping_add)
}

/// What some buckets hold now.
#[derive(Default)]
pub(crate) struct Fingerprints {
    /// Those of the short uploads, for each bucket that has any.
    pub(crate) of_buckets: BTreeMap<u32, u64>,
    /// By their IDs.
    long_uploads: Vec<Upload>,
}

impl Fingerprints {
    /// Whether a long `upload` was there when they were taken.
    pub(crate) fn know(&self, upload: &Upload) -> bool {
        self.long_uploads.binary_search_by_key(&upload.id, |known| known.id).is_ok()
    }

    /// Whether `rollup` was made from what its buckets hold.
    pub(crate) fn fit(&self, rollup: &Rollup) -> bool {
        let short = self.of_buckets.range(rollup.buckets.clone()).map(|(_, &sum)| sum);
        let long = fingerprint(&rollup.buckets, &self.long_uploads);
        short.fold(long, u64::wrapping_add) == rollup.fingerprint
    }
}

impl Fleet {
    pub(crate) fn fingerprints(&self, buckets: &Range<u32>) -> Result<Fingerprints, Error> {
        let (Range { start, end }, spans) = (buckets, self.everywhere(&SPANS));
        let sql = format!(
            "SELECT bucket, sum(upload) FROM {spans}
            WHERE is_long = 0 AND bucket >= {start} AND bucket < {end} GROUP BY bucket"
        );
        let of_buckets = self.server.select(&sql, &[], |row| Some((row.u32()?, row.u64()?)))?;
        let mut long_uploads = self.uploads(&format!("is_long = 1 AND bucket < {end}"), &[])?;
        long_uploads.sort_by_key(|upload| upload.id);
        Ok(Fingerprints { of_buckets: of_buckets.into_iter().collect(), long_uploads })
    }

    /// Those that begin in `buckets`, stale or not.
    pub(crate) fn rollups(&self, buckets: &Range<u32>) -> Result<Vec<Rollup>, Error> {
        let sql = format!(
            "SELECT upload, bucket, buckets, fingerprint, contents, start_time, end_time, samples,
                superseded
            FROM {} WHERE bucket >= {} AND bucket < {}",
            self.everywhere(&ROLLUPS),
            buckets.start,
            buckets.end
        );
        self.server.select(&sql, &[], |row| {
            let (id, first) = (row.u64()?, row.u32()?);
            let length = row.u32().filter(|length| LENGTHS.contains(length))?;
            Some(Rollup {
                id,
                buckets: first..first.checked_add(length)?,
                fingerprint: row.u64()?,
                contents: Contents(row.u8()?),
                time: row.i64()?..row.i64()?,
                samples: row.u64()?,
                superseded: row.array()?,
            })
        })
    }

    /// Those of `rollups` whose samples add up.
    pub(crate) fn keep_whole(&self, mut rollups: Vec<Rollup>) -> Result<Vec<Rollup>, Error> {
        let sql = format!(
            "SELECT upload, sum(samples) FROM {} WHERE upload IN ids GROUP BY upload",
            self.everywhere(&ROLLED_SAMPLES)
        );
        let ids = Set::of("ids", rollups.iter().map(|rollup| rollup.id));
        let sums = self.server.select(&sql, &[&ids], |row| Some((row.u64()?, row.u64()?)))?;
        let sums = FxHashMap::from_iter(sums);
        rollups.retain(|rollup| sums.get(&rollup.id).copied().unwrap_or(0) == rollup.samples);
        Ok(rollups)
    }
}
