//! Reading a block of format 1, which has its own frames and calls.

use super::{Block, Known};
use crate::call_tree::{Call, CallId};
use crate::model::{ContextId, EventId, Frame, ImageId, Sample, Stack};
use crate::varint::Cursor;

impl Block {
    /// Replaces this block's content, reusing its buffers. Gives the number of samples.
    pub(crate) fn decode_format_1(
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
                let caller_number = if stack == Stack::NotRecorded { 0 } else { cursor.u32()? };
                let caller = match caller_number {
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
    use crate::block::tests::Everything;

    proptest! {
        #![proptest_config(harness::seeded(20_000))]

        #[test]
        fn any_bytes_decode_to_valid_references_or_not_at_all(
            bytes in prop::collection::vec(prop_oneof![9 => 0..4u8, 1 => any::<u8>()], 0..40),
        ) {
            let mut block = Block::default();
            if let Some(total) = block.decode_format_1(ImageId(1), &bytes, &Everything) {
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
