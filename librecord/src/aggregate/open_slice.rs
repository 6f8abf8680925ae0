//! A slice that is being recorded: whose samples it holds, and the parts in which they are summed.

use std::iter;
use std::ops::Range;
use std::path::Path;

use libcontrol::settings::Separate;
use libstore::DetailedSlice;

use super::owners::Owners;
use super::processes::Processes;
use super::run_times::RunTimes;
use super::slice_part::SlicePart;
use crate::model::ClosedSlice;

pub(super) struct OpenSlice {
    /// Its time on the records' clock. That is empty until it begins, and endless until it ends.
    pub(super) span: Range<u64>,
    pub(super) owners: Owners,
    pub(super) run_times: RunTimes,
    /// The part of the thread that takes the records in. On most machines it is the only one.
    pub(super) main: SlicePart,
    others: Vec<SlicePart>,
}

impl OpenSlice {
    pub(super) fn new(number: u64, separate: Separate) -> Self {
        let mut main = SlicePart::default();
        main.id.slice = number;
        let (owners, run_times) = (Owners::new(separate), RunTimes::default());
        Self { span: u64::MAX..u64::MAX, owners, run_times, main, others: Vec::new() }
    }

    /// How many came before it.
    pub(super) fn number(&self) -> u64 {
        self.main.id.slice
    }

    /// A measure of the memory that it takes.
    pub(super) fn entries(&self) -> usize {
        let parts = iter::once(&self.main).chain(&self.others);
        self.owners.entries() + parts.map(SlicePart::entries).sum::<usize>()
    }

    pub(super) fn parts(&mut self) -> impl Iterator<Item = &mut SlicePart> {
        iter::once(&mut self.main).chain(&mut self.others)
    }

    /// Adds parts until there are at least so many.
    pub(super) fn grow_to(&mut self, parts: usize) {
        let missing = 1 + self.others.len()..parts;
        self.others.extend(missing.map(|index| self.main.sibling(index)));
    }

    /// Puts all that was recorded in `slice`, which has its times and accounts.
    pub(super) fn close(
        self,
        slice: DetailedSlice,
        processes: &mut Processes,
        kernel: &Path,
    ) -> ClosedSlice {
        let mut closed = ClosedSlice { number: self.number(), slice, ..ClosedSlice::default() };
        self.main.join_into(self.others, &mut closed);
        self.owners.describe(processes, kernel, &mut closed.slice);
        closed
    }
}
