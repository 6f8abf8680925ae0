//! A plan's counters on all CPUs, as CPUs come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nix::sys::resource::Resource;

use super::capture::{CaptureError, Instructions, Program};
use super::changes::ChangeReader;
use super::counters::{Counters, Opener};
use super::features::Features;
use super::plan::{Plan, SamplingError, Stacks, Target, runs_on};
use super::record::Change;
use super::ring::descriptor;
use super::ring_sizes::{self, RingSizes};
use super::stream::{Batch, Stream};
use super::usage::Ledger;
use super::waits::{WaitPlan, WaitProgram, WaitRing};
use super::wakeups::{News, Waker, Wakeups};
use crate::negotiate::kvm_lends_out_the_pmu;
use crate::open::raise_limit;
use crate::procfs;

pub(super) struct Cpu {
    changes: Counters,
    change_reader: ChangeReader,
    /// By channel, and within one in the order of [`Plan::kinds_of_counter`].
    pub(super) streams: Vec<Stream>,
    waits: Vec<WaitRing>,
}

/// The counters of a [`Plan`]. Changes are recorded from the start, samples once enabled.
pub struct Sampler {
    pub(super) opener: Opener,
    pub(super) cpus: BTreeMap<u32, Cpu>,
    /// The CPUs that were sampled once and are not now, each with the time accounted for.
    pub(super) missing: BTreeMap<u32, u64>,
    /// What the counters that are in use record.
    stacks: Stacks,
    pub(super) enabled: bool,
    /// One for each channel.
    rate_divisors: Vec<u32>,
    /// Whether hardware events were opened to leave virtual machines out.
    spares_guests: bool,
    pub(super) ledger: Ledger,
    waits: Option<WaitProgram>,
    wakeups: Wakeups,
}

impl Sampler {
    /// Opens every counter or none. Rings shrink to fit the limit on locked memory.
    pub fn open(plan: Plan) -> Result<Self, SamplingError> {
        Self::open_with(plan, &[], false)
    }

    /// Like [`Self::open`], for a target that is a process, and for these `others` too. With
    /// `captures`, samples that have copies of their stacks get those too where BPF allows it.
    pub fn open_with(plan: Plan, others: &[u32], captures: bool) -> Result<Self, SamplingError> {
        let mut threads = match plan.target {
            Target::System => Vec::new(),
            Target::Command(pid) => vec![pid],
            Target::Process(pid) => {
                procfs::threads(pid).map_err(|_| SamplingError::NoProcess(pid))?
            }
        };
        threads.extend(others.iter().flat_map(|&pid| procfs::threads(pid).unwrap_or_default()));
        // A process may be named twice, or by two of its threads.
        let mut seen = BTreeSet::new();
        threads.retain(|&tid| seen.insert(tid));
        Self::open_on(plan, threads, Features::probe(), captures)
    }

    pub(super) fn open_on(
        plan: Plan,
        threads: Vec<u32>,
        features: Features,
        captures: bool,
    ) -> Result<Self, SamplingError> {
        let online = procfs::online_cpus()?;
        let is_countable = |event: &&libop::ResolvedEvent| {
            event.encodings.iter().any(|pmu| online.iter().any(|&cpu| runs_on(pmu, cpu)))
        };
        if let Some(event) = plan.events.iter().find(|event| !is_countable(event)) {
            return Err(SamplingError::NoCpu(event.name.clone()));
        }
        raise_limit(Resource::RLIMIT_MEMLOCK)?;
        plan.check_descriptors(
            &online,
            threads.len().max(1),
            raise_limit(Resource::RLIMIT_NOFILE)?,
        )?;

        let (sizes, note) = RingSizes::within(ring_sizes::bound()?, &plan, &online)?;
        let loaded = if captures { Program::load(plan.channels().count()) } else { Ok(Vec::new()) };
        let (capture_error, programs) =
            (loaded.as_ref().err().cloned(), loaded.unwrap_or_default());
        let notes = Vec::from_iter(note);
        let mut sampler = Self {
            cpus: BTreeMap::new(),
            missing: BTreeMap::new(),
            stacks: plan.stacks,
            enabled: false,
            rate_divisors: vec![1; plan.channels().count()],
            spares_guests: kvm_lends_out_the_pmu(),
            ledger: Ledger::new(plan.channels().count()),
            waits: None,
            wakeups: Wakeups::new()?,
            opener: Opener { plan, features, threads, sizes, notes, programs, capture_error },
        };
        sampler.open_all(&online)?;
        Ok(sampler)
    }

