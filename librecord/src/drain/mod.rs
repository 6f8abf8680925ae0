//! The first stage: a thread that empties the kernel's rings into the aggregator, and carries that
//! one's questions and slices on. It lasts for one stretch of sampling under one set of settings.

mod cgroups;
mod devices;
mod events;
mod hidden_samples;
mod lookups;
mod machine;
mod overload;
mod period_check;
mod rounds;
mod runtimes;
mod slice_clock;
mod users;

use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread;

use libcontrol::settings::{KernelRange, Runtimes, Settings, Unwind};
use libperf::Descendants;
use libperf::sampling::{Plan, Sampler, SamplingError, Stacks, Target, Waker};
use libruntime::Family;
use libstore::{DetailedSlice, Slice};

use crate::aggregate::{Aggregator, Channel, Scope, Setup, StackLimits};
use crate::job::Job;
use crate::model::{Lookup, Questions, Request, RuntimeSetup};
use crate::name::{Fate, Namer, Order, Outcome, running_kernel};
use crate::write::WriteQueue;
use lookups::Lookups;
use rounds::{Command, Rounds, Stages};

/// Dropping it ends the thread, and loses the open slice.
pub(crate) struct Drain {
    commands: Sender<Command>,
    waker: Waker,
    pub(crate) notes: Vec<String>,
}

impl Drain {
    /// Opens the counters, and returns once it knows enough to make sense of their samples.
    pub(crate) fn prepare(
        job: &Job,
        store: &Path,
        writer: WriteQueue,
    ) -> Result<Self, SamplingError> {
        let settings = &job.settings;
        let plan = plan(job);
        let Descendants { permitted, denied, .. } = match job.target {
            Target::Process(pid) => Descendants::of(&[pid]),
            Target::System | Target::Command(_) => Descendants::default(),
        };
        let (followed, left_out) = if job.with_descendants {
            (permitted, 0)
        } else {
            (Vec::new(), permitted.len() as u64)
        };
        let families = families(job, &plan);
        let captures = families.iter().any(|family| !family.unwinds());
        let sampler = Sampler::open_with(plan.clone(), &followed, captures)?;
        let capture_error = sampler.capture_error().map(ToString::to_string);
        let kernel = running_kernel(kernel_label(settings));
        let channels = plan.channels().map(|(event, encoding)| Channel {
            is_clock: encoding.is_clock(),
            counts_kernel: event.kernel,
        });
        let mut aggregator = Aggregator::new(Setup {
            channels: channels.collect(),
            separate: settings.separate,
            stacks: StackLimits {
                depth: plan.depth.into(),
                longest_chain: sampler.longest_chain(),
                copy: match settings.unwind {
                    Unwind::Dwarf => settings.stack_size.get().min(60 << 10) as usize,
                    Unwind::Fp => 0,
                },
            },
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
        let samples_kernel = job.events.iter().any(|event| event.kernel);
        let requests = Vec::from_iter(samples_kernel.then_some(Request::Kernel(kernel)));
        let questions = Questions { requests, lookups, ..Questions::default() };

        // There is at most one reply to each request, and those are bounded.
        let ((sender, replies), waker) = (mpsc::channel(), sampler.waker());
        let namer = Namer::start(store, writer.clone(), settings.image.clone(), move |reply| {
            let _ = sender.send(reply);
            waker.wake();
        })?;
        let events = plan.channels().map(events::describe).collect();
        let mut heading =
            DetailedSlice::from(Slice { host: job.host.clone(), events, ..Slice::default() });
        heading.details.machine = machine::machine_id();
        let (commands, inbox) = mpsc::channel();
        let drain = Self { commands, waker: sampler.waker(), notes: sampler.notes().to_vec() };
        let can_shed = job.target == Target::System && plan.stacks != Stacks::None;
        let lookups = Lookups::new(sampler.waker(), job.extras.command_lines);
        let stages = Stages { aggregator, lookups, namer, replies, writer };
        let mut rounds = Rounds::new(sampler, stages, heading, can_shed);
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

fn plan(job: &Job) -> Plan {
    let settings = &job.settings;
    Plan {
        target: job.target,
        events: job.events.clone(),
        stacks: match (settings.callgraph.get(), settings.unwind) {
            (0, _) => Stacks::None,
            (_, Unwind::Fp) => Stacks::FramePointers,
            (_, Unwind::Dwarf) => Stacks::Copied(settings.stack_size.get()),
        },
        depth: settings.callgraph.get(),
        ring_samples: Some(settings.cpu_buffer_size as usize).filter(|&samples| samples > 0),
    }
}

/// Runtimes' frames are placed by the unwinding of a copy of the stack.
fn families(job: &Job, plan: &Plan) -> Vec<Family> {
    let Runtimes { python, jvm, v8, .. } = job.extras.runtimes.unwrap_or(Runtimes::ALL);
    let all = [(Family::Python, python), (Family::Jvm, jvm), (Family::V8, v8)];
    let has_copies = matches!(plan.stacks, Stacks::Copied(_));
    all.into_iter().filter(|&(_, wanted)| wanted && has_copies).map(|(family, _)| family).collect()
}

fn kernel_label(settings: &Settings) -> &Path {
    match settings.vmlinux.as_deref() {
        None => Path::new("kallsyms"),
        Some(path) if path == Path::new("none") => Path::new("no-vmlinux"),
        Some(path) => path,
    }
}
