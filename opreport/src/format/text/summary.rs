//! A row per application or image, with its dependent images indented below it.

use std::io::{self, Write};

use super::{Style, percentage};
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
        writeln!(out, "{}{}", cells(row, &table.totals), style.owner(row.owner, table.profile.by))?;
        if !row.parts.is_empty() {
            headings.iter().try_for_each(|line| writeln!(out, "\t{line}"))?;
        }
        let totals = if style.global_percent { &table.totals } else { &row.weights };
        for part in &row.parts {
            writeln!(out, "\t{}{}", cells(part, totals), style.path(part.image_path()))?;
        }
    }
    Ok(())
}

fn headings(table: &Table, axis: Axis) -> Vec<String> {
    let groups = table.columns.len();
    let labels =
        table.columns.list.iter().map(|column| heading(&column.label(table.profile, axis)));
    vec![
        labels.collect(),
        "  samples|      %|".repeat(groups),
        "-".repeat((LABEL_WIDTH + 1) * groups),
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

fn cells(row: &Row, totals: &[Weight]) -> String {
    let cell = |(weight, total): (&Weight, &Weight)| {
        format!("{:>9} {} ", weight.count, percentage(weight.count, total.count))
    };
    row.weights.iter().zip(totals).map(cell).collect()
}
