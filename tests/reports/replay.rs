//! Writing stores sample by sample, and running the tools on them.

use std::path::{Path, PathBuf};
use std::process::Command;

use harness::{Outcome, run};
use libimage::SymbolTable;
use libstore::{
    Account, CallTree, Caveats, Context, ContextId, DetailedSlice, Event, EventId, Frame, Host,
    Image, ImageId, ImageKey, ImageKind, Process, ProcessId, Retention, SECOND, Sample, Sampling,
    SessionDir, Slice, SourceFrame, Stack, Ticks, Time, Unit, Writer,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::program::shell;

/// 2024-03-01 03:00:00 UTC.
pub(crate) const START: Time = 1_709_262_000 * SECOND;
pub(crate) const MILLISECOND: Time = SECOND / 1000;
const FUNCTION_SIZE: u64 = 0x40;
pub(crate) const CYCLES: &str = "CPU_CLK_UNHALTED";

/// `workload(0, by_library)` as release 0.1.0 archived it. Never write it anew.
pub(crate) const FORMAT_1: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reports/format-1.tar.gz");

/// A place in an image.
pub(crate) type Place<'a> = (&'a Binary, u64);

/// An image, and the table that the daemon would have saved.
#[derive(Clone)]
pub(crate) struct Binary {
    pub(crate) image: Image,
    pub(crate) table: Option<Vec<u8>>,
}

impl Binary {
    /// One that exists nowhere, with a function every 0x100 bytes from 0x1000.
    pub(crate) fn invented(path: impl Into<PathBuf>, functions: &[&str]) -> Self {
        let path = path.into();
        let ImageKey::Circumstances(id) =
            ImageKey::of_circumstances(format!("{path:?}{functions:?}").as_bytes())
        else {
            unreachable!("that is what it makes")
        };
        let placed =
            (0x10..).zip(functions).map(|(index, name)| (index * 0x100, FUNCTION_SIZE, name));
        Self {
            image: Image {
                key: ImageKey::BuildId(id.into()),
                kind: ImageKind::Binary,
                paths: vec![path],
            },
            table: Some(SymbolTable::from_functions(placed).encode()),
        }
    }

    /// Four bytes into a function.
    pub(crate) fn at(&self, function: &str) -> Place<'_> {
        let table =
            SymbolTable::decode(self.table.clone().expect("a table")).expect("a sound table");
        let start =
            table.iter().find(|symbol| symbol.name == function).expect("the function exists").start;
        (self, start.0 + 4)
    }
}

pub(crate) fn event(name: &str, period: u64) -> Event {
    Event {
        name: name.into(),
        description: format!("what {name} counts"),
        code: 0x3c,
        unit_mask: 0,
        mask_description: String::new(),
        sampling: Sampling::Period(period),
        kernel: true,
        user: true,
        pmu: "cpu".into(),
        config: 0x3c,
        clock: name == "CPU_CLOCK",
    }
}

/// An event that is sampled 1,000 times a second.
pub(crate) fn at_a_rate(name: &str) -> Event {
    Event { sampling: Sampling::Rate(1000), ..event(name, 0) }
}

pub(crate) fn process(application: impl AsRef<Path>) -> Context {
    let application = application.as_ref().to_owned();
    Context {
        command: application.file_name().unwrap_or_default().into(),
        cgroup: "/".into(),
        application,
        ..Context::default()
    }
}

/// A process of root's that began a minute before [`START`]. Its executable is in `/usr/bin`.
pub(crate) fn running(pid: u32, arguments: &[&str]) -> Process {
    let mut process = Process::default();
    (process.boot, process.pid, process.parent) = ([7; 16], pid, 1);
    (process.uid, process.user) = (Some(0), "root".into());
    process.start = START - 60 * SECOND;
    process.executable = Path::new("/usr/bin").join(arguments[0]);
    process.command = arguments[0].into();
    process.command_line = arguments.join("\0").into();
    process
}

/// Ten seconds of samples. The public fields apply to the samples that are added next.
pub(crate) struct Recording {
    pub(crate) slice: Slice,
    pub(crate) caveats: Caveats,
    pub(crate) event: Event,
    pub(crate) context: Context,
    pub(crate) stack: Stack,
    pub(crate) process: Option<Process>,
    pub(crate) time: Time,
    /// The length of the slice's ticks; 0 for none.
    pub(crate) tick: Time,
    /// That of all its events, in place of their own.
    pub(crate) unit: Option<Unit>,
    pub(crate) source_frames: Vec<SourceFrame>,
    /// The process and the time of each of the slice's samples.
    moments: Vec<(Option<Process>, Time)>,
    calls: CallTree,
    binaries: Vec<Binary>,
}

