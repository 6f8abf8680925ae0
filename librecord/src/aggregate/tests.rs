//! Histories with known answers, replayed.

use std::collections::BTreeMap;

use libperf::procfs::{self, Module};
use libperf::sampling::{
    Address, Backing, Batch, Change, Layout, Mapping, Mode, Name, Sample, Task,
};
use libstore::{Cause, Caveat, Slice};
use proptest::prelude::*;

use super::{Channel, Scope};
use crate::model::{KernelLayout, Reply};
use crate::replay::{Replay, encode};

const LAYOUT: Layout =
    Layout { fixed_period: Some(10), chain: false, user_stack: false, cgroup: false };
const MODULES: u64 = 0xffff_ffff_c000_0000;

pub(super) fn task(pid: u32) -> Task {
    Task { pid, tid: pid }
}

pub(super) fn mapping(path: &str, start: u64) -> Mapping {
    let (range, backing) = (Address(start)..Address(start + 0x1000), Backing::BuildId(path.into()));
    Mapping { range, offset: 0x100, backing, shared: false, path: path.into() }
}

pub(super) fn exec(time: u64, pid: u32, path: &str) -> [(u64, Change); 2] {
    [
        (time, Change::Exec(task(pid), Name::new(b"name"))),
        (time, Change::Map(task(pid), mapping(path, 0x1000))),
    ]
}

pub(super) fn sample(time: u64, pid: u32, address: u64) -> Sample<'static> {
    let mode = if address >> 63 == 1 { Mode::Kernel } else { Mode::User };
    Sample { time, task: task(pid), address: Address(address), mode, ..Sample::default() }
}

/// Plays one round, with a list of samples for each CPU.
fn play(replay: &mut Replay, changes: Vec<(u64, Change)>, cpus: &[&[Sample]], horizon: u64) {
    let rings = Vec::from_iter(cpus.iter().map(|samples| {
        let mut ring = Vec::new();
        samples.iter().for_each(|sample| encode(sample, LAYOUT, &mut ring));
        ring
    }));
    let batches = rings.iter().zip(0..).map(|(ring, cpu)| Batch::replayed(0, cpu, ring, LAYOUT));
    replay.play(changes, &mut batches.collect::<Vec<_>>(), horizon);
}

/// Samples by "application image+offset", and losses by cause.
fn outcome(slice: &Slice) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for sample in &slice.samples {
        assert_eq!(sample.period, 10 * sample.count);
        let application = slice.contexts[sample.context.0 as usize].application.display();
        let image = slice.images[sample.leaf.image.0 as usize].paths[0].display();
        *counts.entry(format!("{application} {image}+{:x}", sample.leaf.offset)).or_default() +=
            sample.count;
    }
    counts.extend(slice.losses.iter().map(|loss| (loss.cause.to_string(), loss.samples)));
    counts
}

#[track_caller]
fn assert_outcome(replay: &mut Replay, expected: &[(&str, u64)]) {
    let expected = expected.iter().map(|&(place, count)| (place.to_owned(), count));
    assert_eq!(outcome(&replay.cut(0)), expected.collect());
}

#[test]
fn a_mapping_on_one_cpu_serves_the_next_sample_on_another() {
    let mut replay = Replay::new(0);
    let changes = [exec(20, 7, "/b"), exec(10, 7, "/a")].concat();
    let (first, second) = (
        [sample(11, 7, 0x1001), sample(20, 7, 0x1002)],
        [sample(19, 7, 0x1003), sample(18, 7, 0x1003)],
    );
    play(&mut replay, changes, &[&first, &second], 100);
    assert_outcome(&mut replay, &[("/a /a+101", 1), ("/a /a+103", 2), ("/b /b+102", 1)]);
}

#[test]
fn an_exec_is_the_new_programs_from_its_first_instant() {
    let mut replay = Replay::new(0);
    let [begin, (_, map)] = exec(20, 7, "/b");
    play(
        &mut replay,
        [&exec(10, 7, "/a")[..], &[begin]].concat(),
        &[&[sample(21, 7, Replay::KERNEL)]],
        22,
    );
    play(&mut replay, vec![(25, map)], &[], 30);
    assert_outcome(&mut replay, &[("/b kallsyms+0", 1)]);
}

#[test]
fn a_reused_pid_outlives_the_reaping_of_its_first_owner() {
    let mut replay = Replay::new(0);
    let reuse =
        [(20, Change::Exit(task(7))), (30, Change::Fork { child: task(7), parent: task(8) })];
    play(&mut replay, [exec(10, 7, "/a"), exec(10, 8, "/b"), reuse].concat(), &[], 5_000_000_000);
    play(
        &mut replay,
        vec![(5_000_000_001, Change::Exit(task(8)))],
        &[&[sample(5_000_000_002, 7, 0x1000)]],
        9_000_000_000,
    );
    assert_outcome(&mut replay, &[("/b /b+100", 1)]);
    assert_eq!(replay.aggregator.process_count(), 1);
}

