//! Which of a thread's time is wanted, and the kinds into which that is sorted.

use libstore::Event;

/// The time that a report is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Timing {
    /// That of the events which were sampled on CPUs, and of waits only if `event:` names them.
    #[default]
    Sampled,
    /// The time off CPUs, as one event.
    Waits,
    /// That and the time on them.
    Wall,
}

impl Timing {
    /// Whether it has a use for `event`, which `event:` may have named.
    pub(super) fn admits(self, event: &Event, is_named: bool) -> bool {
        match self {
            Self::Sampled => is_named || !event.is_about_waits(),
            Self::Waits => {
                event.is_about_waits() && [Event::OFF_CPU, Event::RUN_QUEUE].contains(&&*event.name)
            }
            Self::Wall => event.is_about_waits() || event.clock,
        }
    }
}

/// What a thread was waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum WaitKind {
    Running,
    RunQueue,
    Throttled,
    Disk,
    Lock,
    Network,
    Pipe,
    Timer,
    Condition,
    Join,
    Other,
    Idle,
}

impl WaitKind {
    const NAMES: [(Self, &str); 12] = [
        (Self::Running, "running"),
        (Self::RunQueue, "run-queue"),
        (Self::Throttled, "throttled"),
        (Self::Disk, "disk"),
        (Self::Lock, "lock"),
        (Self::Network, "network"),
        (Self::Pipe, "pipe"),
        (Self::Timer, "timer"),
        (Self::Condition, "condition"),
        (Self::Join, "join"),
        (Self::Other, "other"),
        (Self::Idle, "idle"),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub(super) fn parse(word: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(word));
        found.map(|&(kind, _)| kind).ok_or_else(|| {
            let names = Self::NAMES.map(|(_, name)| name).join(", ");
            format!("{word:?} is no kind of wait; those are {names}")
        })
    }

    /// Whether the thread had work to do, and could not get at something that others had.
    pub(crate) fn is_contention(self) -> bool {
        matches!(self, Self::RunQueue | Self::Throttled | Self::Disk | Self::Lock)
    }
}
