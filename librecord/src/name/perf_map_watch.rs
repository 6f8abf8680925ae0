//! Looking at a perf map as it grows. Its lines have no times, so only such looks tell which of them
//! were there when its process forked.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use libimage::jit::Bookmark;
use libperf::sampling::Task;
use libstore::time_of_day;
use tokio::task::spawn_local;

use super::knowledge::Knowledge;
use super::perf_map_file::{TICK, TemporaryDirectory};
use super::reach::{self, Opened, Stamp};
use super::workers::OpenFile;
use crate::model::{Code, Origin};

/// The pauses between the looks at a young process's map, in milliseconds. Later it is looked at
/// whenever it is read, and at each fork.
const PAUSES: [u64; 8] = [2, 4, 8, 16, 32, 64, 128, 256];
/// Past this many young processes, further ones get only their first look.
const MOST_WATCHED: usize = 64;
/// Past this, the oldest length of a map is forgotten.
const MOST_LENGTHS: usize = 16;

/// What looks at a process's perf map have shown.
#[derive(Default)]
pub(super) struct Watch {
    directory: Option<TemporaryDirectory>,
    last_seen: Option<Stamp>,
    /// Oldest first.
    lengths: VecDeque<Length>,
    /// The map as of the last fork. The process may remove it while its children run on.
    pub(super) held: Option<Rc<OpenFile>>,
    /// How far its parent's map went at the fork, once that has been looked at.
    at_fork: Option<Extent>,
    /// Where the map ended at the first look, unless it was created after this program began.
    first_own_line: Option<Bookmark>,
}

/// How far a map went at a fork. Between the two ends are the lines of about that time.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Extent {
    pub(super) at_least: Bookmark,
    pub(super) at_most: Bookmark,
}

/// Where a map ended at a look.
#[derive(Clone, Copy)]
struct Length {
    end: Bookmark,
    /// A time of day by which that much was written.
    written_by: i128,
}

impl Length {
    fn of(map: &Opened) -> Option<Self> {
        let (end, now) = (Bookmark::at_end(&map.file).ok()?, i128::from(time_of_day()));
        let written_by = if map.is_intact() { now.min(map.stamp.modified + TICK) } else { now };
        Some(Self { end, written_by })
    }
}

/// For how long a process's `/tmp` stays open.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    IfItHasAMap,
    /// Its map may come as it ends.
    Always,
}

/// What a worker saw of a process and its map.
struct Observation {
    directory: Option<TemporaryDirectory>,
    process_lives: bool,
    map: Option<Opened>,
    /// Only if the map has changed since the last look.
    length: Option<Length>,
    /// This is the first sight of a map that was created after the program began.
    is_new: bool,
}

impl Observation {
    /// `fallback` serves if the process's own `directory` is not known.
    fn make(
        mut directory: Option<TemporaryDirectory>,
        fallback: Option<TemporaryDirectory>,
        last_seen: Option<Stamp>,
        began: u64,
    ) -> Option<Self> {
        let process_lives = directory.as_mut().is_some_and(TemporaryDirectory::note_users);
        let map = directory.as_ref().or(fallback.as_ref())?.perf_map();
        let length = map.as_ref().filter(|map| Some(map.stamp) != last_seen).and_then(Length::of);
        let is_new = last_seen.is_none()
            && map.as_ref().and_then(created).is_some_and(|time| time > reach::wall_time(began));
        Some(Self { directory, process_lives, map, length, is_new })
    }
}

impl Watch {
    fn extent_at(&self, time: i128) -> Extent {
        let earlier = self.lengths.iter().rfind(|length| length.written_by <= time);
        let end = |length: Option<&Length>| length.map(|it| it.end).unwrap_or_default();
        Extent { at_least: end(earlier), at_most: end(self.lengths.back()) }
    }

    fn note(&mut self, seen: &Observation, keep: Keep) {
        let is_wanted = keep == Keep::Always || seen.map.is_some();
        if let Some(directory) = &seen.directory
            && (self.directory.is_some() || is_wanted && directory.may_be_kept())
        {
            self.directory = Some(directory.clone());
        }
        if let Some(length) = seen.length {
            let first_own = if seen.is_new { Bookmark::default() } else { length.end };
            self.first_own_line.get_or_insert(first_own);
            self.last_seen = seen.map.as_ref().map(|map| map.stamp);
            self.lengths.push_back(length);
            self.lengths.drain(..self.lengths.len().saturating_sub(MOST_LENGTHS));
        } else if seen.map.is_none() && seen.process_lives {
            self.first_own_line.get_or_insert_default();
        }
    }
}

