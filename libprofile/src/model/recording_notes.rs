//! What went wrong while the samples were taken: losses, idle counters, throttling and blind spots.

use std::collections::BTreeMap;

use libstore::{Cause, Caveat, SECOND, Sampling, Stack};

use super::{Completeness, Event, Note, Profile, percent, share};

/// A clock in a VM misses a tick now and then, which changes no share.
const NOTABLE_THROTTLING: f64 = 0.1;
/// A CPU that so many ticks in a row found idle was hardly used.
const TELLING_TICKS: u64 = 20;

/// A sentence for each thing that went wrong.
pub(super) fn recording_notes(profile: &Profile, figures: &Completeness) -> Vec<Note> {
    let mut notes = losses(profile, figures);
    notes.extend(profile.events.iter().flat_map(|event| counting(event, profile, figures)));
    let of_no_event = profile.caveats.iter().filter(|caveat| match caveat {
        Caveat::ChainsCut { .. } => figures.truncated.is_some_and(|stacks| stacks > 0),
        Caveat::Imported { .. } => false,
        _ => caveat.event().is_none(),
    });
    notes.extend(of_no_event.map(|caveat| match caveat {
        Caveat::ChainsCut { limit, stacks } if imported_from(profile).is_some() => Note::doubt(format!(
            "the kernel cut {stacks} stacks at {limit} frames; `perf record --call-graph dwarf` has \
             no such limit"
        )),
        // Its time is that of whole slices, of which the selection may hold a part.
        &Caveat::RateLowered { divisor, nanoseconds } => {
            let nanoseconds = nanoseconds.min(profile.coverage.recorded as u64);
            Note::doubt(Caveat::RateLowered { divisor, nanoseconds }.to_string())
        }
        _ => Note::doubt(caveat.to_string()),
    }));
    notes
}

/// The kind of file that the samples were in, if another profiler took them.
pub(super) fn imported_from(profile: &Profile) -> Option<&str> {
    profile.caveats.iter().find_map(|caveat| match caveat {
        Caveat::Imported { from } => Some(&**from),
        _ => None,
    })
}

impl Profile {
    /// The most that the CPU budget divided a rate by.
    pub(super) fn rate_divisor(&self) -> Option<u32> {
        self.caveats.iter().find_map(|caveat| match caveat {
            Caveat::RateLowered { divisor, .. } => Some(*divisor),
            _ => None,
        })
    }

    /// That in a few words.
    pub(crate) fn rate_shortfall(&self) -> Option<String> {
        self.rate_divisor().map(|divisor| format!("rate lowered to as little as 1/{divisor}"))
    }
}

/// Where the stacks that were too deep were cut.
pub(super) fn depth_limit(profile: &Profile) -> &'static str {
    let by_kernel = profile.caveats.iter().map(|caveat| match caveat {
        Caveat::ChainsCut { stacks, .. } => *stacks,
        _ => 0,
    });
    let too_deep = profile.samples.iter().filter(|(sample, _)| sample.stack == Stack::TooDeep);
    let too_deep = too_deep.map(|(_, weight)| weight.raw.count).fold(0, u64::saturating_add);
    match by_kernel.fold(0, u64::saturating_add) {
        0 if imported_from(profile).is_some() => "at the import's limit of 1,024 callers",
        0 => "at the --callgraph depth",
        stacks if stacks >= too_deep => "at the kernel's limit on call chains",
        _ => "at the kernel's limit on call chains or at the --callgraph depth",
    }
}

/// Why a profile that nothing was selected from, and that lost nothing, is empty.
pub(super) fn why_nothing_was_taken(profile: &Profile) -> &'static str {
    if profile.losses.iter().any(|loss| loss.cause == Cause::Filtered) {
        "the image filter left them all out"
    } else if profile.events.iter().any(|event| sees_all_work(event, profile)) {
        "the machine was idle"
    } else if profile.caveats.iter().any(|caveat| !matches!(caveat, Caveat::Throttled { .. })) {
        "the notes above say what was missed"
    } else if profile.events.iter().all(|event| event.stored.clock) {
        "what was profiled ran too briefly for this period"
    } else {
        "no task or CPU had as many events as one sample stands for"
    }
}

/// Whether it is a clock that ran on every CPU all the time, in both modes, and often enough to
/// have met any work. A clock that follows a task runs only while the task does.
fn sees_all_work(event: &Event, profile: &Profile) -> bool {
    let cpus = profile.hosts.iter().map(|host| host.cpus).max().unwrap_or(0);
    let whole = (profile.coverage.recorded as u64).saturating_mul(cpus.into());
    let libstore::Event { clock, kernel, user, .. } = event.stored;
    let period = match event.stored.sampling {
        Sampling::Period(period) => period,
        Sampling::Rate(rate) => SECOND as u64 / rate.max(1),
        Sampling::ReadWith(_) => u64::MAX,
    };
    let ticks = profile.coverage.recorded as u64 / period.max(1);
    clock
        && kernel
        && user
        && ticks >= TELLING_TICKS
        && percent(event.account.running, whole) > 90.0
}

