//! Resampling rows without bias, so that each image, event and owner keeps its exact total.
//!
//! A row that weighs at least a threshold stays as it is. The lighter rows of an image are cut by
//! address into stretches that weigh about the threshold, and about one row of each stays for all of
//! them. The stretches keep their exact weights too. So a function is only off by what it shares
//! with its neighbours at its two ends, however many programs run it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::balance::Balance;
use super::owners::Owner;
use super::random::Random;
use crate::model::{ContextId, EventId, Sample};

const MOST_ITERATIONS: usize = 32;

/// What the rows of an event are weighed by.
#[derive(Clone, Copy)]
struct Measure {
    /// If all its samples have this period, they are weighed by their count.
    fixed_period: Option<u64>,
    /// The mean weight of a sample.
    unit: f64,
}

impl Measure {
    fn of_events(samples: &[&mut Sample]) -> FxHashMap<EventId, Self> {
        let mut sums = FxHashMap::default();
        for sample in samples {
            let first = (Some(sample.period / sample.count), 0.0, 0.0);
            let (fixed_period, count, period) = sums.entry(sample.event).or_insert(first);
            fixed_period.take_if(|each| sample.count.checked_mul(*each) != Some(sample.period));
            (*count, *period) = (*count + sample.count as f64, *period + sample.period as f64);
        }
        let measure = |(event, (fixed_period, count, period)): (_, (Option<u64>, f64, f64))| {
            (event, Self { fixed_period, unit: fixed_period.map_or(period / count, |_| 1.0) })
        };
        sums.into_iter().map(measure).collect()
    }

    fn weight(self, sample: &Sample) -> u64 {
        if self.fixed_period.is_some() { sample.count } else { sample.period }
    }

    /// Its weight in samples.
    fn size(self, sample: &Sample) -> f64 {
        self.weight(sample) as f64 / self.unit
    }
}

/// A row that may give its weight to others.
struct LightRow<'a> {
    sample: &'a mut Sample,
    owner: Owner,
    weight: u128,
}

