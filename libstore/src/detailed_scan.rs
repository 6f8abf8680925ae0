//! Reading samples with their stacks, processes and ticks, slice by slice.

use crate::block::{Known, Level};
use crate::block_reader::BlockReader;
use crate::detailed::{DetailedSample, SliceDetails};
use crate::error::Error;
use crate::model::{ImageId, Stack};
use crate::shared_table::{Contents, SharedTable};
use crate::slice_entry::SliceInfo;
use crate::snapshot::{Part, Snapshot};

/// What a scan reads besides leaves. Each costs time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Needs {
    /// Callers, and how much of each stack they are.
    pub stacks: bool,
    /// Each sample's process.
    pub processes: bool,
    /// Each sample's tick.
    pub ticks: bool,
}

/// What damage kept from a scan, in samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// Those that were not visited.
    pub samples: u64,
    /// Those that were visited without their callers, as [`Stack::Failed`].
    pub stacks: u64,
    /// Those that were visited without their process.
    pub processes: u64,
}

/// The samples of one image in one slice.
#[derive(Debug)]
#[non_exhaustive]
pub struct DetailedBlock<'a> {
    /// The slice.
    pub slice: &'a SliceInfo,
    /// What its ticks mean, among other things.
    pub details: &'a SliceDetails,
    /// The image of every sample's leaf.
    pub image: ImageId,
    /// Grouped by event and context. What was not needed is left out, so rows may repeat.
    pub samples: &'a [DetailedSample],
    /// What their callers and processes index. Once another table has come, this one does not return.
    pub shared: &'a SharedTable,
}

impl Snapshot {
    /// Visits the blocks of the `wanted` images, slice by slice in the order written.
    pub fn scan_detailed(
        &self,
        needs: Needs,
        mut wanted: impl FnMut(ImageId) -> bool,
        mut visit: impl FnMut(&DetailedBlock<'_>),
    ) -> Result<Damage, Error> {
        let mut damage = Damage { samples: self.damaged, ..Damage::default() };
        for part in &self.parts {
            let before = damage;
            self.scan_part_detailed(part, needs, &mut wanted, &mut visit, &mut damage)?;
            if damage != before && !self.still_has(&part.epoch) {
                return Err(Error::Changed);
            }
        }
        Ok(damage)
    }

    fn scan_part_detailed(
        &self,
        part: &Part,
        needs: Needs,
        wanted: &mut impl FnMut(ImageId) -> bool,
        visit: &mut impl FnMut(&DetailedBlock<'_>),
        damage: &mut Damage,
    ) -> Result<(), Error> {
        let level = match needs {
            Needs { processes: true, .. } | Needs { ticks: true, .. } => Level::Moments,
            Needs { stacks: true, .. } => Level::Stacks,
            _ => Level::Leaves,
        };
        let contents = Contents { stacks: needs.stacks, processes: needs.processes };
        let mut reader = BlockReader::new(part.epoch.directory(&self.store), &self.dictionary);
        let (mut table, mut table_number) = (SharedTable::of_calls(Vec::new()), None);
        for slice in &part.slices {
            for entry in slice.blocks() {
                if self.dictionary.image(entry.image) && !wanted(entry.image) {
                    continue;
                }
                if reader.rows(slice, &entry, level)?.is_none() {
                    damage.samples = damage.samples.saturating_add(entry.samples);
                    continue;
                }
                if slice.is_format_1 {
                    (table, table_number) = (reader.take_own_table(), None);
                } else if table_number != Some(slice.table) && (needs.stacks || needs.processes) {
                    (table, table_number) =
                        (reader.table(slice.table, contents)?, Some(slice.table));
                }
                let samples = reader.last_rows();
                for row in samples.iter_mut() {
                    needs.leave_out_the_rest(row);
                    damage.cut_loose(row, &table);
                }
                let (info, details, image) = (&slice.info, &slice.details, entry.image);
                visit(&DetailedBlock { slice: info, details, image, samples, shared: &table });
            }
        }
        Ok(())
    }
}

impl Needs {
    fn leave_out_the_rest(self, row: &mut DetailedSample) {
        if !self.stacks {
            (row.sample.stack, row.sample.caller) = (Stack::NotRecorded, None);
        }
        row.process = row.process.filter(|_| self.processes);
        row.tick = if self.ticks { row.tick } else { 0 };
    }
}

impl Damage {
    /// Takes from `row` what `table` has lost, and counts that.
    pub(crate) fn cut_loose(&mut self, row: &mut DetailedSample, table: &SharedTable) {
        if row.sample.caller.take_if(|call| !table.has_stack(*call)).is_some() {
            row.sample.stack = Stack::Failed;
            self.stacks = self.stacks.saturating_add(row.sample.count);
        }
        if row.process.take_if(|process| process.index() >= table.processes().len()).is_some() {
            self.processes = self.processes.saturating_add(row.sample.count);
        }
    }
}
