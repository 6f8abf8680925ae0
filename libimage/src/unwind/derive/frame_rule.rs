//! The plain form in which every other source states a frame, and its writing as `.eh_frame`.

use gimli::write::{
    Address, CallFrameInstruction, CieId, CommonInformationEntry, EhFrame, EndianVec, Expression,
    FrameDescriptionEntry, FrameTable,
};
use gimli::{Encoding, Format, LittleEndian, Register};

use crate::unwind::Architecture;

/// A register's value plus an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Relative {
    pub(super) register: Register,
    pub(super) offset: i32,
}

/// Where a frame ends, which is its caller's stack pointer and DWARF's CFA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FrameEnd {
    At(Relative),
    /// The word at `slot`, plus `offset`. Code that aligns its stack keeps the old pointer so.
    Stored {
        slot: Relative,
        offset: i32,
    },
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Saved {
    Unchanged,
    Lost,
    /// In the word at this distance from the frame's end.
    InFrame(i32),
    InWord(Relative),
    InRegister(Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FrameRule {
    pub(super) end: FrameEnd,
    /// `Lost` means that there is no caller.
    pub(super) return_address: Saved,
    /// In the order of [`Architecture::preserved`], so the frame pointer comes first.
    pub(super) preserved: [Saved; 11],
}

impl FrameRule {
    /// That of a function's first instruction.
    pub(super) fn at_entry(architecture: Architecture) -> Self {
        let (register, offset) = (architecture.stack_pointer(), architecture.call_bytes());
        Self {
            end: FrameEnd::At(Relative { register, offset }),
            return_address: if offset > 0 { Saved::InFrame(-offset) } else { Saved::Unchanged },
            preserved: [Saved::Unchanged; 11],
        }
    }

    /// For a source that tells of no preserved register but the frame pointer.
    pub(super) fn of_pointers(end: FrameEnd, return_address: Saved, frame_pointer: Saved) -> Self {
        let mut preserved = [Saved::Lost; 11];
        preserved[0] = frame_pointer;
        Self { end, return_address, preserved }
    }

    pub(super) fn outermost(architecture: Architecture) -> Self {
        Self { return_address: Saved::Lost, ..Self::at_entry(architecture) }
    }
}

/// Finding a rule means reading its entry from the start, so an entry ends after about this many.
const MOST_RULES_IN_ENTRY: usize = 32;

/// The entry that is being written.
struct OpenEntry {
    start: u64,
    end: u64,
    rule: FrameRule,
    rules: usize,
    instructions: Vec<(u32, CallFrameInstruction)>,
}

/// Writes rules as an `.eh_frame` with absolute addresses, so that the walker has one format.
pub(in crate::unwind) struct RuleWriter {
    pub(super) architecture: Architecture,
    table: FrameTable,
    common: CieId,
    open: Option<OpenEntry>,
}

impl RuleWriter {
    pub(in crate::unwind) fn new(architecture: Architecture) -> Self {
        let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
        let mut common =
            CommonInformationEntry::new(encoding, 1, -1, architecture.return_address());
        let entry = FrameRule::at_entry(architecture);
        common.add_instruction(end_instruction(entry.end));
        if entry.return_address != Saved::Unchanged {
            common.add_instruction(saving(architecture.return_address(), entry.return_address));
        }
        let mut table = FrameTable::default();
        Self { architecture, common: table.add_cie(common), table, open: None }
    }

    /// Gives these addresses a rule. Neighbours that are added in their order share an entry.
    pub(super) fn add(&mut self, start: u64, length: u32, rule: &FrameRule) {
        let Some(end) = start.checked_add(length.into()).filter(|_| length > 0) else { return };
        // An entry that begins without a frame is taken for a function.
        let is_frameless =
            |rule: &FrameRule| rule.end == FrameRule::at_entry(self.architecture).end;
        let continues = |open: &OpenEntry| {
            open.end == start
                && end - open.start <= u32::MAX.into()
                && (open.rules < MOST_RULES_IN_ENTRY || open.rule == *rule || is_frameless(rule))
        };
        if !self.open.as_ref().is_some_and(continues) {
            self.close_entry();
        }
        let architecture = self.architecture;
        let open = self.open.get_or_insert_with(|| {
            let rule = FrameRule::at_entry(architecture);
            OpenEntry { start, end, rule, rules: 0, instructions: Vec::new() }
        });
        open.end = end;
        if open.rule == *rule {
            return;
        }
        let (at, old) = ((start - open.start) as u32, std::mem::replace(&mut open.rule, *rule));
        open.rules += 1;
        if old.end != rule.end {
            open.instructions.push((at, end_instruction(rule.end)));
        }
        if old.return_address != rule.return_address {
            open.instructions
                .push((at, saving(architecture.return_address(), rule.return_address)));
        }
        for (index, &register) in architecture.preserved().iter().enumerate() {
            if old.preserved[index] != rule.preserved[index] {
                open.instructions.push((at, saving(register, rule.preserved[index])));
            }
        }
    }

    /// The next rule begins an entry, as a function's first must.
    pub(super) fn close_entry(&mut self) {
        let Some(OpenEntry { start, end, instructions, .. }) = self.open.take() else { return };
        let mut entry = FrameDescriptionEntry::new(Address::Constant(start), (end - start) as u32);
        for (at, instruction) in instructions {
            entry.add_instruction(at, instruction);
        }
        self.table.add_fde(self.common, entry);
    }

    pub(in crate::unwind) fn finish(mut self) -> Vec<u8> {
        self.close_entry();
        let mut section = EhFrame(EndianVec::new(LittleEndian));
        // Writing fails only for encodings and alignments that are not used here.
        self.table.write_eh_frame(&mut section).map(|()| section.0.into_vec()).unwrap_or_default()
    }
}

fn address_expression(Relative { register, offset }: Relative) -> Expression {
    let mut expression = Expression::new();
    expression.op_breg(register, offset.into());
    expression
}

fn end_instruction(end: FrameEnd) -> CallFrameInstruction {
    match end {
        FrameEnd::At(Relative { register, offset }) => {
            CallFrameInstruction::Cfa(register, offset.max(-i32::MAX))
        }
        FrameEnd::Stored { slot, offset } => {
            let mut expression = address_expression(slot);
            expression.op_deref();
            expression.op_consts(offset.into());
            expression.op(gimli::DW_OP_plus);
            CallFrameInstruction::CfaExpression(expression)
        }
    }
}

fn saving(register: Register, saved: Saved) -> CallFrameInstruction {
    match saved {
        Saved::Unchanged => CallFrameInstruction::SameValue(register),
        Saved::Lost => CallFrameInstruction::Undefined(register),
        // The writer negates offsets, which the lowest number does not survive.
        Saved::InFrame(offset) => CallFrameInstruction::Offset(register, offset.max(-i32::MAX)),
        Saved::InWord(word) => CallFrameInstruction::Expression(register, address_expression(word)),
        Saved::InRegister(other) => CallFrameInstruction::Register(register, other),
    }
}