#[test]
fn after_lost_mappings_nothing_is_named_until_a_scan() {
    let mut replay = Replay::new(0);
    let changes = [exec(10, 7, "/a"), [(20, Change::GapBegins), (30, Change::GapEnds)]].concat();
    play(&mut replay, changes, &[&[15, 25, 35].map(|time| sample(time, 7, 0x1000))], 40);
    let seen = |time, path: &str| procfs::Process {
        pid: 7,
        time,
        executable: Some(path.into()),
        threads: vec![(7, Name::new(b"name"))],
        mappings: vec![mapping(path, 0x1000)],
        ..procfs::Process::default()
    };
    replay.aggregator.add_reply(Reply::Process(seen(18, "/a")), 45);
    replay.aggregator.add_reply(Reply::Process(seen(41, "/b")), 45);
    replay.aggregator.add_reply(Reply::Scanned { began: 41, pid: None }, 45);
    play(&mut replay, Vec::new(), &[&[sample(50, 7, 0x1000), sample(51, 7, 0x9000)]], 60);
    assert_outcome(
        &mut replay,
        &[("/a /a+100", 1), ("/b /b+100", 1), ("lost mapping records", 2), ("no mapping", 1)],
    );
}

#[test]
fn processes_outside_our_pid_namespace_get_no_names_from_each_other() {
    let mut replay = Replay::new(0);
    play(&mut replay, exec(10, 0, "/outsider").into(), &[&[sample(20, 0, 0x1000)]], 30);
    assert_outcome(&mut replay, &[("no mapping", 1)]);
}

#[test]
fn boots_with_different_layouts_give_one_image_and_offset() {
    let boot = |base: u64| {
        let mut replay = Replay::new(0);
        let idle = std::iter::once(base + 0x500..base + 0x600).collect();
        replay.aggregator.add_reply(
            Reply::Kernel(KernelLayout {
                text: Some(base..base + 0x1000),
                idle,
                ..KernelLayout::default()
            }),
            0,
        );
        play(
            &mut replay,
            Vec::new(),
            &[&[sample(1, 0, base + 0x123), sample(2, 0, base + 0x500)]],
            9,
        );
        replay.cut(0)
    };
    let (first, second) = (boot(0xffff_ffff_9000_0000), boot(0xffff_ffff_a220_0000));
    assert_eq!(
        outcome(&first),
        [("kallsyms kallsyms+123".into(), 1)].into(),
        "interrupts stay and idling goes"
    );
    assert_eq!((outcome(&second), second.images), (outcome(&first), first.images));
}

#[test]
fn modules_and_programs_at_one_address_keep_the_names_of_their_time() {
    let mut replay = Replay::new(0);
    let range = Address(MODULES)..Address(MODULES + 0x1000);
    for (time, name) in [(10, "first"), (20, "second")] {
        replay.aggregator.set_modules(vec![Module { name: name.into(), range: range.clone() }]);
        play(&mut replay, exec(time, 7, "/a").into(), &[&[sample(time, 7, MODULES + 4)]], time + 1);
    }
    replay.aggregator.set_modules(Vec::new());
    let changes = vec![
        (30, Change::CodeLoaded(range, "bpf_prog".into())),
        (40, Change::CodeUnloaded(Address(MODULES))),
    ];
    play(&mut replay, changes, &[&[sample(35, 7, MODULES + 4), sample(45, 7, MODULES + 4)]], 50);
    let places = ["/a first+4", "/a second+4", "/a bpf_prog+4", "/a kernel (addresses hidden)+0"];
    assert_outcome(&mut replay, &places.map(|place| (place, 1)));
}

