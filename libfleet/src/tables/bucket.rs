//! Buckets: periods of ten minutes, numbered from 1970. An upload is filed under that of its start.

use std::ops::Range;

use libstore::{SECOND, Time};

pub(crate) const LENGTH: Time = 600 * SECOND;
pub(crate) const IN_AN_HOUR: u32 = 6;
pub(crate) const IN_A_DAY: u32 = 24 * IN_AN_HOUR;
/// A slice ends a little after it is due.
const OVERHANG: Time = 5 * SECOND;

pub(crate) fn of(time: Time) -> u32 {
    (time.max(0) / LENGTH) as u32
}

pub(crate) fn time_of(buckets: &Range<u32>) -> Range<Time> {
    let start = |bucket| Time::from(bucket).saturating_mul(LENGTH);
    start(buckets.start)..start(buckets.end)
}

/// Whether an upload of this time may have slices that began in a later bucket, or ends well into
/// one. Its store has merged slices to this `resolution`.
pub(crate) fn is_long(time: &Range<Time>, resolution: Time) -> bool {
    let overhang = if resolution > LENGTH { 0 } else { OVERHANG };
    of(time.end.saturating_sub(overhang + 1)) > of(time.start)
}

/// Those under which the uploads that overlap `range` are filed, unless they are long.
pub(crate) fn around(range: &Range<Time>) -> Range<u32> {
    of(range.start.saturating_sub(OVERHANG))..of(range.end.saturating_sub(1)) + 1
}

/// The first of its hour.
pub(crate) fn hour_of(bucket: u32) -> u32 {
    bucket - bucket % IN_AN_HOUR
}
