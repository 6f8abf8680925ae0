//! A made-up day of a busy host, with stacks and processes.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use libimage::SymbolTable;
use libstore::{
    Account, CallTree, Context, ContextId, DetailedSlice, Event, EventId, Frame, Image, ImageId,
    ImageKey, ImageKind, Process, ProcessId, Retention, SECOND, Sample, Sampling, SessionDir,
    Slice, Stack, ThreadState, Ticks, Unit, Writer,
};

use crate::Result;

/// 2024-03-01 00:00:00 UTC.
const START: i64 = 1_709_251_200;
const MINUTES: i64 = 24 * 60;
const RATE: u64 = 97;
const PROGRAMS: u64 = 60;
const FUNCTIONS: u64 = 4000;
const FUNCTION_BYTES: u64 = 256;
/// The programs below this are services with pools of workers. The others start anew each minute.
const SERVICES: u64 = 20;
const WORKERS: u64 = 16;
const COMMAND_LINE_BYTES: usize = 4000;
/// For this minute, the last program takes a third of the machine.
const SPIKE: i64 = 3 * 60 + 12;
/// Where stacks recur, each program has so many, and a day meets about a million in all.
const STACKS: u64 = 30_000;

/// What a day's samples are like.
#[derive(Clone, Copy)]
pub(crate) enum Day {
    /// Two events and waits, in slices of a minute. Each has so many rows of several samples, and
    /// hardly two of their stacks are alike.
    Merged { rows: u64 },
    /// One busy CPU, as the daemon writes it: in slices of ten seconds, where each sample has its
    /// own second. Stacks recur, by Zipf's law.
    #[allow(dead_code, reason = "only the benchmark of reports has it")]
    Recorded,
}

/// Some samples of one process with one stack.
struct Row {
    program: u64,
    worker: u64,
    /// From the root.
    frames: Vec<Frame>,
    event: u32,
    count: u64,
    /// That of each sample.
    period: u64,
    tick: u32,
}

struct Dice(u64);

impl Dice {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// One of `0..count`, where each doubling of the number is as likely as the last.
    fn popular(&mut self, count: u64) -> u64 {
        ((count as f64 + 1.0).powf(self.uniform()) as u64 - 1).min(count - 1)
    }

    /// A walk through a program's call graph from its root: a trunk, and then ever more forks.
    fn stack(&mut self, program: u64) -> Vec<Frame> {
        let (mut frames, mut function) = (Vec::new(), 0);
        while frames.len() < 8 || frames.len() < 60 && self.uniform() < 0.9 {
            frames
                .push(Frame { image: ImageId(program as u32), offset: function * FUNCTION_BYTES });
            let forks = frames.len() > 5 && self.uniform() < 0.6;
            let callee = if forks { self.popular(12) } else { 0 };
            function = (function * 31 + callee * 977 + 1) % FUNCTIONS;
        }
        frames
    }

    fn program(&mut self, minute: i64) -> u64 {
        let is_spike = minute == SPIKE && self.uniform() < 0.33;
        if is_spike { PROGRAMS - 1 } else { self.popular(PROGRAMS) }
    }

    fn merged_row(&mut self, minute: i64, row: u64) -> Row {
        let program = self.program(minute);
        let mut frames = self.stack(program);
        let count = 1 + self.popular(60);
        let (event, period) = match row % 4 {
            0 | 1 => (0, SECOND as u64 / RATE),
            2 => (1, 1 + self.popular(5000)),
            _ => (2, 1000 * (1 + self.popular(500_000))),
        };
        let waiting =
            Frame { image: ImageId(PROGRAMS as u32), offset: ThreadState::Sleeping as u64 };
        frames.extend((event == 2).then_some(waiting));
        Row { program, worker: row / 4 % WORKERS, frames, event, count, period, tick: 0 }
    }

    fn recorded_row(&mut self, minute: i64, row: u64) -> Row {
        let program = self.program(minute);
        let seed = fastrand::Rng::with_seed(program * STACKS + self.popular(STACKS)).u64(..);
        let (frames, period) = (Self(seed).stack(program), SECOND as u64 / RATE);
        let (worker, tick) = (row % WORKERS, (row / RATE) as u32);
        Row { program, worker, frames, event: 0, count: 1, period, tick }
    }
}

fn path(program: u64) -> String {
    format!("/usr/bin/program{program}")
}

fn image(program: u64) -> Image {
    let key = ImageKey::BuildId(program.to_le_bytes().repeat(2));
    Image { key, kind: ImageKind::Binary, paths: vec![path(program).into()] }
}

