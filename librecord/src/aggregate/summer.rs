//! Unwinding samples and adding them to a slice. It only reads what is known of processes.

use libstore::{Frame, Stack};

use super::frames::MappedSample;
use super::kernel_space::KernelSpace;
use super::open_slice::{OpenSlice, Weight};
use super::stacks::{Awaiting, StackLimits, Stacks};
use super::waiting::WaitingSamples;

pub(super) struct Summer {
    pub(super) stacks: Stacks,
    pub(super) waiting: WaitingSamples,
}

impl Summer {
    pub(super) fn new(limits: StackLimits) -> Self {
        Self { stacks: Stacks::new(limits), waiting: WaitingSamples::new(limits.copy) }
    }

    /// Adds a sample with its callers, now or once their unwind tables have come.
    pub(super) fn add_with_stack(
        &mut self,
        mapped: MappedSample<'_>,
        weight: Weight,
        leaf: Frame,
        slice: &mut OpenSlice,
    ) {
        match self.stacks.callers(mapped, slice) {
            Ok((callers, stack)) => slice.add(weight, leaf, callers, stack),
            Err(Awaiting(code)) if self.waiting.has_room_for(code) => {
                self.waiting.push(mapped, weight, leaf, slice.number, code);
            }
            Err(_) => slice.add(weight, leaf, &[], Stack::Shed),
        }
    }

    /// Tries again those of the slice's waiting samples whose table is no longer awaited.
    pub(super) fn resume(&mut self, kernel: &KernelSpace, slice: &mut OpenSlice) {
        for waiting in self.waiting.take(slice.number, |code| !self.stacks.tables.is_awaited(code))
        {
            let (sample, memory) = (&waiting.sample(), &waiting.memory);
            let mapped = MappedSample {
                sample,
                registers: &waiting.registers,
                kernel,
                memory,
                counts_kernel: waiting.counts_kernel,
            };
            self.add_with_stack(mapped, waiting.weight, waiting.leaf, slice);
        }
    }

    /// Adds the slice's waiting samples without their callers.
    pub(super) fn give_up(&mut self, slice: &mut OpenSlice) {
        for waiting in self.waiting.take(slice.number, |_| true) {
            slice.add(waiting.weight, waiting.leaf, &[], Stack::Shed);
        }
    }
}
