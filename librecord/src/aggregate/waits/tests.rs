//! Histories of waits, replayed.

use std::collections::BTreeMap;
use std::ops::Range;

use libperf::sampling::waits::{Activity, SleepingStack, Unfinished, WaitPart};
use libperf::sampling::{Batch, Task};
use libstore::{DetailedSlice, SECOND, Stack, ThreadState, Time};
use proptest::prelude::*;

use super::Wait;
use super::sleepers::MOST_READINGS;
use crate::aggregate::tests::{exec, task};
use crate::model::{Clocks, Reply};
use crate::replay::{Replay, finish};

const MS: u64 = 1_000_000;

fn started() -> Replay {
    let mut replay = Replay::new(8);
    replay.aggregator.has_waits = true;
    replay.play(exec(0, 7, "/a").into(), &mut [], 1);
    replay
}

fn end_slice(replay: &mut Replay, time: u64) {
    replay.play(Vec::new(), &mut [] as &mut [Batch], time);
    replay.aggregator.end_slice(DetailedSlice::default());
    replay.aggregator.begin_slice(time as Time, Clocks::default());
}

fn add(replay: &mut Replay, state: Activity, span: Range<u64>, weight: u64) {
    let mut part = WaitPart::whole(state, span.clone());
    part.weight = weight;
    replay.aggregator.add_wait(Wait::without_frames(task(7), span.end, &[part]));
}

fn close(replay: &mut Replay) -> DetailedSlice {
    finish(replay.aggregator.close_slice().unwrap())
}

/// Milliseconds by the second since 0.
fn by_second(slice: &DetailedSlice) -> Vec<(Time, u64)> {
    let mut sums = BTreeMap::new();
    for row in &slice.samples {
        let start = slice.details.ticks.range(row.tick, 0..Time::MAX).start;
        *sums.entry(start / SECOND).or_default() += row.sample.period / MS;
    }
    sums.into_iter().collect()
}

#[test]
fn a_wait_that_ends_before_the_cut_is_shared_between_its_slices() {
    let mut replay = started();
    end_slice(&mut replay, 10_000 * MS);
    add(&mut replay, Activity::Sleeping, 7500 * MS..10_050 * MS, 2550 * MS);
    assert!(replay.aggregator.close_settled_slice(u64::MAX).is_none(), "it waits for the cut");
    replay.aggregator.add_cut_waits(&[], 10_000 * MS, 10_100 * MS);
    let first = finish(replay.aggregator.close_settled_slice(u64::MAX).unwrap());
    assert_eq!(by_second(&first), [(7, 500), (8, 1000), (9, 1000)]);
    assert_eq!(first.samples[0].sample.leaf.offset, ThreadState::Sleeping as u64);
    end_slice(&mut replay, 20_000 * MS);
    assert_eq!(by_second(&close(&mut replay)), [(10, 50)]);
}

#[test]
fn a_wait_that_weighs_more_than_its_length_is_marked() {
    let mut replay = started();
    add(&mut replay, Activity::Sleeping, 10 * MS..20 * MS, 10 * MS);
    add(&mut replay, Activity::Sleeping, 30 * MS..40 * MS, 70 * MS);
    end_slice(&mut replay, 1000 * MS);
    let rows = close(&mut replay).samples.into_iter().map(|row| row.sample);
    let marks = rows.map(|it| (it.period / MS, ThreadState::is_estimate(it.leaf.offset)));
    assert_eq!(BTreeMap::from_iter(marks), BTreeMap::from([(10, false), (70, true)]));
}

/// A crowd at one place, and a thread at another.
fn sleepers(from: u64) -> Vec<Unfinished> {
    let sleeper = |tid| {
        let mut sleeper = Unfinished::new(Task { pid: 7, tid }, 5, Activity::Sleeping);
        (sleeper.from, sleeper.instruction_pointer) = (from, u64::from(tid == 500));
        sleeper
    };
    (1..=600).map(sleeper).collect()
}

#[test]
fn of_too_many_sleepers_the_odd_one_is_read_and_the_sum_is_whole() {
    let mut replay = started();
    let mut readings = Vec::new();
    for slice in 0..8 {
        let (from, until) = (slice * 10_000 * MS, (slice + 1) * 10_000 * MS);
        end_slice(&mut replay, until);
        let chosen = replay.aggregator.choose_sleepers(&sleepers(from));
        assert!(slice > 0 || chosen.contains(&500));
        for &tid in &chosen {
            let stack = SleepingStack::default();
            replay.aggregator.add_reply(Reply::Sleeper { tid, left_at: 5, stack }, until);
        }
        readings.push(chosen.len());
        replay.aggregator.add_cut_waits(&sleepers(from), until, until);
        let rows = close(&mut replay).samples;
        let sum: u64 = rows.iter().map(|row| row.sample.period).sum();
        assert!(sum.abs_diff(600 * 10_000 * MS) < MS, "{sum}");
        assert!(rows.iter().all(|row| row.sample.stack != Stack::Shed));
    }
    assert!(readings.iter().all(|&count| count <= MOST_READINGS));
    assert_eq!(readings.iter().sum::<usize>(), 600, "each is read once: {readings:?}");
}

proptest! {
    #![proptest_config(harness::seeded(200))]

    #[test]
    fn no_nanosecond_is_lost_or_made(
        waits in prop::collection::vec((1..9000 * MS, 0..9000 * MS, 1..1u64 << 45), 1..8),
        end in 1..18_000 * MS,
    ) {
        let mut replay = started();
        end_slice(&mut replay, end);
        for &(start, length, weight) in &waits {
            add(&mut replay, Activity::Queued, start..start + length, weight);
        }
        end_slice(&mut replay, 20_000 * MS);
        let rows = [close(&mut replay).samples, close(&mut replay).samples].concat();
        let stored: u64 = rows.iter().map(|row| row.sample.period).sum();
        prop_assert_eq!(stored, waits.iter().map(|(.., weight)| weight).sum::<u64>());
    }
}
