//! What an instruction does to the stack, the general registers and the flow of control.

use std::ops::Range;

use super::{aarch64, x86_64};
use crate::unwind::Architecture;

/// A general register, by its DWARF number.
pub(super) type Register = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// `to = from + plus`
    Copy {
        to: Register,
        from: Register,
        plus: i32,
    },
    Constant {
        to: Register,
        value: i32,
    },
    /// `to = from + amount * factor`
    Sum {
        to: Register,
        from: Register,
        amount: Register,
        factor: i32,
    },
    Load {
        to: Register,
        base: Register,
        offset: i32,
    },
    Store {
        from: Register,
        base: Register,
        offset: i32,
    },
    /// Memory gets something that is not a whole register.
    Overwrite {
        base: Register,
        offset: i32,
        size: u16,
    },
    /// The register gets a value that is not followed.
    Clobber(Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::unwind::derive) enum Flow {
    Next,
    /// Like `Next`, for an instruction that does nothing.
    Padding,
    /// Like `Next`, for one that computes an address.
    TakesAddress(u64),
    /// Its target, unless that is in a register.
    Call(Option<u64>),
    SystemCall,
    Jump(u64),
    /// It may also go on.
    Branch(u64),
    IndirectJump,
    Return,
    /// A trap, or bytes that are no instruction.
    Stop,
}

impl Flow {
    /// Whether control never passes from it to the next instruction.
    pub(in crate::unwind::derive) fn ends_path(self) -> bool {
        matches!(self, Self::Jump(_) | Self::IndirectJump | Self::Return | Self::Stop)
    }
}

/// Decodes the instructions of one piece of code.
pub(super) enum Decoder<'a> {
    X86_64(Box<x86_64::Decoder<'a>>),
    Aarch64 { code: &'a [u8], address: u64 },
}

impl<'a> Decoder<'a> {
    pub(super) fn new(architecture: Architecture, address: u64, code: &'a [u8]) -> Self {
        match architecture {
            Architecture::X86_64 => Self::X86_64(x86_64::Decoder::new(address, code).into()),
            Architecture::Aarch64 => Self::Aarch64 { code, address },
        }
    }

    /// Adds the effects of the instruction at `position`, and gives its length, which is never 0.
    pub(super) fn decode(&mut self, position: usize, effects: &mut Vec<Effect>) -> (usize, Flow) {
        match self {
            Self::X86_64(decoder) => decoder.decode(position, effects),
            Self::Aarch64 { code, address } => {
                let here = address.wrapping_add(position as u64);
                let word = code[position..].first_chunk().map(|word| u32::from_le_bytes(*word));
                (4, word.map_or(Flow::Stop, |word| aarch64::decode(word, here, effects)))
            }
        }
    }
}

/// The end of each instruction that points the stack pointer at another stack.
pub(in crate::unwind::derive) fn stack_switches(
    architecture: Architecture,
    code: &[u8],
) -> Vec<usize> {
    let sp = architecture.stack_pointer().0 as Register;
    let switches = move |effect| match effect {
        Effect::Copy { to, from, .. } => to == sp && from != sp,
        Effect::Load { to, .. } | Effect::Clobber(to) => to == sp,
        _ => false,
    };
    ends_of(architecture, code, switches).collect()
}

pub(in crate::unwind::derive) fn makes_frame(architecture: Architecture, code: &[u8]) -> bool {
    let sp = architecture.stack_pointer().0 as Register;
    let lowers_sp = |effect| matches!(effect, Effect::Copy { to, plus: ..0, .. } if to == sp);
    ends_of(architecture, code, lowers_sp).next().is_some()
}

/// The end of each instruction with an effect that `is_wanted`.
fn ends_of(
    architecture: Architecture,
    code: &[u8],
    is_wanted: impl Fn(Effect) -> bool,
) -> impl Iterator<Item = usize> {
    let (mut decoder, mut effects) = (Decoder::new(architecture, 0, code), Vec::new());
    let mut position = 0;
    std::iter::from_fn(move || {
        while position < code.len() {
            position += decoder.decode(position, &mut effects).0;
            if effects.drain(..).any(&is_wanted) {
                return Some(position);
            }
        }
        None
    })
}

/// The addresses and the flow of each instruction.
pub(in crate::unwind::derive) fn flows(
    architecture: Architecture,
    (address, code): (u64, &[u8]),
) -> Vec<(Range<u64>, Flow)> {
    let (mut decoder, mut position) = (Decoder::new(architecture, address, code), 0);
    let mut flows = Vec::new();
    while position < code.len() {
        let (length, flow) = decoder.decode(position, &mut Vec::new());
        let start = address.saturating_add(position as u64);
        flows.push((start..start.saturating_add(length as u64), flow));
        position += length;
    }
    flows
}

/// Each call to `callee` in a function: its last byte, and the addresses that were computed since
/// the one before.
pub(in crate::unwind::derive) fn calls_to(
    architecture: Architecture,
    (address, code): (u64, &[u8]),
    callee: u64,
) -> Vec<(u64, Vec<u64>)> {
    let (mut decoder, mut effects) = (Decoder::new(architecture, address, code), Vec::new());
    let (mut position, mut taken, mut calls) = (0, Vec::new(), Vec::new());
    while position < code.len() {
        if architecture == Architecture::Aarch64 {
            let here = address.wrapping_add(position as u64);
            taken.extend(aarch64::paged_address(&code[position..], here));
        }
        let (length, flow) = decoder.decode(position, &mut effects);
        position += length;
        effects.clear();
        match flow {
            Flow::TakesAddress(target) => taken.push(target),
            Flow::Call(Some(target)) if target == callee => {
                calls.push((address.wrapping_add(position as u64 - 1), std::mem::take(&mut taken)));
            }
            _ => {}
        }
    }
    calls
}

/// The address of each instruction that is not padding.
#[cfg(test)]
pub(in crate::unwind::derive) fn instruction_starts(
    architecture: Architecture,
    address: u64,
    code: &[u8],
) -> Vec<u64> {
    let flows = flows(architecture, (address, code)).into_iter();
    flows.filter(|(_, flow)| *flow != Flow::Padding).map(|(at, _)| at.start).collect()
}
