//! The effects of aarch64's instructions, by the encoding classes of the Arm Architecture Reference
//! Manual. What is not followed counts as writing the register in its destination's place.

use super::instruction::{Effect, Flow, Register};

/// As a base, or in additions, this number is the stack pointer. Elsewhere it is zero.
const SP: Register = 31;
const LR: Register = 30;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn bits(self, lowest: u32, count: u32) -> u32 {
        self.0 >> lowest & ((1 << count) - 1)
    }

    fn bit(self, position: u32) -> bool {
        self.bits(position, 1) == 1
    }

    fn signed(self, lowest: u32, count: u32) -> i32 {
        (self.0 << (32 - lowest - count)).cast_signed() >> (32 - count)
    }

    fn register(self, lowest: u32) -> Register {
        self.bits(lowest, 5) as Register
    }

    /// That of `adr` in bytes, or of `adrp` in pages.
    fn distance(self) -> i64 {
        (self.signed(5, 19) << 2 | self.bits(29, 2).cast_signed()).into()
    }

    /// Writing the zero register does nothing.
    fn clobber(self, lowest: u32) -> Option<Effect> {
        Some(self.register(lowest)).filter(|&register| register != SP).map(Effect::Clobber)
    }
}

pub(super) fn decode(word: u32, address: u64, effects: &mut Vec<Effect>) -> Flow {
    let word = Word(word);
    match word.bits(25, 4) {
        0b0000 if !word.bit(31) => return Flow::Stop,
        0b1010 | 0b1011 => return branch_or_system(word, address, effects),
        0b1000 | 0b1001 => effects.extend(with_immediate(word)),
        0b0101 | 0b1101 => effects.extend(with_registers(word)),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => load_or_store(word, effects),
        0b0111 | 0b1111 => effects.extend(word.clobber(0).filter(|_| leaves_vectors(word))),
        // Scalable vectors: `addvl` and `addpl` may write the stack pointer; `rdvl`, and the counts
        // of elements and of predicates, write other registers.
        _ if word.is(0xffa0_f800, 0x0420_5000) => effects.push(Effect::Clobber(word.register(0))),
        _ if word.is(0xffff_f800, 0x04bf_5000)
            || word.is(0xff20_e000, 0x0420_e000)
            || word.is(0xff30_c000, 0x2520_8000) =>
        {
            effects.extend(word.clobber(0));
        }
        _ => {}
    }
    if word.is(0x9f00_0000, 0x1000_0000) {
        return Flow::TakesAddress(address.wrapping_add_signed(word.distance()));
    }
    Flow::Next
}

/// The address that `adrp` and `add` compute, if `code` begins with that pair and lies at `address`.
pub(super) fn paged_address(code: &[u8], address: u64) -> Option<u64> {
    let (words, _) = code.as_chunks::<4>();
    let [adrp, add] = words.first_chunk()?.map(|word| Word(u32::from_le_bytes(word)));
    let is_pair = adrp.is(0x9f00_0000, 0x9000_0000)
        && add.is(0xffc0_0000, 0x9100_0000)
        && add.register(5) == adrp.register(0);
    let page = (address & !0xfff).wrapping_add_signed(adrp.distance() << 12);
    is_pair.then(|| page + u64::from(add.bits(10, 12)))
}

fn branch_or_system(word: Word, address: u64, effects: &mut Vec<Effect>) -> Flow {
    let target =
        |lowest, count| address.wrapping_add_signed(i64::from(word.signed(lowest, count)) * 4);
    match word.0 {
        0xd503_201f => Flow::Padding,
        // `retaa` and `retab`.
        0xd65f_0bff | 0xd65f_0fff => Flow::Return,
        _ if word.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(0, 26)),
        _ if word.is(0xfc00_0000, 0x9400_0000) => Flow::Call(Some(target(0, 26))),
        _ if word.is(0xfe00_0000, 0x5400_0000) || word.is(0x7e00_0000, 0x3400_0000) => {
            Flow::Branch(target(5, 19))
        }
        _ if word.is(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(5, 14)),
        _ if word.is(0xffe0_001f, 0xd400_0001) => Flow::SystemCall,
        _ if word.is(0xfeff_0000, 0xd61f_0000) => Flow::IndirectJump,
        _ if word.is(0xfeff_0000, 0xd63f_0000) => Flow::Call(None),
        _ if word.is(0xffff_fc1f, 0xd65f_0000) => {
            effects.push(Effect::Copy { to: LR, from: word.register(5), plus: 0 });
            Flow::Return
        }
        // Hints, barriers and system registers. Signing leaves a return address usable.
        _ if word.is(0xffc0_0000, 0xd500_0000) => {
            effects.extend(word.clobber(0).filter(|_| word.bit(21)));
            Flow::Next
        }
        _ => Flow::Stop,
    }
}

fn with_immediate(word: Word) -> Option<Effect> {
    let (to, from) = (word.register(0), word.register(5));
    if word.is(0xbf80_0000, 0x9100_0000) {
        let amount = word.bits(10, 12).cast_signed() << if word.bit(22) { 12 } else { 0 };
        Some(Effect::Copy { to, from, plus: if word.bit(30) { -amount } else { amount } })
    } else if word.is(0x7fe0_0000, 0x5280_0000) && to != SP {
        Some(Effect::Constant { to, value: word.bits(5, 16).cast_signed() })
    } else if word.is(0x1f80_0000, 0x1200_0000) && word.bits(29, 2) != 3 {
        // `and sp, x9, #-32` aligns the stack.
        Some(Effect::Clobber(to))
    } else {
        word.clobber(0)
    }
}

