//! Reading samples with their stacks, processes and ticks.

use std::iter::repeat;
use std::sync::Arc;

use crate::block::{Known, Level};
use crate::block_reader::BlockReader;
use crate::by_image::slices_of;
use crate::detailed::{DetailedSample, SliceDetails};
use crate::error::Error;
use crate::model::{ImageId, Stack};
use crate::shared_table::{Contents, SharedTable};
use crate::slice_entry::{BlockEntry, SliceEntry, SliceInfo};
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

/// A block's slice and image, and the table that it refers to.
pub(crate) type Source<'slice, 'table> = (&'slice SliceEntry, ImageId, &'table Arc<SharedTable>);

impl<'a> DetailedBlock<'a> {
    pub(crate) fn new(
        (slice, image, shared): Source<'a, 'a>,
        samples: &'a [DetailedSample],
    ) -> Self {
        Self { slice: &slice.info, details: &slice.details, image, samples, shared }
    }
}

impl Snapshot {
    /// Visits the blocks of the `wanted` images, slice by slice in the order written.
    pub fn scan_detailed(
        &self,
        needs: Needs,
        wanted: impl FnMut(ImageId) -> bool,
        mut visit: impl FnMut(&DetailedBlock<'_>),
    ) -> Result<Damage, Error> {
        let mut scan = Scan::new(self, needs, |it, rows| visit(&DetailedBlock::new(it, rows)));
        scan.by_slice(wanted)?;
        Ok(scan.damage)
    }

    /// Like [`Self::scan_detailed`], in the order that reads fastest: one image after another,
    /// within the slices that share a table. Those of format 1 have none, and count as one such run.
    pub fn scan_detailed_in_any_order(
        &self,
        needs: Needs,
        wanted: impl FnMut(ImageId) -> bool,
        mut visit: impl FnMut(&DetailedBlock<'_>),
    ) -> Result<Damage, Error> {
        Scan::new(self, needs, |it, rows| visit(&DetailedBlock::new(it, rows))).in_any_order(wanted)
    }

    /// Adds up who ran when in each of those runs, several runs at a time on as many threads, and
    /// passes the sums to `take` in order. Returns whether it met no damage.
    ///
    /// Of a row, only the process and the tick count, and the context if it has no process. Blocks
    /// are read no further than that takes.
    pub fn sum_processes<Sum: Send>(
        &self,
        wanted: impl Fn(ImageId) -> bool + Sync,
        empty: impl Fn() -> Sum + Sync,
        add: impl Fn(&mut Sum, &DetailedBlock<'_>) + Sync,
        mut take: impl FnMut(Sum),
    ) -> Result<bool, Error> {
        let needs = Needs { stacks: false, processes: true, ticks: true };
        let add_up = |run| {
            let mut sum = empty();
            let mut scan =
                Scan::new(self, needs, |it, rows| add(&mut sum, &DetailedBlock::new(it, rows)));
            scan.wants_only_processes = true;
            scan.by_image(run, &wanted)?;
            let is_intact = scan.damage == Damage::default();
            Ok((sum, is_intact))
        };
        let mut are_intact = self.damaged == 0;
        self.work_on_threads(runs(&slices_of(&self.parts)), add_up, |(sum, is_intact)| {
            are_intact &= is_intact;
            take(sum);
        })?;
        Ok(are_intact)
    }
}

/// The slices that share a table.
fn runs<'s, 'a>(
    slices: &'s [(&'a Part, &'a SliceEntry)],
) -> impl Iterator<Item = &'s [(&'a Part, &'a SliceEntry)]> {
    let table = |&(part, slice): &(&Part, &SliceEntry)| TablePlace::of(part, slice);
    slices.chunk_by(move |a, b| table(a) == table(b))
}

/// Where a shared table is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
struct TablePlace {
    epoch: u32,
    number: u32,
}

impl TablePlace {
    fn of(part: &Part, slice: &SliceEntry) -> Option<Self> {
        (!slice.is_format_1).then_some(Self { epoch: part.epoch.id, number: slice.table })
    }
}

pub(crate) struct Scan<'a, Visit> {
    snapshot: &'a Snapshot,
    needs: Needs,
    wants_only_processes: bool,
    visit: Visit,
    damage: Damage,
    /// What the last block referred to, and where that came from.
    table: Arc<SharedTable>,
    table_place: Option<TablePlace>,
}

impl<'a, Visit: FnMut(Source<'a, '_>, &[DetailedSample])> Scan<'a, Visit> {
    pub(crate) fn new(snapshot: &'a Snapshot, needs: Needs, visit: Visit) -> Self {
        let damage = Damage { samples: snapshot.damaged, ..Damage::default() };
        let table = SharedTable::of_calls(Vec::new()).into();
        Self {
            snapshot,
            needs,
            wants_only_processes: false,
            visit,
            damage,
            table,
            table_place: None,
        }
    }