/// What one look found.
#[derive(Default)]
pub(super) struct Look {
    pub(super) map: Option<Rc<OpenFile>>,
    process_lives: bool,
}

impl Knowledge {
    /// Opens the perf map of anonymous code. If its process has gone, the `/tmp` of a `relative`
    /// serves.
    pub(super) async fn look_at_map(
        &self,
        code: &Arc<Code>,
        relative: Option<&Arc<Code>>,
        keep: Keep,
    ) -> Look {
        let code = code.reuse().map_or(code, |reuse| &reuse.rest);
        let Origin::Anonymous { pid, began, .. } = code.origin else { return Look::default() };
        let directory_of = |code| self.with_jit(code, |jit| jit.watch.directory.clone());
        let (known, relative) = (directory_of(code), relative.and_then(directory_of));
        let last_seen = self.with_jit(code, |jit| jit.watch.last_seen);
        let tasks = [self.sighting(code).task, Task { pid, tid: pid }];
        let observe = move || {
            let mut tasks = tasks.into_iter().filter(|task| task.pid == pid);
            let own = known.or_else(|| tasks.find_map(TemporaryDirectory::of));
            let fallback = relative.and_then(|relative| relative.of_relative(pid, began));
            Observation::make(own, fallback, last_seen, began)
        };
        let Some(seen) = self.workers.run(observe).await.flatten() else { return Look::default() };
        self.with_jit(code, |jit| jit.watch.note(&seen, keep));
        Look { map: seen.map.map(|map| self.workers.adopt(map)), process_lives: seen.process_lives }
    }

    /// Where the lines begin that were surely written since the program of `code` began.
    pub(super) fn first_own_line(&self, code: &Arc<Code>) -> Option<Bookmark> {
        self.with_jit(code, |jit| jit.watch.first_own_line)
    }

    /// How far the map of the process that forked this one went then. The sooner it is first asked,
    /// the fewer lines are in doubt.
    pub(super) async fn extent_at_fork(&self, code: &Arc<Code>) -> Extent {
        let Origin::Anonymous { began, parent: Some(parent), .. } = &code.origin else {
            return Extent::default();
        };
        if let Some(known) = self.with_jit(code, |jit| jit.watch.at_fork) {
            return known;
        }
        let mut look = self.look_at_map(parent, None, Keep::IfItHasAMap).await;
        if look.map.is_none() && !look.process_lives {
            self.look_at_map(code, None, Keep::Always).await;
            look = self.look_at_map(parent, Some(code), Keep::IfItHasAMap).await;
        }
        let is_kept = |code| self.with_jit(code, |jit| jit.watch.directory.is_some());
        // The limit on directories thus bounds these files too.
        let held = look.map.filter(|_| is_kept(parent) || is_kept(code));
        let extent = self.with_jit(parent, |jit| {
            jit.watch.held = held.or(jit.watch.held.take());
            jit.watch.extent_at(reach::wall_time(*began))
        });
        self.with_jit(code, |jit| *jit.watch.at_fork.get_or_insert(extent))
    }

    /// Begins to watch the map of a process that has just mapped or inherited anonymous code.
    pub(super) async fn watch_map(self: &Rc<Self>, code: &Arc<Code>) {
        // Most that fork have no map, and their children are about to run exec.
        if code.parent().is_some() && self.extent_at_fork(code).await == Extent::default()
            || !self.look_at_map(code, None, Keep::IfItHasAMap).await.process_lives
            || self.watched_maps.get() >= MOST_WATCHED
        {
            return;
        }
        self.watched_maps.update(|watched| watched + 1);
        let (knowledge, code) = (self.clone(), code.clone());
        spawn_local(async move {
            for pause in PAUSES {
                tokio::time::sleep(Duration::from_millis(pause)).await;
                if !knowledge.look_at_map(&code, None, Keep::IfItHasAMap).await.process_lives {
                    break;
                }
            }
            knowledge.watched_maps.update(|watched| watched - 1);
        });
    }
}

/// The time of day at which a file was created, or a little before.
fn created(map: &Opened) -> Option<i128> {
    let time = map.file.metadata().ok()?.created().ok()?;
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_nanos() as i128)
}
