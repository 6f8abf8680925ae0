//! Writing a block.

use super::{NEW_CALLER, NO_CALLER, OLD_CALLER, SAME_CALLER, even_period};
use crate::column;
use crate::detailed::DetailedSample;
use crate::model::{Sample, Stack};
use crate::varint::{put, put_all, put_bytes, put_difference};

/// Encodes sorted rows of one image. The shared table had `known_calls` before theirs were added.
pub(crate) fn encode(rows: &[DetailedSample], known_calls: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(6 * rows.len() + 32);
    put_bytes(&mut out, &leaves(rows));
    let has_moments = rows.iter().any(|row| row.process.is_some() || row.tick != 0);
    if rows.iter().any(|row| row.sample.stack != Stack::NotRecorded) {
        put_bytes(&mut out, &stacks(rows, known_calls));
    } else if has_moments {
        put_bytes(&mut out, &[]);
    }
    if has_moments {
        put_bytes(&mut out, &moments(rows));
    }
    out
}

fn same_leaf(a: &DetailedSample, b: &DetailedSample) -> bool {
    a.sample.place() == b.sample.place()
}

fn same_stack(a: &DetailedSample, b: &DetailedSample) -> bool {
    (a.sample.stack, a.sample.caller) == (b.sample.stack, b.sample.caller) && same_leaf(a, b)
}

/// The first of `rows`, with the samples of all.
fn sum(rows: &[DetailedSample]) -> Sample {
    let mut sum = rows[0].sample;
    rows[1..].iter().for_each(|row| sum.absorb(&row.sample));
    sum
}

fn leaves(rows: &[DetailedSample]) -> Vec<u8> {
    let (mut out, mut leaves) = (Vec::with_capacity(3 * rows.len()), Vec::new());
    for group in rows.chunk_by(|a, b| a.sample.group() == b.sample.group()) {
        leaves.clear();
        leaves.extend(group.chunk_by(same_leaf).map(sum));
        let first = leaves[0];
        let period = first.period / first.count;
        let is_fixed =
            leaves.iter().all(|leaf| leaf.count.checked_mul(period) == Some(leaf.period));
        let fixed_period = if is_fixed { period } else { 0 };
        put_all(&mut out, [first.event.0.into(), first.context.0.into()]);
        put_all(&mut out, [fixed_period, leaves.len() as u64]);
        let mut offset = 0;
        for leaf in &leaves {
            put_all(&mut out, [leaf.leaf.offset - offset, leaf.count]);
            offset = leaf.leaf.offset;
            if fixed_period == 0 {
                put(&mut out, leaf.period);
            }
        }
    }
    out
}

/// How the rows of one level are divided into those of the next. A row of one sample takes no
/// room here, and the last part of any row is what the others leave.
#[derive(Default)]
struct Divisions {
    parts: Vec<u8>,
    counts: Vec<u8>,
    periods: Vec<u8>,
}

impl Divisions {
    fn add(&mut self, whole: Sample, parts: &[Sample]) {
        if whole.count == 1 {
            return;
        }
        let others = &parts[..parts.len() - 1];
        put(&mut self.parts, others.len() as u64);
        for part in others {
            put(&mut self.counts, part.count);
            put_difference(&mut self.periods, even_period(&whole, part.count), part.period);
        }
    }

    fn pack_with(self, columns: &[Vec<u8>]) -> Vec<u8> {
        let mut out = Vec::new();
        let own = [&self.parts, &self.counts, &self.periods];
        own.into_iter().chain(columns).for_each(|column| column::pack(&mut out, column));
        out
    }
}

fn stacks(rows: &[DetailedSample], known_calls: usize) -> Vec<u8> {
    let (mut divisions, mut parts) = (Divisions::default(), Vec::new());
    let [mut states, mut codes, mut old_callers] = [const { Vec::new() }; 3];
    let (mut highest, mut previous) = (known_calls as u64, 0);
    put(&mut old_callers, highest);
    for leaf in rows.chunk_by(same_leaf) {
        parts.clear();
        parts.extend(leaf.chunk_by(same_stack).map(sum));
        divisions.add(sum(leaf), &parts);
        for part in &parts {
            put(&mut states, part.stack as u64);
            let number = part.caller.map_or(0, |call| call.index() as u64 + 1);
            if number == 0 {
                put(&mut codes, NO_CALLER);
                continue;
            } else if number == previous {
                put(&mut codes, SAME_CALLER);
            } else if number > highest {
                put(&mut codes, NEW_CALLER + (number - highest - 1));
                highest = number;
            } else {
                put(&mut codes, OLD_CALLER);
                put_difference(&mut old_callers, previous, number);
            }
            previous = number;
        }
    }
    divisions.pack_with(&[states, codes, old_callers])
}

fn moments(rows: &[DetailedSample]) -> Vec<u8> {
    let (mut divisions, mut parts) = (Divisions::default(), Vec::new());
    let [mut processes, mut ticks] = [const { Vec::new() }; 2];
    let mut previous_process = 0;
    for stack in rows.chunk_by(same_stack) {
        parts.clear();
        parts.extend(stack.iter().map(|row| row.sample));
        divisions.add(sum(stack), &parts);
        let mut previous_tick = 0;
        for row in stack {
            let process = row.process.map_or(0, |process| process.index() as u64 + 1);
            put_difference(&mut processes, previous_process, process);
            let earliest = if process == previous_process { previous_tick } else { 0 };
            put(&mut ticks, (row.tick - earliest).into());
            (previous_process, previous_tick) = (process, row.tick);
        }
    }
    divisions.pack_with(&[processes, ticks])
}