    fn open_all(&mut self, online: &[u32]) -> Result<(), SamplingError> {
        loop {
            match online.iter().try_for_each(|&cpu| self.open_cpu(cpu)) {
                Err(SamplingError::LockedMemory { .. }) => self.cpus.clear(),
                other => return other,
            }
            let Opener { plan, sizes, .. } = &mut self.opener;
            if !sizes.halve(plan, online) {
                let needed_kib = sizes.total(plan, online) >> 10;
                return Err(SamplingError::LockedMemory { needed_kib });
            }
            if sizes.are_much_smaller() {
                let note = "the rings were made much smaller to fit the limit on locked memory; \
                            raise `ulimit -l` if samples are lost";
                self.opener.note(note.into());
            }
        }
    }

    fn open_cpu(&mut self, cpu: u32) -> Result<(), SamplingError> {
        let changes = self.opener.changes(cpu)?;
        self.wakeups.watch_changes(descriptor(&changes.members[0]))?;
        let streams = self.open_streams(cpu)?;
        let change_reader = ChangeReader::new(self.opener.features.build_ids);
        let waits = self.open_wait_rings(cpu)?;
        self.cpus.insert(cpu, Cpu { changes, change_reader, streams, waits });
        Ok(())
    }

    fn open_wait_rings(&mut self, cpu: u32) -> Result<Vec<WaitRing>, SamplingError> {
        let Some(program) = &mut self.waits else { return Ok(Vec::new()) };
        let rings = program.open_rings(&self.opener, cpu)?;
        for ring in &rings {
            self.wakeups.watch_samples(ring.descriptor())?;
        }
        Ok(rings)
    }

    /// From now on it also gives the waits of its target and of the processes `others`, whether or
    /// not it is enabled.
    pub fn add_waits(&mut self, plan: WaitPlan, others: &[u32]) -> Result<(), CaptureError> {
        let pids = match self.target() {
            Target::System => Vec::new(),
            Target::Command(pid) | Target::Process(pid) => [&[pid], others].concat(),
        };
        self.waits = Some(WaitProgram::load(plan, pids.is_empty())?);
        let cpus = Vec::from_iter(self.cpus.keys().copied());
        let rings: Result<Vec<_>, _> = cpus.iter().map(|&cpu| self.open_wait_rings(cpu)).collect();
        let mut program = self.waits.take();
        let rings = rings.map_err(CaptureError::of)?;
        program.iter_mut().try_for_each(|program| program.follow(&pids))?;
        self.cpus.values_mut().zip(rings).for_each(|(cpu, rings)| cpu.waits = rings);
        self.waits = program;
        Ok(())
    }

    /// The program that measures waits, if there is one.
    pub fn waits(&mut self) -> Option<&mut WaitProgram> {
        self.waits.as_mut()
    }

    fn open_streams(&mut self, cpu: u32) -> Result<Vec<Stream>, SamplingError> {
        let plan = self.opener.plan.clone();
        let mut streams = Vec::new();
        for (index, channel) in
            plan.channels().enumerate().filter(|(_, (_, pmu))| runs_on(pmu, cpu))
        {
            for stacks in plan.kinds_of_counter() {
                let mut stream =
                    Stream::new(index, channel, self.opener.samples(index, channel, stacks, cpu)?);
                self.wakeups.watch_samples(descriptor(&stream.counters.members[0]))?;
                stream.is_in_use = stacks == self.stacks;
                if self.rate_divisors[index] > 1 {
                    stream.divide_rate(self.rate_divisors[index]);
                }
                stream.set_enabled(self.enabled);
                streams.push(stream);
            }
        }
        Ok(streams)
    }