    pub(crate) fn in_any_order(
        mut self,
        mut wanted: impl FnMut(ImageId) -> bool,
    ) -> Result<Damage, Error> {
        for run in runs(&slices_of(&self.snapshot.parts)) {
            self.by_image(run, &mut wanted)?;
        }
        Ok(self.damage)
    }

    fn by_slice(&mut self, mut wanted: impl FnMut(ImageId) -> bool) -> Result<(), Error> {
        let Snapshot { dictionary, parts, .. } = self.snapshot;
        for part in parts {
            let blocks = part.slices.iter().flat_map(|it| repeat(it).zip(it.blocks()));
            // The blocks of an unknown image are damage, which is counted.
            let blocks = blocks.filter(|(_, it)| !dictionary.image(it.image) || wanted(it.image));
            self.read(part, self.reader(part), blocks)?;
        }
        Ok(())
    }

    fn by_image(
        &mut self,
        slices: &[(&'a Part, &'a SliceEntry)],
        wanted: impl FnMut(ImageId) -> bool,
    ) -> Result<(), Error> {
        for (_, blocks) in self.snapshot.blocks_by_image(slices.to_vec(), wanted) {
            for file in blocks.chunk_by(|a, b| a.part.epoch.id == b.part.epoch.id) {
                let (part, last) = (file[0].part, file[file.len() - 1].entry);
                let mut reader = self.reader(part);
                reader.files.read_ahead = last.position.saturating_add(last.length.into());
                self.read(part, reader, file.iter().map(|block| (block.slice, block.entry)))?;
            }
        }
        Ok(())
    }

    fn reader(&self, part: &Part) -> BlockReader<'a> {
        BlockReader::new(part.epoch.directory(&self.snapshot.store), &self.snapshot.dictionary)
    }

    fn read(
        &mut self,
        part: &Part,
        mut reader: BlockReader<'_>,
        blocks: impl Iterator<Item = (&'a SliceEntry, BlockEntry)>,
    ) -> Result<(), Error> {
        let (needs, before) = (self.needs, self.damage);
        let level = match needs {
            Needs { processes: true, .. } | Needs { ticks: true, .. } => Level::Moments,
            Needs { stacks: true, .. } => Level::Stacks,
            _ => Level::Leaves,
        };
        let contents = Contents { stacks: needs.stacks, processes: needs.processes };
        for (slice, entry) in blocks {
            let is_listed = self.wants_only_processes && reader.list_processes(slice, &entry)?;
            if !is_listed && reader.rows(slice, &entry, level)?.is_none() {
                self.damage.samples = self.damage.samples.saturating_add(entry.samples);
                continue;
            }
            let place = TablePlace::of(part, slice);
            if slice.is_format_1 {
                self.table = reader.take_own_table().into();
            } else if self.table_place != place && (needs.stacks || needs.processes) {
                self.table = reader.table(slice.table, contents)?.into();
            }
            self.table_place = place;
            let (samples, shared) = (reader.last_rows(), &self.table);
            for row in samples.iter_mut() {
                needs.leave_out_the_rest(row);
                self.damage.cut_loose(row, shared);
            }
            (self.visit)((slice, entry.image, shared), samples);
        }
        if self.damage != before && !self.snapshot.still_has(&part.epoch) {
            return Err(Error::Changed);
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
