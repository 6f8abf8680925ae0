//! The stacks of threads that sleep through the end of a slice. Each is read once, and kept for as
//! long as its wait lasts.
//!
//! Where there are more new ones than may be read, those that look alike are a *crowd*, and some of
//! each crowd stand for the rest. A thread that hangs in a place of its own is thus always read.

use std::hash::BuildHasher;

use libperf::sampling::waits::{Activity, SleepingStack, Unfinished};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::aggregate::charges::{KeptStack, WaitKey};

/// At the end of one slice.
pub(super) const MOST_READINGS: usize = 256;
/// Further stacks are read anew each time.
const MOST_KEPT: usize = 32_768;
/// A stack that lacks something is read so often.
const MOST_ATTEMPTS: u8 = 3;
/// Threads' stacks begin at one offset in a page.
const PAGE: u64 = 4096;

pub(super) enum Known<'a> {
    Read(&'a SleepingStack),
    Kept(&'a KeptStack),
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Crowd {
    pid: u32,
    instruction: u64,
    depth: u64,
    state: Activity,
}

impl Crowd {
    fn of(sleeper: &Unfinished) -> Self {
        let (instruction, depth) = (sleeper.instruction_pointer, sleeper.stack_pointer % PAGE);
        Self { pid: sleeper.task.pid, instruction, depth, state: sleeper.state }
    }
}

/// The nanoseconds of a crowd's members that have no kept stack.
#[derive(Clone, Copy, Default)]
struct Weights {
    read: u128,
    unread: u128,
}

struct Kept {
    stack: KeptStack,
    attempts: u8,
}

pub(super) fn key_of(sleeper: &Unfinished) -> WaitKey {
    WaitKey { tid: sleeper.task.tid, left_at: sleeper.left_at }
}

#[derive(Default)]
pub(in crate::aggregate) struct Sleepers {
    kept: FxHashMap<WaitKey, Kept>,
    /// For the next cut.
    read: FxHashMap<WaitKey, SleepingStack>,
    choices: u64,
}

impl Sleepers {
    /// The threads to read: one of each crowd, then a second, and so on.
    pub(super) fn choose(&mut self, unfinished: &[Unfinished]) -> Vec<u32> {
        self.choices += 1;
        let attempts = |sleeper: &Unfinished| match self.kept.get(&key_of(sleeper)) {
            None => Some(0),
            Some(Kept { stack, attempts }) => {
                (stack.may_improve() && *attempts < MOST_ATTEMPTS).then_some(*attempts)
            }
        };
        let mut wanted =
            Vec::from_iter(unfinished.iter().filter_map(|it| Some((attempts(it)?, it))));
        wanted.sort_by_cached_key(|(_, it)| FxBuildHasher.hash_one((key_of(it), self.choices)));
        let mut sizes: FxHashMap<Crowd, usize> = FxHashMap::default();
        let mut ranked = Vec::from_iter(wanted.into_iter().map(|(attempts, sleeper)| {
            let size = sizes.entry(Crowd::of(sleeper)).or_default();
            *size += 1;
            ((attempts, *size), sleeper.task.tid)
        }));
        ranked.sort_by_key(|&(rank, _)| rank);
        ranked.into_iter().take(MOST_READINGS).map(|(_, tid)| tid).collect()
    }

    /// It is believed only if its thread is in the same wait at the cut.
    pub(in crate::aggregate) fn note_read(&mut self, wait: WaitKey, stack: SleepingStack) {
        self.read.insert(wait, stack);
    }

    pub(in crate::aggregate) fn keep(&mut self, wait: WaitKey, stack: KeptStack) {
        let attempts = self.kept.get(&wait).map(|kept| kept.attempts);
        if attempts.is_some() || self.kept.len() < MOST_KEPT {
            self.kept.insert(wait, Kept { stack, attempts: attempts.unwrap_or(0) + 1 });
        }
    }

    /// Each sleeper that no other stands for, with its stack and its weight up to `until`.
    pub(super) fn account_for<'a>(
        &'a self,
        unfinished: &'a [Unfinished],
        until: u64,
    ) -> impl Iterator<Item = (&'a Unfinished, Known<'a>, u64)> {
        let is_new = |sleeper: &&Unfinished| !self.kept.contains_key(&key_of(sleeper));
        let mut crowds: FxHashMap<Crowd, Weights> = FxHashMap::default();
        for sleeper in unfinished.iter().filter(is_new) {
            let weights = crowds.entry(Crowd::of(sleeper)).or_default();
            let is_read = self.read.contains_key(&key_of(sleeper));
            let sum = if is_read { &mut weights.read } else { &mut weights.unread };
            *sum += u128::from(until - sleeper.from);
        }
        unfinished.iter().filter_map(move |sleeper| {
            let (key, length) = (key_of(sleeper), until - sleeper.from);
            let crowd = || crowds[&Crowd::of(sleeper)];
            match (self.read.get(&key), self.kept.get(&key)) {
                (Some(stack), Some(_)) => Some((sleeper, Known::Read(stack), length)),
                (None, Some(kept)) => Some((sleeper, Known::Kept(&kept.stack), length)),
                (Some(stack), None) => {
                    let Weights { read, unread } = crowd();
                    let weight = u128::from(length) * (read + unread) / read;
                    Some((sleeper, Known::Read(stack), weight as u64))
                }
                (None, None) => (crowd().read == 0).then_some((sleeper, Known::Nothing, length)),
            }
        })
    }

    /// After a cut.
    pub(super) fn forget_all_but(&mut self, unfinished: &[Unfinished]) {
        let lasting = FxHashSet::from_iter(unfinished.iter().map(key_of));
        self.kept.retain(|wait, _| lasting.contains(wait));
        self.read = FxHashMap::default();
    }
}
