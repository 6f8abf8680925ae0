//! What the x86 instructions around an address say of the stack. Compiled methods have no unwind
//! rules, and a guess at where the return address is can skip a caller.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

/// A frame is built, or taken down, within so many bytes.
pub(super) const LOOK_AHEAD: u64 = 64;
/// Code that borrows stack gives it back within so many bytes, before or after.
pub(super) const LOOK_AROUND: u64 = 768;
const MOST_INSTRUCTIONS: usize = 400;
/// `mov r10, ADDRESS` and `call r10`, the longest form of a call.
pub(super) const LONGEST_CALL: usize = 13;

/// How much of its frame a function has at the moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Built {
    /// The return address is on top.
    Nothing,
    /// The caller's frame pointer is on top of that.
    Link,
    /// All its room, in which the caller's frame pointer is not saved yet.
    Room,
    Whole,
}

fn is_register(instruction: &Instruction, operand: u32, register: Register) -> bool {
    instruction.op_kind(operand) == OpKind::Register && instruction.op_register(operand) == register
}

/// Judges by the next instruction that concerns the frame. `code` begins with the interrupted one.
pub(super) fn built(code: &[u8], frame_bytes: u64) -> Built {
    for next in Decoder::new(64, code, DecoderOptions::NONE) {
        let first_is = |register| is_register(&next, 0, register);
        match next.mnemonic() {
            Mnemonic::Ret => return Built::Nothing,
            Mnemonic::Push if first_is(Register::RBP) => return Built::Nothing,
            Mnemonic::Pop if first_is(Register::RBP) => return Built::Link,
            Mnemonic::Mov if first_is(Register::RBP) && is_register(&next, 1, Register::RSP) => {
                return Built::Link;
            }
            Mnemonic::Mov
                if next.op0_kind() == OpKind::Memory
                    && next.memory_base() == Register::RSP
                    && next.memory_displacement64().wrapping_add(16) == frame_bytes
                    && is_register(&next, 1, Register::RBP) =>
            {
                return Built::Room;
            }
            Mnemonic::Sub if first_is(Register::RSP) => {
                return match next.try_immediate(1).map(|room| frame_bytes.wrapping_sub(room)) {
                    Ok(8) => Built::Nothing,
                    Ok(16) => Built::Link,
                    _ => Built::Whole,
                };
            }
            Mnemonic::Cmp | Mnemonic::Test => {}
            Mnemonic::Leave | Mnemonic::Push | Mnemonic::Pop => break,
            _ if first_is(Register::RSP) => break,
            _ if !matches!(
                next.flow_control(),
                FlowControl::Next | FlowControl::ConditionalBranch
            ) =>
            {
                break;
            }
            _ => {}
        }
    }
    Built::Whole
}

/// How far the stack pointer is below that of its frame, as in intrinsics and in the slow paths of
/// barriers, which borrow some of the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Borrowed {
    Bytes(u64),
    /// The frame's is saved so far above it.
    SavedAt(u64),
}

