//! Searches that read a piece of code from its start to its end, without following its jumps.

use std::mem;
use std::ops::Range;

use super::aarch64;
use super::instruction::{Decoder, Effect, Flow, Register};
use crate::unwind::Architecture;

struct Instruction {
    /// Its bytes in the code.
    place: Range<usize>,
    flow: Flow,
    effects: Vec<Effect>,
}

fn instructions(
    architecture: Architecture,
    (address, code): (u64, &[u8]),
) -> impl Iterator<Item = Instruction> {
    let (mut decoder, mut position) = (Decoder::new(architecture, address, code), 0);
    std::iter::from_fn(move || {
        let (start, mut effects) = (position, Vec::new());
        let (length, flow) = (start < code.len()).then(|| decoder.decode(start, &mut effects))?;
        position += length;
        Some(Instruction { place: start..position, flow, effects })
    })
}

/// The end of each instruction that points the stack pointer at another stack.
pub(in crate::unwind::derive) fn stack_switches(
    architecture: Architecture,
    code: &[u8],
) -> Vec<usize> {
    let sp = architecture.stack_pointer().0 as Register;
    let switches = |effect: &Effect| match *effect {
        Effect::Copy { to, from, .. } => to == sp && from != sp,
        Effect::Load { to, .. } | Effect::Clobber(to) => to == sp,
        _ => false,
    };
    instructions(architecture, (0, code))
        .filter(|instruction| instruction.effects.iter().any(switches))
        .map(|instruction| instruction.place.end)
        .collect()
}

pub(in crate::unwind::derive) fn makes_frame(architecture: Architecture, code: &[u8]) -> bool {
    let sp = architecture.stack_pointer().0 as Register;
    instructions(architecture, (0, code))
        .flat_map(|instruction| instruction.effects)
        .any(|effect| matches!(effect, Effect::Copy { to, plus: ..0, .. } if to == sp))
}

/// The addresses and the flow of each instruction.
pub(in crate::unwind::derive) fn flows(
    architecture: Architecture,
    (address, code): (u64, &[u8]),
) -> Vec<(Range<u64>, Flow)> {
    let address_of = |position: usize| address.saturating_add(position as u64);
    instructions(architecture, (address, code))
        .map(|Instruction { place, flow, .. }| {
            (address_of(place.start)..address_of(place.end), flow)
        })
        .collect()
}

/// Each call to `callee` in a function: its last byte, and the addresses that were computed since
/// the one before.
pub(in crate::unwind::derive) fn calls_to(
    architecture: Architecture,
    (address, code): (u64, &[u8]),
    callee: u64,
) -> Vec<(u64, Vec<u64>)> {
    let address_of = |position: usize| address.wrapping_add(position as u64);
    let (mut taken, mut calls) = (Vec::new(), Vec::new());
    for Instruction { place, flow, .. } in instructions(architecture, (address, code)) {
        if architecture == Architecture::Aarch64 {
            taken.extend(aarch64::paged_address(&code[place.start..], address_of(place.start)));
        }
        match flow {
            Flow::TakesAddress(target) => taken.push(target),
            Flow::Call(Some(target)) if target == callee => {
                calls.push((address_of(place.end - 1), mem::take(&mut taken)));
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
