//! The loop that empties the rings. It waits for nothing but them.

use std::mem;
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::Duration;

use libperf::procfs;
use libperf::sampling::{Change, News, Sampler, Target, now};
use libstore::{Caveat, DetailedSlice};

use super::budget::{Budget, Use};
use super::devices::DeviceEvents;
use super::headings::{Headings, last_caveats};
use super::lookups::{self, Lookups};
use super::overload::Overload;
use super::quiet::Quiet;
use super::slice_clock::{SliceClock, read_clocks};
use super::waits::Waits;
use crate::aggregate::{Aggregator, Urgency};
use crate::cpu_time::cpu_time;
use crate::model::{ENTRIES_PER_SLICE, Questions, Reply, Request};
use crate::name::{Namer, Order};
use crate::write::WriteQueue;

/// Each round starts with cold caches, so there are few. A new process brings about some of its own,
/// in which its first samples are seen while it is still there.
const INTERVAL: Duration = Duration::from_millis(500);
const QUIET_INTERVAL: Duration = Duration::from_secs(1);
/// After a change, others are left to gather for this long. A new program's arguments are read
/// only after it.
const HOLD_OFF: Duration = Duration::from_millis(10);
/// So many changes at once could fill their ring in that time.
const FLOOD: usize = 256;
/// For so long, sampling waits to learn which processes have runtimes.
const RUNTIMES_PATIENCE: u64 = 2_000_000_000;
/// A slice is closed early to bound its memory, and that of the symbols which wait for it.
const ENTRIES_PER_CPU: usize = 4096;
const SYMBOL_BYTES_PER_SLICE: usize = 8 << 20;

pub(super) enum Command {
    Ping(Sender<()>),
    Enable(Sender<()>),
    Cut(Order),
    /// The sender is told when sampling has stopped.
    Finish(Order, Sender<()>),
}

/// Where the drain hands things, and the way back from the namer.
pub(super) struct Stages {
    pub(super) aggregator: Aggregator,
    pub(super) lookups: Lookups,
    pub(super) namer: Namer,
    pub(super) replies: Receiver<Reply>,
    pub(super) writer: WriteQueue,
}

pub(super) struct Rounds {
    sampler: Sampler,
    aggregator: Aggregator,
    lookups: Lookups,
    namer: Namer,
    replies: Receiver<Reply>,
    writer: WriteQueue,
    headings: Headings,
    waits: Option<Waits>,
    overload: Option<Overload>,
    budget: Option<Budget>,
    /// `None` while nothing is sampled.
    clock: Option<SliceClock>,
    /// All that happened before this time has been recorded.
    horizon: u64,
    /// The lookups of the rounds up to this horizon have had their replies.
    answered_through: u64,
    awaits_kernel: bool,
    /// The number of a slice that somebody waits for, and what is to become of it.
    order: Option<(u64, Order)>,
    /// How many changes were last read, until the hold-off after them is over.
    recent_changes: usize,
    /// That of the changes which have been read since the last round.
    urgency: Urgency,
    /// `None` unless slices may be prolonged.
    quiet: Option<Quiet>,
    is_pressed: bool,
    devices: DeviceEvents,
    /// The time and the samples taken at the last two regular cuts.
    marks: [(u64, u64); 2],
    samples_reported: u64,
}

impl Rounds {
    pub(super) fn new(
        sampler: Sampler,
        waits: Option<Waits>,
        stages: Stages,
        heading: DetailedSlice,
        overload: Option<Overload>,
        budget: Option<Budget>,
    ) -> Self {
        let Stages { aggregator, lookups, namer, replies, writer } = stages;
        // Sleepers are cut at the end of each slice.
        let quiet = (sampler.target() == Target::System && waits.is_none()).then(Quiet::default);
        Self {
            lookups,
            sampler,
            aggregator,
            namer,
            replies,
            writer,
            headings: Headings::new(heading),
            waits,
            overload,
            budget,
            clock: None,
            horizon: 0,
            answered_through: 0,
            awaits_kernel: false,
            order: None,
            recent_changes: 0,
            urgency: Urgency::default(),
            quiet,
            is_pressed: false,
            devices: DeviceEvents::open(),
            marks: [(0, 0); 2],
            samples_reported: 0,
        }
    }

