//! Histories with stacks, replayed.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use libimage::{FileOffset, SymbolTable};
use libperf::procfs;
use libperf::sampling::{
    Address, Backing, Batch, Change, Layout, Mapping, Mode, Sample, UserStack,
};
use libstore::{DetailedSlice, Frame, Slice, Stack};
use tempfile::TempDir;

use super::tests::{exec, mapping, sample, task};
use crate::model::{Clocks, KernelLayout, Reply};
use crate::replay::{Replay, encode, finish};

const SECOND: u64 = 1_000_000_000;
const KERNEL: u64 = Replay::KERNEL;

/// A real program, as it was below `qsort` and 20 recursive frames.
struct Program {
    _directory: TempDir,
    files: Vec<Mapping>,
    /// Four registers, and then the stack.
    snapshot: Vec<u8>,
}

impl Program {
    fn run() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let source = include_str!("deep.c");
        let path =
            harness::compile_c(directory.path(), "deep", source, &["-O2", "-fomit-frame-pointer"]);
        let mut child =
            Command::new(path).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut snapshot = Vec::new();
        child.stdout.as_mut().unwrap().read_to_end(&mut snapshot).unwrap();
        let mut files = procfs::process(child.id()).mappings;
        child.wait().unwrap();
        files.retain(|mapping| mapping.path.is_absolute());
        Self { _directory: directory, files, snapshot }
    }

    /// The changes by which process 7 comes to run it.
    fn start(&self) -> Vec<(u64, Change)> {
        let [begin, _] = exec(1, 7, "");
        let maps = self.files.iter().map(|file| (1, Change::Map(task(7), file.clone())));
        [begin].into_iter().chain(maps).collect()
    }

    fn sample(&self, time: u64) -> Sample<'_> {
        let (registers, bytes) = self.snapshot.split_at(32);
        let [ip, sp, fp, lr] =
            std::array::from_fn(|index| u64::from_ne_bytes(registers.as_chunks().0[index]));
        let user_stack = Some(UserStack { ip, sp, fp, lr, is_32_bit: false, bytes });
        Sample { user_stack, ..sample(time, 7, ip) }
    }
}

/// One round, in which no request is answered.
fn advance(replay: &mut Replay, changes: Vec<(u64, Change)>, samples: &[Sample], horizon: u64) {
    let user_stack = samples.iter().any(|sample| sample.user_stack.is_some());
    let layout = Layout { fixed_period: Some(10), chain: true, user_stack, cgroup: false };
    let mut ring = Vec::new();
    samples.iter().for_each(|sample| encode(sample, layout, &mut ring));
    replay.advance(changes, &mut [Batch::replayed(0, 0, &ring, layout)], horizon);
}

/// Answers until no more is asked, and gives the number of tables that were read.
fn settle(replay: &mut Replay, now: u64) -> usize {
    let mut tables = 0;
    while let read @ 1.. = replay.answer(now) {
        tables += read;
        advance(replay, Vec::new(), &[], now);
    }
    tables
}

/// Each stack from its leaf outwards, with how it ended and its samples.
fn stacks(slice: &Slice, name: fn(&Path, u64) -> String) -> Vec<(String, Stack, u64)> {
    let name = |frame: Frame| name(&slice.images[frame.image.0 as usize].paths[0], frame.offset);
    let mut counts = std::collections::BTreeMap::new();
    for sample in &slice.samples {
        let mut frames = vec![name(sample.leaf)];
        let mut caller = sample.caller;
        while let Some(call) = caller.map(|id| slice.calls[id.index()]) {
            frames.push(name(call.frame));
            caller = call.caller;
        }
        frames.retain(|frame| !frame.is_empty());
        *counts.entry((frames.join(" "), sample.stack)).or_default() += sample.count;
    }
    counts.into_iter().map(|((frames, stack), count)| (frames, stack, count)).collect()
}

fn by_offset(image: &Path, offset: u64) -> String {
    format!("{}+{offset:x}", image.file_name().unwrap().display())
}

/// The C library's frames differ between systems, and are left out.
fn by_function(image: &Path, offset: u64) -> String {
    if image == Path::new("kallsyms") {
        return by_offset(image, offset);
    }
    let table = SymbolTable::from_elf(&File::open(image).unwrap()).unwrap();
    let symbol = table.lookup(FileOffset(offset)).filter(|_| image.ends_with("deep"));
    symbol.map(|symbol| symbol.name.to_owned()).unwrap_or_default()
}

/// `compare` ends in a jump, and leaves no frame.
fn whole_stack() -> String {
    format!("snapshot {}main _start", "recurse ".repeat(20))
}

