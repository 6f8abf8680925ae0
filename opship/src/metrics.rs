//! How shipping goes, in Prometheus's text format.

use std::fmt::Write;

use libstore::{SECOND, Time};

/// Counts run from the start of this process.
#[derive(Debug, Default)]
pub(crate) struct Metrics {
    pub(crate) uploads: u64,
    pub(crate) rows: u64,
    pub(crate) samples: u64,
    /// The batches that will never be taken.
    pub(crate) left_out: u64,
    pub(crate) errors: u64,
    pub(crate) failures_in_a_row: u32,
    pub(crate) last_success: Option<Time>,
    /// The start of the oldest slice that waits, if any does.
    pub(crate) waiting_since: Option<Time>,
}

impl Metrics {
    pub(crate) fn text(&self, now: Time) -> String {
        let seconds = |time: Time| (time / SECOND).max(0).cast_unsigned();
        let lag = self.waiting_since.map_or(0, |since| seconds(now.saturating_sub(since)));
        let figures = [
            ("lag_seconds", lag, "The age of the oldest samples that have not been shipped."),
            ("failing", u64::from(self.failures_in_a_row > 0), "Whether the last attempt failed."),
            ("last_attempt_timestamp_seconds", seconds(now), "When this was written."),
            (
                "last_success_timestamp_seconds",
                self.last_success.map_or(0, seconds),
                "When all that was due had last been shipped.",
            ),
            ("errors_total", self.errors, "Attempts that failed."),
            ("left_out_total", self.left_out, "Batches that will never be taken."),
            ("uploads_total", self.uploads, "Batches that were shipped."),
            ("rows_total", self.rows, "Their rows."),
            ("samples_total", self.samples, "The samples that those stand for."),
        ];
        figures.into_iter().fold(String::new(), |mut text, (name, value, help)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = writeln!(
                text,
                "# HELP opship_{name} {help}\n# TYPE opship_{name} {kind}\nopship_{name} {value}"
            );
            text
        })
    }
}
