//! Made-up histories: what reports on them cost, and what keeping one under a cap costs.
//!
//! `cargo bench --bench history [-- retention | reports [WORD...] | views [WORD...]]`
//!
//! Words choose the reports whose names hold one of them. `HISTORY_STORES` names a directory that
//! keeps the stores from run to run, and `HISTORY_OPREPORT` another build to measure.

#[path = "../page/day.rs"]
mod day;
mod machine;
mod measure;
mod reports;
mod retention;
mod stores;
mod totals;
mod views;

use std::error::Error;
use std::io::Write;
use std::{env, io};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const MIB: f64 = (1 << 20) as f64;

fn main() -> Result {
    let words: Vec<String> = env::args().skip(1).filter(|word| word != "--bench").collect();
    let out = &mut io::stdout();
    match words.split_first().map(|(first, rest)| (first.as_str(), rest)) {
        Some(("measure", arguments)) => measure::once(arguments),
        Some(("reports", chosen)) => reports::run(out, chosen),
        Some(("views", chosen)) => views::run(out, chosen),
        Some(("retention", _)) => retention::run(out),
        Some(_) => Err("name `reports`, `views`, `retention` or nothing".into()),
        None => {
            retention::run(out)?;
            writeln!(out)?;
            reports::run(out, &[])?;
            writeln!(out)?;
            views::run(out, &[])
        }
    }
}
