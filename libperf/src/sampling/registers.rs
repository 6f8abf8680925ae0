//! A thread's general registers, in the kernel's order and in DWARF's.

const IS_ARM: bool = cfg!(target_arch = "aarch64");

/// All general registers of a thread in user mode. Empty for a sample that has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct GeneralRegisters<'a>(pub(super) &'a [[u8; 8]]);

impl<'a> GeneralRegisters<'a> {
    /// With the instruction pointer, and on x86 without the flags and the segments.
    pub(super) const MASK: u64 = if IS_ARM { (1 << 33) - 1 } else { 0xff_01ff };
    pub(super) const BYTES: u64 = 8 * Self::MASK.count_ones() as u64;

    /// From the frame pointer on. Then come on Arm the link register, and on both the stack pointer
    /// and the instruction pointer.
    pub(super) fn pointers(self) -> &'a [u8] {
        self.0.get(if IS_ARM { 29 } else { 6 }..).unwrap_or_default().as_flattened()
    }

    /// Their values, in the order of their DWARF numbers.
    pub fn by_dwarf_number(self) -> impl Iterator<Item = u64> + use<'a> {
        const ON_X86: [usize; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16];
        let position = |number| if IS_ARM { Some(number) } else { ON_X86.get(number).copied() };
        (0..32).map_while(move |number| Some(u64::from_ne_bytes(*self.0.get(position(number)?)?)))
    }
}
