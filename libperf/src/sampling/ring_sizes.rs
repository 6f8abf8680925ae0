//! How large the rings are. They are locked memory that no cgroup is charged for, so their sum has
//! a bound of its own.

use std::io;

use libop::{Encoding, ResolvedEvent, Sampling};

use super::plan::{Plan, SamplingError, Stacks, Target, runs_on};
use super::ring::page_size;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
const CHANGE_RING: usize = 512 * KIB;
const SMALLEST_CHANGE_RING: usize = 32 * KIB;
/// The sizes that a rate may call for.
const USUAL_RINGS: [usize; 2] = [128 * KIB, 8 * MIB];
/// A capture of a runtime's frames may take 29 KiB, however small the copy of the stack.
const SMALLEST_WITH_CAPTURES: usize = 64 * KIB;
const LARGEST_RING: usize = 512 * MIB;
/// The rings of waits take this part of the bound, besides it.
const WAITS_PART: usize = 4;
/// Threads wake in crowds, so their ring holds at least so many.
const WAITS_AT_ONCE: usize = 60;

/// The most that one sampler's rings take together: a sixteenth of the memory, and 1 GiB.
pub(super) fn bound() -> io::Result<usize> {
    Ok((nix::sys::sysinfo::sysinfo()?.ram_total() as usize / 16).min(1024 * MIB))
}

