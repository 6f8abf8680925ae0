//! Memory and CPU time in minutes of compilers, Chromium and a storm of forks, and what is kept after.

use std::path::Path;
use std::thread::{self, sleep};
use std::time::Duration;

use crate::Outcome;
use crate::figures::megabytes;
use crate::left_on::SERVICE;
use crate::processes::{current_memory, peak_memory_during};
use crate::profilers::{Ours, Profiler, tools};
use crate::workload::Busy;

const BEFORE: Duration = Duration::from_secs(15);
const LENGTH: Duration = Duration::from_secs(120);
const AFTER: Duration = Duration::from_secs(45);
/// They run side by side, and so meet the same work.
const DAEMONS: [(&str, &[&str]); 2] =
    [("flat", &["--callgraph=0"]), ("stacks, runtimes and waits", &["--waits"])];

pub(crate) fn burst(directory: &Path) -> Outcome {
    Busy::prepare(directory)?;
    let start = |(name, flags): (&str, _)| {
        Ours::from_tools(tools(), directory.join(name), &[&SERVICE[..], flags].concat())
    };
    let daemons = [start(DAEMONS[0])?, start(DAEMONS[1])?];
    let levels = || daemons.each_ref().map(|ours| current_memory(ours.pid()));
    let cpu_times = || -> Outcome<_> { Ok([daemons[0].cpu_seconds()?, daemons[1].cpu_seconds()?]) };
    sleep(BEFORE);
    let (before, cpu_before) = (levels(), cpu_times()?);

    let work = [Busy::build_cpp(directory)?, Busy::storm(directory)?];
    let peaks = thread::scope(|scope| {
        let watch = |pid| scope.spawn(move || peak_memory_during(pid, LENGTH));
        daemons.each_ref().map(|ours| watch(ours.pid())).map(|watcher| watcher.join())
    });
    let cpu_after = cpu_times()?;
    drop(work);
    sleep(AFTER);

    for (index, (after, peak)) in levels().into_iter().zip(peaks).enumerate() {
        let peak = peak.map_err(|_| "a watcher panicked")?;
        let [before, peak, after] = [before[index], peak, after].map(megabytes);
        let cpu = 100.0 * (cpu_after[index] - cpu_before[index]) / LENGTH.as_secs_f64();
        println!(
            "{}: {before:.1} MB before, {peak:.1} at most, {after:.1} after; {cpu:.2}% of a CPU",
            DAEMONS[index].0
        );
    }
    for ours in &daemons {
        let binaries = ours.opreport(&["--by=app"])?;
        let is_missing = |program: &&str| !binaries.contains(program);
        if let Some(program) = ["cc1plus", "rustc", "chromium", "true"].into_iter().find(is_missing)
        {
            return Err(format!("{program} has no samples, so it may not have run").into());
        }
        ours.check_profile()?;
    }
    Ok(())
}
