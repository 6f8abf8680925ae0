//! Damage gives the right data or a named loss, and never a wrong count.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use libstore::*;
use rusqlite::Connection;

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
        assert!(matches!(SavedSymbols::of(store.path()).load(&key), Err(Error::Damaged { .. })));
        assert_eq!(SavedSymbols::of(store.path()).rank(&key), None);
    }
}

#[test]
fn a_damaged_symbol_table_is_written_again() {
    let store = tempfile::tempdir().unwrap();
    let (key, mut writer, saved) =
        (image(1).key, write(store.path(), &[]), SavedSymbols::of(store.path()));
    writer.save_symbols(&key, 1, b"names").unwrap();
    let path = store.path().join("symbols").join(key.to_string());
    let original = fs::read(&path).unwrap();
    // The rank, in bytes 8 to 15, is under no checksum: it only orders tables that are whole.
    for at in (0..8).chain(16..original.len()) {
        assert_eq!(saved.rank(&key), Some(1));
        let mut flipped = original.clone();
        flipped[at] ^= 4;
        fs::write(&path, flipped).unwrap();
        assert_eq!(saved.rank(&key), None, "flipped at {at}");
        writer.save_symbols(&key, 1, b"names").unwrap();
        assert_eq!(saved.load(&key).unwrap().unwrap(), b"names");
    }
}

/// A slice whose image, event, context and host are all its own. So is the image of its callers.
fn unique_slice(number: u32) -> Slice {
    let mut slice = slice(MIDNIGHT + Time::from(number) * 10 * SECOND, [number]);
    slice.images.push(image(100 + number));
    slice.calls[0].frame.image = ImageId(1);
    slice.events = vec![event(&format!("EVENT_{number}"))];
    slice.contexts[0].command = format!("tool {number}").into();
    slice.host.name = format!("host {number}");
    slice
}

/// Adds two slices to a copy of a store of two, after `damage` has been done to its catalog.
/// Whatever can still be read must be what was written. Returns whether samples were lost.
fn write_past_damage(original: &Path, damage: impl FnOnce(&Path), what: &str) -> bool {
    let store = copy_of(original);
    damage(&store.path().join("catalog.db"));
    let later = [unique_slice(3), Slice { start: MIDNIGHT, ..unique_slice(1) }];
    let outcome = Writer::open(store.path(), Retention::default()).and_then(|mut writer| {
        later.iter().try_for_each(|slice| writer.append(slice.clone()))?;
        Snapshot::open(store.path(), ALL_TIME)
    });
    let Ok(snapshot) = outcome else { return false };
    let expected = written(&[&[unique_slice(1), unique_slice(2)], &later[..]].concat());
    let (found, damaged) = read(&snapshot).expect(what);
    for (key, (count, _)) in &found {
        assert!(expected.get(key).is_some_and(|(all, _)| count <= all), "{what}: {key:?}");
    }
    assert_eq!(count(&found) + damaged, count(&expected), "{what}");
    for slice in snapshot.slices() {
        let number = (slice.end - MIDNIGHT) / (10 * SECOND) - 1;
        assert_eq!(snapshot.host(slice.host).name, format!("host {number}"), "{what}");
        assert_eq!(
            snapshot.event(slice.accounts[0].event).name,
            format!("EVENT_{number}"),
            "{what}"
        );
    }
    damaged > 0
}

const DICTIONARIES: [&str; 4] = ["images", "events", "contexts", "hosts"];

#[test]
fn the_id_of_a_row_that_is_gone_is_never_given_to_another() {
    let store = tempfile::tempdir().unwrap();
    drop(write(store.path(), &[unique_slice(1), unique_slice(2)]));
    for table in DICTIONARIES {
        let sql = format!("DELETE FROM {table} WHERE id = (SELECT max(id) FROM {table})");
        let remove = |path: &Path| Connection::open(path).unwrap().execute_batch(&sql).unwrap();
        assert!(write_past_damage(store.path(), remove, table), "{table}");
    }
}

#[test]
fn no_flipped_bit_puts_old_samples_under_another_name_even_in_a_store_of_the_first_release() {
    let store = tempfile::tempdir().unwrap();
    drop(write(store.path(), &[unique_slice(1), unique_slice(2)]));
    let catalog = Connection::open(store.path().join("catalog.db")).unwrap();
    catalog.execute_batch("DROP TABLE IF EXISTS last_ids").unwrap();
    let mut pages =
        catalog.prepare("SELECT rootpage FROM sqlite_schema WHERE tbl_name = ?").unwrap();
    let pages = DICTIONARIES.map(|table| {
        Vec::from_iter(pages.query_map([table], |row| row.get::<_, u32>(0)).unwrap().flatten())
    });
    catalog.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let original = fs::read(store.path().join("catalog.db")).unwrap();

    for (table, pages) in DICTIONARIES.into_iter().zip(pages) {
        let mut losses = 0;
        for start in pages.into_iter().map(|page| (page as usize - 1) * 4096) {
            // The number of rows, and the beginning of the newest, with its ID.
            let newest =
                usize::from(u16::from_be_bytes([original[start + 5], original[start + 6]]));
            let places = [4].into_iter().chain(newest..newest + 3).chain([4095]);
            for (at, bit) in places.flat_map(|at| (0..3).map(move |bit| (start + at, bit))) {
                let mut flipped = original.clone();
                flipped[at] ^= 1 << bit;
                let (flip, what) =
                    (|path: &Path| fs::write(path, flipped).unwrap(), (table, at, bit));
                losses += u32::from(write_past_damage(store.path(), flip, &format!("{what:?}")));
            }
        }
        assert!(losses > 0, "no flip hid a row of {table}");
    }
}

#[test]
fn slices_that_a_damaged_wal_drops_are_counted_now_and_after_more_writing_and_merging() {
    let store = tempfile::tempdir().unwrap();
    let slices = [-2, -1, 0].map(|n| slice(MIDNIGHT + n * 10 * SECOND, [1]));
    let mut killed = write(store.path(), &slices[..1]);
    slices[1..].iter().for_each(|slice| killed.append(slice.clone()).unwrap());
    drop(killed);
    let wal = fs::read(store.path().join("catalog.db-wal")).unwrap();
    let mut losses = BTreeSet::new();
    for at in (0..wal.len()).step_by(4099) {
        let (copy, mut flipped, what) = (copy_of(store.path()), wal.clone(), format!("at {at}"));
        flipped[at] ^= 1;
        fs::write(copy.path().join("catalog.db-wal"), flipped).unwrap();
        let open = || Snapshot::open(copy.path(), ALL_TIME).expect(&what);
        assert!(check(copy.path(), &written(&slices), &what), "{what}");
        let (kept, lost) = total(&open()).unwrap();
        losses.insert(lost);

        let mut writer = write(copy.path(), &[slice(MIDNIGHT + 10 * SECOND, [2])]);
        assert_eq!(total(&open()).unwrap(), (kept + 60, lost), "{what}");
        while writer.maintain(MIDNIGHT + 4 * DAY).unwrap() {}
        let merged = open();
        let on_record = merged.slices().flat_map(|slice| &slice.losses);
        let on_record = on_record.filter(|loss| loss.cause == Cause::Damaged);
        let (sum, damaged) = total(&merged).unwrap();
        let damaged = damaged + on_record.map(|loss| loss.samples).sum::<u64>();
        assert_eq!((sum, damaged), (kept + 60, lost), "{what}");
    }
    assert_eq!(losses, BTreeSet::from([60, 120]));
}
