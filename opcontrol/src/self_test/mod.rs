//! `opcontrol --self-test`: whether this host counts each event, and puts it in the right place.
//!
//! Each check runs two loops whose events are known, under the recorder that the daemon uses, and
//! reads their samples back from a store.

mod checks;
mod recording;

use std::io::{self, Write};
use std::time::Duration;

use libop::{Events, Fault, ResolvedEvent};
use libperf::command::Signals;

use checks::{CHECKS, Check};

enum Verdict {
    Right(String),
    Wrong(String),
    /// This host has no such event.
    Skipped(String),
}

/// Prints a line for each check. `false` if any failed, or if it was interrupted.
pub(crate) fn run(machine: &Events, out: &mut dyn Write) -> io::Result<bool> {
    // A check is left to finish, so that its samples are removed.
    let signals = Signals::hold()?;
    let (mut right, mut wrong, mut skipped) = (0, 0, 0);
    for check in CHECKS {
        let (word, count, text) = match judge(check, machine)? {
            Verdict::Right(text) => ("ok", &mut right, text),
            Verdict::Wrong(text) => ("FAILED", &mut wrong, text),
            Verdict::Skipped(text) => ("skipped", &mut skipped, text),
        };
        *count += 1;
        writeln!(out, "{word:<9}{:<26}{text}", format!("{}:{}", check.names[0], check.count))?;
        out.flush()?;
        if signals.wait(Duration::ZERO)? {
            return Ok(false);
        }
    }
    writeln!(out, "\n{right} right, {wrong} wrong, {skipped} not tested")?;
    Ok(wrong == 0)
}

fn judge(check: &Check, machine: &Events) -> io::Result<Verdict> {
    let event = match resolve(check, machine) {
        Ok(event) => event,
        Err(Fault::NoPmu { .. }) => return Ok(Verdict::Skipped("this machine has no PMU".into())),
        Err(fault) => return Ok(Verdict::Skipped(fault.to_string())),
    };
    let observed = match recording::observe(machine, event, check.work) {
        Ok(observed) => observed,
        Err(recording::Error::Profiler(librecord::Error::Sampling(refusal))) => {
            return Ok(Verdict::Wrong(refusal.to_string()));
        }
        // Anything else says nothing of the counters.
        Err(error) => return Err(io::Error::other(format!("the self-test cannot run: {error}"))),
    };
    Ok(match (check.judge)(&observed) {
        Ok(text) => Verdict::Right(text),
        Err(text) => Verdict::Wrong([vec![text], observed.troubles].concat().join("; ")),
    })
}

/// The event under the first of its names that this machine has, in user mode.
fn resolve(check: &Check, machine: &Events) -> Result<ResolvedEvent, Fault> {
    let attempts = check.names.iter().map(|name| {
        let resolved = machine.resolve(&[format!("{name}:{}::0:1", check.count)], false);
        let event = resolved.map_err(|mut faults| faults.0.remove(0).1)?.remove(0);
        // CPUID may promise a PMU that the kernel does not drive.
        let missing = machine.missing_pmu().filter(|_| !event.encodings[0].is_software());
        missing.map_or(Ok(event), Err)
    });
    let found = attempts.reduce(|first, next| first.or_else(|fault| next.map_err(|_| fault)));
    found.expect("every check has a name")
}
