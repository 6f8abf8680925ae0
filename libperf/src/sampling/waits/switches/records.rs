//! The kernel's records of a task's switches, forks and exits.

use perf_event::events::Software;
use perf_event::{Builder, SampleFlag};
use perf_event_open_sys::bindings as kernel;

use super::ledger::Ledger;
use crate::sampling::changes::relatives;
use crate::sampling::counters::Counters;
use crate::sampling::reader::{Fields, Raw, Splitter};
use crate::sampling::{Sampler, SamplingError, Target, Task, now};

/// Room for 30 ms of a CPU that does nothing but switch.
const RING: usize = 512 << 10;
const SMALLEST_RING: usize = 16 << 10;

enum Switch {
    Out { task: Task, is_preempted: bool },
    In(Task),
    Renamed(Task),
    Exec(Task),
    Exit(Task),
    Lost(u64),
}

pub(super) struct SwitchRings {
    rings: Vec<Counters>,
    /// Those from after the last horizon. Another CPU may yet tell of earlier ones.
    held_back: Vec<(u64, Switch)>,
}

impl SwitchRings {
    pub(super) fn open(sampler: &Sampler) -> Result<Self, SamplingError> {
        let open = |cpu: u32, size: usize| {
            let mut builder = Builder::new(Software::DUMMY);
            builder.context_switch(true).task(true).comm(true).sample_id_all(true);
            builder.sample(SampleFlag::TID | SampleFlag::TIME);
            builder.enabled(!matches!(sampler.target(), Target::Command(_)));
            sampler.opener.share_ring(sampler.opener.attach(&mut builder, cpu)?, size)
        };
        let mut size = RING;
        loop {
            match sampler.cpus.keys().map(|&cpu| open(cpu, size)).collect() {
                Err(SamplingError::LockedMemory { .. }) if size > SMALLEST_RING => size /= 2,
                rings => return Ok(Self { rings: rings?, held_back: Vec::new() }),
            }
        }
    }

    /// Tells `ledger` what has happened, in the order of time. Gives how many records were lost.
    pub(super) fn replay(&mut self, ledger: &mut Ledger) -> u64 {
        let horizon = now();
        for Counters { ring, .. } in &mut self.rings {
            let parts = ring.unread();
            let (length, mut records) = (parts[0].len() + parts[1].len(), Splitter::new(parts));
            while let Some(raw) = records.peek() {
                let body = raw.body.len();
                self.held_back.extend(decode(&raw));
                records.advance(body);
            }
            ring.release(length);
        }
        self.held_back.sort_by_key(|(time, _)| *time);
        let due = self.held_back.partition_point(|(time, _)| *time < horizon);
        let mut lost = 0;
        for (time, switch) in self.held_back.drain(..due) {
            match switch {
                Switch::Out { task, is_preempted } => ledger.leave(task, time, is_preempted),
                Switch::In(task) => ledger.resume(task, time),
                Switch::Renamed(task) => ledger.settle(task, time),
                Switch::Exec(task) => ledger.exec(task, time),
                Switch::Exit(task) => ledger.exit(task, time),
                Switch::Lost(records) => lost += records,
            }
        }
        lost
    }
}

fn decode(raw: &Raw<'_>) -> Option<(u64, Switch)> {
    let (body, trailer) = raw.body.split_last_chunk::<16>()?;
    let (mut body, mut trailer) = (Fields(body), Fields(trailer));
    let (task, time) = (trailer.task()?, trailer.u64()?);
    let switch = match raw.kind {
        kernel::PERF_RECORD_SWITCH if raw.misc & kernel::PERF_RECORD_MISC_SWITCH_OUT == 0 => {
            Switch::In(task)
        }
        kernel::PERF_RECORD_SWITCH => {
            let is_preempted = raw.misc & kernel::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0;
            Switch::Out { task, is_preempted }
        }
        kernel::PERF_RECORD_FORK => Switch::Out { task: relatives(body)?.0, is_preempted: true },
        kernel::PERF_RECORD_COMM if raw.misc & kernel::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            Switch::Exec(body.task()?)
        }
        kernel::PERF_RECORD_COMM => Switch::Renamed(body.task()?),
        kernel::PERF_RECORD_EXIT => Switch::Exit(relatives(body)?.0),
        kernel::PERF_RECORD_LOST => Switch::Lost(body.u64().and_then(|_id| body.u64())?),
        _ => return None,
    };
    Some((time, switch))
}
