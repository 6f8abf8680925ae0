//! Histories of processes, with what `/proc` showed of them, replayed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use libperf::procfs::{self, Details};
use libperf::sampling::{Attachments, Change, Name, Sample};
use libstore::{DetailedSlice, Process};

use super::tests::{exec, mapping, sample, task};
use crate::model::{Clocks, Lookup, Reply, SampleStream, StreamInfo, User};
use crate::replay::{Replay, finish};

const MS: u64 = 1_000_000;
const SECOND: u64 = 1000 * MS;

/// Samples that were never in a ring.
impl SampleStream<'static> for &[Sample<'_>] {
    fn unread(&self) -> [&'static [u8]; 2] {
        [&[], &[]]
    }

    fn info(&self) -> StreamInfo {
        StreamInfo { channel: 0, cpu: 0, has_stacks: false, has_copies: false }
    }

    fn read_before(
        &mut self,
        limit: u64,
        mut each: impl FnMut(&Sample, Attachments),
    ) -> Option<u64> {
        let due;
        (due, *self) = self.split_at(self.partition_point(|sample| sample.time < limit));
        due.iter().for_each(|sample| each(sample, Attachments::default()));
        self.first().map(|sample| sample.time)
    }
}

/// One round, with the time and the PID of each sample. Gives the PIDs whose details it asks for.
fn play(
    replay: &mut Replay,
    changes: &[(u64, Change)],
    samples: &[(u64, u32)],
    horizon: u64,
) -> Vec<u32> {
    let samples = Vec::from_iter(samples.iter().map(|&(time, pid)| sample(time, pid, 0x1000)));
    replay.aggregator.add_changes(changes.to_vec());
    replay.aggregator.advance(&mut [&samples[..]], horizon);
    let pid = |lookup| match lookup {
        Lookup::Details(pid) | Lookup::ChangeableDetails(pid) => Some(pid),
        _ => None,
    };
    replay.aggregator.take_questions().lookups.into_iter().filter_map(pid).collect()
}

fn fork(time: u64, child: u32, parent: u32) -> (u64, Change) {
    (time, Change::Fork { child: task(child), parent: task(parent) })
}

/// `/proc` shows a process of user 33 that began 20 ms after the boot.
fn show(replay: &mut Replay, pid: u32, read_during: Range<u64>, arguments: &str) {
    let mut details = Details::default();
    (details.pid, details.read_during, details.parent) = (pid, read_during, 1);
    (details.start, details.command_line) = (Some(Duration::from_millis(20)), arguments.into());
    replay.aggregator.add_reply(Reply::Details(details, User { id: 33, name: "web".into() }), 0);
}

/// A replay in which process 7 runs `/shell`, and has been read.
fn with_shell() -> Replay {
    let mut replay = Replay::new(0);
    show(&mut replay, 7, 2..3, "shell -i");
    play(&mut replay, &exec(1, 7, "/shell"), &[], 4);
    replay
}

/// The samples of each process, as "PID executable: arguments".
#[track_caller]
fn assert_processes(slice: &DetailedSlice, expected: &[(&str, u64)]) {
    let describe = |it: &Process| {
        format!("{} {}: {}", it.pid, it.executable.display(), it.command_line.display())
    };
    let mut counts = BTreeMap::new();
    for row in &slice.samples {
        let process = row.process.map(|id| describe(&slice.processes[id.index()]));
        *counts.entry(process.unwrap_or("unknown".into())).or_default() += row.sample.count;
    }
    assert_eq!(counts, expected.iter().map(|&(name, count)| (name.to_owned(), count)).collect());
}

#[test]
fn a_child_has_its_parents_arguments_until_its_exec_and_its_own_from_then_on() {
    let mut replay = with_shell();
    show(&mut replay, 8, 36 * MS..37 * MS, "job 42");
    let changes = [&[fork(31 * MS, 8, 7)][..], &exec(34 * MS, 8, "/job")].concat();
    play(&mut replay, &changes, &[(32 * MS, 8), (35 * MS, 8), (38 * MS, 8)], 40 * MS);
    let slice = replay.cut_detailed(40 * MS);
    assert_processes(&slice, &[("8 /shell: shell -i", 1), ("8 /job: job 42", 2)]);
    for it in &slice.processes {
        let expected = ([1; 16], 20 * MS as i64, 7, Some(33), "web", Some("name"));
        assert_eq!(
            (it.boot, it.start, it.parent, it.uid, &*it.user, it.command.to_str()),
            expected
        );
    }
}

