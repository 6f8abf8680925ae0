//! A made-up machine without stacks, and its history.

use std::path::Path;

use libimage::SymbolTable;
use libstore::{
    Context, ContextId, DetailedSlice, Event, EventId, Frame, Image, ImageId, ImageKey, ImageKind,
    Process, ProcessId, Retention, SECOND, Sample, Sampling, SessionDir, Slice, Stack, Ticks,
    Writer,
};

use crate::Result;

pub(crate) const DAY: i64 = 86_400;
pub(crate) const RATE: u64 = 97;
const BINARIES: u32 = 500;
const FUNCTIONS: u32 = 2000;
/// Most of a binary's functions never run long enough to be sampled.
const RUN_ONE_IN: u32 = 10;
const FUNCTION_BYTES: u64 = 256;
/// The binaries that every process uses, as it does the kernel and libc.
const SHARED: u32 = 3;
/// So many programs are services, which run all the time. Each other one starts anew every hour.
const SERVICES: u32 = 40;
pub(crate) const HOUR: i64 = 3600;

/// One busy CPU, on which binaries, and functions within them, are popular by Zipf's law.
pub(crate) struct Machine {
    state: u64,
    pub(crate) images: Vec<Image>,
    contexts: Vec<Context>,
    pub(crate) symbols: Vec<u8>,
}

impl Machine {
    pub(crate) fn new(binaries: u32) -> Self {
        let path = |index| format!("/usr/bin/program{index}");
        let image = |index: u32| Image {
            key: ImageKey::BuildId(index.to_le_bytes().repeat(5)),
            kind: ImageKind::Binary,
            paths: vec![path(index).into()],
        };
        let context = |index| Context {
            application: path(index).into(),
            command: format!("program{index}").into(),
            cgroup: format!("/system.slice/unit{}.service", index % 40).into(),
            ..Context::default()
        };
        let function = |index: u64| {
            (index * FUNCTION_BYTES, FUNCTION_BYTES, format!("_ZN6module12function{index:04}Ev"))
        };
        Self {
            state: 1,
            images: (0..binaries).map(image).collect(),
            contexts: (0..binaries).map(context).collect(),
            symbols: SymbolTable::from_functions((0..FUNCTIONS.into()).map(function)).encode(),
        }
    }

    /// One of `0..count`, where each doubling of the number is as likely as the last.
    fn popular(&mut self, count: u32) -> u32 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let uniform = (self.state >> 40) as f32 / (1 << 24) as f32;
        ((count as f32 + 1.0).powf(uniform) as u32 - 1).min(count - 1)
    }

    /// The process that runs a program at `time`.
    fn process(&self, program: u32, time: i64) -> Process {
        let (context, run) =
            (&self.contexts[program as usize], if program < SERVICES { 0 } else { time / HOUR });
        let mut process = Process::default();
        process.boot = [1; 16];
        process.pid = 1000 + program + (run % 4000) as u32 * BINARIES;
        (process.start, process.parent) = ((run * HOUR + 1) * SECOND, 1);
        (process.uid, process.user) = (Some(0), "root".into());
        process.executable.clone_from(&context.application);
        process.command.clone_from(&context.command);
        process.command_line = format!("program{program}\0--job\0{run}").into();
        process
    }

    /// A slice as the daemon writes it: each sample has its process and its second.
    pub(crate) fn slice(&mut self, start: i64, seconds: i64) -> DetailedSlice {
        let mut slice = DetailedSlice::from(self.leaves(start, seconds));
        slice.details.ticks = Ticks::new(slice.start, SECOND);
        let mut ids = vec![None; self.contexts.len()];
        for (index, row) in (0..).zip(&mut slice.samples) {
            let ContextId(program) = row.sample.context;
            row.tick = index / RATE as u32;
            row.process = Some(*ids[program as usize].get_or_insert_with(|| {
                slice.processes.push(self.process(program, start));
                ProcessId::at(slice.processes.len() - 1)
            }));
        }
        slice
    }

    fn leaves(&mut self, start: i64, seconds: i64) -> Slice {
        let binaries = self.images.len() as u32;
        let sample = |_| {
            let image = self.popular(binaries);
            let offset = u64::from(self.popular(FUNCTIONS / RUN_ONE_IN) * RUN_ONE_IN)
                * FUNCTION_BYTES
                + u64::from(self.popular(16)) * 16;
            Sample {
                event: EventId(0),
                context: ContextId(if image < SHARED {
                    self.popular(binaries.min(SERVICES))
                } else {
                    image
                }),
                stack: Stack::NotRecorded,
                leaf: Frame { image: ImageId(image), offset },
                caller: None,
                count: 1,
                period: SECOND as u64 / RATE,
            }
        };
        Slice {
            start: start * SECOND,
            end: (start + seconds) * SECOND,
            samples: (0..seconds as u64 * RATE).map(sample).collect(),
            events: vec![clock()],
            images: self.images.clone(),
            contexts: self.contexts.clone(),
            ..Slice::default()
        }
    }
}

fn clock() -> Event {
    Event {
        name: "CPU_CLOCK".into(),
        description: "made up".into(),
        code: 0,
        unit_mask: 0,
        mask_description: String::new(),
        sampling: Sampling::Rate(RATE),
        kernel: true,
        user: true,
        pmu: "software".into(),
        config: 0,
        clock: true,
    }
}

/// Writes the slices that retention would have left of the `days` up to `end`, scaled alike.
/// Gives the samples in each binary.
pub(crate) fn write_history(session: &Path, days: i64, end: i64) -> Result<Vec<u64>> {
    let mut writer = Writer::open(&SessionDir::new(session).current(), Retention::default())?;
    let mut machine = Machine::new(BINARIES);
    machine
        .images
        .iter()
        .try_for_each(|image| writer.save_symbols(&image.key, 1, &machine.symbols))?;
    let (mut age, mut samples) = (days * DAY, vec![0; BINARIES as usize]);
    while age > 0 {
        let seconds = match age * 30 / days {
            ..=DAY => 10,
            scaled if scaled <= 3 * DAY => 60,
            _ => 600,
        };
        let mut slice = machine.slice(end - age, seconds);
        if seconds > 10 {
            // Merging drops the ticks.
            slice.details.ticks = Ticks::NONE;
            slice.samples.iter_mut().for_each(|row| row.tick = 0);
        }
        slice.samples.iter().for_each(|row| samples[row.sample.leaf.image.0 as usize] += 1);
        writer.append_detailed(slice)?;
        age -= seconds;
    }
    writer.sync()?;
    Ok(samples)
}
