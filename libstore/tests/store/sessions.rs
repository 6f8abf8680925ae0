//! Locking, saving and resetting, and stores that are not ours to change.

use std::fs;

use libstore::*;

use crate::history::*;

#[test]
fn a_session_has_one_writer_and_a_stale_lock_heals() {
    let directory = tempfile::tempdir().unwrap();
    let session = SessionDir::new(directory.path());
    fs::write(directory.path().join("lock"), "1\n").unwrap();
    let lock = session.lock().unwrap();
    assert!(
        matches!(session.lock(), Err(Error::Locked { pid: Some(pid), .. }) if pid == std::process::id())
    );
    assert!(lock.is_in_place());
    fs::remove_file(directory.path().join("lock")).unwrap();
    assert!(!lock.is_in_place());
}

#[test]
fn saving_renames_and_never_overwrites() {
    let directory = tempfile::tempdir().unwrap();
    let session = SessionDir::new(directory.path());
    let lock = session.lock().unwrap();
    assert!(!lock.save("nothing").unwrap());
    drop(write(&session.current(), &[slice(MIDNIGHT, [1])]));
    assert!(matches!(lock.save("../out"), Err(Error::BadSessionName(_))));
    assert!(lock.save("first").unwrap());
    drop(write(&session.current(), &[slice(MIDNIGHT, [1, 2])]));
    assert!(matches!(lock.save("first"), Err(Error::SessionExists(_))));
    lock.reset().unwrap();
    assert!(matches!(Snapshot::open(&session.current(), ALL_TIME), Err(Error::NoStore(_))));
    assert_eq!(
        total(&Snapshot::open(&session.samples().join("first"), ALL_TIME).unwrap()).unwrap(),
        (60, 0)
    );
}

#[test]
fn a_newer_format_and_the_original_oprofile_are_named_and_left_untouched() {
    for (file, content, message) in [
        ("format", "oprofile-rs store 3\n", "format version 3"),
        ("{root}", "", "original OProfile"),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let session = SessionDir::new(directory.path());
        fs::create_dir_all(session.current()).unwrap();
        fs::write(session.current().join(file), content).unwrap();
        let errors = [
            Snapshot::open(&session.current(), ALL_TIME).err(),
            Writer::open(&session.current(), Retention::default()).err(),
            session.lock().unwrap().reset().err(),
        ];
        assert!(
            errors.iter().all(|error| error
                .as_ref()
                .is_some_and(|error| error.to_string().contains(message))),
            "{errors:?}"
        );
        assert_eq!(files(&session.current()), [session.current().join(file)]);
    }
}
