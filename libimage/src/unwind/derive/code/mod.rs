//! Rules for code that has none, from its instructions.
//!
//! The code is run in the abstract from each place where a function may begin, following the stack
//! pointer and the caller's registers. A rule is written only where that is proven, mostly by a
//! return that finds the stack as it began. Other addresses stay without one, and end a stack.

mod aarch64;
mod blocks;
mod instruction;
mod scan;
mod state;
mod trial;
mod x86_64;

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::frame_rule::{FrameRule, RuleWriter};
use crate::unwind::Architecture;
use blocks::{Block, Code};
use state::State;
use trial::{Guess, Trial};

pub(super) use blocks::Entry;
pub(crate) use instruction::Flow;
pub(crate) use scan::flows;
#[cfg(test)]
pub(super) use scan::instruction_starts;
pub(super) use scan::{calls_to, makes_frame, stack_switches};

/// For each byte of code, so many instructions may be run. Real code takes less than one.
const WORK_PER_BYTE: usize = 16;
/// A block that nothing jumps to is tried as a case of the indirect jumps before it: of so many
/// different ones, among so many.
const DISPATCHES_TRIED: usize = 2;
const DISPATCHES_SEARCHED: usize = 4;

/// An indirect jump from within a frame.
#[derive(Clone)]
struct Dispatch {
    state: State,
    /// The start of its function, if that has no return but through the cases.
    unproven_entry: Option<usize>,
}

struct Analysis<'a> {
    architecture: Architecture,
    code: &'a Code,
    /// By block, the state at its start.
    proven: Vec<Option<Rc<State>>>,
    /// Each of those once. Most blocks share theirs with many others.
    states: FxHashSet<Rc<State>>,
    /// By block.
    dispatches: BTreeMap<usize, Dispatch>,
    budget: usize,
}

/// Writes the rules of the `code` at an address, for the blocks whose address `is_wanted`. `entries`
/// ascend.
pub(super) fn write_rules(
    code: (u64, &[u8]),
    entries: &[(u64, Entry)],
    is_wanted: impl Fn(u64) -> bool,
    writer: &mut RuleWriter,
) {
    let (architecture, budget) = (writer.architecture, (code.1.len() + 64) * WORK_PER_BYTE);
    let code = &Code::decode(architecture, code, entries);
    let proven = vec![None; code.blocks.len()];
    let (states, dispatches) = Default::default();
    let mut analysis = Analysis { architecture, code, proven, states, dispatches, budget };
    analysis.try_each_start();

    let blocks = analysis.proven.into_iter().enumerate();
    for (block, state) in blocks.filter_map(|(block, state)| Some((block, state?))) {
        if is_wanted(code.start_of(block)) {
            write_block(code, block, State::clone(&state), writer);
        }
    }
}

fn write_block(code: &Code, block: usize, mut state: State, writer: &mut RuleWriter) {
    // Padding that nothing runs into stays without a rule, and what follows may be a function.
    let is_apart = block.checked_sub(1).is_none_or(|before| code.blocks[before].flow.ends_path());
    let first = if is_apart { code.start_of(block) } else { 0 };
    if is_apart && state.is_balanced() {
        writer.close_entry();
    }
    let mut open: Option<(u64, FrameRule)> = None;
    let mut change_at = |address: u64, rule: Option<FrameRule>| {
        let address = address.max(first);
        if let Some((start, rule)) = &open {
            writer.add(*start, (address - start) as u32, rule);
        }
        open = rule.map(|rule| (address, rule));
    };
    code.run(block, &mut state, |address, state| change_at(address, state.rule()));
    change_at(code.end_of(block), None);
}

