//! A thread's general registers, as a sample has them.

const IS_ARM: bool = cfg!(target_arch = "aarch64");

/// All general registers of a thread in user mode. Empty for a sample that has none.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct GeneralRegisters<'a>(pub(super) &'a [[u8; 8]]);

impl<'a> GeneralRegisters<'a> {
    /// With the instruction pointer, and on x86 without the flags and the segments.
    pub(super) const MASK: u64 = if IS_ARM { (1 << 33) - 1 } else { 0xff_01ff };
    pub(super) const BYTES: u64 = 8 * Self::MASK.count_ones() as u64;

    /// Puts a `struct pt_regs` in the order of samples, and says whether it is of 32-bit code.
    pub(super) fn from_saved(saved: &[[u8; 8]]) -> (Vec<[u8; 8]>, bool) {
        const X86_PLACES: [usize; 17] = [10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0];
        const X86_CODE_SEGMENT: usize = 17;
        const X86_32_BIT_SEGMENT: u8 = 0x23;
        const ARM_STATE: usize = 33;
        const ARM_32_BIT_MODE: u8 = 0x10;
        if IS_ARM {
            (saved[..ARM_STATE].to_vec(), saved[ARM_STATE][0] & ARM_32_BIT_MODE != 0)
        } else {
            let is_32_bit = saved[X86_CODE_SEGMENT][0] == X86_32_BIT_SEGMENT;
            (X86_PLACES.map(|place| saved[place]).into(), is_32_bit)
        }
    }

    /// From the frame pointer on. Then come on Arm the link register, and on both the stack pointer
    /// and the instruction pointer.
    pub(super) fn pointers(self) -> &'a [u8] {
        self.0.get(if IS_ARM { 29 } else { 6 }..).unwrap_or_default().as_flattened()
    }
}
