//! The lines that say what was counted, and where.

use indexmap::IndexSet;
use libstore::{Host, Sampling};

use crate::escape::printable;
use crate::model::{Event, Profile};
use crate::view::{Axis, Column};

const LISTED_CPUS: usize = 5;

/// The header, with a line for each of `columns` unless events tell them apart.
pub(crate) fn header(profile: &Profile, columns: &[Column], axis: Axis) -> Vec<String> {
    let cpus: IndexSet<String> = profile.hosts.iter().map(cpu).collect();
    let others = cpus.len().saturating_sub(LISTED_CPUS);
    let mut lines = Vec::from_iter(cpus.into_iter().take(LISTED_CPUS));
    lines.extend((others > 0).then(|| format!("CPU: {others} more of other types or speeds")));
    let events: Vec<&Event> = profile.sampled_events().map(|event| &profile[event]).collect();
    if is_timer_mode(profile) {
        lines.push("Profiling through timer interrupt".into());
    } else {
        lines.extend(events.into_iter().map(counted));
    }
    let number = |id: Option<u32>| id.map_or("all".into(), |id| id.to_string());
    lines.extend(columns.iter().filter_map(|column| match axis {
        Axis::Event => None,
        Axis::Cpu => Some(format!("Samples on CPU {}", number(column.cpu))),
        Axis::Process => {
            Some(format!("Processes with a thread group ID of {}", number(column.tgid)))
        }
        Axis::Thread => Some(format!("Processes with a thread ID of {}", number(column.tid))),
    }));
    lines.iter().map(|line| printable(line).into()).collect()
}

/// Whether the profile is what a machine without a PMU gives by default.
fn is_timer_mode(profile: &Profile) -> bool {
    let mut events = profile.sampled_events().map(|event| &profile[event].stored);
    let is_tick =
        events.next().is_some_and(|only| only.clock && matches!(only.sampling, Sampling::Rate(_)));
    is_tick && events.next().is_none() && profile.hosts.iter().all(|host| host.cpu_type == "timer")
}

fn cpu(host: &Host) -> String {
    match host.cpu_khz {
        0 => format!("CPU: {}", host.cpu_name),
        khz => {
            format!("CPU: {}, speed {} MHz (estimated)", host.cpu_name, (khz / 10) as f64 / 100.0)
        }
    }
}

fn counted(event: &Event) -> String {
    let stored = &event.stored;
    if stored.is_about_waits() {
        return format!("{}: {}", stored.name, stored.description);
    }
    let mask = match stored.mask_description.as_str() {
        "" if stored.unit_mask == 0 => "No unit mask",
        "" => "multiple flags",
        described => described,
    };
    let name = if event.name.starts_with(&stored.name) {
        stored.name.clone()
    } else {
        format!("{}/{}", stored.pmu, stored.name)
    };
    format!(
        "Counted {name} events ({}) with a unit mask of {:#04x} ({mask}) count {}",
        stored.description,
        stored.unit_mask,
        event.period()
    )
}
