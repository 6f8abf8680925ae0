//! Processes, ticks and source frames come out as they went in, and cost no sample when damaged.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::Path;

use libstore::*;

use crate::busy::*;
use crate::history::*;

/// Samples by process, second and stack.
type Found = BTreeMap<(Option<String>, [Time; 2], Vec<String>), u64>;

fn process(pid: u32, command_line: &str) -> Process {
    let mut process = Process::default();
    (process.boot, process.pid, process.start, process.parent) = ([7; 16], pid, MIDNIGHT - 5, 1);
    (process.uid, process.user) = (pid.checked_sub(11), "www".into());
    (process.executable, process.command) = ("/bin/tool".into(), "tool".into());
    process.command_line = command_line.into();
    process
}

/// A busy slice whose samples have one of three processes, and any second.
pub(crate) fn detailed_slice(start: Time, seconds: Time, samples: usize) -> DetailedSlice {
    let mut slice = DetailedSlice::from(busy_slice(start, seconds, samples));
    let short_lived = process((start / SECOND) as u32, "brief");
    slice.processes = vec![process(10, "tool\0--tenant\x0042"), process(11, ""), short_lived];
    slice.details.ticks = Ticks::new(start, SECOND);
    slice.details.machine = Some([3; 16]);
    let mut random = Random(!start as u64);
    for row in &mut slice.samples {
        row.process = (random.below(4) as usize).checked_sub(1).map(ProcessId::at);
        row.tick = random.below(seconds as u64) as u32;
    }
    slice
}

fn key(
    row: &DetailedSample,
    (calls, processes): (&[Call], &[Process]),
    time: Range<Time>,
    name: impl Fn(Frame) -> String,
) -> (Option<String>, [Time; 2], Vec<String>) {
    let callers = std::iter::successors(row.sample.caller, |call| calls[call.index()].caller);
    let frames = [row.sample.leaf].into_iter().chain(callers.map(|call| calls[call.index()].frame));
    (
        row.process.map(|id| format!("{:?}", processes[id.index()])),
        [time.start, time.end],
        frames.map(name).collect(),
    )
}

fn expected(slices: &[DetailedSlice]) -> Found {
    let mut found = Found::new();
    for slice in slices {
        let name =
            |frame: Frame| format!("{}+{}", slice.images[frame.image.0 as usize].key, frame.offset);
        for row in &slice.samples {
            let time = slice.details.ticks.range(row.tick, slice.start..slice.end);
            *found.entry(key(row, (&slice.calls, &slice.processes), time, name)).or_default() +=
                row.sample.count;
        }
    }
    found
}

pub(crate) fn everything() -> Needs {
    let mut needs = Needs::default();
    (needs.stacks, needs.processes, needs.ticks) = (true, true, true);
    needs
}

fn scan(snapshot: &Snapshot) -> (Found, Damage) {
    let mut found = Found::new();
    let visit = |block: &DetailedBlock<'_>| {
        let name = |frame: Frame| match block.shared.source_frame(frame) {
            Some(source) => format!("{} {}:{}", source.function, source.file, source.line),
            None => format!("{}+{}", snapshot.image(frame.image).key, frame.offset),
        };
        for row in block.samples {
            let time = block.details.ticks.range(row.tick, block.slice.start..block.slice.end);
            let lists = (block.shared.calls(), block.shared.processes());
            *found.entry(key(row, lists, time, name)).or_default() += row.sample.count;
        }
    };
    let damage = snapshot.scan_detailed(everything(), |_| true, visit).unwrap();
    (found, damage)
}

fn stored(store: &Path) -> (Found, Damage) {
    scan(&Snapshot::open(store, ALL_TIME).unwrap())
}

fn write_detailed(store: &Path, slices: &[DetailedSlice]) -> Writer {
    let mut writer = write(store, &[]);
    slices.iter().for_each(|slice| writer.append_detailed(slice.clone()).unwrap());
    writer
}

