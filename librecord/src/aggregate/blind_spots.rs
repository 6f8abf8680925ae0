//! What counters that follow tasks cannot see, and those of whole CPUs can.

use libperf::sampling::Name;
use libstore::{Caveat, Caveats};

/// A profile is noted to lack the unfinished periods of ended tasks when there are this many, and
/// one for every so many samples.
const NOTABLE_EXITS: u64 = 10;
const SAMPLES_PER_EXIT: u64 = 20;

/// What the counters follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    System,
    Tasks {
        /// The descendants that were running before, and are not followed.
        left_out: u64,
        /// Further ones, which this user may not follow.
        denied: u64,
        /// Whether the kernel leaves each task its own unfinished period.
        keeps_periods_apart: bool,
    },
}

/// The blind spots of the open slice.
#[derive(Default)]
pub(super) struct BlindSpots {
    exits: u64,
    privileged: Caveats,
    samples_before: u64,
}

impl BlindSpots {
    pub(super) fn task_ended(&mut self) {
        self.exits += 1;
    }

    pub(super) fn gained_privileges(&mut self, command: Name) {
        let command = command.as_os_str().to_string_lossy().into_owned();
        self.privileged.add(Caveat::PrivilegedExec { command, times: 1 });
    }

    /// Ends the slice, when `samples_taken` have been in all slices.
    pub(super) fn close(&mut self, scope: Scope, samples_taken: u64) -> Caveats {
        let next = Self { samples_before: samples_taken, ..Self::default() };
        let Self { exits, privileged: mut caveats, samples_before } = std::mem::replace(self, next);
        let Scope::Tasks { left_out, denied, keeps_periods_apart } = scope else {
            return Caveats::default();
        };
        caveats.extend(Caveat::of_descendants(left_out, denied));
        let samples = samples_taken - samples_before;
        if exits >= NOTABLE_EXITS && exits * SAMPLES_PER_EXIT > samples {
            let parents_too = !keeps_periods_apart;
            caveats.add(Caveat::PeriodsLostAtExit { tasks: exits, samples, parents_too });
        }
        caveats
    }
}
