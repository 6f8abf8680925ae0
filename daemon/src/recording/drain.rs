//! The loop that empties the rings. It waits for nothing but them.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::Duration;

use libperf::procfs;
use libperf::sampling::{Change, Sampler, Target, Throttling, now};
use libstore::{Account, Cause, Caveat, Caveats, EventId, Loss};

use super::overload::Overload;
use super::period_check;
use super::slice_clock::SliceClock;
use crate::naming::{Reply, Request, Topic};
use crate::recorder::Recorder;
use crate::sink::{Delivery, Inlet, time_of_day};

/// A program that runs for twice this long is sampled, and read, while it is still there.
const TICK: Duration = Duration::from_millis(125);
/// The tick of a machine that has had no change, and hardly a sample, for `QUIET`.
const IDLE_TICK: Duration = Duration::from_millis(500);
const QUIET: u64 = 5_000_000_000;
/// After a change, others are left to gather for this long.
const HOLD_OFF: Duration = Duration::from_millis(25);
/// Sampling begins after this long, even if a process holds up the first scan.
const LONGEST_START: u64 = 30_000_000_000;
/// A slice is closed early to bound its memory, and that of the symbols which wait for it.
const ENTRIES_PER_SLICE: usize = 100_000;
const ENTRIES_PER_CPU: usize = 4096;
const SYMBOL_BYTES_PER_SLICE: usize = 8 << 20;

pub(super) enum Command {
    Ping(Sender<()>),
    Enable(Sender<()>),
    Cut(Sender<Delivery>),
    Finish(Sender<Delivery>),
}

pub(super) struct Drain {
    sampler: Sampler,
    recorder: Recorder,
    replies: Receiver<Reply>,
    template: Delivery,
    sink: Inlet,
    overload: Option<Overload>,
    /// `None` until sampling begins.
    clock: Option<SliceClock>,
    /// All that happened before this time has been recorded.
    horizon: u64,
    unanswered: Vec<Topic>,
    had_changes: bool,
    lively_at: u64,
    is_pressed: bool,
    devices: DeviceEvents,
    /// The time and the samples taken at the last two regular cuts.
    marks: [(u64, u64); 2],
    samples_reported: u64,
}

impl Drain {
    pub(super) fn new(
        sampler: Sampler,
        recorder: Recorder,
        replies: Receiver<Reply>,
        template: Delivery,
        sink: Inlet,
        can_shed: bool,
    ) -> Self {
        Self {
            sampler,
            recorder,
            replies,
            template,
            sink,
            overload: can_shed.then(Overload::default),
            clock: None,
            horizon: 0,
            unanswered: Vec::new(),
            had_changes: false,
            lively_at: now(),
            is_pressed: false,
            devices: DeviceEvents::open(),
            marks: [(0, 0); 2],
            samples_reported: 0,
        }
    }

    /// Takes commands once `questions` are answered, until told to finish or left alone.
    pub(super) fn run(&mut self, questions: Vec<Request>, commands: &Receiver<Command>) {
        self.unanswered = questions.iter().filter_map(Request::topic).collect();
        self.template.namer.submit(questions);
        self.recorder.set_modules(procfs::modules());
        let deadline = now() + LONGEST_START;
        while !self.unanswered.is_empty() && now() < deadline {
            self.step();
        }
        loop {
            match commands.try_recv() {
                Err(TryRecvError::Empty) => self.step(),
                Err(TryRecvError::Disconnected) => return,
                Ok(Command::Ping(done)) => _ = done.send(()),
                Ok(Command::Enable(done)) => {
                    self.clock = Some(SliceClock::new(now(), time_of_day()));
                    self.marks = [(now(), 0); 2];
                    self.sampler.set_enabled(true);
                    let _ = done.send(());
                }
                Ok(Command::Cut(slice)) => {
                    self.catch_up();
                    let _ = slice.send(self.cut());
                }
                Ok(Command::Finish(slice)) => {
                    self.sampler.set_enabled(false);
                    self.catch_up();
                    self.recorder.resume_deferred(true);
                    let _ = slice.send(self.cut_last());
                    return;
                }
            }
        }
    }

    fn step(&mut self) {
        let until_due =
            self.clock.as_ref().map_or(u64::MAX, |clock| clock.due().saturating_sub(now()));
        let tick = if self.horizon > self.lively_at + QUIET { IDLE_TICK } else { TICK };
        let timeout = if self.had_changes { HOLD_OFF } else { tick };
        self.sampler.wait(timeout.min(Duration::from_nanos(until_due)), !self.had_changes);
        let devices_changed = self.devices.have_changed();
        if devices_changed {
            self.recorder.set_modules(procfs::modules());
        }
        let was_cut = self.drain();
        if devices_changed || was_cut {
            self.follow_hotplug();
        }
        self.watch_load();
        self.report();
    }

    /// Records all that has happened, closing slices on the way. Returns whether it closed any.
    fn drain(&mut self) -> bool {
        let (start, mut was_cut) = (now(), false);
        loop {
            let due = self.clock.as_ref().map_or(u64::MAX, SliceClock::due);
            self.round(due);
            let Some(clock) = &self.clock else { return false };
            let has_stepped = self.horizon < due && clock.has_stepped(now(), time_of_day());
            if self.horizon >= due || has_stepped || self.is_slice_full() {
                let delivery = self.cut();
                self.sink.offer(delivery);
                self.marks = [self.marks[1], (self.horizon, self.recorder.samples_taken)];
                was_cut = true;
            }
            if has_stepped {
                self.clock = Some(SliceClock::new(
                    self.horizon,
                    time_of_day() - (now() - self.horizon) as i64,
                ));
            }
            if self.horizon >= start {
                return was_cut;
            }
        }
    }