fn slices(count: Time, samples: usize) -> Vec<DetailedSlice> {
    (0..count).map(|n| detailed_slice(MIDNIGHT + n * 10 * SECOND, 10, samples)).collect()
}

#[test]
fn each_sample_keeps_its_process_and_second_across_writers_and_its_process_when_merged() {
    let (store, mut slices) = (tempfile::tempdir().unwrap(), slices(5, 400));
    drop(write_detailed(store.path(), &slices[..2]));
    let mut writer = write_detailed(store.path(), &slices[2..]);
    assert_eq!(stored(store.path()), (expected(&slices), Damage::default()));

    assert!(writer.maintain(MIDNIGHT + 2 * DAY).unwrap());
    for slice in &mut slices {
        (slice.start, slice.end, slice.details.ticks) =
            (MIDNIGHT, MIDNIGHT + 50 * SECOND, Ticks::NONE);
    }
    assert_eq!(stored(store.path()), (expected(&slices), Damage::default()));
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    let (_, details) = snapshot.slices_with_details().next().unwrap();
    assert_eq!((details.machine, details.thinning), (Some([3; 16]), None));
    assert_eq!(Vec::from_iter(details.ids.iter().map(|ids| ids.numbers.clone())), [0..2, 0..3]);
    assert_ne!(details.ids[0].series, details.ids[1].series);
}

#[test]
fn an_exact_range_takes_the_seconds_that_it_overlaps_in_every_way_of_reading() {
    let (store, slices) = (tempfile::tempdir().unwrap(), slices(4, 300));
    let _writer = write_detailed(store.path(), &slices);
    for (since, until, first, end) in [(75, 220, 7, 22), (130, 131, 13, 14), (100, 300, 10, 30)] {
        let at = |tenths: Time| MIDNIGHT + tenths * SECOND / 10;
        let snapshot = Snapshot::open_exact(store.path(), at(since)..at(until)).unwrap();
        let mut inside = expected(&slices);
        inside.retain(|(_, [start, _], _), _| (at(10 * first)..at(10 * end)).contains(start));
        let samples = inside.values().sum();
        assert_eq!(scan(&snapshot), (inside, Damage::default()));
        assert_eq!(total(&snapshot).unwrap(), (samples, 0));
        assert_eq!(count(&read(&snapshot).unwrap().0), samples);
        assert_eq!(snapshot.slices().map(|slice| slice.samples).sum::<u64>(), samples);
        assert_eq!(snapshot.slices().next().unwrap().start, at(10 * first));
        let enabled = snapshot.slices().map(|slice| slice.accounts[0].enabled).sum::<u64>();
        assert_eq!(enabled, (end - first) as u64);
    }
}

#[test]
fn what_slices_repeat_is_stored_once_and_no_process_reaches_the_catalog() {
    let (store, slice) = (tempfile::tempdir().unwrap(), detailed_slice(MIDNIGHT, 10, 2000));
    let mut writer = write_detailed(store.path(), std::slice::from_ref(&slice));
    let shared = store.path().join("epoch-000001-10s/shared-0");
    let before = fs::read(&shared).unwrap();
    writer.append_detailed(slice.clone()).unwrap();
    assert!(fs::read(&shared).unwrap() == before);

    writer.sync().unwrap();
    let catalog = || fs::metadata(store.path().join("catalog.db")).unwrap().len();
    let (catalog_before, mut storm) = (catalog(), slice);
    storm.processes = (0..2000).map(|pid| process(pid, &format!("job\0{pid}"))).collect();
    storm.samples.iter_mut().zip(0..).for_each(|(row, n)| row.process = Some(ProcessId::at(n)));
    writer.append_detailed(storm).and_then(|()| writer.sync()).unwrap();
    assert_eq!(catalog(), catalog_before);
}