#[test]
fn an_exec_of_a_program_that_ran_before_is_told_from_it() {
    let mut replay = with_shell();
    let execs = [exec(10, 7, "/shell"), exec(20, 7, "/job"), exec(30, 7, "/shell")].concat();
    play(&mut replay, &execs, &[(5, 7), (15, 7), (25, 7), (35, 7)], 40);
    let processes = replay.cut_detailed(40).processes;
    let identities = BTreeSet::from_iter(processes.iter().map(|it| (&it.executable, it.start)));
    assert_eq!(identities.len(), 4, "{processes:?}");
}

#[test]
fn a_program_that_was_never_read_does_not_have_the_user_from_before_its_exec() {
    let mut replay = with_shell();
    play(&mut replay, &exec(10, 7, "/job"), &[(15, 7)], 40);
    let processes = replay.cut_detailed(40).processes;
    assert_eq!(Vec::from_iter(processes.iter().map(|it| it.uid)), [None]);
}

#[test]
fn arguments_that_may_be_another_programs_are_given_to_none() {
    let second_exec = exec(50, 8, "/second").to_vec();
    let reuse = [&[(49, Change::Exit(task(8))), fork(50, 8, 7)][..], &second_exec].concat();
    for changes in [second_exec, reuse] {
        // The reply comes in the round of the change, or only after it.
        for (read_during, is_late) in [(45..55, false), (45..55, true), (30..40, true)] {
            let mut replay = with_shell();
            play(
                &mut replay,
                &[&[fork(10, 8, 7)][..], &exec(11, 8, "/first")].concat(),
                &[(20, 8)],
                25,
            );
            if is_late {
                play(&mut replay, &changes, &[], 60);
            }
            show(&mut replay, 8, read_during, "whose?");
            play(&mut replay, if is_late { &[] } else { &changes }, &[(70, 8)], 80);
            assert_processes(&replay.cut_detailed(80), &[("8 /first: ", 1), ("8 /second: ", 1)]);
        }
    }
}

#[test]
fn an_ended_process_gets_nothing_from_an_unseen_heir_of_its_pid() {
    let mut replay = with_shell();
    show(&mut replay, 7, 30..40, "heir");
    play(&mut replay, &[(20, Change::Exit(task(7)))], &[(10, 7)], 50);
    assert_processes(&replay.cut_detailed(50), &[("7 /shell: shell -i", 1)]);
}

#[test]
fn details_from_before_or_during_lost_records_are_dropped() {
    for read_during in [22..28, 25..45] {
        let mut replay = with_shell();
        let seen = procfs::Process {
            pid: 7,
            time: 41,
            executable: Some("/other".into()),
            threads: vec![(7, Name::new(b"name"))],
            mappings: vec![mapping("/other", 0x1000)],
            ..procfs::Process::default()
        };
        replay.aggregator.add_reply(Reply::Process(seen), 0);
        show(&mut replay, 7, read_during, "stale");
        show(&mut replay, 7, 46..47, "");
        let gap = [(20, Change::GapBegins), (30, Change::GapEnds)];
        play(&mut replay, &gap, &[(10, 7), (50, 7)], 60);
        assert_processes(&replay.cut_detailed(60), &[("7 /shell: shell -i", 1), ("7 /other: ", 1)]);
    }
}

#[test]
fn an_exec_that_is_seen_while_others_are_lost_gets_no_arguments() {
    let mut replay = with_shell();
    let changes = [&[(20, Change::GapBegins), (40, Change::GapEnds)][..], &exec(21, 7, "/seen")];
    replay.aggregator.add_changes(changes.concat());
    show(&mut replay, 7, 30..31, "unseen");
    replay.aggregator.advance(&mut [&[sample(22, 7, Replay::KERNEL)][..]], 50);
    assert_processes(&replay.cut_detailed(50), &[("unknown", 1)]);
}

