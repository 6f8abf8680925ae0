//! The stacks of a real build, dealt out to 256 CPUs and played on one thread and on two.
//!
//! A slice has each sample once, so its stacks are no more alike than the build's were.

use std::collections::BTreeMap;

use libperf::sampling::Batch;
use libstore::{DetailedSlice, Event, Retention, Stack, Writer};
use oprofiled::replay::Replay;

use crate::compilers::{self, LAYOUT, Recording};
use crate::{CPUS, Outcome, TURN, Times};

/// The rings of such a machine wake the drain at about so many samples.
const IN_ROUND: usize = 4096;
const PASSES: usize = 9;

struct Round {
    rings: Vec<Vec<u8>>,
    horizon: u64,
}

fn rounds(recording: &Recording) -> Vec<Round> {
    let round = |samples: &[(u64, u32, Vec<u8>)]| {
        let (mut rings, mut taken) = (vec![Vec::new(); CPUS], BTreeMap::<u32, usize>::new());
        for (_, cpu, record) in samples {
            let position = taken.entry(*cpu).or_default();
            rings[(*position / TURN * 2 + *cpu as usize) % CPUS].extend(record);
            *position += 1;
        }
        Round { rings, horizon: samples.last().map_or(0, |(time, ..)| time + 1) }
    };
    recording.samples.chunks(IN_ROUND).map(round).collect()
}

/// Plays it all as one slice. The processes begin anew, and the unwind tables stay.
fn play(
    replay: &mut Replay,
    recording: &Recording,
    rounds: &[Round],
    times: &mut Times,
) -> Outcome<DetailedSlice> {
    let (mut changes, mut end) = (recording.changes.iter().cloned().peekable(), 0);
    for Round { rings, horizon } in rounds {
        let due = std::iter::from_fn(|| changes.next_if(|(time, _)| time < horizon)).collect();
        let batches =
            rings.iter().zip(0..).map(|(ring, cpu)| Batch::replayed(0, cpu, ring, LAYOUT));
        let mut batches = Vec::from_iter(batches);
        times.add(|| replay.play(due, &mut batches, *horizon))?;
        end = *horizon;
    }
    times.add(|| replay.cut_detailed(end))
}

fn samples_by_end(slice: &DetailedSlice) -> BTreeMap<Stack, u64> {
    let mut counts = BTreeMap::new();
    slice
        .samples
        .iter()
        .for_each(|row| *counts.entry(row.sample.stack).or_default() += row.sample.count);
    counts
}

pub(crate) fn run() -> Outcome {
    let recording = compilers::record()?;
    let (rounds, samples) = (rounds(&recording), recording.samples.len() as f64);
    let rate = |seconds: f64| PASSES as f64 * samples / seconds;
    let mut outcomes = Vec::new();
    for threads in [1, 2] {
        let mut replay = Replay::new(128).with_threads(threads);
        for _ in 0..3 {
            play(&mut replay, &recording, &rounds, &mut Times::default())?;
        }
        let (mut times, mut writing, mut slice) = Default::default();
        for _ in 0..PASSES {
            slice = play(&mut replay, &recording, &rounds, &mut times)?;
            write_to_new_store(slice.clone(), &mut writing)?;
        }
        let Times { elapsed, of_all_threads } = times;
        println!(
            "stacks, {threads} threads: {:.0} a second, and {:.0} a CPU second; the writer alone {:.0}",
            rate(elapsed),
            rate(of_all_threads),
            rate(writing.of_all_threads)
        );
        let (rows, calls, ends) = (slice.samples.len(), slice.calls.len(), samples_by_end(&slice));
        println!("  {samples} samples in {rows} rows and {calls} calls: {ends:?}");
        outcomes.push(ends);
    }
    // With a depth of 0, all that is left is what the drain's own thread does for each sample.
    let (mut replay, mut times) = (Replay::new(0), Times::default());
    for _ in 0..PASSES {
        play(&mut replay, &recording, &rounds, &mut times)?;
    }
    println!("taking them in, which is not shared: {:.0} a second", rate(times.elapsed));

    let whole = outcomes[0].get(&Stack::Complete).copied().unwrap_or(0) as f64;
    let all = outcomes[0].values().sum::<u64>() as f64;
    let is_right = outcomes[0] == outcomes[1] && all == samples && whole > 0.9 * samples;
    Ok(is_right.then_some(()).ok_or("stacks are missing, or differ with the threads")?)
}

/// Every call is new to the store, which is the most that a slice can cost.
fn write_to_new_store(mut slice: DetailedSlice, times: &mut Times) -> Outcome {
    let directory = tempfile::tempdir()?;
    let mut writer = Writer::open(directory.path(), Retention::default())?;
    let [.., any_event] = Event::of_waits(1);
    (slice.events, slice.end) = (vec![any_event], 1);
    Ok(times.add(|| writer.append_detailed(slice))??)
}
