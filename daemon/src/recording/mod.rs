//! One stretch of sampling under one set of settings, on a thread of its own.

mod description;
mod drain;
mod overload;
mod period_check;
mod slice_clock;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;

use libperf::sampling::{Plan, Sampler, SamplingError, Stacks, Target, Waker};
use libperf::{Descendants, procfs};
use libstore::{Shelf, Slice};

pub(crate) use description::host;

use crate::naming::{Hierarchies, Namer, Request, kernel_source};
use crate::profiler::Job;
use crate::recorder::{Channel, Recorder, Scope, Setup, StackLimits};
use crate::sink::{Delivery, Inlet};
use drain::{Command, Drain};
use libcontrol::settings::{KernelRange, Settings, Unwind};

/// Dropping it ends the thread, and loses the open slice.
pub(crate) struct Recording {
    commands: Sender<Command>,
    waker: Waker,
    pub(crate) notes: Vec<String>,
}

impl Recording {
    /// Opens the counters, and returns once it knows enough to make sense of their samples.
    pub(crate) fn prepare(job: &Job, store: &Path, sink: Inlet) -> Result<Self, SamplingError> {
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
        let sampler = Sampler::open_with(plan.clone(), &followed)?;
        let kernel = kernel_source(kernel_label(settings));
        let channels = plan.channels().map(|(event, encoding)| Channel {
            is_clock: encoding.is_clock(),
            counts_kernel: event.kernel,
        });
        let recorder = Recorder::new(Setup {
            channels: channels.collect(),
            separate: settings.separate,
            stacks: StackLimits {
                depth: plan.depth.into(),
                longest_chain: sampler.longest_chain(),
                copy: settings.stack_size.get().min(60 << 10) as usize,
            },
            kernel: kernel.clone(),
            kernel_text: settings.kernel_range.as_ref().map(KernelRange::get),
            hierarchies: Hierarchies::of_host(),
            cgroup_of: procfs::cgroup,
            scope: match job.target {
                Target::System => Scope::System,
                _ => Scope::Tasks {
                    left_out,
                    denied,
                    keeps_periods_apart: sampler.keeps_periods_apart(),
                },
            },
        });

        let mut questions = match job.target {
            Target::System => vec![Request::Cgroups, Request::Scan(None)],
            Target::Process(pid) => {
                [pid].into_iter().chain(followed).map(|pid| Request::Scan(Some(pid))).collect()
            }
            Target::Command(_) => Vec::new(),
        };
        if job.events.iter().any(|event| event.kernel) {
            questions.push(Request::Kernel(kernel.claim()));
        }
        let (namer, replies) = Namer::new(Shelf::of(store), sampler.waker());
        let events = plan.channels().map(description::event).collect();
        let template = Delivery::template(
            Slice { host: job.host.clone(), events, ..Slice::default() },
            Arc::new(namer),
            settings.image.clone(),
        );
        let (commands, orders) = mpsc::channel();
        let recording = Self { commands, waker: sampler.waker(), notes: sampler.notes().to_vec() };
        let can_shed = job.target == Target::System && plan.stacks != Stacks::None;
        let mut drain = Drain::new(sampler, recorder, replies, template, sink, can_shed);
        thread::Builder::new()
            .name("op-drain".into())
            .spawn(move || drain.run(questions, &orders))?;
        recording.order(Command::Ping);
        Ok(recording)
    }

    pub(crate) fn enable(&self) {
        self.order(Command::Enable);
    }

    /// Closes the open slice, which then holds every sample taken before the call.
    pub(crate) fn cut(&self) -> Option<Delivery> {
        self.order(Command::Cut)
    }

    /// Stops sampling, and closes the last slice.
    pub(crate) fn finish(self) -> Option<Delivery> {
        self.order(Command::Finish)
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.order(Command::Ping).is_none()
    }

    /// Ends the thread behind its owner's back, as a panic would.
    #[cfg(test)]
    pub(crate) fn fail(&self) {
        self.order(Command::Finish);
    }

    fn order<T>(&self, command: fn(Sender<T>) -> Command) -> Option<T> {
        let (answer, answered) = mpsc::channel();
        self.commands.send(command(answer)).ok()?;
        self.waker.wake();
        answered.recv().ok()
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

fn kernel_label(settings: &Settings) -> &Path {
    match settings.vmlinux.as_deref() {
        None => Path::new("kallsyms"),
        Some(path) if path == Path::new("none") => Path::new("no-vmlinux"),
        Some(path) => path,
    }
}
