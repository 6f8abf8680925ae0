//! A block per symbol: its callers, itself, and its callees.

use std::io::{self, Write};

use super::Style;
use super::fields::Layout;
use crate::model::Weight;
use crate::view::{CallEdge, Graph};

const RULE_WIDTH: usize = 79;

pub(crate) fn write_graph(out: &mut dyn Write, graph: &Graph, style: Style) -> io::Result<()> {
    let layout = Layout::new(graph.profile, graph.nodes.iter().map(|node| &node.row), style);
    let (groups, rule) = (graph.columns.len(), "-".repeat(RULE_WIDTH));
    let line = |node: usize, weights: &[Weight], running: &mut [Weight], totals: &[Weight]| {
        let row = &graph.nodes[node].row;
        let mut fields = layout.begin(row);
        for column in 0..groups {
            running[column] += weights[column];
            layout.counts(&mut fields, weights[column], running[column], totals[column]);
        }
        layout.end(fields, row)
    };
    let ends =
        |edges: &[CallEdge]| Vec::from_iter(edges.iter().map(|&it| (it.node(), graph.weights(it))));
    let write_arcs = |out: &mut dyn Write, arcs: &[(usize, &[Weight])], own: Option<usize>| {
        let sum = |column: usize| arcs.iter().map(|(_, weights)| weights[column]).sum();
        let totals = if style.global_percent {
            graph.totals.clone()
        } else {
            (0..groups).map(sum).collect()
        };
        let mut running = vec![Weight::default(); groups];
        arcs.iter().enumerate().try_for_each(|(index, &(node, weights))| {
            let mark = if own == Some(index) { " [self]" } else { "" };
            writeln!(out, "  {}{mark}", line(node, weights, &mut running, &totals))
        })
    };

    if style.headings {
        writeln!(
            out,
            "{}",
            layout.name_headings(layout.count_headings(&graph.columns.list, false))
        )?;
    }
    writeln!(out, "{rule}")?;
    let mut running = vec![Weight::default(); groups];
    for &index in &graph.shown {
        let node = &graph.nodes[index];
        let weights = &node.row.weights;
        write_arcs(out, &ends(&node.callers), None)?;
        writeln!(out, "{}", line(index, weights, &mut running, &graph.totals))?;
        let mut callees = ends(&node.callees);
        let own = callees.partition_point(|(_, arc)| arc[0].value > weights[0].value);
        callees.insert(own, (index, weights));
        write_arcs(out, &callees, Some(own))?;
        writeln!(out, "{rule}")?;
    }
    Ok(())
}
