//! The recorder's speed on a machine of 256 CPUs and 10,000 processes, from made-up records:
//! `cargo bench --bench replay`. The time is this thread's CPU time, from decoding
//! to closing each slice.

#![allow(clippy::print_stdout, reason = "a benchmark's product is what it prints")]

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use libperf::sampling::{
    Address, Backing, Batch, Change, Layout, Mapping, Mode, Name, Sample, Task, UserStack,
};
use libstore::Stack;
use nix::time::ClockId;
use oprofiled::replay::{Replay, encode};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const CPUS: u32 = 256;
const PROCESSES: u64 = 10_000;
const ROUND: u64 = 125_000_000;
const ROUNDS: u64 = 80;
/// A CPU runs one process for this many samples.
const TURN: u64 = 4;

struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % bound
    }

    /// Each order of magnitude is about as likely as the next, as in real profiles.
    fn skewed(&mut self, bound: u64) -> u64 {
        (bound as f64).powf(self.below(1 << 20) as f64 / f64::from(1 << 20)) as u64 - 1
    }
}

fn task(process: u64) -> Task {
    Task { pid: process as u32 + 1, tid: process as u32 + 1 }
}

fn processes(mappings_of: impl Fn(u64) -> Vec<Mapping>) -> Vec<(u64, Change)> {
    let history = |process| {
        let maps = mappings_of(process)
            .into_iter()
            .map(move |mapping| Change::Map(task(process), mapping));
        [Change::Exec(task(process), Name::new(b"service"))]
            .into_iter()
            .chain(maps)
            .map(|change| (0, change))
    };
    (0..PROCESSES).flat_map(history).collect()
}

/// Plays two slices at `rate` on every CPU, and prints the speed of the second.
fn play<'a>(
    label: &str,
    mut replay: Replay,
    layout: Layout,
    rate: u64,
    next_process: fn(&mut Random, u64) -> u64,
    mut sample: impl FnMut(u64, &mut Random) -> Sample<'a>,
) -> Outcome {
    let cpu_time = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    let (mut random, mut spent) = (Random(1), Duration::ZERO);
    let mut rings = vec![Vec::new(); CPUS as usize];
    let each_round = rate * ROUND / 1_000_000_000;
    for round in 0..2 * ROUNDS {
        if round == ROUNDS {
            (_, spent) = (replay.cut(ROUNDS * ROUND), Duration::ZERO);
        }
        for ring in &mut rings {
            ring.clear();
            let mut process = 0;
            for index in 0..each_round {
                process =
                    if index % TURN == 0 { next_process(&mut random, PROCESSES) } else { process };
                let time = 1 + round * ROUND + index * (ROUND / each_round);
                encode(
                    &Sample { time, task: task(process), ..sample(process, &mut random) },
                    layout,
                    ring,
                );
            }
        }
        // Threads are renamed at 1,000 a second, so that samples must be ordered against changes.
        let rename = |index: u64| {
            (
                round * ROUND + index * 1_000_000,
                Change::Rename(task(random.below(PROCESSES)), Name::new(b"service")),
            )
        };
        let changes = (0..125).map(rename).collect();
        let mut batches: Vec<_> = rings
            .iter()
            .zip(0..)
            .map(|(ring, cpu)| Batch::replayed(0, cpu, ring, layout))
            .collect();
        let start = cpu_time()?;
        replay.play(changes, &mut batches, (round + 1) * ROUND);
        spent += cpu_time()? - start;
    }
    let start = cpu_time()?;
    let slice = replay.cut(2 * ROUNDS * ROUND);
    spent += cpu_time()? - start;

    let is_right = |sample: &&libstore::Sample| {
        sample.stack == if layout.chain { Stack::Complete } else { Stack::NotRecorded }
    };
    let (right, all) = (
        slice.samples.iter().filter(is_right).map(|sample| sample.count).sum::<u64>(),
        ROUNDS * each_round * u64::from(CPUS),
    );
    let (rows, calls) = (slice.samples.len(), slice.calls.len());
    println!(
        "{label}: {:.0} a second; {right} of {all} whole, in {rows} rows and {calls} calls",
        all as f64 / spent.as_secs_f64()
    );
    Ok(())
}

/// 100 programs with 20 of 400 libraries each, at addresses of each process's own.
fn flat(label: &str, next_process: fn(&mut Random, u64) -> u64) -> Outcome {
    let base = |process: u64, index: u64| (0x7f00 << 32) + (process << 12) + (index << 28);
    let mapping = |process: u64, index: u64| {
        let name = if index == 0 {
            format!("/bin/{}", process % 100)
        } else {
            format!("/lib/{}", (process % 100 + index * index) % 400)
        };
        let range = Address(base(process, index))..Address(base(process, index) + (4 << 20));
        Mapping {
            range,
            offset: 0,
            backing: Backing::BuildId(name.clone().into()),
            shared: false,
            path: name.into(),
        }
    };
    let mut replay = Replay::new(0);
    replay.play(
        processes(|process| (0..=20).map(|index| mapping(process, index)).collect()),
        &mut [],
        1,
    );
    let layout = Layout { fixed_period: Some(1_000_000), cgroup: true, ..Layout::default() };
    play(label, replay, layout, 1000, next_process, |process, random| match random.below(5) {
        0 => Sample {
            address: Address(Replay::KERNEL + 4 * random.skewed(2000)),
            mode: Mode::Kernel,
            ..Sample::default()
        },
        _ => Sample {
            address: Address(base(process, random.skewed(21)) + 4 * random.skewed(2000)),
            ..Sample::default()
        },
    })
}

/// Every process has the stack that a real program took of itself.
fn stacks() -> Outcome {
    let directory = tempfile::tempdir()?;
    let source = include_str!("deep.c");
    let program =
        harness::compile_c(directory.path(), "deep", source, &["-O2", "-fomit-frame-pointer"]);
    let mut child = Command::new(program)
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped())
        .spawn()?;
    let mut snapshot = Vec::new();
    std::io::copy(child.stdout.as_mut().ok_or("no pipe")?, &mut snapshot)?;
    let mappings = libperf::procfs::process(child.id()).mappings;
    child.wait()?;
    let (registers, bytes) = snapshot.split_at_checked(32).ok_or("no snapshot")?;
    let [ip, sp, fp, lr] =
        std::array::from_fn(|index| u64::from_ne_bytes(registers.as_chunks().0[index]));

    let identified =
        |mapping: &Mapping| Mapping { backing: Backing::BuildId(vec![1]), ..mapping.clone() };
    let files: Vec<_> = mappings
        .iter()
        .filter(|mapping| Path::is_absolute(&mapping.path))
        .map(identified)
        .collect();
    let mut replay = Replay::new(128);
    replay.play(processes(|_| files.clone()), &mut [], 1);
    let layout =
        Layout { fixed_period: Some(10_000_000), chain: true, user_stack: true, cgroup: true };
    let user_stack = Some(UserStack { ip, sp, fp, lr, is_32_bit: false, bytes });
    play("unwound stacks", replay, layout, 96, Random::below, |_, _| Sample {
        address: Address(ip),
        user_stack,
        ..Sample::default()
    })
}

fn main() -> Outcome {
    flat("flat samples, all processes equally busy", Random::below)?;
    flat("flat samples, a few processes busiest", Random::skewed)?;
    stacks()
}
