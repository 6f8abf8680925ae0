//! What the recorder knew to be wrong with a slice, beyond the samples that it could count as lost.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Something that a reader of the profile must be told. Events go by their names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Caveat {
    /// The kernel held an event's interrupts back on one CPU.
    Throttled {
        /// The event.
        event: String,
        /// The CPU.
        cpu: u32,
        /// For how many nanoseconds.
        throttled: u64,
        /// Out of how many that the event ran there.
        running: u64,
    },
    /// A hardware event had a counter, which never moved.
    StayedAtZero {
        /// The event.
        event: String,
    },
    /// The kernel cut call chains before the depth that was asked for.
    ChainsCut {
        /// The value of `kernel.perf_event_max_stack`.
        limit: u64,
        /// How many.
        stacks: u64,
    },
    /// The kernel took the counters from a process that gained privileges at its exec.
    PrivilegedExec {
        /// The program's command name.
        command: String,
        /// How often.
        times: u64,
    },
    /// The process that was attached to had descendants, which were not.
    DescendantsLeftOut {
        /// How many.
        processes: u64,
    },
    /// It had descendants that its profiler had no right to attach to.
    DescendantsDenied {
        /// How many.
        processes: u64,
    },
    /// So many tasks ended, each with an unfinished period, that shares may be off.
    PeriodsLostAtExit {
        /// How many tasks.
        tasks: u64,
        /// The samples that were taken meanwhile.
        samples: u64,
        /// Whether the kernel let them take their parents' unfinished periods too.
        parents_too: bool,
    },
    /// A recording's samples stand for notably fewer or more events than its counters saw.
    CountDiffers {
        /// The event.
        event: String,
        /// How many were counted.
        counted: u64,
        /// How many the samples stand for.
        sampled: u64,
    },
    /// Counters with a BPF program saw more events than their samples and losses stand for.
    HiddenByBpf {
        /// The event.
        event: String,
        /// About how many samples are missing.
        samples: u64,
    },
    /// One sample at a rate stands for a large part of a recording's events.
    HeavySample {
        /// The event.
        event: String,
        /// That part.
        percent: u8,
    },
    /// A damaged shared table was rewritten, without what it had lost.
    DetailsLost {
        /// How many samples have lost their callers.
        stacks: u64,
        /// How many have lost their process.
        processes: u64,
    },
    /// The store was damaged, and this one took its place.
    StoreSetAside {
        /// The session that the damaged one became.
        session: String,
    },
    /// Waits were asked for, and could not be recorded.
    WaitsMissing {
        /// Why not.
        cause: String,
    },
    /// Waits were recorded without BPF.
    WaitsFromSwitches {
        /// Why.
        cause: String,
    },
    /// Waits found their rings full.
    WaitsLost {
        /// What they weighed.
        nanoseconds: u64,
    },
    /// Records of switches found their rings full.
    SwitchesLost {
        /// How many.
        records: u64,
    },
    /// The daemon sampled less often to keep to its CPU budget. Those samples have longer periods
    /// than their event says.
    RateLowered {
        /// The most that the rate was divided by.
        divisor: u32,
        /// For how long it was lowered.
        nanoseconds: u64,
    },
    /// The samples were taken by another profiler, so our remedies for recording do not apply.
    Imported {
        /// The kind of file that they were in, such as `perf.data`.
        from: String,
    },
    /// The imported file lacked something, or was not whole.
    ImportFault {
        /// What, in a sentence.
        fault: String,
    },
}

impl Caveat {
    /// Those for so many descendants that were left out, and that could not have been included.
    pub fn of_descendants(left_out: u64, denied: u64) -> impl Iterator<Item = Self> {
        let left_out = (left_out > 0).then_some(Self::DescendantsLeftOut { processes: left_out });
        left_out
            .into_iter()
            .chain((denied > 0).then_some(Self::DescendantsDenied { processes: denied }))
    }

    /// The event that it is about, if it is about one.
    pub fn event(&self) -> Option<&str> {
        match self {
            Self::Throttled { event, .. }
            | Self::StayedAtZero { event }
            | Self::CountDiffers { event, .. }
            | Self::HiddenByBpf { event, .. }
            | Self::HeavySample { event, .. } => Some(event),
            _ => None,
        }
    }

    /// Whether only a report of waits must tell of it.
    pub fn is_about_waits(&self) -> bool {
        match self {
            Self::WaitsMissing { .. }
            | Self::WaitsFromSwitches { .. }
            | Self::WaitsLost { .. }
            | Self::SwitchesLost { .. } => true,
            _ => self.event() == Some(crate::Event::ON_CPU),
        }
    }

