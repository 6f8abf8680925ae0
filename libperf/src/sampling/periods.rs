//! What an event's samples stand for, beside what its counters saw.

/// Sums over some samples and the time in which they were taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Periods {
    /// The samples that were read.
    pub samples: u64,
    /// The samples that found their ring full.
    pub lost: u64,
    /// The events that those which were read stand for.
    pub sampled: u64,
    /// The most events that one of them stands for.
    pub longest: u64,
    /// The events that were counted while samples could be taken. It is 0 for a clock that samples
    /// one mode, since that counts both.
    pub counted: u64,
}

impl Periods {
    /// Counts a sample.
    #[inline]
    pub fn add_sample(&mut self, period: u64) {
        self.add(Self { samples: 1, sampled: period, longest: period, ..Self::default() });
    }

    /// The events that a sample stands for on average, if there are samples.
    pub fn mean(&self) -> Option<u64> {
        self.sampled.checked_div(self.samples)
    }

    /// The counted events that no sample stands for. A lost one is taken to have had the mean.
    pub fn unsampled(&self) -> u64 {
        let lost = self.lost.saturating_mul(self.mean().unwrap_or(0));
        self.counted.saturating_sub(self.sampled.saturating_add(lost))
    }

    #[inline]
    pub(super) fn add(&mut self, more: Self) {
        self.samples += more.samples;
        self.lost += more.lost;
        self.sampled = self.sampled.saturating_add(more.sampled);
        self.longest = self.longest.max(more.longest);
        self.counted = self.counted.saturating_add(more.counted);
    }
}
