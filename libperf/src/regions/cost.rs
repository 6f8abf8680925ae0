//! Measuring what the probes themselves cost, on an empty function of our own.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use libop::Event;
use nix::time::{ClockId, clock_gettime};

use super::ledger::Totals;
use super::probes::ThreadProbes;
use super::sites::{Site, open_mapped};
use crate::procfs;
use crate::sampling::Address;

const CALLS: u32 = 500;

/// The CPU time that probing adds to each call.
#[derive(Clone, Copy, Debug)]
pub struct ProbeCost {
    /// All of it.
    pub whole: Duration,
    /// The part between the readings at entry and exit, which the region is charged with.
    pub inside: Duration,
}

#[inline(never)]
extern "C" fn empty(seed: u32) -> u32 {
    // The constant keeps the linker from folding this into another function.
    black_box(seed ^ 0x6f70_726f)
}

/// Probes a function with these events. `None` if that cannot be done.
pub fn probe_cost(events: &[Event]) -> Option<ProbeCost> {
    let function: extern "C" fn(u32) -> u32 = black_box(empty);
    let (pid, address) = (std::process::id(), function as usize as u64);
    let mappings = procfs::process(pid).mappings;
    let code = mappings.iter().find(|mapping| mapping.range.contains(&Address(address)))?;
    let file = Arc::new(open_mapped(pid, code).ok()?);
    let site = Site { region: 0, file, offset: address - code.range.start.0 + code.offset };
    let mut probes = ThreadProbes::open(0, events, 1 << 20).ok()?;
    probes.arm(&[site]).ok()?;
    let cpu_time = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).ok().map(Duration::from);
    let start = cpu_time()?;
    (0..CALLS).for_each(|call| _ = black_box(function(call)));
    let whole = (cpu_time()? - start) / CALLS;
    let mut totals = Totals::new(1, events.len());
    probes.finish(&mut totals).ok()?;
    let inside = Duration::from_nanos(totals.regions[0].inclusive[0]) / CALLS;
    (totals.regions[0].calls == u64::from(CALLS))
        .then_some(ProbeCost { whole, inside: inside.min(whole) })
}
