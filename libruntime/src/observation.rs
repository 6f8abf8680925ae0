//! What a sample holds of a thread.

use libimage::Registers;

use crate::memory::Fields;

/// A frame that unwind rules led to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NativeFrame {
    /// A caller's `ip` is its return address.
    pub registers: Registers,
    /// Whether its code is in no binary.
    pub is_generated: bool,
}

/// A thread in user mode, at the instant of a sample.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Observation {
    /// When.
    pub time: u64,
    /// Its ID.
    pub thread: u32,
    /// Innermost first, the interrupted one included.
    pub frames: Vec<NativeFrame>,
    /// Whether those reach the thread's first.
    pub is_whole: bool,
    /// Its general registers, in the order of the kernel's `perf_regs`.
    pub registers: Vec<[u8; 8]>,
    /// The bytes from its stack pointer upwards.
    pub stack: Vec<u8>,
    /// What the BPF program copied.
    pub capture: Vec<u8>,
}

impl Observation {
    /// How far `address` lies above the start of the stack's copy.
    pub(crate) fn offset_in_stack(&self, address: u64) -> u64 {
        address.wrapping_sub(self.frames.first().map_or(0, |leaf| leaf.registers.sp))
    }

    /// `None` outside the copy.
    pub(crate) fn stack_word(&self, address: u64) -> Option<u64> {
        Fields(&self.stack).u64(self.offset_in_stack(address)).ok()
    }
}

/// The first of `frames`, from `first` on, whose part of the stack holds `address`. Unless they are
/// whole, the last stands for all that lies beyond it.
pub fn frame_holding(
    frames: &[NativeFrame],
    is_whole: bool,
    first: usize,
    address: u64,
) -> Option<usize> {
    (first..frames.len()).find(|&index| {
        let is_below_end = frames.get(index + 1).map_or(!is_whole, |it| address < it.registers.sp);
        frames[index].registers.sp <= address && is_below_end
    })
}
