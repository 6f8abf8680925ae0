//! What unwinding must know of a CPU. Registers go by their DWARF numbers.

use gimli::{AArch64, Register, X86_64};
use goblin::elf::header::{EM_AARCH64, EM_X86_64};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Architecture {
    X86_64,
    Aarch64,
}

impl Architecture {
    pub(crate) const NATIVE: Self =
        if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    pub(crate) fn from_elf_machine(machine: u64) -> Option<Self> {
        match u16::try_from(machine).ok()? {
            EM_X86_64 => Some(Self::X86_64),
            EM_AARCH64 => Some(Self::Aarch64),
            _ => None,
        }
    }

    pub(super) fn elf_machine(self) -> u64 {
        match self {
            Self::X86_64 => EM_X86_64.into(),
            Self::Aarch64 => EM_AARCH64.into(),
        }
    }

    pub(super) fn stack_pointer(self) -> Register {
        match self {
            Self::X86_64 => X86_64::RSP,
            Self::Aarch64 => AArch64::SP,
        }
    }

    pub(super) fn frame_pointer(self) -> Register {
        self.preserved()[0]
    }

    pub(super) fn return_address(self) -> Register {
        match self {
            Self::X86_64 => X86_64::RA,
            Self::Aarch64 => AArch64::X30,
        }
    }

    /// The registers that a function must hand back as it got them, the frame pointer first.
    pub(super) fn preserved(self) -> &'static [Register] {
        use {AArch64 as A, X86_64 as X};
        match self {
            Self::X86_64 => &[X::RBP, X::RBX, X::R12, X::R13, X::R14, X::R15],
            Self::Aarch64 => &[
                A::X29,
                A::X19,
                A::X20,
                A::X21,
                A::X22,
                A::X23,
                A::X24,
                A::X25,
                A::X26,
                A::X27,
                A::X28,
            ],
        }
    }

    /// The general registers, the stack pointer included, are numbered up to this.
    pub(super) fn register_count(self) -> usize {
        match self {
            Self::X86_64 => 16,
            Self::Aarch64 => 32,
        }
    }

    /// How much a call pushes.
    pub(super) fn call_bytes(self) -> i32 {
        match self {
            Self::X86_64 => 8,
            Self::Aarch64 => 0,
        }
    }

    /// Removes the pointer authentication code that Arm keeps above a return address.
    pub(super) fn strip(self, return_address: u64) -> u64 {
        match self {
            Self::X86_64 => return_address,
            Self::Aarch64 => return_address & (u64::MAX >> 16),
        }
    }
}
