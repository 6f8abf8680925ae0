//! The calls of a shared table, a branch at a time.
//!
//! A new stack mostly leaves the known ones a few calls before its end, and a call site is mostly
//! followed by one that has followed it before. So a branch is the call that it hangs from, its
//! length, and for each call the place of its frame among those that have followed its caller's.

use std::mem;

use rustc_hash::FxHashMap;

use super::MOST_CALLS;
use crate::call_tree::{Call, CallId};
use crate::column;
use crate::model::{Frame, ImageId};
use crate::varint::{Cursor, LONGEST, put, put_difference};

/// How a call's frame is written. A code from `FOLLOWER` on is a place among the followers.
const NEW_FRAME: u64 = 0;
const KNOWN_FRAME: u64 = 1;
const FOLLOWER: u64 = 2;
/// So that a code takes one byte, and a search is short.
const MOST_FOLLOWERS: usize = 126;

/// Frames are numbered from 1. Frame 0 stands before the outermost call of every stack.
struct Followers {
    /// For each frame, where its list begins and its length.
    lists: Vec<(u32, u32)>,
    /// A list has room up to the next power of two, and then moves to the end. Most are short, so
    /// this spares an allocation for nearly every frame.
    all: Vec<u32>,
}

impl Default for Followers {
    fn default() -> Self {
        Self { lists: vec![(0, 0)], all: Vec::new() }
    }
}

impl Followers {
    fn new_frame(&mut self) -> u32 {
        self.lists.push((0, 0));
        self.lists.len() as u32 - 1
    }

    fn of(&self, frame: u32) -> &[u32] {
        let (start, length) = self.lists[frame as usize];
        &self.all[start as usize..][..length as usize]
    }

    fn note(&mut self, frame: u32, follower: u32) {
        let (start, length) = &mut self.lists[frame as usize];
        let known = *start as usize..(*start + *length) as usize;
        if known.len() == MOST_FOLLOWERS {
            return;
        }
        if known.is_empty() || known.len().is_power_of_two() {
            *start = self.all.len() as u32;
            self.all.extend_from_within(known.clone());
            self.all.resize(self.all.len() + known.len().max(1), 0);
        }
        self.all[(*start + *length) as usize] = follower;
        *length += 1;
    }
}

/// A call of a slice, as the table has it. The default stands before every stack.
#[derive(Clone, Copy, Default)]
pub(super) struct Numbered {
    /// From 1.
    call: u32,
    frame: u32,
}

#[derive(Default)]
struct Columns {
    roots: Vec<u8>,
    lengths: Vec<u8>,
    codes: Vec<u8>,
    known_frames: Vec<u8>,
    images: Vec<u8>,
    offsets: Vec<u8>,
}

#[derive(Default)]
pub(super) struct CallEncoder {
    /// By the numbers of the caller and the frame.
    calls: FxHashMap<(u32, u32), u32>,
    frames: FxHashMap<Frame, u32>,
    followers: Followers,
    pending: Columns,
    path: Vec<usize>,
}

impl CallEncoder {
    pub(super) fn len(&self) -> usize {
        self.calls.len()
    }

    /// The table's ID of the stack that ends in `innermost` among a slice's `calls`. `numbered`
    /// remembers what has become of each of those.
    pub(super) fn add(
        &mut self,
        innermost: CallId,
        calls: &[Call],
        numbered: &mut [Option<Numbered>],
    ) -> CallId {
        let (mut path, mut next) = (mem::take(&mut self.path), Some(innermost));
        while let Some(index) = next.map(CallId::index).filter(|&index| numbered[index].is_none()) {
            path.push(index);
            next = calls[index].caller;
        }
        let mut caller = next.and_then(|call| numbered[call.index()]).unwrap_or_default();
        let mut is_in_branch = false;
        while let Some(index) = path.pop() {
            let Call { frame, caller: outer } = calls[index];
            let known_frame = self.frames.get(&frame).copied();
            let known = known_frame.filter(|_| !is_in_branch).and_then(|frame| {
                self.calls.get(&(caller.call, frame)).map(|&call| Numbered { call, frame })
            });
            caller = known.unwrap_or_else(|| {
                if !mem::replace(&mut is_in_branch, true) {
                    self.begin_branch(caller, path.len() + 1);
                }
                let near = outer.map_or_else(Frame::default, |call| calls[call.index()].frame);
                self.add_call(caller, frame, known_frame, near)
            });
            numbered[index] = Some(caller);
        }
        self.path = path;
        CallId::at(caller.call as usize - 1)
    }

    fn begin_branch(&mut self, root: Numbered, length: usize) {
        let distance = if root.call == 0 { 0 } else { self.len() as u32 + 1 - root.call };
        put(&mut self.pending.roots, distance.into());
        put(&mut self.pending.lengths, length as u64);
    }

    /// `near` is the caller's frame, which a new one is written relative to.
    fn add_call(
        &mut self,
        caller: Numbered,
        frame: Frame,
        known: Option<u32>,
        near: Frame,
    ) -> Numbered {
        let (columns, followers) = (&mut self.pending, &mut self.followers);
        let place = followers.of(caller.frame).iter().position(|&other| Some(other) == known);
        let number = match (known, place) {
            (Some(number), Some(place)) => {
                put(&mut columns.codes, FOLLOWER + place as u64);
                number
            }
            (Some(number), None) => {
                put(&mut columns.codes, KNOWN_FRAME);
                put(&mut columns.known_frames, number.into());
                number
            }
            (None, _) => {
                put(&mut columns.codes, NEW_FRAME);
                put_difference(&mut columns.images, near.image.0.into(), frame.image.0.into());
                put_difference(&mut columns.offsets, base(near, frame.image), frame.offset);
                *self.frames.entry(frame).or_insert(followers.new_frame())
            }
        };
        if place.is_none() {
            followers.note(caller.frame, number);
        }
        let call = self.len() as u32 + 1;
        self.calls.insert((caller.call, number), call);
        Numbered { call, frame: number }
    }

