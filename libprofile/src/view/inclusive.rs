//! A table of every function on the stacks, which counts what each one calls too.

use std::iter::repeat_n;

use rustc_hash::FxHashMap;

use super::row_numbers::RowNumbers;
use super::table::RowKey;
use super::{Columns, Table, TableRow};
use crate::Error;
use crate::model::{By, Function, Grain, LocationId, Profile, Sample, Weight};

/// A row for the `key` of each frame, which takes each sample once, however often its stack recurses.
fn inclusive_rows<'p>(
    profile: &'p Profile,
    columns: &Columns,
    key: impl Fn(&Sample, LocationId) -> RowKey,
) -> Vec<TableRow<'p>> {
    let (width, mut numbers) = (columns.len(), RowNumbers::new(profile));
    // For each row: the last sample that it took, and its total and own weight in each column.
    let (mut last_samples, mut totals, mut own) = (Vec::new(), Vec::new(), Vec::new());
    for (number, (sample, weight)) in (1u32..).zip(profile.samples.iter()) {
        let column = columns.index_of(profile, &sample);
        for (depth, location) in profile.stack(&sample).enumerate() {
            let row = numbers.of(sample.labels, location, || key(&sample, location)) as usize;
            if row == last_samples.len() {
                last_samples.push(0);
                totals.extend(repeat_n(Weight::default(), width));
                own.extend(repeat_n(Weight::default(), width));
            }
            if std::mem::replace(&mut last_samples[row], number) != number {
                totals[row * width + column] += weight;
            }
            if depth == 0 {
                own[row * width + column] += weight;
            }
        }
    }
    let weights = totals.chunks(width.max(1)).zip(own.chunks(width.max(1)));
    let row = |(key, (totals, own)): (RowKey, (&[Weight], &[Weight]))| TableRow {
        weights: totals.into(),
        own_weights: own.into(),
        ..TableRow::new(profile, key, 0)
    };
    numbers.keys.into_iter().zip(weights).map(row).collect()
}

impl<'p> Table<'p> {
    /// A row per function. `weights` are of the stacks that pass through it, and `own_weights` of
    /// those that end in it.
    pub(crate) fn inclusive(profile: &'p Profile, columns: Columns) -> Self {
        // Where only libraries or only the kernel were separated, that would split a caller's total.
        Self::of_stacks(profile, columns, profile.by != By::Image)
    }

    /// The same, whichever applications ran it.
    pub(crate) fn inclusive_of_code(profile: &'p Profile) -> Result<Self, Error> {
        Ok(Self::of_stacks(profile, Columns::of(profile)?, false))
    }

    fn of_stacks(profile: &'p Profile, columns: Columns, by_owner: bool) -> Self {
        let mut totals = vec![Weight::default(); columns.len()];
        for (sample, weight) in profile.samples.iter() {
            totals[columns.index_of(profile, &sample)] += weight;
        }
        let key = |sample: &Sample, location| {
            // A function's total is that of all the kinds of wait under it.
            let key =
                RowKey { wait: None, ..RowKey::of_symbol(profile, &columns, sample, location) };
            if by_owner { key } else { RowKey { owner: None, ..key } }
        };
        let mut symbols = inclusive_rows(profile, &columns, key);
        if profile.grain == Grain::Address {
            let part = |sample: &Sample, at| RowKey { location: Some(at), ..key(sample, at) };
            let mut by_symbol: FxHashMap<RowKey, Vec<TableRow>> = FxHashMap::default();
            for part in inclusive_rows(profile, &columns, part) {
                by_symbol.entry(RowKey { location: None, ..part.key }).or_default().push(part);
            }
            for symbol in &mut symbols {
                symbol.parts = by_symbol.remove(&symbol.key).unwrap_or_default();
                symbol.parts.sort_by_key(|part| (part.address(), part.line()));
            }
        }
        Self { is_inclusive: true, ..Self::new(profile, columns, totals, symbols) }
    }

    /// Keeps the rows of `wanted` functions. Shares stay those of all samples.
    pub(crate) fn retain_functions(&mut self, wanted: impl Fn(&Function) -> bool) {
        self.rows.retain(|row| row.function.is_some_and(&wanted));
    }
}
