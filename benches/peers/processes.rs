//! What other processes cost.

use std::fs;
use std::process::{Command, Output};
use std::time::Instant;

use libperf::procfs;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::Outcome;

/// The CPU seconds of the processes that `reap` waits for, with all that they waited for.
pub(crate) fn cpu_of<T>(reap: impl FnOnce() -> Outcome<T>) -> Outcome<(T, f64)> {
    let seconds = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN);
        usage.map(|usage| (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
    };
    let before = seconds()?;
    Ok((reap()?, seconds()? - before))
}

/// Runs a command to its successful end. Gives its output and the seconds that it took.
pub(crate) fn run(command: &mut Command) -> Outcome<(String, f64)> {
    let start = Instant::now();
    let Output { status, stdout, stderr } =
        command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if !status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&stderr)).into());
    }
    Ok((String::from_utf8_lossy(&stdout).into_owned(), start.elapsed().as_secs_f64()))
}

/// The time of a process's BPF programs, while the kernel has been asked to count it.
pub(crate) fn bpf_seconds(pid: u32) -> Outcome<f64> {
    Ok(descriptor_numbers(pid, "run_time_ns:")?.iter().sum::<u64>() as f64 / 1e9)
}

/// The number after `key`, for each of a process's descriptors that has one.
pub(crate) fn descriptor_numbers(pid: u32, key: &str) -> Outcome<Vec<u64>> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo"))?.flatten();
    let all = String::from_iter(descriptors.flat_map(|entry| fs::read_to_string(entry.path())));
    Ok(all.lines().filter_map(|line| line.strip_prefix(key)?.trim().parse().ok()).collect())
}

/// Waits for every child that there is.
pub(crate) fn reap_all() {
    while nix::sys::wait::wait().is_ok() {}
}

pub(crate) fn children(pid: u32) -> Vec<u32> {
    let is_child = |other: &u32| procfs::status_numbers(*other, "PPid") == [u64::from(pid)];
    let is_ours = |other: &u32| {
        fs::read(format!("/proc/{other}/comm")).is_ok_and(|name| name.starts_with(b"op"))
    };
    procfs::pids().unwrap_or_default().into_iter().filter(is_ours).filter(is_child).collect()
}

/// A line of `/proc/PID/status`, in bytes.
pub(crate) fn memory(pid: u32, key: &str) -> u64 {
    procfs::status_numbers(pid, key).first().map_or(0, |kib| kib << 10)
}

/// A process's resident memory and its children's private memory, or else its own peak.
pub(crate) fn peak_memory(pid: u32) -> u64 {
    let private: u64 = children(pid).into_iter().map(|child| memory(child, "RssAnon")).sum();
    (memory(pid, "VmRSS") + private).max(memory(pid, "VmHWM"))
}
