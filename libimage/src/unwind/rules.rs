//! The rule at an address: a few offsets that can be cached, or else a row to evaluate.

use std::num::NonZeroI16;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, EvaluationResult,
    FrameDescriptionEntry, LittleEndian, Location, Register, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, UnwindTableRow, Value, Vendor,
};

use super::walker::Stack;
use super::{Architecture, Registers, StackEnd, UnwindTable};

/// With these, one frame takes bounded time whatever the table says.
const MAX_ENTRY_SIZE: usize = 256 << 10;
const MAX_EXPRESSION_STEPS: u32 = 64;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
pub(super) type Scratch = UnwindContext<usize>;

/// How to get from a frame to its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    /// Nearly every frame's.
    Ordinary(Offsets),
    /// Anything else that the table describes.
    Computed,
    /// As `Computed`, but the caller was interrupted and did not call.
    Signal,
    /// aarch64's signal frame, whose layout is the kernel's ABI.
    ArmSignal,
    /// A PLT stub without rules: it has not touched the stack.
    Stub,
    /// The table says that there is no caller.
    Outermost,
    /// The table says nothing.
    FramePointer,
}

/// A frame that ends a little above the stack or frame pointer, and has its return address in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Offsets {
    is_from_fp: bool,
    /// From that register to the frame's end, which is the caller's stack pointer.
    end: u16,
    /// From the frame's end to where these two are saved.
    return_address: i16,
    fp: Option<NonZeroI16>,
}

impl Offsets {
    /// The caller's registers.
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
        // An epilogue may have popped the frame pointer while the table still has it saved.
        let fp = self.fp.and_then(|offset| saved(offset.get()).ok()).unwrap_or(registers.fp);
        Ok(Registers { ip, sp, fp, lr: ip })
    }
}

/// The row of a table that covers an address.
struct RuleRow<'a> {
    architecture: Architecture,
    section: EhFrame<Bytes<'a>>,
    function: FrameDescriptionEntry<Bytes<'a>>,
    rules: &'a UnwindTableRow<usize>,
}

impl UnwindTable {
    pub(super) fn rule_at(&self, address: u64, scratch: &mut Scratch) -> Rule {
        let sigreturn = self.layout.sigreturn;
        // A return address is looked up one byte early.
        if sigreturn != 0 && address.wrapping_add(1).wrapping_sub(sigreturn) <= 8 {
            return Rule::ArmSignal;
        }
        match self.row(address, scratch) {
            Some(row) => row.classify(),
            None if self.layout.stubs.iter().any(|stubs| stubs.contains(&address)) => Rule::Stub,
            None => Rule::FramePointer,
        }
    }

    /// The caller's registers, by any rule that the table can express.
    pub(super) fn compute(
        &self,
        address: u64,
        scratch: &mut Scratch,
        registers: Registers,
        stack: Stack,
    ) -> Result<Registers, StackEnd> {
        let row = self.row(address, scratch).ok_or(StackEnd::Failed)?;
        StackFrame { row, registers, stack }.caller()
    }

    fn row<'a>(&'a self, address: u64, scratch: &'a mut Scratch) -> Option<RuleRow<'a>> {
        let start = self.layout.eh_frame;
        let bases = BaseAddresses::default().set_eh_frame(start).set_eh_frame_hdr(start);
        let mut section = EhFrame::new(self.eh_frame(), LittleEndian);
        section.set_address_size(8);
        if self.architecture == Architecture::Aarch64 {
            section.set_vendor(Vendor::AArch64);
        }
        let index = EhFrameHdr::new(self.index(), LittleEndian).parse(&bases, 8).ok()?;
        let function =
            index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset);
        let function = function.ok()?;
        if function.entry_len().max(function.cie().entry_len()) > MAX_ENTRY_SIZE {
            return None;
        }
        let rules = function.unwind_info_for_address(&section, &bases, scratch, address).ok()?;
        Some(RuleRow { architecture: self.architecture, section, function, rules })
    }
}

