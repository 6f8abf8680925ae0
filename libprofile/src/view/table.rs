//! Rows of images or symbols, with a weight for each group of columns.

use libop::Metric;
use libstore::Process;

use super::{Columns, CommonScale, Measure, Order, Sums};
use crate::Error;
use crate::model::{
    By, Function, FunctionId, Grain, Image, ImageId, Line, Location, LocationId, OwnerId, Profile,
    Sample, Weight,
};
use crate::select::WaitKind;

/// A summary or a list of symbols.
#[derive(Debug)]
pub(crate) struct Table<'p> {
    pub(crate) profile: &'p Profile,
    pub(crate) columns: Columns,
    /// Of all rows, hidden ones included.
    pub(crate) totals: Vec<Weight>,
    /// Whether its rows count what their functions call too.
    pub(crate) is_inclusive: bool,
    /// The old profile of a comparison.
    pub(crate) old_profile: Option<&'p Profile>,
    /// Its totals; empty without one.
    pub(crate) old_totals: Vec<Weight>,
    /// In a comparison, how widely each group's periods vary within a row, where that is known.
    pub(super) spreads: Vec<Option<f64>>,
    /// If values are compared and not shares, that of each group.
    pub(crate) scales: Vec<CommonScale>,
    pub(crate) metrics: &'p [Metric],
    /// Whether text shows the metrics alone.
    pub(crate) hides_counts: bool,
    pub(super) has_symbols: bool,
    pub(crate) rows: Vec<TableRow<'p>>,
}

/// An application with its images as parts, or a symbol with its instructions.
#[derive(Clone, Debug)]
pub(crate) struct TableRow<'p> {
    pub(crate) key: RowKey,
    /// What the row is filed under: an application, an image or a label of `--by`.
    pub(crate) owner: &'p str,
    /// The owner, if that is a process.
    pub(crate) process: Option<&'p Process>,
    pub(crate) image: Option<&'p Image>,
    pub(crate) function: Option<&'p Function>,
    pub(crate) location: Option<&'p Location>,
    pub(crate) weights: Vec<Weight>,
    /// In an inclusive table, those of the samples that end in it.
    pub(crate) own_weights: Vec<Weight>,
    /// Empty unless profiles are compared.
    pub(crate) old_weights: Vec<Weight>,
    /// One for each of the table's metrics.
    pub(crate) measures: Vec<Measure>,
    pub(crate) parts: Vec<TableRow<'p>>,
}

/// What tells a row from the others of its profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RowKey {
    pub(crate) tgid: Option<u32>,
    pub(crate) tid: Option<u32>,
    pub(crate) owner: Option<OwnerId>,
    pub(crate) image: Option<ImageId>,
    pub(crate) function: Option<FunctionId>,
    pub(crate) wait: Option<WaitKind>,
    pub(super) location: Option<LocationId>,
}

impl RowKey {
    /// The row of the function at `location`, a frame of `sample`.
    pub(super) fn of_symbol(
        profile: &Profile,
        columns: &Columns,
        sample: &Sample,
        location: LocationId,
    ) -> Self {
        let (labels, function) = (&profile[sample.labels], profile[location].function);
        Self {
            tgid: labels.tgid.filter(|_| !columns.splits_threads()),
            tid: labels.tid.filter(|_| !columns.splits_threads()),
            owner: labels.owner,
            image: Some(profile[function].image),
            function: Some(function),
            wait: labels.wait,
            location: None,
        }
    }
}

impl<'p> TableRow<'p> {
    pub(super) fn new(profile: &'p Profile, key: RowKey, columns: usize) -> Self {
        let image = key.image.map(|image| &profile[image]);
        let owner = key.owner.map(|owner| &profile[owner]).or(image.map(|image| &image.path));
        Self {
            key,
            owner: owner.map_or("", String::as_str),
            process: key.owner.and_then(|owner| Some(&*profile.processes.get(&owner)?.stored)),
            image,
            function: key.function.map(|function| &profile[function]),
            location: key.location.map(|location| &profile[location]),
            weights: vec![Weight::default(); columns],
            own_weights: Vec::new(),
            old_weights: Vec::new(),
            measures: Vec::new(),
            parts: Vec::new(),
        }
    }

    pub(crate) fn symbol(&self) -> &'p str {
        self.function.map_or("", |function| &function.name)
    }

    pub(crate) fn image_path(&self) -> &'p str {
        self.image.map_or("", |image| &image.path)
    }

    /// The runtime, if it is the row of a runtime's function or file.
    pub(crate) fn runtime(&self) -> Option<&'p str> {
        self.image?.runtime.as_deref()
    }

    pub(crate) fn address(&self) -> u64 {
        let start = self.function.map(|function| function.address);
        self.location.map(|location| location.address).or(start).unwrap_or_default().0
    }

    pub(crate) fn line(&self) -> Option<&'p Line> {
        match self.location {
            Some(location) => location.innermost_line(),
            None => self.function?.line.as_ref(),
        }
    }

    /// Whether its image is filed under something else than itself.
    pub(crate) fn is_dependent(&self) -> bool {
        self.image.is_some_and(|image| !image.is_at(self.owner))
    }

    /// Whether it has `threshold` percent of some group.
    pub(super) fn reaches(&self, threshold: f64, totals: &[Weight]) -> bool {
        let mut shares = self.weights.iter().zip(totals);
        shares.any(|(weight, total)| weight.percent_of(*total) >= threshold)
    }
}

