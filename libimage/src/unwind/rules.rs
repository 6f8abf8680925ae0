//! The rule at an address: a few offsets that can be cached, or else a row to evaluate.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, FrameDescriptionEntry, LittleEndian, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow, Vendor,
};

use super::entries::{Bytes, Dialect};
use super::layout::Mark;
use super::table::{Candidate, Place};
use super::thread::Stack;
use super::{Architecture, Registers, StackEnd};

/// With this, one frame takes bounded time whatever the table says.
const MAX_ENTRY_SIZE: usize = 256 << 10;

/// Rows are copied whole, and gimli's own have room for 192 registers.
pub(super) struct SmallRows;

impl UnwindContextStorage<usize> for SmallRows {
    /// A signal frame on aarch64 has 33, and Windows' convention on x86_64 saves 19.
    type Rules = [(Register, RegisterRule<usize>); 48];
    type Stack = [Row; 4];
}

pub(super) type Row = UnwindTableRow<usize, SmallRows>;
pub(super) type Scratch = UnwindContext<usize, SmallRows>;

/// How to get from a frame to its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    /// Nearly every frame's.
    Ordinary(Offsets),
    /// Anything else that the table describes.
    Computed,
    /// As `Computed`, but the caller was interrupted and did not call.
    Signal,
    /// As `Signal`, for a function that Go's signal handler has made to look called.
    InjectedCall,
    /// A signal frame without rules, whose layout is the kernel's ABI.
    KernelSignal,
    /// A PLT stub without rules: it has not touched the stack.
    Stub,
    /// As `Stub` in the parent of a `clone`, and as `Outermost` in its child.
    CloneReturn,
    /// There is no caller.
    Outermost,
    /// As `Outermost`, but its return address was planted and follows no call.
    ContextStart,
    /// The caller is on another stack, to which the frame pointer leads.
    StackSwitch,
    /// As `StackSwitch`, but the frame pointer is the caller's.
    FramelessSwitch,
    /// Generated code without rules.
    FramePointer,
    /// Nothing is known, and a guess could skip a caller or invent one.
    Missing,
}

impl Rule {
    /// Whether the frame's address is a return address that no call precedes.
    pub(super) fn is_planted(self) -> bool {
        matches!(self, Self::Signal | Self::KernelSignal | Self::ContextStart)
    }

    /// Whether it may be that of a function's last instruction, or of padding.
    #[inline]
    pub(super) fn may_lack_frame(self) -> bool {
        match self {
            Self::Ordinary(offsets) => offsets.end == 8 && !offsets.is_from_fp,
            // On aarch64 a function without a frame has a computed rule.
            Self::Computed => cfg!(target_arch = "aarch64"),
            rule => matches!(rule, Self::Missing | Self::Stub),
        }
    }

    pub(super) fn interrupts_caller(self) -> bool {
        matches!(self, Self::Signal | Self::KernelSignal | Self::InjectedCall)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CallersFp {
    Unchanged,
    Saved,
    Lost,
}

/// A frame that ends a little above the stack or frame pointer, and has its return address in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Offsets {
    is_from_fp: bool,
    callers_fp: CallersFp,
    /// From that register to the frame's end, which is the caller's stack pointer.
    pub(super) end: u16,
    /// From the frame's end to where these two are saved.
    return_address: i16,
    fp: i16,
}

impl Offsets {
    /// The caller's registers. A frame pointer that is lost becomes 0.
    #[inline]
    pub(super) fn caller(
        self,
        architecture: Architecture,
        registers: Registers,
        stack: Stack,
    ) -> Result<Registers, StackEnd> {
        let base = if self.is_from_fp { registers.fp } else { registers.sp };
        let sp = base.checked_add(self.end.into()).ok_or(StackEnd::Failed)?;
        if self.is_from_fp && sp <= registers.sp {
            return Err(StackEnd::Failed);
        }
        let saved = |offset: i16| stack.read(sp.wrapping_add_signed(offset.into()));
        let ip = architecture.strip(saved(self.return_address)?);
        let fp = match self.callers_fp {
            CallersFp::Unchanged => registers.fp,
            // An epilogue may have popped it while the table still has it saved.
            CallersFp::Saved => saved(self.fp).unwrap_or(registers.fp),
            CallersFp::Lost => 0,
        };
        Ok(Registers { ip, sp, fp, lr: ip })
    }
}

/// The row of a table that covers an address.
pub(super) struct RuleRow<'a> {
    pub(super) architecture: Architecture,
    /// What its expressions are read from.
    pub(super) section: &'a [u8],
    pub(super) function: FrameDescriptionEntry<Bytes<'a>>,
    pub(super) rules: &'a Row,
}

impl<'a> Place<'a> {
    pub(super) fn mark(self) -> Option<Mark> {
        self.table.layout.mark_at(self.address)
    }

