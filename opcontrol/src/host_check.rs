//! `opcontrol --check`: what this host allows, and how to mend the rest.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use libop::{Events, NativeEncoder};
use libperf::sampling::Capturing;
use libperf::sampling::waits::WaitProgram;
use libperf::{Libpfm, Trial, kernel_setting};
use libruntime::Family;
use libstore::Caveat;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::statvfs;

use crate::event_check::default_is_the_clock;

const MIB: u64 = 1 << 20;
const LOW_DISK: u64 = 256 * MIB;
/// The most events that can be sampled together, each with a descriptor on every CPU.
const DESCRIPTORS_PER_CPU: u64 = 24;
const DEFAULT_MAX_RATE: i64 = 100_000;

enum Finding {
    Fine(String),
    /// Profiling works, but gives less than it could.
    Limited(String),
    /// Profiling does not work.
    Broken(String),
}
use Finding::{Broken, Fine, Limited};

/// Prints a line per finding. `false` if something stands in the way of any profile.
pub fn check(session_dir: &Path, out: &mut dyn Write) -> io::Result<bool> {
    let events = libperf::host_events();
    let with_events = |check: fn(&Events) -> Finding| match &events {
        Ok(events) => check(events),
        Err(error) => Broken(error.to_string()),
    };
    let findings = [
        ("perf events", with_events(clock)),
        ("PMU", with_events(pmu)),
        ("default event", with_events(default_event)),
        ("privileges", privileges()),
        ("paranoid level", paranoid_level()),
        ("sample rate", sample_rate()),
        ("open files", descriptors()),
        ("locked memory", locked_memory()),
        ("NMI watchdog", watchdog()),
        ("kernel symbols", kernel_symbols()),
        ("runtimes", runtimes()),
        ("waits", waits()),
        ("libpfm4", libpfm()),
        ("disk", disk(session_dir)),
    ];
    for (topic, finding) in &findings {
        let (verdict, text) = match finding {
            Fine(text) => ("ok", text),
            Limited(text) => ("limited", text),
            Broken(text) => ("FAILED", text),
        };
        writeln!(out, "{verdict:<8}{topic:<16}{text}")?;
    }
    Ok(!findings.iter().any(|(_, finding)| matches!(finding, Broken(_))))
}

fn trial(events: &Events, name: &str) -> Result<(), String> {
    let counted = events.lookup(name).map_err(|fault| fault.to_string())?;
    counted.terms.iter().try_for_each(|(_, event)| match libperf::try_counting(event) {
        Ok(Trial::Counted) => Ok(()),
        Ok(Trial::NeverFired) => Err(format!("{name} opens and runs, but counts nothing")),
        Ok(Trial::NeverRan) => Err(format!("{name} opens, but every counter is taken")),
        Err(refusal) => Err(refusal.explanation().into()),
    })
}

fn clock(events: &Events) -> Finding {
    trial(events, "CPU_CLOCK").map_or_else(Broken, |()| Fine("CPU_CLOCK counts".into()))
}

fn pmu(events: &Events) -> Finding {
    if events.missing_pmu().is_some() {
        return Limited(
            "none, so only software events such as CPU_CLOCK work; in a VM, have the \
             hypervisor pass the PMU on (QEMU: -cpu host,pmu=on)"
                .into(),
        );
    }
    let cores = events.cores().iter().map(|core| {
        format!("{} ({}, {} counters)", core.name, core.pmu, core.counters.count_ones())
    });
    let cores = cores.collect::<Vec<_>>().join(", ");
    trial(events, "cycles")
        .map_or_else(|cause| Limited(format!("{cores}: {cause}")), |()| Fine(cores.clone()))
}

