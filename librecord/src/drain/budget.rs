//! By how much to lower each event's rate, so that the recorder stays within its CPU budget.
//!
//! What it uses beyond the budget is a debt. Rates fall while a large debt grows, and rise while
//! there is none. So reading one large binary changes nothing, and the mean keeps to the budget.

use std::iter::zip;
use std::mem;
use std::ops::Range;

use libstore::Caveat;

const SECOND: f64 = 1e9;
/// Use is judged at most this often.
const INTERVAL: u64 = 1_000_000_000;
/// In seconds of the budget. A debt beyond the second figure is forgiven, so that it is soon paid.
const TOLERATED_DEBT: f64 = 10.0;
const LARGEST_DEBT: f64 = 30.0;
/// At first the kernel and all running programs are read, whatever the rate. For so long, the
/// recorder has a credit of so many seconds of the budget.
const START: u64 = 5_000_000_000;
const CREDIT_AT_START: f64 = 50.0;
/// For each event and CPU, in a second. Fewer samples would cost the profile much, and save little.
const FEWEST_SAMPLES: f64 = 5.0;
/// Primes, since a period with a round factor falls in step with loops and timers. A change drops
/// the unfinished period of each CPU, so the last must stay small beside a burst of events.
const DIVISORS: [u32; 9] = [1, 7, 19, 41, 83, 167, 337, 677, 1021];

/// The recorder's totals at one time.
#[derive(Clone)]
pub(super) struct Use {
    pub(super) time: u64,
    pub(super) cpu_seconds: f64,
    /// Those of each channel.
    pub(super) samples: Vec<u64>,
}

pub(super) struct Budget {
    /// Of the time of all CPUs.
    fraction: f64,
    judged: Option<Use>,
    credit_ends: u64,
    /// In CPU seconds; below 0 while there is credit.
    debt: f64,
    /// One for each channel.
    divisors: Vec<u32>,
    /// The times in which a rate was lowered, and by how much at most, until their slices have ended.
    lowered: Vec<(Range<u64>, u32)>,
}

impl Budget {
    pub(super) fn new(fraction: f64) -> Self {
        let (judged, credit_ends, debt, divisors, lowered) = Default::default();
        Self { fraction, judged, credit_ends, debt, divisors, lowered }
    }

    pub(super) fn is_due(&self, now: u64) -> bool {
        self.judged.as_ref().is_none_or(|judged| now >= judged.time + INTERVAL)
    }

    /// Gives what to divide each channel's rate by, when any of those is to change.
    pub(super) fn judge(&mut self, now: &Use, cpus: usize) -> Option<&[u32]> {
        let cpus = cpus.max(1) as f64;
        let allowance = self.fraction * cpus;
        let Some(before) = self.judged.replace(now.clone()) else {
            (self.debt, self.credit_ends) = (-CREDIT_AT_START * allowance, now.time + START);
            self.divisors = vec![1; now.samples.len()];
            return None;
        };
        let seconds = (now.time - before.time) as f64 / SECOND;
        let used = (now.cpu_seconds - before.cpu_seconds) / seconds;
        let least_debt = if now.time < self.credit_ends { f64::MIN } else { 0.0 };
        self.debt += (used - allowance) * seconds;
        self.debt = self.debt.clamp(least_debt, LARGEST_DEBT * allowance);
        let is_over = used > allowance && self.debt > TOLERATED_DEBT * allowance;

        let rates = zip(&now.samples, before.samples).map(|(now, then)| (now - then) as f64);
        let rates = Vec::from_iter(rates.map(|samples| samples / seconds));
        // Each may keep an equal part of what can be afforded, so the busiest give way first.
        let affordable = rates.iter().sum::<f64>() * allowance / used / rates.len() as f64;
        let fewest = FEWEST_SAMPLES * cpus;
        let next = |(&divisor, rate): (&u32, f64)| {
            if self.debt <= 0.0 || rate < fewest / 2.0 {
                next_smaller(divisor)
            } else if is_over {
                large_enough(divisor, rate, fewest..affordable)
            } else {
                divisor
            }
        };
        let divisors = Vec::from_iter(zip(&self.divisors, rates).map(next));
        let has_changed = mem::replace(&mut self.divisors, divisors) != self.divisors;
        has_changed.then_some(&self.divisors)
    }

    /// `None` while every event has its full rate.
    pub(super) fn largest_divisor(&self) -> Option<u32> {
        self.divisors.iter().copied().max().filter(|&divisor| divisor > 1)
    }

