//! A piece of code, decoded from end to end and cut where control may enter or leave it.

use std::ops::Range;

use super::instruction::{Decoder, Effect, Flow};
use super::state::State;
use crate::unwind::Architecture;

struct Instruction {
    /// From the start of the code.
    position: u32,
    flow: Flow,
    /// Its effects run up to the next instruction's.
    first_effect: u32,
}

/// Why a block may be the start of a function. The later, the surer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::unwind::derive) enum Entry {
    #[default]
    Unknown,
    AddressTaken,
    /// It is called, or has a function's symbol.
    Certain,
    /// The kernel starts the program here.
    Program,
}

/// Instructions that run one after another, with any padding before them.
pub(super) struct Block {
    instructions: Range<u32>,
    /// That of its last instruction.
    pub(super) flow: Flow,
    pub(super) entry: Entry,
    /// The first of its instructions that anything refers to.
    first_entered: u32,
    /// Where it jumps or branches to, if that is in this code.
    pub(super) target: Option<usize>,
}

pub(super) struct Code {
    address: u64,
    /// With one more, at the end.
    instructions: Vec<Instruction>,
    effects: Vec<Effect>,
    pub(super) blocks: Vec<Block>,
}

impl Code {
    /// `entries` ascend. Decoding falls into step at each, should data have thrown it off.
    pub(super) fn decode(
        architecture: Architecture,
        (address, bytes): (u64, &[u8]),
        entries: &[(u64, Entry)],
    ) -> Self {
        let mut code =
            Self { address, instructions: Vec::new(), effects: Vec::new(), blocks: Vec::new() };
        let mut decoder = Decoder::new(architecture, address, bytes);
        let stops = entries.iter().map(|&(entry, _)| entry.wrapping_sub(address) as usize);
        let mut position = 0;
        for stop in stops.filter(|&stop| stop < bytes.len()).chain([bytes.len()]) {
            while position < stop {
                let first_effect = code.effects.len() as u32;
                // A JIT leaves zeros between its functions, and on x86 an odd one would swallow the
                // next one's first byte.
                let is_between = code.instructions.last().is_none_or(|last| last.flow.ends_path());
                let zeros = bytes[position..stop]
                    .iter()
                    .take_while(|&&byte| is_between && byte == 0)
                    .count();
                let (length, flow) = match architecture {
                    Architecture::X86_64 if zeros > 0 => (zeros, Flow::Stop),
                    _ => decoder.decode(position, &mut code.effects),
                };
                let flow = if position + length > stop { Flow::Stop } else { flow };
                code.instructions.push(Instruction {
                    position: position as u32,
                    flow,
                    first_effect,
                });
                position = stop.min(position + length);
            }
        }
        let (position, first_effect) = (position as u32, code.effects.len() as u32);
        code.instructions.push(Instruction { position, flow: Flow::Stop, first_effect });
        code.cut_into_blocks(entries);
        code
    }

    fn instruction_at(&self, address: u64) -> Option<usize> {
        let position = u32::try_from(address.checked_sub(self.address)?).ok()?;
        let real = &self.instructions[..self.instructions.len() - 1];
        real.binary_search_by_key(&position, |instruction| instruction.position).ok()
    }

    fn cut_into_blocks(&mut self, entries: &[(u64, Entry)]) {
        let references =
            self.instructions.iter().filter_map(|instruction| match instruction.flow {
                Flow::Jump(target) | Flow::Branch(target) => Some((target, Entry::Unknown)),
                Flow::TakesAddress(target) => Some((target, Entry::AddressTaken)),
                Flow::Call(target) => Some((target?, Entry::Certain)),
                _ => None,
            });
        let mut entered_as = vec![None; self.instructions.len() - 1];
        for (address, entry) in references.chain(entries.iter().copied()) {
            if let Some(index) = self.instruction_at(address) {
                entered_as[index] = entered_as[index].max(Some(entry));
            }
        }

        let (mut has_ended, mut is_only_padding) = (true, false);
        for (index, (instruction, entry)) in (0..).zip(self.instructions.iter().zip(entered_as)) {
            let flow = instruction.flow;
            if has_ended || entry.is_some() && !is_only_padding {
                let instructions = index..index;
                self.blocks.push(Block {
                    instructions,
                    flow,
                    entry: Entry::Unknown,
                    first_entered: u32::MAX,
                    target: None,
                });
                is_only_padding = true;
            }
            if let Some(block) = self.blocks.last_mut() {
                (block.instructions.end, block.flow) = (index + 1, flow);
                block.first_entered = block.first_entered.min(entry.map_or(u32::MAX, |_| index));
                block.entry = block.entry.max(entry.unwrap_or_default());
            }
            is_only_padding &= flow == Flow::Padding;
            has_ended = !matches!(flow, Flow::Next | Flow::Padding | Flow::TakesAddress(_));
        }

        for index in 0..self.blocks.len() {
            if let Flow::Jump(target) | Flow::Branch(target) = self.blocks[index].flow {
                self.blocks[index].target = self.instruction_at(target).map(|instruction| {
                    self.blocks
                        .partition_point(|block| block.instructions.end <= instruction as u32)
                });
            }
        }
    }

    pub(super) fn is_padded(&self, block: usize) -> bool {
        self.instructions[self.blocks[block].instructions.start as usize].flow == Flow::Padding
    }

    /// How much work it is to run a block.
    pub(super) fn length_of(&self, block: usize) -> usize {
        self.blocks[block].instructions.len()
    }

    fn address_of(&self, instruction: u32) -> u64 {
        self.address + u64::from(self.instructions[instruction as usize].position)
    }

    /// The address of its first instruction that is not padding.
    pub(super) fn start_of(&self, block: usize) -> u64 {
        let mut indices = self.blocks[block].instructions.clone();
        let last = indices.end - 1;
        let is_real = |&index: &u32| self.instructions[index as usize].flow != Flow::Padding;
        // A function may begin with instructions that do nothing, to be patched later.
        let first_entered = self.blocks[block].first_entered;
        self.address_of(indices.find(is_real).unwrap_or(last).min(first_entered))
    }

    pub(super) fn end_of(&self, block: usize) -> u64 {
        self.address_of(self.blocks[block].instructions.end)
    }

    /// Takes `state` through a block. `visit` gets each address from which on the rule may differ,
    /// and the state there.
    pub(super) fn run(&self, block: usize, state: &mut State, mut visit: impl FnMut(u64, &State)) {
        let indices = self.blocks[block].instructions.clone();
        visit(self.address_of(indices.start), state);
        for index in indices {
            let (instruction, next) =
                (&self.instructions[index as usize], &self.instructions[index as usize + 1]);
            let effects =
                &self.effects[instruction.first_effect as usize..next.first_effect as usize];
            let mut has_changed = false;
            effects.iter().for_each(|&effect| has_changed |= state.apply(effect, index));
            match instruction.flow {
                // A call's rule serves while its callee runs.
                Flow::Call(_) => {
                    state.call();
                    visit(self.address_of(index), state);
                }
                Flow::SystemCall => state.make_system_call(),
                _ if has_changed => visit(self.address_of(index + 1), state),
                _ => {}
            }
        }
    }
}