#[test]
fn a_child_that_was_gone_before_its_parent_was_read_has_the_parents_arguments() {
    let mut replay = with_shell();
    show(&mut replay, 7, 30..31, "make all");
    let changes = [&exec(10, 7, "/make")[..], &[fork(11, 8, 7), (13, Change::Exit(task(8)))]];
    play(&mut replay, &changes.concat(), &[(12, 8)], 5 * SECOND);
    assert_processes(&replay.cut_detailed(5 * SECOND), &[("8 /make: make all", 1)]);
}

#[test]
fn a_start_that_a_slice_has_stays_when_the_details_come_later() {
    let mut replay = with_shell();
    play(&mut replay, &[fork(31 * MS, 8, 7)], &[(32 * MS, 8)], 40 * MS);
    let first = replay.cut_detailed(40 * MS);
    show(&mut replay, 8, 41 * MS..42 * MS, "worker: idle");
    play(&mut replay, &[], &[(43 * MS, 8)], 50 * MS);
    let second = replay.cut_detailed(50 * MS);
    assert_processes(&second, &[("8 /shell: worker: idle", 1)]);
    assert_eq!([first.processes[0].start, second.processes[0].start], [30 * MS as i64; 2]);
}

#[test]
fn a_slice_waits_for_its_processes_but_not_for_ever() {
    let ended_in_exec = || {
        let (mut replay, [begin, _]) = (with_shell(), exec(10, 7, ""));
        replay.aggregator.add_changes([begin]);
        replay.aggregator.advance(&mut [&[sample(11, 7, Replay::KERNEL)][..]], 20);
        replay.aggregator.end_slice(DetailedSlice::default());
        assert!(
            replay.aggregator.close_settled_slice(20).is_none(),
            "its program is not mapped yet"
        );
        replay
    };
    let mut replay = ended_in_exec();
    show(&mut replay, 7, 22..23, "job");
    play(&mut replay, &[(21, Change::Map(task(7), mapping("/job", 0x1000)))], &[], 30);
    assert!(replay.aggregator.close_settled_slice(19).is_none(), "a lookup is unanswered");
    assert_processes(
        &finish(replay.aggregator.close_settled_slice(20).unwrap()),
        &[("7 /job: job", 1)],
    );

    let mut replay = ended_in_exec();
    play(&mut replay, &[], &[], 2 * SECOND);
    assert_processes(&finish(replay.aggregator.close_settled_slice(0).unwrap()), &[("unknown", 1)]);
}

#[test]
fn a_process_is_read_often_while_young_and_then_only_as_it_is_sampled() {
    let read_at = |is_sampled: bool| {
        let (mut replay, began) = (Replay::new(0), 10 * SECOND);
        replay.aggregator.add_changes(exec(began, 7, "/a"));
        let is_read = |&age: &u64| {
            let samples = Vec::from_iter(is_sampled.then_some((began + age * MS, 7)));
            play(&mut replay, &[], &samples, began + age * MS + 1) == [7]
        };
        Vec::from_iter((5..300_000).step_by(5).filter(is_read))
    };
    assert_eq!(read_at(false), [5, 125]);
    let ages = read_at(true);
    assert!(ages.len() < 25 && ages.last() > Some(&240_000), "{ages:?}");
    assert!(ages.windows(2).all(|pair| pair[1] <= pair[0] + pair[0].max(250) + 15), "{ages:?}");
}

#[test]
fn a_reading_that_came_too_soon_is_repeated() {
    let is_repeated = |age: u64, arguments: &str| {
        let (mut replay, began) = (Replay::new(0), 10 * SECOND);
        let read_at = began + age * MS;
        assert_eq!(play(&mut replay, &exec(began, 7, "/a"), &[], read_at), [7]);
        show(&mut replay, 7, read_at..read_at + 1, arguments);
        play(&mut replay, &[], &[], read_at + 11 * MS) == [7]
    };
    assert!(is_repeated(1, "a"), "it may not have taken its user yet");
    assert!(is_repeated(9, ""), "its exec was still under way");
    assert!(!is_repeated(9, "a"));
}

