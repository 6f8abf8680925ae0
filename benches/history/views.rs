//! What each view and export of a day with stacks costs.

use std::io::Write;

use crate::day::{self, Day};
use crate::measure::{self, Case};
use crate::stores::Store;
use crate::{Result, totals};

/// With so many rows a minute, the clock's samples are those of one busy CPU.
const ROWS: u64 = 800;

pub(crate) fn run(out: &mut impl Write, chosen: &[String]) -> Result {
    writeln!(out, "{}", measure::HEADINGS)?;
    for (name, day) in [("merged day", Day::Merged { rows: ROWS }), ("recorded day", Day::Recorded)]
    {
        let store = Store::new(name, |session, _| day::write(session, day))?;
        let all = store.samples.iter().sum();
        let cases: [Case; _] = [
            ("summary", &[], totals::table, all),
            ("by process", &["--by=process"], totals::table, all),
            ("timeline", &["--timeline"], totals::timeline, all),
            ("symbols", &["-l"], totals::table, all),
            ("symbols with callees", &["-l", "--total"], totals::own_of_inclusive, all),
            ("call graph", &["-c"], totals::graph, all),
            ("tree", &["--tree"], totals::tree, store.samples[0]),
            ("bottom-up tree", &["--tree=bottom-up"], totals::tree, store.samples[0]),
            ("flamegraph", &["--format=flamegraph"], totals::flame_graph, store.samples[0]),
            ("folded", &["--format=folded"], totals::folded, all),
            ("json", &["-l", "--format=json"], totals::json, all),
            ("xml", &["-l", "--xml"], totals::xml, all),
            ("callgrind", &["--format=callgrind"], totals::callgrind, all),
            ("pprof", &["--format=pprof"], totals::pprof, all),
            ("otlp", &["--format=otlp", "--values=samples"], totals::otlp, all),
            ("speedscope", &["--format=speedscope", "--values=samples"], totals::speedscope, all),
            ("firefox", &["--format=firefox", "--values=samples"], totals::firefox, all),
            ("html", &["--format=html"], totals::page, all),
        ];
        measure::rows(out, &store, &cases, chosen)?;
    }
    Ok(())
}
