//! CPython, HotSpot and V8: from bytes to frames.
//!
//! A binary's exports give a [`Description`]. That starts a [`Runtime`] for each process, which
//! turns an [`Observation`] of a thread into a [`Reading`] of its functions, or into a [`Refusal`].
//! All bytes are somebody else's, and may have changed since the sample: nothing here guesses.

mod capture;
mod description;
mod hotspot;
mod memory;
mod names;
mod observation;
mod python;
mod reading;
mod refusal;
mod v8;

pub use capture::Instructions;
pub use description::{Description, Family};
pub use names::Name;
pub use observation::{NativeFrame, Observation, frame_holding};
pub use reading::{Call, Reading};
pub use refusal::Refusal;

/// A process that runs on while it is read.
pub trait Process {
    /// Fills `bytes` from its memory at `address`.
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal>;

    /// The time on the clock of [`Observation::time`].
    fn now(&self) -> u64;
}

/// What is known of the runtime in one process.
pub trait Runtime: Send {
    /// How the BPF program is to copy its frames, if that is how they are found.
    fn instructions(&self) -> Option<Instructions>;

    /// About how many bytes it keeps from one reading to the next.
    fn memory(&self) -> usize;

    /// Takes samples that cannot be unwound yet, and reads what they will need and may be gone by then.
    fn read_ahead(&mut self, _process: &dyn Process, _samples: &[Observation]) {}

    /// The outcome for each of `samples`. With none, it only takes note of how things stand.
    fn read(
        &mut self,
        process: &dyn Process,
        samples: &[&Observation],
    ) -> Vec<Result<Reading, Refusal>>;
}
