//! History is merged as it ages, and stays within its age and size.

use std::time::Duration;

use libstore::*;

use crate::history::*;

#[test]
fn merging_keeps_totals_ledgers_and_gaps() {
    let store = tempfile::tempdir().unwrap();
    let slices: Vec<_> =
        (0..120).filter(|&n| n != 8).map(|n| slice(MIDNIGHT + n * 10 * SECOND, [1, 2])).collect();
    let mut writer = write(store.path(), &slices);
    let before = disk_usage(store.path());
    for (days, expected_slices) in [(0, 119), (2, 21), (4, 3)] {
        while writer.maintain(MIDNIGHT + days * DAY).unwrap() {}
        let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
        assert_eq!(snapshot.slices().count(), expected_slices);
        assert_eq!(read(&snapshot).unwrap(), (written(&slices), 0));
        assert_eq!(total(&snapshot).unwrap(), (119 * 120, 0));
        let sum = |field: fn(&SliceInfo) -> u64| snapshot.slices().map(field).sum::<u64>();
        assert_eq!(sum(|slice| ((slice.end - slice.start) / SECOND) as u64), 1190);
        assert_eq!(sum(|slice| slice.losses[0].samples), 2 * 119);
        assert_eq!(sum(|slice| slice.accounts[0].running), 7 * 119);
    }
    assert!(disk_usage(store.path()) < before);
}

#[test]
fn a_reader_that_merging_overtakes_is_told_so() {
    let store = tempfile::tempdir().unwrap();
    let mut writer = write(store.path(), &[slice(MIDNIGHT, [1])]);
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    assert!(writer.maintain(MIDNIGHT + 2 * DAY).unwrap());
    assert!(matches!(read(&snapshot), Err(Error::Changed)));
}

#[test]
fn old_epochs_expire_with_their_symbols() {
    let store = tempfile::tempdir().unwrap();
    let retention = Retention { max_age: Some(Duration::from_secs(30 * 86_400)), max_bytes: None };
    let mut writer = Writer::open(store.path(), retention).unwrap();
    for day in 0..45 {
        let now = MIDNIGHT + Time::from(day) * DAY;
        writer.save_symbols(&image(day).key, 1, b"names").unwrap();
        writer.append(slice(now, [0, day])).unwrap();
        while writer.maintain(now + 60 * SECOND).unwrap() {}
    }
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    assert_eq!(snapshot.extent().unwrap().start, MIDNIGHT + 15 * DAY);
    assert_eq!(total(&snapshot).unwrap(), (30 * 120, 0));
    let saved = |day| snapshot.saved_symbols().rank(&image(day).key).is_some();
    assert_eq!([0, 14, 15, 44].map(saved), [true, false, true, true]);
}

#[test]
fn a_stream_of_new_binaries_stays_under_the_cap_and_loses_the_oldest() {
    const CAP: u64 = 2 << 20;
    let store = tempfile::tempdir().unwrap();
    let mut writer =
        Writer::open(store.path(), Retention { max_age: None, max_bytes: Some(CAP) }).unwrap();
    for n in 0..150 {
        writer.save_symbols(&image(n * 3).key, 1, &[7; 20_000]).unwrap();
        writer.append(slice(MIDNIGHT + Time::from(n) * 10 * SECOND, n * 3..n * 3 + 3)).unwrap();
        assert!(disk_usage(store.path()) <= CAP, "over the cap after slice {n}");
    }
    assert!(disk_usage(store.path()) > CAP / 2);
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    let kept = snapshot.slices().count() as u64;
    assert_eq!(
        snapshot.extent(),
        Some(MIDNIGHT + (150 - kept as Time) * 10 * SECOND..MIDNIGHT + 1500 * SECOND)
    );
    assert_eq!(count(&read(&snapshot).unwrap().0), kept * 180);

    let error = writer.save_symbols(&image(0).key, 1, &vec![0; CAP as usize]).unwrap_err();
    assert!(error.is_disk_full());
    assert_eq!(Snapshot::open(store.path(), ALL_TIME).unwrap().slices().count() as u64, kept);
}

#[test]
fn making_room_for_a_slice_spares_the_symbols_that_it_uses() {
    let store = tempfile::tempdir().unwrap();
    let mut writer =
        Writer::open(store.path(), Retention { max_age: None, max_bytes: Some(2 << 20) }).unwrap();
    writer.save_symbols(&image(0).key, 1, b"names").unwrap();
    writer.save_symbols(&image(1).key, 1, &vec![7; 1_000_000]).unwrap();
    writer.append(slice(MIDNIGHT, [0, 1])).unwrap();
    let later = MIDNIGHT + 10 * SECOND;
    writer.append(slice(later, (0..190).filter(|&n| n != 1))).unwrap();

    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    assert_eq!(snapshot.extent().unwrap().start, later);
    let saved = |n| snapshot.saved_symbols().rank(&image(n).key).is_some();
    assert_eq!([0, 1].map(saved), [true, false]);
}

#[test]
fn a_binary_that_a_slice_lists_for_each_run_takes_the_room_of_one() {
    const CAP: u64 = 2 << 20;
    let store = tempfile::tempdir().unwrap();
    let mut writer =
        Writer::open(store.path(), Retention { max_age: None, max_bytes: Some(CAP) }).unwrap();
    let five_runs = |start| slice(start, (0..250).map(|run| run / 5));
    let slices = [five_runs(MIDNIGHT), five_runs(MIDNIGHT + 10 * SECOND)];
    slices.iter().for_each(|slice| writer.append(slice.clone()).unwrap());

    assert!(disk_usage(store.path()) <= CAP);
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    assert_eq!(read(&snapshot).unwrap(), (written(&slices), 0));
}

#[test]
fn the_size_of_directories_counts_against_the_cap() {
    const IMAGES: u32 = 200;
    let store = tempfile::tempdir().unwrap();
    let mut writer =
        Writer::open(store.path(), Retention { max_age: None, max_bytes: Some(4 << 20) }).unwrap();
    for n in 0..10 {
        let images = n * IMAGES..(n + 1) * IMAGES;
        images.clone().for_each(|id| writer.save_symbols(&image(id).key, 1, b"names").unwrap());
        writer.append(slice(MIDNIGHT + Time::from(n) * 10 * SECOND, images)).unwrap();
        let (counted, taken) = (writer.disk_usage(), disk_usage(store.path()));
        // On tmpfs, the store's own directory has a few bytes for each epoch.
        assert!(counted.abs_diff(taken) < 1024, "{counted} for {taken} after slice {n}");
    }
    assert!(writer.take_removed_until().is_some());
}
