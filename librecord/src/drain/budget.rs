//! By how much to lower the rate, so that the recorder stays within its CPU budget.
//!
//! What it uses beyond the budget is a debt. The rate falls while a large debt grows, and rises
//! while there is none. So reading one large binary changes nothing, and the mean keeps to the budget.

use std::mem;
use std::ops::Range;

use libstore::Caveat;

const SECOND: f64 = 1e9;
/// Use is judged at most this often.
const INTERVAL: u64 = 1_000_000_000;
/// In seconds of the budget. A debt beyond the second figure is forgiven, so that it is soon paid.
const TOLERATED_DEBT: f64 = 10.0;
const LARGEST_DEBT: f64 = 30.0;
/// For each CPU, in a second. Fewer samples would cost the profile much, and save next to nothing.
const FEWEST_SAMPLES: f64 = 5.0;
/// A change drops the unfinished period of each CPU, which must stay small beside a burst of events.
const LARGEST_DIVISOR: u32 = 1024;

/// The recorder's totals at one time.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub(super) time: u64,
    pub(super) cpu_seconds: f64,
    pub(super) samples: u64,
}

pub(super) struct Budget {
    /// Of the time of all CPUs.
    fraction: f64,
    judged: Option<Use>,
    /// In CPU seconds.
    debt: f64,
    divisor: u32,
    /// The times in which the rate was lowered, and by how much, until their slices have ended.
    lowered: Vec<(Range<u64>, u32)>,
}

impl Budget {
    pub(super) fn new(fraction: f64) -> Self {
        Self { fraction, judged: None, debt: 0.0, divisor: 1, lowered: Vec::new() }
    }

    pub(super) fn is_due(&self, now: u64) -> bool {
        self.judged.is_none_or(|judged| now >= judged.time + INTERVAL)
    }

    /// Gives what to divide the rate by, when that is to change.
    pub(super) fn judge(&mut self, now: Use, cpus: usize) -> Option<u32> {
        let before = self.judged.replace(now)?;
        let (seconds, cpus) = ((now.time - before.time) as f64 / SECOND, cpus.max(1) as f64);
        let allowance = self.fraction * cpus;
        let used = (now.cpu_seconds - before.cpu_seconds) / seconds;
        self.debt = (self.debt + (used - allowance) * seconds).clamp(0.0, LARGEST_DEBT * allowance);

        let rate = (now.samples - before.samples) as f64 / seconds;
        let spare = rate / (FEWEST_SAMPLES * cpus);
        let divisor = if self.debt == 0.0 || spare < 0.5 {
            self.divisor.div_ceil(2)
        } else if used > allowance && self.debt > TOLERATED_DEBT * allowance {
            let factor = (used / allowance).ceil().min(spare.floor()).max(1.0);
            self.divisor.saturating_mul(factor as u32).min(LARGEST_DIVISOR)
        } else {
            self.divisor
        };
        (mem::replace(&mut self.divisor, divisor) != divisor).then_some(divisor)
    }

    /// Takes the time that it took to give the counters the last divisor.
    pub(super) fn note_change(&mut self, during: Range<u64>) {
        if let Some((span, _)) = self.lowered.last_mut() {
            span.end = span.end.min(during.end);
        }
        self.lowered.extend((self.divisor > 1).then_some((during.start..u64::MAX, self.divisor)));
    }

    /// What reports must say of the slice that ends at `end`.
    pub(super) fn take_caveat(&mut self, end: u64) -> Option<Caveat> {
        let (mut nanoseconds, mut most) = (0, None);
        for (span, divisor) in self.lowered.iter_mut().filter(|(span, _)| span.start < end) {
            nanoseconds += span.end.min(end) - mem::replace(&mut span.start, end);
            most = most.max(Some(*divisor));
        }
        self.lowered.retain(|(span, _)| !span.is_empty());
        most.map(|divisor| Caveat::RateLowered { divisor, nanoseconds })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A recorder on 2 CPUs with a budget of 1%, which is 20 ms a second.
    struct Recorder {
        budget: Budget,
        totals: Use,
    }

    impl Recorder {
        fn new() -> Self {
            let (mut budget, totals) =
                (Budget::new(0.01), Use { time: 0, cpu_seconds: 0.0, samples: 0 });
            budget.judge(totals, 2);
            Self { budget, totals }
        }

        /// Samples cost 10 µs each. Gives the divisor after each second.
        fn run(&mut self, seconds: usize, rate: u64, other_cost: f64) -> Vec<u32> {
            let second = |_| {
                let samples = rate / u64::from(self.budget.divisor);
                self.totals.time += INTERVAL;
                self.totals.samples += samples;
                self.totals.cpu_seconds += samples as f64 * 1e-5 + other_cost;
                if self.budget.judge(self.totals, 2).is_some() {
                    self.budget.note_change(self.totals.time..self.totals.time);
                }
                self.budget.divisor
            };
            (0..seconds).map(second).collect()
        }
    }

    #[test]
    fn the_mean_keeps_to_the_budget_and_uses_most_of_it() {
        for rate in [3000, 20_000, 400_000] {
            let mut recorder = Recorder::new();
            recorder.run(60, rate, 0.002);
            let before = recorder.totals.cpu_seconds;
            recorder.run(1000, rate, 0.002);
            let mean = (recorder.totals.cpu_seconds - before) / 1000.0;
            assert!((0.015..0.0205).contains(&mean), "{mean} at {rate}");
        }
    }

    #[test]
    fn a_moment_of_work_lowers_nothing_and_a_lasting_load_is_recovered_from() {
        let mut recorder = Recorder::new();
        assert_eq!([recorder.run(1, 200, 0.2), recorder.run(30, 200, 0.0)].concat(), [1; 31]);
        assert_eq!(recorder.run(5, 100_000, 0.0)[0], 50);
        assert_eq!(recorder.run(45, 200, 0.0)[44], 1);
    }

    #[test]
    fn work_that_the_rate_has_no_part_in_leaves_some_samples() {
        let divisors = Recorder::new().run(100, 200, 0.5);
        assert_eq!(divisors.into_iter().max(), Some(20));
    }

    #[test]
    fn each_slice_tells_of_its_own_share_of_the_time() {
        let mut budget = Budget::new(0.01);
        for (divisor, time) in [(8, 15), (4, 22), (1, 31)] {
            budget.divisor = divisor;
            budget.note_change(time..time);
        }
        let lowered = |divisor, nanoseconds| Some(Caveat::RateLowered { divisor, nanoseconds });
        let caveats = [10, 20, 30, 40, 50].map(|end| budget.take_caveat(end));
        assert_eq!(caveats, [None, lowered(8, 5), lowered(8, 10), lowered(4, 1), None]);
    }
}
