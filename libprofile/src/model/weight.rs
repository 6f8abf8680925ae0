//! What some samples amount to. At a rate each sample stands for a different number of events, so
//! their count says little; [`Weight::value`] is the one number that views compare.

use std::iter::Sum;
use std::ops::AddAssign;

use libstore::Thinning;

/// What a source says about some samples.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub(crate) count: u64,
    /// The events that they stand for.
    pub(crate) period: u64,
    /// How many real samples are behind them: fewer than `count` where they were thinned.
    pub(crate) kept: f64,
    /// The sum of each kept one's squared period, from which their noise follows.
    squares: f64,
}

impl Tally {
    /// A stored row. It keeps only the sum of its periods, so they are taken to be equal.
    #[inline]
    pub fn new(count: u64, period: u64) -> Self {
        Self::resting_on(count as f64, count, period)
    }

    /// A row of a slice that may have been thinned. Which rows were left as they were is not
    /// stored, so each is taken to rest on as few samples as it may.
    #[inline]
    pub fn thinned(count: u64, period: u64, thinning: Option<Thinning>) -> Self {
        match thinning.filter(|_| count > 0) {
            None => Self::new(count, period),
            Some(Thinning { weight, .. }) => {
                Self::resting_on((count as f64 / weight.max(1) as f64).max(1.0), count, period)
            }
        }
    }

    /// Rows that a server has summed.
    pub(crate) fn summed((count, period, kept, squares): (u64, u64, f64, f64)) -> Self {
        Self { count, period, kept, squares }
    }

    #[inline]
    fn resting_on(kept: f64, count: u64, period: u64) -> Self {
        Self { count, period, kept, squares: (period as f64).powi(2) / kept.max(1.0) }
    }

    /// Whether its count and its period say all about it.
    #[inline]
    pub(super) fn is_even(self) -> bool {
        self == Self::new(self.count, self.period)
    }

    /// These samples apart from `some` of them.
    pub(crate) fn without(self, some: Self) -> Self {
        Self {
            count: self.count.saturating_sub(some.count),
            period: self.period.saturating_sub(some.period),
            kept: (self.kept - some.kept).max(0.0),
            squares: self.squares - some.squares,
        }
    }

    /// How many samples of equal periods would be as noisy as these (Kish's effective size).
    pub(crate) fn effective_count(self) -> f64 {
        if self.squares > 0.0 {
            ((self.period as f64).powi(2) / self.squares).min(self.kept)
        } else {
            self.kept
        }
    }
}

impl AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.period = self.period.saturating_add(other.period);
        self.kept += other.kept;
        self.squares += other.squares;
    }
}

/// Some samples of one event, weighed against its others.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Weight {
    pub(crate) raw: Tally,
    /// What shares, order and thresholds follow: the summed periods or, where those are all equal,
    /// the count.
    pub(crate) value: u64,
    /// The count to print: the whole number of samples of the mean period that weigh as much.
    pub(crate) scaled: u64,
}

impl Weight {
    /// Its percentage of `whole`.
    pub(crate) fn percent_of(self, whole: Self) -> f64 {
        percent(self.value, whole.value)
    }
}

impl From<Tally> for Weight {
    /// As if every sample weighed the same.
    #[inline]
    fn from(raw: Tally) -> Self {
        Self { raw, value: raw.count, scaled: raw.count }
    }
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.raw += other.raw;
        self.value = self.value.saturating_add(other.value);
        self.scaled = self.scaled.saturating_add(other.scaled);
    }
}

impl Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self::default(), |mut sum, weight| {
            sum += weight;
            sum
        })
    }
}

/// `part` as a percentage of `whole`, and 0 of nothing.
pub(crate) fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// The number that is printed for a weight. Shares are the same under all three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Values {
    /// Samples, scaled to their mean period where periods vary.
    #[default]
    Samples,
    /// The events that the samples stand for; nanoseconds for a clock.
    Events,
    /// Seconds and CPUs used, for a clock.
    Time,
}

impl Values {
    /// The whole number for `weight`. Time is in nanoseconds.
    pub(crate) fn of(self, weight: Weight) -> u64 {
        match self {
            Self::Samples => weight.scaled,
            Self::Events | Self::Time => weight.raw.period,
        }
    }
}
