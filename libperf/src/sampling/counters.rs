//! Opening the counters that share one ring: one event, or the changes, on one CPU.

use std::io;

use libop::{Encoding, ResolvedEvent, Sampling};
use nix::errno::Errno;
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, ReadFormat, SampleFlag};

use super::capture::{CaptureError, Output, Program};
use super::features::{Features, KEEP_OWN_COUNTERS};
use super::plan::{Plan, SamplingError, Stacks, Target};
use super::reader::{Captures, Layout};
use super::registers::GeneralRegisters;
use super::ring::{self, Ring};
use super::ring_sizes::RingSizes;
use super::task_counts::TaskCounts;
use crate::negotiate::{has_kvm, negotiate};
use crate::{OpenError, open};

/// Frame pointers skip the caller of a function without a frame record. So much of the stack is
/// copied to find it.
const LEAF_FRAME: u32 = 256;

/// A counter for each attached task, or a single one for the system, and their ring.
pub(super) struct Counters {
    pub(super) members: Vec<Counter>,
    pub(super) ring: Ring,
    /// Present if each sample has its task's count so far.
    pub(super) task_counts: Option<TaskCounts>,
    /// Whether each sample begins with the ID of its event.
    has_ids: bool,
    /// Present if the BPF program writes to the ring too.
    pub(super) output: Option<Output>,
}

impl Counters {
    /// What a reader of the ring needs to tell captures from samples. No event has the ID 0.
    pub(super) fn captures(&self) -> Option<Captures> {
        self.has_ids.then(|| Captures::new(self.output.as_ref().map_or(0, Output::id)))
    }
}

/// Opens a plan's counters, and remembers what it had to give up to do so.
pub(super) struct Opener {
    pub(super) plan: Plan,
    pub(super) features: Features,
    /// The threads to attach to; empty for the whole system.
    pub(super) threads: Vec<u32>,
    pub(super) sizes: RingSizes,
    pub(super) notes: Vec<String>,
    /// One for each channel, or none.
    pub(super) programs: Vec<Program>,
    pub(super) capture_error: Option<CaptureError>,
}

impl Opener {
    /// The ring of changes, which wakes its reader at once if there are samples to name: a
    /// program may not live long.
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
        if self.features.own_counters && self.plan.target != Target::System {
            // Here it costs no room in any sample, since this event takes none.
            builder.sample(KEEP_OWN_COUNTERS);
        }
        let size = self.sizes.changes();
        builder.wakeup_watermark(if self.plan.events.is_empty() { size / 4 } else { 1 });
        builder.enabled(!matches!(self.plan.target, Target::Command(_)));
        let members = self.attach(&mut builder, cpu).map_err(|error| {
            let software = Encoding { pmu: "software".into(), pmu_type: 1, ..Encoding::default() };
            let name = self.plan.events.first().map_or("dummy", |event| &event.name);
            OpenError::new(name, &software, error)
        })?;
        self.share_ring(members, size)
    }

    pub(super) fn samples(
        &mut self,
        channel: usize,
        (event, encoding): (&ResolvedEvent, &Encoding),
        stacks: Stacks,
        cpu: u32,
    ) -> Result<(Counters, Layout), SamplingError> {
        let mut builder = open::builder(encoding, event.kernel, event.user);
        let layout = self.describe_samples(&mut builder, event.sampling, stacks);
        let has_counts = self.weighs_by_counts(event, encoding);
        if has_counts {
            builder.sample(SampleFlag::READ);
        }
        let has_ids = matches!(stacks, Stacks::Copied(_)) && !self.programs.is_empty();
        if has_ids {
            builder.sample(SampleFlag::IDENTIFIER);
        }
        let size = self.sizes.samples(&self.plan, (event, encoding), stacks);
        builder
            .wakeup_watermark(self.sizes.watermark(&self.plan, size))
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
        if builder.attrs().exclude_guest() == 1 && has_kvm() {
            self.note(format!(
                "this host cannot count {} inside virtual machines; CPU_CLOCK shows their time",
                event.name
            ));
        }
        let task_counts = has_counts.then(TaskCounts::default);
        let mut counters = Counters { task_counts, has_ids, ..self.share_ring(members, size)? };
        if has_ids {
            match self.programs[channel].attach(&counters.members, cpu, self.features.lost_counts) {
                Ok(output) => counters.output = Some(output),
                Err(error) => self.capture_error = Some(error),
            }
        }
        Ok((counters, layout))
    }

    /// Whether [`TaskCounts`] are both needed and to be had.
    fn weighs_by_counts(&self, event: &ResolvedEvent, encoding: &Encoding) -> bool {
        let Features { own_counters, lost_counts, .. } = self.features;
        matches!(event.sampling, Sampling::Rate(_))
            && encoding.is_software()
            && !encoding.is_clock()
            && self.plan.target != Target::System
            && own_counters
            && lost_counts
    }

    pub(super) fn describe_samples(
        &self,
        builder: &mut Builder<'_>,
        sampling: Sampling,
        stacks: Stacks,
    ) -> Layout {
        let copy = match stacks {
            Stacks::Copied(bytes) => Some(bytes),
            Stacks::FramePointers => Some(LEAF_FRAME),
            Stacks::None => None,
        };
        let mut layout = Layout {
            fixed_period: None,
            chain: stacks != Stacks::None,
            user_stack: copy.is_some(),
            cgroup: self.features.cgroups,
        };
        match sampling {
            Sampling::Rate(rate) => builder.sample_frequency(rate),
            Sampling::Period(period) => builder.sample_period(*layout.fixed_period.insert(period)),
        };
        if layout.chain {
            builder.sample_max_stack(self.longest_chain());
        }
        if let Some(bytes) = copy {
            builder.sample_regs_user(GeneralRegisters::MASK).sample_stack_user(bytes);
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

    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn attach(&self, builder: &mut Builder<'_>, cpu: u32) -> io::Result<Vec<Counter>> {
        builder.one_cpu(cpu as usize).clockid(Clock::MONOTONIC);
        if self.plan.target == Target::System {
            return Ok(vec![negotiate(builder.any_pid(), Builder::build)?]);
        }
        builder.inherit(true).enable_on_exec(matches!(self.plan.target, Target::Command(_)));
        let has_ended = |error: &io::Error| error.raw_os_error() == Some(Errno::ESRCH as i32);
        let counters = self
            .threads
            .iter()
            .map(|&tid| negotiate(builder.observe_pid(tid as i32), Builder::build));
        counters.filter(|counter| !counter.as_ref().is_err_and(has_ended)).collect()
    }

    pub(super) fn share_ring(
        &self,
        members: Vec<Counter>,
        size: usize,
    ) -> Result<Counters, SamplingError> {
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
        Ok(Counters { members, ring, task_counts: None, has_ids: false, output: None })
    }
}
