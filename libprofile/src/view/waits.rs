//! The first look at waits: who waited where, with contention first, and each owner's whole time.

use std::collections::BTreeMap;

use super::table::RowKey;
use super::{Columns, Order, Table, TableRow};
use crate::model::{Profile, Weight};
use crate::select::{Timing, WaitKind};

/// The parts of a ranking, in their order. On a whole machine far more time is spent waiting for
/// others than in contention, and the second is more often the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Section {
    Contention,
    Others,
    Idle,
}

impl Section {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Contention => "Held up by a lock, the disk or the CPUs",
            Self::Others => "Waiting for something to happen",
            Self::Idle => "Idle",
        }
    }
}

impl TableRow<'_> {
    pub(crate) fn section(&self) -> Section {
        match self.key.wait {
            Some(WaitKind::Idle) => Section::Idle,
            Some(kind) if kind.is_contention() => Section::Contention,
            _ => Section::Others,
        }
    }

    /// The sum of its columns.
    pub(crate) fn total(&self) -> Weight {
        self.weights.iter().copied().sum()
    }
}

impl<'p> Table<'p> {
    /// For wall time, a row per owner with a part per kind. Otherwise a row per owner, kind and
    /// function, by section. Rows below `threshold` percent are hidden.
    pub(crate) fn of_waits(profile: &'p Profile, columns: Columns, threshold: f64) -> Self {
        let mut table = match profile.selection.timing {
            Timing::Wall => Self::of_whole_times(profile, columns),
            _ => Self::of(profile, columns),
        };
        table.arrange(&Order::default(), threshold);
        table.rows.sort_by_key(|row| (row.section(), std::cmp::Reverse(row.total().value)));
        table
    }

    fn of_whole_times(profile: &'p Profile, columns: Columns) -> Self {
        let mut table = Self::group(profile, columns, |columns, sample| {
            let of_symbol = RowKey::of_symbol(profile, columns, sample, sample.location);
            let image = of_symbol.image.filter(|_| of_symbol.owner.is_none());
            let part = RowKey { image, function: None, ..of_symbol };
            (RowKey { wait: None, ..part }, Some(part))
        });
        table.has_symbols = false;
        table.rows.iter_mut().for_each(|row| row.parts.sort_by_key(|part| part.key.wait));
        table
    }
}

/// The time of each kind, the longest first.
pub(crate) fn by_kind(profile: &Profile) -> Vec<(WaitKind, Weight)> {
    let mut sums: BTreeMap<WaitKind, Weight> = BTreeMap::new();
    for (sample, weight) in profile.samples.iter() {
        *sums.entry(profile[sample.labels].wait.unwrap_or(WaitKind::Other)).or_default() += weight;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, weight)| std::cmp::Reverse(weight.value));
    sums
}
