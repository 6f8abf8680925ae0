//! The order of rows.

use std::cmp::Ordering;

use super::TableRow;
use crate::model::Weight;

/// What rows can be sorted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SortKey {
    /// Their weight, the heaviest first.
    Sample,
    /// The path of their image.
    Image,
    /// What they are filed under.
    AppName,
    /// The name of their function.
    Symbol,
    /// Their source file and line.
    Debug,
    /// Their address.
    Vma,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Order {
    pub(crate) keys: Vec<SortKey>,
    pub(crate) reversed: bool,
}

impl Order {
    pub(super) fn sort<'p, T>(&self, items: &mut [T], row: impl Fn(&T) -> &TableRow<'p>) {
        items.sort_by(|a, b| {
            let keys = self.keys.iter().chain(&SortKey::TIE_BREAKERS);
            let mut orderings = keys.map(|key| key.compare(row(a), row(b)));
            let by_identity = || row(a).identity().cmp(&row(b).identity());
            orderings.find(|ordering| ordering.is_ne()).unwrap_or_else(by_identity)
        });
        if self.reversed {
            items.reverse();
        }
    }
}

impl<'p> TableRow<'p> {
    /// Orders rows that look alike by what they are, and not by which was read first.
    pub(super) fn identity(&self) -> impl Ord + use<'p> {
        let place = self.function.map(|function| (&function.script, function.offset));
        let image = self.image.map(|image| (&image.path, &image.stored.key));
        (image, self.owner, place, self.key.wait, self.key.tgid, self.key.tid)
    }
}

impl SortKey {
    const TIE_BREAKERS: [Self; 6] =
        [Self::Sample, Self::Image, Self::AppName, Self::Symbol, Self::Debug, Self::Vma];

    fn compare(self, a: &TableRow, b: &TableRow) -> Ordering {
        let values = |a: &[Weight], b: &[Weight]| {
            a.iter().map(|weight| weight.value).cmp(b.iter().map(|weight| weight.value))
        };
        match self {
            Self::Sample => {
                values(&b.weights, &a.weights).then_with(|| values(&b.old_weights, &a.old_weights))
            }
            Self::Image => a.image_path().cmp(b.image_path()),
            Self::AppName => a.owner.cmp(b.owner),
            Self::Symbol => a.symbol().cmp(b.symbol()),
            Self::Debug => a.line().cmp(&b.line()),
            Self::Vma => a.address().cmp(&b.address()),
        }
    }
}
