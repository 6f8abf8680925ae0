//! Cutting samples down to a number of bytes, while every total stays exact.
//!
//! A node of the tree is kept in all steps or in none, so a frame that is drawn has its true width
//! in every range. The samples below the others end in a frame `[folded]` under their nearest
//! caller that is kept. Stacks, processes and lines multiply each other's rows, so a page that
//! cannot hold them all holds stacks without processes, coarser stacks with them, and [`Sums`].

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::importance::most_important;
use super::pack::digits;
use super::rows::{Key, Place, Row, by_step, counts};
use super::samples::{OTHER_PROCESSES, Samples, UNKNOWN_PROCESS};
use super::sums::{Candidates, Sums};
use super::text;
use super::tree::{ROOT, visit_totals};
use crate::parallel;

/// These two bound the time that a click takes.
const MOST_ROWS: usize = 400_000;
const MOST_NODES: usize = 100_000;
/// Room for a command line as it is recorded.
const WHOLE_NAME_BYTES: usize = 5000;
pub(super) const SHORT_NAME_BYTES: usize = 500;
/// Estimates of what a node, a row and a name take beside their own figures and text.
const NODE_BYTES: usize = 6;
const ROW_BYTES: usize = 2;
const NAME_BYTES: usize = 16;
/// The least importance that is kept halves every so many levels.
const LEVELS_PER_HALVING: f64 = 5.0;
const FINEST_LEVEL: u8 = 127;

/// For each side, rows that sum to all of its samples.
pub(super) type Layer = Vec<Vec<Row>>;

/// What the page holds of the samples.
pub(super) struct Contents {
    pub(super) stacks: Layer,
    /// Present if `stacks` does not tell processes apart.
    pub(super) processes: Option<Layer>,
    /// Present if `stacks` is folded, and then has no lines either.
    pub(super) sums: Option<Sums>,
    /// The most that a name takes.
    pub(super) name_bytes: usize,
}

/// Cuts samples down to any budget. What does not depend on that is worked out once.
pub(super) struct Folding<'a> {
    samples: &'a Samples<'a>,
    /// With whole names, and with short ones.
    whole: Folder<'a>,
    short: Folder<'a>,
    process_bytes: Vec<usize>,
    /// The stacks of all processes together, and the candidates for sums beside them.
    stacks: OnceCell<(Foldable, Candidates<'a>)>,
}

impl<'a> Folding<'a> {
    pub(super) fn new(samples: &'a Samples) -> Self {
        let sizes = Vec::from_iter(samples.frames.iter().map(|frame| text::size(&frame.name)));
        let folder = |most: usize| {
            let frame_bytes = sizes.iter().map(|&size| size.min(most) + NAME_BYTES).collect();
            Folder { samples, frame_bytes }
        };
        let (whole, short) = (folder(WHOLE_NAME_BYTES), folder(SHORT_NAME_BYTES));
        let process_bytes = samples.processes.iter().map(|name| text::size(name)).collect();
        Self { samples, whole, short, process_bytes, stacks: OnceCell::new() }
    }

    pub(super) fn within(&self, budget: usize) -> Contents {
        let (samples, folder) = (self.samples, &self.short);
        let everyone = Vec::from_iter(0..samples.processes.len() as u32);
        let names = self.process_bytes.iter().map(|&size| size.min(WHOLE_NAME_BYTES) + NAME_BYTES);
        let left = budget.saturating_sub(names.sum());
        if let Some((stacks, _)) = self.whole.unfolded(&everyone, left) {
            return Contents { stacks, processes: None, sums: None, name_bytes: WHOLE_NAME_BYTES };
        }

        let (nobody, half) = (vec![UNKNOWN_PROCESS; everyone.len()], budget / 2);
        let (stacks, sums, level, left, places) = match folder.unfolded(&nobody, half) {
            Some((stacks, bytes)) => {
                (stacks, None, FINEST_LEVEL, budget - bytes, folder.places(|_| true))
            }
            None => {
                let (all, candidates) = self.stacks.get_or_init(|| {
                    let levels = first_levels(samples, |row| row.key.place, |_, _| true);
                    let stacks = folder.foldable(levels, &nobody, FINEST_LEVEL);
                    (stacks, Candidates::new(samples, &folder.frame_bytes))
                });
                let (stacks, level, bytes) = folder.finest(all, half);
                let left = budget.saturating_sub(bytes);
                let sums = candidates.within(left / 2);
                let (left, places) =
                    (left - sums.bytes, folder.places(|node| all.levels[node] <= level));
                (stacks, Some(sums), level, left, places)
            }
        };
        let (kept, bytes) = keep_processes(samples, &self.process_bytes, left / 3 * 2);
        // At no finer a level, so that all of its nodes are among those of `stacks`. Only those
        // need be judged again.
        let place = move |row: &Row| places[row.key.place.node() as usize];
        let levels = first_levels(samples, place, |a, b| a.key.process == b.key.process);
        let (processes, ..) = folder.finest(&folder.foldable(levels, &kept, level), left - bytes);
        Contents { stacks, processes: Some(processes), sums, name_bytes: SHORT_NAME_BYTES }
    }
}

