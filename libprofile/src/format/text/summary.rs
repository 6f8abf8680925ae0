//! A row per application or image, with its dependent images indented below it.

use std::io::{self, Write};

use super::{Style, amount_and_share, metric_cell};
use crate::escape::printable;
use crate::format::figures::Figures;
use crate::model::Weight;
use crate::view::{Axis, Table, TableRow};

const COUNT_WIDTH: usize = 9;
const METRIC_WIDTH: usize = 17;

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
            style.owner(row.owner, table.profile)
        )?;
        if !row.parts.is_empty() {
            headings.iter().try_for_each(|line| writeln!(out, "\t{line}"))?;
        }
        let totals = if style.global_percent { &table.totals } else { &row.weights };
        for part in &row.parts {
            writeln!(
                out,
                "\t{}{}",
                cells(table, part, totals),
                style.path(part.image_path(), table.profile)
            )?;
        }
    }
    Ok(())
}

fn headings(table: &Table, axis: Axis) -> Vec<String> {
    let columns = if table.hides_counts { &[][..] } else { &table.columns.list };
    let figures = Figures::of(table.profile);
    let (mut names, mut units) = (String::new(), String::new());
    for column in columns {
        let amounts = figures.headings(table.profile[column.event].unit());
        let unit = format!("{}|      %", figures.aligned(amounts, COUNT_WIDTH));
        names += &heading(&column.label(table.profile, axis), unit.len());
        units += &heading(&unit, unit.len());
    }
    for metric in table.metrics {
        names += &heading(&metric.name, METRIC_WIDTH);
        units += &heading(&metric.unit, METRIC_WIDTH);
    }
    let rule = "-".repeat(units.chars().count());
    vec![names, units, rule]
}

fn heading(label: &str, width: usize) -> String {
    let label = printable(label);
    if label.chars().count() > width {
        format!("{label:.*}...|", width - 3)
    } else {
        format!("{label:>width$}|")
    }
}

fn cells(table: &Table, row: &TableRow, totals: &[Weight]) -> String {
    let figures = Figures::of(table.profile);
    let counts = row.weights.iter().zip(totals).filter(|_| !table.hides_counts);
    let counts =
        counts.map(|(&weight, &total)| amount_and_share(figures, COUNT_WIDTH, weight, total) + " ");
    let measures =
        row.measures.iter().map(|measure| format!("{:>METRIC_WIDTH$} ", metric_cell(measure)));
    counts.chain(measures).collect()
}
