//! One slice that is being made of several.
//!
//! Its rows go on referring to the tables that they were read with. Stacks and processes are copied
//! only at the end, for the rows that thinning has left.

use std::mem;

use rustc_hash::{FxHashMap, FxHashSet};

use super::owners::Owners;
use super::thinning::thin;
use crate::call_tree::StackCopier;
use crate::caveat::Caveat;
use crate::detailed::{DetailedSample, DetailedSlice, ProcessId, SliceDetails, Thinning, Ticks};
use crate::detailed_scan::Damage;
use crate::error::Error;
use crate::model::{Cause, Loss, SECOND, Time};
use crate::shared_table::SharedTable;
use crate::slice_entry::{SliceEntry, SliceInfo};

/// Past this many rows, of 64 bytes each, equal ones are summed and the draft is thinned or ended.
const MOST_ROWS: usize = 120_000;
/// Thinning on the way leaves this many, so that it adds little to the error of the last.
const ROWS_ON_THE_WAY: f64 = 40_000.0;
/// A draft that is to keep more ends early. Each row may bring a dozen calls of its own.
const MOST_KEPT_ROWS: f64 = 40_000.0;
/// So does one that keeps all its rows and has so many processes.
const MOST_PROCESSES: usize = 16_384;

#[derive(Clone, Copy)]
struct DraftRow {
    detailed: DetailedSample,
    /// Which of the rewrite's tables its caller and process index; 0 if it has neither.
    table: u32,
    /// How many real samples are behind it.
    kept: f32,
}

pub(super) struct Draft {
    info: SliceInfo,
    details: SliceDetails,
    rows: Vec<DraftRow>,
    /// Those of the rows, by table, until it is to be thinned.
    processes: FxHashSet<(u32, ProcessId)>,
    /// The length of the windows of time, of which it stays within one.
    window: Time,
    /// How many rows it is to keep, if it is thinned.
    target: f64,
    is_to_be_thinned: bool,
    /// See [`Thinning::weight`]; 0 while no row has been thinned.
    weight: u64,
}

impl Draft {
    /// An empty one that begins where `first` does.
    pub(super) fn new(first: &SliceEntry, resolution: u32, keeps_ticks: bool) -> Self {
        let SliceInfo { start, host, .. } = first.info;
        let step = first.details.ticks.step().filter(|_| keeps_ticks);
        let ticks = step.map_or(Ticks::NONE, |step| Ticks::new(start, step));
        Self {
            info: SliceInfo { start, end: start, host, ..SliceInfo::default() },
            details: SliceDetails { ticks, machine: first.details.machine, ..Default::default() },
            rows: Vec::new(),
            processes: FxHashSet::default(),
            window: Time::from(resolution) * SECOND,
            target: 0.0,
            is_to_be_thinned: false,
            weight: 0,
        }
    }

    /// Slices merge only where nothing lies between them, so that every gap stays visible.
    pub(super) fn is_continued_by(&self, next: &SliceEntry, keeps_ticks: bool) -> bool {
        let has_same_ticks = self.details.ticks.step() == next.details.ticks.step();
        self.info.end == next.info.start
            && (self.info.host, self.details.machine) == (next.info.host, next.details.machine)
            && self.info.start.div_euclid(self.window) == next.info.start.div_euclid(self.window)
            && (!keeps_ticks || has_same_ticks || next.info.samples == 0)
    }

    /// Takes in all of `slice` but its samples.
    pub(super) fn add_slice(&mut self, slice: &SliceEntry) {
        self.info.end = slice.info.end;
        slice.info.accounts.iter().for_each(|account| self.info.add_account(*account));
        slice.info.losses.iter().for_each(|loss| self.info.add_loss(*loss));
        self.details.caveats.extend(slice.details.caveats.iter().cloned());
        self.weight = self.weight.max(slice.details.thinning.map_or(0, |it| it.weight));
        for ids in &slice.details.ids {
            match self.details.ids.last_mut() {
                Some(last)
                    if (last.series, last.numbers.end) == (ids.series, ids.numbers.start) =>
                {
                    last.numbers.end = ids.numbers.end;
                }
                _ => self.details.ids.push(ids.clone()),
            }
        }
    }

    /// Adds the `rows` of one of the blocks of `slice`.
    pub(super) fn add_rows(&mut self, slice: &SliceEntry, rows: &[DetailedSample], table: u32) {
        let SliceInfo { start, end, samples, .. } = slice.info;
        let kept = slice.details.thinning.map_or(1.0, |it| it.kept as f32 / samples as f32);
        if !self.is_to_be_thinned {
            self.processes.extend(rows.iter().filter_map(|row| Some((table, row.process?))));
        }
        self.rows.extend(rows.iter().map(|&row| {
            let time = slice.details.ticks.range(row.tick, start..end).start;
            let refers = row.sample.caller.is_some() || row.process.is_some();
            DraftRow {
                detailed: DetailedSample { tick: self.details.ticks.at(time), ..row },
                table: if refers { table } else { 0 },
                kept: kept * row.sample.count as f32,
            }
        }));
    }