/// The usual size of a record, and that of a ring which holds a few of the largest.
fn record_and_smallest_ring(stacks: Stacks) -> (usize, usize) {
    match stacks {
        Stacks::None => (40, 4 * KIB),
        Stacks::FramePointers => (KIB, 16 * KIB),
        Stacks::Copied(bytes) => {
            let smallest = 4 * (bytes as usize + KIB);
            (bytes as usize + 256, smallest.max(SMALLEST_WITH_CAPTURES))
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct RingSizes {
    /// No ring is larger.
    cap: usize,
    /// Nor is any ring of waits, which have a bound of their own.
    cap_of_waits: usize,
    /// How many times they were all halved to fit the limit on locked memory.
    halvings: u32,
}

impl RingSizes {
    /// Cuts the largest rings down until all fit in `bound`, with a note if that was needed.
    pub(super) fn within(
        bound: usize,
        plan: &Plan,
        cpus: &[u32],
    ) -> Result<(Self, Option<String>), SamplingError> {
        let cap_of_waits = 1 << (bound / WAITS_PART / cpus.len().max(1)).max(1).ilog2();
        let mut sizes = Self { cap: LARGEST_RING, cap_of_waits, halvings: 0 };
        let wanted = sizes.total(plan, cpus);
        let excess = |bytes: usize| {
            format!("{} MiB, past their bound of {} MiB", bytes.div_ceil(MIB), bound / MIB)
        };
        while sizes.total(plan, cpus) > bound {
            sizes.cap /= 2;
            if sizes.cap < page_size() {
                return Err(SamplingError::Io(io::Error::other(format!(
                    "even the smallest rings take {}; sample fewer events, or lower --stack-size",
                    excess(sizes.total(plan, cpus))
                ))));
            }
        }
        let note = format!("the rings were made smaller, since they would take {}", excess(wanted));
        Ok((sizes, (wanted > bound).then_some(note)))
    }

    /// Returns whether that saved any memory.
    pub(super) fn halve(&mut self, plan: &Plan, cpus: &[u32]) -> bool {
        let before = self.total(plan, cpus);
        self.halvings += 1;
        self.total(plan, cpus) < before
    }

    pub(super) fn are_much_smaller(self) -> bool {
        self.halvings >= 3
    }

    pub(super) fn changes(self) -> usize {
        self.fitted(CHANGE_RING, SMALLEST_CHANGE_RING)
    }

    /// Half a second of samples with stack copies, or a second of smaller ones.
    pub(super) fn samples(
        self,
        plan: &Plan,
        (event, encoding): (&ResolvedEvent, &Encoding),
        stacks: Stacks,
    ) -> usize {
        let rate = match event.sampling {
            Sampling::Rate(rate) => rate,
            Sampling::Period(period) if encoding.is_clock() => 1_000_000_000 / period.max(1),
            // How often other events happen is the workload's choice.
            Sampling::Period(period) => (4_000_000_000 / period.max(1)).min(50_000),
        } as usize;
        let (record, smallest) = record_and_smallest_ring(stacks);
        let samples = if let Stacks::Copied(_) = stacks { rate / 2 } else { rate };
        // So that the largest copies leave the reader as much time as the usual ones.
        let largest = if record > 48 * KIB { 2 * USUAL_RINGS[1] } else { USUAL_RINGS[1] };
        let usual = (samples * record).clamp(USUAL_RINGS[0], largest);
        let asked = plan.ring_samples.map(|samples| samples.saturating_mul(record));
        let size = match asked {
            // The ring that stands by for an overload is there to hold more.
            Some(asked) if stacks != plan.stacks => asked.max(usual),
            Some(asked) => asked,
            None => usual,
        };
        self.fitted(size, smallest)
    }

    /// For waits, of which a CPU takes `rate` in a second.
    pub(super) fn waits(self, rate: u64, stacks: Stacks) -> usize {
        let (record, smallest) = record_and_smallest_ring(stacks);
        let wanted = record * WAITS_AT_ONCE.max(rate as usize / 10);
        self.fitted(wanted.max(USUAL_RINGS[0]).min(self.cap_of_waits), smallest)
    }

    /// How full a ring of samples wakes its reader. One of the size that its rate calls for has
    /// time to spare.
    pub(super) fn watermark(self, plan: &Plan, size: usize) -> usize {
        let is_ample = size < USUAL_RINGS[1].min(self.cap)
            && plan.ring_samples.is_none()
            && self.halvings == 0;
        // A command is brief, and its stacks are cut at untouched pages until one has been read.
        if plan.target != Target::System && matches!(plan.stacks, Stacks::Copied(_)) {
            return size / 32;
        }
        if is_ample { size / 2 } else { size / 4 }
    }

    /// The memory of all rings, each with its control page.
    pub(super) fn total(self, plan: &Plan, cpus: &[u32]) -> usize {
        let page = page_size();
        let of_channel = |channel: (&ResolvedEvent, &Encoding)| {
            let rings = plan.kinds_of_counter().map(|stacks| self.samples(plan, channel, stacks));
            let cpus = cpus.iter().filter(|&&cpu| runs_on(channel.1, cpu)).count();
            cpus * rings.map(|size| size + page).sum::<usize>()
        };
        cpus.len() * (self.changes() + page) + plan.channels().map(of_channel).sum::<usize>()
    }

    fn fitted(self, wanted: usize, smallest: usize) -> usize {
        let size = wanted.min(self.cap).next_power_of_two() >> self.halvings;
        size.max(smallest.next_power_of_two()).max(page_size())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampling::plan::tests::plan;

    fn with_stacks(events: usize) -> Plan {
        Plan { stacks: Stacks::Copied(32 << 10), ..plan(events, &[None]) }
    }

    #[test]
    fn rings_stay_within_their_bound_on_any_machine() {
        let huge = Plan { ring_samples: Some(1 << 30), ..with_stacks(1) };
        for (plan, cpus) in [(with_stacks(4), 256), (with_stacks(1), 1024), (huge, 2)] {
            let cpus = Vec::from_iter(0..cpus);
            let (sizes, note) = RingSizes::within(1024 * MIB, &plan, &cpus).unwrap();
            assert!((400 * MIB..=1024 * MIB).contains(&sizes.total(&plan, &cpus)));
            assert!(note.unwrap().contains("bound of 1024 MiB"));
        }
    }

    #[test]
    fn a_large_ring_of_samples_costs_the_changes_nothing() {
        let huge = Plan { ring_samples: Some(1 << 30), ..plan(1, &[None]) };
        assert_eq!(RingSizes::within(64 * MIB, &huge, &[0, 1]).unwrap().0.changes(), CHANGE_RING);
        assert_eq!(RingSizes::within(64 * MIB, &with_stacks(1), &[0, 1]).unwrap().1, None);
    }

    #[test]
    fn what_cannot_fit_is_refused_with_a_remedy_that_works() {
        let cpus = Vec::from_iter(0..256);
        let refusal = RingSizes::within(1024 * MIB, &with_stacks(24), &cpus).err().unwrap();
        assert!(refusal.to_string().contains("lower --stack-size"), "{refusal}");
        let smaller = Plan { stacks: Stacks::Copied(4 << 10), ..with_stacks(24) };
        assert!(page_size() > 4 * KIB || RingSizes::within(1024 * MIB, &smaller, &cpus).is_ok());
    }
}
