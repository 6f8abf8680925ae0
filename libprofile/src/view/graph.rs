//! Who calls whom. An arc counts the samples whose stack holds that pair, however often.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::table::RowKey;
use super::{Columns, Order, TableRow};
use crate::model::{Function, Profile, Weight};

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

#[derive(Clone, Debug)]
pub(crate) struct CallEdge {
    /// The node at the other end.
    pub(crate) node: usize,
    pub(crate) weights: Vec<Weight>,
}

impl<'p> Graph<'p> {
    pub(crate) fn new(profile: &'p Profile, columns: Columns) -> Self {
        let width = columns.len();
        let mut nodes: IndexMap<RowKey, GraphNode, FxBuildHasher> = IndexMap::default();
        let mut arcs: FxHashMap<(usize, usize), Vec<Weight>> = FxHashMap::default();
        for (sample, weight) in &profile.samples {
            let column = columns.index_of(profile, sample);
            let node_at = |location| {
                let key = RowKey::of_symbol(profile, &columns, sample, location);
                let entry = nodes.entry(key);
                let index = entry.index();
                entry.or_insert_with(|| GraphNode {
                    row: TableRow::new(profile, key, width),
                    callers: Vec::new(),
                    callees: Vec::new(),
                });
                index
            };
            let stack: Vec<usize> = profile.stack(sample).map(node_at).collect();
            nodes[stack[0]].row.weights[column] += *weight;
            let mut pairs: Vec<_> = stack.windows(2).map(|pair| (pair[1], pair[0])).collect();
            pairs.sort_unstable();
            pairs.dedup();
            for pair in pairs {
                arcs.entry(pair).or_insert_with(|| vec![Weight::default(); width])[column] +=
                    *weight;
            }
        }
        let mut nodes: Vec<GraphNode> = nodes.into_values().collect();
        let mut arcs: Vec<_> = arcs.into_iter().collect();
        arcs.sort_by_key(|&((caller, callee), ref weights)| {
            let names =
                [caller, callee].map(|node| (nodes[node].row.symbol(), nodes[node].row.identity()));
            (std::cmp::Reverse(weights[0].value), names)
        });
        for ((caller, callee), weights) in arcs {
            nodes[callee].callers.push(CallEdge { node: caller, weights: weights.clone() });
            nodes[caller].callees.push(CallEdge { node: callee, weights });
        }
        nodes.iter_mut().for_each(|node| node.callers.reverse());
        Self { profile, columns, totals: Vec::new(), shown: (0..nodes.len()).collect(), nodes }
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
