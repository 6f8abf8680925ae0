//! Reading a block. `None` means that the bytes are not what a writer wrote.

use std::mem;

use super::{Block, Known, MOST_ROWS, NEW_CALLER, NO_CALLER, OLD_CALLER, SAME_CALLER, even_period};
use crate::call_tree::CallId;
use crate::column;
use crate::detailed::{DetailedSample, ProcessId};
use crate::model::{ContextId, EventId, Frame, ImageId, Sample, Stack};
use crate::varint::{Cursor, LONGEST};

const COLUMN_LIMIT: usize = LONGEST * (MOST_ROWS + 1);
/// Those with which a level begins, and which say how its rows are divided.
const DIVIDING_COLUMNS: usize = 3;

/// How far a block's leaves are divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Leaves,
    Stacks,
    /// By process and tick too.
    Moments,
}

impl Block {
    /// Replaces this block's content with the leaves in `bytes`. Gives the number of samples, and
    /// the bytes of the other levels.
    pub(crate) fn decode_leaves<'a>(
        &mut self,
        image: ImageId,
        bytes: &'a [u8],
        known: &impl Known,
    ) -> Option<(u64, &'a [u8])> {
        self.image = image;
        self.calls.clear();
        self.samples.clear();
        known.image(image).then_some(())?;
        let mut levels = Cursor(bytes);
        let mut cursor = Cursor(levels.bytes()?);
        let mut total = 0u64;
        while !cursor.0.is_empty() {
            let (event, context) = (EventId(cursor.u32()?), ContextId(cursor.u32()?));
            known.group(event, context).then_some(())?;
            let (fixed_period, stack) = (cursor.u64()?, Stack::NotRecorded);
            let mut leaf = Frame { image, offset: 0 };
            for _ in 0..cursor.count()? {
                leaf.offset = leaf.offset.checked_add(cursor.step()?)?;
                let count = cursor.u64()?;
                let period = match fixed_period {
                    0 => cursor.u64()?,
                    fixed => fixed.checked_mul(count)?,
                };
                total = total.checked_add(count)?;
                self.samples.push(Sample {
                    event,
                    context,
                    stack,
                    leaf,
                    caller: None,
                    count,
                    period,
                });
            }
        }
        Some((total, levels.0))
    }
}

/// Divides leaves into finer rows, reusing its buffers from block to block.
#[derive(Default)]
pub(crate) struct Refiner {
    /// Their callers and processes are numbers in the shared table, and are not checked here.
    pub(crate) rows: Vec<DetailedSample>,
    coarser: Vec<DetailedSample>,
}

impl Refiner {
    /// Makes `rows` the `leaves`, divided as the block's other `levels` say.
    pub(crate) fn refine(&mut self, leaves: &[Sample], levels: &[u8], to: Level) -> Option<()> {
        self.rows.clear();
        self.rows.extend(leaves.iter().copied().map(DetailedSample::from));
        let mut levels = Cursor(levels);
        for level in [Level::Stacks, Level::Moments] {
            if level > to || levels.0.is_empty() {
                break;
            }
            match (levels.bytes()?, level) {
                ([], _) => {}
                (bytes, Level::Stacks) => self.divide_by_stack(Cursor(bytes))?,
                (bytes, _) => self.divide_by_moment(Cursor(bytes))?,
            }
        }
        Some(())
    }