fn losses(profile: &Profile, figures: &Completeness) -> Vec<Note> {
    let mut by_cause: BTreeMap<Cause, u64> = BTreeMap::new();
    for loss in &profile.losses {
        let sum = by_cause.entry(loss.cause).or_default();
        *sum = sum.saturating_add(loss.samples);
    }
    let note = |(cause, samples): (Cause, u64)| {
        let remedy = match cause {
            Cause::Filtered => {
                return Note::remark(format!("the image filter left out {samples} samples"));
            }
            Cause::RingOverflow if imported_from(profile).is_some() => {
                "; sample less often, or give `perf record` larger rings with -m"
            }
            Cause::RingOverflow => {
                "; sample less often, raise --cpu-buffer-size, or with stacks lower --stack-size"
            }
            Cause::DiskFull => "; free some space, or change --max-size",
            Cause::WriteFailed => "; see oprofiled.log",
            _ => "",
        };
        let text =
            format!("lost {samples} samples ({}): {cause}{remedy}", share(samples, figures.taken));
        Note::skewed(percent(samples, figures.taken), text)
    };
    by_cause.into_iter().map(note).collect()
}

fn counting(event: &Event, profile: &Profile, figures: &Completeness) -> Vec<Note> {
    let (name, account) = (&event.name, event.account);
    if event.never_ran() {
        let text = format!(
            "{name} was never counted: it never got a counter, as when the NMI watchdog or \
             another profiler holds it"
        );
        return vec![Note::grave(text)];
    }
    let mut notes = Vec::new();
    if event.total.raw.count == 0 {
        let stayed_at_zero = Caveat::StayedAtZero { event: event.stored.name.clone() };
        if profile.caveats.iter().any(|caveat| *caveat == stayed_at_zero) {
            notes.push(Note::grave(stayed_at_zero.to_string()));
        } else if figures.samples > 0 || profile.coverage.samples == 0 {
            let text = format!("{name} was counted, but has no samples in this selection");
            notes.push(Note::remark(text));
        }
    }
    let without_counter = percent(account.enabled.saturating_sub(account.running), account.enabled);
    if without_counter >= 1.0 {
        let text = format!(
            "{name} was multiplexed: it had a counter for {} of the time, and its samples are not scaled",
            share(account.running, account.enabled)
        );
        notes.push(Note::skewed(without_counter, text));
    }
    notes.extend(throttling(event, profile));
    let about_periods = profile.caveats.iter().filter(|caveat| {
        matches!(
            caveat,
            Caveat::CountDiffers { .. } | Caveat::HeavySample { .. } | Caveat::HiddenByBpf { .. }
        ) && caveat.event() == Some(&event.stored.name)
    });
    notes.extend(about_periods.map(|caveat| match caveat {
        Caveat::HeavySample { percent, .. } if profile.rate_divisor().is_some() => {
            Note::doubt(format!(
                "a single sample stands for {percent}% of one run's {name}, so shares may be off by \
                 as much; the CPU budget lowered rates in that run"
            ))
        }
        _ => Note::doubt(caveat.to_string()),
    }));
    if account.uncounted > 0 {
        let seconds = account.uncounted as f64 / SECOND as f64;
        let text = format!(
            "{name} has a gap of {seconds:.1} CPU-seconds in which it was not counted, as when a \
             CPU is offline"
        );
        let whole = account.enabled.saturating_add(account.uncounted);
        notes.push(Note::skewed(percent(account.uncounted, whole), text));
    }
    notes
}

/// A CPU's throttled nanoseconds, out of those of the slices in which it was throttled.
struct ThrottledCpu {
    number: u32,
    throttled: u64,
    running: u64,
}

fn worst_cpu(event: &Event, profile: &Profile) -> Option<ThrottledCpu> {
    let cpus = profile.caveats.iter().filter_map(|caveat| match *caveat {
        Caveat::Throttled { event: ref name, cpu, throttled, running }
            if *name == event.stored.name =>
        {
            Some(ThrottledCpu { number: cpu, throttled, running })
        }
        _ => None,
    });
    cpus.max_by_key(|cpu| cpu.throttled)
}

/// Throttling follows the busy threads, so on a large machine the mean over all CPUs hides it.
fn throttling(event: &Event, profile: &Profile) -> Option<Note> {
    let account = event.account;
    let worst = worst_cpu(event, profile).filter(|_| account.throttled > 0);
    if worst.is_none() && percent(account.throttled, account.enabled) <= NOTABLE_THROTTLING {
        return None;
    }
    let mut extent = format!("for {} of the time", share(account.throttled, account.enabled));
    let mut held_back = percent(account.throttled, account.enabled);
    if let Some(ThrottledCpu { number, throttled, running }) = worst {
        extent += &format!(
            " of all CPUs, and on the worst, CPU {number}, for {} of {:.1} s",
            share(throttled, running),
            running as f64 / SECOND as f64
        );
        held_back = percent(throttled, running);
    }
    let rate = match event.stored.sampling {
        Sampling::Rate(rate) => Some(rate),
        Sampling::Period(period) if event.stored.clock => (SECOND as u64).checked_div(period),
        _ => None,
    };
    let kept = 1.0 - held_back.min(100.0) / 100.0;
    let achieved = rate.map_or(String::new(), |rate| {
        format!(", leaving about {:.0} of {rate} samples a second", rate as f64 * kept)
    });
    let text = format!(
        "the kernel throttled {} {extent}{achieved}; sample less often, or raise \
         kernel.perf_event_max_sample_rate{}",
        event.name,
        if event.stored.clock { " (ticks that a busy VM missed count too)" } else { "" }
    );
    Some(Note::skewed(held_back, text))
}