/// Names of 60 to 700 bytes, as templates make them.
fn symbols() -> Vec<u8> {
    let function = |index: u64| {
        let arguments = "std::vector<std::pair<Key, Value>>, ".repeat((index % 19) as usize);
        let name =
            format!("storage::engine::Table<{arguments}Allocator>::function{index}(Row const&)");
        (index * FUNCTION_BYTES, FUNCTION_BYTES, name)
    };
    SymbolTable::from_functions((0..FUNCTIONS).map(function)).encode()
}

fn process(program: u64, worker: u64, minute: i64) -> Process {
    let run = if program < SERVICES { 0 } else { minute };
    let mut process = Process::default();
    process.boot = [1; 16];
    process.pid = (1000 + (run as u64 * PROGRAMS + program) * WORKERS + worker) as u32;
    process.start = (START + run * 60) * SECOND;
    process.executable = path(program).into();
    process.command = format!("program{program}").into();
    let options = "x".repeat(if program.is_multiple_of(4) { COMMAND_LINE_BYTES } else { 40 });
    process.command_line = format!("program{program}\0--job={run}\0--options={options}").into();
    process
}

fn events() -> Vec<Event> {
    let [(blocked, _), ..] = Event::of_waits(RATE);
    let sampled = |name: &str, clock| Event {
        name: name.into(),
        description: "made up".into(),
        sampling: Sampling::Rate(RATE),
        pmu: "software".into(),
        clock,
        ..blocked.clone()
    };
    vec![sampled("CPU_CLOCK", true), sampled("PAGE_FAULTS", false), blocked]
}

/// The `seconds` count from the day's start. It has the first so many of [`events`].
fn slice(seconds: Range<i64>, event_count: u32, rows: &[Row]) -> DetailedSlice {
    let (mut calls, mut samples) = (CallTree::default(), Vec::new());
    for &Row { program, ref frames, event, count, period, .. } in rows {
        let Some((&leaf, callers)) = frames.split_last() else { continue };
        samples.push(Sample {
            event: EventId(event),
            context: ContextId(program as u32),
            stack: Stack::Complete,
            leaf,
            caller: callers.iter().fold(None, |caller, &frame| Some(calls.call(caller, frame))),
            count,
            period: count * period,
        });
    }
    let context = |program| Context {
        application: path(program).into(),
        command: format!("program{program}").into(),
        ..Context::default()
    };
    let mut slice = Slice {
        start: (START + seconds.start) * SECOND,
        end: (START + seconds.end) * SECOND,
        samples,
        calls: calls.into_calls(),
        events: events(),
        images: (0..PROGRAMS).map(image).chain([ThreadState::image()]).collect(),
        contexts: (0..PROGRAMS).map(context).collect(),
        ..Slice::default()
    };
    slice.host.name = "busy".into();
    let account = |event| Account { event: EventId(event), ..Account::default() };
    slice.accounts = (0..event_count).map(account).collect();
    let mut slice = DetailedSlice::from(slice);
    slice.events[2].1 = Unit::Nanoseconds;
    slice.events.truncate(event_count as usize);
    let mut ids = HashMap::new();
    for (row, &Row { program, worker, tick, .. }) in slice.samples.iter_mut().zip(rows) {
        let worker = if program < SERVICES { worker } else { 0 };
        row.tick = tick;
        row.process = Some(*ids.entry((program, worker)).or_insert_with(|| {
            slice.processes.push(process(program, worker, seconds.start / 60));
            ProcessId::at(slice.processes.len() - 1)
        }));
    }
    slice
}

/// Gives the samples of `CPU_CLOCK` in each program.
pub(crate) fn write(session: &Path, day: Day) -> Result<Vec<u64>> {
    let mut writer = Writer::open(&SessionDir::new(session).current(), Retention::default())?;
    let (mut dice, symbols) = (Dice(1), symbols());
    (0..PROGRAMS).try_for_each(|program| writer.save_symbols(&image(program).key, 1, &symbols))?;
    let (length, event_count) = if let Day::Recorded = day { (10, 1) } else { (60, 3) };
    let mut samples = vec![0; PROGRAMS as usize];
    for start in (0..MINUTES * 60).step_by(length as usize) {
        let minute = start / 60;
        let rows: Vec<Row> = match day {
            Day::Merged { rows } => (0..rows).map(|row| dice.merged_row(minute, row)).collect(),
            Day::Recorded => (0..10 * RATE).map(|row| dice.recorded_row(minute, row)).collect(),
        };
        for row in rows.iter().filter(|row| row.event == 0) {
            samples[row.program as usize] += row.count;
        }
        let mut slice = slice(start..start + length, event_count, &rows);
        if let Day::Recorded = day {
            slice.details.ticks = Ticks::new(slice.start, SECOND);
        }
        writer.append_detailed(slice)?;
    }
    writer.sync()?;
    Ok(samples)
}
