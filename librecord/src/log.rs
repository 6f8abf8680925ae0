//! The daemon's log: two files of bounded size, written by a thread that nobody waits for.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::thread;
use std::time::Duration;

use tracing::Level;

const FILE_LIMIT: u64 = 60 << 10;
const LINE_LIMIT: usize = 4096;

enum Entry {
    Line(Vec<u8>),
    Flush(Sender<()>),
}

/// The process's log. Lines that find 256 others waiting are dropped.
#[derive(Clone, Debug)]
pub struct Log(SyncSender<Entry>);

impl Log {
    /// What the log, the lock and the directories may take of the disk cap.
    pub const DISK_ALLOWANCE: u64 = 2 * FILE_LIMIT + (24 << 10);

    /// Sends all tracing to `path` and to `echo`.
    pub fn install(
        path: PathBuf,
        verbose: bool,
        mut echo: impl Write + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, entries) = mpsc::sync_channel(256);
        thread::Builder::new().name("op-log".into()).spawn(move || {
            for entry in entries {
                match entry {
                    // A log that cannot be written has nowhere to say so.
                    Entry::Line(line) => _ = (append(&path, &line), echo.write_all(&line)),
                    Entry::Flush(done) => _ = done.send(()),
                }
            }
        })?;
        let log = Self(sender);
        let level = if verbose { Level::DEBUG } else { Level::INFO };
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt().with_max_level(level).with_target(false);
        subscriber.with_writer(move || writer.clone()).try_init().map_err(io::Error::other)?;
        Ok(log)
    }

    /// Gives the last lines a moment to be written.
    pub fn settle(&self) {
        let (done, flushed) = mpsc::channel();
        if self.0.try_send(Entry::Flush(done)).is_ok() {
            let _ = flushed.recv_timeout(Duration::from_secs(1));
        }
    }
}

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = line.trim_ascii_end();
        let _ = self.0.try_send(Entry::Line([&text[..text.len().min(LINE_LIMIT)], b"\n"].concat()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn append(path: &Path, line: &[u8]) -> io::Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|file| file.len() + line.len() as u64 > FILE_LIMIT) {
        fs::rename(path, path.with_extension("log.old"))?;
    }
    let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
    File::options()
        .create(true)
        .append(true)
        .mode(0o640)
        .custom_flags(flags)
        .open(path)?
        .write_all(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_its_newest_lines_within_its_allowance() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("oprofiled.log");
        (0..3000).for_each(|number| append(&path, format!("{number:99}\n").as_bytes()).unwrap());
        assert!(libstore::disk_usage(directory.path()) <= Log::DISK_ALLOWANCE);
        assert!(fs::read_to_string(&path).unwrap().ends_with(" 2999\n"));
    }
}
