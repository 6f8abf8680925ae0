//! Scaling periods to whole numbers of samples, for layouts that have room for nothing else.
//!
//! Other programs sum those numbers, and rounding each row to the nearest would make thousands of
//! light ones all 0 or all 1. So the total is dealt out from the top down: to images, their
//! functions, their instructions and their rows. Each gets its exact amount rounded up or down, by
//! a draw whose odds make it right on average, and the parts of each add up to it. The draws follow
//! from the place in the code alone, so a function gets the same number in every view.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{EventId, Image, Profile, Sample, Tally};

const LEVELS: usize = 4;

/// Some samples that are to get a whole number.
#[derive(Debug)]
pub(super) struct Portion {
    /// The row's index in the profile.
    pub(super) row: usize,
    pub(super) period: u64,
    pub(super) scaled: u64,
    /// Hashes of its image, function, instruction and row.
    place: [u64; LEVELS],
}

impl Portion {
    /// The rows of one event.
    pub(super) fn all(profile: &Profile, event: EventId) -> Vec<Self> {
        let key = |image: &Image| xxh3_64_with_seed(image.stored.key.to_string().as_bytes(), 0);
        let images: Vec<_> = profile.images.iter().map(key).collect();
        let rows = (0..profile.samples.len()).filter(|&row| profile.samples[row].0.event == event);
        rows.map(|row| Self::of(profile, row, &images)).collect()
    }

    fn of(profile: &Profile, row: usize, images: &[u64]) -> Self {
        let (Sample { location, .. }, weight) = profile.samples[row];
        let function = profile.function_at(location);
        let image = images[function.image.index()];
        let (function, instruction) = if profile[function.image].runtime.is_some() {
            // A runtime's frames have no offsets.
            let texts = [&function.name].into_iter().chain(&function.script);
            let function = texts.fold(image, |seed, text| xxh3_64_with_seed(text.as_bytes(), seed));
            (function, profile[location].line.as_ref().map_or(0, |line| line.number.into()))
        } else {
            let start = if function.is_remainder() { u64::MAX } else { function.offset.0 };
            (mix(image, start), profile[location].offset.0)
        };
        let instruction = mix(function, instruction);
        let place = [image, function, instruction, mix(instruction, row as u64)];
        Self { row, period: weight.raw.period, scaled: 0, place }
    }
}

fn mix(seed: u64, number: u64) -> u64 {
    xxh3_64_with_seed(&number.to_le_bytes(), seed)
}

/// Gives each portion its period over the mean one of `yardstick`. The periods must sum to less
/// than 2⁶⁴, and the yardstick's to more than 0.
pub(super) fn scale(portions: &mut [Portion], yardstick: Tally) {
    portions.sort_unstable_by_key(|portion| portion.place);
    let scale = Scale { count: yardstick.count.into(), period: yardstick.period.into() };
    let total = (scale.due(portions) + scale.period / 2) / scale.period;
    scale.deal(portions, total, 0, 0);
}

/// So many samples for so many events.
#[derive(Clone, Copy)]
struct Scale {
    count: u128,
    period: u128,
}

impl Scale {
    /// The exact number of samples, times `period`.
    fn due(self, portions: &[Portion]) -> u128 {
        portions.iter().map(|portion| u128::from(portion.period)).sum::<u128>() * self.count
    }

    /// Shares `samples` among the parts that `level` tells apart. A running sum is rounded down,
    /// and each part gets the step that it makes.
    fn deal(self, portions: &mut [Portion], samples: u128, level: usize, seed: u64) {
        if level == LEVELS || portions.len() == 1 {
            portions[0].scaled = samples.try_into().unwrap_or(u64::MAX);
            return;
        }
        // The sum starts anywhere that makes it end at `samples`.
        let due = self.due(portions);
        let to_next = self.period - due % self.period;
        let starts = if samples > due / self.period { to_next..self.period } else { 0..to_next };
        let mut sum =
            starts.start + (((starts.end - starts.start) * u128::from(mix(0, seed))) >> 64);
        for part in portions.chunk_by_mut(|a, b| a.place[level] == b.place[level]) {
            sum += self.due(part);
            let seed = part[0].place[level];
            self.deal(part, sum / self.period, level + 1, seed);
            sum %= self.period;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(harness::seeded(256))]

        #[test]
        fn every_part_is_within_one_and_the_total_is_exact(
            rows in prop::collection::vec((any::<[bool; 3]>(), 1..1u64 << 56, 0..56u32), 1..100),
            count in 1..100_000u64,
        ) {
            let portion = |(row, (path, period, shift)): (usize, ([bool; 3], u64, u32))| {
                let [image, function, instruction] = path.map(u64::from);
                let place = [image, function, instruction, row as u64];
                Portion { row, period: (period >> shift).max(1), scaled: 0, place }
            };
            let mut portions: Vec<_> = rows.into_iter().enumerate().map(portion).collect();
            let period = portions.iter().map(|portion| portion.period).sum();
            scale(&mut portions, Tally::new(count, period));
            for levels in 0..=LEVELS {
                for part in portions.chunk_by(|a, b| a.place[..levels] == b.place[..levels]) {
                    let sum = |of: fn(&Portion) -> u64| u128::from(part.iter().map(of).sum::<u64>());
                    let exact = sum(|portion| portion.period) * u128::from(count);
                    let given = sum(|portion| portion.scaled) * u128::from(period);
                    prop_assert!(given.abs_diff(exact) < period.into());
                }
            }
        }
    }
}
