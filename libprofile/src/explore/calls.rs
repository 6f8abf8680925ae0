//! The rows of one function between its callers and callees.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::answer::id_of;
use super::tables::{function_row, joined};
use super::{Figure, FunctionName, Row, Sheet};
use crate::Error;
use crate::format::figures::Figures;
use crate::model::{FunctionId, Profile, Weight};
use crate::view::{CallEdge, Columns, Graph};

/// A block for each owner and kind of wait that the function was seen with, the heaviest first.
pub(super) fn sheet(profile: &Profile, name: &FunctionName) -> Result<Sheet, Error> {
    let graph = Graph::new(profile, Columns::of(profile)?);
    let blocks = blocks(&graph, name);
    let all: Weight = profile.samples.iter().map(|(_, weight)| weight).sum();
    let mut sheet = Sheet { headings: vec!["here", "of all"], ..Sheet::default() };
    for &(index, total) in &blocks {
        let node = &graph.nodes[index];
        let centre = function_row(profile, &node.row);
        let row = |part: &str, index: usize, weight: Weight, whole: Weight| {
            let of_all = Figure { percent: weight.percent_of(all), ..Figure::default() };
            let named = function_row(profile, &graph.nodes[index].row);
            Row {
                id: id_of((centre.id, part, named.id)),
                figures: vec![Figure::new(Figures::of(profile), weight, whole), of_all],
                tag: part.into(),
                depth: 1,
                ..named
            }
        };
        let sum = |arcs: &[CallEdge]| arcs.iter().map(|&arc| graph.weights(arc)[0]).sum::<Weight>();
        let own = node.row.weights[0];
        let (above, below) = (sum(&node.callers), [own, sum(&node.callees)].into_iter().sum());

        let rows = &mut sheet.rows;
        if blocks.len() > 1 || !centre.tag.is_empty() {
            rows.push(Row::heading(&joined(&[&centre.tag, &centre.place])));
        }
        rows.extend(
            node.callers.iter().map(|&arc| row("caller", arc.node(), graph.weights(arc)[0], above)),
        );
        if index == blocks[0].0 {
            sheet.first = rows.len();
        }
        rows.push(Row { id: centre.id, depth: 0, ..row("total", index, total, total) });
        rows.extend((own.value > 0).then(|| row("self", index, own, below)));
        rows.extend(
            node.callees.iter().map(|&arc| row("callee", arc.node(), graph.weights(arc)[0], below)),
        );
    }
    if blocks.is_empty() { Err(name.lacks_samples()) } else { Ok(sheet) }
}

/// The function's nodes, each with the stacks that pass through it. Arcs cannot give that sum:
/// recursion counts in several, and an outermost frame has none.
fn blocks(graph: &Graph, name: &FunctionName) -> Vec<(usize, Weight)> {
    let (profile, symbols) = (graph.profile, name.symbols());
    let is_it = |&id: &FunctionId| {
        symbols.iter().any(|it| **it == *profile[id].name)
            && FunctionName::of(profile, id).path == name.path
    };
    let functions = Vec::from_iter((0..profile.functions.len()).map(FunctionId::at).filter(is_it));
    let mut totals: FxHashMap<_, Weight> = FxHashMap::default();
    for (sample, weight) in profile.samples.iter() {
        let labels = &profile[sample.labels];
        let is_on_stack =
            |&&id: &&FunctionId| profile.stack(&sample).any(|at| profile[at].function == id);
        for &function in functions.iter().filter(is_on_stack) {
            *totals.entry((labels.owner, labels.wait, Some(function))).or_default() += weight;
        }
    }
    let keys = graph.nodes.iter().map(|node| node.row.key).enumerate();
    let blocks = keys.filter_map(|(index, key)| {
        Some((index, *totals.get(&(key.owner, key.wait, key.function))?))
    });
    let mut blocks = Vec::from_iter(blocks);
    blocks.sort_by_key(|(_, total)| Reverse(total.value));
    blocks
}
