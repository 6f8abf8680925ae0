//! From a thread's registers and a copy of its stack to the addresses of its callers.

use std::hint::black_box;

use super::rules::{Rule, Scratch};
use super::{Architecture, UnwindTable};
use crate::FileOffset;
use crate::cursor::Cursor;

const CACHED_RULES: usize = 32_749;
/// Most frames lie within this much of a stack's copy.
const WARMED_BYTES: usize = 2048;
const CACHE_LINE: usize = 64;
/// A read further than this past the copy follows a wild pointer, not a deep stack.
const PLAUSIBLE_STACK: u64 = 8 << 20;

/// A thread's registers, where it was interrupted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// The instruction pointer.
    pub ip: u64,
    /// The stack pointer, where the copy of the stack starts.
    pub sp: u64,
    /// The frame pointer.
    pub fp: u64,
    /// aarch64's link register.
    pub lr: u64,
}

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

/// Why a walk stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackEnd {
    /// It reached the outermost frame.
    Complete,
    /// There are more callers than were asked for.
    TooDeep,
    /// The stack is deeper than its copy.
    CopyEnded,
    /// A frame could not be unwound.
    Failed,
}

/// The copy of a stack.
#[derive(Clone, Copy)]
pub(super) struct Stack<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl Stack<'_> {
    #[inline]
    pub(super) fn read(self, address: u64) -> Result<u64, StackEnd> {
        let offset = address.wrapping_sub(self.start);
        let word = Cursor::at(self.bytes, offset).and_then(|mut cursor| cursor.u64());
        word.ok_or(if offset < PLAUSIBLE_STACK { StackEnd::CopyEnded } else { StackEnd::Failed })
    }
}

/// Walks stacks, with a cache of a fixed size that serves all processes.
pub struct StackWalker {
    rules: Vec<(u64, Rule)>,
    scratch: Box<Scratch>,
}

impl Default for StackWalker {
    fn default() -> Self {
        Self::new()
    }
}

/// A place in a binary that has a table.
#[derive(Clone, Copy)]
struct Place<'a> {
    table: &'a UnwindTable,
    address: u64,
    key: u64,
}

impl StackWalker {
    /// A walker with an empty cache.
    pub fn new() -> Self {
        Self { rules: vec![(0, Rule::FramePointer); CACHED_RULES], scratch: Box::default() }
    }

    /// Passes up to `max_depth` callers to `visit`, innermost first and without the leaf. Each
    /// address lies inside the calling instruction, or is the one that a signal interrupted, and
    /// is visited straight after `locate` was asked about it.
    pub fn walk<'a>(
        &mut self,
        mut registers: Registers,
        stack: &[u8],
        max_depth: usize,
        mut locate: impl FnMut(u64) -> Code<'a>,
        mut visit: impl FnMut(u64),
    ) -> StackEnd {
        // Each frame's address comes from the one before, so the walk's own misses cannot overlap.
        black_box(
            stack.iter().take(WARMED_BYTES).step_by(CACHE_LINE).fold(0, |all, byte| all ^ byte),
        );
        let stack = Stack { start: registers.sp, bytes: stack };
        let mut architecture = Architecture::NATIVE;
        let mut interrupted = true;
        for depth in 0..=max_depth {
            let address = registers.ip.wrapping_sub(u64::from(!interrupted));
            let place = match locate(address) {
                Code::Table(table, offset) => {
                    architecture = table.architecture;
                    table.place(offset).map(|(address, key)| Place { table, address, key })
                }
                Code::NoTable => None,
                Code::Unmapped => return StackEnd::Failed,
            };
            let rule = place.map_or(Rule::FramePointer, |place| self.rule(place));
            let is_signal = matches!(rule, Rule::Signal | Rule::ArmSignal);
            if depth > 0 {
                // No call precedes a signal's return address.
                visit(if is_signal { registers.ip } else { address });
            }
            let caller = match (rule, place) {
                (Rule::Outermost, _) => Err(StackEnd::Complete),
                (Rule::Ordinary(offsets), _) => offsets.caller(architecture, registers, stack),
                (Rule::Computed | Rule::Signal, Some(place)) => {
                    place.table.compute(place.address, &mut self.scratch, registers, stack)
                }
                (Rule::ArmSignal, _) => arm_signal_context(registers.sp, stack),
                (Rule::Stub, _) => return_from_stub(architecture, registers, stack),
                _ => follow_frame_pointer(architecture, registers, stack),
            };
            match caller {
                Err(end) => return end,
                Ok(caller) if caller.ip == 0 => return StackEnd::Complete,
                // Only a function that has not called yet may be without a frame of its own.
                Ok(caller)
                    if !is_signal
                        && caller.sp < registers.sp.saturating_add(u64::from(!interrupted)) =>
                {
                    return StackEnd::Failed;
                }
                Ok(caller) => (registers, interrupted) = (caller, is_signal),
            }
        }
        StackEnd::TooDeep
    }

    #[inline]
    fn rule(&mut self, place: Place) -> Rule {
        let slot = &mut self.rules[(place.key % CACHED_RULES as u64) as usize];
        if slot.0 != place.key {
            *slot = (place.key, place.table.rule_at(place.address, &mut self.scratch));
        }
        slot.1
    }
}

fn follow_frame_pointer(
    architecture: Architecture,
    Registers { sp, fp, .. }: Registers,
    stack: Stack,
) -> Result<Registers, StackEnd> {
    match fp {
        0 => Err(StackEnd::Complete),

        _ if fp % 8 != 0 || fp < sp => Err(StackEnd::Failed),
        _ => {
            let ip = architecture.strip(stack.read(fp.wrapping_add(8))?);
            Ok(Registers { ip, sp: fp.wrapping_add(16), fp: stack.read(fp)?, lr: ip })
        }
    }
}

fn return_from_stub(
    architecture: Architecture,
    registers: Registers,
    stack: Stack,
) -> Result<Registers, StackEnd> {
    let Registers { sp, lr, .. } = registers;
    Ok(match architecture {
        Architecture::X86_64 => {
            Registers { ip: stack.read(sp)?, sp: sp.wrapping_add(8), ..registers }
        }
        Architecture::Aarch64 => Registers { ip: architecture.strip(lr), ..registers },
    })
}

/// `struct rt_sigframe` has a `siginfo` of 128 bytes, then a `ucontext` whose registers start at
/// byte 184. x29, x30, sp and pc are the last four of them.
fn arm_signal_context(sp: u64, stack: Stack) -> Result<Registers, StackEnd> {
    let saved = |register: u64| stack.read(sp.wrapping_add(128 + 184 + register * 8));
    Ok(Registers { fp: saved(29)?, lr: saved(30)?, sp: saved(31)?, ip: saved(32)? })
}
