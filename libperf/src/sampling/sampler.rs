//! A plan's counters on all CPUs, as CPUs come and go.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::resource::Resource;

use super::changes::ChangeReader;
use super::counters::{Counters, Opener};
use super::features::Features;
use super::plan::{Plan, SamplingError, Stacks, Target, runs_on};
use super::reader::Reader;
use super::record::Change;
use super::ring::descriptor;
use super::stream::{Batch, Stream, Usage};
use crate::open::raise_limit;
use crate::procfs;

/// Ends a [`Sampler::wait`] from another thread.
#[derive(Clone, Debug)]
pub struct Waker(Arc<EventFd>);

impl Waker {
    /// Ends the current wait, or else the next.
    pub fn wake(&self) {
        let _ = self.0.write(1);
    }
}

struct Cpu {
    changes: Counters,
    change_reader: ChangeReader,
    streams: Vec<Stream>,
}

/// The counters of a [`Plan`]. Changes are recorded from the start, samples once enabled.
pub struct Sampler {
    opener: Opener,
    cpus: BTreeMap<u32, Cpu>,
    /// The CPUs that were sampled once and are not now, each with the time accounted for.
    missing: BTreeMap<u32, u64>,
    stacks: Stacks,
    enabled: bool,
    usage: Vec<Usage>,
    /// Woken by a ring of samples that is filling up.
    urgent: Epoll,
    /// Woken by that, and by any change.
    attentive: Epoll,
    waker: Waker,
}

impl Sampler {
    /// Opens every counter or none. Rings shrink to fit the limit on locked memory.
    pub fn open(plan: Plan) -> Result<Self, SamplingError> {
        let online = procfs::online_cpus()?;
        let is_countable = |event: &&libop::ResolvedEvent| {
            event.encodings.iter().any(|pmu| online.iter().any(|&cpu| runs_on(pmu, cpu)))
        };
        if let Some(event) = plan.events.iter().find(|event| !is_countable(event)) {
            return Err(SamplingError::NoCpu(event.name.clone()));
        }
        let threads = match plan.target {
            Target::System => Vec::new(),
            Target::Command(pid) => vec![pid],
            Target::Process(pid) => {
                procfs::threads(pid).map_err(|_| SamplingError::NoProcess(pid))?
            }
        };
        raise_limit(Resource::RLIMIT_MEMLOCK)?;
        plan.check_descriptors(
            &online,
            threads.len().max(1),
            raise_limit(Resource::RLIMIT_NOFILE)?,
        )?;

        let epoll = || Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(io::Error::from);
        let waker = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let mut sampler = Self {
            cpus: BTreeMap::new(),
            missing: BTreeMap::new(),
            stacks: plan.stacks,
            enabled: false,
            usage: vec![Usage::default(); plan.channels().count()],
            urgent: epoll()?,
            attentive: epoll()?,
            waker: Waker(Arc::new(waker.map_err(io::Error::from)?)),
            opener: Opener {
                plan,
                features: Features::probe(),
                threads,
                halvings: 0,
                notes: Vec::new(),
            },
        };
        watch(&sampler.urgent, &*sampler.waker.0)?;
        watch(&sampler.attentive, &*sampler.waker.0)?;
        sampler.open_all(&online)?;
        Ok(sampler)
    }

    fn open_all(&mut self, online: &[u32]) -> Result<(), SamplingError> {
        loop {
            match online.iter().try_for_each(|&cpu| self.open_cpu(cpu)) {
                Err(SamplingError::LockedMemory { .. }) => self.cpus.clear(),
                other => return other,
            }
            if let Some(bytes) = self.opener.least_memory(online) {
                return Err(SamplingError::LockedMemory { needed_kib: bytes >> 10 });
            }
            self.opener.halvings += 1;
            if self.opener.halvings == 3 {
                let note = "the rings were made much smaller to fit the limit on locked memory; \
                            raise `ulimit -l` if samples are lost";
                self.opener.note(note.into());
            }
        }
    }

    fn open_cpu(&mut self, cpu: u32) -> Result<(), SamplingError> {
        let changes = self.opener.changes(cpu)?;
        watch(&self.attentive, descriptor(&changes.members[0]))?;
        let streams = self.open_streams(cpu)?;
        self.cpus.insert(cpu, Cpu { changes, change_reader: ChangeReader::default(), streams });
        Ok(())
    }

    fn open_streams(&mut self, cpu: u32) -> Result<Vec<Stream>, SamplingError> {
        let plan = self.opener.plan.clone();
        let mut streams = Vec::new();
        for (index, channel) in
            plan.channels().enumerate().filter(|(_, (_, pmu))| runs_on(pmu, cpu))
        {
            let interval = match channel.0.sampling {
                _ if !channel.1.is_clock() => 0,
                libop::Sampling::Period(period) => period,
                libop::Sampling::Rate(rate) => 1_000_000_000 / rate.max(1),
            };
            let mut stream =
                Stream::new(index, self.opener.samples(channel, self.stacks, cpu)?, interval);
            watch(&self.urgent, descriptor(&stream.counters.members[0]))?;
            watch(&self.attentive, descriptor(&stream.counters.members[0]))?;
            stream.set_enabled(self.enabled);
            streams.push(stream);
        }
        Ok(streams)
    }