    /// What had to be given up to open the counters, for the user.
    pub fn notes(&self) -> &[String] {
        &self.opener.notes
    }

    /// Whether its counters have the BPF program.
    pub fn has_captures(&self) -> bool {
        !self.opener.programs.is_empty()
    }

    /// Why samples have no captures, though those were asked for.
    pub fn capture_error(&self) -> Option<&CaptureError> {
        self.opener.capture_error.as_ref()
    }

    /// Says how the frames of a process are captured from now on, or that they are not.
    pub fn instruct(&mut self, pid: u32, instructions: Option<&Instructions>) {
        for program in &mut self.opener.programs {
            program.processes.instruct(pid, instructions);
        }
        self.waits.iter_mut().for_each(|program| program.instruct(pid, instructions));
    }

    /// The most addresses that the kernel puts in a call chain.
    pub fn longest_chain(&self) -> usize {
        self.opener.longest_chain().into()
    }

    /// Whether each task keeps its own unfinished period. If not, one that ends may take its
    /// parent's along.
    pub fn keeps_periods_apart(&self) -> bool {
        self.opener.features.own_counters
    }

    /// What is sampled.
    pub fn target(&self) -> Target {
        self.opener.plan.target
    }

    /// How many CPUs are sampled.
    pub fn cpu_count(&self) -> usize {
        self.cpus.len()
    }

    /// A handle that ends a wait.
    pub fn waker(&self) -> Waker {
        self.wakeups.waker.clone()
    }

    /// Starts or stops sampling. A command's counters start by themselves, at its exec.
    pub fn set_enabled(&mut self, enabled: bool) {
        self.settle();
        self.enabled = enabled;
        if !(enabled && matches!(self.opener.plan.target, Target::Command(_))) {
            let streams = self.cpus.values_mut().flat_map(|cpu| &mut cpu.streams);
            streams.for_each(|stream| stream.set_enabled(enabled));
        }
    }

    /// Waits until a ring of samples needs draining, the waker is used or `timeout` passes, or
    /// with `for_changes` until there is one.
    pub fn wait(&self, timeout: Duration, for_changes: bool) {
        self.wakeups.wait(timeout, for_changes);
    }

    /// Like [`Self::wait`], and says what there is. It does not end for changes that have been read.
    pub fn wait_for_news(&self, timeout: Duration, for_changes: bool) -> News {
        let has_changes = || self.cpus.values().any(|cpu| !cpu.changes.ring.unread()[0].is_empty());
        self.wakeups.wait_for_news(timeout, for_changes, has_changes)
    }

    /// Adds every CPU's new changes to `changes`, in no order.
    pub fn read_changes(&mut self, changes: &mut Vec<(u64, Change)>) {
        let mut gaps = Vec::new();
        for cpu in self.cpus.values_mut() {
            let parts = cpu.changes.ring.unread();
            let length = parts[0].len() + parts[1].len();
            gaps.extend(cpu.change_reader.read(parts, cpu.changes.ring.size() - length, changes));
            cpu.changes.ring.release(length);
        }
        if let Some(&from) = gaps.iter().min() {
            changes.extend([(from, Change::GapBegins), (super::now(), Change::GapEnds)]);
        }
    }

