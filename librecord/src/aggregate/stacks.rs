//! From a sample to its callers. Only their addresses outlive this module.

use std::cell::Cell;
use std::mem;

use libimage::{Code as Place, Registers, StackEnd, StackWalker};
use libperf::sampling::{Address, Mode, Sample, UserStack};
use libstore::{Caveat, Frame, Stack};

use super::address_space::Region;
use super::frames::MappedSample;
use super::open_slice::OpenSlice;
use super::unwind_tables::UnwindTables;
use crate::model::{CodeId, Request};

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

/// The unwind table of this code has yet to arrive.
pub(super) struct Awaiting(pub(super) CodeId);

pub(super) struct Stacks {
    pub(super) limits: StackLimits,
    pub(super) tables: UnwindTables,
    walker: Option<StackWalker>,
    callers: Vec<Frame>,
    chains_cut: u64,
}

impl Stacks {
    pub(super) fn new(limits: StackLimits) -> Self {
        Self {
            limits,
            tables: UnwindTables::default(),
            walker: None,
            callers: Vec::new(),
            chains_cut: 0,
        }
    }

    /// The sample's callers, innermost first, and how much of its stack they are.
    pub(super) fn callers(
        &mut self,
        mapped: MappedSample<'_>,
        slice: &mut OpenSlice,
    ) -> Result<(&[Frame], Stack), Awaiting> {
        let Sample { kernel_chain, user_chain, user_stack, mode, .. } = *mapped.sample;
        let call_site = |word: &[u8; 8]| Address(u64::from_ne_bytes(*word).wrapping_sub(1));
        self.callers.clear();
        if mode == Mode::Guest {
            // The registers are the guest's, and the host's stack did not lead to them.
            return Ok((&self.callers, Stack::Complete));
        }
        self.callers.extend(
            kernel_chain.iter().skip(1).map(|word| mapped.kernel_frame(call_site(word), slice)),
        );

        // Where the thread left its own code is the leaf, or else the kernel's caller.
        let entry = user_stack
            .map(|stack| stack.ip)
            .or(user_chain.first().copied().map(u64::from_ne_bytes));
        let entry =
            entry.filter(|_| mode == Mode::Kernel).map(|ip| mapped.user_frame(Address(ip), slice));
        self.callers.extend(entry.flatten());

        let mut stack = match user_stack {
            _ if kernel_chain.len() >= self.limits.longest_chain => {
                self.callers.truncate(kernel_chain.len().saturating_sub(1));
                self.cut_by_kernel()
            }
            _ if entry == Some(None) => Stack::Failed,
            Some(user_stack) => self.unwind(mapped, user_stack, slice)?,
            None if user_chain.is_empty() && mode == Mode::Kernel => Stack::Complete,
            None => {
                let before = self.callers.len();
                let frames = user_chain
                    .iter()
                    .skip(1)
                    .map_while(|word| mapped.user_frame(call_site(word), slice));
                self.callers.extend(frames);
                // The kernel does not say why it stopped. No caller at all means no frame pointers.
                match self.callers.len() - before {
                    found if found == 0 || found + 1 < user_chain.len() => Stack::Failed,
                    _ if kernel_chain.len() + user_chain.len() >= self.limits.longest_chain => {
                        self.cut_by_kernel()
                    }
                    _ => Stack::Complete,
                }
            }
        };
        if self.callers.len() > self.limits.depth {
            self.callers.truncate(self.limits.depth);
            stack = Stack::TooDeep;
        }
        Ok((&self.callers, stack))
    }

    /// Counts a full chain, if the kernel's own limit made it shorter than was asked for.
    fn cut_by_kernel(&mut self) -> Stack {
        self.chains_cut += u64::from(self.limits.longest_chain < self.limits.depth + 2);
        Stack::TooDeep
    }

    /// The caveat for the chains that the kernel cut since the last call.
    pub(super) fn take_caveat(&mut self) -> Option<Caveat> {
        let (limit, stacks) = (self.limits.longest_chain as u64, mem::take(&mut self.chains_cut));
        (stacks > 0).then_some(Caveat::ChainsCut { limit, stacks })
    }

    fn unwind(
        &mut self,
        mapped: MappedSample<'_>,
        stack: UserStack<'_>,
        slice: &mut OpenSlice,
    ) -> Result<Stack, Awaiting> {
        let UserStack { ip, sp, fp, lr, is_32_bit, bytes } = stack;
        if is_32_bit {
            return Ok(Stack::Failed);
        }
        let (located, mut missing) = (Cell::new(None), None);
        let locate = |address| {
            let address = Address(address);
            let near = located.get().filter(|last: &&Region<_>| last.range.contains(&address));
            let Some(region) = near.or_else(|| mapped.memory.space.find(address)) else {
                return Place::Unmapped;
            };
            located.set(Some(region));
            self.tables
                .place(&region.code, region.offset_of(address), mapped.sample.time)
                .unwrap_or_else(|| {
                    missing = Some((region, address));
                    Place::Unmapped
                })
        };
        let room = self.limits.depth.saturating_sub(self.callers.len());
        let visit = |address| {
            self.callers.extend(
                located.get().map(|region| mapped.frame_in(region, Address(address), slice)),
            );
        };
        let walker = self.walker.get_or_insert_default();
        let end = walker.walk(Registers { ip, sp, fp, lr }, bytes, room, locate, visit);

        if let Some((region, address)) = missing {
            if self.tables.await_table(&region.code, mapped.sample.time) {
                let sighting = mapped.sighting(region, address);
                slice.questions.requests.push(Request::Unwind(region.code.clone(), sighting));
            }
            return Err(Awaiting(region.code.id));
        }
        Ok(match end {
            StackEnd::Complete => Stack::Complete,
            StackEnd::TooDeep => Stack::TooDeep,
            // A larger copy would not have helped if the kernel could not fill this one.
            StackEnd::CopyEnded if bytes.len() >= self.limits.copy => Stack::CopyEnded,
            StackEnd::CopyEnded | StackEnd::Failed => Stack::Failed,
        })
    }
}
