//! `ophelp --cpu`: the core types, counters, caches and PMUs.

use std::io::{self, Write};

use libop::{Core, Cpuid, Events, Perfmon};
use serde_json::json;

fn perfmon(core: &Core) -> Option<Perfmon> {
    core.cpuid.as_ref().and_then(Cpuid::perfmon)
}

pub(super) fn show(events: &Events, json: bool, out: &mut dyn Write) -> io::Result<()> {
    let pmus: Vec<_> = events.pmus().iter().map(|pmu| pmu.name.as_str()).collect();
    if json {
        let cores = events.cores().iter().map(|core| {
            json!({
                "pmu": core.pmu,
                "cpu_type": core.cpu_type,
                "model": core.model,
                "fallback": core.is_fallback(),
                "cpus": core.cpus,
                "general_counters": core.counters.count_ones(),
                "perfmon_version": perfmon(core).map(|perfmon| perfmon.version),
                "fixed_counters": perfmon(core).map(|perfmon| perfmon.fixed_counters),
            })
        });
        let machine = json!({
            "name": events.cpu_name(),
            "cpu_type": events.cpu_type(),
            "cores": cores.collect::<Vec<_>>(),
            "caches": events.caches(),
            "pmus": pmus,
        });
        return super::write_json(&machine, out);
    }
    writeln!(out, "CPU type: {} ({})", events.cpu_name(), events.cpu_type())?;
    writeln!(out, "{}", super::listing::guidance(events))?;
    for core in events.cores() {
        let counters = core.counters.count_ones();
        write!(out, "Core PMU {}: model {}, {counters} general counters", core.pmu, core.model)?;
        if let Some(Perfmon { version, fixed_counters, .. }) = perfmon(core) {
            write!(out, ", {fixed_counters} fixed, perfmon version {version}")?;
        }
        if let Some(cpus) = &core.cpus {
            write!(out, ", on CPUs {cpus:?}")?;
        }
        writeln!(out)?;
    }
    for cache in events.caches() {
        writeln!(out, "Level {} {} cache: {}", cache.level, cache.kind.to_lowercase(), cache.size)?;
    }
    if !pmus.is_empty() {
        writeln!(out, "Kernel PMUs: {}", pmus.join(", "))?;
    }
    Ok(())
}
