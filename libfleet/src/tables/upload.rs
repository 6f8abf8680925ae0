//! Uploads, and which of them count.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::{BitOrAssign, Range};

use libstore::{SliceIds, Time};

use super::schema::SPANS;
use super::{Fleet, bucket, entry};
use crate::Error;
use crate::server::{Decoder, Set};

/// Which of the rarer things some samples have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents(pub(crate) u8);

impl Contents {
    /// Libraries or the kernel, filed under an application.
    pub const SEPARATED_IMAGES: Self = Self(1);
    /// Threads or CPUs, kept apart.
    pub const SEPARATED_THREADS: Self = Self(2);
    /// Frames of Python, Java or JavaScript.
    pub const SOURCE_FRAMES: Self = Self(4);
    /// Weights that the host's budget of rows has given them.
    pub const THINNED_BY_BUDGET: Self = Self(8);
    /// Processes whose arguments have stayed on their host.
    pub const WITHHELD_ARGUMENTS: Self = Self(16);

    pub(crate) fn only_if(self, holds: bool) -> Self {
        if holds { self } else { Self::default() }
    }

    /// Whether it has all of `these`.
    pub fn has(self, these: Self) -> bool {
        self.0 & these.0 == these.0
    }
}

impl BitOrAssign for Contents {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl FromIterator<Self> for Contents {
    fn from_iter<T: IntoIterator<Item = Self>>(parts: T) -> Self {
        Self(parts.into_iter().fold(0, |all, part| all | part.0))
    }
}

/// Some slices of one host that were shipped together.
#[derive(Clone, Debug, Default)]
pub struct Upload {
    pub(crate) id: u64,
    pub(crate) host: u64,
    pub(crate) label_set: u64,
    pub(crate) bucket: u32,
    pub(crate) is_long: bool,
    pub(crate) contents: Contents,
    pub(crate) spans: u64,
    pub(crate) rows: u64,
    pub(crate) samples: u64,
    pub(crate) time: Range<Time>,
    /// When, by its host's clock.
    pub shipped: Time,
    /// The slices.
    pub slices: Vec<SliceIds>,
}

impl Upload {
    fn decode(row: &mut Decoder) -> Option<Self> {
        Some(Self {
            id: row.u64()?,
            host: row.u64()?,
            label_set: row.u64()?,
            bucket: row.u32()?,
            is_long: row.flag()?,
            contents: Contents(row.u8()?),
            spans: row.u64()?,
            rows: row.u64()?,
            samples: row.u64()?,
            time: row.i64()?..row.i64()?,
            shipped: row.i64()?,
            slices: Vec::from_iter(
                row.array()?
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&[series, first, end]| SliceIds::new(series, first..end)),
            ),
        })
    }

    pub(crate) fn overlaps(&self, range: &Range<Time>) -> bool {
        self.time.start < range.end && range.start < self.time.end
    }

    fn size(&self) -> u128 {
        self.slices
            .iter()
            .map(|ids| u128::from(ids.numbers.end.wrapping_sub(ids.numbers.start)))
            .sum()
    }
}

/// The condition on spans that finds those of all uploads which may overlap `range`.
pub(crate) fn near(range: &Range<Time>) -> String {
    let Range { start, end } = bucket::around(range);
    format!("(bucket < {end} AND (is_long = 1 OR is_long = 0 AND bucket >= {start}))")
}

impl Fleet {
    /// Those of the host of this name that overlap `range`, whether they count or not.
    pub fn uploads_of(&self, host: &str, range: &Range<Time>) -> Result<Vec<Upload>, Error> {
        let condition = format!("{} AND host = {}", near(range), entry::id_of(host.as_bytes()));
        let mut uploads = self.uploads(&condition, &[])?;
        uploads.retain(|upload| upload.overlaps(range));
        Ok(uploads)
    }