impl Recording {
    pub(crate) fn at(seconds: i64) -> Self {
        let host = Host {
            name: "alpha".into(),
            kernel: "6.1.0".into(),
            architecture: std::env::consts::ARCH.into(),
            cpu_type: "i386/arch_perfmon".into(),
            cpu_name: "Intel Architectural Perfmon".into(),
            cpu_khz: 2_445_410,
            cpus: 2,
        };
        let start = START + seconds * SECOND;
        Self {
            slice: Slice { start, end: start + 10 * SECOND, host, ..Slice::default() },
            caveats: Caveats::default(),
            event: event(CYCLES, 100_000),
            context: process("/opt/demo"),
            stack: Stack::Complete,
            process: None,
            time: start,
            tick: 0,
            unit: None,
            source_frames: Vec::new(),
            moments: Vec::new(),
            calls: CallTree::default(),
            binaries: Vec::new(),
        }
    }

    /// One with ticks of a second, as the daemon writes it.
    pub(crate) fn by_the_second(seconds: i64) -> Self {
        Self { tick: SECOND, ..Self::at(seconds) }
    }

    /// Gives the next samples to `running`, in this second of the slice.
    pub(crate) fn during(&mut self, second: i64, running: &Process) -> &mut Self {
        self.time = self.slice.start + second * SECOND;
        self.context = process(&running.executable);
        self.process = Some(running.clone());
        self
    }

    /// The account of the current event, which starts out as counted throughout.
    pub(crate) fn account(&mut self) -> &mut Account {
        let known = self.slice.events.iter().position(|event| *event == self.event);
        let index = known.unwrap_or_else(|| {
            let (event, time) = (EventId(self.slice.events.len() as u32), 20 * SECOND as u64);
            self.slice.events.push(self.event.clone());
            self.slice.accounts.push(Account {
                event,
                enabled: time,
                running: time,
                ..Account::default()
            });
            event.0 as usize
        });
        &mut self.slice.accounts[index]
    }

    /// Adds `count` samples of a stack that is given from its root.
    pub(crate) fn add(&mut self, stack: &[Place], count: u64) -> &mut Self {
        let period =
            if let Sampling::Period(period) = self.event.sampling { period } else { 1_000_000 };
        self.add_weighing(stack, count, count * period)
    }

    /// The same for samples whose periods sum to `period`.
    pub(crate) fn add_weighing(&mut self, stack: &[Place], count: u64, period: u64) -> &mut Self {
        let mut frames: Vec<_> = stack.iter().map(|&place| self.frame(place)).collect();
        let leaf = frames.pop().expect("a leaf");
        let caller =
            frames.into_iter().fold(None, |caller, frame| Some(self.calls.call(caller, frame)));
        if self.slice.contexts.last() != Some(&self.context) {
            self.slice.contexts.push(self.context.clone());
        }
        let context = ContextId(self.slice.contexts.len() as u32 - 1);
        let event = self.account().event;
        self.moments.push((self.process.clone(), self.time));
        self.slice.samples.push(Sample {
            event,
            context,
            stack: self.stack,
            leaf,
            caller,
            count,
            period,
        });
        self
    }

    /// Writes it with its binaries' tables.
    pub(crate) fn append_to(self, writer: &mut Writer) {
        for Binary { image, table } in &self.binaries {
            table.iter().for_each(|table| writer.save_symbols(&image.key, 1, table).expect("room"));
        }
        writer.append_detailed(self.into_slice()).expect("a sound slice");
    }

    pub(crate) fn into_slice(self) -> DetailedSlice {
        let mut slice = DetailedSlice::from(Slice { calls: self.calls.into_calls(), ..self.slice });
        slice.details.caveats = self.caveats;
        slice.details.ticks = Ticks::new(slice.start, self.tick);
        slice.source_frames = self.source_frames;
        for (event, unit) in &mut slice.events {
            let of_waits = event.is_about_waits().then_some(Unit::Nanoseconds);
            *unit = self.unit.or(of_waits).unwrap_or(*unit);
        }
        for (row, (process, time)) in slice.samples.iter_mut().zip(self.moments) {
            row.tick = slice.details.ticks.at(time);
            row.process = process.as_ref().map(|_| ProcessId::at(slice.processes.len()));
            slice.processes.extend(process);
        }
        slice
    }

    fn frame(&mut self, (binary, offset): Place) -> Frame {
        let known = self.slice.images.iter().position(|image| *image == binary.image);
        let index = known.unwrap_or_else(|| {
            self.slice.images.push(binary.image.clone());
            self.binaries.push(binary.clone());
            self.binaries.len() - 1
        });
        Frame { image: ImageId(index as u32), offset }
    }
}

/// A session directory of its own, which is also where the tools run.
pub(crate) struct Session(TempDir);

