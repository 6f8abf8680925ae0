//! A store that the first release wrote opens whole, and a writer carries on in it.

use std::fs;
use std::path::Path;
use std::process::Command;

use libstore::*;

use crate::busy::*;
use crate::history::*;

/// Puts a format 1 store of [`released_slices`] in `store`.
pub(crate) fn unpack_released(store: &Path) {
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/store/format-1.tar.gz");
    fs::create_dir_all(store).unwrap();
    harness::run(Command::new("tar").args(["-xzf", archive, "-C"]).arg(store)).success();
}

#[track_caller]
pub(crate) fn assert_holds(store: &Path, slices: &[Slice]) {
    let (snapshot, expected) = (Snapshot::open(store, ALL_TIME).unwrap(), written(slices));
    assert_eq!(total(&snapshot).unwrap(), (count(&expected), 0));
    assert!(read(&snapshot).unwrap() == (expected, 0));
    assert_eq!(snapshot.saved_symbols().load(&image(1).key).unwrap().unwrap(), b"names");
}

fn format(store: &Path) -> String {
    fs::read_to_string(store.join("format")).unwrap()
}

#[test]
fn it_is_upgraded_by_the_first_write_and_its_files_stay_until_they_are_merged() {
    let (store, mut slices) = (tempfile::tempdir().unwrap(), released_slices());
    unpack_released(store.path());
    let sample_files = || {
        let paths =
            files(store.path()).into_iter().filter(|it| it.extension() == Some("samples".as_ref()));
        Vec::from_iter(paths.map(|path| (fs::read(&path).unwrap(), path)))
    };
    let (originals, mut writer) = (sample_files(), write(store.path(), &[]));
    assert_holds(store.path(), &slices);
    assert_eq!(format(store.path()), "oprofile-rs store 1\n");

    slices.push(slice(MIDNIGHT + 2 * DAY + 10 * SECOND, [2, 5]));
    writer.append(slices[slices.len() - 1].clone()).unwrap();
    assert_eq!(format(store.path()), "oprofile-rs store 2\n");
    assert_holds(store.path(), &slices);
    assert!(originals.iter().all(|original| sample_files().contains(original)));

    let ids = || {
        let snapshot = Snapshot::open(store.path(), MIDNIGHT + DAY..MIDNIGHT + 2 * DAY).unwrap();
        let ids = snapshot.slices_with_details().flat_map(|(_, details)| details.ids.clone());
        ids.map(|ids| ids.numbers).reduce(|a, b| a.start..b.end)
    };
    let ids_before = ids();
    while writer.maintain(MIDNIGHT + 10 * DAY).unwrap() {}
    assert_holds(store.path(), &slices);
    assert!(sample_files().iter().all(|(bytes, _)| bytes.starts_with(b"oprofile-rs samples 2 ")));
    assert!(ids_before.is_some() && ids() == ids_before);
}

#[test]
fn its_epochs_are_thinned_like_any_others() {
    let (store, mut truth) = (tempfile::tempdir().unwrap(), crate::thinning::Sums::default());
    unpack_released(store.path());
    released_slices().iter().for_each(|slice| truth.add_slice(slice));
    let max_bytes = Some(disk_usage(store.path()) + (256 << 10) - 1);
    Writer::open(store.path(), Retention { max_age: None, max_bytes })
        .unwrap()
        .maintain(MIDNIGHT)
        .unwrap();
    assert_eq!(crate::thinning::Sums::stored(store.path(), ALL_TIME).totals, truth.totals);
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    assert!(snapshot.slices_with_details().any(|(_, details)| details.thinning.is_some()));
}