    /// Makes `rows` one for each run of a block's rows that have one process. They have no other
    /// content, so only one column is read. `None` also if some process is unknown.
    pub(crate) fn list_processes(&mut self, image: ImageId, block: &[u8]) -> Option<()> {
        let mut levels = Cursor(block);
        let (_leaves, _stacks) = (levels.bytes()?, levels.bytes()?);
        let mut moments = Cursor(levels.bytes()?);
        column::skip(&mut moments, DIVIDING_COLUMNS)?;
        let [processes] = column::unpack(&mut moments, COLUMN_LIMIT)?;
        let (mut processes, mut previous) = (Cursor(&processes), None);
        let (event, context, leaf) = (EventId(0), ContextId(0), Frame { image, offset: 0 });
        let stack = Stack::NotRecorded;
        let empty = Sample { event, context, stack, leaf, caller: None, count: 1, period: 0 };
        self.rows.clear();
        while !processes.0.is_empty() && self.rows.len() < MOST_ROWS {
            let process = processes.difference(previous.unwrap_or(0))?;
            if previous.replace(process) != Some(process) {
                let index = u32::try_from(process).ok()?.checked_sub(1)?;
                self.rows.push(DetailedSample::new(empty, Some(ProcessId::at(index as usize)), 0));
            }
        }
        processes.0.is_empty().then_some(())
    }

    fn divide_by_stack(&mut self, mut level: Cursor<'_>) -> Option<()> {
        let [parts, counts, periods, states, codes, old_callers] =
            column::unpack(&mut level, COLUMN_LIMIT)?;
        let [mut states, mut codes, mut old_callers] =
            [&states, &codes, &old_callers].map(|column| Cursor(column));
        let (mut highest, mut previous) = (old_callers.u64()?, 0);
        self.divide([&parts, &counts, &periods].map(|column| Cursor(column)), |row, _| {
            row.sample.stack = Stack::from_code(states.u64()?)?;
            match codes.u64()? {
                NO_CALLER => return Some(()),
                SAME_CALLER => {}
                OLD_CALLER => previous = old_callers.difference(previous)?,
                code => {
                    highest = highest.checked_add(code - NEW_CALLER + 1)?;
                    previous = highest;
                }
            }
            let index = u32::try_from(previous).ok()?.checked_sub(1)?;
            row.sample.caller = Some(CallId::at(index as usize));
            Some(())
        })
    }

    fn divide_by_moment(&mut self, mut level: Cursor<'_>) -> Option<()> {
        let [parts, counts, periods, processes, ticks] = column::unpack(&mut level, COLUMN_LIMIT)?;
        let (mut processes, mut ticks) = (Cursor(&processes), Cursor(&ticks));
        let (mut previous_process, mut previous_tick) = (0, 0);
        self.divide([&parts, &counts, &periods].map(|column| Cursor(column)), |row, is_first| {
            let process = processes.difference(previous_process)?;
            let earliest = if process == previous_process && !is_first { previous_tick } else { 0 };
            row.tick = ticks.u32()?.checked_add(earliest)?;
            let index = u32::try_from(process).ok()?.checked_sub(1);
            row.process = index.map(|index| ProcessId::at(index as usize));
            (previous_process, previous_tick) = (process, row.tick);
            Some(())
        })
    }

    /// Replaces each row by its parts. `describe` fills in what tells a part from the others, and
    /// learns whether it is the first.
    fn divide(
        &mut self,
        [mut parts, mut counts, mut periods]: [Cursor<'_>; 3],
        mut describe: impl FnMut(&mut DetailedSample, bool) -> Option<()>,
    ) -> Option<()> {
        mem::swap(&mut self.rows, &mut self.coarser);
        self.rows.clear();
        for whole in &self.coarser {
            let others = if whole.sample.count == 1 { 0 } else { parts.u64()? };
            let mut last = *whole;
            for index in 0..others {
                let mut part = *whole;
                let count = counts.u64().filter(|count| (1..last.sample.count).contains(count))?;
                let period = periods.difference(even_period(&whole.sample, count))?;
                (part.sample.count, part.sample.period) = (count, period);
                last.sample.count -= count;
                last.sample.period = last.sample.period.checked_sub(period)?;
                describe(&mut part, index == 0)?;
                (self.rows.len() < MOST_ROWS).then(|| self.rows.push(part))?;
            }
            describe(&mut last, others == 0)?;
            self.rows.push(last);
        }
        Some(())
    }
}