impl Session {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary directory"))
    }

    pub(crate) fn of(recordings: impl IntoIterator<Item = Recording>) -> Self {
        let session = Self::new();
        session.write("current", recordings);
        session
    }

    /// One whose current store is that of [`FORMAT_1`].
    pub(crate) fn of_format_1() -> Self {
        let session = Self::new();
        shell(session.path(), &format!("tar -xzf {FORMAT_1:?}; mv var/lib/oprofile/samples ."));
        session
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn write(&self, name: &str, recordings: impl IntoIterator<Item = Recording>) {
        let store = SessionDir::new(self.path()).samples().join(name);
        let mut writer = Writer::open(&store, Retention::default()).expect("the store opens");
        recordings.into_iter().for_each(|recording| recording.append_to(&mut writer));
    }

    pub(crate) fn command(&self, tool: &str) -> Command {
        let mut command =
            Command::new(Path::new(env!("CARGO_BIN_EXE_opreport")).with_file_name(tool));
        command
            .current_dir(self.path())
            .arg("--session-dir=.")
            .env("TZ", "UTC0")
            .env("OPROFILE_CONFIG", self.path().join("daemonrc.toml"))
            .env("XDG_STATE_HOME", self.path().join("state"))
            .env_remove("DEBUGINFOD_URLS");
        command
    }

    /// Runs a command line whose words hold no spaces.
    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> Outcome {
        let mut words = line.split_whitespace();
        run(self.command(words.next().expect("a tool")).args(words))
    }

    #[track_caller]
    pub(crate) fn output(&self, line: &str) -> String {
        self.run(line).success().stdout
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.output(&format!("opreport --format=json {arguments}")))
            .expect("JSON")
    }

    /// The rows as `name=samples`, where the name is a symbol's if they have them.
    #[track_caller]
    pub(crate) fn rows(&self, arguments: &str) -> String {
        let report = self.json(arguments);
        let rows = report["rows"].as_array().expect("rows").iter().map(|row| {
            let name = row.get("symbol").unwrap_or(&row["name"]).as_str().unwrap_or("?");
            let samples = row["samples"].as_array().expect("samples").iter().map(Value::to_string);
            format!("{name}={}", samples.collect::<Vec<_>>().join(","))
        });
        rows.collect::<Vec<_>>().join(" ")
    }
}

/// 1,000 samples of two programs, their library and the kernel, with stacks. `vary` may change the
/// recording before each of its eight groups of samples.
pub(crate) fn workload(seconds: i64, mut vary: impl FnMut(&mut Recording, u32)) -> Recording {
    let demo = Binary::invented("/opt/demo", &["main", "heavy", "light", "_ZN4tree4walkEii"]);
    let other = Binary::invented("/opt/other", &["main"]);
    let mix = Binary::invented("/lib/libmix.so", &["stir"]);
    let mut kernel = Binary::invented("kallsyms", &["clear_page"]);
    kernel.image.kind = ImageKind::Kernel;
    let (main, heavy, walk) = (demo.at("main"), demo.at("heavy"), demo.at("_ZN4tree4walkEii"));
    let groups: [(&str, &[Place], u64); 8] = [
        ("/opt/demo", &[main, heavy], 400),
        ("/opt/demo", &[main, (&demo, heavy.1 + 8)], 100),
        ("/opt/demo", &[main, demo.at("light")], 120),
        ("/opt/demo", &[main, demo.at("light"), mix.at("stir")], 110),
        ("/opt/demo", &[main, walk, walk, walk], 90),
        ("/opt/demo", &[main, heavy, kernel.at("clear_page")], 80),
        ("/opt/other", &[other.at("main"), mix.at("stir")], 70),
        ("/opt/other", &[other.at("main"), (&mix, 0x5000)], 30),
    ];
    let mut recording = Recording::at(seconds);
    for (index, (application, stack, count)) in (0..).zip(groups) {
        recording.context = process(application);
        vary(&mut recording, index);
        recording.add(stack, count);
    }
    recording
}

/// The same work at a rate: each row keeps its events, but has an equal part of the 1,000 samples.
pub(crate) fn evenly_sampled(mut recording: Recording) -> Recording {
    recording.slice.events.iter_mut().for_each(|event| event.sampling = Sampling::Rate(1000));
    let (rows, samples) = (recording.slice.samples.len() as u64, &mut recording.slice.samples);
    for (row, sample) in (0..).zip(samples) {
        sample.count = 1000 * (row + 1) / rows - 1000 * row / rows;
    }
    recording
}

pub(crate) fn plain(_: &mut Recording, _: u32) {}

pub(crate) fn by_library(recording: &mut Recording, _: u32) {
    (recording.context.separate_libraries, recording.context.separate_kernel) = (true, true);
}

pub(crate) fn by_cpu(recording: &mut Recording, group: u32) {
    recording.context.cpu = Some(group % 2);
}

pub(crate) fn by_thread(recording: &mut Recording, group: u32) {
    recording.context.thread = Some(if group < 6 { (40, 40 + group % 2) } else { (50, 50) });
}

pub(crate) fn two_events(recording: &mut Recording, group: u32) {
    recording.event =
        if group.is_multiple_of(2) { event(CYCLES, 100_000) } else { event("LLC_MISSES", 6000) };
}