impl RuleRow<'_> {
    fn classify(&self) -> Rule {
        let [_, _, ra] = self.architecture.registers();
        if self.function.is_signal_trampoline() {
            Rule::Signal
        } else if self.rules.register(ra) == Some(RegisterRule::Undefined) {
            Rule::Outermost
        } else {
            self.offsets().map_or(Rule::Computed, Rule::Ordinary)
        }
    }

    fn offsets(&self) -> Option<Offsets> {
        let [sp, fp, ra] = self.architecture.registers();
        let &CfaRule::RegisterAndOffset { register, offset } = self.rules.cfa() else {
            return None;
        };
        let saved_at = |rule| match rule {
            RegisterRule::Offset(offset) => i16::try_from(offset).ok(),
            _ => None,
        };
        [sp, fp].contains(&register).then_some(Offsets {
            is_from_fp: register == fp,
            end: offset.try_into().ok()?,
            return_address: saved_at(self.rules.register(ra)?)?,
            fp: match self.rules.register(fp) {
                Some(rule) => Some(NonZeroI16::new(saved_at(rule)?)?),
                None => None,
            },
        })
    }
}

struct StackFrame<'a> {
    row: RuleRow<'a>,
    registers: Registers,
    stack: Stack<'a>,
}

impl StackFrame<'_> {
    fn caller(&self) -> Result<Registers, StackEnd> {
        let architecture = self.row.architecture;
        let [_, fp, ra] = architecture.registers();
        let sp = match *self.row.rules.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.register(register)?.wrapping_add_signed(offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None)?,
        };
        let ip = architecture.strip(self.restore(ra, sp)?);
        // An epilogue may have popped the frame pointer while the table still has it saved.
        let fp = self.restore(fp, sp).unwrap_or(self.registers.fp);
        Ok(Registers { ip, sp, fp, lr: ip })
    }

    fn register(&self, register: Register) -> Result<u64, StackEnd> {
        let Registers { ip, sp, fp, lr } = self.registers;
        let third = if self.row.architecture == Architecture::X86_64 { ip } else { lr };
        let known = self.row.architecture.registers().into_iter().position(|r| r == register);
        known.map(|index| [sp, fp, third][index]).ok_or(StackEnd::Failed)
    }

    fn restore(&self, register: Register, cfa: u64) -> Result<u64, StackEnd> {
        match self.row.rules.register(register) {
            None | Some(RegisterRule::SameValue) => self.register(register),
            Some(RegisterRule::Register(other)) => self.register(other),
            Some(RegisterRule::Offset(offset)) => self.stack.read(cfa.wrapping_add_signed(offset)),
            Some(RegisterRule::ValOffset(offset)) => Ok(cfa.wrapping_add_signed(offset)),
            Some(RegisterRule::Expression(at)) => self.stack.read(self.evaluate(at, Some(cfa))?),
            Some(RegisterRule::ValExpression(value)) => self.evaluate(value, Some(cfa)),
            Some(_) => Err(StackEnd::Failed),
        }
    }

    fn evaluate(&self, code: UnwindExpression<usize>, cfa: Option<u64>) -> Result<u64, StackEnd> {
        let code = code.get(&self.row.section).map_err(|_| StackEnd::Failed)?;
        let mut evaluation = code.evaluation(self.row.function.cie().encoding());
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state {
                Ok(EvaluationResult::Complete) => break,
                Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                    evaluation.resume_with_register(Value::Generic(self.register(register)?))
                }
                Ok(EvaluationResult::RequiresMemory { address, size: 8, .. }) => {
                    evaluation.resume_with_memory(Value::Generic(self.stack.read(address)?))
                }
                _ => return Err(StackEnd::Failed),
            };
        }
        match evaluation.as_result().last().map(|piece| &piece.location) {
            Some(&Location::Address { address }) => Ok(address),
            _ => Err(StackEnd::Failed),
        }
    }
}