#[test]
fn a_command_line_is_cut_at_its_limit_and_an_event_keeps_its_unit() {
    let (store, mut slice) = (tempfile::tempdir().unwrap(), detailed_slice(MIDNIGHT, 10, 50));
    slice.processes[0].command_line = "x".repeat(5000).into();
    slice.events[0].1 = Unit::Nanoseconds;
    let _writer = write_detailed(store.path(), &[slice.clone(), detailed_slice(MIDNIGHT, 10, 0)]);
    slice.processes[0].command_line = "x".repeat(4096).into();
    assert_eq!(stored(store.path()).0, expected(&[slice]));
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    let units = snapshot.slices().map(|slice| snapshot.unit(slice.accounts[0].event));
    assert_eq!(Vec::from_iter(units), [Unit::Nanoseconds, Unit::Count]);
}

#[test]
fn source_frames_are_known_by_their_content_before_and_after_merging() {
    let with_frames = |start, lines: [u32; 2]| {
        let mut slice = DetailedSlice::from(slice(start, [1]));
        slice.images.push(SourceFrame::image());
        let (mut tree, mut caller) = (CallTree::default(), None);
        for line in lines {
            let mut frame = SourceFrame::default();
            (frame.function, frame.file, frame.line) = ("handle".into(), "app.py".into(), line);
            caller = Some(tree.call(caller, Frame { image: ImageId(1), offset: frame.offset() }));
            slice.source_frames.push(frame);
        }
        slice.samples.iter_mut().for_each(|row| row.sample.caller = caller);
        slice.calls = tree.into_calls();
        slice
    };
    let store = tempfile::tempdir().unwrap();
    drop(write_detailed(store.path(), &[with_frames(MIDNIGHT, [7, 8])]));
    let later =
        [(10, [7, 8]), (20, [9, 7])].map(|(s, lines)| with_frames(MIDNIGHT + s * SECOND, lines));
    let mut writer = write_detailed(store.path(), &later);
    for _ in 0..2 {
        let mut callers = BTreeMap::<String, u64>::new();
        for ((.., frames), samples) in stored(store.path()).0 {
            *callers.entry(frames[1..].join(" < ")).or_default() += samples;
        }
        let expected =
            [("handle app.py:7 < handle app.py:9", 60), ("handle app.py:8 < handle app.py:7", 120)];
        assert_eq!(callers, expected.map(|(stack, samples)| (stack.to_owned(), samples)).into());
        writer.maintain(MIDNIGHT + 2 * DAY).unwrap();
    }
}

#[test]
fn any_one_page_of_a_shared_table_is_mended() {
    let (store, slices) = (tempfile::tempdir().unwrap(), slices(4, 1500));
    drop(write_detailed(store.path(), &slices));
    let (path, whole) = (store.path().join("epoch-000001-10s/shared-0"), expected(&slices));
    let original = fs::read(&path).unwrap();
    assert!(original.len() > 5 * 4096, "{}", original.len());
    let mut faults = vec![original[..original.len() / 4096 * 4096 + 1].to_vec()];
    for page in 0..original.len().div_ceil(4096) {
        let mut wiped = original.clone();
        wiped.chunks_mut(4096).nth(page).unwrap().fill(0);
        faults.push(wiped);
    }
    for (number, bytes) in faults.into_iter().enumerate() {
        fs::write(&path, bytes).unwrap();
        assert!(stored(store.path()) == (whole.clone(), Damage::default()), "fault {number}");
    }
}

#[test]
fn a_shared_table_past_mending_costs_stacks_and_processes_but_no_sample() {
    let (store, slices) = (tempfile::tempdir().unwrap(), slices(4, 1500));
    let mut writer = write_detailed(store.path(), &slices);
    let path = store.path().join("epoch-000001-10s/shared-0");
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() * 2 / 3]).unwrap();

    let (whole, (found, damage)) = (expected(&slices), stored(store.path()));
    assert_eq!((found.values().sum::<u64>(), damage.samples), (6000, 0));
    let cut: u64 = found.iter().filter(|((.., frames), _)| frames.len() == 1).map(|(_, n)| n).sum();
    assert!(cut == damage.stacks && (1..4500).contains(&cut) && damage.processes > 0, "{damage:?}");
    let mut intact =
        found.keys().filter(|(process, _, frames)| process.is_some() && frames.len() > 1);
    assert!(intact.all(|key| whole.contains_key(key)));

    assert!(writer.maintain(MIDNIGHT + 2 * DAY).unwrap());
    let merged = Snapshot::open(store.path(), ALL_TIME).unwrap();
    let caveats = merged.slices_with_details().flat_map(|(_, details)| details.caveats.iter());
    let Damage { stacks, processes, .. } = damage;
    assert_eq!(Vec::from_iter(caveats), [&Caveat::DetailsLost { stacks, processes }]);
    assert_eq!(total(&merged).unwrap(), (6000, 0));
}

