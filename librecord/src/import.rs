//! Running the recorder on what another profiler recorded. Nothing is in a hurry here, so where a
//! live recording would drop something, this waits.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use libcontrol::settings::{Depth, Separate};
use libperf::procfs::{self, Module};
use libperf::sampling::{Attachments, Batch, Change, Sample};
use libstore::{Account, Caveats, DetailedSlice, Event, EventId, Host, ImageKey, Loss};
use libstore::{SessionDir, Slice, Time};

use crate::aggregate::{Aggregator, Channel, Scope, Setup, StackLimits};
use crate::model::{Clocks, Code, ENTRIES_PER_SLICE, Hierarchies, Origin, Reply, Request};
use crate::model::{RuntimeSetup, SLICE, StreamInfo, next_slice_start};
use crate::name::{Fate, Namer, Order, Outcome, RecordedFiles, running_kernel};
use crate::profiler::{Error, wait_for};
use crate::write::WriteQueue;

/// As under `operf`.
const TICK: Time = 10_000_000;
/// So many records make a round. The samples of one fit in the room for those that await a table.
const ROUND_WITH_COPIES: usize = 128;
const ROUND: usize = 4096;
/// Longer than parsers may take on all the candidates for one file. It guards against a lost reply.
const PATIENCE: Duration = Duration::from_secs(600);

/// What is known of a recording before its first sample. Times are on its records' clock.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Recording {
    /// The machine.
    pub host: Host,
    /// Tells its processes from those of other recordings.
    pub boot: [u8; 16],
    /// Each event, and whether its samples have stacks.
    pub events: Vec<(Event, bool)>,
    /// The size of a stack's copy; 0 if there are none.
    pub stack_copy: usize,
    /// The most addresses that the kernel put in a call chain.
    pub longest_chain: usize,
    /// What is to be told apart.
    pub separate: Separate,
    /// From its first record to just after its last.
    pub span: Range<u64>,
    /// The time of day less the records' time.
    pub clock_offset: Time,
    /// The kernel's build ID.
    pub kernel_id: Option<Vec<u8>>,
    /// Where the kernel's code was, if that is known and any of it was sampled.
    pub kernel_text: Option<Range<u64>>,
    /// The kernel's modules.
    pub modules: Vec<Module>,
    /// Those that were running when it began.
    pub processes: Vec<procfs::Process>,
    /// What reports must say of any part of it.
    pub caveats: Caveats,
}

/// Takes a recording's changes and samples in the order of time, and writes them to a session. Like
/// a [`Profiler`](crate::Profiler), it needs a program that answers `--serve-parser`.
pub struct Importer {
    aggregator: Aggregator,
    namer: Namer,
    replies: Receiver<Reply>,
    writer: WriteQueue,
    /// What all slices have in common.
    heading: DetailedSlice,
    has_stacks: Vec<bool>,
    clocks: Clocks,
    /// That of the open slice, as a time of day.
    start: Time,
    /// The losses in the open slice.
    losses: Vec<Loss>,
    /// The slice that is being named and written.
    last_slice: Option<Outcome>,
    /// The time of the latest record, and of the last round's.
    now: u64,
    horizon: u64,
    end: u64,
    round: usize,
    left_in_round: usize,
}

impl Importer {
    /// Takes the session directory's lock.
    pub fn start(
        session: SessionDir,
        recording: Recording,
        files: Arc<dyn RecordedFiles>,
    ) -> Result<Self, Error> {
        let (store, writer) = (session.current(), WriteQueue::open(session)?);
        let kernel = kernel_of(&recording, &*files);
        let (sender, replies) = mpsc::channel();
        let reply = move |reply| _ = sender.send(reply);
        let namer = Namer::start(&store, writer.clone(), Vec::new(), Some(files), reply)
            .map_err(|source: io::Error| libstore::Error::Io { path: store, source })?;
        if recording.kernel_text.is_some() {
            namer.submit_patiently(vec![Request::Kernel(kernel.clone())]);
        }
        writer.run(|store| store.writer().map(drop))?;

        let clocks = Clocks { offset: recording.clock_offset, boot: recording.clock_offset };
        let mut aggregator = Aggregator::new(setup(&recording, kernel, clocks));
        if let Some(text) = &recording.kernel_text
            && let Ok(Reply::Kernel(layout)) = replies.recv_timeout(PATIENCE)
        {
            aggregator.add_reply(Reply::Kernel(layout.moved_to(text.start)), 0);
        }
        let Range { start: now, end } = recording.span;
        let start = clocks.time_of_day(now);
        aggregator.begin_slice(start, clocks);
        aggregator.set_modules(recording.modules);
        aggregator.add_recorded_processes(&recording.processes);

        let (events, has_stacks): (Vec<_>, Vec<_>) = recording.events.into_iter().unzip();
        let account = |event| Account { event: EventId(event), ..Account::default() };
        let accounts = (0..events.len() as u32).map(account).collect();
        let heading = Slice { host: recording.host, events, accounts, ..Slice::default() };
        let mut heading = DetailedSlice::from(heading);
        heading.details.caveats = recording.caveats;
        let round = if recording.stack_copy > 0 { ROUND_WITH_COPIES } else { ROUND };
        Ok(Self {
            aggregator,
            namer,
            replies,
            writer,
            heading,
            has_stacks,
            clocks,
            start,
            losses: Vec::new(),
            last_slice: None,
            now,
            horizon: now,
            end,
            round,
            left_in_round: round,
        })
    }

    /// Takes something that alters the meaning of later samples.
    pub fn add_change(&mut self, time: u64, change: Change) -> Result<(), Error> {
        self.go_on_to(time)?;
        self.aggregator.apply_change(self.now, change);
        Ok(())
    }

