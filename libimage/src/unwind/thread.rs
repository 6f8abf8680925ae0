//! What a sample holds of a thread, and how far that may lead.

use crate::cursor::Cursor;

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

/// All that is known of an interrupted thread.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Thread<'a> {
    /// The registers that most rules need.
    pub registers: Registers,
    /// The bytes from the stack pointer upwards.
    pub stack: &'a [u8],
    /// Its general registers as the kernel samples them, with the instruction pointer and on x86
    /// without the flags and the segments. They may be missing.
    pub general: &'a [[u8; 8]],
    /// The instruction pointer, and the return addresses to which frame pointers led the kernel.
    /// Unlike the copy, they reach into a goroutine's stack from the one that it has switched to.
    pub chain: &'a [[u8; 8]],
}

impl<'a> Thread<'a> {
    /// A thread of which no more than this is known.
    pub fn new(registers: Registers, stack: &'a [u8]) -> Self {
        Self { registers, stack, general: &[], chain: &[] }
    }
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
    pub(super) start: u64,
    pub(super) bytes: &'a [u8],
}

impl Stack<'_> {
    /// The words near its top that point a little further up, the innermost first.
    pub(super) fn pointers_upwards(self) -> impl Iterator<Item = u64> {
        const NEAR: usize = 8 << 10;
        let (words, _) = self.bytes[..self.bytes.len().min(NEAR)].as_chunks();
        let words = (0..).step_by(8).zip(words.iter().map(|word| u64::from_le_bytes(*word)));
        words.filter_map(move |(at, word)| {
            let distance = word.wrapping_sub(self.start).wrapping_sub(at);
            (word % 8 == 0 && (8..NEAR as u64).contains(&distance)).then_some(word)
        })
    }

    #[inline]
    pub(super) fn read(self, address: u64) -> Result<u64, StackEnd> {
        let offset = address.wrapping_sub(self.start);
        let word = Cursor::at(self.bytes, offset).and_then(|mut cursor| cursor.u64());
        word.ok_or(if offset < PLAUSIBLE_STACK { StackEnd::CopyEnded } else { StackEnd::Failed })
    }
}
