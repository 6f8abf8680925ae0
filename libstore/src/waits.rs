//! Time off the CPU, as a store holds it.
//!
//! The leaf of a wait is an offset in one made-up image, and says what its thread was doing. The
//! thread's whole stack is that leaf's callers. So waits have blocks of their own, which other
//! reports neither read nor count.

use crate::detailed::Unit;
use crate::model::{Event, Image, ImageKey, ImageKind, Sampling};

const IMAGE_LABEL: &str = "(waits)";
/// In an offset.
const ESTIMATE: u64 = 0x40;

/// What a thread was doing. It lies at an [offset](Self::offset) in [`Self::image`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ThreadState {
    /// It was on a CPU.
    Running = 0,
    /// It could have run, and other tasks did.
    Queued = 1,
    /// It could have run, and its cgroup had used up its quota.
    Throttled = 2,
    /// It slept, and a signal could have woken it.
    Sleeping = 3,
    /// The same, where this thread does nearly all its sleeping.
    Resting = 4,
    /// It slept, and no ordinary signal could have woken it.
    Uninterruptible = 5,
}

impl ThreadState {
    /// The image that all of them are in.
    pub fn image() -> Image {
        let key = ImageKey::of_circumstances(IMAGE_LABEL.as_bytes());
        Image { key, kind: ImageKind::Jit, paths: vec![IMAGE_LABEL.into()] }
    }

    /// Whether `image` is that one.
    pub fn is_image(image: &Image) -> bool {
        image.paths.first().is_some_and(|label| label.as_os_str() == IMAGE_LABEL)
            && image.key == Self::image().key
    }

    /// The one at `offset`, unless a later release has added it.
    pub fn at(offset: u64) -> Option<Self> {
        use ThreadState::{Queued, Resting, Running, Sleeping, Throttled, Uninterruptible};
        let all = [Running, Queued, Throttled, Sleeping, Resting, Uninterruptible];
        all.into_iter().find(|&state| state as u64 == offset & !ESTIMATE)
    }

    /// A wait `is_estimate` if its weight stands for others too, which were not recorded.
    pub fn offset(self, is_estimate: bool) -> u64 {
        self as u64 | if is_estimate { ESTIMATE } else { 0 }
    }

    /// Whether the waits at `offset` are.
    pub fn is_estimate(offset: u64) -> bool {
        offset & ESTIMATE != 0
    }
}

impl Event {
    /// The name of the time that threads were blocked.
    pub const OFF_CPU: &str = "OFF_CPU";
    /// That of the time for which they could have run.
    pub const RUN_QUEUE: &str = "RUN_QUEUE";
    /// That of a clock which was sampled only to make their time whole, since no other was.
    pub const ON_CPU: &str = "ON_CPU";
    /// That of the time on CPUs that a clock which follows tasks has missed. It has no stacks.
    pub const UNSAMPLED_CPU: &str = "UNSAMPLED_CPU";
    /// What those have in place of a PMU.
    pub const WAITS_PMU: &str = "waits";

    /// `OFF_CPU`, `RUN_QUEUE` and `UNSAMPLED_CPU`, recorded with a budget of `rate` stacks a second.
    pub fn of_waits(rate: u64) -> [(Self, Unit); 3] {
        let event = |name: &str, description: &str| Self {
            name: name.into(),
            description: description.into(),
            code: 0,
            unit_mask: 0,
            mask_description: String::new(),
            sampling: Sampling::Rate(rate),
            kernel: true,
            user: true,
            pmu: Self::WAITS_PMU.into(),
            config: 0,
            clock: false,
        };
        let events = [
            event(Self::OFF_CPU, "Nanoseconds that threads were blocked"),
            event(Self::RUN_QUEUE, "Nanoseconds that threads waited for a CPU"),
            event(Self::UNSAMPLED_CPU, "Nanoseconds that threads ran and no sample stands for"),
        ];
        events.map(|event| (event, Unit::Nanoseconds))
    }

    /// Of the `events` of one slice, the one that tells for how long threads ran, if they have waits.
    pub fn clock_beside_waits<'a, Id>(
        events: impl Iterator<Item = (Id, &'a Self)> + Clone,
    ) -> Option<Id> {
        events.clone().find(|(_, event)| event.is_about_waits())?;
        let clocks = events.filter(|(_, event)| event.clock);
        clocks.min_by_key(|(_, it)| (!it.is_about_waits(), !it.user, !it.kernel)).map(|(id, _)| id)
    }

    /// Whether it is one of those, whose leaves are [`ThreadState`]s.
    pub fn is_about_waits(&self) -> bool {
        self.pmu == Self::WAITS_PMU
    }
}
