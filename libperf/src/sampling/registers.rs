//! A thread's general registers, as a sample has them.

const IS_ARM: bool = cfg!(target_arch = "aarch64");

/// All general registers of a thread in user mode. Empty for a sample that has none.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct GeneralRegisters<'a>(pub(super) &'a [[u8; 8]]);

impl<'a> GeneralRegisters<'a> {
    /// With the instruction pointer, and on x86 without the flags and the segments.
    pub(super) const MASK: u64 = if IS_ARM { (1 << 33) - 1 } else { 0xff_01ff };
    pub(super) const BYTES: u64 = 8 * Self::MASK.count_ones() as u64;

    /// From the frame pointer on. Then come on Arm the link register, and on both the stack pointer
    /// and the instruction pointer.
    pub(super) fn pointers(self) -> &'a [u8] {
        self.0.get(if IS_ARM { 29 } else { 6 }..).unwrap_or_default().as_flattened()
    }
}
