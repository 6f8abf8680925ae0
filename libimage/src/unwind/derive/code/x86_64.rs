//! The effects of x86_64's instructions.

use iced_x86::{
    Code, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register as Named,
};

use super::instruction::{Effect, Flow, Register};

const RBP: Register = 6;
const RSP: Register = 7;
/// DWARF's numbers, in the order of the CPU's.
const NUMBERS: [Register; 16] = [0, 2, 1, 3, RSP, RBP, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

pub(super) struct Decoder<'a> {
    decoder: iced_x86::Decoder<'a>,
    address: u64,
    instruction: Instruction,
    details: InstructionInfoFactory,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(address: u64, code: &'a [u8]) -> Self {
        let decoder = iced_x86::Decoder::new(64, code, DecoderOptions::NONE);
        let (instruction, details) = (Instruction::new(), InstructionInfoFactory::new());
        Self { decoder, address, instruction, details }
    }

    pub(super) fn decode(&mut self, position: usize, effects: &mut Vec<Effect>) -> (usize, Flow) {
        self.decoder.set_ip(self.address.wrapping_add(position as u64));
        if self.decoder.set_position(position).is_err() {
            return (1, Flow::Stop);
        }
        self.decoder.decode_out(&mut self.instruction);
        let instruction = &self.instruction;
        if instruction.is_invalid() {
            return (1, Flow::Stop);
        }
        let flow = flow(instruction);
        let has_effects = matches!(flow, Flow::Next | Flow::TakesAddress(_))
            || matches!(flow, Flow::Branch(_)) && !instruction.is_jcc_short_or_near();
        if has_effects
            && !only_writes_vectors(instruction)
            && followed(instruction, effects).is_none()
        {
            self.clobbered(effects);
        }
        (self.instruction.len(), flow)
    }

    /// The effects of an instruction whose results are not followed.
    fn clobbered(&mut self, effects: &mut Vec<Effect>) {
        let writes = |access| {
            use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
            matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
        };
        let details = self.details.info(&self.instruction);
        for memory in details.used_memory().iter().filter(|memory| writes(memory.access())) {
            if let (Some(base), Named::None) = (number(memory.base()), memory.index()) {
                let (offset, size) = (memory.displacement() as i32, memory.memory_size().size());
                effects.push(Effect::Overwrite { base, offset, size: size as u16 });
            }
        }
        let pushed = self.instruction.stack_pointer_increment();
        for used in details.used_registers().iter().filter(|used| writes(used.access())) {
            effects.extend(match number(used.register().full_register()) {
                Some(RSP) if pushed != 0 => Some(move_sp(pushed)),
                register => register.map(Effect::Clobber),
            });
        }
    }
}

fn number(register: Named) -> Option<Register> {
    register.is_gpr64().then(|| NUMBERS[register.number()])
}

fn move_sp(plus: i32) -> Effect {
    Effect::Copy { to: RSP, from: RSP, plus }
}

fn flow(instruction: &Instruction) -> Flow {
    let target = instruction.near_branch_target();
    match (instruction.mnemonic(), instruction.flow_control()) {
        (Mnemonic::Nop, _) => Flow::Padding,
        (Mnemonic::Syscall, _) => Flow::SystemCall,
        (Mnemonic::Hlt, _) => Flow::Stop,
        (Mnemonic::Ret, _) => Flow::Return,
        (Mnemonic::Lea, _) if instruction.is_ip_rel_memory_operand() => {
            Flow::TakesAddress(instruction.ip_rel_memory_address())
        }
        (Mnemonic::Call, FlowControl::Call) => Flow::Call(Some(target)),
        (_, FlowControl::IndirectCall) => Flow::Call(None),
        (_, FlowControl::UnconditionalBranch) => Flow::Jump(target),
        (_, FlowControl::ConditionalBranch) => Flow::Branch(target),
        (_, FlowControl::IndirectBranch) => Flow::IndirectJump,
        (_, FlowControl::Next | FlowControl::XbeginXabortXend) => Flow::Next,
        _ => Flow::Stop,
    }
}

/// Most of the code without rules is such, and needs no closer look.
fn only_writes_vectors(instruction: &Instruction) -> bool {
    use Mnemonic::{
        Pcmpestri, Pcmpestri64, Pcmpistri, Prefetcht0, Vpcmpestri, Vpcmpestri64, Vpcmpistri,
    };
    match instruction.mnemonic() {
        Pcmpestri | Pcmpestri64 | Pcmpistri | Vpcmpestri | Vpcmpestri64 | Vpcmpistri => false,
        Prefetcht0 => true,
        _ => instruction.op0_register().is_vector_register(),
    }
}

/// Adds the effects of an instruction that may move a pointer into the stack or a saved register.
fn followed(instruction: &Instruction, effects: &mut Vec<Effect>) -> Option<()> {
    let (first, second) = (number(instruction.op0_register()), number(instruction.op1_register()));
    let base = number(instruction.memory_base())
        .filter(|_| instruction.memory_index() == Named::None && !instruction.has_segment_prefix());
    let offset = instruction.memory_displacement64() as i32;
    let immediate = instruction.try_immediate(1).ok().map(|value| value as i32);
    let pop = |to| [Effect::Load { to, base: RSP, offset: 0 }, move_sp(8)];
    let is_memory = |kind| kind == OpKind::Memory;
    match instruction.mnemonic() {
        Mnemonic::Push => {
            effects.extend([Effect::Store { from: first?, base: RSP, offset: -8 }, move_sp(-8)]);
        }
        Mnemonic::Pop if first == Some(RSP) => effects.push(Effect::Clobber(RSP)),
        Mnemonic::Pop => effects.extend(pop(first?)),
        Mnemonic::Leave => {
            effects.push(Effect::Copy { to: RSP, from: RBP, plus: 0 });
            effects.extend(pop(RBP));
        }
        Mnemonic::Enter if instruction.immediate8_2nd() == 0 => effects.extend([
            Effect::Store { from: RBP, base: RSP, offset: -8 },
            Effect::Copy { to: RBP, from: RSP, plus: -8 },
            move_sp(-8 - i32::from(instruction.immediate16())),
        ]),
        Mnemonic::Lea => effects.push(Effect::Copy { to: first?, from: base?, plus: offset }),
        Mnemonic::Mov => effects.push(match instruction.code() {
            Code::Mov_r32_imm32 | Code::Mov_rm64_imm32 => {
                let to = number(instruction.op0_register().full_register())?;
                Effect::Constant { to, value: immediate.filter(|&value| value >= 0)? }
            }
            _ if is_memory(instruction.op0_kind()) => {
                Effect::Store { from: second?, base: base?, offset }
            }
            _ if is_memory(instruction.op1_kind()) => {
                Effect::Load { to: first?, base: base?, offset }
            }
            _ => Effect::Copy { to: first?, from: second?, plus: 0 },
        }),
        mnemonic @ (Mnemonic::Add | Mnemonic::Sub) => {
            let (to, factor) = (first?, if mnemonic == Mnemonic::Add { 1 } else { -1 });
            effects.push(match immediate {
                Some(amount) => Effect::Copy { to, from: to, plus: amount.checked_mul(factor)? },
                None => Effect::Sum { to, from: to, amount: second?, factor },
            });
        }
        Mnemonic::Cmp | Mnemonic::Test => {}
        _ => return None,
    }
    Some(())
}
