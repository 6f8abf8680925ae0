//! What is known at an instruction of where the caller's registers are, and the rule that follows.

use std::borrow::Cow;

use super::instruction::{Effect, Register};
use crate::unwind::Architecture;
use crate::unwind::derive::frame_rule::{FrameEnd, FrameRule, Relative, Saved};

/// Further stores are not followed.
const MOST_SLOTS: usize = 48;

/// What an address in the stack counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Base {
    FrameEnd,
    /// The stack pointer after this instruction moved it by an unknown amount.
    Instruction(u32),
    /// The stack pointer where paths that differ in it meet in this block.
    Block(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Place {
    base: Base,
    offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Value {
    Unknown,
    Constant(i32),
    /// What the caller had in this register.
    Callers(Register),
    Stack(Place),
}

impl Value {
    fn plus(self, amount: i32) -> Self {
        let sum = match self {
            _ if amount == 0 => Some(self),
            Self::Constant(value) => value.checked_add(amount).map(Self::Constant),
            Self::Stack(Place { base, offset }) => {
                offset.checked_add(amount).map(|offset| Self::Stack(Place { base, offset }))
            }
            _ => None,
        };
        sum.unwrap_or(Self::Unknown)
    }

    fn place(self) -> Option<Place> {
        if let Self::Stack(place) = self { Some(place) } else { None }
    }

    /// Whether a rule could be built on it.
    fn matters(self) -> bool {
        matches!(self, Self::Callers(_) | Self::Stack(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct State {
    architecture: Architecture,
    /// Boxed, since states are moved far more often than they are made.
    registers: Box<[Value; 32]>,
    /// The words of the stack whose value matters. Stores through other pointers are taken not to
    /// hit them: the code itself could not return if they did.
    slots: Vec<(Place, Value)>,
    has_made_system_call: bool,
    /// There is no caller.
    pub(super) is_outermost: bool,
}

impl State {
    pub(super) fn at_entry(architecture: Architecture) -> Self {
        let mut state = Self {
            architecture,
            registers: Box::new([Value::Unknown; 32]),
            slots: Vec::new(),
            has_made_system_call: false,
            is_outermost: false,
        };
        for register in architecture.preserved() {
            state.registers[usize::from(register.0)] = Value::Callers(register.0 as Register);
        }
        let (top, return_address) = (state.entry_top(), state.return_address());
        state.registers[usize::from(state.sp())] = Value::Stack(top);
        match architecture {
            Architecture::X86_64 => state.slots.push((top, Value::Callers(return_address))),
            Architecture::Aarch64 => {
                state.registers[usize::from(return_address)] = Value::Callers(return_address);
            }
        }
        state
    }

    fn sp(&self) -> Register {
        self.architecture.stack_pointer().0 as Register
    }

    fn return_address(&self) -> Register {
        self.architecture.return_address().0 as Register
    }

    fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register)]
    }

    fn entry_top(&self) -> Place {
        Place { base: Base::FrameEnd, offset: -self.architecture.call_bytes() }
    }

    /// How many bytes the frame has, if that is known.
    pub(super) fn frame_size(&self) -> Option<i32> {
        let top = self.get(self.sp()).place().filter(|top| top.base == Base::FrameEnd)?;
        top.offset.checked_neg()
    }

    fn load(&self, place: Option<Place>) -> Value {
        let slot = self.slots.iter().find(|&&(slot, _)| Some(slot) == place);
        slot.map_or(Value::Unknown, |&(_, value)| value)
    }

    /// Whether a return from here would go to the caller. It may have taken the arguments off.
    pub(super) fn returns_to_caller(&self) -> bool {
        let found = match self.architecture {
            Architecture::X86_64 => self.load(self.get(self.sp()).place()),
            Architecture::Aarch64 => self.get(self.return_address()),
        };
        let is_on_top = self.architecture == Architecture::X86_64 || self.frame_size() == Some(0);
        !self.is_outermost && is_on_top && found == Value::Callers(self.return_address())
    }

    /// Whether all is as it was at the function's start.
    pub(super) fn is_balanced(&self) -> bool {
        self.get(self.sp()) == Value::Stack(self.entry_top()) && self.returns_to_caller()
    }

    /// Whether a call from here is as the ABI wants it. Code in the middle of a function, taken for
    /// the start of one, fails this: its stack is off by one word, or its link register unsaved. So
    /// does the start of a function that is taken for more of the one before.
    pub(super) fn is_fit_to_call(&self) -> bool {
        match self.architecture {
            Architecture::X86_64 => match self.frame_size() {
                Some(size) => size % 16 == 0,
                None => self.frame_end().is_some(),
            },
            Architecture::Aarch64 => {
                let fp = self.get(self.architecture.frame_pointer().0 as Register);
                let has_second_record = self.load(fp.place()).place().is_some();
                let is_saved =
                    |&(_, value): &(_, _)| value == Value::Callers(self.return_address());
                !has_second_record && self.slots.iter().any(is_saved)
            }
        }
    }

    /// Applies an effect of the instruction with this number. Returns whether the rule may differ.
    pub(super) fn apply(&mut self, effect: Effect, instruction: u32) -> bool {
        let (to, value) = match effect {
            Effect::Copy { to, from, plus } => (to, self.get(from).plus(plus)),
            Effect::Constant { to, value } => (to, Value::Constant(value)),
            Effect::Clobber(to) => (to, Value::Unknown),
            Effect::Load { to, base, offset } => {
                (to, self.load(self.get(base).plus(offset).place()))
            }
            Effect::Sum { to, from, amount, factor } => match self.get(amount) {
                Value::Constant(amount) => {
                    let amount = amount.checked_mul(factor);
                    (to, amount.map_or(Value::Unknown, |amount| self.get(from).plus(amount)))
                }
                _ => (to, Value::Unknown),
            },
            Effect::Store { from, base, offset } => {
                return self.store(self.get(base).plus(offset), 8, self.get(from));
            }
            Effect::Overwrite { base, offset, size } => {
                return self.store(self.get(base).plus(offset), size, Value::Unknown);
            }
        };
        if to == self.sp() && value.place().is_none() {
            self.rebase(Base::Instruction(instruction));
            return true;
        }
        let old = std::mem::replace(&mut self.registers[usize::from(to)], value);
        if to == self.sp() {
            // What is popped is gone: a signal may overwrite it, and another path never wrote it.
            let (old, new) = (old.place(), value.place());
            self.slots.retain(|&(slot, _)| is_below(slot, old) || !is_below(slot, new));
        }
        old.matters() || value.matters()
    }

    fn store(&mut self, address: Value, size: u16, value: Value) -> bool {
        let Some(place) = address.place() else { return false };
        let before = self.slots.len();
        self.slots.retain(|(slot, _)| {
            let distance = i64::from(slot.offset) - i64::from(place.offset);
            slot.base != place.base || distance <= -8 || distance >= size.into()
        });
        let has_lost_any = self.slots.len() < before;
        if value.matters() && self.slots.len() < MOST_SLOTS {
            self.slots.push((place, value));
        }
        has_lost_any || value.matters()
    }

    /// Counts from the stack pointer as it is now. In a loop, `base` meant another address before.
    fn rebase(&mut self, base: Base) {
        let is_stale = |value: Value| value.place().is_some_and(|place| place.base == base);
        self.slots.retain(|&(slot, value)| slot.base != base && !is_stale(value));
        for value in self.registers.iter_mut().filter(|value| is_stale(**value)) {
            *value = Value::Unknown;
        }
        self.registers[usize::from(self.sp())] = Value::Stack(Place { base, offset: 0 });
    }

    pub(super) fn make_system_call(&mut self) {
        let results: &[usize] = match self.architecture {
            Architecture::X86_64 => &[0, 2, 11],
            Architecture::Aarch64 => &[0],
        };
        results.iter().for_each(|&register| self.registers[register] = Value::Unknown);
        self.has_made_system_call = true;
    }

    pub(super) fn call(&mut self) {
        // Only the child of `clone` calls from above where its function began: it has a new stack.
        let is_above_entry = |size| size < self.architecture.call_bytes();
        self.is_outermost |=
            self.has_made_system_call && self.frame_size().is_some_and(is_above_entry);
        // Assembly that has aligned its stack may keep the old pointer in any register, since it
        // knows which ones its own subroutines use.
        let keeps_pointers = self.frame_size().is_none();
        let (sp, preserved) = (self.architecture.stack_pointer(), self.architecture.preserved());
        for (number, value) in (0..).zip(self.registers.iter_mut()) {
            let register = gimli::Register(number);
            let is_kept = keeps_pointers && value.place().is_some();
            if register != sp && !is_kept && !preserved.contains(&register) {
                *value = Value::Unknown;
            }
        }
        let top = self.get(self.sp()).place();
        self.slots.retain(|&(slot, _)| !is_below(slot, top));
    }

    /// Keeps only what `other` knows too, where both enter `block`. Returns whether that is less.
    pub(super) fn merge(&mut self, other: &Self, block: u32) -> bool {
        let mut other = Cow::Borrowed(other);
        let top = self.get(self.sp());
        let mut has_changed = other.has_made_system_call && !self.has_made_system_call;
        self.has_made_system_call |= other.has_made_system_call;
        if top != other.get(self.sp()) {
            self.rebase(Base::Block(block));
            other.to_mut().rebase(Base::Block(block));
            has_changed |= top != self.get(self.sp());
        }
        for (own, &others) in self.registers.iter_mut().zip(other.registers.iter()) {
            if *own != others && *own != Value::Unknown {
                (*own, has_changed) = (Value::Unknown, true);
            }
        }
        let before = self.slots.len();
        self.slots.retain(|slot| other.slots.contains(slot));
        has_changed || self.slots.len() < before
    }

    /// The rule for this instruction, if the frame's end and the return address can be found.
    pub(super) fn rule(&self) -> Option<FrameRule> {
        if self.is_outermost {
            return Some(FrameRule::outermost(self.architecture));
        }
        let mut rule = FrameRule::at_entry(self.architecture);
        rule.end = self.frame_end()?;
        rule.return_address =
            Some(self.saved(self.return_address())).filter(|&at| at != Saved::Lost)?;
        for (saved, register) in rule.preserved.iter_mut().zip(self.architecture.preserved()) {
            *saved = self.saved(register.0 as Register);
        }
        Some(rule)
    }

    /// The surest way to the frame's end.
    pub(super) fn frame_end(&self) -> Option<FrameEnd> {
        let end = Place { base: Base::FrameEnd, offset: 0 };
        let fp = self.architecture.frame_pointer().0 as Register;
        // A frame record holds even where a callee pops its own arguments.
        let record = (self.load(self.get(fp).place()) == Value::Callers(fp)).then_some(fp);
        let preserved = self.architecture.preserved().iter().map(|register| register.0 as Register);
        let in_slot = || {
            self.live_slots().find_map(|(slot, value)| {
                let stored = value.place().filter(|stored| stored.base == Base::FrameEnd)?;
                let offset = stored.offset.checked_neg()?;
                Some(FrameEnd::Stored { slot: self.way_to(slot, [self.sp(), fp])?, offset })
            })
        };
        let surest = self.way_to(end, record.into_iter().chain([self.sp()]).chain(preserved));
        surest
            .map(FrameEnd::At)
            .or_else(in_slot)
            .or_else(|| self.way_to(end, 0..32).map(FrameEnd::At))
    }

    /// `place`, from the first of these registers that leads there.
    fn way_to(&self, place: Place, from: impl IntoIterator<Item = Register>) -> Option<Relative> {
        from.into_iter().find_map(|register| {
            let start = self.get(register).place().filter(|start| start.base == place.base)?;
            let offset = place.offset.checked_sub(start.offset)?;
            Some(Relative { register: gimli::Register(register.into()), offset })
        })
    }

    /// What is below the stack pointer is not in a sample's copy.
    fn live_slots(&self) -> impl Iterator<Item = (Place, Value)> {
        let top = self.get(self.sp()).place();
        self.slots.iter().copied().filter(move |&(slot, _)| !is_below(slot, top))
    }

    fn saved(&self, register: Register) -> Saved {
        let wanted = Value::Callers(register);
        let in_slot = self.live_slots().filter(|&(_, value)| value == wanted).find_map(
            |(slot, _)| match slot.base {
                Base::FrameEnd => Some(Saved::InFrame(slot.offset)),
                _ => self.way_to(slot, (0..32).rev()).map(Saved::InWord),
            },
        );
        in_slot.unwrap_or_else(|| match self.registers.iter().position(|&value| value == wanted) {
            _ if self.get(register) == wanted => Saved::Unchanged,
            Some(other) => Saved::InRegister(gimli::Register(other as u16)),
            None => Saved::Lost,
        })
    }
}

fn is_below(slot: Place, top: Option<Place>) -> bool {
    top.is_some_and(|top| top.base == slot.base && slot.offset < top.offset)
}
