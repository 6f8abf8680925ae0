//! What other processes cost.

use std::fs;
use std::process::{Child, Command, Output};
use std::thread::sleep;
use std::time::{Duration, Instant};

use libperf::procfs;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::Outcome;

/// It is killed when this is dropped.
pub(crate) struct Started(pub(crate) Child);

impl Drop for Started {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The CPU seconds of a running process, without its children.
pub(crate) fn cpu_seconds(pid: u32) -> Outcome<f64> {
    Ok(Duration::from(clock_getcpuclockid(Pid::from_raw(pid as i32))?.now()?).as_secs_f64())
}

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
    let threads = procfs::threads(pid).unwrap_or_default().into_iter();
    let lists =
        threads.flat_map(|tid| fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")));
    String::from_iter(lists).split_whitespace().flat_map(str::parse).collect()
}

/// A line of `/proc/PID/status`, in bytes.
pub(crate) fn memory(pid: u32, key: &str) -> u64 {
    procfs::status_numbers(pid, key).first().map_or(0, |kib| kib << 10)
}

/// What a process has beside its own resident memory: its children's private memory, and its BPF
/// programs and maps.
fn other_memory(pid: u32) -> u64 {
    let private = children(pid).into_iter().map(|child| memory(child, "RssAnon"));
    private.chain(descriptor_numbers(pid, "memlock:").unwrap_or_default()).sum()
}

pub(crate) fn current_memory(pid: u32) -> u64 {
    memory(pid, "VmRSS") + other_memory(pid)
}

/// The same, or else its own peak.
pub(crate) fn peak_memory(pid: u32) -> u64 {
    current_memory(pid).max(memory(pid, "VmHWM"))
}

pub(crate) fn peak_memory_during(pid: u32, length: Duration) -> u64 {
    let (start, mut peak) = (Instant::now(), 0);
    while start.elapsed() < length {
        peak = peak.max(peak_memory(pid));
        sleep(Duration::from_millis(50));
    }
    peak
}