    /// Adds the figures of `other`, if that is about the same thing.
    fn absorb(&mut self, other: &Self) -> bool {
        let add = |sum: &mut u64, more: &u64| *sum = sum.saturating_add(*more);
        match (self, other) {
            (
                Self::Throttled { event, cpu, throttled, running },
                Self::Throttled { event: name, cpu: number, throttled: held, running: ran },
            ) if (&*event, &*cpu) == (name, number) => {
                add(throttled, held);
                add(running, ran);
            }
            (Self::ChainsCut { limit, stacks }, Self::ChainsCut { limit: same, stacks: more })
                if limit == same =>
            {
                add(stacks, more);
            }
            (
                Self::PrivilegedExec { command, times },
                Self::PrivilegedExec { command: name, times: more },
            ) if command == name => add(times, more),
            (
                Self::PeriodsLostAtExit { tasks, samples, parents_too },
                Self::PeriodsLostAtExit { tasks: more, samples: taken, parents_too: same },
            ) if parents_too == same => {
                add(tasks, more);
                add(samples, taken);
            }
            (
                Self::DetailsLost { stacks, processes },
                Self::DetailsLost { stacks: more_stacks, processes: more_processes },
            ) => {
                add(stacks, more_stacks);
                add(processes, more_processes);
            }
            (
                Self::HiddenByBpf { event, samples },
                Self::HiddenByBpf { event: name, samples: more },
            ) if event == name => add(samples, more),
            (Self::WaitsLost { nanoseconds: sum }, Self::WaitsLost { nanoseconds: more })
            | (Self::SwitchesLost { records: sum }, Self::SwitchesLost { records: more }) => {
                add(sum, more);
            }
            (
                Self::RateLowered { divisor, nanoseconds },
                Self::RateLowered { divisor: its_divisor, nanoseconds: more },
            ) => {
                *divisor = (*divisor).max(*its_divisor);
                add(nanoseconds, more);
            }
            // Of several recordings, the worst is told.
            (
                Self::CountDiffers { event, counted, sampled },
                Self::CountDiffers { event: name, counted: its_count, sampled: its_sample },
            ) if event == name => {
                if its_count.abs_diff(*its_sample) > counted.abs_diff(*sampled) {
                    (*counted, *sampled) = (*its_count, *its_sample);
                }
            }
            (
                Self::HeavySample { event, percent },
                Self::HeavySample { event: name, percent: its_percent },
            ) if event == name => *percent = (*percent).max(*its_percent),
            // The others are states, which each slice repeats.
            (this, other) => return this == other,
        }
        true
    }
}

/// A sentence for the user, with the remedy.
impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = |nanoseconds: &u64| *nanoseconds as f64 / 1e9;
        match self {
            Self::Throttled { event, cpu, throttled, running } => write!(
                f,
                "the kernel throttled {event} on CPU {cpu} for {:.1} of {:.1} s",
                seconds(throttled),
                seconds(running)
            ),
            Self::StayedAtZero { event } => write!(
                f,
                "{event} had a counter, which stayed at zero: the event never occurred, or this \
                 PMU accepts it and does not count it, as many in clouds do; `opcontrol \
                 --self-test` shows what it counts"
            ),
            Self::ChainsCut { limit, stacks } => write!(
                f,
                "the kernel cut {stacks} stacks at {limit} frames; raise \
                 kernel.perf_event_max_stack while no profiler runs (--unwind=dwarf needs it only \
                 for the kernel's own frames)"
            ),
            Self::PrivilegedExec { command, times } => write!(
                f,
                "{command:?} is missing ({times} {}), with all that it started: the kernel stops \
                 following a process that runs a setuid, setgid or unreadable program; \
                 --system-wide, as root and with no command, sees it",
                if *times == 1 { "run" } else { "runs" }
            ),
            Self::DescendantsLeftOut { processes } => {
                write!(f, "{} left out; --children includes them", earlier(*processes))
            }
            Self::DescendantsDenied { processes } => write!(
                f,
                "{} left out for want of permission; --children includes them for root",
                earlier(*processes)
            ),
            Self::PeriodsLostAtExit { tasks, samples, parents_too } => write!(
                f,
                "{tasks} threads and processes ended while {samples} samples were taken, each with \
                 an unfinished period that no sample stands for, so short ones have too few \
                 samples{}; a short fixed period loses less, and --system-wide, as root and with \
                 no command, none",
                if *parents_too {
                    ". Before Linux 6.12, as here, so have their parents, and at a rate a software \
                     event may give the short ones far too many"
                } else {
                    ""
                }
            ),
            Self::CountDiffers { event, counted, sampled } => write!(
                f,
                "one run's samples of {event} stand for {:.0}% of the {counted} that it counted, so \
                 shares may be off: no sample tells truly of the last period of each thread and \
                 process; a short fixed period loses less, and for a program that uses BPF, \
                 --runtimes=none",
                100.0 * *sampled as f64 / (*counted).max(1) as f64
            ),
            Self::HiddenByBpf { event, samples } => write!(
                f,
                "about {samples} samples of {event} are missing: while Python and JavaScript frames \
                 are recorded, the kernel drops those that fall in a tracing BPF program or in the \
                 change of a BPF map; --runtimes=jvm or none keeps them"
            ),
            Self::HeavySample { event, percent } => write!(
                f,
                "a single sample stands for {percent}% of one run's {event}, so shares may be off \
                 by as much: the kernel was slow to adapt the period to the rate; give a fixed \
                 period"
            ),
            Self::DetailsLost { stacks, processes } => write!(
                f,
                "damage to the store has cost {stacks} samples their stacks, and {processes} their \
                 process"
            ),
            Self::StoreSetAside { session } => write!(
                f,
                "the store was damaged, and a new one began; what can be read of the earlier \
                 samples is in session:{session}"
            ),
            Self::WaitsMissing { cause } => write!(
                f,
                "waits are not recorded: {cause}; those of the whole system need root and Linux \
                 5.15 or later with BTF, and `operf --waits COMMAND` needs neither"
            ),
            Self::WaitsFromSwitches { cause } => write!(
                f,
                "waits come from switch records, since {cause}. Those cost about 0.7 µs at every \
                 switch, and a look at the sleepers every 4 ms. The stacks have no kernel or \
                 Python frames and may be cut short, the run queue has none, and the time from a \
                 wake-up to the CPU counts as blocked"
            ),
            Self::WaitsLost { nanoseconds } => write!(
                f,
                "{:.3} s of waits are missing: they found their rings full",
                seconds(nanoseconds)
            ),
            Self::SwitchesLost { records } => write!(
                f,
                "{records} records of switches found their ring full, so some waits are missing \
                 or too long; as root, BPF needs no such records"
            ),
            Self::RateLowered { divisor, nanoseconds } => write!(
                f,
                "to keep to its CPU budget, the daemon sampled less often for {:.1} s, at as little \
                 as 1/{divisor} of its rate. Those samples weigh as much more, so their counts are \
                 estimates; `opcontrol --cpu-budget=none` keeps the rate",
                seconds(nanoseconds)
            ),
            Self::Imported { from } => write!(f, "the samples are from a {from} file"),
            Self::ImportFault { fault } => f.write_str(fault),
        }
    }
}

