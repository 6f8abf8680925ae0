//! Stretches of time that have no samples to store: idle ones, and those whose samples could not
//! be written. They are joined in memory, and written with the next slice that is.

use libstore::{Account, Cause, DetailedSlice, EventId, Loss, SECOND, Slice, Time};

/// An idle machine writes this seldom.
const LONGEST_WAIT: Time = 50 * SECOND;
/// Past this many, the oldest stretch is left as a gap, and its losses pass to the next.
const MOST_STRETCHES: usize = 64;

/// What is left of a slice whose samples are lost to `cause`.
pub(crate) fn without_samples(slice: &DetailedSlice, cause: Cause) -> DetailedSlice {
    let mut counts = vec![0; slice.events.len()];
    slice.samples.iter().for_each(|row| counts[row.sample.event.0 as usize] += row.sample.count);
    let lost = counts.into_iter().zip(0..).filter(|&(samples, _)| samples > 0);
    let lost = lost.map(|(samples, event)| Loss { event: Some(EventId(event)), cause, samples });
    let mut remains = DetailedSlice::from(Slice {
        start: slice.start,
        end: slice.end,
        host: slice.host.clone(),
        accounts: slice.accounts.clone(),
        losses: slice.losses.iter().copied().chain(lost).collect(),
        ..Slice::default()
    });
    (remains.events, remains.details) = (slice.events.clone(), slice.details.clone());
    remains
}

#[derive(Default)]
pub(super) struct Backlog(Vec<DetailedSlice>);

impl Backlog {
    pub(super) fn push(&mut self, slice: DetailedSlice) {
        let continues = |last: &&mut DetailedSlice| {
            (last.end, &last.host, &last.events) == (slice.start, &slice.host, &slice.events)
                && last.losses.is_empty() == slice.losses.is_empty()
        };
        if let Some(last) = self.0.last_mut().filter(continues) {
            last.details.caveats.extend(slice.details.caveats.iter().cloned());
            last.end = slice.end;
            last.accounts
                .iter_mut()
                .zip(slice.accounts)
                .for_each(|(sum, account)| add(sum, account));
            return add_losses(last, slice.losses);
        }
        self.0.push(slice);
        if self.0.len() > MOST_STRETCHES {
            let oldest = self.0.remove(0);
            let losses = oldest.losses.into_iter().map(|loss| Loss { event: None, ..loss });
            add_losses(&mut self.0[0], losses);
        }
    }

    /// Whether it should be written, even with no samples to go with it.
    pub(super) fn is_due(&self) -> bool {
        self.0
            .iter()
            .any(|slice| !slice.losses.is_empty() || slice.end - slice.start >= LONGEST_WAIT)
    }

    pub(super) fn take(&mut self) -> Vec<DetailedSlice> {
        std::mem::take(&mut self.0)
    }
}

fn add(sum: &mut Account, more: Account) {
    sum.enabled += more.enabled;
    sum.running += more.running;
    sum.throttled += more.throttled;
    sum.uncounted += more.uncounted;
}

fn add_losses(slice: &mut DetailedSlice, losses: impl IntoIterator<Item = Loss>) {
    for loss in losses {
        match slice
            .losses
            .iter_mut()
            .find(|known| (known.event, known.cause) == (loss.event, loss.cause))
        {
            Some(known) => known.samples += loss.samples,
            None => slice.losses.push(loss),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stretch(start: Time, lost: u64) -> DetailedSlice {
        let loss = Loss { event: Some(EventId(0)), cause: Cause::DiskFull, samples: lost };
        Slice {
            start: start * SECOND,
            end: (start + 10) * SECOND,
            losses: Vec::from_iter((lost > 0).then_some(loss)),
            ..Slice::default()
        }
        .into()
    }

    #[test]
    fn idle_time_waits_and_a_loss_does_not() {
        let mut backlog = Backlog::default();
        [0, 10, 20].into_iter().for_each(|start| backlog.push(stretch(start, 0)));
        assert!(!backlog.is_due());
        backlog.push(stretch(30, 5));
        assert!(backlog.is_due());
        let times = Vec::from_iter(
            backlog.take().iter().map(|slice| (slice.start / SECOND, slice.end / SECOND)),
        );
        assert_eq!(times, [(0, 30), (30, 40)]);
    }

    #[test]
    fn no_loss_is_forgotten_however_long_the_disk_stays_full() {
        let mut backlog = Backlog::default();
        (0..1000).for_each(|index| backlog.push(stretch(index * 10 + index / 2, 3)));
        let slices = backlog.take();
        assert_eq!(slices.len(), MOST_STRETCHES);
        assert_eq!(
            slices.iter().flat_map(|slice| &slice.losses).map(|loss| loss.samples).sum::<u64>(),
            3000
        );
    }
}
