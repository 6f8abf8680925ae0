//! Taking turns at the settings. A change reads the file, tells the daemon and replaces the file,
//! and two that overlapped would each undo the other.
//!
//! The lock is a file of its own that only its owner can open. Any user could hold a lock on the
//! settings or their directory, and so keep root waiting.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use super::SettingsFile;

/// The turn to change the settings, which ends when this is dropped.
#[derive(Debug)]
pub struct SettingsLock {
    path: PathBuf,
    _file: File,
}

impl SettingsFile {
    /// Waits for the turn. `None` where no file can be made, and so no change be saved either.
    pub fn lock(&self) -> Option<SettingsLock> {
        let path = self.lock_path();
        fs::create_dir_all(path.parent()?).ok()?;
        let mut options = File::options();
        options.write(true).create(true).mode(0o600).custom_flags(nix::libc::O_NOFOLLOW);
        loop {
            let file = options.open(&path).ok()?;
            file.lock().ok()?;
            // Whoever had the turn before has removed the file that we waited on.
            let held = file.metadata().ok()?.ino();
            if fs::metadata(&path).is_ok_and(|named| named.ino() == held) {
                return Some(SettingsLock { path, _file: file });
            }
        }
    }

    /// Waits until a change that is under way has been saved. The service may create no file here.
    pub fn await_change(&self) {
        let _ = File::open(self.lock_path()).and_then(|file| file.lock_shared());
    }

    fn lock_path(&self) -> PathBuf {
        self.target().with_added_extension("lock")
    }
}

impl Drop for SettingsLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
