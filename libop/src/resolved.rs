//! A validated event, in the terms that the kernel and the store need.

// The fixed values of `perf_event_attr.type`.
pub(crate) const HARDWARE: u32 = 0;
pub(crate) const SOFTWARE: u32 = 1;
pub(crate) const TRACEPOINT: u32 = 2;
pub(crate) const CACHE: u32 = 3;
pub(crate) const RAW: u32 = 4;

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sampling {
    /// Once in this many events.
    Period(u64),
    /// This many times a second on a busy CPU.
    Rate(u64),
}

/// One event as `perf_event_open` wants it on one PMU.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Encoding {
    /// The PMU's name in sysfs, such as `cpu`, `cpu_atom` or `software`.
    pub pmu: String,
    /// `perf_event_attr.type`.
    pub pmu_type: u32,
    /// `perf_event_attr.config`.
    pub config: u64,
    /// `perf_event_attr.config1`.
    pub config1: u64,
    /// `perf_event_attr.config2`.
    pub config2: u64,
    /// The CPUs to open it on; `None` is all of them.
    pub cpus: Option<Vec<u32>>,
    /// The `precise_ip` to ask for first.
    pub precise: u8,
    /// The general counter allocated to it, where it needs one.
    pub counter: Option<u32>,
}

impl Encoding {
    /// Whether this is `CPU_CLOCK` or `TASK_CLOCK`, which count nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.pmu_type == SOFTWARE && self.config <= 1
    }

    /// Whether it never happens in user mode: a tracepoint, a context switch or a migration.
    pub fn is_kernel_only(&self) -> bool {
        matches!((self.pmu_type, self.config), (TRACEPOINT, _) | (SOFTWARE, 3 | 4))
    }

    /// Whether it is a context switch or a migration, which user mode never sees.
    pub fn is_in_scheduler(&self) -> bool {
        self.pmu_type == SOFTWARE && self.is_kernel_only()
    }

    /// Whether the kernel counts it with no help from hardware.
    pub fn is_software(&self) -> bool {
        matches!(self.pmu_type, SOFTWARE | TRACEPOINT)
    }
}

/// An event specification that passed validation for sampling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResolvedEvent {
    /// The name that reports show.
    pub name: String,
    /// The specification with every field spelt out; it resolves to this event again.
    pub spec: String,
    /// What the event counts.
    pub description: String,
    /// The event's code in its table.
    pub code: u64,
    /// The effective unit mask.
    pub unit_mask: u64,
    /// What the unit mask selects.
    pub mask_description: String,
    /// How often to sample.
    pub sampling: Sampling,
    /// Whether kernel mode is counted.
    pub kernel: bool,
    /// Whether user mode is counted.
    pub user: bool,
    /// One encoding per PMU: several on a machine with more than one core type.
    pub encodings: Vec<Encoding>,
}
