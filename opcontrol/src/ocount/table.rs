//! The results for programs: the same table as CSV or as JSON.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::report::{Kind, Sheet, SheetRow};

/// Columns and keys that a metric may not be named after.
pub(super) const RESERVED: [&str; 4] = ["scope", "timestamp", "percent_counted", "units"];

/// A row's numbers, each with its column's name.
fn numbers<'a>(sheet: &Sheet, row: &'a SheetRow) -> Vec<(&'a str, Option<f64>)> {
    let mut numbers = vec![("T", Some(row.time.as_secs_f64()))];
    numbers.extend(sheet.has_regions.then_some(("CALLS", row.calls.map(|calls| calls as f64))));
    numbers.extend(row.cells.iter().map(|cell| (cell.name.as_str(), cell.value)));
    numbers.extend(sheet.timestamp.map(|timestamp| ("timestamp", Some(timestamp))));
    numbers
}

/// Text as a CSV field, which a spreadsheet will not take for a formula.
pub(super) fn field(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    match text.contains([',', '"', '\n', '\r']) {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        false => format!("{guard}{text}"),
    }
}

pub(super) fn write_csv(sheet: &Sheet, with_header: bool, out: &mut dyn Write) -> io::Result<()> {
    if with_header {
        let names: Vec<_> =
            numbers(sheet, &sheet.rows[0]).iter().map(|(name, _)| field(name)).collect();
        writeln!(out, "scope,{}", names.join(","))?;
    }
    for row in &sheet.rows {
        write!(out, "{}", field(&row.scope))?;
        for (_, value) in numbers(sheet, row) {
            write!(out, ",{}", value.map(|value| value.to_string()).unwrap_or_default())?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// One line for each sheet: a list with an object for each row.
pub(super) fn write_json(sheet: &Sheet, out: &mut dyn Write) -> io::Result<()> {
    let object = |row: &SheetRow| {
        let (mut percentages, mut units) = (Map::new(), Map::new());
        for cell in &row.cells {
            if let Kind::Count(percent) = cell.kind {
                percentages.insert(cell.name.clone(), json!(percent));
            }
            if !cell.unit.is_empty() {
                units.insert(cell.name.clone(), json!(cell.unit));
            }
        }
        let mut object =
            json!({ "scope": row.scope, "percent_counted": percentages, "units": units });
        for (name, value) in numbers(sheet, row) {
            let whole = value.filter(|value| value.fract() == 0.0 && value.abs() < i64::MAX as f64);
            object[name] = whole.map_or(json!(value), |whole| json!(whole as i64));
        }
        object
    };
    writeln!(out, "{}", sheet.rows.iter().map(object).collect::<Value>())
}