/// Thins `rows`, which are sorted by place, to about `target` and one for each image and owner. The
/// others get a count of 0. Returns the most samples that a row was made to stand for, or 0 if all
/// stay as they are.
pub(super) fn thin<Row>(
    rows: &mut [Row],
    sample: fn(&mut Row) -> &mut Sample,
    owner: impl Fn(ContextId) -> Owner,
    target: f64,
    seed: u64,
) -> u64 {
    let mut samples = Vec::from_iter(rows.iter_mut().map(sample).filter(|row| row.count > 0));
    if samples.len() as f64 <= target {
        return 0;
    }
    let measures = Measure::of_events(&samples);
    let sizes = Vec::from_iter(samples.iter().map(|row| measures[&row.event].size(row)));
    let threshold = threshold(&sizes, target.max(1.0));

    let (mut random, mut heaviest) = (Random::new(seed), 0);
    for rows in samples.chunk_by_mut(|a, b| (a.leaf.image, a.event) == (b.leaf.image, b.event)) {
        let measure = measures[&rows[0].event];
        let light = rows.iter_mut().filter(|row| measure.size(row) < threshold);
        let mut light = Vec::from_iter(light.map(|sample| {
            let (owner, weight) = (owner(sample.context), measure.weight(sample).into());
            LightRow { sample, owner, weight }
        }));
        light.sort_by_key(|row| row.sample.leaf.offset);
        gather_weights(&mut light, (threshold * measure.unit) as u128, &mut random);

        light.sort_by_key(|row| row.owner);
        for of_owner in light.chunk_by_mut(|a, b| a.owner == b.owner) {
            apply_weights(of_owner, measure);
        }
        if light.iter().any(|row| row.sample.count == 0) {
            heaviest = light.iter().map(|row| row.sample.count).fold(heaviest, u64::max);
        }
    }
    heaviest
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

/// Moves the weights of `rows`, which are sorted by address, to about one in each `stretch_weight`.
fn gather_weights(rows: &mut [LightRow<'_>], stretch_weight: u128, random: &mut Random) {
    let (mut balance, mut columns) = (Balance::default(), FxHashMap::default());
    let (mut chosen_rows, mut start) = (Vec::new(), 0);
    while start < rows.len() {
        let end = start + stretch_length(&rows[start..], stretch_weight);
        rows[start..end].sort_by_key(|row| row.owner);
        let stretch = balance.add_line();
        for cell in rows[start..end].chunk_by_mut(|a, b| a.owner == b.owner) {
            if let Some((chosen, weight)) = choose_one(cell, random) {
                let column = *columns.entry(cell[0].owner).or_insert_with(|| balance.add_line());
                balance.add_cell(stretch, column, weight, random);
                chosen_rows.push(start + chosen);
            }
            start += cell.len();
        }
    }
    for (row, weight) in chosen_rows.into_iter().zip(balance.weights()) {
        rows[row].weight = weight;
    }
}

/// How many of `rows` to take for half to one and a half times `wanted`. They end at the widest gap
/// between addresses, where a function is most likely to end too.
fn stretch_length(rows: &[LightRow<'_>], wanted: u128) -> usize {
    let (mut weight, mut best) = (0, None);
    for (length, pair) in (1..).zip(rows.windows(2)) {
        weight += pair[0].weight;
        let gap = pair[1].sample.leaf.offset - pair[0].sample.leaf.offset;
        if 2 * weight >= wanted {
            best = best.max(Some((gap, Reverse(weight.abs_diff(wanted)), length)));
        }
        if let Some((.., length)) = best
            && 2 * (weight + pair[1].weight) > 3 * wanted
        {
            return length;
        }
    }
    rows.len()
}

/// Takes the weights of all `rows`. Gives their sum, and one row with odds in proportion to its own.
fn choose_one(rows: &mut [LightRow<'_>], random: &mut Random) -> Option<(usize, u128)> {
    let (mut chosen, mut sum) = (None, 0);
    for (index, row) in rows.iter_mut().enumerate().filter(|(_, row)| row.weight > 0) {
        sum += row.weight;
        if random.chance(std::mem::take(&mut row.weight), sum) {
            chosen = Some(index);
        }
    }
    Some((chosen?, sum))
}

/// Gives one owner's samples the counts and periods of their new weights.
fn apply_weights(rows: &mut [LightRow<'_>], measure: Measure) {
    let clamped = |number: u128| u64::try_from(number).unwrap_or(u64::MAX);
    if let Some(period) = measure.fixed_period {
        for LightRow { sample, weight, .. } in rows {
            sample.count = clamped(*weight);
            sample.period = sample.count.saturating_mul(period);
        }
        return;
    }
    // Each row that stays gets a sample, and the others are dealt by period.
    let count = rows.iter().map(|row| row.sample.count).fold(0, u64::saturating_add);
    let period: u128 = rows.iter().map(|row| row.weight).sum();
    let staying = rows.iter().filter(|row| row.weight > 0).count() as u64;
    let dealt = |passed: u128| match passed == period {
        true => count - staying,
        false => ((count - staying) as f64 * (passed as f64 / period as f64)) as u64,
    };
    let (mut passed, mut given) = (0, 0);
    for LightRow { sample, weight, .. } in &mut *rows {
        (sample.count, sample.period) = (0, clamped(*weight));
        if *weight > 0 {
            passed += *weight;
            let so_far = dealt(passed).clamp(given, count - staying);
            (sample.count, given) = (1 + so_far - given, so_far);
        }
    }
    if staying == 0 {
        rows[0].sample.count = count;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::model::{Frame, ImageId, Stack};

    fn row(context: u32, offset: u64, count: u64, period: u64) -> Sample {
        let (event, context) = (EventId(context / 2), ContextId(context));
        let leaf = Frame { image: ImageId(1), offset };
        Sample { event, context, stack: Stack::NotRecorded, leaf, caller: None, count, period }
    }

    fn thin_by_context(rows: &mut [Sample], target: f64, seed: u64) -> u64 {
        rows.sort_by_key(Sample::place);
        thin(rows, |row| row, |context| context.0, target, seed)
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
            rows in prop::collection::vec((0..8u32, prop_oneof![1..3u64, 1..1000u64], 0..1u64 << 40), 1..300),
            target in 0.0..100.0,
            seed: u64,
        ) {
            // The events have no periods, a fixed one, and varying ones.
            let period = |context, count, varying| [0, 7 * count, varying, varying % 3][context as usize / 2];
            let mut rows = Vec::from_iter(rows.into_iter().zip(0..).map(|((context, count, varying), offset)| {
                row(context, offset, count, period(context, count, varying))
            }));
            let before = totals(&rows);
            thin_by_context(&mut rows, target, seed);
            prop_assert_eq!(totals(&rows), before);
            prop_assert!(rows.iter().filter(|row| row.count > 0).count() as f64 <= 2.0 * target + 12.0);
            prop_assert!(rows.iter().all(|row| row.event.0 != 1 || row.period == 7 * row.count));
        }
    }

    #[test]
    fn on_average_every_row_keeps_its_weight() {
        const TRIES: u64 = 40_000;
        let counts = [1, 2, 1, 3, 1, 1, 2, 40, 1, 1];
        let fixed =
            counts.into_iter().zip(0..).map(|(count, at)| row(at as u32 % 2, at, count, count));
        let at_a_rate = (0..10).map(|at| row(2 + at as u32 % 2, at, 2, 1000 + 300 * at));
        let mut rows = Vec::from_iter(fixed.chain(at_a_rate));
        rows.sort_by_key(Sample::place);
        let mut sums = vec![0; rows.len()];
        for seed in 0..TRIES {
            let mut thinned = rows.clone();
            assert!(thin_by_context(&mut thinned, 9.0, seed) > 1);
            assert!(thinned.contains(&row(1, 7, 40, 40)), "a heavy row stays as it is");
            sums.iter_mut().zip(thinned).for_each(|(sum, row)| *sum += row.period);
        }
        for (sum, row) in sums.into_iter().zip(rows) {
            let ratio = sum as f64 / (TRIES * row.period) as f64;
            assert!((0.96..1.04).contains(&ratio), "{ratio} of {row:?}");
        }
    }

    #[test]
    fn a_function_that_many_programs_run_is_off_by_little() {
        // A hundred functions of 200 addresses, each run by 40 programs. A row stays for about 40.
        let place = |index: u64| row(0, index / 200 * 4096 + index % 200, 1, 1);
        let by_program =
            |index| Sample { context: ContextId(index as u32 * 7 % 40), ..place(index) };
        let mut rows = Vec::from_iter((0..20_000).map(by_program));
        let before = totals(&rows);
        thin_by_context(&mut rows, 500.0, 1);
        assert_eq!(totals(&rows), before);
        assert!((400..700).contains(&rows.iter().filter(|row| row.count > 0).count()));
        let mut functions = [0; 100];
        rows.iter().for_each(|row| functions[row.leaf.offset as usize / 4096] += row.count);
        assert!(functions.iter().all(|&count| count.abs_diff(200) <= 20), "{functions:?}");
    }
}