#[derive(Clone, Debug)]
enum Step {
    Exec(u32, u8),
    Fork(u32, u32),
    Map(u32, u8, u64),
    Sample(u32, u64, usize),
    Guest(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let (pid, page) = (|| 1..5u32, || 1..4u64);
    prop_oneof![
        1 => (pid(), 0..4u8).prop_map(|(pid, file)| Step::Exec(pid, file)),
        1 => (pid(), pid()).prop_map(|(child, parent)| Step::Fork(child, parent)),
        2 => (pid(), 0..4u8, page()).prop_map(|(pid, file, page)| Step::Map(pid, file, page)),
        8 => (pid(), page(), 0..3usize).prop_map(|(pid, page, cpu)| Step::Sample(pid, page, cpu)),
        1 => (0..3usize).prop_map(Step::Guest),
    ]
}

proptest! {
    #![proptest_config(harness::seeded(300))]

    #[test]
    fn samples_in_are_those_attributed_rightly_plus_named_losses(steps in prop::collection::vec(step(), 0..120)) {
        let mut model = BTreeMap::from_iter((1..5).map(|pid| (pid, ("/init".to_owned(), BTreeMap::from([(1, "/init".to_owned())])))));
        let mut changes = Vec::from_iter((1..5).flat_map(|pid| exec(0, pid, "/init")));
        let (mut cpus, mut expected) = ([const { Vec::new() }; 3], BTreeMap::<String, u64>::new());
        for (time, step) in (1..).zip(steps) {
            match step {
                Step::Exec(pid, file) => {
                    changes.extend(exec(time, pid, &format!("/{file}")));
                    model.insert(pid, (format!("/{file}"), [(1, format!("/{file}"))].into()));
                }
                Step::Fork(child, parent) => {
                    changes.insert(0, (time, Change::Fork { child: task(child), parent: task(parent) }));
                    model.insert(child, model[&parent].clone());
                }
                Step::Map(pid, file, page) => {
                    changes.insert(0, (time, Change::Map(task(pid), mapping(&format!("/{file}"), page << 12))));
                    model.get_mut(&pid).unwrap().1.insert(page, format!("/{file}"));
                }
                Step::Sample(pid, page, cpu) => {
                    cpus[cpu].push(sample(time, pid, page << 12));
                    let (application, pages) = &model[&pid];
                    let place = pages.get(&page).map(|image| format!("{application} {image}+100"));
                    *expected.entry(place.unwrap_or(Cause::NoMapping.to_string())).or_default() += 1;
                }
                Step::Guest(cpu) => {
                    cpus[cpu].push(Sample { mode: Mode::Guest, ..sample(time, 1, 0x1000) });
                    *expected.entry(format!("{} guest (virtual machine)+0", model[&1].0)).or_default() += 1;
                }
            }
        }
        let mut replay = Replay::new(0);
        play(&mut replay, changes, &cpus.each_ref().map(Vec::as_slice), 1000);
        prop_assert_eq!(replay.aggregator.samples_taken, cpus.iter().flatten().count() as u64);
        prop_assert_eq!(outcome(&replay.cut(0)), expected);
    }
}

const TASKS: Scope = Scope::Tasks { left_out: 0, denied: 0, keeps_periods_apart: true };
const CYCLES: Channel =
    Channel { skips_idle: false, counts_kernel: true, is_flat: false, goes_with_waits: false };

fn caveats(replay: &mut Replay) -> Vec<Caveat> {
    replay.cut_detailed(0).details.caveats.iter().cloned().collect()
}

/// What the kernel reports of process 7 when it runs a setuid program.
fn privileged_exec() -> Vec<(u64, Change)> {
    vec![(10, Change::Exec(task(7), Name::new(b"sudo"))), (11, Change::Exit(task(7)))]
}

#[test]
fn a_kernel_address_of_a_user_mode_event_is_skid() {
    let mut replay = Replay::of(Channel { counts_kernel: false, ..CYCLES }, Scope::System, 0);
    let samples = [sample(20, 7, Replay::KERNEL + 0x40), sample(21, 7, 0x1000)];
    play(&mut replay, exec(10, 7, "/a").into(), &[&samples], 100);
    assert_outcome(&mut replay, &[("/a kernel (skid)+0", 1), ("/a /a+100", 1)]);
}

#[test]
fn a_privileged_exec_ends_no_process_under_the_cpus_counters() {
    const LATER: u64 = 5_000_000_000;
    let mut replay = Replay::new(0);
    let mut changes = privileged_exec();
    changes.push((12, Change::Map(task(7), mapping("/sudo", 0x1000))));
    play(&mut replay, changes, &[], LATER);
    play(&mut replay, Vec::new(), &[&[sample(LATER + 1, 7, 0x1000)]], LATER + 2);
    assert_outcome(&mut replay, &[("/sudo /sudo+100", 1)]);
}

#[test]
fn a_privileged_exec_is_told_from_a_short_run_and_from_lost_records() {
    let found = |changes: Vec<(u64, Change)>| {
        let mut replay = Replay::of(CYCLES, TASKS, 0);
        play(&mut replay, changes, &[], 100);
        caveats(&mut replay)
    };
    let expected = Caveat::PrivilegedExec { command: "sudo".into(), times: 1 };
    assert_eq!(found(privileged_exec()), [expected]);
    let mapped = (10, Change::Map(task(7), mapping("/sudo", 0x1000)));
    assert_eq!(found([privileged_exec(), vec![mapped]].concat()), []);
    for gap in [5, 10] {
        let lost = vec![(gap, Change::GapBegins), (50, Change::GapEnds)];
        assert_eq!(found([privileged_exec(), lost].concat()), []);
    }
}

#[test]
fn ended_tasks_are_noted_once_their_unfinished_periods_matter() {
    let found = |scope, samples| {
        let mut replay = Replay::of(CYCLES, scope, 0);
        let exits = (100..150).map(|pid| (15, Change::Exit(task(pid))));
        let samples = vec![sample(20, 7, 0x1000); samples];
        play(&mut replay, exits.chain(exec(10, 7, "/a")).collect(), &[&samples], 100);
        caveats(&mut replay)
    };
    let noted = |parents_too| [Caveat::PeriodsLostAtExit { tasks: 50, samples: 80, parents_too }];
    assert_eq!(found(TASKS, 80), noted(false));
    assert_eq!(
        found(Scope::Tasks { left_out: 0, denied: 0, keeps_periods_apart: false }, 80),
        noted(true)
    );
    assert_eq!(found(TASKS, 5000), []);
    assert_eq!(found(Scope::System, 80), []);
}