/// Follows all ways on from `start` in `code`, to see how much they give back before the epilogue.
pub(super) fn borrowed(code: &[u8], start: usize) -> Borrowed {
    let (mut ways, mut seen, mut most) = (vec![(start, 0_i64)], vec![false; code.len()], 0);
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let mut decode = |at: usize| {
        decoder.set_position(at).ok()?;
        decoder.set_ip(at as u64);
        Some(decoder.decode()).filter(|next| !next.is_invalid())
    };
    for _ in 0..MOST_INSTRUCTIONS {
        let Some((at, given_back)) = ways.pop() else { break };
        let is_new = seen.get_mut(at).is_some_and(|seen| !std::mem::replace(seen, true));
        let Some(next) = decode(at).filter(|_| is_new) else { continue };
        let first_is = |register| is_register(&next, 0, register);
        let amount = || next.try_immediate(1).ok().map(|bytes| i64::from(bytes as i32));
        let change = match next.mnemonic() {
            Mnemonic::Pop if first_is(Register::RSP) && given_back >= 0 => {
                return Borrowed::SavedAt(given_back as u64);
            }
            // What led here was the epilogue.
            Mnemonic::Pop if first_is(Register::RBP) => continue,
            Mnemonic::Pop | Mnemonic::Push if first_is(Register::RSP) => None,
            Mnemonic::Pop | Mnemonic::Popfq => Some(8),
            Mnemonic::Push | Mnemonic::Pushfq => Some(-8),
            Mnemonic::Add if first_is(Register::RSP) => amount(),
            Mnemonic::Sub if first_is(Register::RSP) => amount().map(|bytes| -bytes),
            Mnemonic::Cmp | Mnemonic::Test => Some(0),
            Mnemonic::Leave => None,
            _ => (!first_is(Register::RSP)).then_some(0),
        };
        most = most.max(given_back);
        let Some(given_back) = change.map(|change| given_back + change) else { continue };
        let (after, target) = (next.next_ip() as usize, next.near_branch_target() as usize);
        match next.flow_control() {
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => {
                ways.push((after, given_back));
            }
            FlowControl::ConditionalBranch => {
                ways.extend([(target, given_back), (after, given_back)])
            }
            FlowControl::UnconditionalBranch => ways.push((target, given_back)),
            _ => {}
        }
    }
    Borrowed::Bytes(most as u64)
}

/// Where the call that returns to `address` went. `before` is the code up to there.
pub(super) fn call_target(before: &[u8; LONGEST_CALL], address: u64) -> Option<u64> {
    match *before {
        [0x49, 0xba, ref target @ .., 0x41, 0xff, 0xd2] => Some(u64::from_le_bytes(*target)),
        [.., 0xe8, a, b, c, d] => {
            Some(address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is built at each of these instructions, for a frame of 48 bytes.
    fn states(instructions: &[&[u8]]) -> Vec<Built> {
        (0..instructions.len()).map(|at| built(&instructions[at..].concat(), 48)).collect()
    }

    const BANG: &[u8] = &[0x89, 0x84, 0x24, 0x00, 0xc0, 0xfe, 0xff];
    const CALL: &[u8] = &[0xe8, 0, 0, 0, 0];

    #[test]
    fn both_prologues_are_followed() {
        let (push, sub_32) = (&[0x55][..], &[0x48, 0x83, 0xec, 0x20][..]);
        assert_eq!(
            states(&[BANG, push, sub_32, CALL]),
            [Built::Nothing, Built::Nothing, Built::Link, Built::Whole]
        );
        let (sub_40, save) = (&[0x48, 0x83, 0xec, 0x28][..], &[0x48, 0x89, 0x6c, 0x24, 0x20][..]);
        assert_eq!(states(&[sub_40, save, CALL]), [Built::Nothing, Built::Room, Built::Whole]);
    }

    #[test]
    fn borrowed_stack_is_told_from_the_frame() {
        let (sub_16, add_16) = (&[0x48, 0x83, 0xec, 0x10][..], &[0x48, 0x83, 0xc4, 0x10][..]);
        let (push, pop, pop_link) = (&[0x50][..], &[0x58][..], &[0x5d][..]);
        let at_each = |instructions: &[&[u8]]| {
            let start = |count| instructions[..count].concat().len();
            Vec::from_iter(
                (0..instructions.len()).map(|at| borrowed(&instructions.concat(), start(at))),
            )
        };
        assert_eq!(
            at_each(&[sub_16, push, CALL, pop, add_16, CALL, add_16, pop_link])[..7],
            [0, 16, 24, 24, 16, 0, 0].map(Borrowed::Bytes)
        );
        assert_eq!(at_each(&[CALL, pop, &[0x5c]])[0], Borrowed::SavedAt(8));
    }

    #[test]
    fn an_epilogue_is_followed_through_its_poll() {
        let (add, pop) = (&[0x48, 0x83, 0xc4, 0x20][..], &[0x5d][..]);
        let (compare, jump) = (&[0x49, 0x3b, 0x67, 0x28][..], &[0x77, 0x01][..]);
        assert_eq!(
            states(&[add, pop, compare, jump, &[0xc3]]),
            [Built::Whole, Built::Link, Built::Nothing, Built::Nothing, Built::Nothing]
        );
    }
}
