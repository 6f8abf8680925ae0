//! On a full disk a store still opens, and expiry still frees space.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, io, thread};

use harness::{need, run};
use libstore::*;

use crate::busy::*;
use crate::history::*;
use crate::upgrade::*;

const DISK: &str = "OPROFILE_TEST_SMALL_DISK";

/// Runs the calling test again in a mount namespace, where `test` gets a small disk of its own.
fn on_small_disk(test: fn(&Path)) {
    if let Some(disk) = env::var_os(DISK) {
        return test(disk.as_ref());
    }
    need!(harness::root());
    let disk = tempfile::tempdir().unwrap();
    let script = format!("mount -t tmpfs -o size=8m none \"${DISK}\"; exec \"$@\"");
    let mut command = Command::new("unshare");
    command.args(["-m", "sh", "-ec", &script, "sh"]).arg(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env(DISK, disk.path());
    assert!(run(&mut command).success().stdout.contains(" 1 passed"));
}

fn fill(disk: &Path) {
    let mut filler =
        fs::File::options().create(true).append(true).open(disk.join("filler")).unwrap();
    let error = io::copy(&mut io::repeat(0), &mut filler).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
}

/// One epoch a day, each with a binary of its own.
fn write_days(store: &Path, days: u32, table_bytes: usize) {
    let mut writer = write(store, &[]);
    for day in 0..days {
        writer.save_symbols(&image(day).key, 1, &vec![7; table_bytes]).unwrap();
        writer.append(slice(MIDNIGHT + Time::from(day) * DAY, [day])).unwrap();
    }
    writer.sync().unwrap();
}

#[test]
fn a_lower_cap_frees_space_and_writing_goes_on() {
    on_small_disk(|disk| {
        let store = disk.join("store");
        write_days(&store, 10, 300_000);
        fill(disk);
        let retention = Retention { max_age: None, max_bytes: Some(1_500_000) };
        let mut writer = Writer::open(&store, retention).unwrap();
        writer.maintain(MIDNIGHT).unwrap();
        assert!(disk_usage(&store) <= 1_500_000);
        writer.append(slice(MIDNIGHT + 10 * DAY, [10])).unwrap();
        writer.sync().unwrap();
        let kept = [7, 8, 9, 10].map(|day| slice(MIDNIGHT + Time::from(day) * DAY, [day]));
        assert_eq!(read(&Snapshot::open(&store, ALL_TIME).unwrap()).unwrap(), (written(&kept), 0));
    });
}

#[test]
fn old_samples_go_even_if_that_frees_too_little_to_change_the_catalog() {
    on_small_disk(|disk| {
        let store = disk.join("store");
        write_days(&store, 2, 10);
        fill(disk);
        let retention = Retention { max_age: Some(Duration::from_secs(3600)), max_bytes: None };
        let mut writer = Writer::open(&store, retention).unwrap();
        writer.maintain(MIDNIGHT + DAY).unwrap();
        let stored = || read(&Snapshot::open(&store, ALL_TIME).unwrap()).unwrap();
        let mut kept = vec![slice(MIDNIGHT + DAY, [1])];
        assert_eq!(stored(), (written(&kept), 0));
        assert!(!files(&store).iter().any(|file| file.ends_with("tool_0-1.samples")));
        assert_eq!(
            [0, 1].map(|day| SavedSymbols::of(&store).rank(&image(day).key)),
            [None, Some(1)]
        );

        drop(writer);
        let mut writer = Writer::open(&store, Retention::default()).unwrap();
        kept.push(slice(MIDNIGHT + DAY + 10 * SECOND, [0]));
        assert!(writer.append(kept[1].clone()).unwrap_err().is_disk_full());
        fs::remove_file(disk.join("filler")).unwrap();
        writer.append(kept[1].clone()).unwrap();
        assert_eq!(stored(), (written(&kept), 0));
        assert!(!store.join("epoch-000001-expired").exists());
    });
}

#[test]
fn an_upgrade_and_the_merging_after_it_lose_nothing_wherever_the_room_runs_out() {
    on_small_disk(|disk| {
        let (store, later) = (disk.join("store"), slice(MIDNIGHT + 10 * DAY, [1]));
        let mut failures = 0;
        for pages in 0.. {
            let _ = (fs::remove_dir_all(&store), fs::remove_file(disk.join("filler")));
            unpack_released(&store);
            fill(disk);
            let filler = fs::File::options().write(true).open(disk.join("filler")).unwrap();
            filler.set_len(filler.metadata().unwrap().len() - pages * 4096).unwrap();

            let (mut slices, mut writer) = (released_slices(), write(&store, &[]));
            let outcome = writer.append(later.clone()).and_then(|()| {
                slices.push(later.clone());
                while writer.maintain(later.end)? {}
                Ok(())
            });
            assert_holds(&store, &slices);
            let Err(error) = outcome else { break };
            assert!(error.is_disk_full(), "{error}");
            failures += 1;

            filler.set_len(0).unwrap();
            writer.append(later.clone()).unwrap();
            slices.push(later.clone());
            while writer.maintain(later.end).unwrap() {}
            assert_holds(&store, &slices);
        }
        assert!(failures > 10, "{failures}");
    });
}