#[test]
fn a_symbol_table_grows_by_parts_and_outlives_a_torn_one() {
    let (store, key) = (tempfile::tempdir().unwrap(), image(1).key);
    let (mut writer, symbols) = (write(store.path(), &[]), SavedSymbols::of(store.path()));
    let saved =
        || (symbols.rank(&key), String::from_utf8(symbols.load(&key).unwrap().unwrap()).unwrap());
    assert!(!writer.extend_symbols(&key, 0, 1, b"nothing to extend").unwrap());
    writer.save_symbols(&key, 1, b"one").unwrap();
    assert!(writer.extend_symbols(&key, 1, 2, b" two").unwrap());
    assert!(!writer.extend_symbols(&key, 1, 3, b" out of turn").unwrap());
    assert!(writer.extend_symbols(&key, 2, 3, b" three").unwrap());
    assert_eq!(saved(), (Some(3), "one two three".into()));

    let path = store.path().join("symbols").join(key.to_string());
    let mut bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert_eq!(saved(), (Some(2), "one two".into()));
    assert!(writer.extend_symbols(&key, 2, 4, b" 4").unwrap());
    assert_eq!(saved(), (Some(4), "one two 4".into()));

    // The first part alone would give the names of code that has since been replaced.
    bytes[28 + 3 + 28] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert!(matches!(symbols.load(&key), Err(Error::Damaged { .. })));
    assert!(!writer.extend_symbols(&key, 3, 5, b" five").unwrap());
}

#[test]
fn scans_on_threads_find_what_a_plain_one_does() {
    let (store, mut slices) = (tempfile::tempdir().unwrap(), slices(6, 3000));
    // Without ticks or unknown processes, a block's processes are read by themselves.
    for slice in &mut slices[..2] {
        slice.details.ticks = Ticks::NONE;
        for row in &mut slice.samples {
            (row.tick, row.process) = (0, row.process.or(Some(ProcessId::at(0))));
        }
    }
    slices.chunks(2).for_each(|slices| drop(write_detailed(store.path(), slices)));
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();

    let copy = |block: &DetailedBlock<'_>| {
        (block.slice.start, block.image, block.samples.to_vec(), block.shared.calls().len())
    };
    let (mut plain, mut ahead) = (Vec::new(), Vec::new());
    snapshot.scan_detailed_in_any_order(everything(), |_| true, |it| plain.push(copy(it))).unwrap();
    let damage = snapshot.scan_detailed_ahead(everything(), |_| true, |it| ahead.push(copy(it)));
    assert_eq!(damage.unwrap(), Damage::default());
    assert!(ahead == plain);

    let add = |seen: &mut BTreeSet<_>, block: &DetailedBlock<'_>| {
        let process = |id: ProcessId| block.shared.processes()[id.index()].pid;
        let rows = block.samples.iter();
        seen.extend(
            rows.map(|it| (block.slice.start, block.image, it.process.map(process), it.tick)),
        );
    };
    let (mut expected, mut found) = (BTreeSet::new(), BTreeSet::new());
    snapshot.scan_detailed(everything(), |_| true, |block| add(&mut expected, block)).unwrap();
    assert!(snapshot.sum_processes(|_| true, BTreeSet::new, add, |it| found.extend(it)).unwrap());
    assert!(expected.len() > 100 && found == expected);
}
