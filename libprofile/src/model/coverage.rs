//! The time that a profile really covers.

use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};
use libstore::{ALL_TIME, Host, SECOND, Time};

/// Shorter pauses between slices are the recorder turning over, not gaps.
const SHORTEST_GAP: Time = SECOND;

/// A stretch of time in which one machine recorded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordedSpan<'a> {
    /// The machine.
    pub host: &'a Host,
    /// The time.
    pub range: Range<Time>,
    /// All of its samples, selected or not.
    pub samples: u64,
}

impl<'a> RecordedSpan<'a> {
    /// One that is not divided any further.
    pub fn new(host: &'a Host, range: Range<Time>, samples: u64) -> Self {
        Self { host, range, samples }
    }
}

/// When the recorder was running, within the selected range.
#[derive(Debug, Default)]
pub(crate) struct Coverage {
    /// Ascending, with a gap between each and the next.
    stretches: Vec<Range<Time>>,
    /// The summed length of the slices, which counts twice what a clock step made overlap.
    pub(crate) recorded: Time,
    /// All samples of that time, selected or not.
    pub(crate) samples: u64,
    /// From the stores' first slice to their last, selected or not.
    pub(crate) extent: Option<Range<Time>>,
}

impl Coverage {
    pub(super) fn new(spans: &[RecordedSpan], extent: Option<Range<Time>>) -> Self {
        let mut coverage = Self { extent, ..Self::default() };
        for span in spans {
            let length = span.range.end.saturating_sub(span.range.start);
            coverage.stretches.push(span.range.clone());
            coverage.recorded = coverage.recorded.saturating_add(length);
            coverage.samples = coverage.samples.saturating_add(span.samples);
        }
        coverage.stretches.sort_by_key(|stretch| stretch.start);
        coverage.stretches.dedup_by(|next, kept| {
            let joins = next.start.saturating_sub(kept.end) < SHORTEST_GAP;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        coverage
    }

    /// From the first selected slice to the last.
    pub(crate) fn range(&self) -> Option<Range<Time>> {
        Some(self.stretches.first()?.start..self.stretches.last()?.end)
    }

    pub(crate) fn gaps(&self) -> impl Iterator<Item = Range<Time>> {
        self.stretches.windows(2).map(|pair| pair[0].end..pair[1].start)
    }

    /// How much of `range` was recorded.
    pub(crate) fn within(&self, range: &Range<Time>) -> Time {
        let shared =
            |s: &Range<Time>| s.end.min(range.end).saturating_sub(s.start.max(range.start));
        self.stretches.iter().map(|stretch| shared(stretch).max(0)).fold(0, Time::saturating_add)
    }

    /// How long anything was recorded. Machines that recorded side by side count once.
    pub(crate) fn elapsed(&self) -> Time {
        self.within(&ALL_TIME).min(self.recorded)
    }

    /// The range and its gaps, a sentence a line.
    pub(crate) fn describe(&self) -> Vec<String> {
        const LISTED_GAPS: usize = 5;
        let covered = self.range().map(|range| format!("Covers {}", Self::show(&range)));
        let listed = self.gaps().take(LISTED_GAPS);
        let listed =
            listed.map(|gap| format!("Gap: nothing was recorded from {}", Self::show(&gap)));
        let others = self.gaps().count().saturating_sub(LISTED_GAPS);
        let others = (others > 0).then(|| format!("Gaps: {others} more; --format=json lists all"));
        covered.into_iter().chain(listed).chain(others).collect()
    }

    /// A range in local time, with its length.
    pub(crate) fn show(range: &Range<Time>) -> String {
        let [start, end] =
            [range.start, range.end].map(|time| local_time(time).strftime("%F %T %Z"));
        let tenths = range.end.saturating_sub(range.start) / (SECOND / 10);
        let length = match tenths {
            0..100 => format!("{:.1}s", tenths as f64 / 10.0),
            _ => format!("{:#}", SignedDuration::from_secs((tenths + 5) / 10)),
        };
        format!("{start} to {end} ({length})")
    }
}

/// A stored time in this machine's time zone.
pub(crate) fn local_time(time: Time) -> Zoned {
    Timestamp::from_nanosecond(time.into()).unwrap_or_default().to_zoned(TimeZone::system())
}