fn chain<const N: usize>(addresses: [u64; N]) -> [[u8; 8]; N] {
    addresses.map(u64::to_ne_bytes)
}

#[test]
fn any_number_of_threads_give_each_sample_the_stack_that_it_had_at_its_time() {
    let program = Program::run();
    let kernel_chains = Vec::from_iter((0..7).map(|n| chain([KERNEL + n, KERNEL + 101 + n])));
    let sample_at = |time: u64| match time % 3 {
        0 => program.sample(time),
        _ => Sample {
            mode: Mode::Kernel,
            address: Address(KERNEL + time % 7),
            kernel_chain: &kernel_chains[time as usize % 7],
            ..program.sample(time)
        },
    };
    let play = |threads| {
        let mut replay = Replay::new(128).with_threads(threads);
        // These wait for their tables, and are then unwound together.
        advance(&mut replay, program.start(), &Vec::from_iter((10..610).map(sample_at)), 1000);
        settle(&mut replay, 1000);
        // The exec takes the program's memory away while its samples are queued.
        let samples = Vec::from_iter((1000..3000).map(sample_at));
        advance(&mut replay, exec(3000, 7, "/bin/other").into(), &samples, 4000);
        let slice = replay.cut(4000);
        (slice.calls.len(), stacks(&slice, by_offset))
    };
    let (calls, expected) = play(1);
    assert_eq!(expected.len(), 8);
    assert!(expected.iter().all(|(_, stack, _)| *stack == Stack::Complete));
    assert_eq!(expected.iter().map(|(.., count)| count).sum::<u64>(), 2600);
    for threads in [2, 7] {
        // Each thread lists the calls that it has met.
        assert_eq!(play(threads), (threads * calls, expected.clone()));
    }
}

#[test]
fn a_programs_first_stack_waits_for_its_tables_and_is_as_whole_as_the_next() {
    let (program, mut replay) = (Program::run(), Replay::new(128));
    advance(&mut replay, program.start(), &[program.sample(10)], 20);
    assert_eq!(settle(&mut replay, 20), 2, "the program and the C library");
    advance(&mut replay, Vec::new(), &[program.sample(30)], 40);
    assert_eq!(settle(&mut replay, 40), 0);
    assert_eq!(stacks(&replay.cut(40), by_function), [(whole_stack(), Stack::Complete, 2)]);
}

#[test]
fn a_waiting_stack_keeps_the_mappings_and_the_program_of_its_time() {
    let (program, mut replay) = (Program::run(), Replay::new(128));
    let changes = [program.start(), exec(15, 7, "/other").into()].concat();
    advance(&mut replay, changes, &[program.sample(10)], 20);
    settle(&mut replay, 20);
    let slice = replay.cut(20);
    assert_eq!(stacks(&slice, by_function), [(whole_stack(), Stack::Complete, 1)]);
    assert!(slice.contexts[slice.samples[0].context.0 as usize].application.ends_with("deep"));
}

#[test]
fn a_stack_that_waits_past_the_end_of_its_slice_keeps_its_slice_and_its_second() {
    let (program, mut replay) = (Program::run(), Replay::new(128));
    advance(&mut replay, program.start(), &[program.sample(8 * SECOND + 5)], 10 * SECOND);
    replay.aggregator.end_slice(DetailedSlice::default());
    replay.aggregator.begin_slice(10 * SECOND as i64, Clocks::default());
    advance(&mut replay, Vec::new(), &[program.sample(10 * SECOND)], 11 * SECOND);
    assert!(replay.aggregator.close_settled_slice(u64::MAX).is_none());
    settle(&mut replay, 11 * SECOND);
    let first = finish(replay.aggregator.close_settled_slice(u64::MAX).unwrap());
    for (slice, second) in [(first, 8), (replay.cut_detailed(11 * SECOND), 10)] {
        let tick = slice.details.ticks.range(slice.samples[0].tick, 0..i64::MAX);
        assert_eq!(tick.start as u64, second * SECOND);
        assert_eq!(stacks(&slice.into(), by_function), [(whole_stack(), Stack::Complete, 1)]);
    }
}

#[test]
fn past_the_bound_on_ended_slices_the_oldest_keeps_its_samples_without_their_stacks() {
    let (program, mut replay) = (Program::run(), Replay::new(128));
    advance(&mut replay, program.start(), &[program.sample(10)], 20);
    let closed = [(); 3].map(|()| {
        replay.aggregator.end_slice(DetailedSlice::default());
        replay.aggregator.close_settled_slice(u64::MAX)
    });
    let [None, None, Some(oldest)] = closed else { panic!("it waits for two slices") };
    assert_eq!(stacks(&finish(oldest).into(), by_function), [("snapshot".into(), Stack::Shed, 1)]);
}

