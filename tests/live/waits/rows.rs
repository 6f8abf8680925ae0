//! Reading the JSON of waits.

use std::fmt::Debug;

use serde_json::Value;

use crate::session::Session;

#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) owner: String,
    pub(crate) kind: String,
    pub(crate) function: String,
    pub(crate) nanoseconds: u64,
}

#[derive(Debug)]
pub(crate) struct Rows {
    pub(crate) list: Vec<Row>,
    pub(crate) idle: u64,
    /// The time that the report covers.
    pub(crate) recorded: u64,
}

impl Rows {
    #[track_caller]
    pub(crate) fn of(session: &Session, arguments: &[&str]) -> Self {
        let report = session.opreport(&[&["--format=json"], arguments].concat()).success();
        let report: Value = serde_json::from_str(&report.stdout).unwrap();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let row = |row: &Value| Row {
            owner: text(&row["name"]),
            kind: text(&row["wait"]),
            function: text(&row["symbol"]),
            nanoseconds: row["periods"].as_array().unwrap().iter().flat_map(Value::as_u64).sum(),
        };
        let time = |end: &str| text(&report["range"][end]).parse::<jiff::Timestamp>().unwrap();
        Self {
            list: report["rows"].as_array().unwrap().iter().map(row).collect(),
            idle: report["idle_ns"].as_u64().unwrap_or(0),
            recorded: time("end").duration_since(time("start")).as_nanos() as u64,
        }
    }

    pub(crate) fn sum(&self, is_wanted: impl Fn(&Row) -> bool) -> u64 {
        self.list.iter().filter(|row| is_wanted(row)).map(|row| row.nanoseconds).sum()
    }

    pub(crate) fn at(&self, kind: &str, function: &str) -> u64 {
        self.sum(|row| row.kind == kind && row.function == function)
    }
}

#[track_caller]
pub(crate) fn assert_within(percent: u64, found: u64, expected: u64, context: impl Debug) {
    assert!(
        expected > 0 && 100 * found.abs_diff(expected) <= percent * expected,
        "{found} is not within {percent}% of {expected}: {context:#?}"
    );
}
