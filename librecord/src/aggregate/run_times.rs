//! The time that threads ran and no sample stands for.
//!
//! A clock that follows tasks stops at each switch, and loses the ticks that fall due in one: a quarter
//! of them in a thread that does little else. Without privileges it also loses those in the kernel.

use std::mem;

use libstore::Stack;
use rustc_hash::FxHashMap;

use super::charges::{Charge, ChargedTime};
use super::open_slice::OpenSlice;
use super::owners::OwnerId;
use super::slice_part::Weight;

#[derive(Default)]
struct RunTime {
    /// A thread has a new owner when it takes a new name, or runs exec.
    sampled: Vec<(OwnerId, u64)>,
    measured: Option<(OwnerId, ChargedTime)>,
}

/// Those of one slice, by thread.
#[derive(Default)]
pub(super) struct RunTimes(FxHashMap<u32, RunTime>);

impl RunTimes {
    pub(super) fn add_sampled(&mut self, tid: u32, owner: OwnerId, period: u64) {
        let sampled = &mut self.0.entry(tid).or_default().sampled;
        match sampled.iter_mut().rfind(|(known, _)| *known == owner) {
            Some((_, sum)) => *sum += period,
            None => sampled.push((owner, period)),
        }
    }

    pub(super) fn add_measured(&mut self, tid: u32, mut owner: OwnerId, mut time: ChargedTime) {
        let thread = self.0.entry(tid).or_default();
        if let Some((first, ChargedTime { span, weight, .. })) = thread.measured.take() {
            time.span = span.start.min(time.span.start)..span.end.max(time.span.end);
            time.weight += weight;
            owner = first;
        }
        thread.measured = Some((owner, time));
    }
}

/// Shares what was `measured` and not `sampled` among the owners, as their samples are.
fn shares_of_rest(
    (owner, measured): (OwnerId, u64),
    sampled: &[(OwnerId, u64)],
) -> Vec<(OwnerId, u64)> {
    let total: u64 = sampled.iter().map(|(_, time)| time).sum();
    if total == 0 {
        return vec![(owner, measured)];
    }
    let rest = u128::from(measured.saturating_sub(total));
    let share = |time: u64| (rest * u128::from(time) / u128::from(total)) as u64;
    sampled.iter().map(|&(owner, time)| (owner, share(time))).collect()
}

impl OpenSlice {
    /// Before it is closed.
    pub(super) fn add_unsampled_time(&mut self) {
        for RunTime { sampled, measured } in mem::take(&mut self.run_times).0.into_values() {
            let Some((owner, time)) = measured else { continue };
            let shares = shares_of_rest((owner, time.weight), &sampled);
            for (owner, share) in shares.into_iter().filter(|&(_, share)| share > 0) {
                let weight = Weight { event: time.event, owner, time: 0, period: 0, charge: None };
                let times = vec![ChargedTime { weight: share, ..time.clone() }];
                let charge = self.main.file_charge(Charge { times, unfinished: None });
                self.main.add_charge(charge, weight, &[], Stack::NotRecorded);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_a_thread_had_for_one_sample_gets_one_samples_share() {
        let (first, last) = (OwnerId(0), OwnerId(1));
        let shares = |measured, sampled: &[_]| shares_of_rest((last, measured), sampled);
        assert_eq!(shares(1300, &[(first, 990), (last, 10)]), [(first, 297), (last, 3)]);
        assert_eq!(shares(900, &[(first, 1000)]), [(first, 0)]);
        assert_eq!(shares(5, &[]), [(last, 5)]);
    }
}