    /// What had to be given up to open the counters, for the user.
    pub fn notes(&self) -> &[String] {
        &self.opener.notes
    }

    /// The most addresses that the kernel puts in a call chain.
    pub fn longest_chain(&self) -> usize {
        self.opener.longest_chain().into()
    }

    /// How many CPUs are sampled.
    pub fn cpu_count(&self) -> usize {
        self.cpus.len()
    }

    /// A handle that ends a wait.
    pub fn waker(&self) -> Waker {
        self.waker.clone()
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
        let epoll = if for_changes { &self.attentive } else { &self.urgent };
        let timeout = EpollTimeout::try_from(timeout.as_millis() + 1).unwrap_or(EpollTimeout::MAX);
        // An interrupted wait is as good as a finished one: the caller drains and comes back.
        let _ = epoll.wait(&mut [EpollEvent::empty(); 64], timeout);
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
            for Stream { channel, counters, layout, notices, .. } in &mut state.streams {
                let parts = counters.ring.unread();
                let is_pressed = parts[0].len() + parts[1].len() > counters.ring.size() / 4 * 3;
                (pressed, notices.was_pressed) =
                    (pressed | is_pressed, notices.was_pressed | is_pressed);
                let reader = Reader::new(parts, *layout);
                batches.push(Batch { channel: *channel, cpu, reader, notices: Some(notices) });
            }
        }
        consume(&mut batches);
        let consumed: Vec<usize> =
            batches.into_iter().map(|batch| batch.reader.consumed()).collect();
        let streams = self.cpus.values_mut().flat_map(|cpu| &mut cpu.streams);
        streams.zip(consumed).for_each(|(stream, bytes)| stream.counters.ring.release(bytes));
        pressed
    }

    /// Reopens the system's counters with or without their stacks, and samples again. Call it
    /// once they are disabled and drained.
    pub fn resume_with_stacks(&mut self, wanted: bool) {
        self.settle();
        self.stacks = if wanted { self.opener.plan.stacks } else { Stacks::None };
        self.enabled = true;
        for (number, mut cpu) in mem::take(&mut self.cpus) {
            cpu.streams.clear();
            match self.open_streams(number) {
                Ok(streams) => _ = self.cpus.insert(number, Cpu { streams, ..cpu }),
                Err(_) => _ = self.missing.insert(number, super::now()),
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
        let mut dead = Vec::new();
        for (&number, cpu) in &mut self.cpus {
            let died = cpu.streams.first_mut().is_some_and(Stream::has_died);
            dead.extend((died || !online.contains(&number)).then_some(number));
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

    /// How each of the plan's channels fared since the last call.
    pub fn take_usage(&mut self) -> Vec<Usage> {
        self.settle();
        let mut usage = self.usage.iter_mut().map(mem::take).collect::<Vec<_>>();
        if self.opener.plan.target != Target::System {
            let mut rest = &mut usage[..];
            for event in &self.opener.plan.events {
                let channels = rest.split_off_mut(..event.encodings.len()).unwrap_or_default();
                let always_runs = event.encodings.iter().all(libop::Encoding::is_software);
                share_enabled_time(channels, self.cpus.len() as u64, always_runs);
            }
        }
        usage
    }

    fn settle(&mut self) {
        /// Reading two clocks is not simultaneous.
        const SLACK: u64 = 50_000_000;
        let should_count = self.enabled && self.opener.plan.target == Target::System;
        for stream in self.cpus.values_mut().flat_map(|cpu| &mut cpu.streams) {
            let usage = &mut self.usage[stream.channel];
            let idle = stream.settle(usage);
            if should_count && idle > SLACK && stream.has_died() {
                usage.uncounted += idle;
            }
        }
        let now = super::now();
        for (&cpu, since) in &mut self.missing {
            let channels = self.opener.plan.channels().zip(&mut self.usage);
            for (_, usage) in channels.filter(|((_, pmu), _)| should_count && runs_on(pmu, cpu)) {
                usage.uncounted += now - *since;
            }
            *since = now;
        }
    }
}

/// A task's counter on each CPU is enabled whenever the task runs anywhere, which would look like
/// multiplexing. Its time is counted once, and shared out by where it ran.
fn share_enabled_time(channels: &mut [Usage], cpus: u64, always_runs: bool) {
    let running: u64 = channels.iter().map(|usage| usage.running).sum();
    let enabled = channels.iter().map(|usage| usage.enabled).sum::<u64>() / cpus.max(1);
    let enabled = if always_runs { running } else { enabled.max(running) };
    for usage in channels {
        let share = (u128::from(enabled) * u128::from(usage.running)).checked_div(running.into());
        usage.enabled = share.map_or(enabled, |share| share as u64);
    }
}

/// Edge-triggered, since the counter of a task that has ended is ready for ever.
fn watch(epoll: &Epoll, descriptor: impl AsFd) -> io::Result<()> {
    Ok(epoll.add(descriptor, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0))?)
}
