//! A row per application or image, with its dependent images indented below it.

use std::io::{self, Write};

use super::{Style, metric_cell, percentage};
use crate::escape::printable;
use crate::profile::Weight;
use crate::view::{Axis, Row, Table};

const LABEL_WIDTH: usize = 17;

pub(crate) fn write_summary(
    out: &mut dyn Write,
    table: &Table,
    axis: Axis,
    style: Style,
) -> io::Result<()> {
    let headings = if style.headings { headings(table, axis) } else { Vec::new() };
    headings.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    for row in &table.rows {
        writeln!(
            out,
            "{}{}",
            cells(table, row, &table.totals),
            style.owner(row.owner, table.profile.by)
        )?;
        if !row.parts.is_empty() {
            headings.iter().try_for_each(|line| writeln!(out, "\t{line}"))?;
        }
        let totals = if style.global_percent { &table.totals } else { &row.weights };
        for part in &row.parts {
            writeln!(out, "\t{}{}", cells(table, part, totals), style.path(part.image_path()))?;
        }
    }
    Ok(())
}

fn headings(table: &Table, axis: Axis) -> Vec<String> {
    let columns = if table.hides_counts { &[][..] } else { &table.columns.list };
    let labels = columns.iter().map(|column| heading(&column.label(table.profile, axis)));
    let names = table.metrics.iter().map(|metric| heading(&metric.name));
    let units = table.metrics.iter().map(|metric| heading(&metric.unit));
    vec![
        labels.chain(names).collect(),
        "  samples|      %|".repeat(columns.len()) + &units.collect::<String>(),
        "-".repeat((LABEL_WIDTH + 1) * (columns.len() + table.metrics.len())),
    ]
}

fn heading(label: &str) -> String {
    let label = printable(label);
    if label.chars().count() > LABEL_WIDTH {
        format!("{label:.14}...|")
    } else {
        format!("{label:>LABEL_WIDTH$}|")
    }
}

fn cells(table: &Table, row: &Row, totals: &[Weight]) -> String {
    let counts =
        row.weights.iter().zip(totals).filter(|_| !table.hides_counts).map(|(weight, total)| {
            format!("{:>9} {} ", weight.count, percentage(weight.count, total.count))
        });
    let measures =
        row.measures.iter().map(|measure| format!("{:>LABEL_WIDTH$} ", metric_cell(measure)));
    counts.chain(measures).collect()
}
