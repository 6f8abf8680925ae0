//! The results for people, and OProfile's brief form.

use std::io::{self, Write};

use super::Args;
use super::report::{Cell, Kind, Sheet, SheetRow};
use super::table::field;

const NAME_WIDTH: usize = 34;
const VALUE_WIDTH: usize = 24;

fn printable(text: &str) -> String {
    text.replace(libop::is_unprintable, "\u{fffd}")
}

/// A whole number with its thousands marked; any other with four decimals, or an exponent.
fn number(value: f64) -> String {
    if !(1e-3..1e18).contains(&value.abs()) && value != 0.0 {
        return format!("{value:.3e}");
    }
    let plain = format!("{:.*}", if value.fract() == 0.0 { 0 } else { 4 }, value.abs());
    let digits = plain.find('.').unwrap_or(plain.len());
    let mut text = String::from(if value < 0.0 { "-" } else { "" });
    for (at, character) in plain.char_indices() {
        text.extend((at > 0 && at < digits && (digits - at).is_multiple_of(3)).then_some(','));
        text.push(character);
    }
    text
}

fn value(cell: &Cell) -> String {
    match (cell.value, cell.kind) {
        (Some(value), _) => number(value),
        (None, Kind::Count(_)) => "not counted".into(),
        (None, _) => "-".into(),
    }
}

/// Scripts read a clock's count as OProfile prints any other, so its unit is left out.
fn value_with_unit(cell: &Cell) -> String {
    match cell.unit.as_str() {
        unit if unit.is_empty()
            || unit == "ns" && cell.kind != Kind::Derived
            || cell.value.is_none() =>
        {
            value(cell)
        }
        unit => format!("{} {}", value(cell), printable(unit)),
    }
}

pub(super) fn write_counts(sheet: &Sheet, out: &mut dyn Write) -> io::Result<()> {
    if let Some(timestamp) = sheet.timestamp {
        writeln!(out, "\nCurrent time (seconds since epoch): {timestamp:.0}")?;
    }
    writeln!(
        out,
        "\nEvents were actively counted for {} nanoseconds.",
        sheet.rows[0].time.as_nanos()
    )?;
    sheet.rows.iter().try_for_each(|row| write_scope(row, out))
}

fn write_scope(row: &SheetRow, out: &mut dyn Write) -> io::Result<()> {
    let scaled = row.cells.iter().any(|cell| matches!(cell.kind, Kind::Count(..100.0)));
    let (manner, scope) = (if scaled { "scaled" } else { "actual" }, printable(&row.scope));
    writeln!(out, "Event counts ({manner}) for {scope}:")?;
    let width = row
        .cells
        .iter()
        .map(|cell| cell.name.chars().count())
        .fold(NAME_WIDTH, usize::max)
        .min(120);
    let mut previous = None;
    for cell in row.cells.iter().filter(|cell| cell.kind != Kind::Absent) {
        let (name, value) = (printable(&cell.name), value_with_unit(cell));
        let is_count = cell.kind != Kind::Derived;
        match previous.replace(is_count) {
            None if is_count => {
                writeln!(out, "\t{:width$} {:VALUE_WIDTH$} % time counted", "Event", "Count")?
            }
            None | Some(true) if !is_count => writeln!(out, "\t{:width$} Value", "Metric")?,
            _ => {}
        }
        match cell.kind {
            Kind::Count(percent) => {
                writeln!(out, "\t{name:width$} {value:VALUE_WIDTH$} {percent:.2}")?
            }
            _ => writeln!(out, "\t{name:width$} {value}")?,
        }
    }
    Ok(())
}

pub(super) fn write_regions(sheet: &Sheet, out: &mut dyn Write) -> io::Result<()> {
    let heading = |cell: &Cell| match cell.unit.as_str() {
        "" => printable(&cell.name),
        unit => printable(&format!("{} [{unit}]", cell.name)),
    };
    let headings = ["Region", "CALLS", "T [s]"].map(String::from).into_iter();
    let mut lines =
        vec![headings.chain(sheet.rows[0].cells.iter().map(heading)).collect::<Vec<_>>()];
    for SheetRow { scope, time, calls, cells } in &sheet.rows {
        let calls = calls.map_or("-".into(), |calls| number(calls as f64));
        let start = [printable(scope), calls, format!("{:.6}", time.as_secs_f64())];
        lines.push(start.into_iter().chain(cells.iter().map(value)).collect());
    }
    let widest = |column: usize| {
        lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(120)
    };
    let widths: Vec<_> = (0..lines[0].len()).map(widest).collect();
    for line in &lines {
        write!(out, "{:1$}", line[0], widths[0])?;
        line.iter()
            .zip(&widths)
            .skip(1)
            .try_for_each(|(text, &width)| write!(out, "  {text:>width$}"))?;
        writeln!(out)?;
    }
    Ok(())
}

pub(super) fn write_brief(sheet: &Sheet, args: &Args, out: &mut dyn Write) -> io::Result<()> {
    if let Some(timestamp) = sheet.timestamp {
        let label = if args.command.is_empty() { "t:" } else { "timestamp," };
        writeln!(out, "{label}{timestamp:.0}")?;
    }
    for row in &sheet.rows {
        let prefix = match row.scope.rsplit(' ').next() {
            _ if sheet.has_regions => format!("{},", field(&row.scope)),
            Some(id) if args.separate_cpu || args.separate_thread => format!("{id},"),
            _ => String::new(),
        };
        if let Some(calls) = row.calls {
            writeln!(out, "{prefix}CALLS,{calls},100.00")?;
        }
        for cell in &row.cells {
            let (name, value) =
                (field(&cell.name), cell.value.map(|v| v.to_string()).unwrap_or_default());
            match cell.kind {
                Kind::Count(percent) => writeln!(out, "{prefix}{name},{value},{percent:.2}")?,
                Kind::Derived => writeln!(out, "{prefix}{name},{value},")?,
                Kind::Absent => {}
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_readable_at_every_size() {
        let shown = [0.0, 999.0, 33_565_191.0, -1234.5, 0.25, 2e-7].map(super::number);
        assert_eq!(shown, ["0", "999", "33,565,191", "-1,234.5000", "0.2500", "2.000e-7"]);
    }
}
