//! From a sample to its callers. Only their addresses outlive this module.

use libimage::{Registers, StackWalker, Thread};
use libperf::sampling::{Address, Mode, Sample, UserStack};
use libruntime::{Name, Reading, Refusal};
use libstore::{Frame, Stack};

use super::frames::MappedSample;
use super::runtimes::UserFrames;
use super::slice_part::SlicePart;
use super::unwind_tables::{Needed, UnwindTables};

/// How stacks are recorded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StackLimits {
    /// The most callers to keep; 0 turns stacks off.
    pub(crate) depth: usize,
    /// The most addresses in a chain from the kernel.
    pub(crate) longest_chain: usize,
    /// The size of a stack's copy; 0 when only frame pointers are followed.
    pub(crate) copy: usize,
}

impl StackLimits {
    /// For copies that were asked to be of this size. The largest ones come out a little smaller,
    /// since a record holds 64 KiB in all.
    pub(crate) fn new(depth: usize, longest_chain: usize, copy: usize) -> Self {
        Self { depth, longest_chain, copy: copy.min(60 << 10) }
    }
}

pub(super) fn call_before(return_address: u64) -> Address {
    Address(return_address.wrapping_sub(1))
}

pub(super) fn thread<'a>(mapped: MappedSample<'a>, stack: UserStack<'a>) -> Thread<'a> {
    let UserStack { ip, sp, fp, lr, bytes, .. } = stack;
    let mut thread = Thread::new(Registers { ip, sp, fp, lr }, bytes);
    (thread.general, thread.chain) = (mapped.registers, mapped.sample.user_chain);
    thread
}

pub(super) struct Stacks {
    pub(super) limits: StackLimits,
    pub(super) walker: Option<StackWalker>,
    /// Those of the last sample, innermost first.
    pub(super) callers: Vec<Frame>,
    /// Kept only for a process with a runtime.
    pub(super) user: UserFrames,
}

impl Stacks {
    pub(super) fn new(limits: StackLimits) -> Self {
        Self { limits, walker: None, callers: Vec::new(), user: UserFrames::default() }
    }

    /// Finds the sample's native callers, and gives how much of its stack they are.
    pub(super) fn find_callers(
        &mut self,
        mapped: MappedSample<'_>,
        tables: &UnwindTables,
        part: &mut SlicePart,
    ) -> Result<Stack, Box<Needed>> {
        let Sample { kernel_chain, user_chain, mode, .. } = *mapped.sample;
        let user_stack = mapped.user_stack();
        let call_site = |word: &[u8; 8]| call_before(u64::from_ne_bytes(*word));
        self.callers.clear();
        self.user.frames.clear();
        if mode == Mode::Guest {
            // The registers are the guest's, and the host's stack did not lead to them.
            return Ok(Stack::Complete);
        }
        self.callers.extend(
            kernel_chain.iter().skip(1).map(|word| mapped.kernel_frame(call_site(word), part)),
        );

        // Where the thread left its own code is the leaf, or else the kernel's caller.
        let entry = user_stack
            .map(|stack| stack.ip)
            .or(user_chain.first().copied().map(u64::from_ne_bytes))
            .filter(|_| mode == Mode::Kernel);
        let entry_frame = entry
            .filter(|_| mapped.joins_user_stack())
            .and_then(|ip| mapped.user_frame(Address(ip), part));
        self.callers.extend(entry_frame);

        let mut stack = match user_stack {
            _ if kernel_chain.len() >= self.limits.longest_chain => {
                // A runtime's frames are kept even so, and are found by way of the native ones.
                let has_runtime = mapped.memory.hosted().is_some() && self.limits.copy > 0;
                if let Some(copy) = user_stack.filter(|_| has_runtime && entry_frame.is_some()) {
                    self.unwind(mapped, copy, tables, part)?;
                }
                self.callers.truncate(kernel_chain.len().saturating_sub(1));
                self.cut_by_kernel(mapped, part)
            }
            _ if entry.is_some() && entry_frame.is_none() => Stack::Failed,
            Some(user_stack) if self.limits.copy > 0 => {
                self.unwind(mapped, user_stack, tables, part)?
            }
            _ if user_chain.is_empty() && mode == Mode::Kernel => Stack::Complete,
            _ => {
                if let Some(stack) = user_stack.filter(|stack| !stack.is_32_bit) {
                    self.add_skipped_caller(mapped, stack, tables, part)?;
                }
                let before = self.callers.len();
                let frames = user_chain
                    .iter()
                    .skip(1)
                    .map_while(|word| mapped.user_frame(call_site(word), part));
                self.callers.extend(frames);
                // The kernel does not say why it stopped. No caller at all means no frame pointers.
                match self.callers.len() - before {
                    found if found == 0 || found + 1 < user_chain.len() => Stack::Failed,
                    _ if kernel_chain.len() + user_chain.len() >= self.limits.longest_chain => {
                        self.cut_by_kernel(mapped, part)
                    }
                    _ => Stack::Complete,
                }
            }
        };
        if self.callers.len() > self.limits.depth {
            self.callers.truncate(self.limits.depth);
            stack = Stack::TooDeep;
        }
        Ok(stack)
    }

    /// Adds the runtime's frames to the last sample's callers.
    pub(super) fn add_reading(
        &mut self,
        reading: &Reading,
        stack: Stack,
        part: &mut SlicePart,
    ) -> Result<Stack, Refusal> {
        self.user.interleave(&mut self.callers, stack, reading, self.limits.depth, part)
    }

    /// Marks the last sample as one that lacks them.
    pub(super) fn add_mark(&mut self, mark: &Name, part: &mut SlicePart) {
        self.callers.push(part.source_frame(mark));
    }

    /// The kernel's chain skips the caller of a function that has no frame record.
    fn add_skipped_caller(
        &mut self,
        mapped: MappedSample<'_>,
        stack: UserStack<'_>,
        tables: &UnwindTables,
        part: &mut SlicePart,
    ) -> Result<(), Box<Needed>> {
        let address = Address(stack.ip);
        let Some(region) = mapped.memory.space.find(address) else { return Ok(()) };
        let code = tables.place(mapped, region, address)?;
        let walker = self.walker.get_or_insert_default();
        let skipped = walker.skipped_return_address(thread(mapped, stack), code);
        self.callers.extend(skipped.and_then(|ip| mapped.user_frame(call_before(ip), part)));
        Ok(())
    }

    /// Counts a full chain, if the kernel's own limit made it shorter than was asked for.
    fn cut_by_kernel(&self, mapped: MappedSample<'_>, part: &mut SlicePart) -> Stack {
        let is_first_walk = mapped.outcome.is_none();
        part.chains_cut +=
            u64::from(is_first_walk && self.limits.longest_chain < self.limits.depth + 2);
        Stack::TooDeep
    }
}
