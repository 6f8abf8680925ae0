//! The first stage: a thread that empties the kernel's rings into the aggregator, and carries that
//! one's questions and slices on. It lasts for one stretch of sampling under one set of settings.

mod budget;
mod cgroups;
mod devices;
mod events;
mod headings;
mod hidden_samples;
mod lookups;
mod machine;
mod overload;
mod period_check;
mod plans;
mod quiet;
mod rounds;
mod runtimes;
mod slice_clock;
mod users;
mod waits;

use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread;

use libcontrol::settings::{KernelRange, Settings, Unwind};
use libperf::sampling::{Sampler, SamplingError, Stacks, Target, Waker};
use libperf::{Descendants, procfs};
use libstore::{Caveat, DetailedSlice, Event, Slice};

use crate::aggregate::{Aggregator, Channel, Scope, Setup, StackLimits};
use crate::job::Job;
use crate::model::{Lookup, Questions, Request, RuntimeSetup};
use crate::name::{Fate, Namer, Order, Outcome, running_kernel};
use crate::write::WriteQueue;
use budget::Budget;
use lookups::Lookups;
use overload::Overload;
use rounds::{Command, Rounds, Stages};
use waits::Waits;

/// Dropping it ends the thread, and loses the open slice.
pub(crate) struct Drain {
    commands: Sender<Command>,
    waker: Waker,
    pub(crate) notes: Vec<String>,
    /// Why waits that were asked for are not recorded.
    pub(crate) waits_missing: Option<String>,
}

impl Drain {
    /// Opens the counters, and returns once it knows enough to make sense of their samples.
    pub(crate) fn prepare(
        job: &Job,
        store: &Path,
        writer: WriteQueue,
    ) -> Result<Self, SamplingError> {
        let settings = &job.settings;
        let plan = plans::of_samples(job);
        if let Some(&pid) = job.other_processes.iter().find(|&&pid| procfs::threads(pid).is_err()) {
            return Err(SamplingError::NoProcess(pid));
        }
        let Descendants { permitted, denied, .. } = match job.target {
            Target::Process(pid) => Descendants::of(&[&[pid], &job.other_processes[..]].concat()),
            Target::System | Target::Command(_) => Descendants::default(),
        };
        let (followed, left_out) = if job.with_descendants {
            ([job.other_processes.clone(), permitted].concat(), 0)
        } else {
            (job.other_processes.clone(), permitted.len() as u64)
        };
        let wait_plan = plans::of_waits(job);
        let families = plans::families(job, wait_plan.map_or(plan.stacks, |waits| waits.stacks));
        let captures = plan.stacks != Stacks::None && families.iter().any(|it| !it.unwinds());
        let mut sampler = Sampler::open_with(plan.clone(), &followed, captures)?;
        let (waits, waits_error) = match wait_plan {
            Some(wait_plan) => Waits::start(&mut sampler, wait_plan, &followed)?,
            None => (None, None),
        };
        let capture_error = if captures { sampler.capture_error() } else { waits_error.as_ref() };
        let capture_error = capture_error.map(ToString::to_string);
        let waits_missing =
            waits_error.as_ref().filter(|_| waits.is_none()).map(ToString::to_string);
        let about_waits = waits_error.map(|error| match waits {
            Some(_) => Caveat::WaitsFromSwitches { cause: error.to_string() },
            None => Caveat::WaitsMissing { cause: error.to_string() },
        });
        let kernel = running_kernel(kernel_label(settings));
        let channels = plan.channels().map(|(event, encoding)| Channel {
            skips_idle: encoding.is_clock(),
            counts_kernel: event.kernel,
            is_flat: plan.stacks == Stacks::None,
            goes_with_waits: event.name == Event::ON_CPU,
        });
        let copy = match settings.unwind {
            Unwind::Dwarf => settings.stack_size.get() as usize,
            Unwind::Fp => 0,
        };
        let mut aggregator = Aggregator::new(Setup {
            channels: channels.collect(),
            has_waits: waits.is_some(),
            task_clock: plans::task_clock(&plan).filter(|_| waits.is_some()),
            separate: settings.separate,
            stacks: StackLimits::new(plan.depth.into(), sampler.longest_chain(), copy),
            threads: crate::threads::of_this_machine(),
            runtimes: RuntimeSetup { families, capture_error },
            kernel: kernel.clone(),
            kernel_text: settings.kernel_range.as_ref().map(KernelRange::get),
            tick: job.tick,
            clocks: slice_clock::read_clocks(),
            boot: machine::boot_id(),
            hierarchies: cgroups::hierarchies(),
            scope: match job.target {
                Target::System => Scope::System,
                _ => Scope::Tasks {
                    left_out,
                    denied,
                    keeps_periods_apart: sampler.keeps_periods_apart(),
                },
            },
        });

        let lookups = match job.target {
            Target::System => vec![Lookup::Cgroups, Lookup::Scan(None)],
            Target::Process(pid) => {
                [pid].into_iter().chain(followed).map(|pid| Lookup::Scan(Some(pid))).collect()
            }
            Target::Command(pid) => {
                let arguments = job.command_line.clone().filter(|_| job.extras.command_lines);
                aggregator.expect_command(pid, arguments);
                vec![Lookup::Details(pid)]
            }
        };
        let samples_kernel =
            plan.events.iter().any(|event| event.kernel) || sampler.waits().is_some();
        let requests = Vec::from_iter(samples_kernel.then_some(Request::Kernel(kernel)));
        let questions = Questions { requests, lookups, ..Questions::default() };

        // There is at most one reply to each request, and those are bounded.
        let ((sender, replies), waker) = (mpsc::channel(), sampler.waker());
        let filter = settings.image.clone();
        let namer = Namer::start(store, writer.clone(), filter, None, move |reply| {
            let _ = sender.send(reply);
            waker.wake();
        })?;
        let events = plan.channels().map(events::describe).collect();
        let mut heading =
            DetailedSlice::from(Slice { host: job.host.clone(), events, ..Slice::default() });
        heading.details.machine = machine::machine_id();
        let (commands, inbox) = mpsc::channel();
        let notes =
            sampler.notes().iter().cloned().chain(about_waits.iter().map(Caveat::to_string));
        let drain =
            Self { commands, waker: sampler.waker(), notes: notes.collect(), waits_missing };
        heading.details.caveats.extend(about_waits);
        let is_system = job.target == Target::System;
        let overload = (is_system && plan.stacks != Stacks::None).then(Overload::default);
        let budget = job.extras.cpu_budget.get().filter(|_| is_system).map(Budget::new);
        let lookups = Lookups::new(sampler.waker(), job.extras.command_lines);
        let stages = Stages { aggregator, lookups, namer, replies, writer };
        let mut rounds = Rounds::new(sampler, waits, stages, heading, overload, budget);
        let run = move || rounds.run(questions, &inbox);
        thread::Builder::new().name("op-drain".into()).spawn(run)?;
        drain.send_and_wait(Command::Ping);
        Ok(drain)
    }