#[test]
fn the_kernels_chain_goes_on_in_the_unwound_stack() {
    let (program, mut replay) = (Program::run(), Replay::new(128));
    let kernel_chain = &chain([KERNEL + 0x10, KERNEL + 0x21]);
    let address = sample(0, 7, KERNEL + 0x10).address;
    let in_kernel = Sample { address, mode: Mode::Kernel, kernel_chain, ..program.sample(10) };
    advance(&mut replay, program.start(), &[in_kernel], 20);
    settle(&mut replay, 20);
    let expected = format!("kallsyms+10 kallsyms+20 {}", whole_stack());
    assert_eq!(stacks(&replay.cut(20), by_function), [(expected, Stack::Complete, 1)]);
}

#[test]
fn an_unwound_stack_is_cut_at_the_depth() {
    let (program, mut replay) = (Program::run(), Replay::new(3));
    advance(&mut replay, program.start(), &[program.sample(10)], 20);
    settle(&mut replay, 20);
    let expected = ("snapshot recurse recurse recurse".into(), Stack::TooDeep, 1);
    assert_eq!(stacks(&replay.cut(20), by_function), [expected]);
}

#[test]
fn frame_pointers_give_call_sites_and_say_how_far_they_led() {
    let found = |depth, address, kernel_chain: &[[u8; 8]], user_chain: &[[u8; 8]]| {
        let mut replay = Replay::new(depth);
        let sample = Sample { kernel_chain, user_chain, ..sample(10, 7, address) };
        advance(&mut replay, exec(1, 7, "/a").into(), &[sample], 20);
        let (frames, stack, _) = stacks(&replay.cut(20), by_offset).remove(0);
        (frames, stack)
    };
    let (kernel, user) = (chain([KERNEL, KERNEL + 9]), chain([0x1001, 0x1011, 0x1021]));
    assert_eq!(found(9, 0x1001, &[], &user), ("a+101 a+110 a+120".into(), Stack::Complete));
    assert_eq!(found(1, 0x1001, &[], &user), ("a+101 a+110".into(), Stack::TooDeep));
    assert_eq!(found(9, 0x1001, &[], &user[..1]), ("a+101".into(), Stack::Failed));
    let astray = chain([0x1001, 0x1011, 0x9000, 0x1021]);
    assert_eq!(found(9, 0x1001, &[], &astray), ("a+101 a+110".into(), Stack::Failed));
    assert_eq!(found(9, KERNEL, &kernel, &[]), ("kallsyms+0 kallsyms+8".into(), Stack::Complete));
    let both = "kallsyms+0 kallsyms+8 a+101 a+110 a+120";
    assert_eq!(found(9, KERNEL, &kernel, &user), (both.into(), Stack::Complete));
    let (frames, stack) = found(500, KERNEL, &chain([KERNEL + 1; 127]), &user);
    assert_eq!((frames.split(' ').count(), stack), (127, Stack::TooDeep), "the kernel's limit");
}

#[test]
fn a_kernel_chain_that_broke_or_loads_a_program_is_not_joined_to_the_users() {
    let found = |kernel_chain: &[[u8; 8]]| {
        let mut replay = Replay::new(9);
        let function = |start| KERNEL + start..KERNEL + start + 0x10;
        let layout = KernelLayout {
            text: Some(KERNEL..KERNEL + 0x100),
            loaders: vec![function(0x10), function(0x20)],
            thunks: vec![function(0x30), function(0x50)],
            ..KernelLayout::default()
        };
        replay.aggregator.add_reply(Reply::Kernel(layout), 0);
        let (leaf, user_chain) = (u64::from_ne_bytes(kernel_chain[0]), &chain([0x1001, 0x1011]));
        let sample = Sample { kernel_chain, user_chain, ..sample(10, 7, leaf) };
        advance(&mut replay, exec(1, 7, "/a").into(), &[sample], 20);
        let (frames, stack, _) = stacks(&replay.cut(20), by_offset).remove(0);
        (frames, stack)
    };
    let loading = chain([KERNEL, KERNEL + 0x21, KERNEL + 0x41]);
    assert_eq!(found(&loading), ("kallsyms+0 kallsyms+20 kallsyms+40".into(), Stack::Failed));
    assert_eq!(found(&chain([KERNEL + 0x50])), ("kallsyms+50".into(), Stack::Failed));
    let past_thunk = chain([KERNEL + 0x50, KERNEL + 0x41]);
    assert_eq!(found(&past_thunk), ("kallsyms+50 kallsyms+40 a+101 a+110".into(), Stack::Complete));
}

