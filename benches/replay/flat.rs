//! Made-up samples without stacks: 10,000 processes of 100 programs, with 20 of 400 libraries each.

use fastrand::Rng;
use libperf::sampling::{
    Address, Backing, Batch, Change, Layout, Mapping, Mode, Name, Sample, Task,
};
use oprofiled::replay::{Replay, encode};

use crate::{CPUS, Outcome, TURN, Times};

const PROCESSES: u64 = 10_000;
const MILLISECOND: u64 = 1_000_000;
/// Each CPU takes one sample in each millisecond of a round.
const ROUND: u64 = 125;
/// After so many rounds a slice of this machine is full.
const ROUNDS_IN_SLICE: u64 = 32;
/// The first only warms up.
const SLICES: u64 = 6;
const LAYOUT: Layout =
    Layout { fixed_period: Some(MILLISECOND), chain: false, user_stack: false, cgroup: true };

type Choice = fn(&mut Rng, u64) -> u64;

fn evenly(random: &mut Rng, bound: u64) -> u64 {
    random.u64(..bound)
}

/// Each order of magnitude is about as likely as the next, as in real profiles.
fn skewed(random: &mut Rng, bound: u64) -> u64 {
    (bound as f64).powf(random.f64()) as u64 - 1
}

fn task(process: u64) -> Task {
    Task { pid: process as u32 + 1, tid: process as u32 + 1 }
}

/// Each process has its binaries at addresses of its own.
fn base(process: u64, binary: u64) -> u64 {
    (0x7f00 << 32) + (process << 12) + (binary << 28)
}

fn launch(process: u64) -> impl Iterator<Item = (u64, Change)> {
    let map = move |binary| {
        let name = match binary {
            0 => format!("/bin/{}", process % 100),
            _ => format!("/lib/{}", (process % 100 + binary * binary) % 400),
        };
        let range = Address(base(process, binary))..Address(base(process, binary) + (4 << 20));
        let backing = Backing::BuildId(name.clone().into());
        let mapping = Mapping { range, offset: 0, backing, shared: false, path: name.into() };
        Change::Map(task(process), mapping)
    };
    let exec = Change::Exec(task(process), Name::new(b"service"));
    [exec].into_iter().chain((0..=20).map(map)).map(|change| (0, change))
}

fn fill(ring: &mut Vec<u8>, start: u64, random: &mut Rng, next_process: Choice) {
    ring.clear();
    let mut process = 0;
    for index in 0..ROUND {
        if (index as usize).is_multiple_of(TURN) {
            process = next_process(random, PROCESSES);
        }
        let (mode, code) = match random.u8(..5) {
            0 => (Mode::Kernel, Replay::KERNEL),
            _ => (Mode::User, base(process, skewed(random, 21))),
        };
        let (time, address) =
            (1 + start + index * MILLISECOND, Address(code + 4 * skewed(random, 2000)));
        encode(
            &Sample { time, task: task(process), address, mode, ..Sample::default() },
            LAYOUT,
            ring,
        );
    }
}

fn play(label: &str, next_process: Choice) -> Outcome {
    let (mut replay, mut random) = (Replay::new(0), Rng::with_seed(1));
    replay.play((0..PROCESSES).flat_map(launch).collect(), &mut [], 1);
    let (mut rings, mut times, mut time) = (vec![Vec::new(); CPUS], Times::default(), 0);
    let (in_slice, mut rows) = (ROUNDS_IN_SLICE * ROUND * CPUS as u64, 0);
    for slice in 0..SLICES {
        if slice == 1 {
            times = Times::default();
        }
        for _ in 0..ROUNDS_IN_SLICE {
            rings.iter_mut().for_each(|ring| fill(ring, time, &mut random, next_process));
            // Threads are renamed at 1,000 a second, so that samples must be ordered against changes.
            let rename = |index: u64| {
                let thread = task(random.u64(..PROCESSES));
                (time + index * MILLISECOND, Change::Rename(thread, Name::new(b"service")))
            };
            let changes = (0..ROUND).map(rename).collect();
            let batches =
                rings.iter().zip(0..).map(|(ring, cpu)| Batch::replayed(0, cpu, ring, LAYOUT));
            let mut batches = Vec::from_iter(batches);
            time += ROUND * MILLISECOND;
            times.add(|| replay.play(changes, &mut batches, time))?;
        }
        let samples = times.add(|| replay.cut_detailed(time))?.samples;
        if samples.iter().map(|row| row.sample.count).sum::<u64>() != in_slice {
            return Err("samples are missing".into());
        }
        rows = samples.len();
    }
    let rate = ((SLICES - 1) * in_slice) as f64 / times.of_all_threads;
    println!("flat samples, {label}: {rate:.0} a second; a slice has {in_slice} in {rows} rows");
    Ok(())
}

pub(crate) fn run() -> Outcome {
    play("all processes equally busy", evenly)?;
    play("a few processes busiest", skewed)
}
