//! The page's rows. A day has millions, so they are small.

use std::num::NonZeroU32;
use std::ops::AddAssign;

use crate::parallel;

/// Where a stack ends: at a node, or in frames below it that were left out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place(u32);

impl Place {
    pub(super) fn at(node: u32) -> Self {
        Self(node << 1)
    }

    /// The frames below its node.
    pub(super) fn folded(self) -> Self {
        Self(self.0 | 1)
    }

    pub(super) fn node(self) -> u32 {
        self.0 >> 1
    }

    pub(super) fn is_folded(self) -> bool {
        self.0 & 1 == 1
    }
}

/// A position among the lines of source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LineNumber(NonZeroU32);

impl LineNumber {
    pub(super) fn at(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub(super) fn index(self) -> u32 {
        self.0.get() - 1
    }
}

/// What the samples of a row have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    pub(super) step: u16,
    pub(super) process: u32,
    pub(super) place: Place,
    pub(super) line: Option<LineNumber>,
    pub(super) is_unnamed: bool,
    pub(super) is_cut: bool,
}

impl Key {
    /// All its fields in their order, as one number.
    #[inline]
    pub(super) fn rank(self) -> u128 {
        let line = self.line.map_or(0, |line| line.0.get());
        let fields = [self.step.into(), self.process, self.place.0, line];
        let rank = fields.into_iter().fold(0, |rank, field| rank << 32 | u128::from(field));
        rank << 2 | u128::from(self.is_unnamed) << 1 | u128::from(self.is_cut)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) key: Key,
    pub(super) value: u64,
    /// The raw samples, where the value is not that.
    pub(super) count: u64,
}

impl AddAssign for Row {
    fn add_assign(&mut self, other: Self) {
        self.value = self.value.saturating_add(other.value);
        self.count = self.count.saturating_add(other.count);
    }
}

/// Sorts rows, and sums those of one key.
pub(super) fn merge(rows: &mut Vec<Row>) {
    parallel::sort_by(rows, |a, b| a.key.rank().cmp(&b.key.rank()));
    rows.dedup_by(|next, kept| {
        let is_same = next.key == kept.key;
        if is_same {
            *kept += *next;
        }
        is_same
    });
}

/// The raw samples of each step and process. Only the scale needs them, which follows no more.
pub(super) fn counts(rows: &[Row]) -> impl Iterator<Item = u64> {
    let runs = rows.chunk_by(|a, b| (a.key.step, a.key.process) == (b.key.step, b.key.process));
    runs.map(|run| run.iter().map(|row| row.count).fold(0, u64::saturating_add))
}

/// The rows of each step that has some.
pub(super) fn by_step(mut rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    std::iter::from_fn(move || {
        let step = rows.first()?.key.step;
        rows.split_off(..rows.partition_point(|row| row.key.step == step))
    })
}
