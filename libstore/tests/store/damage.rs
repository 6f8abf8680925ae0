//! Damage gives the right data or a named loss, and never a wrong count.

use std::fs;
use std::path::Path;

use libstore::*;

use crate::history::*;

/// Returns whether the damage was noticed.
fn check(store: &Path, expected: &Plain, what: &str) -> bool {
    let snapshot = match Snapshot::open(store, ALL_TIME) {
        Ok(snapshot) => snapshot,
        Err(Error::Damaged { .. } | Error::NewerFormat { .. } | Error::Catalog { .. }) => {
            return true;
        }
        Err(error) => panic!("{what}: {error}"),
    };
    let (found, damaged) = read(&snapshot).expect(what);
    assert_eq!(count(&found) + damaged, count(expected), "{what}");
    for (key, sums) in &found {
        assert_eq!(Some(sums), expected.get(key), "{what}");
    }
    let (sum, missing) = total(&snapshot).expect(what);
    assert_eq!(sum + missing, count(expected), "{what}");
    damaged > 0
}

#[test]
fn any_flipped_or_cut_byte_gives_the_right_data_or_a_named_loss() {
    let store = tempfile::tempdir().unwrap();
    let slices = [
        slice(MIDNIGHT - 10 * SECOND, [1, 2]),
        slice(MIDNIGHT, [2, 3]),
        slice(MIDNIGHT + 10 * SECOND, [2]),
    ];
    drop(write(store.path(), &slices));
    let expected = written(&slices);
    // Large files are sampled, unless `OPROFILE_FUZZ_FACTOR` asks for more.
    let positions = harness::seeded(700).cases as usize;
    let mut noticed = 0;
    for path in files(store.path()).iter().filter(|path| !path.ends_with("catalog.db-shm")) {
        let original = fs::read(path).unwrap();
        for at in (0..original.len()).step_by((original.len() / positions) | 1) {
            let mut flipped = original.clone();
            flipped[at] ^= 1 << (at % 8);
            for (how, bytes) in [("flipped", &flipped[..]), ("cut", &original[..at])] {
                fs::write(path, bytes).unwrap();
                noticed +=
                    u32::from(check(store.path(), &expected, &format!("{path:?} {how} at {at}")));
            }
        }
        fs::write(path, original).unwrap();
    }
    assert!(noticed > 1000, "only {noticed} faults had any effect");
    assert!(!check(store.path(), &expected, "restored"));
}

#[test]
fn a_damaged_block_costs_that_block_alone_and_stays_on_record_when_merged() {
    let store = tempfile::tempdir().unwrap();
    let slices = [
        slice(MIDNIGHT, [1]),
        slice(MIDNIGHT + 10 * SECOND, [1]),
        slice(MIDNIGHT + 20 * SECOND, [1]),
    ];
    let mut writer = write(store.path(), &slices[..2]);
    let path = store.path().join("epoch-000001-10s/tool_1-1.samples");
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 10]).unwrap();
    writer.append(slices[2].clone()).unwrap();
    let intact = written(&[slices[0].clone(), slices[2].clone()]);
    assert_eq!(
        read(&Snapshot::open(store.path(), ALL_TIME).unwrap()).unwrap(),
        (intact.clone(), 60)
    );

    assert!(writer.maintain(MIDNIGHT + 2 * DAY).unwrap());
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    assert_eq!(read(&snapshot).unwrap(), (intact, 0));
    let losses = &snapshot.slices().next().unwrap().losses;
    assert!(losses.contains(&Loss { event: None, cause: Cause::Damaged, samples: 60 }));
}

#[test]
fn damaged_symbols_are_an_error_and_cut_ones_count_as_absent() {
    let store = tempfile::tempdir().unwrap();
    let key = image(1).key;
    write(store.path(), &[]).save_symbols(&key, 1, b"names").unwrap();
    let path = store.path().join("symbols").join(key.to_string());
    let bytes = fs::read(&path).unwrap();
    for length in 0..bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        assert!(matches!(Shelf::of(store.path()).load(&key), Err(Error::Damaged { .. })));
        assert_eq!(Shelf::of(store.path()).rank(&key), None);
    }
}