#[test]
fn a_late_table_is_done_without_and_serves_once_it_has_come() {
    let (program, mut replay) = (Program::run(), Replay::new(128));
    advance(&mut replay, program.start(), &[program.sample(10)], 2 * SECOND);
    // Each of the two tables may use up its own patience.
    advance(&mut replay, Vec::new(), &[], 4 * SECOND);
    advance(&mut replay, Vec::new(), &[], 4 * SECOND + 1);
    let late = stacks(&replay.cut(5 * SECOND), by_function);
    let [(frames, Stack::Failed | Stack::CopyEnded, 1)] = &late[..] else { panic!("{late:?}") };
    assert!(frames.starts_with("snapshot") && *frames != whole_stack());

    advance(&mut replay, Vec::new(), &[program.sample(6 * SECOND)], 7 * SECOND);
    settle(&mut replay, 7 * SECOND);
    assert_eq!(stacks(&replay.cut(7 * SECOND), by_function), [(whole_stack(), Stack::Complete, 1)]);
}

#[test]
fn past_the_bound_on_waiting_stacks_samples_are_kept_without_them() {
    let (program, mut replay) = (Program::run(), Replay::new(128));
    let size = program.snapshot.len() as u64;
    let all = (20 << 20) / size;
    advance(&mut replay, program.start(), &vec![program.sample(10); all as usize], 20);
    settle(&mut replay, 20);
    let found = stacks(&replay.cut(20), by_function);
    let [(_, Stack::Shed, shed), (frames, Stack::Complete, whole)] = &found[..] else {
        panic!("{found:?}")
    };
    assert_eq!((shed + whole, frames), (all, &whole_stack()));
    assert!((12 << 20..=16 << 20).contains(&((whole - 1) * size)), "{whole} of {size} bytes");
}

#[test]
fn programs_with_slow_tables_leave_room_for_anothers_waiting_stacks() {
    let (program, mut replay) = (Program::run(), Replay::new(128));
    let (mut changes, mut samples) = (program.start(), Vec::new());
    for pid in [8, 9] {
        let [begin, _] = exec(1, pid, "");
        let backing = Backing::BuildId(pid.to_le_bytes().into());
        let file = Mapping { backing, ..mapping("/bin/sh", 0x1000) };
        changes.extend([begin, (1, Change::Map(task(pid), file))]);
        let bytes = &[0; 32 << 10];
        let stack = UserStack { ip: 0x1000, sp: 0x9000, fp: 0, lr: 0, is_32_bit: false, bytes };
        samples.extend([Sample { user_stack: Some(stack), ..sample(10, pid, 0x1000) }; 600]);
    }
    samples.extend([program.sample(11); 20]);
    advance(&mut replay, changes, &samples, 20);
    settle(&mut replay, 20);
    let found = stacks(&replay.cut(20), by_function);
    assert!(found.iter().any(|(_, end, _)| *end == Stack::Shed), "{found:?}");
    assert!(found.contains(&(whole_stack(), Stack::Complete, 20)), "{found:?}");
}

/// Samples `count` files at `path` in turn, and gives how many tables the last and then the first
/// need read again after a `pause`.
fn tables_read_again(path: &Path, count: u32, pause: u64) -> [usize; 2] {
    let mut replay = Replay::new(9);
    let visit = |replay: &mut Replay, pid: u32, time, is_new: bool| {
        let backing = Backing::BuildId(pid.to_le_bytes().into());
        let file = Mapping { backing, path: path.into(), ..mapping("", 0x1000) };
        let user_stack = Some(UserStack { ip: 0x1000, bytes: &[0; 64], ..UserStack::default() });
        let sample = Sample { user_stack, ..sample(time, pid, 0x1000) };
        let changes = Vec::from_iter(is_new.then_some((time, Change::Map(task(pid), file))));
        advance(replay, changes, &[sample], time + 1);
        settle(replay, time + 1)
    };
    let step = SECOND / 20;
    (1..=count).for_each(|pid| assert_eq!(visit(&mut replay, pid, u64::from(pid) * step, true), 1));
    let later = u64::from(count + 1) * step + pause;
    advance(&mut replay, Vec::new(), &[], later);
    if pause > 0 {
        replay.aggregator.tidy();
    }
    [count, 1].map(|pid| visit(&mut replay, pid, later, false))
}

