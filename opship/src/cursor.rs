//! What has been shipped from one session directory to one destination, kept in a file.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use libfleet::Labels;
use libstore::Time;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;
use crate::config::{Config, Target};
use crate::slice_set::SliceSet;

/// Past this many changes of labels, the oldest are forgotten.
const MOST_LABEL_CHANGES: usize = 1000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    /// The tables that the slices went to.
    pub(crate) fleet: u64,
    pub(crate) shipped: SliceSet,
    /// The symbol tables that were saved before this have gone too.
    pub(crate) symbols_until: Time,
    /// When it was made. What was recorded later is shipped even from a session that was saved.
    pub(crate) made: Time,
    /// Each set of labels that the service ran with, and until when, the oldest first.
    labels: Vec<(Labels, Time)>,
}

impl State {
    /// Notes that the service has these `labels` at `now`. Other ones were in force up to then,
    /// however long before that their service was killed.
    pub(crate) fn note_labels(&mut self, labels: &Labels, now: Time) {
        let is_change = self.labels.last().is_some_and(|(latest, _)| latest != labels);
        self.labels.pop_if(|(latest, _)| latest == labels);
        if let Some((_, until)) = self.labels.last_mut().filter(|_| is_change) {
            *until = now.max(*until);
        }
        self.labels.push((labels.clone(), now));
        self.labels.drain(..self.labels.len().saturating_sub(MOST_LABEL_CHANGES));
    }

    /// Those of a slice that began at `time`, so that a backlog is not blamed on the next deploy.
    pub(crate) fn labels_at<'a>(&'a self, time: Time, current: &'a Labels) -> &'a Labels {
        let in_force = self.labels.iter().find(|(_, until)| time < *until);
        in_force.map_or(current, |(labels, _)| labels)
    }
}

/// The file, which is ours alone until this is dropped.
pub(crate) struct Cursor {
    pub(crate) state: State,
    path: PathBuf,
    _lock: File,
}

impl Cursor {
    /// One that is missing or damaged starts out empty, and the latter is said to `messages`.
    pub(crate) fn open(
        config: &Config,
        now: Time,
        messages: &mut dyn Write,
    ) -> Result<Self, Error> {
        let directory = config.state_dir()?;
        let failure = |source| Error::Cursor { path: directory.clone(), source };
        fs::create_dir_all(&directory).map_err(failure)?;
        let path = directory.join(format!("cursor-{:016x}.json", key_of(config)));
        let lock = File::create(path.with_extension("lock")).map_err(failure)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(Error::Busy(path)),
            result => result.map_err(|error| failure(error.into()))?,
        }
        let saved = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            bytes => Some(serde_json::from_slice(&bytes.map_err(failure)?)),
        };
        if let Some(Err(_)) = saved {
            writeln!(messages, "{} is damaged, and is begun anew.", path.display())?;
        }
        let state = saved.and_then(Result::ok).unwrap_or(State { made: now, ..State::default() });
        Ok(Self { state, path, _lock: lock })
    }

    pub(crate) fn save(&self) -> Result<(), Error> {
        let write = || replace(&self.path, &serde_json::to_vec(&self.state)?);
        write().map_err(|source| Error::Cursor { path: self.path.clone(), source })
    }
}

/// The servers' URLs are no part of it, since a cluster grows. Their tables have an ID.
fn key_of(config: &Config) -> u64 {
    let session = config.session.path();
    let session =
        session.canonicalize().or_else(|_| std::path::absolute(session)).unwrap_or_default();
    let collector = match &config.target {
        Target::ClickHouse(_) => String::new(),
        Target::Collector(address) => address.to_string(),
    };
    let host = config.host.as_deref().unwrap_or_default();
    xxh3_64(
        &[session.as_os_str().as_encoded_bytes(), collector.as_bytes(), host.as_bytes()].join(&0),
    )
}

/// Leaves the old content or the new, whatever happens.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(draft, path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_hold_until_a_service_starts_with_others() {
        let [first, second] = ["1", "2"].map(|it| Labels::from([("version".into(), it.into())]));
        let mut state = State::default();
        for (labels, now) in [(&first, 10), (&first, 70), (&second, 100), (&second, 160)] {
            state.note_labels(labels, now);
        }
        let versions = [0, 99, 100, 500].map(|time| &*state.labels_at(time, &second)["version"]);
        assert_eq!(versions, ["1", "1", "2", "2"]);
    }
}