pub(super) fn size_of_name(name: &str, most_bytes: usize) -> usize {
    text::size(name).min(most_bytes) + NAME_BYTES
}

/// For each node, the first level that keeps it. That follows from the greatest share of a step
/// that it has in rows which are `together`, so it is never before its parent's.
fn first_levels(
    samples: &Samples,
    place: impl Fn(&Row) -> Place + Sync,
    together: fn(&Row, &Row) -> bool,
) -> Vec<u8> {
    let least = |level: u8| 0.5_f64.powf(f64::from(level) / LEVELS_PER_HALVING);
    let (least, nodes) = (Vec::from_iter((0..=FINEST_LEVEL).map(least)), samples.nodes());
    let judge = |rows: &[Row], yardstick: f64| {
        let (mut levels, mut last) = (Vec::new(), (0, FINEST_LEVEL + 1));
        for group in rows.chunk_by(together) {
            let ends = group.iter().map(|row| (place(row).node(), row.value));
            visit_totals(nodes, ends, |node, total| {
                if total != last.0 {
                    let share = total as f64 / yardstick;
                    last = (total, least.partition_point(|&least| share < least) as u8);
                }
                levels.push((node, last.1));
            });
        }
        levels
    };
    let mut first = vec![FINEST_LEVEL + 1; nodes.len()];
    samples.work_on_steps(judge, |levels| {
        for (node, level) in levels {
            first[node as usize] = level.min(first[node as usize]);
        }
    });
    first
}

/// What each process is shown as, and the bytes that the names of those that are kept take.
fn keep_processes(samples: &Samples, sizes: &[usize], budget: usize) -> (Vec<u32>, usize) {
    let count = samples.processes.len();
    let mut row_bytes = vec![0; count];
    for rows in samples.sides.iter().flat_map(|side| by_step(&side.rows)) {
        for own in rows.chunk_by(|a, b| a.key.process == b.key.process) {
            row_bytes[own[0].key.process as usize] += size_of_row(&own[0]) + ROW_BYTES;
        }
    }
    let name_bytes = |process: usize| sizes[process].min(SHORT_NAME_BYTES) + NAME_BYTES;
    let importance = samples.importance(count, |key| Some(key.process));
    let kept = most_important(&importance, budget, |it| name_bytes(it) + row_bytes[it]);
    let mut shown = vec![OTHER_PROCESSES; count];
    shown[UNKNOWN_PROCESS as usize] = UNKNOWN_PROCESS;
    kept.iter().for_each(|&process| shown[process] = process as u32);
    (shown, kept.into_iter().map(name_bytes).sum())
}

fn size_of_row(row: &Row) -> usize {
    let line = row.key.line.map_or(0, |line| digits(line.index().into()));
    let process = usize::from(row.key.process != UNKNOWN_PROCESS);
    ROW_BYTES + digits(row.value) + line + process
}

struct Folder<'a> {
    samples: &'a Samples<'a>,
    frame_bytes: Vec<usize>,
}

/// Rows without lines at the finest level whose nodes are few enough. A search for the level that
/// fits folds these further, which are far fewer than all.
struct Foldable {
    /// For each node, the first that keeps it.
    levels: Vec<u8>,
    finest_level: u8,
    /// The root and the nodes that the rows have. Their places and `parents` count among these.
    nodes: Vec<u32>,
    parents: Vec<u32>,
    /// The finest level that keeps no others.
    level_of_rows: u8,
    rows: Layer,
}

