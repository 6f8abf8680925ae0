//! Trying out a state at one block: following every path from there, and judging what that proves.
//!
//! A path that ends in a return with the stack as it began proves the state of all its blocks. One
//! that ends in any other return casts doubt on them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::blocks::{Code, Entry};
use super::instruction::Flow;
use super::state::State;

/// How sure it is that control passes from one block to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Edge {
    Sure,
    /// After a call that may never return, or into another function with a frame still open.
    Unsure,
}

/// How a path ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    /// In a sound return, or in proven code with the frame that that has.
    Sound,
    /// In a jump to elsewhere with the stack as it began.
    TailCall,
    /// In a jump to elsewhere from within a frame.
    Suspect,
    Unsound,
}

/// What a trial assumes of its first block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guess {
    /// Nothing: a function is known to begin there.
    None,
    /// That a function begins there.
    Entry,
    /// The same where it more likely goes on with the function before.
    EntryAfterCall,
    /// That an indirect jump with this state leads there.
    Case,
    /// The same, for a block that lies among others with that frame.
    AdjoiningCase,
}

pub(super) struct Trial<'a> {
    code: &'a Code,
    /// By block, the state at the start of those that earlier trials proved.
    proven: &'a [Option<Rc<State>>],
    first: usize,
    states: BTreeMap<usize, State>,
    /// From and to.
    edges: BTreeSet<(usize, usize, Edge)>,
    endings: BTreeMap<usize, Ending>,
    /// The blocks that end in a call, and whether it is as the ABI wants it.
    calls: BTreeMap<usize, bool>,
    /// The blocks that end in an indirect jump from within a frame, as a `switch` does.
    pub(super) dispatches: BTreeMap<usize, State>,
}

impl<'a> Trial<'a> {
    /// Follows all paths until nothing changes. `None` once that has used up `budget`.
    pub(super) fn run(
        code: &'a Code,
        proven: &'a [Option<Rc<State>>],
        (first, state): (usize, State),
        budget: &mut usize,
    ) -> Option<Self> {
        let (edges, endings, calls, dispatches) = Default::default();
        let states = BTreeMap::from([(first, state)]);
        let mut trial = Self { code, proven, first, states, edges, endings, calls, dispatches };
        // Unsure edges come last, so that one which contradicts a sure one is seen to be false.
        let (mut pending, mut unsure) = (BTreeSet::from([first]), BTreeMap::new());
        loop {
            if let Some(block) = pending.pop_first() {
                *budget = budget.checked_sub(code.length_of(block) + 8)?;
                let state = trial.leave(block);
                for (next, edge) in trial.successors(block, &state).into_iter().flatten() {
                    match edge {
                        Edge::Sure => pending.extend(trial.enter((block, next, edge), &state)),
                        Edge::Unsure => drop(unsure.insert((block, next), state.clone())),
                    }
                }
            } else if let Some(((block, next), state)) = unsure.pop_first() {
                pending.extend(trial.enter((block, next, Edge::Unsure), &state));
            } else {
                return Some(trial);
            }
        }
    }

    /// The state at the block's end.
    fn leave(&mut self, block: usize) -> State {
        let mut state = self.states[&block].clone();
        self.code.run(block, &mut state, |_, _| {});
        let (flow, target) = (self.code.blocks[block].flow, self.code.blocks[block].target);
        self.endings.remove(&block);
        match (flow, state.returns_to_caller()) {
            (Flow::Return, true) => drop(self.endings.insert(block, Ending::Sound)),
            (Flow::Return, false) => drop(self.endings.insert(block, Ending::Unsound)),
            (Flow::IndirectJump | Flow::Jump(_), true) if target.is_none() => {
                self.endings.insert(block, Ending::TailCall);
            }
            (Flow::Jump(_), false) if target.is_none() => {
                self.endings.insert(block, Ending::Suspect);
            }
            (Flow::IndirectJump, false) => drop(self.dispatches.insert(block, state.clone())),
            (Flow::Call(_), _) => drop(self.calls.insert(block, state.is_fit_to_call())),
            _ => {}
        }
        state
    }

    fn successors(&self, block: usize, state: &State) -> [Option<(usize, Edge)>; 2] {
        let blocks = &self.code.blocks;
        let jump = |to: usize| {
            let leaves_frame_open = blocks[to].entry >= Entry::Certain && !state.is_balanced();
            (to, if leaves_frame_open { Edge::Unsure } else { Edge::Sure })
        };
        let next = Some(block + 1).filter(|&next| next < blocks.len());
        let onward = match blocks[block].flow {
            flow if flow.ends_path() => None,
            Flow::Call(_) | Flow::SystemCall => {
                let is_same_function = |&next: &usize| {
                    let is_set_apart = state.is_balanced() && self.code.is_padded(next);
                    blocks[next].entry < Entry::Certain && !is_set_apart
                };
                next.filter(is_same_function).map(|next| (next, Edge::Unsure))
            }
            _ => next.map(jump),
        };
        [blocks[block].target.map(jump), onward]
    }