    /// Takes the time that it took to give the counters the last divisors.
    pub(super) fn note_change(&mut self, during: Range<u64>) {
        if let Some((span, _)) = self.lowered.last_mut() {
            span.end = span.end.min(during.end);
        }
        let from_now = self.largest_divisor().map(|divisor| (during.start..u64::MAX, divisor));
        self.lowered.extend(from_now);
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

fn next_smaller(divisor: u32) -> u32 {
    DIVISORS.into_iter().rfind(|&smaller| smaller < divisor).unwrap_or(1)
}

/// The first divisor that takes what is now `rate` below the end of `wanted`, or else the last that
/// keeps it above the start.
fn large_enough(current: u32, rate: f64, wanted: Range<f64>) -> u32 {
    let rate_with = |divisor| rate * f64::from(current) / f64::from(divisor);
    let mut chosen = current;
    for larger in DIVISORS.into_iter().filter(|&divisor| divisor > current) {
        if rate_with(chosen) < wanted.end || rate_with(larger) < wanted.start {
            break;
        }
        chosen = larger;
    }
    chosen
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
        fn new(events: usize) -> Self {
            let totals = Use { time: 0, cpu_seconds: 0.0, samples: vec![0; events] };
            let mut budget = Budget::new(0.01);
            budget.judge(&totals, 2);
            Self { budget, totals }
        }

        /// Samples cost 10 µs each. Gives the largest divisor after each second.
        fn run(&mut self, seconds: usize, rates: &[u64], other_cost: f64) -> Vec<u32> {
            let second = |_| {
                self.totals.time += INTERVAL;
                self.totals.cpu_seconds += other_cost;
                for (event, rate) in rates.iter().enumerate() {
                    let samples = rate / u64::from(self.budget.divisors[event]);
                    self.totals.samples[event] += samples;
                    self.totals.cpu_seconds += samples as f64 * 1e-5;
                }
                self.budget.judge(&self.totals, 2);
                self.budget.largest_divisor().unwrap_or(1)
            };
            (0..seconds).map(second).collect()
        }
    }

    #[test]
    fn the_mean_keeps_to_the_budget_and_uses_most_of_it() {
        for rate in [3000, 20_000, 400_000] {
            let mut recorder = Recorder::new(1);
            recorder.run(60, &[rate], 0.002);
            let before = recorder.totals.cpu_seconds;
            recorder.run(1000, &[rate], 0.002);
            let mean = (recorder.totals.cpu_seconds - before) / 1000.0;
            assert!((0.015..0.0205).contains(&mean), "{mean} at {rate}");
        }
    }

    #[test]
    fn a_moment_of_work_lowers_nothing_and_a_lasting_load_is_recovered_from() {
        let mut recorder = Recorder::new(1);
        assert_eq!(recorder.run(2, &[200], 0.5), [1; 2], "the start has credit");
        assert_eq!(recorder.run(10, &[200], 0.0), [1; 10]);
        assert_eq!(recorder.run(1, &[200], 0.2), [1]);
        assert_eq!(recorder.run(30, &[200], 0.0), [1; 30]);
        assert_eq!(recorder.run(5, &[100_000], 0.0)[0], 83);
        assert_eq!(recorder.run(45, &[200], 0.0)[44], 1);
    }

    #[test]
    fn a_flood_is_met_at_once_even_at_the_start() {
        assert_eq!(Recorder::new(1).run(1, &[200_000], 0.0), [167]);
    }

    #[test]
    fn work_that_the_rate_has_no_part_in_leaves_each_event_some_samples() {
        let mut recorder = Recorder::new(3);
        recorder.run(100, &[200, 400_000, 30], 0.5);
        assert_eq!(recorder.budget.divisors, [19, 1021, 1]);
    }

    #[test]
    fn a_slow_event_keeps_its_rate_where_a_busy_one_can_give_way() {
        let mut recorder = Recorder::new(2);
        for _ in 0..100 {
            assert!(recorder.run(1, &[200, 400_000], 0.0)[0] > 100);
            assert_eq!(recorder.budget.divisors[0], 1);
        }
    }

    #[test]
    fn each_slice_tells_of_its_own_share_of_the_time() {
        let mut budget = Budget::new(0.01);
        for (divisor, time) in [(8, 15), (4, 22), (1, 31)] {
            budget.divisors = vec![divisor, 1];
            budget.note_change(time..time);
        }
        let lowered = |divisor, nanoseconds| Some(Caveat::RateLowered { divisor, nanoseconds });
        let caveats = [10, 20, 30, 40, 50].map(|end| budget.take_caveat(end));
        assert_eq!(caveats, [None, lowered(8, 5), lowered(8, 10), lowered(4, 1), None]);
    }
}