    /// Takes a sample of the event at this position. Its `registers` may be missing.
    pub fn add_sample(
        &mut self,
        event: usize,
        cpu: u32,
        sample: Sample<'_>,
        registers: &[[u8; 8]],
    ) -> Result<(), Error> {
        self.go_on_to(sample.time)?;
        let has_stacks = self.has_stacks[event];
        let stream = StreamInfo { channel: event, cpu, has_stacks, has_copies: has_stacks };
        let mut attachments = Attachments::default();
        attachments.registers = registers;
        self.aggregator.add_sample(&Sample { time: self.now, ..sample }, attachments, stream);
        Ok(())
    }

    /// Takes a count of samples that are missing at about the time of the last record.
    pub fn add_loss(&mut self, loss: Loss) {
        match self.losses.iter_mut().find(|it| (it.event, it.cause) == (loss.event, loss.cause)) {
            Some(known) => known.samples = known.samples.saturating_add(loss.samples),
            None => self.losses.push(loss),
        }
    }

    /// Returns once all is on disk, and the directory is free.
    pub fn finish(mut self) -> Result<(), Error> {
        self.go_on_to(self.end)?;
        self.end_slice(self.clocks.time_of_day(self.now) + 1, Fate::StoreAsLast)?;
        self.last_slice.take().map_or(Ok(()), wait_for)?;
        Ok(self.writer.run(|store| store.flush())?)
    }

    /// A record that is out of order takes the time of the one before it.
    #[inline]
    fn go_on_to(&mut self, time: u64) -> Result<(), Error> {
        let time = time.min(self.end.saturating_sub(1)).max(self.now);
        let (time_of_day, due) = (self.clocks.time_of_day(time), next_slice_start(self.start));
        if time_of_day >= due {
            self.end_slice(due, Fate::Store)?;
            // One slice stands for all of a quiet time, which is no gap.
            let quiet_until = next_slice_start(time_of_day) - SLICE;
            if quiet_until > due {
                self.end_slice(quiet_until, Fate::Store)?;
            }
        } else if self.left_in_round == 0 {
            self.end_round();
            if self.aggregator.slice_entries() > ENTRIES_PER_SLICE && time_of_day > self.start {
                self.end_slice(time_of_day, Fate::Store)?;
            }
        }
        self.left_in_round -= 1;
        self.now = time;
        Ok(())
    }

    /// Gets every unwind table that samples wait for. Time stands still meanwhile, or the
    /// aggregator would give up on them.
    fn end_round(&mut self) {
        let no_streams: &mut [Batch<'_>] = &mut [];
        while self.ask() {
            self.aggregator.advance(no_streams, self.horizon);
        }
        (self.horizon, self.left_in_round) = (self.now, self.round);
        self.aggregator.advance(no_streams, self.horizon);
    }

    /// Has the aggregator's requests carried out. Returns whether it has got any table.
    fn ask(&mut self) -> bool {
        let mut requests = self.aggregator.take_questions().requests;
        // No file goes away that is still there.
        requests.retain(|request| !matches!(request, Request::Capture(..)));
        let tables = requests.iter().filter(|it| matches!(it, Request::Unwind(..))).count();
        self.namer.submit_patiently(requests);
        let mut awaited = tables;
        while awaited > 0
            && let Ok(reply) = self.replies.recv_timeout(PATIENCE)
        {
            awaited -= usize::from(matches!(reply, Reply::Unwind { .. } | Reply::DumpRead(..)));
            self.aggregator.add_reply(reply, self.now);
        }
        awaited < tables
    }

    fn end_slice(&mut self, end: Time, fate: Fate) -> Result<(), Error> {
        self.end_round();
        let mut heading = self.heading.clone();
        (heading.start, heading.end) = (std::mem::replace(&mut self.start, end), end);
        heading.losses.append(&mut self.losses);
        self.aggregator.end_slice(heading);
        self.aggregator.begin_slice(end, self.clocks);
        self.last_slice.take().map_or(Ok(()), wait_for)?;
        let (order, outcome) = Order::new(fate);
        self.namer.offer(self.aggregator.close_slice().unwrap_or_default(), Some(order));
        self.last_slice = Some(outcome);
        Ok(())
    }
}

impl Drop for Importer {
    fn drop(&mut self) {
        let _ = self.last_slice.take().map(wait_for);
        self.writer.release();
    }
}

fn kernel_of(recording: &Recording, files: &dyn RecordedFiles) -> Arc<Code> {
    let label = Path::new("kallsyms");
    let key = match &recording.kernel_id {
        Some(id) => ImageKey::BuildId(id.clone()),
        None if recording.kernel_text.is_some() && files.has_this_kernel() => {
            return running_kernel(label);
        }
        None => ImageKey::of_circumstances(&recording.boot),
    };
    Code::new(label, Origin::Kernel(key))
}

fn setup(recording: &Recording, kernel: Arc<Code>, clocks: Clocks) -> Setup {
    let channel = |(event, has_stacks): &(Event, bool)| Channel {
        counts_kernel: event.kernel,
        is_flat: !has_stacks,
        ..Channel::default()
    };
    Setup {
        channels: recording.events.iter().map(channel).collect(),
        has_waits: false,
        task_clock: None,
        separate: recording.separate,
        stacks: StackLimits::new(
            Depth::MAX.get().into(),
            recording.longest_chain,
            recording.stack_copy,
        ),
        threads: crate::threads::of_this_machine(),
        runtimes: RuntimeSetup::default(),
        kernel,
        kernel_text: recording.kernel_text.clone(),
        hierarchies: Hierarchies { ids_are_unified: true, has_legacy: false },
        scope: Scope::System,
        tick: TICK,
        clocks,
        boot: recording.boot,
    }
}
