//! Whether a whole recording's samples are fit to stand for its events.
//!
//! It is judged only at the end, since a period that is unfinished before then may yet be sampled.

use libperf::sampling::Periods;
use libstore::Caveat;

/// A doubt about less than this part of the events, or about a few usual samples, is noise.
const NOTABLE_PART: u64 = 20;
const NOTABLE_GAP_IN_SAMPLES: u64 = 3;
const NOTABLE_WEIGHT_IN_SAMPLES: u64 = 5;

/// Counters of whole CPUs leave one period each unfinished, so only `follows_tasks` can leave a gap.
pub(super) fn caveats(event: &str, periods: Periods, follows_tasks: bool) -> Vec<Caveat> {
    let Periods { sampled, longest, counted, .. } = periods;
    let Some(mean) = periods.mean() else { return Vec::new() };
    let mut caveats = Vec::new();

    // Lost samples have a note of their own.
    let gap = periods.unsampled().max(sampled.saturating_sub(counted));
    let notable_gap = (counted / NOTABLE_PART).max(mean.saturating_mul(NOTABLE_GAP_IN_SAMPLES));
    if follows_tasks && counted > 0 && gap > notable_gap {
        caveats.push(Caveat::CountDiffers { event: event.into(), counted, sampled });
    }
    if longest > (sampled / NOTABLE_PART).max(mean.saturating_mul(NOTABLE_WEIGHT_IN_SAMPLES)) {
        let percent = (100.0 * longest as f64 / sampled as f64).round() as u8;
        caveats.push(Caveat::HeavySample { event: event.into(), percent });
    }
    caveats
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The caveats of 100 samples of 10 events and one of `last`.
    fn judged(last: u64, counted: u64, lost: u64) -> Vec<Caveat> {
        let mut periods = Periods::default();
        [10; 100].into_iter().chain([last]).for_each(|period| periods.add_sample(period));
        (periods.counted, periods.lost) = (counted, lost);
        caveats("E", periods, true)
    }

    #[test]
    fn a_gap_is_noted_either_way_unless_it_is_small_or_lost_samples_fill_it() {
        for counted in [2000, 500] {
            let differs = Caveat::CountDiffers { event: "E".into(), counted, sampled: 1010 };
            assert_eq!(judged(10, counted, 0), [differs]);
        }
        for (counted, lost) in [(1050, 0), (2000, 99), (0, 0)] {
            assert_eq!(judged(10, counted, lost), []);
        }
    }

    #[test]
    fn one_sample_that_outweighs_many_is_noted() {
        assert_eq!(judged(1000, 2000, 0), [Caveat::HeavySample { event: "E".into(), percent: 50 }]);
        assert_eq!(judged(40, 1040, 0), []);
    }
}