impl Folder<'_> {
    /// The layer with all nodes and lines, and its bytes. `None` if they are too many.
    fn unfolded(&self, processes: &[u32], budget: usize) -> Option<(Layer, usize)> {
        let bytes = self.size_of_nodes(1..self.samples.nodes().len() as u32)?;
        let rename = |key: Key| Key { process: processes[key.process as usize], ..key };
        fold(self.sides(), rename, bytes, Some(budget))
    }

    fn foldable(&self, levels: Vec<u8>, processes: &[u32], finest_level: u8) -> Foldable {
        let mut nodes_from = [0; 1 << u8::BITS];
        levels.iter().skip(1).for_each(|&level| nodes_from[usize::from(level)] += 1);
        let is_possible =
            |&level: &u8| nodes_from[..=level.into()].iter().sum::<usize>() <= MOST_NODES;
        let level_of_rows = (1..=finest_level).take_while(is_possible).last().unwrap_or(0);
        let (mut nodes, mut parents) = (vec![ROOT], vec![ROOT]);
        let mut places = vec![Place::at(ROOT); levels.len()];
        for (index, node) in self.samples.nodes().iter().enumerate().skip(1) {
            places[index] = places[node.parent as usize].folded();
            if levels[index] <= level_of_rows {
                parents.push(places[index].node());
                places[index] = Place::at(nodes.len() as u32);
                nodes.push(index as u32);
            }
        }
        let coarser = |key: Key| Key {
            process: processes[key.process as usize],
            place: moved(key.place, &places),
            line: None,
            ..key
        };
        let (rows, _) = fold(self.sides(), coarser, 0, None).unwrap_or_default();
        Foldable { levels, finest_level, nodes, parents, level_of_rows, rows }
    }

    /// The layer that keeps most within `budget`, with its level and its bytes. Level 0 keeps no
    /// node, and is taken whatever it costs.
    fn finest(&self, all: &Foldable, budget: usize) -> (Layer, u8, usize) {
        let refold = |level: Option<u8>, budget| {
            let is_kept = |node: &u32| Some(all.levels[*node as usize]) <= level;
            let bytes = self.size_of_nodes(all.nodes.iter().copied().skip(1).filter(is_kept))?;
            let mut places = vec![Place::at(ROOT)];
            for (node, &parent) in all.nodes.iter().zip(&all.parents).skip(1) {
                let above = places[parent as usize];
                places.push(if is_kept(node) { Place::at(*node) } else { above.folded() });
            }
            let coarser = |key: Key| Key { place: moved(key.place, &places), ..key };
            fold(all.rows.iter().map(Vec::as_slice), coarser, bytes, budget)
        };
        let mut best = None;
        let (mut fits, mut too_fine) = (0, all.finest_level + 1);
        while too_fine - fits > 1 {
            let level = fits.midpoint(too_fine);
            match (level <= all.level_of_rows).then(|| refold(Some(level), Some(budget))).flatten()
            {
                Some(layer) => (best, fits) = (Some(layer), level),
                None => too_fine = level,
            }
        }
        let (layer, bytes) = best.or_else(|| refold(None, None)).unwrap_or_default();
        (layer, fits, bytes)
    }

    fn sides(&self) -> impl Iterator<Item = &[Row]> {
        self.samples.sides.iter().map(|side| &side.rows[..])
    }

    /// Where the samples of each node go.
    fn places(&self, is_kept: impl Fn(usize) -> bool) -> Vec<Place> {
        let nodes = self.samples.nodes();
        let mut places = vec![Place::at(ROOT); nodes.len()];
        for (index, node) in nodes.iter().enumerate().skip(1) {
            let above = places[node.parent as usize];
            places[index] = if is_kept(index) { Place::at(index as u32) } else { above.folded() };
        }
        places
    }

    /// The bytes of the nodes that are kept and of their names. `None` if they are too many.
    fn size_of_nodes(&self, kept: impl Iterator<Item = u32>) -> Option<usize> {
        let frames = kept.map(|node| self.samples.nodes()[node as usize].frame);
        let kept = Vec::from_iter(frames.take(MOST_NODES + 1));
        let names =
            FxHashSet::from_iter(&kept).into_iter().map(|&it| self.frame_bytes[it as usize]);
        (kept.len() <= MOST_NODES).then(|| kept.len() * NODE_BYTES + names.sum::<usize>())
    }
}

/// What becomes of a place, given that of each node.
fn moved(place: Place, places: &[Place]) -> Place {
    let new = places[place.node() as usize];
    if place.is_folded() { new.folded() } else { new }
}

/// The rows of `sides` summed by their `coarser` keys, and what they take beside so many `bytes`.
/// `None` if they are too many for a `budget`.
fn fold<'r>(
    sides: impl Iterator<Item = &'r [Row]>,
    coarser: impl Fn(Key) -> Key + Sync,
    mut bytes: usize,
    budget: Option<usize>,
) -> Option<(Layer, usize)> {
    let fold_steps = |steps: &[&[Row]]| {
        let mut sums: FxHashMap<u128, Row> = FxHashMap::default();
        for &row in steps.iter().copied().flatten() {
            let row = Row { key: coarser(row.key), ..row };
            sums.entry(row.key.rank()).and_modify(|sum| *sum += row).or_insert(row);
        }
        let mut rows = Vec::from_iter(sums.into_values());
        rows.sort_unstable_by_key(|row| row.key.rank());
        rows
    };
    let (mut layer, mut row_count) = (Layer::new(), 0);
    for side in sides {
        let (steps, mut all) = (Vec::from_iter(by_step(side)), Vec::new());
        let batches = parallel::batches(&steps, |rows| rows.len());
        let take = |rows: Vec<Row>| {
            bytes += rows.iter().map(size_of_row).sum::<usize>();
            bytes += counts(&rows).map(digits).sum::<usize>();
            row_count += rows.len();
            all.extend(rows);
            let is_too_much = |budget| bytes > budget || row_count > MOST_ROWS;
            if budget.is_some_and(is_too_much) { Err(()) } else { Ok(()) }
        };
        parallel::try_in_order(side.len(), batches, fold_steps, take).ok()?;
        layer.push(all);
    }
    Some((layer, bytes))
}