fn earlier(processes: u64) -> String {
    match processes {
        1 => "1 process that the profiled one had started earlier is".into(),
        _ => format!("{processes} processes that the profiled one had started earlier are"),
    }
}

/// Caveats with their figures summed, so that each stands once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caveats(Vec<Caveat>);

impl Caveats {
    /// Enough for several events on each CPU of a large machine. Later ones are dropped.
    const LIMIT: usize = 4096;

    /// Adds one.
    pub fn add(&mut self, caveat: Caveat) {
        if !self.0.iter_mut().any(|known| known.absorb(&caveat)) && self.0.len() < Self::LIMIT {
            self.0.push(caveat);
        }
    }

    /// Keeps those that are `wanted`.
    pub fn retain(&mut self, wanted: impl FnMut(&Caveat) -> bool) {
        self.0.retain(wanted);
    }

    /// All of them, in the order that they first came.
    pub fn iter(&self) -> impl Iterator<Item = &Caveat> {
        self.0.iter()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As JSON.
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&self.0).unwrap_or_default()
    }

    /// Reads that. Kinds that a later release added are passed over.
    pub fn decode(json: &[u8]) -> Option<Self> {
        let list: Vec<serde_json::Value> = serde_json::from_slice(json).ok()?;
        Some(list.into_iter().filter_map(|caveat| serde_json::from_value(caveat).ok()).collect())
    }
}

impl Extend<Caveat> for Caveats {
    fn extend<T: IntoIterator<Item = Caveat>>(&mut self, caveats: T) {
        caveats.into_iter().for_each(|caveat| self.add(caveat));
    }
}

impl FromIterator<Caveat> for Caveats {
    fn from_iter<T: IntoIterator<Item = Caveat>>(caveats: T) -> Self {
        let mut all = Self::default();
        all.extend(caveats);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_summed_and_states_are_not() {
        let exec = |command: &str, times| Caveat::PrivilegedExec { command: command.into(), times };
        let left_out = Caveat::DescendantsLeftOut { processes: 4 };
        let caveats =
            [exec("su", 1), left_out.clone(), exec("at", 1), exec("su", 2), left_out.clone()];
        assert_eq!(Caveats::from_iter(caveats).0, [exec("su", 3), left_out, exec("at", 1)]);
    }

    #[test]
    fn an_unknown_kind_costs_no_other() {
        let json = br#"[{"kind":"new"},{"kind":"stayed_at_zero","event":"E"}]"#;
        assert_eq!(Caveats::decode(json).unwrap().0, [Caveat::StayedAtZero { event: "E".into() }]);
    }
}