    /// Takes commands once `questions` are answered, until told to finish or left alone.
    pub(super) fn run(&mut self, questions: Questions, commands: &Receiver<Command>) {
        self.learn_first(questions);
        loop {
            match commands.try_recv() {
                Err(TryRecvError::Empty) => self.step(),
                Err(TryRecvError::Disconnected) => return,
                Ok(Command::Ping(done)) => _ = done.send(()),
                Ok(Command::Enable(done)) => {
                    self.set_clock(now());
                    self.marks = [(now(), 0); 2];
                    self.sampler.set_enabled(true);
                    let _ = done.send(());
                }
                Ok(Command::Cut(order)) => {
                    self.drain();
                    let slice = self.end_slice();
                    self.carry_out(slice, order);
                }
                Ok(Command::Finish(order, stopped)) => {
                    self.sampler.set_enabled(false);
                    *self.writer.rate_divisor() = None;
                    self.drain();
                    let slice = self.end_last_slice();
                    let _ = stopped.send(());
                    return self.carry_out(slice, order);
                }
            }
        }
    }

    /// Sampling begins in the end, even if a process holds up the first scan.
    fn learn_first(&mut self, questions: Questions) {
        self.awaits_kernel = questions.requests.iter().any(|it| matches!(it, Request::Kernel(_)));
        let began = now();
        self.horizon = began;
        self.ask(questions);
        self.aggregator.set_modules(procfs::modules());
        self.drain();
        while (self.awaits_kernel
            || self.answered_through < began
            || self.aggregator.is_seeking_runtimes() && now() < began + RUNTIMES_PATIENCE)
            && now() < began + lookups::PATIENCE
        {
            self.step();
        }
    }

    fn ask(&mut self, questions: Questions) {
        for (pid, instructions) in &questions.instructions {
            self.sampler.instruct(*pid, instructions.as_ref());
        }
        self.lookups.read_frames(questions.readings);
        self.lookups.submit(questions.lookups, self.horizon);
        self.namer.submit(questions.requests);
    }

    /// Goes on draining until the slice of this number is handed over with `order`.
    fn carry_out(&mut self, slice: u64, order: Order) {
        self.order = Some((slice, order));
        self.drain();
        while self.order.is_some() {
            self.step();
        }
    }

    fn step(&mut self) {
        if !self.wait_for_round() {
            return;
        }
        let devices_changed = self.devices.have_changed();
        if devices_changed {
            self.aggregator.set_modules(procfs::modules());
        }
        let was_cut = self.drain();
        if self.clock.is_some() {
            if devices_changed || was_cut {
                self.follow_hotplug();
            }
            self.watch_load();
            self.keep_to_budget();
        }
    }

    /// Returns whether a round is called for. Many changes can do without one of their own.
    fn wait_for_round(&mut self) -> bool {
        let was_holding_off = self.recent_changes > 0;
        let hold_off = match mem::take(&mut self.recent_changes) {
            0 => Duration::MAX,
            1..FLOOD => HOLD_OFF,
            _ => Duration::ZERO,
        };
        let news = self.sampler.wait_for_news(self.pause().min(hold_off), !was_holding_off);
        match news {
            News::Changes => self.read_changes(),
            News::Nothing if was_holding_off => {}
            _ => return true,
        }
        let has_waited = was_holding_off && self.urgency == Urgency::Soon;
        has_waited || self.urgency == Urgency::Now || self.pause() <= HOLD_OFF
    }

    fn read_changes(&mut self) {
        let mut changes = Vec::new();
        self.sampler.read_changes(&mut changes);
        let urgencies = changes.iter().map(|(_, change)| self.aggregator.urgency(change));
        self.urgency = urgencies.fold(self.urgency, Urgency::max);
        self.recent_changes += changes.len();
        self.aggregator.add_changes(changes);
    }

