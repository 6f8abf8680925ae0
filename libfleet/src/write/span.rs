//! What an excerpt says of its time: how much was sampled, counted and lost.

use std::collections::BTreeMap;
use std::ops::Range;

use libstore::{Account, EventId, Excerpt, ImageId, Thinning, Time};

use crate::server::Encoder;

/// The part of `excerpt` in which the samples of a `tick` were taken. It is never empty.
pub(super) fn time_of(excerpt: &Excerpt, tick: u32) -> Range<Time> {
    let whole = excerpt.info.start..excerpt.info.end;
    let part = excerpt.details.ticks.range(tick, whole.clone());
    let start = part.start.min(whole.end.saturating_sub(1));
    start..part.end.max(start + 1)
}

/// The columns of its span from `row_count` on.
pub(super) fn encode(
    excerpt: &Excerpt,
    has_waits: bool,
    is_wait: impl Fn(ImageId) -> bool,
    mut event_id: impl FnMut(EventId) -> u64,
) -> Encoder {
    let (info, mut row) = (&excerpt.info, Encoder::default());
    let row_count = excerpt.parts.iter().map(|part| part.samples.len() as u64).sum();
    row.u64(row_count).i64(info.start).i64(info.end);
    row.i64(excerpt.details.ticks.step().unwrap_or(0)).u8(has_waits);

    let mut moments = BTreeMap::<Time, [u64; 2]>::new();
    let mut totals = [Total::default(); 3];
    for part in &excerpt.parts {
        let mut counts = [0_u64; 2];
        for sample in &part.samples {
            let class = usize::from(is_wait(sample.sample.leaf.image));
            let moment = moments.entry(time_of(excerpt, sample.tick).start).or_default();
            for sum in [&mut counts[class], &mut moment[class]] {
                *sum = sum.wrapping_add(sample.sample.count);
            }
        }
        let all = counts[0].wrapping_add(counts[1]);
        for (total, samples) in totals.iter_mut().zip([counts[0], counts[1], all]) {
            if samples > 0 || excerpt.parts.len() == 1 {
                total.add(samples, all, part.thinning);
            }
        }
    }
    row.array(&totals.map(|it| it.samples));
    row.array(&totals.map(|it| it.kept)).array(&totals.map(|it| it.weight));

    let times = |it: &Account| [it.enabled, it.running, it.throttled, it.uncounted];
    row.array(&Vec::from_iter(info.accounts.iter().map(|account| event_id(account.event))));
    row.array(&Vec::from_iter(info.accounts.iter().flat_map(times)));
    let causes = info.losses.iter().map(|it| [it.event.map_or(0, &mut event_id), it.cause as u64]);
    row.array(&Vec::from_iter(causes.flatten()));
    row.array(&Vec::from_iter(info.losses.iter().map(|loss| loss.samples)));
    row.bytes(excerpt.details.caveats.encode());
    let moments =
        moments.into_iter().map(|(time, [samples, waits])| [time.cast_unsigned(), samples, waits]);
    row.array(&Vec::from_iter(moments.flatten()));
    row
}

/// Its samples, its waits, or both. They wrap as the server's sums do.
#[derive(Clone, Copy, Default)]
struct Total {
    samples: u64,
    kept: u64,
    /// 0 unless they were thinned.
    weight: u64,
}

impl Total {
    /// Adds some `samples` of a part that has `all`.
    fn add(&mut self, samples: u64, all: u64, mut thinning: Option<Thinning>) {
        if let Some(thinning) = thinning.as_mut().filter(|_| samples < all) {
            thinning.narrow(samples, all);
        }
        self.samples = self.samples.wrapping_add(samples);
        self.kept = self.kept.wrapping_add(thinning.map_or(samples, |it| it.kept));
        self.weight = self.weight.max(thinning.map_or(0, |it| it.weight));
    }
}