fn with_registers(word: Word) -> Option<Effect> {
    let (to, from, second) = (word.register(0), word.register(5), word.register(16));
    let factor = if word.bit(30) { -1 } else { 1 };
    if word.is(0xffe0_ffe0, 0xaa00_03e0) && to != SP && second != SP {
        Some(Effect::Copy { to, from: second, plus: 0 })
    } else if word.is(0xbfe0_0000, 0x8b20_0000) {
        let is_whole = word.bits(13, 2) == 3 && second != SP;
        let sum = Effect::Sum { to, from, amount: second, factor: factor << word.bits(10, 3) };
        Some(if is_whole { sum } else { Effect::Clobber(to) })
    } else if word.is(0x1fe0_0000, 0x1a40_0000) {
        // A conditional comparison has flags where others have their destination.
        None
    } else {
        word.clobber(0)
    }
}

/// Whether a vector or floating-point instruction writes a general register.
fn leaves_vectors(word: Word) -> bool {
    let is_conversion = word.is(0x5f20_fc00, 0x1e20_0000) || word.is(0x5f20_0000, 0x1e00_0000);
    let is_element_move = word.is(0xbfe0_ec00, 0x0e00_2c00);
    is_element_move || is_conversion && !matches!(word.bits(16, 3), 0b010 | 0b011 | 0b111)
}

/// One register's transfer from or to memory.
struct Transfer {
    base: Register,
    size: i32,
    is_load: bool,
    is_vector: bool,
}

impl Transfer {
    fn effect(&self, register: Register, offset: i32) -> Option<Effect> {
        let Self { base, size, is_load, is_vector } = *self;
        let is_general = !is_vector && register != SP;
        match (is_load, is_general && size == 8) {
            (true, true) => Some(Effect::Load { to: register, base, offset }),
            (true, false) => is_general.then_some(Effect::Clobber(register)),
            (false, true) => Some(Effect::Store { from: register, base, offset }),
            (false, false) => Some(Effect::Overwrite { base, offset, size: size as u16 }),
        }
    }
}

fn load_or_store(word: Word, effects: &mut Vec<Effect>) {
    const POST_INDEXED: u32 = 1;
    const PRE_INDEXED: u32 = 3;
    let (first, base, is_vector) = (word.register(0), word.register(5), word.bit(26));
    let (mode, offset);
    if word.is(0x3800_0000, 0x2800_0000) {
        let scale = if is_vector { word.bits(30, 2) } else { word.bits(31, 1) };
        let pair = Transfer { base, size: 4 << scale, is_load: word.bit(22), is_vector };
        (mode, offset) = (word.bits(23, 2), word.signed(15, 7) * pair.size);
        let at = if mode == POST_INDEXED { 0 } else { offset };
        let mut both = [pair.effect(first, at), pair.effect(word.register(10), at + pair.size)];
        if first == base {
            both.reverse();
        }
        effects.extend(both.into_iter().flatten());
    } else if word.is(0x3b00_0000, 0x3900_0000) || word.is(0x3b20_0000, 0x3800_0000) {
        let scale = word.bits(30, 2) + if is_vector && word.bit(23) { 4 } else { 0 };
        let is_load = word.bit(22) || !is_vector && word.bit(23);
        let is_prefetch = !is_vector && scale == 3 && word.bit(23);
        (mode, offset) = match word.bit(24) {
            true => (0, word.bits(10, 12).cast_signed() << scale),
            false => (word.bits(10, 2), word.signed(12, 9)),
        };
        let single = Transfer { base, size: 1 << scale, is_load, is_vector };
        let at = if mode == POST_INDEXED { 0 } else { offset };
        effects.extend(single.effect(first, at).filter(|_| !is_prefetch));
    } else if word.is(0xbfff_0000 & !(1 << 22), 0x0c9f_0000) {
        // Whole vector registers, with the base moved on by their size.
        let count = match word.bits(12, 4) {
            0b0111 => 1,
            0b1000 | 0b1010 => 2,
            0b0100 | 0b0110 => 3,
            _ => 4,
        };
        (mode, offset) = (POST_INDEXED, count * (8 << word.bits(30, 1)));
    } else {
        return effects.extend(other_access(word).into_iter().flatten());
    }
    if matches!(mode, POST_INDEXED | PRE_INDEXED) {
        effects.push(Effect::Copy { to: base, from: base, plus: offset });
    }
}

/// Indexed, atomic and exclusive accesses, literals, and the elements of vectors.
fn other_access(word: Word) -> [Option<Effect>; 2] {
    let is_indexed = word.is(0x3b20_0c00, 0x3820_0800);
    if word.bit(26) {
        [word.is(0xbe80_0000, 0x0c80_0000).then_some(Effect::Clobber(word.register(5))), None]
    } else if is_indexed && (word.bits(22, 2) == 0 || word.bits(30, 2) == 3 && word.bit(23)) {
        [None, None]
    } else if word.is(0x3f00_0000, 0x0800_0000) {
        [word.clobber(0).filter(|_| word.bit(22)), word.clobber(16)]
    } else {
        [word.clobber(0), None]
    }
}
