//! A block: the samples of one slice whose leaf lies in one image, with the calls that they need.

use crate::call_tree::{Call, CallId};
use crate::model::{ContextId, EventId, Frame, ImageId, Sample, Stack};
use crate::varint::{Cursor, put, put_all};

/// The samples of one image in one slice.
#[derive(Debug, Default)]
pub struct Block {
    /// The image of every sample's leaf.
    pub image: ImageId,
    /// What the samples' [`CallId`]s index. A call comes after its caller.
    pub calls: Vec<Call>,
    /// The samples, grouped by event and context, and ascending by offset within a group.
    pub samples: Vec<Sample>,
}

/// Sorts samples into the order of blocks and their groups, and sums equal ones.
pub(crate) fn normalize(samples: &mut Vec<Sample>) {
    let key = |s: &Sample| (s.leaf.image, s.event, s.context, s.stack, s.leaf.offset, s.caller);
    samples.retain(|sample| sample.count > 0);
    samples.sort_unstable_by_key(key);
    samples.dedup_by(|next, kept| {
        let equal = key(next) == key(kept);
        if equal {
            kept.count = kept.count.saturating_add(next.count);
            kept.period = kept.period.saturating_add(next.period);
        }
        equal
    });
}

/// Encodes normalized samples of one image, whose callers index `calls`.
pub(crate) fn encode(samples: &[Sample], calls: &[Call]) -> Vec<u8> {
    let mut out = Vec::with_capacity(samples.len() * 3 + 16);
    let used = used_calls(samples, calls);
    let number = |call: Option<CallId>| {
        call.and_then(|call| used.binary_search(&call).ok()).map_or(0, |index| index as u64 + 1)
    };

    let mut frames: Vec<Frame> = used.iter().map(|call| calls[call.index()].frame).collect();
    frames.sort_unstable();
    frames.dedup();
    put(&mut out, frames.len() as u64);
    let mut previous = Frame::default();
    for frame in &frames {
        let base = if frame.image == previous.image { previous.offset } else { 0 };
        put_all(&mut out, [u64::from(frame.image.0 - previous.image.0), frame.offset - base]);
        previous = *frame;
    }

    put(&mut out, used.len() as u64);
    for (own, call) in (1..).zip(used.iter().map(|call| calls[call.index()])) {
        let distance = if call.caller.is_some() { own - number(call.caller) } else { 0 };
        put_all(&mut out, [distance, frames.partition_point(|frame| *frame < call.frame) as u64]);
    }

    let group = |sample: &Sample| (sample.event, sample.context, sample.stack);
    for rows in samples.chunk_by(|a, b| group(a) == group(b)) {
        let first = rows[0];
        let period = first.period / first.count;
        let fixed = rows.iter().all(|row| row.count.checked_mul(period) == Some(row.period));
        let fixed_period = if fixed { period } else { 0 };
        put_all(&mut out, [first.event.0.into(), first.context.0.into(), first.stack as u64]);
        put_all(&mut out, [fixed_period, rows.len() as u64]);
        let mut offset = 0;
        for row in rows {
            put_all(&mut out, [row.leaf.offset - offset, row.count]);
            offset = row.leaf.offset;
            if fixed_period == 0 {
                put(&mut out, row.period);
            }
            if row.stack != Stack::NotRecorded {
                put(&mut out, number(row.caller));
            }
        }
    }
    out
}

/// The calls that the samples' stacks pass through, ascending.
fn used_calls(samples: &[Sample], calls: &[Call]) -> Vec<CallId> {
    let mut seen = rustc_hash::FxHashSet::default();
    for sample in samples {
        let mut next = sample.caller;
        while let Some(call) = next.filter(|call| seen.insert(*call)) {
            next = calls[call.index()].caller;
        }
    }
    let mut used: Vec<CallId> = seen.into_iter().collect();
    used.sort_unstable();
    used
}

/// Tells which IDs the catalog has, so that a decoded block refers to nothing else.
pub(crate) trait Known {
    fn image(&self, image: ImageId) -> bool;
    fn group(&self, event: EventId, context: ContextId) -> bool;
}

impl Block {
    /// Replaces this block's content, reusing its buffers. Gives the number of samples.
    pub(crate) fn decode(
        &mut self,
        image: ImageId,
        bytes: &[u8],
        known: &impl Known,
    ) -> Option<u64> {
        self.image = image;
        self.calls.clear();
        self.samples.clear();
        let mut cursor = Cursor(bytes);
        known.image(image).then_some(())?;
        self.decode_calls(&mut cursor, known)?;
        let mut total = 0u64;
        while !cursor.0.is_empty() {
            let (event, context) = (EventId(cursor.u32()?), ContextId(cursor.u32()?));
            known.group(event, context).then_some(())?;
            let stack = Stack::from_code(cursor.u64()?)?;
            let fixed_period = cursor.u64()?;
            let mut leaf = Frame { image, offset: 0 };
            for _ in 0..cursor.count()? {
                leaf.offset = leaf.offset.checked_add(cursor.step()?)?;
                let count = cursor.u64()?;
                let period = match fixed_period {
                    0 => cursor.u64()?,
                    fixed => fixed.checked_mul(count)?,
                };
                let caller = match if stack == Stack::NotRecorded { 0 } else { cursor.u32()? } {
                    0 => None,
                    number if number as usize > self.calls.len() => return None,
                    number => Some(CallId::at(number as usize - 1)),
                };
                total = total.checked_add(count)?;
                self.samples.push(Sample { event, context, stack, leaf, caller, count, period });
            }
        }
        Some(total)
    }

    fn decode_calls(&mut self, cursor: &mut Cursor<'_>, known: &impl Known) -> Option<()> {
        let mut frames = Vec::new();
        let mut frame = Frame::default();
        for _ in 0..cursor.count()? {
            let step = cursor.u32()?;
            if step > 0 || frames.is_empty() {
                frame = Frame { image: ImageId(frame.image.0.checked_add(step)?), offset: 0 };
                known.image(frame.image).then_some(())?;
            }
            frame.offset = frame.offset.checked_add(cursor.u64()?)?;
            frames.push(frame);
        }
        for index in 0..cursor.count()? {
            let caller = match cursor.u32()? as usize {
                0 => None,
                distance => Some(CallId::at(index.checked_sub(distance)?)),
            };
            self.calls.push(Call { frame: *frames.get(cursor.u32()? as usize)?, caller });
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    struct Everything;

    impl Known for Everything {
        fn image(&self, _: ImageId) -> bool {
            true
        }

        fn group(&self, _: EventId, _: ContextId) -> bool {
            true
        }
    }

    proptest! {
        #![proptest_config(harness::seeded(20_000))]

        #[test]
        fn any_bytes_decode_to_valid_references_or_not_at_all(
            bytes in prop::collection::vec(prop_oneof![9 => 0..4u8, 1 => any::<u8>()], 0..40),
        ) {
            let mut block = Block::default();
            if let Some(total) = block.decode(ImageId(1), &bytes, &Everything) {
                prop_assert_eq!(total, block.samples.iter().map(|sample| sample.count).sum::<u64>());
                for (index, call) in block.calls.iter().enumerate() {
                    prop_assert!(call.caller.is_none_or(|caller| caller.index() < index));
                }
                for caller in block.samples.iter().filter_map(|sample| sample.caller) {
                    prop_assert!(caller.index() < block.calls.len());
                }
            }
        }
    }
}
