//! The identities of processes that have gone, for as long as a slice may have their samples.

use std::collections::VecDeque;
use std::mem;

use rustc_hash::FxHashMap;

use super::identity::Identity;
use super::process::Process;
use crate::model::ProcessKey;

type Identities = FxHashMap<ProcessKey, Identity>;

#[derive(Default)]
pub(super) struct EndedProcesses {
    in_open_slice: Identities,
    /// One for each slice that has ended and is not closed, the oldest first.
    in_earlier_slices: VecDeque<Identities>,
}

impl EndedProcesses {
    /// One that was never sampled leaves nothing, so a storm of forks costs no more than its samples.
    pub(super) fn add(&mut self, process: Process) {
        if process.is_sampled {
            self.in_open_slice.insert(process.identity.key, process.identity);
        }
    }

    pub(super) fn get(&self, key: ProcessKey) -> Option<&Identity> {
        self.in_earlier_slices.iter().chain([&self.in_open_slice]).find_map(|all| all.get(&key))
    }

    pub(super) fn get_mut(&mut self, key: ProcessKey) -> Option<&mut Identity> {
        let mut slices = self.in_earlier_slices.iter_mut().chain([&mut self.in_open_slice]);
        slices.find_map(|all| all.get_mut(&key))
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.in_earlier_slices.iter().chain([&self.in_open_slice]).map(Identities::len).sum()
    }

    pub(super) fn end_slice(&mut self) {
        self.in_earlier_slices.push_back(mem::take(&mut self.in_open_slice));
    }

    pub(super) fn close_oldest_slice(&mut self) {
        self.in_earlier_slices.pop_front();
    }
}
