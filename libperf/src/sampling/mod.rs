//! Sampling: counters on every CPU, their rings, and the records in them.
//!
//! Each CPU has one ring per event and one for changes (mappings, forks, execs), so a flood of
//! samples never costs a mapping. All times are `CLOCK_MONOTONIC` nanoseconds.

mod build_id_leak;
mod capture;
mod changes;
mod counters;
mod cpu_counter;
mod default_clock;
mod features;
mod periods;
mod plan;
mod privileged_exec;
mod rate;
mod reader;
mod record;
mod registers;
mod ring;
mod ring_sizes;
mod sampler;
mod stream;
mod task_counts;
mod usage;
pub mod waits;
mod wakeups;

pub use capture::{CaptureError, Capturing, Instructions, try_capturing};
pub use changes::decode_change;
pub use cpu_counter::CounterReading;
pub use default_clock::default_clock;
pub use periods::Periods;
pub use plan::{Plan, SamplingError, Stacks, Target};
pub use privileged_exec::{ExecWatch, PrivilegedExecs};
pub use reader::Layout;
pub use record::{
    Address, Attachments, Backing, Change, Mapping, Mode, Name, Sample, Task, UserStack,
};
pub(crate) use ring::{page_size, redirect};
pub use sampler::Sampler;
pub use stream::Batch;
pub use usage::{Throttling, Usage};
pub use wakeups::{News, Waker};

pub use record::mapped_path;

/// The time on the clock that records carry.
pub fn now() -> u64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