impl<'p> Table<'p> {
    /// The rows that the profile's grain gives, in no order.
    pub(crate) fn of(profile: &'p Profile, columns: Columns) -> Self {
        match profile.grain {
            Grain::Image => Self::summary(profile, columns),
            _ => Self::symbols(profile, columns, true),
        }
    }

    /// A row per symbol, whichever applications ran it.
    pub(crate) fn of_code(profile: &'p Profile) -> Result<Self, Error> {
        Ok(Self::symbols(profile, Columns::of(profile)?, false))
    }

    /// A row per application, image or label.
    fn summary(profile: &'p Profile, columns: Columns) -> Self {
        let mut table = Self::group(profile, columns, |_, sample| {
            let image = Some(profile.function_at(sample.location).image);
            match profile[sample.labels].owner {
                None => (RowKey { image, ..RowKey::default() }, None),
                owner => {
                    let part = RowKey { owner, image, ..RowKey::default() };
                    (
                        RowKey { owner, ..RowKey::default() },
                        (profile.by == By::Image).then_some(part),
                    )
                }
            }
        });
        for row in &mut table.rows {
            if !row.parts.iter().any(TableRow::is_dependent) {
                row.parts.clear();
            }
            Order::default().sort(&mut row.parts, |part| part);
        }
        table
    }

    /// A row per symbol, with its instructions if the profile has them.
    fn symbols(profile: &'p Profile, columns: Columns, by_owner: bool) -> Self {
        let mut table = Self::group(profile, columns, |columns, sample| {
            let key = RowKey::of_symbol(profile, columns, sample, sample.location);
            let key = if by_owner { key } else { RowKey { owner: None, wait: None, ..key } };
            let part = RowKey { location: Some(sample.location), ..key };
            (key, (profile.grain == Grain::Address).then_some(part))
        });
        table
            .rows
            .iter_mut()
            .for_each(|row| row.parts.sort_by_key(|part| (part.address(), part.line())));
        table
    }

    pub(super) fn group(
        profile: &'p Profile,
        columns: Columns,
        keys: impl Fn(&Columns, &Sample) -> (RowKey, Option<RowKey>),
    ) -> Self {
        let width = columns.len();
        let mut totals = vec![Weight::default(); width];
        let (mut rows, mut parts) = (Sums::new(width), Sums::new(width));
        for (sample, weight) in profile.samples.iter() {
            let (column, (key, part)) =
                (columns.index_of(profile, &sample), keys(&columns, &sample));
            totals[column] += weight;
            let row = rows.add(key, column, weight);
            if let Some(part) = part {
                parts.add((row, part), column, weight);
            }
        }
        let row = |key, weights: &[Weight]| TableRow {
            weights: weights.into(),
            ..TableRow::new(profile, key, 0)
        };
        let mut rows = Vec::from_iter(rows.iter().map(|(&key, weights)| row(key, weights)));
        parts.iter().for_each(|(&(whole, key), weights)| rows[whole].parts.push(row(key, weights)));
        Self::new(profile, columns, totals, rows)
    }

    pub(super) fn new(
        profile: &'p Profile,
        columns: Columns,
        totals: Vec<Weight>,
        rows: Vec<TableRow<'p>>,
    ) -> Self {
        Self {
            profile,
            columns,
            totals,
            is_inclusive: false,
            old_profile: None,
            old_totals: Vec::new(),
            spreads: Vec::new(),
            scales: Vec::new(),
            metrics: &[],
            hides_counts: false,
            has_symbols: profile.grain > Grain::Image,
            rows,
        }
    }

    /// Whether a comparison's periods may vary more than its noise test can see.
    pub(crate) fn may_understate_noise(&self) -> bool {
        self.spreads.contains(&None)
    }

    pub(crate) fn lists_symbols(&self) -> bool {
        self.has_symbols
    }

    /// Sorts the rows and hides those below `threshold` percent.
    pub(crate) fn arrange(&mut self, order: &Order, threshold: f64) {
        let judged = if self.lists_symbols() { &self.totals[..] } else { &self.totals[..1] };
        self.rows.retain(|row| {
            let mut old = row.old_weights.iter().zip(&self.old_totals);
            row.reaches(threshold, judged)
                || old.any(|(weight, total)| weight.percent_of(*total) >= threshold)
        });
        order.sort(&mut self.rows, |row| row);
    }
}