    pub(super) fn lose_to_damage(&mut self, samples: u64) {
        self.info.add_loss(Loss { event: None, cause: Cause::Damaged, samples });
    }

    /// Lets it keep so many more rows, which `is_thinning` if they are fewer than were added.
    pub(super) fn allow_rows(&mut self, rows: f64, is_thinning: bool) {
        self.target += rows;
        self.is_to_be_thinned |= is_thinning;
    }

    /// Bounds its memory. Returns whether it can take another slice.
    pub(super) fn make_room(&mut self, owners: &Owners) -> bool {
        let is_full = match self.is_to_be_thinned {
            true => self.target > MOST_KEPT_ROWS,
            false => self.processes.len() > MOST_PROCESSES,
        };
        if is_full {
            return false;
        }
        if self.rows.len() > MOST_ROWS {
            self.settle(ROWS_ON_THE_WAY, owners);
            return self.rows.len() < MOST_ROWS / 2;
        }
        true
    }

    /// Sums equal rows and, if it is to be thinned, leaves about `target`.
    fn settle(&mut self, target: f64, owners: &Owners) {
        let key =
            |row: &DraftRow| (row.detailed.sample.place(), row.table, row.detailed.within_place());
        // The rows are runs that are sorted already, which the stable sort makes use of.
        self.rows.sort_by_key(key);
        self.rows.dedup_by(|next, kept| {
            let is_equal = key(next) == key(kept);
            if is_equal {
                kept.detailed.sample.absorb(&next.detailed.sample);
                kept.kept += next.kept;
            }
            is_equal
        });
        if self.is_to_be_thinned {
            let seed = (self.info.end as u64).wrapping_add(self.rows.len() as u64);
            let owner = |context| owners.of(context);
            let weight = thin(&mut self.rows, |row| &mut row.detailed.sample, owner, target, seed);
            self.weight = self.weight.max(weight);
            self.rows.retain(|row| row.detailed.sample.count > 0);
        }
    }

    /// The slice's row and its content, with the catalog's IDs. `with_table` lends a table by number.
    pub(super) fn finish(
        mut self,
        owners: &Owners,
        mut with_table: impl FnMut(u32, &mut dyn FnMut(&SharedTable)) -> Result<(), Error>,
    ) -> Result<(SliceEntry, DetailedSlice), Error> {
        self.settle(self.target, owners);
        let kept = self.rows.iter().map(|row| f64::from(row.kept)).sum::<f64>().round() as u64;
        self.details.thinning = (self.weight > 0).then_some(Thinning { kept, weight: self.weight });

        let (mut content, mut damage) = (DetailedSlice::default(), Damage::default());
        let mut rows = mem::take(&mut self.rows);
        rows.sort_by_key(|row| row.table);
        for rows in rows.chunk_by(|a, b| a.table == b.table) {
            match rows[0].table {
                0 => content.samples.extend(rows.iter().map(|row| row.detailed)),
                number => {
                    with_table(number, &mut |table| copy(rows, table, &mut content, &mut damage))?
                }
            }
        }
        let Damage { stacks, processes, .. } = damage;
        if stacks > 0 || processes > 0 {
            self.details.caveats.add(Caveat::DetailsLost { stacks, processes });
        }
        Ok((SliceEntry::new(self.info, self.details), content))
    }
}

/// Adds `rows` to `content`, with all that they need of `table`.
fn copy(rows: &[DraftRow], table: &SharedTable, content: &mut DetailedSlice, damage: &mut Damage) {
    let known_calls = content.calls.len();
    let mut stacks = StackCopier::new(table.calls(), &mut content.calls);
    let mut processes = FxHashMap::default();
    for &DraftRow { detailed: mut row, .. } in rows {
        damage.cut_loose(&mut row, table);
        row.sample.caller = row.sample.caller.map(|caller| stacks.copy(caller));
        row.process = row.process.map(|id| {
            *processes.entry(id).or_insert_with(|| {
                content.processes.push(table.processes()[id.index()].clone());
                ProcessId::at(content.processes.len() - 1)
            })
        });
        content.samples.push(row);
    }
    let mut seen = FxHashSet::default();
    let frames = content.calls[known_calls..].iter().map(|call| call.frame);
    let frames =
        frames.filter_map(|frame| table.source_frame(frame).filter(|_| seen.insert(frame)));
    content.source_frames.extend(frames.cloned());
}