    fn is_quiet(&self) -> bool {
        self.quiet.as_ref().is_some_and(|quiet| quiet.lasts(self.aggregator.samples_taken))
    }

    /// For how long to wait before the next round, if nothing happens.
    fn pause(&self) -> Duration {
        let next_cut = self.waits.as_ref().and_then(|waits| waits.idle_until(&self.aggregator));
        let is_closing = self.aggregator.ended_slices() > usize::from(next_cut.is_some());
        let until = |time: Option<u64>| {
            Duration::from_nanos(time.unwrap_or(u64::MAX).saturating_sub(now()))
        };
        let interval = if self.is_quiet() { QUIET_INTERVAL } else { INTERVAL };
        let until_due = until(Some(self.horizon + interval.as_nanos() as u64));
        let pause = if is_closing { HOLD_OFF } else { until_due };
        let until_questions = until(self.aggregator.next_questions_at()).max(HOLD_OFF);
        let until_slice_end = until(self.clock.as_ref().map(SliceClock::due));
        pause.min(until_questions).min(until_slice_end).min(until(next_cut))
    }

    /// Records all that has happened, ending slices on the way. Returns whether any was due.
    fn drain(&mut self) -> bool {
        let (start, mut was_cut) = (now(), false);
        loop {
            self.round();
            was_cut |= self.end_slice_if_due();
            if self.horizon >= start {
                self.report();
                self.hand_over_slices();
                return was_cut;
            }
        }
    }

    fn round(&mut self) {
        self.answered_through = self.lookups.oldest_unanswered().map_or(self.horizon, |at| at - 1);
        for reply in self.lookups.replies().chain(self.replies.try_iter().take(1024)) {
            self.awaits_kernel &= !matches!(reply, Reply::Kernel(_));
            self.aggregator.add_reply(reply, now());
        }
        // Whatever a sample from before now depends on was in its ring before now.
        self.horizon = now().min(self.clock.as_ref().map_or(u64::MAX, SliceClock::due));
        self.read_changes();
        self.urgency = Urgency::default();
        self.waits.iter_mut().for_each(|waits| waits.follow_switches(&mut self.aggregator));
        self.is_pressed |=
            self.sampler.read_samples(|batches| self.aggregator.advance(batches, self.horizon));
        if let Some(waits) = &mut self.waits {
            waits.advance_cut(&mut self.sampler, &mut self.aggregator, &self.lookups);
        }
        let questions = self.aggregator.take_questions();
        self.ask(questions);
    }

    fn end_slice_if_due(&mut self) -> bool {
        let Some(clock) = &self.clock else { return false };
        let is_due = self.horizon >= clock.due();
        let has_stepped = !is_due && clock.has_stepped(read_clocks());
        if !is_due && !has_stepped && !self.is_slice_full() {
            return false;
        }
        let may_last = is_due && self.is_quiet() && !self.aggregator.has_fleeting_names();
        if may_last && self.clock.as_mut().is_some_and(SliceClock::prolong) {
            self.aggregator.tidy();
        } else {
            self.end_slice();
        }
        self.marks = [self.marks[1], (self.horizon, self.aggregator.samples_taken)];
        if has_stepped {
            self.set_clock(self.horizon);
        }
        true
    }

    fn is_slice_full(&self) -> bool {
        let most_entries = ENTRIES_PER_SLICE.max(ENTRIES_PER_CPU * self.sampler.cpu_count());
        // Symbols leave memory with their slice, which cannot overtake one that waits.
        let can_free_symbols = self.aggregator.ended_slices() == 0;
        self.aggregator.slice_entries() > most_entries
            || can_free_symbols && self.namer.symbol_bytes() > SYMBOL_BYTES_PER_SLICE
    }

    /// Ends the open slice at the horizon, and gives its number.
    fn end_slice(&mut self) -> u64 {
        let heading = self.take_heading();
        let number = self.aggregator.end_slice(heading);
        self.quiet.iter_mut().for_each(|quiet| quiet.end_slice(self.aggregator.samples_taken));
        if let Some(clock) = &self.clock {
            self.aggregator.begin_slice(clock.start, clock.clocks);
        }
        number
    }

