//! The time that threads spend off their CPUs.
//!
//! A [`WaitProgram`] runs at every switch. It writes some of the waits that end to rings, as samples
//! with a weight, and a scan finds those that have not ended. Without BPF, [`Switches`] makes do with
//! the kernel's records of switches.

mod frames;
mod program;
mod rings;
mod scan;
mod sleeping_stack;
mod switches;

use std::ops::Range;
use std::sync::Arc;

pub use program::WaitProgram;
pub(super) use rings::WaitRing;
pub use scan::{Unfinished, WaitDetails};
pub use sleeping_stack::SleepingStack;
pub use switches::{SwitchReport, Switches};

use super::reader::Fields;
use super::{Stacks, Task};

/// How waits are recorded.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WaitPlan {
    /// What is recorded of their callers.
    pub stacks: Stacks,
    /// The most stacks that each CPU takes in a second, on average: of short waits, and of long ones.
    pub rate: u64,
}

impl WaitPlan {
    /// One with these fields.
    pub fn new(stacks: Stacks, rate: u64) -> Self {
        Self { stacks, rate: rate.max(1) }
    }
}

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activity {
    /// It is on a CPU. Only the time of a command or a process is told.
    Running,
    /// It could run, and other tasks do.
    Queued,
    /// It could run, and its cgroup has used up its quota.
    Throttled,
    /// It sleeps until something happens, or a signal comes.
    Sleeping,
    /// The same, at the place where this thread does nearly all its sleeping.
    Resting,
    /// It sleeps, and no ordinary signal would wake it.
    Uninterruptible,
}

impl Activity {
    /// From `enum state` in the program.
    fn from_code(code: u64) -> Option<Self> {
        use Activity::{Queued, Resting, Running, Sleeping, Throttled, Uninterruptible};
        let all = [Running, Queued, Throttled, Sleeping, Resting, Uninterruptible];
        all.get(usize::try_from(code).ok()?).copied()
    }
}

/// A stretch of a wait.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WaitPart {
    /// What the thread was doing.
    pub state: Activity,
    /// When.
    pub span: Range<u64>,
    /// The nanoseconds that it stands for: its own, and those of waits that were not chosen.
    pub weight: u64,
}

impl WaitPart {
    /// One that stands for itself.
    pub fn whole(state: Activity, span: Range<u64>) -> Self {
        Self { state, weight: span.end.saturating_sub(span.start), span }
    }

    /// Splits the capture of a wait's sample into the parts that weigh anything, and the capture of
    /// the runtime's frames.
    pub fn all_in(capture: &[u8]) -> Option<(Vec<Self>, &[u8])> {
        let mut fields = Fields(capture);
        let mut word = || fields.u64();
        let (from, woken_at, released_at, resumed_at) = (word()?, word()?, word()?, word()?);
        let (blocked, queued, state) = (word()?, word()?, Activity::from_code(word()?)?);

        let throttled = u128::from(queued) * u128::from(released_at.checked_sub(woken_at)?);
        let throttled = throttled.checked_div(resumed_at.checked_sub(woken_at)?.into());
        let throttled = throttled.unwrap_or(0).min(queued.into()) as u64;
        let mut parts = vec![
            Self { state, span: from..woken_at, weight: blocked },
            Self { state: Activity::Throttled, span: woken_at..released_at, weight: throttled },
            Self {
                state: Activity::Queued,
                span: released_at..resumed_at,
                weight: queued - throttled,
            },
        ];
        parts.retain(|part| part.weight > 0);
        Some((parts, fields.0))
    }
}

/// Some time of one thread that came by no ring.
#[derive(Debug)]
#[non_exhaustive]
pub struct ThreadTime {
    /// Whose.
    pub task: Task,
    /// Its state, time and weight.
    pub part: WaitPart,
    /// Present if the thread was seen asleep.
    pub stack: Option<Arc<SleepingStack>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_weight_on_the_run_queue_is_shared_by_length() {
        let words: [u64; 8] = [100, 200, 230, 240, 0, 1000, 3, 77];
        let capture = words.map(u64::to_ne_bytes).concat();
        let (parts, frames) = WaitPart::all_in(&capture).unwrap();
        let expected = [
            WaitPart { state: Activity::Throttled, span: 200..230, weight: 750 },
            WaitPart { state: Activity::Queued, span: 230..240, weight: 250 },
        ];
        assert_eq!((&parts[..], frames), (&expected[..], &77u64.to_ne_bytes()[..]));
        assert_eq!(WaitPart::all_in(&capture[..55]), None);
    }
}
