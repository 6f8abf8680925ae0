//! Scaling periods to whole numbers of samples, for layouts that have room for nothing else.
//!
//! Other programs sum those numbers, and rounding each row to the nearest would make thousands of
//! light ones all 0 or all 1. So the total is dealt out from the top down: to images, their
//! functions, their instructions and their rows. Each gets its exact amount rounded up or down, by
//! a draw whose odds make it right on average, and the parts of each add up to it. The draws follow
//! from the place in the code alone, so a function gets the same number in every view. Those of rows
//! follow from what they say, so the order in which a source gave them makes no difference.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::profile::Call;
use super::{EventId, Image, Labels, LocationId, Profile, Sample, Tally, Weight};
use crate::parallel;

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
        let places =
            (0..profile.locations.len()).map(|at| place(profile, LocationId::at(at), &images));
        let places = Vec::from_iter(places);
        let mut stacks: Vec<u64> = Vec::with_capacity(profile.calls.len());
        for Call { location, caller } in profile.calls.iter() {
            let [.., instruction] = places[location.index()];
            stacks.push(mix(caller.map_or(0, |caller| stacks[caller.index()]), instruction));
        }
        let labels = Vec::from_iter(profile.labels.iter().map(|it| hash_of(profile, it, &places)));

        let rows = profile.samples.rows_of(event).zip(profile.samples.of(event));
        let portion = |(row, (sample, weight)): (usize, (Sample, Weight))| {
            let [image, function, instruction] = places[sample.location.index()];
            let callers = sample.caller.map_or(0, |caller| stacks[caller.index()]);
            let rest =
                [labels[sample.labels.index()], callers, sample.stack as u64, sample.step.into()];
            let place = [image, function, instruction, rest.into_iter().fold(instruction, mix)];
            Self { row, period: weight.raw.period, scaled: 0, place }
        };
        rows.map(portion).collect()
    }
}

/// Hashes of the image, the function and the instruction. `images` has that of each.
fn place(profile: &Profile, location: LocationId, images: &[u64]) -> [u64; 3] {
    let function = profile.function_at(location);
    let image = images[function.image.index()];
    let (function, instruction) = if profile[function.image].runtime.is_some() {
        // A runtime's frames have no offsets.
        let function = function.script.iter().fold(mix_text(image, &*function.name), mix_text);
        (function, profile[location].line.as_ref().map_or(0, |line| line.number.into()))
    } else {
        let start = if function.is_remainder() { u64::MAX } else { function.offset.0 };
        (mix(image, start), profile[location].offset.0)
    };
    [image, function, mix(function, instruction)]
}

fn hash_of(profile: &Profile, labels: &Labels, places: &[[u64; 3]]) -> u64 {
    let Labels { host, owner, process, command, cgroup, tgid, tid, cpu, wait, asker } = labels;
    let owners = [owner, process].into_iter().flatten().map(|&owner| &profile[owner]);
    // Hosts are told apart only where commands are.
    let host = (!command.is_empty()).then(|| &profile[*host].name);
    let texts = owners.chain([command, cgroup]).chain(host).fold(0, mix_text);
    let numbers = [tgid, tid, cpu].map(|number| number.map_or(u64::MAX, u64::from));
    let of_wait = [wait.map(|kind| kind as u64), asker.map(|asker| places[asker.index()][2])];
    numbers.into_iter().chain(of_wait.into_iter().flatten()).fold(texts, mix)
}

fn mix_text(seed: u64, text: impl AsRef<[u8]>) -> u64 {
    xxh3_64_with_seed(text.as_ref(), seed)
}

fn mix(seed: u64, number: u64) -> u64 {
    xxh3_64_with_seed(&number.to_le_bytes(), seed)
}

/// Gives each portion its period over the mean one of `yardstick`. The periods must sum to less
/// than 2⁶⁴, and the yardstick's to more than 0.
pub(super) fn scale(portions: &mut [Portion], yardstick: Tally) {
    parallel::sort_by(portions, |a, b| (a.place, a.row).cmp(&(b.place, b.row)));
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
