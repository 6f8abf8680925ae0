//! The stores that a specification names, and the places where their binaries may be.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use libimage::debug::{Debuginfod, Finder, reroot};
use libstore::{ImageKey, SavedSymbols, SessionDir, Snapshot, Time};
use tempfile::TempDir;

use super::{ProfileBuilder, Source, store_reader, tarball};
use crate::error::{At, Error};
use crate::escape::label;
use crate::select::Selection;
use crate::{By, Query};

const CURRENT: &str = "current";
const NO_LABELS: &str =
    "labels and sample-hosts: are those of a fleet; add fleet:URL, or leave them out";

/// Stores on this machine: sessions, and those in archives.
#[derive(Debug, Default)]
pub struct Stores {
    stores: Vec<PathBuf>,
    roots: Vec<PathBuf>,
    /// The session directory, if a store is the one that its daemon would write.
    live: Option<PathBuf>,
    image_path: Vec<PathBuf>,
    /// The stores that were not named as sessions, whose neighbours need paths too.
    given_by_path: Vec<PathBuf>,
    /// Removed when the report is done.
    unpacked: Vec<TempDir>,
}

impl Stores {
    /// Those that `selection` names, in `session` or in its archives.
    pub fn find(session: &SessionDir, selection: &Selection) -> Result<Self, Error> {
        Error::refuse(&[(selection.fleet().is_some(), "this tool reads stores, and no fleet:")])?;
        let mut found = Self::default();
        if selection.archives.is_empty() {
            found.add(&session.samples(), &[CURRENT.into()], selection);
            let is_live = found.stores.contains(&session.current());
            found.live = is_live.then(|| session.path().to_owned());
        }
        for archive in &selection.archives {
            let root = if fs::metadata(archive).at(archive)?.is_dir() {
                archive.clone()
            } else {
                let unpacked = tarball::unpack(archive)?;
                let root = unpacked.path().to_owned();
                found.unpacked.push(unpacked);
                root
            };
            let samples = Self::samples_in_archive(&root);
            let held = sessions_in(&samples);
            if held.is_empty() {
                let fault = "it holds no session; oparchive makes one that does".into();
                return Err(Error::Archive { path: archive.clone(), fault });
            }
            let has_current = held.iter().any(|name| name == CURRENT);
            found.add(&samples, &if has_current { vec![CURRENT.into()] } else { held }, selection);
            found.roots.push(root);
        }
        Error::refuse(&[(found.stores.is_empty(), "session-exclude: leaves no session to read")])?;
        Ok(found)
    }

    /// The word that reads `path`, if it is an archive or one store rather than a session directory.
    pub fn word_for(path: &Path) -> Option<String> {
        if SessionDir::new(path).samples().is_dir() {
            None
        } else if path.is_file() || Self::samples_in_archive(path).is_dir() {
            Some(format!("archive:{}", label(path)))
        } else {
            let is_store = Snapshot::open(path, Time::MAX..Time::MAX).is_ok();
            is_store.then(|| format!("session:{}", label(Path::new(".").join(path))))
        }
    }

    /// Where an archive keeps its sessions.
    pub(crate) fn samples_in_archive(root: &Path) -> PathBuf {
        SessionDir::new(reroot(root, Path::new(SessionDir::DEFAULT))).samples()
    }

    fn add(&mut self, samples: &Path, by_default: &[String], selection: &Selection) {
        let names = if selection.sessions.is_empty() { by_default } else { &selection.sessions };
        for name in names.iter().filter(|name| !selection.excluded_sessions.contains(name)) {
            let is_path = name.starts_with(['.', '/']);
            let store = if is_path { name.into() } else { samples.join(name) };
            self.given_by_path.extend(is_path.then(|| store.clone()));
            if !self.stores.contains(&store) {
                self.stores.push(store);
            }
        }
    }

    /// Also looks for binaries and debug files under `root`, and in or below `image_path`.
    pub fn search(&mut self, root: Option<PathBuf>, image_path: Vec<PathBuf>) {
        self.roots.extend(root);
        self.image_path = image_path;
    }

    /// The directory of each store.
    pub fn paths(&self) -> &[PathBuf] {
        &self.stores
    }

    /// The session directory, if a store is the one that its daemon would write.
    pub fn live_session(&self) -> Option<&Path> {
        self.live.as_deref()
    }

    /// The archives that were unpacked for it, which are then removed when the result is dropped.
    pub fn take_unpacked(&mut self) -> impl Sized + use<> {
        std::mem::take(&mut self.unpacked)
    }

    /// A snapshot of each store.
    pub(crate) fn open(&self, range: &Range<Time>) -> Result<Vec<Snapshot>, Error> {
        let open = |store: &PathBuf| match Snapshot::open_exact(store, range.clone()) {
            Err(libstore::Error::NoStore(store)) => {
                let mut saved = store.parent().map(sessions_in).unwrap_or_default();
                let beside = |name: &String| store.with_file_name(name);
                saved.retain(|name| Snapshot::open(&beside(name), Time::MAX..Time::MAX).is_ok());
                if self.given_by_path.contains(&store) {
                    saved = saved.iter().map(beside).map(label).collect();
                }
                Err(Error::NoSession { store, saved })
            }
            result => Ok(result?),
        };
        self.stores.iter().map(open).collect()
    }
}

impl Source for Stores {
    fn extent(&self) -> Result<Option<Range<Time>>, Error> {
        // An empty range reads no slices.
        Ok(store_reader::extent(&self.open(&(Time::MAX..Time::MAX))?))
    }

    fn read(
        &self,
        query: &Query,
        profile: &mut ProfileBuilder<'_>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<(), Error> {
        let needs_fleet = query.selection.needs_fleet() || matches!(query.by, By::Label(_));
        Error::refuse(&[(needs_fleet, NO_LABELS)])?;
        store_reader::read(&self.open(&query.range)?, query, profile, progress)
    }

    /// The best of the tables that the stores hold.
    fn saved_symbols(&self, image: &ImageKey) -> Result<Option<Vec<u8>>, Error> {
        let best = match &self.stores[..] {
            [only] => Some(SavedSymbols::of(only)),
            all => all
                .iter()
                .map(|store| SavedSymbols::of(store))
                .max_by_key(|saved| saved.rank(image)),
        };
        Ok(best.map_or(Ok(None), |saved| saved.load(image))?)
    }

    fn finder(&self) -> Finder {
        Finder::new(self.roots.clone(), self.image_path.clone(), Debuginfod::from_environment())
    }

    fn has_waits(&self, time: &Range<Time>) -> bool {
        self.open(time).unwrap_or_default().iter().any(|snapshot| {
            let mut accounts = snapshot.slices().flat_map(|slice| &slice.accounts);
            accounts.any(|account| snapshot.event(account.event).is_about_waits())
        })
    }

    fn is_live(&self) -> bool {
        self.live.is_some()
    }
}

/// The names of the directories in a session directory's `samples`.
pub(super) fn sessions_in(samples: &Path) -> Vec<String> {
    let entries = fs::read_dir(samples).into_iter().flatten().flatten();
    let directories = entries.filter(|entry| entry.path().is_dir());
    let mut names: Vec<_> = directories.map(|entry| label(entry.file_name())).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}
