//! One event on one CPU, and the account of its time and losses.

use std::mem;
use std::ops::Range;

use libop::{Encoding, ResolvedEvent};

use super::counters::Counters;
use super::periods::Periods;
use super::rate::{Pace, PeriodChange};
use super::reader::{Captures, Layout, Reader};
use super::record::{Attachments, Record, Sample};
use super::ring;
use super::usage::Usage;

/// What reading a ring has shown, besides the samples themselves.
#[derive(Default)]
pub(super) struct Notices {
    lost: u64,
    /// The ring was nearly full at some time since the last settling.
    was_pressed: bool,
    throttled: u64,
    throttled_since: Option<u64>,
    /// The events that the samples since the [`Baseline`] stand for.
    sampled_events: u64,
    last_period: u64,
    /// Since they were last taken.
    periods: Periods,
    /// The time in which the stream that took over from this one has the same samples.
    doubled: Range<u64>,
}

/// The unread samples of one event on one CPU.
pub struct Batch<'a> {
    /// The event's position in [`Plan::channels`](super::Plan::channels).
    pub channel: usize,
    /// The CPU.
    pub cpu: u32,
    pub(super) reader: Reader<'a>,
    notices: Option<&'a mut Notices>,
}

impl<'a> Batch<'a> {
    /// The channel of waits, which only a sampler has that [records them](super::Sampler::add_waits).
    pub const WAITS: usize = usize::MAX;

    /// A batch of records that came from no kernel.
    pub fn replayed(channel: usize, cpu: u32, records: &'a [u8], layout: Layout) -> Self {
        Self { channel, cpu, reader: Reader::new([records, &[]], layout), notices: None }
    }

    pub(super) fn of_waits(cpu: u32, reader: Reader<'a>) -> Self {
        Self { channel: Self::WAITS, cpu, reader, notices: None }
    }

    /// What the samples hold.
    pub fn layout(&self) -> Layout {
        self.reader.layout
    }

    /// The records that are yet to be read, in two parts if they wrap. They stay in place for as
    /// long as the batch could, also once they have been read.
    pub fn unread_records(&self) -> [&'a [u8]; 2] {
        self.reader.unread()
    }