    /// With whether the rule holds for all of `around`.
    pub(super) fn rule(self, scratch: &mut Scratch, around: Range<u64>) -> (Rule, bool) {
        let (mark, row) = (self.mark(), self.row(scratch));
        let covers = |row: &RuleRow| {
            row.rules.start_address() <= around.start && around.end <= row.rules.end_address()
        };
        let is_uniform = row.as_ref().is_some_and(covers) && self.table.is_uniform(&around);
        let rule = match (mark, row) {
            (Some(Mark::DeadEnd), _) => Rule::Missing,
            (Some(Mark::Sigreturn), _) => Rule::KernelSignal,
            (Some(Mark::ContextStart), _) => Rule::ContextStart,
            (Some(Mark::CloneReturn), _) => Rule::CloneReturn,
            (Some(Mark::StackSwitch), _) => Rule::StackSwitch,
            (Some(Mark::FramelessSwitch), _) => Rule::FramelessSwitch,
            (Some(Mark::InjectedCall), Some(_)) => Rule::InjectedCall,
            (_, Some(row)) => row.classify(),
            (Some(Mark::Stubs), None) => Rule::Stub,
            (Some(Mark::Generated), None) => Rule::FramePointer,
            (_, None) => Rule::Missing,
        };
        (rule, is_uniform)
    }

    pub(super) fn row<'s>(self, scratch: &'s mut Scratch) -> Option<RuleRow<'s>>
    where
        'a: 's,
    {
        let (architecture, address) = (self.table.layout.architecture, self.address);
        let vendor = match architecture {
            Architecture::X86_64 => Vendor::Default,
            Architecture::Aarch64 => Vendor::AArch64,
        };
        let sections = |bytes| {
            let mut eh_frame = EhFrame::new(bytes, LittleEndian);
            let mut debug_frame = DebugFrame::new(bytes, LittleEndian);
            eh_frame.set_address_size(8);
            debug_frame.set_address_size(8);
            eh_frame.set_vendor(vendor);
            debug_frame.set_vendor(vendor);
            (eh_frame, debug_frame)
        };
        let (dialect, section, bases, function) = self.table.candidates(address).find_map(
            |Candidate { section: stored, bytes, offset, .. }| {
                let bases = BaseAddresses::default().set_eh_frame(stored.address);
                let function = match (stored.dialect, sections(bytes)) {
                    (Dialect::EhFrame, (section, _)) => entry_at(&section, &bases, offset),
                    (Dialect::DebugFrame, (_, section)) => entry_at(&section, &bases, offset),
                };
                Some((stored.dialect, bytes, bases, function.filter(|it| it.contains(address))?))
            },
        )?;
        let rules = match (dialect, sections(section)) {
            (Dialect::EhFrame, (section, _)) => {
                function.unwind_info_for_address(&section, &bases, scratch, address)
            }
            (Dialect::DebugFrame, (_, section)) => {
                function.unwind_info_for_address(&section, &bases, scratch, address)
            }
        };
        Some(RuleRow { architecture, section, rules: rules.ok()?, function })
    }
}

fn entry_at<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
    let function = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    (function.entry_len().max(function.cie().entry_len()) <= MAX_ENTRY_SIZE).then_some(function)
}

impl RuleRow<'_> {
    pub(super) fn return_address(&self) -> Option<RegisterRule<usize>> {
        self.rules.register(self.function.cie().return_address_register())
    }

    fn classify(&self) -> Rule {
        if self.function.is_signal_trampoline() {
            Rule::Signal
        } else if self.return_address() == Some(RegisterRule::Undefined) {
            Rule::Outermost
        } else {
            self.offsets().map_or(Rule::Computed, Rule::Ordinary)
        }
    }

    fn offsets(&self) -> Option<Offsets> {
        let (sp, fp) = (self.architecture.stack_pointer(), self.architecture.frame_pointer());
        let &CfaRule::RegisterAndOffset { register, offset } = self.rules.cfa() else {
            return None;
        };
        let saved_at = |rule| match rule {
            RegisterRule::Offset(offset) => i16::try_from(offset).ok(),
            _ => None,
        };
        let (callers_fp, fp_offset) = match self.rules.register(fp) {
            None | Some(RegisterRule::SameValue) => (CallersFp::Unchanged, 0),
            Some(RegisterRule::Undefined) => (CallersFp::Lost, 0),
            Some(rule) => (CallersFp::Saved, saved_at(rule)?),
        };
        let is_ordinary = [sp, fp].contains(&register) && self.rules.register(sp).is_none();
        is_ordinary.then_some(Offsets {
            is_from_fp: register == fp,
            callers_fp,
            end: offset.try_into().ok()?,
            return_address: saved_at(self.return_address()?)?,
            fp: fp_offset,
        })
    }
}
