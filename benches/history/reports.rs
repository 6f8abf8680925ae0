//! What tables and timelines of a long history cost.

use std::io::Write;

use crate::machine::{HOUR, RATE, write_history};
use crate::measure::{self, Case};
use crate::stores::Store;
use crate::{Result, totals};

pub(crate) fn run(out: &mut impl Write, chosen: &[String]) -> Result {
    writeln!(out, "{}", measure::HEADINGS)?;
    for (name, days) in [("3 days", 3), ("30 days", 30)] {
        let store = Store::new(name, |session, now| write_history(session, days, now))?;
        let hour = format!("--since=@{}", store.made_at - HOUR);
        let half_day = format!("--since=@{}", store.made_at - 12 * HOUR);
        let (all, of_one, of_hour) =
            (store.samples.iter().sum(), store.samples[100], HOUR as u64 * RATE);
        let cases: [Case; _] = [
            ("summary", &[], totals::table, all),
            ("last hour by symbol", &["-l", &hour], totals::table, of_hour),
            ("one binary by symbol", &["-l", "program100"], totals::table, of_one),
            ("everything by symbol", &["-l"], totals::table, all),
            ("last hour by process", &["--by=process", &hour], totals::table, of_hour),
            ("last hour by the second", &["--step=1s", &hour], totals::timeline, of_hour),
            ("one command line by symbol", &["-l", "cmdline:program100"], totals::table, of_one),
            ("spikes of the last 12 hours", &["--spikes", &half_day], totals::spikes, 0),
        ];
        measure::rows(out, &store, &cases, chosen)?;
    }
    Ok(())
}
