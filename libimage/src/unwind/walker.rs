//! From a thread's registers and a copy of its stack to the addresses of its callers.

use std::hint::black_box;

use super::rules::{Rule, Scratch};
use super::table::Place;
use super::walk::Walk;
use super::{Registers, StackEnd, Thread, UnwindTable};
use crate::FileOffset;

const CACHED_RULES: usize = 32_749;
const BLOCK: u64 = 128;
/// Tells the key of a block from that of an address.
const OF_BLOCK: u64 = 1 << 63;
/// Most frames lie within this much of a stack's copy.
const WARMED_BYTES: usize = 2048;
const CACHE_LINE: usize = 64;

/// What is at a process address.
#[derive(Clone, Copy)]
pub enum Code<'a> {
    /// Part of a binary that has unwind rules.
    Table(&'a UnwindTable, FileOffset),
    /// Code without rules, such as a JIT's. Frame pointers are followed through it.
    NoTable,
    /// No code.
    Unmapped,
}

/// Walks stacks, with a cache of a fixed size that serves all processes.
pub struct StackWalker {
    rules: Vec<(u64, Rule)>,
    pub(super) scratch: Box<Scratch>,
}

impl Default for StackWalker {
    fn default() -> Self {
        Self::new()
    }
}

impl StackWalker {
    /// A walker with an empty cache.
    pub fn new() -> Self {
        Self { rules: vec![(0, Rule::Missing); CACHED_RULES], scratch: Box::default() }
    }

    /// Passes up to `max_depth` callers to `visit`, innermost first and without the leaf. Each
    /// address lies inside the calling instruction, or is the one that a signal interrupted, and
    /// is visited straight after `locate` was asked about it.
    pub fn walk<'a>(
        &mut self,
        registers: Registers,
        stack: &[u8],
        max_depth: usize,
        locate: impl FnMut(u64) -> Code<'a>,
        mut visit: impl FnMut(u64),
    ) -> StackEnd {
        let thread = Thread::new(registers, stack);
        self.walk_thread(thread, max_depth, locate, |address, _| visit(address))
    }

    /// Like [`Self::walk`], with all that is known of the thread, and with each caller's registers.
    /// Of one that only the kernel's chain leads to, no more than the return address is known.
    pub fn walk_thread<'a>(
        &mut self,
        thread: Thread,
        max_depth: usize,
        locate: impl FnMut(u64) -> Code<'a>,
        visit: impl FnMut(u64, Registers),
    ) -> StackEnd {
        // Each frame's address comes from the one before, so the walk's own misses cannot overlap.
        let warmed = thread.stack.iter().take(WARMED_BYTES).step_by(CACHE_LINE);
        black_box(warmed.fold(0, |all, byte| all ^ byte));
        let Err(end) = Walk::new(self, thread, max_depth, locate, visit).by_copy();
        end
    }

    /// The return address of the interrupted function, whose `code` this is, if it has no frame
    /// record just now. Frame pointers then lead past its caller.
    pub fn skipped_return_address(&mut self, thread: Thread, code: Code) -> Option<u64> {
        let mut walk = Walk::new(self, thread, 0, |_| code, |_, _| {});
        let leaf = walk.site(thread.registers.ip, true).ok()?;
        let caller = match leaf.rule {
            Rule::Ordinary(offsets) => {
                offsets.caller(walk.architecture, thread.registers, walk.stack)
            }
            Rule::Computed | Rule::Stub | Rule::CloneReturn => walk.exact_caller(0, leaf),
            _ => return None,
        };
        caller.ok().filter(|caller| caller.fp == thread.registers.fp).map(|caller| caller.ip)
    }

    #[inline]
    pub(super) fn rule(&mut self, place: Place) -> Rule {
        match self.slot(place.key) {
            &mut (key, rule) if key == place.key => rule,
            _ => self.uncached_rule(place),
        }
    }

    #[inline]
    fn slot(&mut self, key: u64) -> &mut (u64, Rule) {
        &mut self.rules[(key % CACHED_RULES as u64) as usize]
    }

    /// Samples fall all over a function, and its body has one rule. So that is also kept for the
    /// whole block around an address.
    fn uncached_rule(&mut self, place: Place) -> Rule {
        let within = place.key % BLOCK;
        let (block_key, start) =
            ((place.key - within) | OF_BLOCK, place.address.saturating_sub(within));
        let rule = match *self.slot(block_key) {
            (key, rule) if key == block_key => rule,
            _ => {
                let (rule, is_uniform) =
                    place.rule(&mut self.scratch, start..start.saturating_add(BLOCK));
                if is_uniform {
                    *self.slot(block_key) = (block_key, rule);
                }
                rule
            }
        };
        *self.slot(place.key) = (place.key, rule);
        rule
    }
}
