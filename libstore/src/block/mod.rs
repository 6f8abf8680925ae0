//! A block: the samples of one slice whose leaf lies in one image.
//!
//! It has three levels. The leaves come first, each leaf is divided among its stacks, and each of
//! those among processes and ticks. A reader stops at the level that it needs.

mod decode;
mod encode;
mod format_1;

pub(crate) use decode::{Level, Refiner};
pub(crate) use encode::encode;

use crate::call_tree::Call;
use crate::model::{ContextId, EventId, ImageId, Sample};

/// An image with more rows than this in one slice gets several blocks.
pub(crate) const MOST_ROWS: usize = 1 << 20;

/// How a row's caller is written. A code from `NEW_CALLER` on steps past the highest call so far.
const NO_CALLER: u64 = 0;
const SAME_CALLER: u64 = 1;
const OLD_CALLER: u64 = 2;
const NEW_CALLER: u64 = 3;

/// The samples of one image in one slice.
#[derive(Debug, Default)]
pub struct Block {
    /// The image of every sample's leaf.
    pub image: ImageId,
    /// What the samples' [`CallId`](crate::CallId)s index. A call comes after its caller.
    pub calls: Vec<Call>,
    /// The samples, grouped by event and context, and ascending by offset within a group.
    pub samples: Vec<Sample>,
}

impl Block {
    /// Sorts the samples into the order that the type promises, and sums equal ones.
    pub(crate) fn normalize(&mut self) {
        let key = |s: &Sample| (s.event, s.context, s.stack, s.leaf.offset, s.caller);
        self.samples.sort_unstable_by_key(key);
        self.samples.dedup_by(|next, kept| {
            let equal = key(next) == key(kept);
            if equal {
                kept.absorb(next);
            }
            equal
        });
    }
}

/// Tells which IDs the catalog has, so that a decoded block refers to nothing else.
pub(crate) trait Known {
    fn image(&self, image: ImageId) -> bool;
    fn group(&self, event: EventId, context: ContextId) -> bool;
}

/// The period that a part would have if all samples of the `whole` had the same.
fn even_period(whole: &Sample, count: u64) -> u64 {
    match whole.count {
        0 => 0,
        samples => (whole.period / samples).wrapping_mul(count),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::call_tree::CallId;
    use crate::detailed::{DetailedSample, ProcessId};
    use crate::model::{Frame, Stack};

    pub(super) struct Everything;

    impl Known for Everything {
        fn image(&self, _: ImageId) -> bool {
            true
        }

        fn group(&self, _: EventId, _: ContextId) -> bool {
            true
        }
    }

    fn any_rows() -> impl Strategy<Value = Vec<DetailedSample>> {
        let row = (0..2u32, 0..4u64, 0..6usize, 0..3usize, 0..3u32, 1..4u64, 0..3u64);
        let row = row.prop_map(|(context, offset, call, process, tick, count, jitter)| {
            let sample = Sample {
                event: EventId(1),
                context: ContextId(context),
                stack: Stack::Complete,
                leaf: Frame { image: ImageId(1), offset },
                caller: call.checked_sub(1).map(CallId::at),
                count,
                period: 100 * count + jitter * u64::from(context),
            };
            DetailedSample::new(sample, process.checked_sub(1).map(ProcessId::at), 300 * tick)
        });
        prop::collection::vec(row, 1..80).prop_map(|mut rows| {
            rows.sort_by_key(|row| (row.sample.place(), row.within_place()));
            rows
        })
    }

    fn decode(bytes: &[u8], level: Level) -> Option<(u64, Vec<DetailedSample>)> {
        let (mut block, mut refiner) = (Block::default(), Refiner::default());
        let (total, rest) = block.decode_leaves(ImageId(1), bytes, &Everything)?;
        refiner.refine(&block.samples, rest, level)?;
        Some((total, refiner.rows))
    }

    proptest! {
        #![proptest_config(harness::seeded(2000))]

        #[test]
        fn rows_read_back(rows in any_rows(), known_calls in 0..6usize) {
            let (_, found) = decode(&encode(&rows, known_calls), Level::Moments).unwrap();
            prop_assert_eq!(found, rows);
        }

        #[test]
        fn processes_are_listed_unless_one_is_unknown(mut rows in any_rows(), all_known: bool) {
            rows.retain(|row| row.process.is_some() || !all_known);
            prop_assume!(!rows.is_empty());
            let mut refiner = Refiner::default();
            let listed = refiner.list_processes(ImageId(1), &encode(&rows, 0));
            let listed = listed.and_then(|()| refiner.rows.iter().map(|row| row.process).collect());
            rows.dedup_by_key(|row| row.process);
            prop_assert_eq!(listed, rows.iter().map(|row| row.process).collect::<Option<Vec<_>>>());
        }

        #[test]
        fn changed_bytes_keep_every_level_summing_to_the_leaves_or_do_not_decode(
            rows in any_rows(),
            changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        ) {
            let mut bytes = encode(&rows, 0);
            changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
            for level in [Level::Stacks, Level::Moments] {
                if let Some((total, rows)) = decode(&bytes, level) {
                    prop_assert_eq!(total, rows.iter().map(|row| row.sample.count).sum::<u64>());
                }
            }
        }
    }
}
