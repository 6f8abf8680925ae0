//! Simulated hosts: real stores, whose samples are drawn from the call tree of their service.

use std::path::Path;

use libimage::SymbolTable;
use libstore::{
    Account, CallTree, Context, ContextId, DetailedSample, DetailedSlice, Event, EventId, Frame,
    Host, Image, ImageId, ImageKey, ImageKind, Process, ProcessId, Retention, SECOND, Sample,
    Sampling, SessionDir, Stack, Ticks, Time, Unit, Writer,
};

use crate::Outcome;

pub(crate) const SAMPLES_PER_MINUTE: u64 = 1200;
const PERIOD: u64 = 10_309_278;
/// The functions of a service's own binary, of its runtime, of libc and of the kernel.
const FUNCTIONS: [u64; 4] = [5000, 8000, 2000, 40_000];
/// So many of the first of each are ever on a stack.
const USED_FUNCTIONS: [u64; 4] = [1500, 1000, 300, 2000];
const FUNCTION_BYTES: u64 = 256;
const SAMPLED_PLACES_IN_A_FUNCTION: u64 = 8;
const CALLS: usize = 60_000;
const DEEPEST: usize = 48;
/// One stack in so many goes on with calls that no other sample has.
const UNIQUE_ONE_IN: u64 = 10;
const PROCESSES: u32 = 8;

/// What the hosts of one service have in common.
pub(crate) struct Service {
    pub(crate) name: String,
    images: Vec<(Image, Vec<u8>)>,
    /// Each call with the position of its caller, and its depth.
    calls: Vec<(Frame, usize, usize)>,
}

/// A number below `limit`, the lower the likelier, by Zipf's law.
fn popular(random: &mut fastrand::Rng, limit: u64) -> u64 {
    (limit as f64).powf(random.f64()) as u64 - 1
}

/// A place that is called from the image `outer`. Stacks lead from a program into the kernel.
fn callee(random: &mut fastrand::Rng, outer: ImageId) -> Frame {
    let image = (outer.0 + u32::from(random.u8(..28) == 0)).min(3);
    let function = popular(random, USED_FUNCTIONS[image as usize]);
    let place = random.u64(..SAMPLED_PLACES_IN_A_FUNCTION) * 16;
    Frame { image: ImageId(image), offset: function * FUNCTION_BYTES + place }
}

impl Service {
    pub(crate) fn new(number: u64) -> Self {
        let name = format!("service{number}");
        let runtime = format!("/usr/lib/libruntime{}.so", number % 4);
        let paths =
            [format!("/srv/{name}"), runtime, "/usr/lib/libc.so.6".into(), "kallsyms".into()];
        let image = |(path, functions): (String, u64)| {
            let stem = path.rsplit('/').next().unwrap_or_default().replace('.', "_");
            let names = Vec::from_iter(
                (0..functions).map(|at| format!("{stem}_part{}_do_{at:x}", at % 97)),
            );
            let placed =
                (0..).zip(&names).map(|(at, name)| (at * FUNCTION_BYTES, FUNCTION_BYTES, name));
            let kind = if path == "kallsyms" { ImageKind::Kernel } else { ImageKind::Binary };
            let key = ImageKey::BuildId(path.clone().into_bytes());
            (
                Image { key, kind, paths: vec![path.into()] },
                SymbolTable::from_functions(placed).encode(),
            )
        };
        let (mut random, mut calls) =
            (fastrand::Rng::with_seed(number), vec![(Frame::default(), 0, 1)]);
        while calls.len() < CALLS {
            // Mostly under the latest call, which makes stacks deep.
            let caller =
                if random.u8(..4) == 0 { random.usize(..calls.len()) } else { calls.len() - 1 };
            let (outer, _, depth) = calls[caller];
            if depth < DEEPEST {
                calls.push((callee(&mut random, outer.image), caller, depth + 1));
            }
        }
        Self { images: paths.into_iter().zip(FUNCTIONS).map(image).collect(), name, calls }
    }

