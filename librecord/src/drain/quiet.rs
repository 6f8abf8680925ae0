//! Telling when a machine is so quiet that rounds and slices can be longer. Each slice costs tens of
//! kilobytes of writes, however few samples it has.

/// A slice with fewer is quiet: a second of one CPU, at the service's rate.
const FEW_SAMPLES: u64 = 100;

#[derive(Default)]
pub(super) struct Quiet {
    /// How many had been taken when the open slice began.
    samples_before: u64,
    last_slice_was_quiet: bool,
}

impl Quiet {
    /// Each method takes the samples of the whole recording so far.
    pub(super) fn end_slice(&mut self, samples: u64) {
        self.last_slice_was_quiet = self.are_few(samples);
        self.samples_before = samples;
    }

    /// Whether the open slice is quiet, and so was the one before it.
    pub(super) fn lasts(&self, samples: u64) -> bool {
        self.last_slice_was_quiet && self.are_few(samples)
    }

    fn are_few(&self, samples: u64) -> bool {
        samples - self.samples_before < FEW_SAMPLES
    }
}
