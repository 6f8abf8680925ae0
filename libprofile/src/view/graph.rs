//! Who calls whom. An arc counts the samples whose stack holds that pair, however often.

use std::cmp::Reverse;
use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use super::order::compare_names;
use super::row_numbers::RowNumbers;
use super::table::RowKey;
use super::{Columns, Order, TableRow};
use crate::model::{Function, Profile, Weight};
use crate::parallel;

/// Every function that is on some stack.
#[derive(Debug)]
pub(crate) struct Graph<'p> {
    pub(crate) profile: &'p Profile,
    pub(crate) columns: Columns,
    /// The own samples of the functions that pass the symbol filters.
    pub(crate) totals: Vec<Weight>,
    pub(crate) nodes: Vec<GraphNode<'p>>,
    /// The nodes to show, in order.
    pub(crate) shown: Vec<usize>,
    /// For each arc, that of each column.
    arc_weights: Vec<Weight>,
}

#[derive(Debug)]
pub(crate) struct GraphNode<'p> {
    /// The function, with its own samples.
    pub(crate) row: TableRow<'p>,
    /// The heaviest last.
    pub(crate) callers: Vec<CallEdge>,
    /// The heaviest first.
    pub(crate) callees: Vec<CallEdge>,
}

/// An arc as one of its ends sees it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CallEdge {
    node: u32,
    arc: u32,
}

impl CallEdge {
    /// The node at the other end.
    pub(crate) fn node(self) -> usize {
        self.node as usize
    }
}

impl<'p> Graph<'p> {
    pub(crate) fn new(profile: &'p Profile, columns: Columns) -> Self {
        let width = columns.len();
        let (mut numbers, mut nodes) = (RowNumbers::new(profile), Vec::new());
        // By caller and callee: the number of the arc, and the last sample that it took.
        let mut arcs: FxHashMap<(u32, u32), (u32, Option<NonZeroU32>)> = FxHashMap::default();
        let (mut arc_weights, mut stack) = (Vec::new(), Vec::new());
        for (row, (sample, weight)) in (1..).map(NonZeroU32::new).zip(profile.samples.iter()) {
            let column = columns.index_of(profile, &sample);
            stack.clear();
            stack.extend(profile.stack(&sample).map(|location| {
                let key = || RowKey::of_symbol(profile, &columns, &sample, location);
                numbers.of(sample.labels, location, key)
            }));
            nodes.extend(numbers.keys[nodes.len()..].iter().map(|&key| GraphNode {
                row: TableRow::new(profile, key, width),
                callers: Vec::new(),
                callees: Vec::new(),
            }));
            nodes[stack[0] as usize].row.weights[column] += weight;
            for pair in stack.windows(2) {
                let (arc, last_row) = arcs.entry((pair[1], pair[0])).or_insert_with(|| {
                    arc_weights.resize(arc_weights.len() + width, Weight::default());
                    ((arc_weights.len() / width - 1) as u32, None)
                });
                if std::mem::replace(last_row, row) != row {
                    arc_weights[*arc as usize * width + column] += weight;
                }
            }
        }
        let ranks = ranks_by_name(&nodes);
        let mut arcs = Vec::from_iter(arcs.into_iter().map(|((caller, callee), (arc, _))| {
            let value = Reverse(arc_weights[arc as usize * width].value);
            (value, [caller, callee].map(|node| ranks[node as usize]), [caller, callee, arc])
        }));
        parallel::sort_by(&mut arcs, Ord::cmp);
        for (.., [caller, callee, arc]) in arcs {
            nodes[callee as usize].callers.push(CallEdge { node: caller, arc });
            nodes[caller as usize].callees.push(CallEdge { node: callee, arc });
        }
        nodes.iter_mut().for_each(|node| node.callers.reverse());
        let shown = (0..nodes.len()).collect();
        Self { profile, columns, totals: Vec::new(), nodes, shown, arc_weights }
    }

    /// One for each column.
    pub(crate) fn weights(&self, edge: CallEdge) -> &[Weight] {
        &self.arc_weights[edge.arc as usize * self.columns.len()..][..self.columns.len()]
    }

    /// Chooses and sorts the nodes to show. The others still appear as callers and callees.
    pub(crate) fn arrange(
        &mut self,
        wanted: impl Fn(&Function) -> bool,
        order: &Order,
        threshold: f64,
    ) {
        let mut rows: Vec<_> =
            self.shown.iter().map(|&node| (node, &self.nodes[node].row)).collect();
        rows.retain(|(_, row)| row.function.is_some_and(&wanted));
        let total = |column: usize| rows.iter().map(|(_, row)| row.weights[column]).sum();
        self.totals = (0..self.columns.len()).map(total).collect();
        rows.retain(|(_, row)| row.reaches(threshold, &self.totals));
        order.sort(&mut rows, |(_, row)| row);
        self.shown = rows.into_iter().map(|(node, _)| node).collect();
    }
}

/// The place of each node in the order of their names.
fn ranks_by_name(nodes: &[GraphNode]) -> Vec<u32> {
    let mut sorted = Vec::from_iter(nodes.iter().map(|node| node.row.symbol()).zip(0..));
    parallel::sort_by(&mut sorted, |&(a, first), &(b, second)| {
        let identity = |node: usize| (nodes[node].row.identity(), node);
        compare_names(a, b).then_with(|| identity(first).cmp(&identity(second)))
    });
    let mut ranks = vec![0; nodes.len()];
    (0..).zip(sorted).for_each(|(rank, (_, node))| ranks[node] = rank);
    ranks
}