    fn round(&mut self, limit: u64) {
        for reply in self.replies.try_iter().take(1024) {
            self.unanswered.retain(|&topic| Some(topic) != reply.topic());
            self.recorder.add_reply(reply, now());
        }
        // Whatever a sample from before now depends on was in its ring before now.
        self.horizon = now().min(limit);
        let mut changes = Vec::new();
        self.sampler.read_changes(&mut changes);
        self.had_changes = !changes.is_empty();
        self.recorder.add_changes(changes);
        self.is_pressed |=
            self.sampler.read_samples(|batches| self.recorder.advance(batches, self.horizon));
        self.template.namer.submit(self.recorder.take_requests());
    }

    fn is_slice_full(&self) -> bool {
        self.recorder.slice_entries()
            > ENTRIES_PER_SLICE.max(ENTRIES_PER_CPU * self.sampler.cpu_count())
            || self.template.namer.bytes_read() > SYMBOL_BYTES_PER_SLICE
    }

    /// Records every sample so far, even those that wait for an unwind table.
    fn catch_up(&mut self) {
        let start = now();
        self.drain();
        while self.recorder.has_deferred_before(start) {
            self.sampler.wait(HOLD_OFF, false);
            self.drain();
        }
        self.report();
    }

    fn cut(&mut self) -> Delivery {
        let mut delivery = self.template.with(self.recorder.close_slice(self.horizon));
        self.template.namer.forget_bytes_read();
        let slice = &mut delivery.closed.slice;
        let times = self.clock.as_mut().map(|clock| clock.cut(self.horizon)).unwrap_or_default();
        (slice.start, slice.end, slice.host.cpus) =
            (times.start, times.end, self.sampler.cpu_count() as u32);
        for (usage, event) in self.sampler.take_usage().into_iter().zip((0..).map(EventId)) {
            let libperf::sampling::Usage { enabled, running, throttled, uncounted, lost } = usage;
            slice.accounts.push(Account { event, enabled, running, throttled, uncounted });
            let loss = Loss { event: Some(event), cause: Cause::RingOverflow, samples: lost };
            slice.losses.extend((lost > 0).then_some(loss));
        }
        self.add_caveats(&mut delivery.closed.caveats);
        delivery
    }

    /// The last slice also holds the caveats of the recording as a whole.
    fn cut_last(&mut self) -> Delivery {
        let mut delivery = self.cut();
        let follows_tasks = self.sampler.target() != Target::System;
        for (event, periods) in self.sampler.periods() {
            let caveats = period_check::caveats(event, periods, follows_tasks);
            self.sink.caveats().extend(caveats.iter().cloned());
            delivery.closed.caveats.extend(caveats);
        }
        delivery
    }

    /// Adds the counters' caveats to a slice's, and all of those to the profiler's.
    fn add_caveats(&mut self, caveats: &mut Caveats) {
        for Throttling { event, cpu, usage, .. } in self.sampler.take_throttling() {
            let (throttled, running) = (usage.throttled, usage.running);
            caveats.add(Caveat::Throttled { event, cpu, throttled, running });
        }
        let at_zero = self.sampler.events_at_zero().into_iter();
        caveats.extend(at_zero.map(|event| Caveat::StayedAtZero { event }));
        let mut so_far = self.sink.caveats();
        // A counter that has moved since is no longer at zero.
        so_far.retain(|caveat| !matches!(caveat, Caveat::StayedAtZero { .. }));
        so_far.extend(caveats.iter().cloned());
    }

    fn follow_hotplug(&mut self) {
        let known_notes = self.sampler.notes().len();
        match self.sampler.follow_hotplug() {
            Ok(false) => {}
            Ok(true) => {
                tracing::info!(
                    "a CPU came online or KVM was loaded, and counters were opened anew"
                );
                self.recorder
                    .add_changes([(self.horizon, Change::GapBegins), (now(), Change::GapEnds)]);
                self.had_changes = true;
            }
            Err(error) => tracing::warn!("a CPU that came online cannot be sampled: {error}"),
        }
        for note in &self.sampler.notes()[known_notes..] {
            tracing::warn!("{note}");
        }
    }

    fn watch_load(&mut self) {
        let is_pressed = std::mem::take(&mut self.is_pressed);
        let change = self.overload.as_mut().and_then(|overload| overload.update(now(), is_pressed));
        if let Some(with_stacks) = change {
            self.sampler.resume_with_stacks(with_stacks);
        }
    }

    fn report(&mut self) {
        let taken = self.recorder.samples_taken;
        if self.had_changes || taken > self.samples_reported + 2 {
            self.lively_at = self.horizon;
        }
        let (since, before) = self.marks[0];
        let mut totals = self.sink.totals();
        totals.samples += taken - std::mem::replace(&mut self.samples_reported, taken);
        totals.samples_per_second =
            (taken - before) as f64 * 1e9 / self.horizon.saturating_sub(since).max(1) as f64;
        totals.processes = self.recorder.process_count();
        *self.sink.drained_at() = Some(self.horizon);
    }
}

/// The kernel's count of its events about devices, among them CPUs and modules.
struct DeviceEvents {
    counter: Option<File>,
    last: [u8; 24],
}

impl DeviceEvents {
    fn open() -> Self {
        let mut events =
            Self { counter: File::open("/sys/kernel/uevent_seqnum").ok(), last: [0; 24] };
        events.have_changed();
        events
    }

    fn have_changed(&mut self) -> bool {
        let mut count = [0; 24];
        let is_read = self.counter.as_ref().is_some_and(|file| file.read_at(&mut count, 0).is_ok());
        is_read && std::mem::replace(&mut self.last, count) != count
    }
}
