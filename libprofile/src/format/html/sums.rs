//! The exact values of the chief functions, binaries and lines in each step, which folded stacks
//! no longer give.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::importance::most_important;
use super::pack::digits;
use super::rows::{Row, by_step};
use super::samples::{Kind, Samples, Side};
use super::tree::{self, Node};
use crate::parallel;

/// Tables are first sorted by own samples, so those count for more than a caller's.
const OWN_WEIGHT: f64 = 8.0;
const NUMBER_BYTES: usize = 1;

/// What a row of a table is about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Subject {
    Function(u32),
    Binary(u32),
    Line(u32),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub(super) own: u64,
    pub(super) total: u64,
}

pub(super) struct Sums {
    pub(super) subjects: Vec<Subject>,
    /// For each side, by step and by position among the subjects.
    pub(super) sides: Vec<BTreeMap<(u16, usize), Sum>>,
    pub(super) bytes: usize,
}

/// All that may have sums, with its importance and its bytes.
pub(super) struct Candidates<'a> {
    sides: &'a [Side],
    adder: Adder<'a>,
    subjects: Vec<Subject>,
    importance: Vec<f64>,
    costs: Vec<usize>,
}

impl<'a> Candidates<'a> {
    pub(super) fn new(samples: &'a Samples, frame_bytes: &[usize]) -> Self {
        let adder = Adder::new(samples);
        let mut candidates: FxHashMap<Subject, (f64, usize)> = FxHashMap::default();
        let judge = |rows: &[Row], yardstick| (adder.sums_of(rows, |_| true), yardstick);
        samples.work_on_steps(judge, |(sums, yardstick)| {
            for (subject, Sum { own, total }) in sums {
                let (importance, bytes) =
                    candidates.entry(subject).or_insert_with(|| match subject {
                        Subject::Function(frame) => (0.0, frame_bytes[frame as usize]),
                        _ => (0.0, 0),
                    });
                *importance = importance.max((own as f64 * OWN_WEIGHT + total as f64) / yardstick);
                *bytes += NUMBER_BYTES + digits(own) + digits(total);
            }
        });
        let mut candidates = Vec::from_iter(candidates);
        candidates.sort_unstable_by_key(|&(subject, _)| subject);
        let (subjects, (importance, costs)) = candidates.into_iter().unzip();
        Self { sides: &samples.sides, adder, subjects, importance, costs }
    }

    pub(super) fn within(&self, budget: usize) -> Sums {
        let Self { sides, adder, subjects: all, importance, costs } = self;
        let kept = most_important(importance, budget, |index| costs[index]);
        let subjects = Vec::from_iter(kept.iter().map(|&index| all[index]));
        let positions: FxHashMap<Subject, usize> = subjects.iter().copied().zip(0..).collect();
        let of_step = |rows: &[Row]| {
            let (step, sums) =
                (rows[0].key.step, adder.sums_of(rows, |it| positions.contains_key(it)));
            Vec::from_iter(
                sums.into_iter().map(|(subject, sum)| ((step, positions[&subject]), sum)),
            )
        };
        let of_side = |side: &Side| {
            let (steps, mut sums) = (Vec::from_iter(by_step(&side.rows)), Vec::new());
            let work = |steps: &[&[Row]]| Vec::from_iter(steps.iter().flat_map(|it| of_step(it)));
            let batches = parallel::batches(&steps, |rows| rows.len());
            parallel::in_order(side.rows.len(), batches, work, |more| sums.extend(more));
            BTreeMap::from_iter(sums)
        };
        let sides = sides.iter().map(of_side).collect();
        Sums { subjects, sides, bytes: kept.into_iter().map(|index| costs[index]).sum() }
    }
}

/// A stack counts once in a total, however often it passes through the function or the binary. So
/// that total is the sum of those of its outermost nodes.
struct Adder<'a> {
    nodes: &'a [Node],
    /// For each frame, whether it is a function, and its binary if it has one.
    frames: Vec<(bool, Option<u32>)>,
    /// For each node, whether it is the outermost of its function, and of its binary.
    begins_function: Vec<bool>,
    begins_binary: Vec<bool>,
}

impl<'a> Adder<'a> {
    fn new(samples: &'a Samples) -> Self {
        let frames = Vec::from_iter(samples.frames.iter().map(|frame| {
            let is_code = !matches!(frame.kind, Kind::Label | Kind::Wait);
            (frame.kind != Kind::Label, is_code.then_some(frame.image))
        }));
        let nodes = samples.nodes();
        let (mut begins_function, begins_binary) = parallel::join(
            nodes.len(),
            || tree::outermost_of_frames(nodes, frames.len()),
            || tree::outermost_of_classes(nodes, |frame| frames[frame as usize].1),
        );
        for (begins, node) in begins_function.iter_mut().zip(nodes) {
            let (is_function, _) = frames[node.frame as usize];
            *begins &= is_function;
        }
        Self { nodes, frames, begins_function, begins_binary }
    }

    fn sums_of(&self, rows: &[Row], wanted: impl Fn(&Subject) -> bool) -> FxHashMap<Subject, Sum> {
        let mut sums: FxHashMap<Subject, Sum> = FxHashMap::default();
        let mut add = |subject: Option<Subject>, own: u64, total: u64| {
            if let Some(subject) = subject.filter(&wanted) {
                let sum = sums.entry(subject).or_default();
                (sum.own, sum.total) =
                    (sum.own.saturating_add(own), sum.total.saturating_add(total));
            }
        };
        for &Row { key, value, .. } in rows {
            let frame = self.nodes[key.place.node() as usize].frame;
            let (is_function, binary) = self.frames[frame as usize];
            add(key.line.map(|line| Subject::Line(line.index())), value, value);
            add(is_function.then_some(Subject::Function(frame)), value, 0);
            add(binary.map(Subject::Binary), value, 0);
        }
        let ends = rows.iter().map(|row| (row.key.place.node(), row.value));
        tree::visit_totals(self.nodes, ends, |node, total| {
            let frame = self.nodes[node as usize].frame;
            if self.begins_function[node as usize] {
                add(Some(Subject::Function(frame)), 0, total);
            }
            if self.begins_binary[node as usize] {
                add(self.frames[frame as usize].1.map(Subject::Binary), 0, total);
            }
        });
        sums
    }
}