fn default_event(events: &Events) -> Finding {
    let spec = events.default_spec();
    match (default_is_the_clock(events), events.tickless_cpus().len()) {
        (true, _) if events.missing_pmu().is_none() => Limited(format!(
            "{spec}, since the PMU gave no samples of cycles; `opcontrol --self-test` shows what it does"
        )),
        (false, tickless @ 1..) => Fine(format!(
            "{spec}, a fixed period, since a rate would keep the tick running on the nohz_full CPUs ({tickless})"
        )),
        _ => Fine(spec),
    }
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

fn privileges() -> Finding {
    match is_root() {
        true => Fine("root".into()),
        false => Limited("not root; starting the daemon needs sudo or its systemd unit".into()),
    }
}

fn paranoid_level() -> Finding {
    let Some(level) = kernel_setting("perf_event_paranoid") else {
        return Broken("kernel.perf_event_paranoid is missing: no CONFIG_PERF_EVENTS".into());
    };
    let allowed = match level {
        ..=0 => "the whole system",
        1 => "their own programs, with the kernel's share",
        2 => {
            "their own programs in user mode; `sysctl kernel.perf_event_paranoid=1` adds the kernel"
        }
        3.. => "nothing; `sysctl kernel.perf_event_paranoid=2` lets them use operf and ocount",
    };
    let text = format!("{level}: ordinary users may profile {allowed}");
    if is_root() || level < 2 { Fine(text) } else { Limited(text) }
}

fn sample_rate() -> Finding {
    match kernel_setting("perf_event_max_sample_rate").unwrap_or(DEFAULT_MAX_RATE) {
        rate @ ..2000 => Limited(format!(
            "the kernel throttles above {rate} samples a second; \
             `sysctl kernel.perf_event_max_sample_rate={DEFAULT_MAX_RATE}`"
        )),
        rate => Fine(format!("up to {rate} samples a second on each CPU")),
    }
}

fn descriptors() -> Finding {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from) as u64;
    let needed = cpus * DESCRIPTORS_PER_CPU;
    match getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(_, hard)| hard) {
        limit if limit < needed => Limited(format!(
            "at most {limit}, and many events on {cpus} CPUs need {needed}; raise `ulimit -Hn`"
        )),
        limit => Fine(format!("at most {limit}")),
    }
}

fn locked_memory() -> Finding {
    match kernel_setting("perf_event_mlock_kb").unwrap_or(0) {
        _ if is_root() => Fine("root may lock what the sample buffers need".into()),
        kib @ ..516 => Limited(format!(
            "{kib} KiB of sample buffer per CPU, so samples may be lost; \
             `sysctl kernel.perf_event_mlock_kb=516`"
        )),
        kib => Fine(format!("{kib} KiB of sample buffer per CPU, plus `ulimit -l`")),
    }
}

fn watchdog() -> Finding {
    match kernel_setting("nmi_watchdog") {
        Some(1..) => Limited("on, and may hold a counter; `sysctl kernel.nmi_watchdog=0`".into()),
        _ => Fine("off".into()),
    }
}

fn kernel_symbols() -> Finding {
    let Ok(file) = File::open("/proc/kallsyms") else {
        return Limited("/proc/kallsyms cannot be read, so kernel samples get no names".into());
    };
    let mut code = BufReader::new(file).lines().map_while(Result::ok).filter(|l| l.contains(" T "));
    match code.next() {
        Some(line) if !line.starts_with("00000000") => Fine("/proc/kallsyms has addresses".into()),
        _ => Limited(
            "/proc/kallsyms hides its addresses, so kernel samples get no names; run as root, \
             with `sysctl kernel.kptr_restrict=1` or lower"
                .into(),
        ),
    }
}

fn runtimes() -> Finding {
    let remedies = [Family::Python.remedy(), Family::V8.remedy()].join("; ");
    match libperf::sampling::try_capturing() {
        Ok(Capturing::All) => Fine("stacks have Python, Java and JavaScript frames".into()),
        Ok(_) => {
            Limited(format!("JavaScript frames need Linux 5.15 or later; {}", Family::V8.remedy()))
        }
        Err(error) => Limited(format!(
            "stacks have Java frames, but none of Python or JavaScript: {error}; {remedies}"
        )),
    }
}

fn waits() -> Finding {
    match WaitProgram::check() {
        Ok(()) => Fine("--waits can record blocked and queued time".into()),
        Err(error) => Limited(Caveat::WaitsMissing { cause: error.to_string() }.to_string()),
    }
}

fn libpfm() -> Finding {
    match Libpfm.is_installed() {
        true => Fine("installed".into()),
        false => {
            Limited("missing, so PAPI's native names are unknown; `apt install libpfm4`".into())
        }
    }
}

fn disk(session_dir: &Path) -> Finding {
    let shown = session_dir.display();
    // The directory may be yet to be made.
    let existing = session_dir.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    if !existing.is_dir() {
        return Broken(format!("{} is not a directory; give --session-dir", existing.display()));
    }
    match statvfs(existing).map(|disk| disk.blocks_available() * disk.fragment_size()) {
        Err(error) => Broken(format!("{shown}: {}", error.desc())),
        Ok(..MIB) => Broken(format!("no room for {shown}; free some, or give --session-dir")),
        Ok(free @ ..LOW_DISK) => Limited(format!("only {} MiB free for {shown}", free / MIB)),
        Ok(free) => Fine(format!("{} MiB free for {shown}", free / MIB)),
    }
}