impl Analysis<'_> {
    /// The known starts go first, so that little is left to guess.
    fn try_each_start(&mut self) {
        let blocks = &self.code.blocks;
        for (index, block) in blocks.iter().enumerate() {
            let mut state = State::at_entry(self.architecture);
            state.is_outermost = true;
            // A library's entry point may be any function.
            let is_done = block.entry == Entry::Program && self.prove(index, state, Guess::None);
            if block.entry >= Entry::Certain && !is_done {
                self.prove(index, State::at_entry(self.architecture), Guess::None);
            }
        }

        let (mut is_jumped_to, mut flow_before) = (vec![false; blocks.len()], Flow::Stop);
        for (index, block) in blocks.iter().enumerate() {
            let guess = match flow_before {
                Flow::Call(_) | Flow::SystemCall => Some(Guess::EntryAfterCall),
                flow => flow.ends_path().then_some(Guess::Entry),
            };
            match guess.filter(|_| !is_jumped_to[index] && block.flow != Flow::Stop) {
                _ if self.proven[index].is_some() => {}
                // A function that only passes a call on has no return by which to prove it.
                Some(_) if self.is_thunk(index, flow_before) => {
                    self.prove(index, State::at_entry(self.architecture), Guess::None);
                }
                Some(guess) => self.try_guesses(index, guess),
                None if block.entry > Entry::Unknown => self.try_guesses(index, Guess::Entry),
                None => {}
            }
            if let Some(target) = block.target {
                is_jumped_to[target] = true;
            }
            flow_before = block.flow;
        }
    }

    /// Whether a block is one indirect jump whose address is taken, and stands apart after a function.
    fn is_thunk(&self, block: usize, flow_before: Flow) -> bool {
        let Block { entry, flow, .. } = self.code.blocks[block];
        (entry, flow) == (Entry::AddressTaken, Flow::IndirectJump)
            && matches!(flow_before, Flow::Return | Flow::Call(_))
            && self.code.is_padded(block)
    }

    /// Whether a block follows straight on one that began with the same frame as `state`.
    fn adjoins_frame(&self, block: usize, state: &State) -> bool {
        let Some(before) = block.checked_sub(1) else { return false };
        let has_frame = |other: &State| other.frame_end() == state.frame_end();
        match self.dispatches.get(&before) {
            _ if self.proven[before].is_none() => false,
            Some(dispatch) => has_frame(&dispatch.state),
            None => {
                !self.code.is_padded(block) && self.proven[before].as_deref().is_some_and(has_frame)
            }
        }
    }

    /// Tries a block as a case of the indirect jumps before it, and then as the start of a function.
    fn try_guesses(&mut self, block: usize, as_entry: Guess) {
        let at_entry = State::at_entry(self.architecture);
        let before = self.dispatches.range(..block).rev().take(DISPATCHES_SEARCHED);
        let mut dispatches: Vec<Dispatch> = before.map(|(_, dispatch)| dispatch.clone()).collect();
        dispatches.dedup_by_key(|dispatch| dispatch.state.frame_end());
        for Dispatch { state, unproven_entry } in dispatches.into_iter().take(DISPATCHES_TRIED) {
            let guess =
                if self.adjoins_frame(block, &state) { Guess::AdjoiningCase } else { Guess::Case };
            if self.prove(block, state, guess) {
                if let Some(entry) = unproven_entry {
                    self.prove(entry, at_entry, Guess::None);
                }
                return;
            }
        }
        if self.code.blocks[block].entry < Entry::Certain {
            self.prove(block, at_entry, as_entry);
        }
    }

    /// Returns whether this proves that `block` has `state`.
    fn prove(&mut self, block: usize, state: State, guess: Guess) -> bool {
        let trial = self.proven[block]
            .is_none()
            .then(|| Trial::run(self.code, &self.proven, (block, state), &mut self.budget));
        let Some(trial) = trial.flatten() else { return false };
        let (verdict, dispatches) = (trial.verdict(guess), trial.dispatches);
        let is_proven = !verdict.is_empty();
        for (block, state) in verdict {
            let shared = self.states.get(&state).cloned().unwrap_or_else(|| {
                let new = Rc::new(state);
                self.states.insert(new.clone());
                new
            });
            self.proven[block] = Some(shared);
        }
        for (jump, state) in dispatches {
            if self.proven[jump].is_some() {
                self.dispatches.insert(jump, Dispatch { state, unproven_entry: None });
            } else if !is_proven && !matches!(guess, Guess::Case | Guess::AdjoiningCase) {
                self.dispatches
                    .entry(jump)
                    .or_insert(Dispatch { state, unproven_entry: Some(block) });
            }
        }
        is_proven
    }
}
