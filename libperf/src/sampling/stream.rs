//! One event on one CPU, and the account of its time and losses.

use std::mem;

use super::counters::Counters;
use super::reader::{Layout, Reader};
use super::record::{Record, Sample};

/// How an event fared. Times are nanoseconds, summed over CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Time that it was enabled.
    pub enabled: u64,
    /// The part of that time that it had a counter.
    pub running: u64,
    /// Time that the kernel held its interrupts back.
    pub throttled: u64,
    /// Time that a CPU had no working counter.
    pub uncounted: u64,
    /// Samples that found their ring full.
    pub lost: u64,
}

/// What a ring's records other than samples said.
#[derive(Default)]
pub(super) struct Notices {
    lost: u64,
    /// The ring was nearly full at some time since the last settling.
    pub(super) was_pressed: bool,
    throttled: u64,
    throttled_since: Option<u64>,
}

/// The unread samples of one event on one CPU.
pub struct Batch<'a> {
    /// The event's position in [`Plan::channels`](super::Plan::channels).
    pub channel: usize,
    /// The CPU.
    pub cpu: u32,
    pub(super) reader: Reader<'a>,
    pub(super) notices: Option<&'a mut Notices>,
}

impl<'a> Batch<'a> {
    /// A batch of records that came from no kernel.
    pub fn replayed(channel: usize, cpu: u32, records: &'a [u8], layout: Layout) -> Self {
        Self { channel, cpu, reader: Reader::new([records, &[]], layout), notices: None }
    }

    /// What the samples hold.
    pub fn layout(&self) -> Layout {
        self.reader.layout
    }

    /// Passes on samples until one from `limit` or later is next, and gives that one's time.
    #[inline]
    pub fn read_before(&mut self, limit: u64, mut each: impl FnMut(&Sample<'_>)) -> Option<u64> {
        self.reader.read_before(limit, |record| match (record, &mut self.notices) {
            (Record::Sample(sample), _) => each(sample),
            (Record::Lost(count), Some(notices)) => notices.lost += count,
            (Record::Throttled(time), Some(notices)) => notices.throttled_since = Some(*time),
            (Record::Unthrottled(time), Some(notices)) => {
                let since = notices.throttled_since.take().unwrap_or(*time);
                notices.throttled += time.saturating_sub(since);
            }
            (_, None) => {}
        })
    }
}

pub(super) struct Stream {
    pub(super) channel: usize,
    pub(super) counters: Counters,
    pub(super) layout: Layout,
    pub(super) notices: Notices,
    /// The totals that were accounted for so far.
    settled: Usage,
    settled_at: u64,
    /// The part of the counter's losses that were no overflow.
    missed: u64,
    /// The nanoseconds between a clock's samples; 0 for other events.
    interval: u64,
}

impl Stream {
    pub(super) fn new(
        channel: usize,
        (counters, layout): (Counters, Layout),
        interval: u64,
    ) -> Self {
        let (notices, settled) = Default::default();
        Self {
            channel,
            counters,
            layout,
            notices,
            settled,
            settled_at: super::now(),
            missed: 0,
            interval,
        }
    }

    pub(super) fn set_enabled(&mut self, enabled: bool) {
        self.settled_at = if enabled { super::now() } else { self.settled_at };
        for counter in &mut self.counters.members {
            // Only the counter of a CPU that went offline refuses, and `settle` notices that.
            let _ = if enabled { counter.enable() } else { counter.disable() };
        }
    }

    /// Adds what happened since the last call to `usage`. Gives the part of that time for which
    /// the counter was not enabled.
    pub(super) fn settle(&mut self, usage: &mut Usage) -> u64 {
        let now = super::now();
        let mut total = Usage::default();
        for data in self.counters.members.iter_mut().filter_map(|counter| counter.read_full().ok())
        {
            total.enabled += data.time_enabled().unwrap_or_default().as_nanos() as u64;
            total.running += data.time_running().unwrap_or_default().as_nanos() as u64;
            total.lost += data.lost().unwrap_or(0);
        }
        // The ring tells of an overflow only with the next sample, so the counter's own number is
        // sooner. But on recent kernels that also grows when a clock's interrupt comes late.
        let (counted, known) = (total.lost, self.notices.lost.max(self.settled.lost));
        let unexplained = counted.saturating_sub(known + self.missed);
        let is_late = self.interval > 0 && !mem::take(&mut self.notices.was_pressed);
        let missed = if is_late { unexplained } else { 0 };
        (total.lost, self.missed) = (known + unexplained - missed, self.missed + missed);
        usage.throttled += missed * self.interval;
        let before = mem::replace(&mut self.settled, total);
        let enabled = total.enabled.saturating_sub(before.enabled);
        usage.enabled += enabled;
        usage.running += total.running.saturating_sub(before.running);
        usage.lost += total.lost - before.lost;
        usage.throttled += mem::take(&mut self.notices.throttled);
        now.saturating_sub(mem::replace(&mut self.settled_at, now)).saturating_sub(enabled)
    }

    /// Whether an enabled system-wide counter has stopped for good, as it does when its CPU goes
    /// offline, however briefly.
    pub(super) fn has_died(&mut self) -> bool {
        let Some(counter) = self.counters.members.first_mut() else { return true };
        let mut enabled = || counter.read_full().ok().and_then(|data| data.time_enabled());
        let first = enabled();
        // A coarse clock can give one time twice.
        (0..100).all(|_| enabled() == first)
    }
}
