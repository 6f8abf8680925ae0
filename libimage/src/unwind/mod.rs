//! Walking a copy of a user stack, for x86_64 and aarch64.
//!
//! The unprivileged child extracts [`UnwindSections`]; the daemon keeps them as an [`UnwindTable`]
//! and walks with a [`StackWalker`]. An ordinary rule is a few offsets, which are cached. The rare
//! ones, such as those of signal frames, are evaluated each time, in a bounded number of steps.

mod rules;
mod sections;
mod table;
mod walker;

pub use sections::UnwindSections;
pub(crate) use sections::function_bounds;
pub use table::UnwindTable;
pub use walker::{Code, Registers, StackEnd, StackWalker};

use gimli::{AArch64, Register, X86_64};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Architecture {
    X86_64,
    Aarch64,
}

impl Architecture {
    const NATIVE: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    fn from_elf_machine(machine: u64) -> Option<Self> {
        match u16::try_from(machine).ok()? {
            goblin::elf::header::EM_X86_64 => Some(Self::X86_64),
            goblin::elf::header::EM_AARCH64 => Some(Self::Aarch64),
            _ => None,
        }
    }

    /// DWARF's numbers for the stack pointer, the frame pointer and the return address.
    fn registers(self) -> [Register; 3] {
        match self {
            Self::X86_64 => [X86_64::RSP, X86_64::RBP, X86_64::RA],
            Self::Aarch64 => [AArch64::SP, AArch64::X29, AArch64::X30],
        }
    }

    /// Removes the pointer authentication code that Arm keeps above a return address.
    fn strip(self, return_address: u64) -> u64 {
        match self {
            Self::X86_64 => return_address,
            Self::Aarch64 => return_address & (u64::MAX >> 16),
        }
    }
}