    /// Those whose spans meet a `condition`, which must take all of an upload's or none.
    pub(crate) fn uploads(&self, condition: &str, sets: &[&Set]) -> Result<Vec<Upload>, Error> {
        let sql = format!(
            "SELECT upload, any(host), any(label_set), any(bucket), any(is_long), any(contents),
                count(), sum(row_count), sum(samples[3]), min(start_time), max(end_time),
                any(shipped), any(slice_ids)
            FROM {} WHERE {condition} GROUP BY upload",
            self.everywhere(&SPANS)
        );
        self.server.select(&sql, sets, Upload::decode)
    }
}

/// The slices that some uploads have between them.
#[derive(Default)]
pub(crate) struct Claims(BTreeMap<(u64, u64, u64), u64>);

impl Claims {
    /// Takes the slices for a `host`, unless it has any of them already.
    pub(crate) fn claim(&mut self, host: u64, slices: &[SliceIds]) -> bool {
        let is_free = !self.has_any(host, slices);
        if is_free {
            let key = |ids: &SliceIds| (host, ids.series, ids.numbers.start);
            self.0.extend(slices.iter().map(|ids| (key(ids), ids.numbers.end)));
        }
        is_free
    }

    fn has_any(&self, host: u64, slices: &[SliceIds]) -> bool {
        slices.iter().any(|ids| self.shared(host, ids) > 0)
    }

    fn has_all(&self, host: u64, slices: &[SliceIds]) -> bool {
        slices
            .iter()
            .all(|ids| self.shared(host, ids) == ids.numbers.end.saturating_sub(ids.numbers.start))
    }

    /// How many of these slices it has.
    fn shared(&self, host: u64, SliceIds { series, numbers, .. }: &SliceIds) -> u64 {
        let earlier = self.0.range((host, *series, 0)..(host, *series, numbers.end)).rev();
        let runs = earlier.take_while(|&(_, &end)| end > numbers.start);
        runs.map(|(&(.., first), &end)| {
            end.min(numbers.end).saturating_sub(first.max(numbers.start))
        })
        .sum()
    }
}

/// Some uploads, by whether they count.
#[derive(Default)]
pub(crate) struct Verdicts {
    pub(crate) counted: Vec<Upload>,
    /// Others have their slices.
    pub(crate) superseded: Vec<Upload>,
    /// Their samples do not add up, and others lack some of their slices.
    pub(crate) broken: Vec<Upload>,
}

impl Verdicts {
    pub(crate) fn on(mut uploads: Vec<Upload>, is_whole: impl Fn(&Upload) -> bool) -> Self {
        uploads.sort_by_cached_key(|it| {
            (it.host, Reverse((is_whole(it), it.size(), it.shipped, it.id)))
        });
        let (mut verdicts, mut claims) = (Self::default(), Claims::default());
        for upload in uploads {
            let list = if is_whole(&upload) {
                let is_free = claims.claim(upload.host, &upload.slices);
                if is_free { &mut verdicts.counted } else { &mut verdicts.superseded }
            } else if claims.has_all(upload.host, &upload.slices) {
                &mut verdicts.superseded
            } else {
                claims.claim(upload.host, &upload.slices);
                &mut verdicts.broken
            };
            list.push(upload);
        }
        verdicts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upload(id: u64, host: u64, numbers: Range<u64>) -> Upload {
        let slices = vec![SliceIds::new(7, numbers)];
        Upload { id, host, slices, shipped: id.cast_signed(), ..Upload::default() }
    }

    #[test]
    fn the_most_slices_count_and_then_the_latest_that_is_whole() {
        let uploads = vec![
            upload(1, 1, 0..60),
            upload(2, 1, 0..6),
            upload(3, 1, 60..66),
            upload(4, 1, 60..66),
            upload(5, 1, 60..66),
            upload(6, 2, 0..6),
            upload(7, 2, 0..12),
        ];
        let verdicts = Verdicts::on(uploads, |upload| ![5, 7].contains(&upload.id));
        let ids = |list: Vec<Upload>| Vec::from_iter(list.iter().map(|upload| upload.id));
        assert_eq!(ids(verdicts.counted), [1, 4, 6]);
        assert_eq!(ids(verdicts.superseded), [3, 2, 5]);
        assert_eq!(ids(verdicts.broken), [7]);
    }
}