#[test]
fn the_tables_that_went_unused_longest_make_room_and_are_read_again() {
    let program = Program::run();
    let is_libc = |path: &&Path| path.to_string_lossy().contains("/libc");
    let libc = program.files.iter().map(|file| &*file.path).find(is_libc).unwrap();
    assert_eq!(tables_read_again(libc, 20, 0), [0, 0]);
    assert_eq!(tables_read_again(libc, 80, 10 * SECOND), [0, 0]);
    assert_eq!(tables_read_again(libc, 80, 30 * SECOND), [0, 1], "the bound on those at rest");
    assert_eq!(tables_read_again(libc, 400, 0), [0, 1], "the bound on memory");
    assert_eq!(tables_read_again(Path::new("/no/such/file"), 3000, 0), [0, 1], "that on entries");
}

/// A jitdump's header, to which [`record`]s are added.
fn jitdump() -> Vec<u8> {
    [0x4a69_5444u32, 1, 40, 0, 0, 0, 0, 0, 0, 0].map(u32::to_le_bytes).concat()
}

fn record(kind: u32, time: u64, fields: &[u64], rest: &[u8]) -> Vec<u8> {
    let length = 32 + 8 * fields.len() + rest.len();
    let head = [u64::from(kind) | (length as u64) << 32, time, 0, 0];
    let words = head.iter().chain(fields).flat_map(|word| word.to_le_bytes());
    words.chain(rest.iter().copied()).collect()
}

/// A function of 16 bytes.
fn load(time: u64, address: u64, index: u64, name: &str) -> Vec<u8> {
    record(0, time, &[address, 16, index], &[name.as_bytes(), &[0; 17]].concat())
}

fn in_dump(image: &Path, offset: u64) -> String {
    let Ok(file) = File::open(image) else { return format!("anon+{offset:x}") };
    let table = libimage::jit::read_jitdump(&file).unwrap().table;
    let symbol = table.lookup(FileOffset(offset)).unwrap();
    format!("{}+{:x}", symbol.name, offset - symbol.start.0)
}

/// Process 7 with anonymous code at 0x2000, which this jitdump describes.
fn jit(directory: &Path, records: &[Vec<u8>]) -> Vec<(u64, Change)> {
    let path = directory.join("jit-7.dump");
    fs::write(&path, [jitdump(), records.concat()].concat()).unwrap();
    let maps = [mapping(path.to_str().unwrap(), 0x9000), mapping("//anon", 0x2000)];
    exec(1, 7, "/a").into_iter().chain(maps.map(|map| (2, Change::Map(task(7), map)))).collect()
}

#[test]
fn a_jitdump_names_each_frame_by_what_had_its_address_at_its_time() {
    let directory = tempfile::tempdir().unwrap();
    let records = [
        load(10, 0x2100, 0, "outer"),
        load(10, 0x2000, 1, "first"),
        record(1, 20, &[0x2000, 0x2200, 16, 1], &[]),
        load(30, 0x2000, 2, "second"),
    ];
    let mut replay = Replay::new(9);
    let (before, moved) = (chain([0x2004, 0x2109]), chain([0x2204, 0x2109]));
    let at = |time, user_chain| Sample { user_chain, ..sample(time, 7, 0x2004) };
    let after_move = Sample { user_chain: &moved, ..sample(25, 7, 0x2204) };
    let samples = [at(5, &before), at(15, &before), after_move, at(35, &before), at(36, &before)];
    advance(&mut replay, jit(directory.path(), &records), &samples, 40);
    let expected = [("anon+2004 anon+2108", 1), ("first+4 outer+8", 2), ("second+4 outer+8", 2)];
    let expected = expected.map(|(frames, count)| (frames.into(), Stack::Complete, count));
    assert_eq!(stacks(&replay.cut(40), in_dump), expected);
}

#[test]
fn equal_stacks_through_a_jitdump_are_summed_in_the_open_slice() {
    let directory = tempfile::tempdir().unwrap();
    let changes =
        jit(directory.path(), &[load(3, 0x2000, 0, "inner"), load(3, 0x2100, 1, "outer")]);
    let (mut replay, user_chain) = (Replay::new(9), &chain([0x2004, 0x2109]));
    let samples =
        Vec::from_iter((5..1005).map(|at| Sample { user_chain, ..sample(at, 7, 0x2004) }));
    advance(&mut replay, changes, &samples, 2000);
    assert!(replay.aggregator.slice_entries() < samples.len() / 2);
    let expected = [("inner+4 outer+8".into(), Stack::Complete, 1000)];
    assert_eq!(stacks(&replay.cut(2000), in_dump), expected);
}
