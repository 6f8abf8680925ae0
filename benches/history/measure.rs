//! What one report costs, after a check that it is right.

use std::env;
use std::io::{self, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use libstore::disk_usage;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::stores::Store;
use crate::totals::Total;
use crate::{MIB, Result};

pub(crate) const HEADINGS: &str = "\
| Store | MiB | Report | Output, MiB | Seconds | CPU seconds | Peak MiB |
| --- | ---: | --- | ---: | ---: | ---: | ---: |";

/// A report's name and arguments, and how to read its total with what that must be.
pub(crate) type Case<'a> = (&'a str, &'a [&'a str], Total, u64);

fn opreport() -> Command {
    Command::new(env::var_os("HISTORY_OPREPORT").unwrap_or(env!("CARGO_BIN_EXE_opreport").into()))
}

/// Writes a row for each case whose name holds a `chosen` word, or for all if there is none.
pub(crate) fn rows(
    out: &mut impl Write,
    store: &Store,
    cases: &[Case],
    chosen: &[String],
) -> Result {
    let size = disk_usage(&store.session) as f64 / MIB;
    for &(name, arguments, total, expected) in cases {
        if !chosen.is_empty() && !chosen.iter().any(|word| name.contains(word)) {
            continue;
        }
        let (found, bytes) = read_total(store, arguments, total)?;
        if found != expected {
            return Err(format!("{name} has {found} samples, and not {expected}").into());
        }
        let ([seconds, cpu, memory], output) = (medians(store, arguments)?, bytes as f64 / MIB);
        write!(out, "| {} | {size:.0} | {name} | {output:.1} ", store.name)?;
        writeln!(out, "| {seconds:.3} | {cpu:.3} | {memory:.0} |")?;
    }
    Ok(())
}

/// Also gives the bytes of the output, which may be too many to keep.
fn read_total(store: &Store, arguments: &[&str], total: Total) -> Result<(u64, u64)> {
    let mut report = opreport();
    report.args(["--quiet", "--session-dir"]).arg(&store.session).args(arguments);
    let mut report = report.stdout(Stdio::piped()).spawn()?;
    let pipe = report.stdout.take().ok_or("no output")?;
    let mut output = BufReader::with_capacity(1 << 16, io::Read::take(pipe, u64::MAX));
    let found = total(&mut output);
    io::copy(&mut output, &mut io::sink())?;
    if !report.wait()?.success() {
        return Err("opreport failed".into());
    }
    Ok((found.ok_or("the output has no total")?, u64::MAX - output.get_ref().limit()))
}

/// The wall time, CPU time and peak memory.
fn medians(store: &Store, arguments: &[&str]) -> Result<[f64; 3]> {
    let mut figures: [Vec<f64>; 3] = Default::default();
    let runs = env::var("OPROFILE_BENCH_RUNS").map_or(Ok(3), |text| text.parse())?;
    for _ in 0..runs {
        let mut helper = Command::new(env::current_exe()?);
        helper.args(["measure", "--quiet", "--session-dir"]).arg(&store.session).args(arguments);
        let line = String::from_utf8(helper.stderr(Stdio::inherit()).output()?.stdout)?;
        let mut words = line.split_whitespace();
        for list in &mut figures {
            list.push(words.next().ok_or("the report failed")?.parse()?);
        }
    }
    Ok(figures.map(|mut list| *list.select_nth_unstable_by(runs / 2, f64::total_cmp).1))
}

/// Runs in a fresh process, because a child's peak memory starts from its parent's.
pub(crate) fn once(arguments: &[String]) -> Result {
    let began = Instant::now();
    if !opreport().args(arguments).stdout(Stdio::null()).status()?.success() {
        return Err("opreport failed".into());
    }
    let (seconds, usage) = (began.elapsed().as_secs_f64(), getrusage(UsageWho::RUSAGE_CHILDREN)?);
    let cpu = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    Ok(writeln!(io::stdout(), "{seconds} {cpu} {}", usage.max_rss() as f64 / 1024.0)?)
}
