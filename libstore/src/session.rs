//! A session directory: the current store, the saved ones, and the lock of whoever writes there.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{At, Error};
use crate::layout;

/// The paths of a session directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionDir(PathBuf);

impl SessionDir {
    /// Where the daemon writes unless told otherwise.
    pub const DEFAULT: &str = "/var/lib/oprofile";

    /// The session directory at `path`, which need not exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The directory itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The directory that holds the stores and the log.
    pub fn samples(&self) -> PathBuf {
        self.0.join("samples")
    }

    /// The store that is being written.
    pub fn current(&self) -> PathBuf {
        self.samples().join("current")
    }

    /// Takes the right to write here, creating the directory if need be. The kernel drops the lock
    /// when its holder dies, so a lock file that was left behind blocks nobody.
    pub fn lock(&self) -> Result<SessionLock, Error> {
        fs::create_dir_all(&self.0).at(&self.0)?;
        let path = self.lock_path();
        let mut file = layout::private_file().open(&path).at(&path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
            Err(TryLockError::WouldBlock) => {
                let pid = fs::read_to_string(&path).ok().and_then(|text| text.trim().parse().ok());
                return Err(Error::Locked { path: self.0.clone(), pid });
            }
        }
        // The process ID is a courtesy, which a full disk must not keep `--reset` from running for.
        let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
        layout::create_directory(&self.samples())?;
        let lock = SessionLock { session: self.clone(), file };
        layout::remove_directory(&lock.trash())?;
        Ok(lock)
    }

    fn lock_path(&self) -> PathBuf {
        self.0.join("lock")
    }
}

/// The right to change a session directory. No [`Writer`](crate::Writer) may be open on the
/// current store while it is saved, reset or retired.
#[derive(Debug)]
pub struct SessionLock {
    session: SessionDir,
    file: File,
}

impl SessionLock {
    /// Whether the lock file is still the one that others would try to lock.
    pub fn is_in_place(&self) -> bool {
        match (self.file.metadata(), fs::metadata(self.session.lock_path())) {
            (Ok(held), Ok(found)) => (held.dev(), held.ino()) == (found.dev(), found.ino()),
            _ => false,
        }
    }

    /// Renames the current store. Returns whether there was one.
    pub fn save(&self, name: &str) -> Result<bool, Error> {
        if name.is_empty() || name.starts_with('.') || name.contains(['/', '\0']) {
            return Err(Error::BadSessionName(name.into()));
        }
        let (current, saved) = (self.session.current(), self.session.samples().join(name));
        if name == "current" || fs::symlink_metadata(&saved).is_ok() {
            return Err(Error::SessionExists(saved));
        }
        if !current.exists() {
            return Ok(false);
        }
        fs::rename(current, &saved).at(&saved)?;
        layout::sync(&self.session.samples()).map(|()| true)
    }

    /// Deletes the current store, unless it is another program's or a newer release's.
    pub fn reset(&self) -> Result<(), Error> {
        self.discard(&self.session.current())
    }

    /// Makes the current store the `previous` one, in place of the one before.
    pub fn retire(&self) -> Result<(), Error> {
        refuse_foreign(&self.session.current())?;
        if self.session.current().exists() {
            self.discard(&self.session.samples().join("previous"))?;
            self.save("previous")?;
        }
        Ok(())
    }

    fn discard(&self, store: &Path) -> Result<(), Error> {
        refuse_foreign(store)?;
        // Renamed first, so that neither a reader nor a crash meets half a store.
        match fs::rename(store, self.trash()) {
            Ok(()) => layout::remove_directory(&self.trash()),
            Err(_) => layout::remove_directory(store),
        }
    }

    fn trash(&self) -> PathBuf {
        self.session.samples().join(".discarded")
    }
}

fn refuse_foreign(store: &Path) -> Result<(), Error> {
    match layout::check_format(store) {
        Err(error @ (Error::OriginalOprofile(_) | Error::NewerFormat { .. })) => Err(error),
        _ => Ok(()),
    }
}

impl Drop for SessionLock {
    fn drop(&mut self) {
        let _ = self.file.set_len(0);
    }
}
