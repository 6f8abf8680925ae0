//! What Go's table says of each function's frame.

use std::ops::Range;

use super::{GoTable, MAGIC_1_20};

// The 32-bit fields of a function's record. Go 1.20 put one more before the flags.
const FRAME_SIZE_VALUES: u64 = 4;
const KIND_AND_FLAGS: u64 = 9;

const OUTERMOST: u64 = 1 << 8;
const WRITES_STACK_POINTER: u64 = 2 << 8;

pub(crate) struct GoFunction<'a> {
    /// At link time.
    pub(crate) addresses: Range<u64>,
    pub(crate) name: &'a [u8],
    /// A goroutine, a thread or a signal handler begins in it.
    pub(crate) is_outermost: bool,
    /// It sets the stack pointer in a way that its frame sizes do not tell.
    pub(crate) writes_stack_pointer: bool,
    frame_sizes: u64,
}

impl GoTable {
    /// Its length in bytes.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The functions, in the order of their addresses.
    pub(crate) fn frames(&self) -> impl Iterator<Item = GoFunction<'_>> {
        let flags_field = KIND_AND_FLAGS + u64::from(self.header.magic == MAGIC_1_20);
        (0..).zip(self.functions()).map_while(move |(index, (addresses, name))| {
            let flags =
                self.field(index, flags_field).filter(|_| addresses.start <= addresses.end)?;
            Some(GoFunction {
                addresses,
                name,
                is_outermost: flags & OUTERMOST != 0,
                writes_stack_pointer: flags & WRITES_STACK_POINTER != 0,
                frame_sizes: self.field(index, FRAME_SIZE_VALUES)?,
            })
        })
    }

    /// For each stretch of a function, how far the stack pointer is below where it began.
    pub(crate) fn frame_sizes(
        &self,
        function: &GoFunction,
    ) -> impl Iterator<Item = (Range<u64>, i32)> {
        let Range { start, end } = function.addresses;
        self.steps(function.frame_sizes).map_while(move |(within, size)| {
            let addresses = start.checked_add(within.start)?..start.checked_add(within.end)?;
            (addresses.end <= end && size >= 0).then_some((addresses, size))
        })
    }
}
