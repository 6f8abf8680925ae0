//! The time that a profile really covers.

use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};
use libstore::{ALL_TIME, Host, SECOND, Thinning, Time};

pub(super) const MILLISECOND: Time = SECOND / 1000;
/// Shorter pauses between slices are the recorder turning over, unless its ticks are shorter too.
pub(super) const SHORTEST_GAP: Time = SECOND;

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
    /// The length of the ticks that its samples are told apart by, if they are.
    pub tick: Option<Time>,
    /// Present if it was thinned.
    pub thinning: Option<Thinning>,
}

impl<'a> RecordedSpan<'a> {
    /// One that is not divided any further.
    pub fn new(host: &'a Host, range: Range<Time>, samples: u64) -> Self {
        Self { host, range, samples, tick: None, thinning: None }
    }
}

/// The thinned spans of a profile's time, together.
#[derive(Debug)]
pub(crate) struct Thinned {
    /// From the first to the last.
    pub(crate) range: Range<Time>,
    /// All of their samples, selected or not.
    pub(crate) samples: u64,
    pub(crate) kept: u64,
    /// The most samples that one which was kept stands for.
    pub(crate) weight: u64,
}

impl Thinned {
    fn of(span: &RecordedSpan) -> Option<Self> {
        let Thinning { kept, weight, .. } = span.thinning?;
        Some(Self { range: span.range.clone(), samples: span.samples, kept, weight })
    }

    fn and(self, other: Self) -> Self {
        Self {
            range: self.range.start.min(other.range.start)..self.range.end.max(other.range.end),
            samples: self.samples.saturating_add(other.samples),
            kept: self.kept.saturating_add(other.kept),
            weight: self.weight.max(other.weight),
        }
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
    /// The longest of its ticks, if any of it has ticks.
    pub(crate) tick: Option<Time>,
    pub(crate) thinned: Option<Thinned>,
}

impl Coverage {
    /// `spans` have the times, and `sums` the samples. They are the same unless a server has summed.
    pub(super) fn new(
        spans: &[RecordedSpan],
        sums: &[RecordedSpan],
        extent: Option<Range<Time>>,
    ) -> Self {
        let tick = sums.iter().filter_map(|span| span.tick).max();
        let thinned = sums.iter().filter_map(Thinned::of).reduce(Thinned::and);
        let samples = sums.iter().map(|span| span.samples).fold(0, u64::saturating_add);
        let shortest_gap = tick.unwrap_or(SHORTEST_GAP).min(SHORTEST_GAP);
        let mut coverage = Self { extent, tick, thinned, samples, ..Self::default() };
        for span in spans {
            let length = span.range.end.saturating_sub(span.range.start);
            coverage.stretches.push(span.range.clone());
            coverage.recorded = coverage.recorded.saturating_add(length);
        }
        coverage.stretches.sort_by_key(|stretch| stretch.start);
        coverage.stretches.dedup_by(|next, kept| {
            let joins = next.start.saturating_sub(kept.end) < shortest_gap;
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
        let first = self.stretches.partition_point(|stretch| stretch.end <= range.start);
        let touched = self.stretches[first..].iter().take_while(|it| it.start < range.end);
        touched.map(|stretch| shared(stretch).max(0)).fold(0, Time::saturating_add)
    }

    /// Whether it tells the parts of a second apart, as operf's stores do.
    pub(crate) fn is_precise(&self) -> bool {
        self.tick.is_some_and(|tick| tick < SECOND)
    }

    /// How long anything was recorded. Machines that recorded side by side count once.
    pub(crate) fn elapsed(&self) -> Time {
        self.within(&ALL_TIME).min(self.recorded)
    }

    /// The range and its gaps, a sentence a line.
    pub(crate) fn describe(&self) -> Vec<String> {
        const LISTED_GAPS: usize = 5;
        let covered = self.range().map(|range| format!("Covers {}", self.show(&range)));
        let listed = self.gaps().take(LISTED_GAPS);
        let listed =
            listed.map(|gap| format!("Gap: nothing was recorded from {}", self.show(&gap)));
        let others = self.gaps().count().saturating_sub(LISTED_GAPS);
        let others = (others > 0).then(|| format!("Gaps: {others} more; --format=json lists all"));
        covered.into_iter().chain(listed).chain(others).collect()
    }

    /// A range in local time, with its length.
    pub(crate) fn show(&self, range: &Range<Time>) -> String {
        let form = if self.is_precise() { "%F %T%.3f %Z" } else { "%F %T %Z" };
        let [start, end] = [range.start, range.end].map(|time| local_time(time).strftime(form));
        let length = range.end.saturating_sub(range.start);
        let length = match length / (SECOND / 10) {
            0..100 if self.is_precise() => format!("{:.2}s", length as f64 / SECOND as f64),
            tenths @ 0..100 => format!("{:.1}s", tenths as f64 / 10.0),
            tenths => format!("{:#}", SignedDuration::from_secs((tenths + 5) / 10)),
        };
        format!("{start} to {end} ({length})")
    }
}

/// A length of time as flags take it, rounded up to a millisecond.
pub(crate) fn show_duration(length: Time) -> String {
    let milliseconds = length.saturating_add(MILLISECOND - 1) / MILLISECOND;
    format!("{:#}", SignedDuration::from_millis(milliseconds)).replace(' ', "")
}

/// A stored time in this machine's time zone.
pub(crate) fn local_time(time: Time) -> Zoned {
    Timestamp::from_nanosecond(time.into()).unwrap_or_default().to_zoned(TimeZone::system())
}
