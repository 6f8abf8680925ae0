//! What goes in comes out.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use libstore::*;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::history::*;

fn any_slice() -> impl Strategy<Value = Slice> {
    let offset = || prop_oneof![0..8u64, any::<u64>()];
    let frame = move || {
        (0..4u32, offset()).prop_map(|(image, offset)| Frame { image: ImageId(image), offset })
    };
    let stack = prop::option::of(prop::collection::vec(frame(), 0..6));
    let sample = (
        0..3u32,
        0..2u32,
        frame(),
        stack,
        1..500u64,
        prop_oneof![Just(0), Just(6000), 1..9u64],
        0..2u64,
    );
    let images = prop::collection::vec(0..6u32, 4);
    (0..3 * 8640i64, images, prop::collection::vec(sample, 0..40), any::<Index>()).prop_map(
        |(start, images, rows, pick)| {
            let mut slice = slice(MIDNIGHT + start * 10 * SECOND, images);
            slice.events.push(Event {
                sampling: Sampling::Rate(97),
                clock: true,
                ..event("CPU_CLOCK")
            });
            slice.events.push(Event {
                sampling: Sampling::ReadWith("CPU_CLOCK".into()),
                ..event("PAGE_FAULTS")
            });
            slice.contexts.push(Context {
                application: OsStr::from_bytes(b"/odd \xff\n{name}").into(),
                thread: Some((u32::MAX, 0)),
                cpu: *pick.get(&[None, Some(0), Some(255)]),
                separate_kernel: true,
                ..Context::default()
            });
            let mut tree = CallTree::default();
            slice.samples.clear();
            for (event, context, leaf, callers, count, period, jitter) in rows {
                slice.samples.push(Sample {
                    event: EventId(event),
                    context: ContextId(context),
                    stack: if callers.is_some() {
                        *pick.get(&[Stack::Complete, Stack::CopyEnded])
                    } else {
                        Stack::NotRecorded
                    },
                    leaf,
                    caller: callers
                        .into_iter()
                        .flatten()
                        .fold(None, |caller, frame| Some(tree.call(caller, frame))),
                    count,
                    period: period * count + jitter,
                });
            }
            slice.calls = tree.into_calls();
            slice
        },
    )
}

proptest! {
    #![proptest_config(harness::seeded(40))]

    #[test]
    fn slices_read_back_before_and_after_merging(slices in prop::collection::vec(any_slice(), 1..6)) {
        let store = tempfile::tempdir().unwrap();
        let (first, second) = slices.split_at(slices.len() / 2);
        drop(write(store.path(), first));
        let mut writer = write(store.path(), second);
        let expected = written(&slices);
        for _ in 0..2 {
            let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
            prop_assert_eq!(read(&snapshot).unwrap(), (expected.clone(), 0));
            prop_assert_eq!(total(&snapshot).unwrap(), (count(&expected), 0));
            while writer.maintain(MIDNIGHT + 10 * DAY).unwrap() {}
        }
    }
}

#[test]
fn a_range_selects_the_slices_that_it_overlaps() {
    let store = tempfile::tempdir().unwrap();
    let slices: Vec<_> =
        (0..6).map(|n| slice(MIDNIGHT + (n - 3) * 10 * SECOND, [n as u32])).collect();
    let _writer = write(store.path(), &slices);
    let snapshot =
        Snapshot::open(store.path(), MIDNIGHT - 15 * SECOND..MIDNIGHT + 10 * SECOND).unwrap();
    assert_eq!(read(&snapshot).unwrap(), (written(&slices[1..4]), 0));
    assert_eq!(total(&snapshot).unwrap(), (180, 0));
    assert_eq!(snapshot.extent(), Some(slices[0].start..slices[5].end));
}

#[test]
fn a_binary_has_one_file_named_after_it_and_keeps_all_its_paths() {
    let store = tempfile::tempdir().unwrap();
    let mut moved = slice(MIDNIGHT + 10 * SECOND, [7]);
    moved.images[0].paths = vec!["/opt/copy".into()];
    drop(write(store.path(), &[slice(MIDNIGHT, [7]), moved]));
    let sample_files: Vec<_> = files(store.path())
        .into_iter()
        .filter(|path| path.extension() == Some("samples".as_ref()))
        .collect();
    assert_eq!(sample_files, [store.path().join("epoch-000001-10s/tool_7-1.samples")]);
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    assert_eq!(
        snapshot.image(ImageId(1)).paths,
        ["/bin/tool 7", "/opt/copy"].map(std::path::PathBuf::from)
    );
}

#[test]
fn a_copy_reads_without_the_files_that_backups_leave_out_and_gains_none() {
    let (store, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let slices = [slice(MIDNIGHT, [1]), slice(MIDNIGHT + 10 * SECOND, [2])];
    let mut writer = write(store.path(), &slices[..1]);
    writer.append(slices[1].clone()).unwrap();
    harness::run(std::process::Command::new("cp").arg("-rT").args([store.path(), copy.path()]))
        .success();
    for (removed, expected) in [("catalog.db-shm", &slices[..]), ("catalog.db-wal", &slices[..1])] {
        fs::remove_file(copy.path().join(removed)).unwrap();
        let before = files(copy.path());
        assert_eq!(
            read(&Snapshot::open(copy.path(), ALL_TIME).unwrap()).unwrap(),
            (written(expected), 0)
        );
        assert_eq!(files(copy.path()), before);
    }
}

#[test]
fn a_richer_symbol_table_replaces_a_poorer_one_only() {
    let store = tempfile::tempdir().unwrap();
    let (mut writer, key) = (write(store.path(), &[]), image(1).key);
    for (rank, table) in [(5, "stripped"), (90, "full"), (7, "other")] {
        writer.save_symbols(&key, rank, table.as_bytes()).unwrap();
    }
    let saved = SavedSymbols::of(store.path());
    assert_eq!((saved.rank(&key), saved.load(&key).unwrap()), (Some(90), Some(b"full".into())));
    assert_eq!(saved.load(&image(2).key).unwrap(), None);
}

#[test]
fn a_slice_with_a_dangling_reference_is_refused() {
    let store = tempfile::tempdir().unwrap();
    let broken = Slice { contexts: Vec::new(), ..slice(MIDNIGHT, [1]) };
    assert!(matches!(write(store.path(), &[]).append(broken), Err(Error::DanglingReference)));
}