    /// Writes a session of so many `minutes` from `start` for the host of this `number`.
    pub(crate) fn record(&self, session: &Path, number: u64, start: Time, minutes: i64) -> Outcome {
        let mut writer = Writer::open(&SessionDir::new(session).current(), Retention::default())?;
        for (image, table) in &self.images {
            writer.save_symbols(&image.key, 1, table)?;
        }
        let mut random = fastrand::Rng::with_seed(number);
        // A daemon's slices end a little after they are due.
        let late = random.i64(0..SECOND / 2);
        for minute in 0..minutes {
            writer.append_detailed(self.minute(
                number,
                start + minute * 60 * SECOND + late,
                &mut random,
            ))?;
        }
        Ok(())
    }

    fn minute(&self, host: u64, start: Time, random: &mut fastrand::Rng) -> DetailedSlice {
        let mut slice = DetailedSlice::default();
        (slice.start, slice.end) = (start, start + 60 * SECOND);
        slice.details.ticks = Ticks::new(start, SECOND);
        slice.host = Host {
            name: format!("host{host}"),
            cpu_name: "simulated".into(),
            cpus: 2,
            ..Host::default()
        };
        slice.events = vec![(clock(), Unit::Nanoseconds)];
        let time = 120 * SECOND.cast_unsigned();
        slice.accounts = vec![Account { enabled: time, running: time, ..Account::default() }];
        slice.images = self.images.iter().map(|(image, _)| image.clone()).collect();
        for worker in 0..PROCESSES {
            let mut process = Process::default();
            (process.boot, process.pid) = (u128::from(host + 1).to_le_bytes(), 100 + worker);
            process.executable.clone_from(&slice.images[0].paths[0]);
            slice.contexts.push(Context {
                application: process.executable.clone(),
                command: format!("worker-{worker}").into(),
                cgroup: format!("/system.slice/{}.service", self.name).into(),
                ..Context::default()
            });
            slice.processes.push(process);
        }
        let mut calls = CallTree::default();
        for _ in 0..SAMPLES_PER_MINUTE {
            let mut frames = self.stack(random);
            let mut leaf = frames.pop().unwrap_or_default();
            leaf.offset = leaf.offset / FUNCTION_BYTES * FUNCTION_BYTES
                + random.u64(..SAMPLED_PLACES_IN_A_FUNCTION) * 16;
            let caller =
                frames.into_iter().fold(None, |caller, frame| Some(calls.call(caller, frame)));
            let (worker, event, stack) = (random.u32(..PROCESSES), EventId(0), Stack::Complete);
            let sample = Sample {
                event,
                context: ContextId(worker),
                stack,
                leaf,
                caller,
                count: 1,
                period: PERIOD,
            };
            slice.samples.push(DetailedSample::new(
                sample,
                Some(ProcessId::at(worker as usize)),
                random.u32(1..60),
            ));
        }
        slice.calls = calls.into_calls();
        slice
    }

    /// From its outermost frame to its leaf.
    fn stack(&self, random: &mut fastrand::Rng) -> Vec<Frame> {
        // Popularity has nothing to do with depth.
        let mut call = (popular(random, CALLS as u64) as usize * 7919 + 13) % CALLS;
        let mut frames = vec![self.calls[call].0];
        while call > 0 {
            call = self.calls[call].1;
            frames.push(self.calls[call].0);
        }
        frames.reverse();
        if random.u64(..UNIQUE_ONE_IN) == 0 {
            for _ in 0..3 {
                frames.push(callee(random, frames[frames.len() - 1].image));
            }
        }
        frames
    }
}

fn clock() -> Event {
    Event {
        name: "CPU_CLOCK".into(),
        description: "simulated".into(),
        code: 0,
        unit_mask: 0,
        mask_description: String::new(),
        sampling: Sampling::Rate(97),
        kernel: true,
        user: true,
        pmu: "software".into(),
        config: 0,
        clock: true,
    }
}