    /// Lends every ring's samples to `consume`. Those that it leaves come again next time.
    /// Returns whether a ring was nearly full or had overflowed.
    pub fn read_samples(&mut self, consume: impl FnOnce(&mut [Batch<'_>])) -> bool {
        let mut pressed = false;
        let mut batches = Vec::new();
        for (&cpu, state) in &mut self.cpus {
            for stream in &mut state.streams {
                let (batch, is_pressed) = stream.batch(cpu);
                pressed |= is_pressed;
                batches.push(batch);
            }
            batches.extend(state.waits.iter().map(|ring| ring.batch(cpu)));
        }
        consume(&mut batches);
        let consumed: Vec<usize> =
            batches.into_iter().map(|batch| batch.reader.consumed()).collect();
        let rings = self.cpus.values_mut().flat_map(|cpu| {
            let of_samples = cpu.streams.iter_mut().map(|stream| &mut stream.counters.ring);
            of_samples.chain(cpu.waits.iter_mut().map(|waits| &mut waits.ring))
        });
        rings.zip(consumed).for_each(|(ring, bytes)| ring.release(bytes));
        pressed
    }

    /// Samples the system from now on with or without its stacks. No event falls between the two.
    pub fn resume_with_stacks(&mut self, wanted: bool) {
        let plan = &self.opener.plan;
        let stacks = if wanted { plan.stacks } else { Stacks::None };
        if stacks != self.stacks && plan.kinds_of_counter().count() == 2 {
            self.stacks = stacks;
            for [full, bare] in self.cpus.values_mut().flat_map(|cpu| cpu.streams.as_chunks_mut().0)
            {
                let (from, to) = if wanted { (bare, full) } else { (full, bare) };
                from.hand_over(to);
            }
        }
        if !self.enabled {
            self.set_enabled(true);
        }
    }

    /// Samples each channel of the system so many times less often than the plan says, with periods to
    /// match. Call it after draining. The counters that tasks have inherited cannot be changed.
    pub fn divide_rates(&mut self, divisors: &[u32]) {
        if self.target() != Target::System {
            return;
        }
        self.settle();
        for (channel, (current, &new)) in self.rate_divisors.iter_mut().zip(divisors).enumerate() {
            if std::mem::replace(current, new) != new {
                let streams = self.cpus.values_mut().flat_map(|cpu| &mut cpu.streams);
                streams.filter(|it| it.channel == channel).for_each(|it| it.divide_rate(new));
            }
        }
    }

    /// Closes the counters of CPUs that went offline, and opens those of CPUs that came online.
    /// Returns whether one was opened: what ran on it before then was not seen. Call it after
    /// draining. The counters of a task outlast their CPU, and need none of this.
    pub fn follow_hotplug(&mut self) -> Result<bool, SamplingError> {
        if self.opener.plan.target != Target::System || !self.enabled {
            return Ok(false);
        }
        let online = procfs::online_cpus()?;
        // KVM may have been loaded since, and could then start no machine beside our counters.
        let spared_guests = std::mem::replace(&mut self.spares_guests, kvm_lends_out_the_pmu());
        let is_outdated = spared_guests != self.spares_guests;
        let mut dead = Vec::new();
        for (&number, cpu) in &mut self.cpus {
            let died = cpu.streams.iter_mut().find(|it| it.is_in_use).is_some_and(Stream::has_died);
            dead.extend((died || is_outdated || !online.contains(&number)).then_some(number));
        }
        let new: Vec<u32> = online
            .into_iter()
            .filter(|cpu| dead.contains(cpu) || !self.cpus.contains_key(cpu))
            .collect();
        if !dead.is_empty() || !new.is_empty() {
            self.settle();
        }
        for cpu in dead {
            self.cpus.remove(&cpu);
            self.missing.insert(cpu, super::now());
        }
        let mut outcome = Ok(false);
        for cpu in new {
            self.missing.insert(cpu, super::now());
            let opened = self.open_cpu(cpu).map(|()| self.missing.remove(&cpu).is_some());
            outcome = if outcome.as_ref().is_ok_and(|&any| any) { outcome } else { opened };
        }
        outcome
    }
}
