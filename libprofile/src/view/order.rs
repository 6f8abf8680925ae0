//! The order of rows.

use std::cmp::{Ordering, Reverse};

use super::TableRow;
use crate::model::Weight;
use crate::parallel;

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
        // Rows are large, so their places are sorted. Most differ in the value beside those.
        let lead = |row: &TableRow| match row.weights.first() {
            Some(first) if self.keys.is_empty() => Reverse(first.value),
            _ => Reverse(0),
        };
        let rows = items.iter().map(row).zip(0..);
        let mut sorted = Vec::from_iter(rows.map(|(row, place)| (lead(row), row, place)));
        parallel::sort_by(&mut sorted, |(a_lead, a, a_place), (b_lead, b, b_place)| {
            a_lead.cmp(b_lead).then_with(|| self.compare(a, b)).then(a_place.cmp(b_place))
        });
        let mut sources = Vec::from_iter(sorted.into_iter().map(|(.., place)| place));
        if self.reversed {
            sources.reverse();
        }
        permute(items, sources);
    }

    fn compare(&self, a: &TableRow, b: &TableRow) -> Ordering {
        let keys = self.keys.iter().chain(&SortKey::TIE_BREAKERS);
        let unequal = keys.map(|key| key.compare(a, b)).find(|ordering| ordering.is_ne());
        unequal.unwrap_or_else(|| a.identity().cmp(&b.identity()))
    }
}

/// Gives each place the item that was at its source.
fn permute<T>(items: &mut [T], mut sources: Vec<usize>) {
    for first in 0..items.len() {
        let mut place = first;
        while sources[place] != first {
            let source = std::mem::replace(&mut sources[place], place);
            items.swap(place, source);
            place = source;
        }
        sources[place] = place;
    }
}

/// Equal names mostly share their text, which then need not be read.
pub(super) fn compare_names(a: &str, b: &str) -> Ordering {
    if std::ptr::eq(a, b) { Ordering::Equal } else { a.cmp(b) }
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
            Self::Image => compare_names(a.image_path(), b.image_path()),
            Self::AppName => compare_names(a.owner, b.owner),
            Self::Symbol => compare_names(a.symbol(), b.symbol()),
            Self::Debug => a.line().cmp(&b.line()),
            Self::Vma => a.address().cmp(&b.address()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(harness::seeded(200))]

        #[test]
        fn each_place_gets_the_item_of_its_source(sources in Just(Vec::from_iter(0..12)).prop_shuffle()) {
            let mut items = Vec::from_iter(0..12);
            super::permute(&mut items, sources.clone());
            prop_assert_eq!(items, sources);
        }
    }
}
