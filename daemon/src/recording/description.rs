//! What a slice says of its machine and events, so that a report needs neither.

use std::fs;

use libop::{Encoding, Events, ResolvedEvent};
use libstore::{Event, Host, Sampling};

pub(crate) fn host(machine: &Events) -> Host {
    let system = nix::sys::utsname::uname().ok();
    let text =
        |field: Option<&std::ffi::OsStr>| field.unwrap_or_default().to_string_lossy().into_owned();
    Host {
        name: text(system.as_ref().map(|system| system.nodename())),
        kernel: text(system.as_ref().map(|system| system.release())),
        architecture: text(system.as_ref().map(|system| system.machine())),
        cpu_type: machine.cpu_type().into(),
        cpu_name: machine.cpu_name().into(),
        cpu_khz: cpu_khz().unwrap_or(0),
        cpus: 0,
    }
}

fn cpu_khz() -> Option<u64> {
    let highest = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
    highest.ok().and_then(|khz| khz.trim().parse().ok()).or_else(|| {
        let cpus = fs::read_to_string("/proc/cpuinfo").ok()?;
        let (_, megahertz) =
            cpus.lines().find(|line| line.starts_with("cpu MHz"))?.split_once(':')?;
        Some((megahertz.trim().parse::<f64>().ok()? * 1000.0).round() as u64)
    })
}

pub(super) fn event((event, encoding): (&ResolvedEvent, &Encoding)) -> Event {
    Event {
        name: event.name.clone(),
        description: event.description.clone(),
        code: event.code,
        unit_mask: event.unit_mask,
        mask_description: event.mask_description.clone(),
        sampling: match event.sampling {
            libop::Sampling::Period(period) => Sampling::Period(period),
            libop::Sampling::Rate(rate) => Sampling::Rate(rate),
        },
        kernel: event.kernel,
        user: event.user,
        pmu: encoding.pmu.clone(),
        config: encoding.config,
        clock: encoding.is_clock(),
    }
}
