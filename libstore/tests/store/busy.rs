//! A made-up busy machine, whose stacks are all but unique. `format-1.tar.gz` holds some of its
//! slices, so they must stay as they are.

use libstore::*;

use crate::history::*;

pub(crate) const FUNCTION_BYTES: u64 = 256;

pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) % bound
    }

    /// Each doubling of the number is about as likely as the last.
    pub(crate) fn popular(&mut self, bound: u64) -> u64 {
        let bits = self.below(u64::from(bound.ilog2()) + 1);
        self.below(1 << bits)
    }
}

/// So many samples, in three images and two contexts.
pub(crate) fn busy_slice(start: Time, seconds: Time, samples: usize) -> Slice {
    let (mut random, mut tree) = (Random(start as u64), CallTree::default());
    let mut sample = || {
        let mut caller = None;
        for depth in 0..6 {
            let frame = Frame { image: ImageId(depth % 2), offset: 977 * random.popular(64) };
            caller = Some(tree.call(caller, frame));
        }
        let offset = random.popular(256) * FUNCTION_BYTES + random.below(FUNCTION_BYTES);
        Sample {
            event: EventId(0),
            context: ContextId(random.below(2) as u32),
            stack: Stack::Complete,
            leaf: Frame { image: ImageId(random.popular(4).min(2) as u32), offset },
            caller,
            count: 1,
            period: 6000,
        }
    };
    let context = |name: &str| Context {
        application: name.into(),
        command: name.into(),
        ..Context::default()
    };
    Slice {
        end: start + seconds * SECOND,
        samples: (0..samples).map(|_| sample()).collect(),
        calls: tree.into_calls(),
        contexts: vec![context("one"), context("other")],
        ..slice(start, [1, 2, 3])
    }
}

/// What `format-1.tar.gz` holds: a merged day, a busy one, and the start of a third.
pub(crate) fn released_slices() -> Vec<Slice> {
    let merged = (0..3).map(|n| slice(MIDNIGHT + n * 10 * SECOND, [1, 4]));
    let busy = (0..3).map(|n| {
        let mut slice = busy_slice(MIDNIGHT + DAY + n * 10 * SECOND, 10, 700);
        slice.contexts.iter_mut().for_each(|context| context.application.clear());
        slice
    });
    merged.chain(busy).chain([slice(MIDNIGHT + 2 * DAY, [2])]).collect()
}