    pub(crate) fn enable(&self) {
        self.send_and_wait(Command::Enable);
    }

    /// Ends the open slice, which then holds every sample taken before the call.
    pub(crate) fn cut(&self, fate: Fate) -> Outcome {
        let (order, outcome) = Order::new(fate);
        self.send(Command::Cut(order));
        outcome
    }

    /// Returns once sampling has stopped and the last slice has ended.
    pub(crate) fn finish(self) -> Outcome {
        let (order, outcome) = Order::new(Fate::StoreAsLast);
        self.send_and_wait(|stopped| Command::Finish(order, stopped));
        outcome
    }

    pub(crate) fn has_failed(&self) -> bool {
        !self.send_and_wait(Command::Ping)
    }

    /// Ends the thread behind its owner's back, as a panic would.
    #[cfg(feature = "faults")]
    pub(crate) fn fail(&self) {
        self.send_and_wait(|stopped| Command::Finish(Order::new(Fate::Discard).0, stopped));
    }

    /// If the thread has gone, the command is dropped, and whoever waits for it learns of that.
    fn send(&self, command: Command) {
        let _ = self.commands.send(command);
        self.waker.wake();
    }

    /// Returns whether the thread answered.
    fn send_and_wait(&self, command: impl FnOnce(Sender<()>) -> Command) -> bool {
        let (answer, answered) = mpsc::channel();
        self.send(command(answer));
        answered.recv().is_ok()
    }
}

fn kernel_label(settings: &Settings) -> &Path {
    match settings.vmlinux.as_deref() {
        None => Path::new("kallsyms"),
        Some(path) if path == Path::new("none") => Path::new("no-vmlinux"),
        Some(path) => path,
    }
}