    /// Passes on samples until one from `limit` or later is next, and gives that one's time.
    #[inline]
    pub fn read_before(&mut self, limit: u64, mut each: impl FnMut(&Sample<'_>)) -> Option<u64> {
        self.read_with_attachments_before(limit, |sample, _| each(sample))
    }

    /// Like [`Self::read_before`], with what comes with a copy of the stack.
    #[inline]
    pub fn read_with_attachments_before(
        &mut self,
        limit: u64,
        mut each: impl FnMut(&Sample<'_>, Attachments<'_>),
    ) -> Option<u64> {
        self.reader.read_before(limit, |record| match (record, &mut self.notices) {
            (Record::Sample(sample, attachments), notices) => {
                if notices.as_mut().is_none_or(|notices| notices.admit(sample)) {
                    each(sample, *attachments);
                }
            }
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

impl Notices {
    /// Counts a sample, and returns whether it is this stream's to give.
    #[inline]
    fn admit(&mut self, sample: &Sample<'_>) -> bool {
        self.sampled_events = self.sampled_events.saturating_add(sample.period);
        self.last_period = sample.period;
        self.periods.add_sample(sample.period);
        !self.doubled.contains(&sample.time)
    }
}

/// The sums of a stream's counters, since they were opened.
#[derive(Clone, Copy, Default)]
struct Reading {
    events: u64,
    enabled: u64,
    running: u64,
    /// `None` before Linux 6.0.
    lost: Option<u64>,
}

/// Where an estimate of losses starts from.
#[derive(Default)]
struct Baseline {
    events: u64,
    losses: u64,
    /// The ring has been nearly full since.
    ring_was_pressed: bool,
}

pub(super) struct Stream {
    pub(super) channel: usize,
    pub(super) counters: Counters,
    /// If not, it stands by for an overload, or for the end of one.
    pub(super) is_in_use: bool,
    is_enabled: bool,
    layout: Layout,
    /// As it was asked for.
    pace: Pace,
    period_change: Option<PeriodChange>,
    /// At least the events of the unfinished periods that changes have ended since the last settling.
    abandoned: u64,
    captures: Option<Captures>,
    notices: Notices,
    /// What was accounted for so far.
    settled: Reading,
    settled_at: u64,
    settled_losses: u64,
    baseline: Baseline,
    /// The part of the counter's losses that were no overflow.
    missed: u64,
    /// The nanoseconds between a clock's samples; 0 for other events.
    interval: u64,
    /// Whether all that it counts is sampled. A clock counts both modes, whichever it samples.
    samples_all_it_counts: bool,
}

impl Stream {
    pub(super) fn new(
        channel: usize,
        (event, encoding): (&ResolvedEvent, &Encoding),
        (counters, layout): (Counters, Layout),
    ) -> Self {
        let pace = Pace::of(event, encoding);
        let interval = match pace {
            Pace::Period(period) if encoding.is_clock() => period,
            _ => 0,
        };
        Self {
            channel,
            captures: counters.captures(),
            counters,
            is_in_use: true,
            is_enabled: false,
            layout,
            pace,
            period_change: None,
            abandoned: 0,
            notices: Notices::default(),
            settled: Reading::default(),
            settled_at: super::now(),
            settled_losses: 0,
            baseline: Baseline::default(),
            missed: 0,
            interval,
            samples_all_it_counts: !encoding.is_clock() || event.kernel && event.user,
        }
    }

    /// Starts or stops it. One that stands by stays stopped.
    pub(super) fn set_enabled(&mut self, enabled: bool) {
        self.is_enabled = enabled && self.is_in_use;
        self.settled_at = if self.is_enabled { super::now() } else { self.settled_at };
        for counter in &mut self.counters.members {
            // Only the counter of a CPU that went offline refuses, and `settle` notices that.
            let _ = if self.is_enabled { counter.enable() } else { counter.disable() };
        }
    }

    /// Has it take so many times fewer samples than it was asked to. It stands still meanwhile, so
    /// that a sample's time tells its period. One that the kernel does not let change goes on as it was.
    pub(super) fn divide_rate(&mut self, divisor: u32) {
        let Some(counter) = self.counters.members.first_mut() else { return };
        let pace = self.pace.divided(divisor);
        let (Pace::Period(value) | Pace::Rate(value)) = pace;
        let _ = counter.disable();
        let (time, outcome) = (super::now(), ring::set_pace(counter, value));
        if self.is_enabled {
            let _ = counter.enable();
            self.abandoned = self.abandoned.saturating_add(self.notices.last_period);
        }
        if let (Ok(()), Pace::Period(first), Pace::Period(after)) = (outcome, self.pace, pace) {
            let before = self.period_change.map_or(first, |change| change.after);
            self.period_change = Some(PeriodChange { time, before, after });
            self.interval = if self.interval > 0 { after } else { 0 };
        }
    }

    /// Lets `next` sample in this one's place. The two overlap, since this thread may be preempted
    /// between any two calls, and this one's samples count until the other's first.
    pub(super) fn hand_over(&mut self, next: &mut Self) {
        let began = super::now();
        (self.is_in_use, next.is_in_use) = (false, true);
        next.set_enabled(self.is_enabled);
        self.set_enabled(false);
        let first = Reader::new(next.counters.ring.unread(), next.layout)
            .with_general_registers()
            .with_captures(next.counters.captures().as_mut())
            .read_before(began, |_| {});
        self.notices.doubled = first.unwrap_or(u64::MAX)..super::now();
    }

    /// The unread samples, and whether they nearly fill the ring.
    pub(super) fn batch(&mut self, cpu: u32) -> (Batch<'_>, bool) {
        let is_pressed = self.is_pressed();
        self.notices.was_pressed |= is_pressed;
        let reader = Reader::new(self.counters.ring.unread(), self.layout)
            .with_general_registers()
            .with_captures(self.captures.as_mut())
            .with_period_change(self.period_change)
            .with_counts(self.counters.task_counts.as_mut());
        (Batch { channel: self.channel, cpu, reader, notices: Some(&mut self.notices) }, is_pressed)
    }

    /// What happened since the last call, and the part of that time for which it was not enabled.
    pub(super) fn settle(&mut self) -> (Usage, u64) {
        let (now, reading) = (super::now(), self.read());
        let before = mem::replace(&mut self.settled, reading);
        let (lost, late_ticks) = self.settle_losses(reading);
        let running = reading.running.saturating_sub(before.running);
        let throttled = mem::take(&mut self.notices.throttled) + late_ticks * self.interval;
        let usage = Usage {
            enabled: reading.enabled.saturating_sub(before.enabled),
            running,
            // A task's counter stays throttled while the task sleeps, which costs nothing.
            throttled: throttled.min(running),
            uncounted: 0,
            lost,
        };
        if self.samples_all_it_counts {
            // A clock counts on while it gives no samples.
            let held_back = if self.interval > 0 { usage.throttled } else { 0 };
            let counted = reading.events.saturating_sub(before.events);
            self.notices.periods.counted +=
                counted.saturating_sub(held_back).saturating_sub(mem::take(&mut self.abandoned));
        }
        self.notices.periods.lost += lost;
        let elapsed = now.saturating_sub(mem::replace(&mut self.settled_at, now));
        (usage, elapsed.saturating_sub(usage.enabled))
    }

    /// What was sampled and settled since the last call.
    pub(super) fn take_periods(&mut self) -> Periods {
        mem::take(&mut self.notices.periods)
    }

    /// The new samples that found the ring full, and the ticks of a clock that came too late.
    ///
    /// The ring tells of an overflow only with its next sample, which may never come. The counter's
    /// own number is sooner, but on recent kernels also grows when a clock's interrupt is late.
    fn settle_losses(&mut self, reading: Reading) -> (u64, u64) {
        let was_pressed = mem::take(&mut self.notices.was_pressed) || self.is_pressed();
        let counted =
            reading.lost.unwrap_or_else(|| self.estimate_losses(reading.events, was_pressed));
        let known = self.notices.lost.max(self.settled_losses);
        let unexplained = counted.saturating_sub(known + self.missed);
        let may_be_late = self.interval > 0 && reading.lost.is_some() && !was_pressed;
        let late_ticks = if may_be_late { unexplained } else { 0 };
        self.missed += late_ticks;
        let losses = known + unexplained - late_ticks;
        (losses - mem::replace(&mut self.settled_losses, losses), late_ticks)
    }

    /// The losses so far, where the counter has no number of its own: once a full ring is empty
    /// again, the events that no sample stood for are what it lost.
    fn estimate_losses(&mut self, events: u64, was_pressed: bool) -> u64 {
        let is_empty = self.counters.ring.unread()[0].is_empty();
        if was_pressed && !is_empty {
            self.baseline.ring_was_pressed = true;
            return 0;
        }
        let counted = events.saturating_sub(self.baseline.events);
        let unsampled = counted.saturating_sub(mem::take(&mut self.notices.sampled_events));
        let mut losses = self.notices.lost.max(self.settled_losses);
        if is_empty && (was_pressed || self.baseline.ring_was_pressed) && self.samples_all_it_counts
        {
            let lost = unsampled.checked_div(self.notices.last_period).unwrap_or(0);
            losses = losses.max(self.baseline.losses + lost);
        }
        self.baseline = Baseline { events, losses, ring_was_pressed: false };
        losses
    }

    fn is_pressed(&self) -> bool {
        let [first, second] = self.counters.ring.unread();
        first.len() + second.len() > self.counters.ring.size() / 4 * 3
    }

    fn read(&mut self) -> Reading {
        let mut total = Reading::default();
        for data in self.counters.members.iter_mut().filter_map(|counter| counter.read_full().ok())
        {
            total.events += data.count();
            total.enabled += data.time_enabled().unwrap_or_default().as_nanos() as u64;
            total.running += data.time_running().unwrap_or_default().as_nanos() as u64;
            total.lost = data.lost().map(|lost| lost + total.lost.unwrap_or(0));
        }
        if let (Some(lost), Some(output)) = (&mut total.lost, &mut self.counters.output) {
            *lost += output.lost();
        }
        total
    }

    /// Whether its counters had moved when they were last settled.
    pub(super) fn has_counted(&self) -> bool {
        self.settled.events > 0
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