#[test]
fn a_start_is_read_if_the_fork_leaves_it_in_doubt_or_the_process_lasts() {
    let is_read_by = |forked_at: u64, age: u64| {
        let mut replay = with_shell();
        replay.aggregator.add_changes([fork(forked_at, 8, 7)]);
        replay
            .aggregator
            .advance(&mut [&[sample(forked_at + age, 8, 0x1000)][..]], forked_at + age + 1);
        replay.aggregator.take_questions().lookups.contains(&Lookup::Details(8))
    };
    assert!(is_read_by(SECOND + 1, 20 * MS));
    assert!(!is_read_by(SECOND + 5 * MS, 20 * MS));
    assert!(is_read_by(SECOND + 5 * MS, 2 * SECOND));
}

#[test]
fn a_storm_of_forks_costs_bounded_readings_and_leaves_only_its_sampled_processes() {
    let mut replay = with_shell();
    let (mut readings, mut sampled_were_read) = (0, 0);
    // For 10 s, 5,000 children a second, which live for 50 ms. One in a round is sampled.
    for round in 1000..2000u32 {
        let (time, pids) = (u64::from(round) * 10 * MS, 50 * round..50 * round + 50);
        let life = |pid| [fork(time, pid, 7), (time + 50 * MS, Change::Exit(task(pid)))];
        let changes = Vec::from_iter(pids.clone().flat_map(life));
        let asked = play(&mut replay, &changes, &[(time + 1, pids.start)], time + 10 * MS);
        readings += asked.iter().filter(|&pid| pid % 50 != 0).count();
        sampled_were_read += usize::from(asked.contains(&pids.start));
    }
    assert_eq!(sampled_were_read, 1000);
    assert!((2000..=2400).contains(&readings), "{readings}");
    play(&mut replay, &[], &[], 30 * SECOND);
    let slice = replay.cut_detailed(30 * SECOND);
    assert_eq!((slice.processes.len(), slice.contexts.len()), (1000, 1));
    assert_eq!(
        (replay.aggregator.process_count(), replay.aggregator.processes.ended.len()),
        (1, 0)
    );
}

#[test]
fn ticks_are_seconds_of_the_day_and_count_towards_a_slices_size() {
    let mut replay = with_shell();
    let clocks = Clocks { offset: (1000 * SECOND + 700 * MS) as i64, boot: 0 };
    replay.aggregator.begin_slice(clocks.time_of_day(4), clocks);
    let samples = [299, 300, 301, 5300].map(|millis| (millis * MS, 7));
    play(&mut replay, &[], &samples[..1], 300 * MS);
    let entries = replay.aggregator.slice_entries();
    play(&mut replay, &[], &samples[1..], 6 * SECOND);
    assert_eq!(replay.aggregator.slice_entries(), entries + 2);
    let slice = replay.cut_detailed(6 * SECOND);
    let second = |tick| slice.details.ticks.range(tick, 0..i64::MAX).start as u64 / SECOND;
    let counts = slice.samples.iter().map(|row| (second(row.tick), row.sample.count));
    assert_eq!(BTreeMap::from_iter(counts), [(1000, 1), (1001, 2), (1006, 1)].into());
}

#[test]
fn processes_and_their_arguments_count_towards_a_slices_size() {
    let entries_of_100_children = |arguments: &str| {
        let mut replay = with_shell();
        show(&mut replay, 7, 5..6, arguments);
        let forks = Vec::from_iter((100..200).map(|pid| fork(10, pid, 7)));
        play(&mut replay, &forks, &Vec::from_iter((100..200).map(|pid| (11, pid))), 20);
        replay.aggregator.slice_entries()
    };
    assert!((900..1000).contains(&entries_of_100_children("x")));
    assert!(entries_of_100_children(&"x".repeat(4096)) > 7000);
}

#[test]
fn more_sums_than_the_table_holds_lose_no_sample() {
    let mut replay = with_shell();
    let samples = Vec::from_iter((0..20_000).map(|n| sample(10 + n, 7, 0x1000 + n % 4000)));
    replay.aggregator.advance(&mut [&samples[..]], SECOND);
    let mut counts = BTreeMap::<u64, u64>::new();
    for sample in replay.cut(SECOND).samples {
        *counts.entry(sample.leaf.offset).or_default() += sample.count;
    }
    assert_eq!(counts, (0x100..0x100 + 4000).map(|offset| (offset, 5)).collect());
}
