//! Noticing the samples that the BPF program costs. The kernel drops those of a CPU that is busy
//! with other BPF work, and says nothing; only its counters show them.

use libperf::sampling::Periods;
use libstore::Caveat;

/// Fewer than this many, or than this part of the samples, are noise.
const NOTABLE_SAMPLES: u64 = 50;
const NOTABLE_PART: u64 = 50;

/// What one event had come to.
#[derive(Clone, Copy, Default)]
struct Account {
    /// The events that no sample stood for, at the end of the last slice.
    gap: u64,
    /// That gap and the samples, when they were last judged.
    judged: (u64, u64),
}

#[derive(Default)]
pub(super) struct HiddenSamples(Vec<Account>);

impl HiddenSamples {
    /// Takes each event's periods since the start, at the end of a slice.
    pub(super) fn since_last(&mut self, events: Vec<(&str, Periods)>) -> Vec<Caveat> {
        self.0.resize(events.len(), Account::default());
        let mut caveats = Vec::new();
        for ((event, periods), account) in events.into_iter().zip(&mut self.0) {
            let Periods { samples, longest, .. } = periods;
            let Some(mean @ 1..) = periods.mean() else { continue };
            // Samples that are still in their rings leave a gap for one slice, and so may a period
            // that is long and unfinished.
            let gap = periods.unsampled();
            let lasting = gap.min(std::mem::replace(&mut account.gap, gap)).saturating_sub(longest);
            let (judged_gap, judged_samples) = account.judged;
            let hidden = lasting.saturating_sub(judged_gap) / mean;
            if hidden >= NOTABLE_SAMPLES {
                account.judged = (lasting, samples);
                let is_notable = hidden > (samples - judged_samples) / NOTABLE_PART;
                let caveat = Caveat::HiddenByBpf { event: event.into(), samples: hidden };
                caveats.extend(is_notable.then_some(caveat));
            }
        }
        caveats
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples that are told of after each slice, which has 1,000 and leaves these gaps.
    fn told(gaps: &[u64]) -> Vec<u64> {
        let (mut hidden, mut periods) = (HiddenSamples::default(), Periods::default());
        let after_slice = |gap: &u64| {
            (0..1000).for_each(|_| periods.add_sample(10));
            periods.counted = periods.sampled + 10 * gap;
            match hidden.since_last(vec![("E", periods)])[..] {
                [Caveat::HiddenByBpf { samples, .. }] => samples,
                _ => 0,
            }
        };
        gaps.iter().map(after_slice).collect()
    }

    #[test]
    fn a_gap_is_told_of_once_if_it_lasts_and_is_large() {
        assert_eq!(told(&[0, 301, 301, 301]), [0, 0, 300, 0]);
        assert_eq!(told(&[300, 0, 300, 0]), [0; 4]);
        assert_eq!(told(&[10, 20, 30, 40, 50, 60, 70, 80]), [0; 8]);
    }
}
