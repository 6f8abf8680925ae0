//! Looking at a perf map as it grows. Its lines have no times, so only such looks tell which of them
//! were there when its process forked.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use libimage::jit::Bookmark;
use libperf::sampling::Task;
use tokio::task::spawn_local;

use super::knowledge::Knowledge;
use super::perf_map_file::{TICK, TemporaryDirectory};
use super::reach::{self, Opened, Stamp};
use super::workers::OpenFile;
use crate::model::{Code, Origin};
use crate::time_of_day;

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
    /// Where the map ended, each with a time of day by which that much was written.
    lengths: VecDeque<(i128, Bookmark)>,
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

impl Watch {
    fn extent_at(&self, time: i128) -> Extent {
        let earlier = self.lengths.iter().rfind(|&&(written_by, _)| written_by <= time);
        let end = |length: Option<&(i128, Bookmark)>| length.map(|it| it.1).unwrap_or_default();
        Extent { at_least: end(earlier), at_most: end(self.lengths.back()) }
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
    /// serves. With `keeps`, its own stays open even if it has no map yet.
    pub(super) async fn look_at_map(
        &self,
        code: &Arc<Code>,
        relative: Option<&Arc<Code>>,
        keeps: bool,
    ) -> Look {
        let code = code.reuse().map_or(code, |reuse| &reuse.rest);
        let Origin::Anonymous { pid, began, .. } = code.origin else { return Look::default() };
        let directory_of = |code| self.with_jit(code, |jit| jit.watch.directory.clone());
        let (known, relative) = (directory_of(code), relative.and_then(directory_of));
        let last_seen = self.with_jit(code, |jit| jit.watch.last_seen);
        let tasks = [self.sighting(code).task, Task { pid, tid: pid }];
        let look = move || {
            let mut tasks = tasks.into_iter().filter(|task| task.pid == pid);
            let mut own = known.or_else(|| tasks.find_map(TemporaryDirectory::of));
            let process_lives = own.as_mut().is_some_and(TemporaryDirectory::note_users);
            let map = own.clone().or_else(|| relative?.of_relative(pid, began))?.perf_map();
            let changed = map.as_ref().filter(|map| Some(map.stamp) != last_seen);
            let length = changed.and_then(|map| {
                let (end, now) = (Bookmark::at_end(&map.file).ok()?, i128::from(time_of_day()));
                Some((if map.is_intact() { now.min(map.stamp.modified + TICK) } else { now }, end))
            });
            let is_new = changed
                .filter(|_| last_seen.is_none())
                .and_then(created)
                .is_some_and(|time| time > reach::wall_time(began));
            Some((own, process_lives, map, length, is_new))
        };
        let Some(Some((own, process_lives, map, length, is_new))) = self.workers.run(look).await
        else {
            return Look::default();
        };
        self.with_jit(code, |jit| {
            let watch = &mut jit.watch;
            if watch.directory.is_some()
                || (keeps || map.is_some()) && own.as_ref().is_some_and(|own| own.may_be_kept())
            {
                watch.directory = own.or(watch.directory.take());
            }
            if length.is_some() || map.is_none() && process_lives {
                let end = length.filter(|_| !is_new).map(|it| it.1);
                watch.first_own_line.get_or_insert(end.unwrap_or_default());
            }
            if length.is_some() {
                watch.last_seen = map.as_ref().map(|map| map.stamp);
                watch.lengths.extend(length);
                watch.lengths.drain(..watch.lengths.len().saturating_sub(MOST_LENGTHS));
            }
        });
        Look { map: map.map(|map| self.workers.adopt(map)), process_lives }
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
        let mut look = self.look_at_map(parent, None, false).await;
        if look.map.is_none() && !look.process_lives {
            self.look_at_map(code, None, true).await;
            look = self.look_at_map(parent, Some(code), false).await;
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
            || !self.look_at_map(code, None, false).await.process_lives
            || self.watched_maps.get() >= MOST_WATCHED
        {
            return;
        }
        self.watched_maps.update(|watched| watched + 1);
        let (knowledge, code) = (self.clone(), code.clone());
        spawn_local(async move {
            for pause in PAUSES {
                tokio::time::sleep(Duration::from_millis(pause)).await;
                if !knowledge.look_at_map(&code, None, false).await.process_lives {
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