    /// Takes `state` along an edge. Gives its block if that has to be run again.
    fn enter(&mut self, (from, to, edge): (usize, usize, Edge), state: &State) -> Option<usize> {
        if let Some(proven) = &self.proven[to] {
            let agrees = proven.frame_end() == state.frame_end()
                && proven.is_outermost == state.is_outermost;
            match (agrees, edge) {
                (true, _) => drop(self.endings.insert(from, Ending::Sound)),
                (false, Edge::Sure) => drop(self.endings.entry(from).or_insert(Ending::Unsound)),
                (false, Edge::Unsure) => {}
            }
            return None;
        }
        let Some(known) = self.states.get_mut(&to) else {
            self.edges.insert((from, to, edge));
            self.states.insert(to, state.clone());
            return Some(to);
        };
        let sizes = known.frame_size().zip(state.frame_size());
        let contradicts = sizes.is_some_and(|(one, other)| one != other)
            || known.is_outermost != state.is_outermost;
        if contradicts && edge == Edge::Unsure && !self.edges.contains(&(from, to, edge)) {
            return None;
        }
        self.edges.insert((from, to, edge));
        known.merge(state, to as u32).then_some(to)
    }

    /// The blocks whose state is proven, with the state at their start. None if the first is not.
    pub(super) fn verdict(&self, guess: Guess) -> Vec<(usize, State)> {
        let backwards = self.edges.iter().map(|&(from, to, edge)| (to, from, edge)).collect();
        let leading_to = |is_wanted: &dyn Fn(Ending) -> bool, weakest: Edge| {
            let ends = self.endings.iter().filter(|&(_, &ending)| is_wanted(ending));
            reachable(ends.map(|(&block, _)| block), &backwards, |_, edge| edge <= weakest)
        };
        let proves =
            |ending| ending == Ending::Sound || ending == Ending::TailCall && guess == Guess::None;
        let sound = leading_to(&proves, Edge::Unsure);
        let doubtful = leading_to(&|ending| ending == Ending::Unsound, Edge::Unsure);
        // A frame that is taken too small passes a call that never returns, and seems to end well
        // in the next function.
        let is_shaky = guess == Guess::EntryAfterCall || doubtful.contains(&self.first);
        if guess != Guess::None && is_shaky && self.calls.values().any(|&is_fit| !is_fit) {
            return Vec::new();
        }
        let unsound = leading_to(&|ending| ending == Ending::Unsound, Edge::Sure);
        let is_refuted = unsound.contains(&self.first);
        let is_proven = match sound.contains(&self.first) {
            true => guess == Guess::None || !is_refuted,
            false => !is_refuted && self.never_returns(guess),
        };
        if !is_proven {
            return Vec::new();
        }
        let unfit_calls = self.calls.iter().filter(|&(_, &is_fit)| !is_fit).map(|(&at, _)| at);
        let mut suspect = reachable(unfit_calls, &backwards, |_, edge| edge == Edge::Sure);
        suspect.append(&mut leading_to(&|ending| ending == Ending::Suspect, Edge::Unsure));
        let is_outermost = self.states[&self.first].is_outermost;
        let follows = |to, edge| match edge {
            Edge::Sure => !unsound.contains(&to),
            Edge::Unsure => !doubtful.contains(&to) && (is_outermost || !suspect.contains(&to)),
        };
        let proven = reachable(sound.into_iter().chain([self.first]), &self.edges, follows);
        proven.into_iter().map(|block| (block, self.states[&block].clone())).collect()
    }

    /// Whether this is code without a return, judged by its first calls.
    fn never_returns(&self, guess: Guess) -> bool {
        let beginning = reachable([self.first], &self.edges, |_, edge| edge == Edge::Sure);
        let calls: Vec<bool> =
            beginning.iter().filter_map(|at| self.calls.get(at)).copied().collect();
        let are_fit = calls.iter().all(|&is_fit| is_fit);
        match guess {
            Guess::None => are_fit || self.states[&self.first].is_outermost,
            Guess::Entry | Guess::EntryAfterCall => are_fit && !calls.is_empty(),
            // An interpreter's handlers only ever jump on to the next.
            Guess::Case | Guess::AdjoiningCase => {
                let frame_end = self.states[&self.first].frame_end();
                let jumps_on = self.dispatches.values().any(|state| state.frame_end() == frame_end);
                jumps_on
                    && are_fit
                    && guess == Guess::AdjoiningCase
                    && self.code.blocks[self.first].entry < Entry::Certain
            }
        }
    }
}

/// The `starts`, and all that the edges which are followed lead to from them.
fn reachable(
    starts: impl IntoIterator<Item = usize>,
    edges: &BTreeSet<(usize, usize, Edge)>,
    follows: impl Fn(usize, Edge) -> bool,
) -> BTreeSet<usize> {
    let mut pending = Vec::from_iter(starts);
    let mut reached = BTreeSet::from_iter(pending.iter().copied());
    while let Some(from) = pending.pop() {
        for &(_, to, edge) in edges.range((from, 0, Edge::Sure)..(from + 1, 0, Edge::Sure)) {
            if follows(to, edge) && reached.insert(to) {
                pending.push(to);
            }
        }
    }
    reached
}