    /// The calls that were added since the last chunk, if there are any.
    pub(super) fn take_chunk(&mut self) -> Option<Vec<u8>> {
        let Columns { roots, lengths, codes, known_frames, images, offsets } =
            mem::take(&mut self.pending);
        (!roots.is_empty()).then(|| {
            let mut chunk = Vec::new();
            for column in [roots, lengths, codes, known_frames, images, offsets] {
                column::pack(&mut chunk, &column);
            }
            chunk
        })
    }
}

/// What the offset of a new frame in `image` counts from.
fn base(near: Frame, image: ImageId) -> u64 {
    if near.image == image { near.offset } else { 0 }
}

pub(super) struct CallDecoder {
    calls: Vec<Call>,
    /// The number of each call's frame.
    frame_of: Vec<u32>,
    frames: Vec<Frame>,
    followers: Followers,
}

impl Default for CallDecoder {
    fn default() -> Self {
        let (frames, followers) = (vec![Frame::default()], Followers::default());
        Self { calls: Vec::new(), frame_of: Vec::new(), frames, followers }
    }
}

impl CallDecoder {
    /// Adds the calls of the next chunk.
    pub(super) fn decode(&mut self, chunk: &[u8]) -> Option<()> {
        let columns: [_; 6] = column::unpack(&mut Cursor(chunk), LONGEST * MOST_CALLS)?;
        let [mut roots, mut lengths, mut codes, mut known_frames, mut images, mut offsets] =
            columns.each_ref().map(|column| Cursor(column));
        while !roots.0.is_empty() {
            let mut caller = match roots.u32()? as usize {
                0 => None,
                distance => Some(CallId::at(self.calls.len().checked_sub(distance)?)),
            };
            let mut outer = caller.map_or(0, |call| self.frame_of[call.index()]);
            let room = (MOST_CALLS - self.calls.len()) as u64;
            for _ in 0..lengths.u64().filter(|length| (1..=room).contains(length))? {
                let code = codes.u64()?;
                let number = match code {
                    NEW_FRAME => self.new_frame(outer, &mut images, &mut offsets)?,
                    KNOWN_FRAME => known_frames.u32().filter(|&number| number != 0)?,
                    _ => *self.followers.of(outer).get((code - FOLLOWER) as usize)?,
                };
                self.calls.push(Call { frame: *self.frames.get(number as usize)?, caller });
                self.frame_of.push(number);
                if code < FOLLOWER {
                    self.followers.note(outer, number);
                }
                (caller, outer) = (Some(CallId::at(self.calls.len() - 1)), number);
            }
        }
        Some(())
    }

    fn new_frame(
        &mut self,
        outer: u32,
        images: &mut Cursor<'_>,
        offsets: &mut Cursor<'_>,
    ) -> Option<u32> {
        let near = self.frames[outer as usize];
        let image = ImageId(images.difference(near.image.0.into())?.try_into().ok()?);
        self.frames.push(Frame { image, offset: offsets.difference(base(near, image))? });
        Some(self.followers.new_frame())
    }

    pub(super) fn frames(&self) -> impl Iterator<Item = Frame> {
        self.frames.iter().copied().skip(1)
    }

    pub(super) fn into_calls(self) -> Vec<Call> {
        self.calls
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::call_tree::CallTree;

    fn frames_from(innermost: CallId, calls: &[Call]) -> Vec<Frame> {
        let path = std::iter::successors(Some(innermost), |call| calls[call.index()].caller);
        path.map(|call| calls[call.index()].frame).collect()
    }

    fn any_slices() -> impl Strategy<Value = Vec<Vec<Vec<Frame>>>> {
        let offset = prop_oneof![4 => 0..3u64, 4 => 0..400u64, 1 => any::<u64>()];
        let frame =
            (0..2u32, offset).prop_map(|(image, offset)| Frame { image: ImageId(image), offset });
        let stack = prop::collection::vec(frame, 1..6);
        prop::collection::vec(prop::collection::vec(stack, 1..200), 1..4)
    }

    proptest! {
        #![proptest_config(harness::seeded(60))]

        #[test]
        fn stacks_read_back_and_none_is_stored_twice(
            slices in any_slices(),
            change in any::<(prop::sample::Index, u8)>(),
        ) {
            let (mut encoder, mut decoder) = (CallEncoder::default(), CallDecoder::default());
            let (mut all, mut expected) = (CallTree::default(), Vec::new());
            for stacks in slices {
                let mut tree = CallTree::default();
                let innermost = Vec::from_iter(stacks.iter().filter_map(|stack| {
                    stack.iter().fold(None, |caller, &frame| Some(tree.call(caller, frame)))
                }));
                all.graft(tree.calls(), |frame| frame);
                let mut numbered = vec![None; tree.calls().len()];
                for call in innermost {
                    let id = encoder.add(call, tree.calls(), &mut numbered);
                    expected.push((id, frames_from(call, tree.calls())));
                }
                let Some(mut chunk) = encoder.take_chunk() else { continue };
                prop_assert!(decoder.decode(&chunk).is_some());

                *change.0.get_mut(&mut chunk) = change.1;
                let mut misled = CallDecoder::default();
                misled.decode(&chunk);
                for (index, call) in misled.calls.iter().enumerate() {
                    prop_assert!(call.caller.is_none_or(|caller| caller.index() < index));
                }
            }
            prop_assert_eq!(decoder.calls.len(), all.calls().len());
            for (id, frames) in expected {
                prop_assert_eq!(frames_from(id, &decoder.calls), frames);
            }
        }
    }
}
