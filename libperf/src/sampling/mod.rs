//! Sampling: counters on every CPU, their rings, and the records in them.
//!
//! Each CPU has one ring per event and one for changes (mappings, forks, execs), so a flood of
//! samples never costs a mapping. All times are `CLOCK_MONOTONIC` nanoseconds.

mod changes;
mod counters;
mod features;
mod plan;
mod reader;
mod record;
mod ring;
mod sampler;
mod stream;

pub use plan::{Plan, SamplingError, Stacks, Target};
pub use reader::Layout;
pub use record::{Address, Backing, Change, Mapping, Mode, Name, Sample, Task, UserStack};
pub(crate) use ring::redirect;
pub use sampler::{Sampler, Waker};
pub use stream::{Batch, Usage};

pub use record::mapped_path;

/// The time on the clock that records carry.
pub fn now() -> u64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