    /// Has the open slice, which is empty, begin at `time` by the clocks as they are now.
    fn set_clock(&mut self, time: u64) {
        let clock = self.clock.insert(SliceClock::new(time, read_clocks()));
        self.aggregator.begin_slice(clock.start, clock.clocks);
    }

    /// The last slice also holds the caveats of the recording as a whole.
    fn end_last_slice(&mut self) -> u64 {
        let mut heading = self.take_heading();
        heading.details.caveats.extend(last_caveats(&self.sampler));
        self.clock = None;
        self.aggregator.end_slice(heading)
    }

    /// The open slice's times, and what the counters say of them.
    fn take_heading(&mut self) -> DetailedSlice {
        self.namer.forget_symbol_bytes();
        let times = self.clock.as_mut().map(|clock| clock.cut(self.horizon)).unwrap_or_default();
        let lowered = self.budget.as_mut().and_then(|budget| budget.take_caveat(self.horizon));
        let mut slice = self.headings.next(&mut self.sampler, times, lowered);
        if let Some(waits) = &mut self.waits {
            Waits::count_running(&mut self.sampler, &mut self.aggregator);
            waits.describe(&mut self.sampler, &mut slice);
        }
        slice
    }

    fn hand_over_slices(&mut self) {
        while let Some(closed) = self.aggregator.close_settled_slice(self.answered_through) {
            let mut so_far = self.writer.caveats();
            // A counter that has moved since is no longer at zero.
            so_far.retain(|caveat| !matches!(caveat, Caveat::StayedAtZero { .. }));
            so_far.extend(closed.slice.details.caveats.iter().cloned());
            drop(so_far);
            let order = self.order.take_if(|(number, _)| *number == closed.number);
            self.namer.offer(closed, order.map(|(_, order)| order));
        }
    }

    fn follow_hotplug(&mut self) {
        let known_notes = self.sampler.notes().len();
        match self.sampler.follow_hotplug() {
            Ok(false) => {}
            Ok(true) => {
                tracing::info!(
                    "a CPU came online or KVM was loaded, and counters were opened anew"
                );
                self.aggregator
                    .add_changes([(self.horizon, Change::GapBegins), (now(), Change::GapEnds)]);
                (self.recent_changes, self.urgency) = (1, Urgency::Now);
            }
            Err(error) => tracing::warn!("a CPU that came online cannot be sampled: {error}"),
        }
        for note in &self.sampler.notes()[known_notes..] {
            tracing::warn!("{note}");
        }
    }

    fn watch_load(&mut self) {
        let is_pressed = mem::take(&mut self.is_pressed);
        let change = self.overload.as_mut().and_then(|overload| overload.update(now(), is_pressed));
        if let Some(with_stacks) = change {
            self.sampler.resume_with_stacks(with_stacks);
        }
    }

    fn keep_to_budget(&mut self) {
        let time = now();
        let Some(budget) = self.budget.as_mut().filter(|budget| budget.is_due(time)) else {
            return;
        };
        let samples = self.aggregator.samples_by_channel.clone();
        let so_far = Use { time, cpu_seconds: cpu_time().as_secs_f64(), samples };
        if let Some(divisors) = budget.judge(&so_far, self.sampler.cpu_count()) {
            self.sampler.divide_rates(divisors);
            budget.note_change(time..now());
            *self.writer.rate_divisor() = budget.largest_divisor();
        }
    }

    fn report(&mut self) {
        let taken = self.aggregator.samples_taken;
        let (since, before) = self.marks[0];
        let mut totals = self.writer.totals();
        totals.samples += taken - mem::replace(&mut self.samples_reported, taken);
        totals.samples_per_second =
            (taken - before) as f64 * 1e9 / self.horizon.saturating_sub(since).max(1) as f64;
        totals.processes = self.aggregator.process_count();
        *self.writer.drained_at() = Some(self.horizon);
    }
}
