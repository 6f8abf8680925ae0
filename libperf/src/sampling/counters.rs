//! Opening the counters that share one ring: one event, or the changes, on one CPU.

use std::io;

use libop::{Encoding, ResolvedEvent, Sampling};
use nix::errno::Errno;
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, ReadFormat, SampleFlag};

use super::features::Features;
use super::plan::{Plan, SamplingError, Stacks, Target};
use super::reader::{Layout, USER_REGISTERS};
use super::ring::{self, Ring, page_size};
use crate::{OpenError, open};

/// A counter for each attached task, or a single one for the system, and their ring.
pub(super) struct Counters {
    pub(super) members: Vec<Counter>,
    pub(super) ring: Ring,
}

/// Opens a plan's counters, and remembers what it had to give up to do so.
pub(super) struct Opener {
    pub(super) plan: Plan,
    pub(super) features: Features,
    /// The threads to attach to; empty for the whole system.
    pub(super) threads: Vec<u32>,
    /// How many times the rings were halved to fit the limit on locked memory.
    pub(super) halvings: u32,
    pub(super) notes: Vec<String>,
}

impl Opener {
    /// The ring of changes, which wakes its reader at once: a program may not live long.
    pub(super) fn changes(&self, cpu: u32) -> Result<Counters, SamplingError> {
        let mut builder = Builder::new(Software::DUMMY);
        builder.mmap(true).mmap2(true).build_id(self.features.build_ids);
        builder
            .comm(true)
            .comm_exec(true)
            .task(true)
            .ksymbol(self.plan.events.iter().any(|event| event.kernel))
            .cgroup(self.features.cgroups);
        builder.sample(SampleFlag::TID | SampleFlag::TIME).sample_id_all(true);
        builder.wakeup_watermark(1).enabled(!matches!(self.plan.target, Target::Command(_)));
        let members = self.attach(&mut builder, cpu).map_err(|error| {
            let software = Encoding { pmu: "software".into(), pmu_type: 1, ..Encoding::default() };
            OpenError::new(&self.plan.events[0].name, &software, error)
        })?;
        self.share_ring(members, self.halved(super::plan::CHANGE_RING, self.smallest_change_ring()))
    }

    pub(super) fn samples(
        &mut self,
        (event, encoding): (&ResolvedEvent, &Encoding),
        stacks: Stacks,
        cpu: u32,
    ) -> Result<(Counters, Layout), SamplingError> {
        let mut builder = open::builder(encoding, event.kernel, event.user);
        let layout = self.describe_samples(&mut builder, event.sampling, stacks);
        let size = self.halved(self.plan.ring_size(event, encoding), self.plan.smallest_ring());
        // A ring of the size that its rate calls for has time to spare, and wakes its reader less.
        let is_ample = size < super::plan::LARGEST_RING
            && self.plan.ring_samples.is_none()
            && self.halvings == 0;
        builder
            .wakeup_watermark(if is_ample { size / 2 } else { size / 4 })
            .exclude_callchain_kernel(!event.kernel)
            .enabled(false);

        let members = self.attach(&mut builder, cpu);
        let members = members.map_err(|error| OpenError::new(&event.name, encoding, error))?;
        let precise = builder.attrs().precise_ip() as u8;
        if precise < encoding.precise {
            let (name, wanted) = (&event.name, encoding.precise);
            self.note(format!(
                "{name} asks for precise level {wanted} and this PMU gives {precise}, so samples \
                 may land a few instructions late"
            ));
        }
        Ok((self.share_ring(members, size)?, layout))
    }

    fn describe_samples(
        &self,
        builder: &mut Builder<'_>,
        sampling: Sampling,
        stacks: Stacks,
    ) -> Layout {
        let mut layout = Layout {
            fixed_period: None,
            chain: stacks != Stacks::None,
            user_stack: matches!(stacks, Stacks::Copied(_)),
            cgroup: self.features.cgroups,
        };
        match sampling {
            Sampling::Rate(rate) => builder.sample_frequency(rate),
            Sampling::Period(period) => builder.sample_period(*layout.fixed_period.insert(period)),
        };
        if layout.chain {
            builder.sample_max_stack(self.longest_chain());
        }
        if let Stacks::Copied(bytes) = stacks {
            builder.exclude_callchain_user(true);
            builder.sample_regs_user(USER_REGISTERS).sample_stack_user(bytes);
        }
        builder.attrs_mut().sample_type = layout.sample_type();
        let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        builder.read_format(if self.features.lost_counts {
            times | ReadFormat::LOST
        } else {
            times
        });
        layout
    }

    /// The leaf, the callers, and one more to show that there are more.
    pub(super) fn longest_chain(&self) -> u16 {
        let cap = open::kernel_setting("perf_event_max_stack").unwrap_or(127);
        self.plan.depth.saturating_add(2).min(cap.try_into().unwrap_or(u16::MAX))
    }

    /// The locked memory that the smallest rings take, if that is what was being tried.
    pub(super) fn least_memory(&self, cpus: &[u32]) -> Option<usize> {
        let (samples, changes) = (self.plan.smallest_ring(), self.smallest_change_ring());
        let sizes = self.plan.channels().map(|(event, pmu)| self.plan.ring_size(event, pmu));
        let can_shrink = sizes.into_iter().any(|size| size >> self.halvings > samples)
            || super::plan::CHANGE_RING >> self.halvings > changes;
        let rings = |&cpu: &u32| {
            (self.plan.counters_on(cpu) - 1) * (samples + page_size()) + changes + page_size()
        };
        (!can_shrink).then(|| cpus.iter().map(rings).sum())
    }

    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn smallest_change_ring(&self) -> usize {
        page_size().max(32 << 10)
    }

    fn halved(&self, size: usize, smallest: usize) -> usize {
        (size >> self.halvings).max(smallest)
    }

    fn attach(&self, builder: &mut Builder<'_>, cpu: u32) -> io::Result<Vec<Counter>> {
        builder.one_cpu(cpu as usize).clockid(Clock::MONOTONIC);
        if self.plan.target == Target::System {
            return Ok(vec![open::build_most_precise(builder.any_pid())?]);
        }
        builder.inherit(true).enable_on_exec(matches!(self.plan.target, Target::Command(_)));
        let has_ended = |error: &io::Error| error.raw_os_error() == Some(Errno::ESRCH as i32);
        let counters = self
            .threads
            .iter()
            .map(|&tid| open::build_most_precise(builder.observe_pid(tid as i32)));
        counters.filter(|counter| !counter.as_ref().is_err_and(has_ended)).collect()
    }

    fn share_ring(&self, members: Vec<Counter>, size: usize) -> Result<Counters, SamplingError> {
        let Some((owner, others)) = members.split_first() else {
            return Err(SamplingError::NoProcess(self.threads.first().copied().unwrap_or(0)));
        };
        let ring = Ring::map(owner, size).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::OutOfMemory => {
                SamplingError::LockedMemory { needed_kib: size >> 10 }
            }
            _ => error.into(),
        })?;
        others.iter().try_for_each(|counter| ring::redirect(counter, owner))?;
        Ok(Counters { members, ring })
    }
}
