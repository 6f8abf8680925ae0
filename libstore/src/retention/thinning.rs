//! Resampling rows without bias, so that each image, event and context keeps its exact total.
//!
//! A row that weighs at least a threshold stays as it is. The lighter rows of a group are laid end
//! to end in the order of their addresses, and those under equally spaced points stay, sharing the
//! weight of all. So each stays with odds in proportion to its weight, and as a function's rows lie
//! together, its weight is off by less than one share in each group.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::Sample;

/// 2⁶⁴ over the golden ratio. Steps of this spread the groups' first points evenly, so that their
/// errors tend to cancel.
const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
const MOST_ITERATIONS: usize = 32;

/// Thins `rows`, which are sorted by place, to about `target`. The others get a count of 0. Returns
/// the most samples that a row was made to stand for, or 0 if all stay as they are.
pub(super) fn thin<Row>(
    rows: &mut [Row],
    sample: fn(&mut Row) -> &mut Sample,
    target: f64,
    seed: u64,
) -> u64 {
    let mut samples = Vec::from_iter(rows.iter_mut().map(sample));
    if samples.len() as f64 <= target {
        return 0;
    }
    let same_group = |a: &&mut Sample, b: &&mut Sample| a.group() == b.group();
    let sizes = Vec::from_iter(samples.chunk_by(same_group).flat_map(sizes));
    let threshold = threshold(&sizes, target.max(1.0));

    let (mut sizes, mut light) = (sizes.into_iter(), Vec::new());
    let (mut random, mut heaviest) = (xxh3_64_with_seed(&[], seed), 0);
    for group in samples.chunk_by_mut(same_group) {
        let sized = group.iter_mut().map(|sample| &mut **sample).zip(sizes.by_ref());
        light.clear();
        light.extend(sized.filter(|&(_, size)| size < threshold));
        if light.len() > 1 {
            random = random.wrapping_add(GOLDEN_STEP);
            heaviest = heaviest.max(resample(&mut light, threshold, random));
        }
    }
    heaviest
}

/// What each of a group's rows weighs, in samples of the group's mean period.
fn sizes(group: &[&mut Sample]) -> impl Iterator<Item = f64> {
    let count: f64 = group.iter().map(|sample| sample.count as f64).sum();
    let period: f64 = group.iter().map(|sample| sample.period as f64).sum();
    group.iter().map(move |sample| match period {
        0.0 => sample.count as f64,
        _ => sample.period as f64 / period * count,
    })
}

/// The size at which the rows' odds of staying add up to `target`.
fn threshold(sizes: &[f64], target: f64) -> f64 {
    let (mut threshold, mut heavy) = (sizes.iter().sum::<f64>() / target, 0);
    for _ in 0..MOST_ITERATIONS {
        let light = || sizes.iter().filter(|&&size| size < threshold);
        let now_heavy = sizes.len() - light().count();
        if now_heavy == heavy || now_heavy as f64 + 1.0 > target {
            break;
        }
        (threshold, heavy) = (light().sum::<f64>() / (target - now_heavy as f64), now_heavy);
    }
    threshold
}

/// Gives the weight of all `rows` to a few. Returns the samples that each of those stands for.
fn resample(rows: &mut [(&mut Sample, f64)], threshold: f64, random: u64) -> u64 {
    let size: f64 = rows.iter().map(|&(_, size)| size).sum();
    let mut whole = *rows[0].0;
    rows[1..].iter().for_each(|(sample, _)| whole.absorb(sample));
    let period = whole.period / whole.count;
    let is_fixed = rows.iter().all(|(row, _)| row.count.checked_mul(period) == Some(row.period));
    let points = ((size / threshold).round() as u64).clamp(1, rows.len() as u64);

    // The first point lies anywhere in the first share, and the remainders go to any points.
    let first = (random >> 11) as f64 / (1u64 << 53) as f64;
    let phase = u128::from(xxh3_64_with_seed(&[], random) % points);
    let dealt = |total: u64, passed: u64| {
        ((u128::from(total) * u128::from(passed) + phase) / u128::from(points)) as u64
    };
    let (last, mut covered, mut passed) = (rows.len() - 1, 0.0, 0);
    for (index, (row, own_size)) in rows.iter_mut().enumerate() {
        covered += *own_size;
        let reached = ((covered / size * points as f64 + first) as u64).clamp(passed, points);
        let reached = if index == last { points } else { reached };
        row.count = dealt(whole.count, reached) - dealt(whole.count, passed);
        row.period = match is_fixed {
            true => row.count.saturating_mul(period),
            false => dealt(whole.period, reached) - dealt(whole.period, passed),
        };
        passed = reached;
    }
    whole.count.div_ceil(points)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::model::{ContextId, EventId, Frame, ImageId, Stack};

    fn row(context: u32, offset: u64, count: u64, period: u64) -> Sample {
        let (event, context) = (EventId(1), ContextId(context));
        let leaf = Frame { image: ImageId(1), offset };
        Sample { event, context, stack: Stack::NotRecorded, leaf, caller: None, count, period }
    }

    fn totals(rows: &[Sample]) -> BTreeMap<ContextId, [u64; 2]> {
        let mut totals = BTreeMap::<_, [u64; 2]>::new();
        for row in rows.iter().filter(|row| row.count > 0) {
            let [count, period] = totals.entry(row.context).or_default();
            (*count, *period) = (*count + row.count, *period + row.period);
        }
        totals
    }

    proptest! {
        #![proptest_config(harness::seeded(500))]

        #[test]
        fn totals_stay_exact_and_rows_get_few(
            rows in prop::collection::vec((0..4u32, prop_oneof![1..3u64, 1..1000u64], 0..1u64 << 40), 1..300),
            target in 0.0..100.0,
            seed: u64,
        ) {
            // The contexts have no periods, a fixed one, and varying ones.
            let period = |context, count, varying| [0, 7 * count, varying, varying % 3][context as usize];
            let mut rows = Vec::from_iter(rows.into_iter().zip(0..).map(|((context, count, varying), offset)| {
                row(context, offset, count, period(context, count, varying))
            }));
            rows.sort_by_key(Sample::place);
            let before = totals(&rows);
            thin(&mut rows, |row| row, target, seed);
            prop_assert_eq!(totals(&rows), before);
            prop_assert!(rows.iter().filter(|row| row.count > 0).count() as f64 <= target + 6.0);
            prop_assert!(rows.iter().all(|row| row.context.0 != 1 || row.period == 7 * row.count));
        }
    }

    #[test]
    fn on_average_every_row_keeps_its_weight() {
        const TRIES: u64 = 40_000;
        let counts = [1, 2, 1, 3, 1, 1, 2, 40, 1, 1];
        let fixed = counts.into_iter().zip(0..).map(|(count, offset)| row(0, offset, count, count));
        let at_a_rate = (0..10).map(|offset| row(1, offset, 2, 1000 + 300 * offset));
        let rows = Vec::from_iter(fixed.chain(at_a_rate));
        let mut sums = vec![0; rows.len()];
        for seed in 0..TRIES {
            let mut thinned = rows.clone();
            assert!(thin(&mut thinned, |row| row, 9.0, seed) > 1);
            assert_eq!(thinned[7], rows[7], "a heavy row stays as it is");
            sums.iter_mut().zip(thinned).for_each(|(sum, row)| *sum += row.period);
        }
        for (sum, row) in sums.into_iter().zip(rows) {
            let ratio = sum as f64 / (TRIES * row.period) as f64;
            assert!((0.96..1.04).contains(&ratio), "{ratio} of {row:?}");
        }
    }
}
