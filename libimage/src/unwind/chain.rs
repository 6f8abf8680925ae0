//! Keeping the kernel's chain of frame pointers in step with a walk, so that the walk can go on by
//! the chain where the copy of the stack gives out.

use super::{Architecture, Registers};

pub(super) struct Chain<'a> {
    /// Begins with the return address in the record that the current frame's pointer leads to.
    /// Empty once the chain has gone another way than the walk.
    ahead: &'a [[u8; 8]],
}

impl<'a> Chain<'a> {
    pub(super) fn new(chain: &'a [[u8; 8]]) -> Self {
        Self { ahead: chain.get(1..).unwrap_or_default() }
    }

    /// Follows the walk from a frame to its caller.
    #[inline]
    pub(super) fn keep_up(&mut self, architecture: Architecture, from: Registers, to: Registers) {
        let had_record = from.fp != to.fp || to.fp == 0;
        if had_record && self.next(architecture) != Some(to.ip) {
            self.ahead = &[];
        }
    }

    #[inline]
    pub(super) fn next(&mut self, architecture: Architecture) -> Option<u64> {
        self.ahead.split_off_first().map(|word| architecture.strip(u64::from_ne_bytes(*word)))
    }
}
