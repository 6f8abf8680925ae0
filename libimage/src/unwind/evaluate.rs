//! Stepping from a frame to its caller with all registers, by any rule that DWARF can express.

use gimli::{
    CfaRule, EhFrame, EvaluationResult, LittleEndian, Location, Register, RegisterRule,
    UnwindExpression, Value, X86_64,
};

use super::rules::RuleRow;
use super::thread::Stack;
use super::{Architecture, Registers, StackEnd};

/// With this, one frame takes bounded time whatever the table says.
const MAX_EXPRESSION_STEPS: u32 = 64;
/// x86_64 code may keep this much below its stack pointer, where no copy reaches.
const RED_ZONE: u64 = 128;

/// A frame's general registers, as far as they are known, and its instruction pointer.
#[derive(Clone, Copy)]
pub(super) struct AllRegisters {
    architecture: Architecture,
    ip: u64,
    /// By DWARF number.
    general: [Option<u64>; 32],
}

impl AllRegisters {
    /// `sampled` is as in [`Thread::general`](super::Thread::general).
    pub(super) fn new(
        architecture: Architecture,
        registers: Registers,
        sampled: &[[u8; 8]],
    ) -> Self {
        /// By DWARF number, the place in a sample.
        const ON_X86: [usize; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16];
        let general = std::array::from_fn(|number| {
            let place =
                if architecture == Architecture::X86_64 { *ON_X86.get(number)? } else { number };
            sampled.get(place).copied().map(u64::from_ne_bytes)
        });
        Self { architecture, ip: 0, general }.with(registers)
    }

    /// The same, but for these.
    pub(super) fn with(mut self, Registers { ip, sp, fp, lr }: Registers) -> Self {
        self.ip = ip;
        self.set(self.architecture.stack_pointer(), Some(sp));
        self.set(self.architecture.frame_pointer(), Some(fp));
        self.set(self.architecture.return_address(), Some(lr));
        self
    }

    /// Those that the ordinary rules need.
    pub(super) fn few(&self) -> Registers {
        let get = |register| self.get(register).unwrap_or(0);
        let (sp, fp) = (self.architecture.stack_pointer(), self.architecture.frame_pointer());
        let lr = get(self.architecture.return_address());
        Registers { ip: self.ip, sp: get(sp), fp: get(fp), lr }
    }

    pub(super) fn get(&self, register: Register) -> Result<u64, StackEnd> {
        if self.architecture == Architecture::X86_64 && register == X86_64::RA {
            return Ok(self.ip);
        }
        self.general.get(usize::from(register.0)).copied().flatten().ok_or(StackEnd::Failed)
    }

    fn set(&mut self, register: Register, value: Option<u64>) {
        let general = &mut self.general[..self.architecture.register_count()];
        if let Some(known) = general.get_mut(usize::from(register.0)) {
            *known = value;
        }
    }

    /// The caller's. A register without a rule keeps its value. `red_zone` stands in for any word
    /// just below the stack pointer that an expression reads.
    pub(super) fn caller(
        &self,
        row: &RuleRow,
        stack: Stack,
        red_zone: Option<u64>,
    ) -> Result<Self, StackEnd> {
        let frame = Frame { registers: self, row, stack, red_zone };
        let end = match *row.rules.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.get(register)?.wrapping_add_signed(offset)
            }
            CfaRule::Expression(expression) => frame.evaluate(expression, None)?,
        };
        let (mut caller, column) = (*self, row.function.cie().return_address_register());
        caller.ip = self.architecture.strip(match row.return_address() {
            Some(rule) => frame.restore(column, &rule, end)?,
            None => self.get(column)?,
        });
        caller.set(self.architecture.stack_pointer(), Some(end));
        for (register, rule) in row.rules.registers() {
            let is_popped = |offset| end.wrapping_add_signed(offset) < stack.start;
            // An epilogue may have popped a register while the table still has it saved.
            if !matches!(*rule, RegisterRule::Offset(offset) if is_popped(offset)) {
                caller.set(*register, frame.restore(*register, rule, end).ok());
            }
        }
        caller.set(column, Some(caller.ip));
        Ok(caller)
    }

    /// Those that the kernel saved for a signal, in the `ucontext` at the stack pointer. On aarch64
    /// a `siginfo` of 128 bytes comes first.
    pub(super) fn before_signal(&self, stack: Stack) -> Result<Self, StackEnd> {
        /// By DWARF number, the place in `gregs`.
        const ON_X86: [usize; 17] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];
        let saved = |number: usize| {
            let offset = match self.architecture {
                Architecture::X86_64 => 40 + 8 * ON_X86.get(number).ok_or(StackEnd::Failed)?,
                Architecture::Aarch64 => 128 + 184 + 8 * number,
            };
            stack.read(self.few().sp.wrapping_add(offset as u64))
        };
        let general = std::array::from_fn(|number| saved(number).ok());
        Ok(Self { ip: saved(self.architecture.register_count())?, general, ..*self })
    }
}

struct Frame<'a, 'table> {
    registers: &'a AllRegisters,
    row: &'a RuleRow<'table>,
    stack: Stack<'a>,
    red_zone: Option<u64>,
}

impl Frame<'_, '_> {
    fn restore(
        &self,
        register: Register,
        rule: &RegisterRule<usize>,
        end: u64,
    ) -> Result<u64, StackEnd> {
        match *rule {
            RegisterRule::SameValue => self.registers.get(register),
            RegisterRule::Register(other) => self.registers.get(other),
            RegisterRule::Offset(offset) => self.stack.read(end.wrapping_add_signed(offset)),
            RegisterRule::ValOffset(offset) => Ok(end.wrapping_add_signed(offset)),
            RegisterRule::Expression(at) => self.stack.read(self.evaluate(at, Some(end))?),
            RegisterRule::ValExpression(value) => self.evaluate(value, Some(end)),
            _ => Err(StackEnd::Failed),
        }
    }

    fn evaluate(&self, code: UnwindExpression<usize>, end: Option<u64>) -> Result<u64, StackEnd> {
        let section = EhFrame::new(self.row.section, LittleEndian);
        let code = code.get(&section).map_err(|_| StackEnd::Failed)?;
        let mut evaluation = code.evaluation(self.row.function.cie().encoding());
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(end) = end {
            evaluation.set_initial_value(end);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state {
                Ok(EvaluationResult::Complete) => break,
                Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                    evaluation.resume_with_register(Value::Generic(self.registers.get(register)?))
                }
                Ok(EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. }) => {
                    let mask = u64::MAX >> (64 - 8 * size);
                    let is_in_red_zone =
                        (1..=RED_ZONE).contains(&self.stack.start.wrapping_sub(address));
                    let word = match self.red_zone.filter(|_| is_in_red_zone) {
                        Some(word) => word,
                        None => self.stack.read(address)?,
                    };
                    evaluation.resume_with_memory(Value::Generic(word & mask))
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
