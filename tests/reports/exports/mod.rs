//! speedscope, the Firefox Profiler and OpenTelemetry's decoder get our stacks and totals.

pub(crate) mod firefox;
pub(crate) mod otlp;
mod speedscope;

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use harness::{Missing, need, program, run};
use libstore::Stack;
use serde_json::Value;

use crate::replay::{
    CYCLES, FORMAT_1, Recording, Session, at_a_rate, evenly_sampled, event, plain, workload,
};
use crate::{processes, runtimes, thinned, waits};

const FORMATS: [&str; 3] = ["speedscope", "firefox", "otlp"];

/// The weight of each stack, written as in `folded` but without its owner and its files.
pub(crate) type Stacks = BTreeMap<String, u64>;

/// Something that `.ci/run` installs in the folder `READERS`.
pub(crate) fn reader(path: &str) -> Result<PathBuf, Missing> {
    let found = env::var_os("READERS").map(|folder| PathBuf::from(folder).join(path));
    found.filter(|path| path.exists()).ok_or(Missing::Prerequisite(format!("{path} in READERS")))
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

/// The entry of `table` that `index` refers to.
fn entry<'a>(table: &'a Value, index: &Value) -> &'a Value {
    &items(table)[index.as_u64().expect("an index") as usize]
}

fn add<'a>(stacks: &mut Stacks, names: impl IntoIterator<Item = &'a str>, weight: u64) {
    let without_file = |name: &'a str| name.split_once(" (").map_or(name, |(name, _)| name);
    if weight > 0 {
        let names = Vec::from_iter(names.into_iter().map(without_file));
        *stacks.entry(names.join(";")).or_default() += weight;
    }
}

/// Five seconds of a clock, and page faults whose shares are not those of their samples.
pub(crate) fn clock_and_faults() -> Session {
    let clock = workload(0, |recording, _| recording.event = event("CPU_CLOCK", 5_000_000));
    let mut faults = workload(10, |recording, _| recording.event = at_a_rate("PAGE_FAULTS"));
    faults.slice.samples.iter_mut().for_each(|row| row.period = row.count * 7);
    Session::of([clock, evenly_sampled(faults)])
}

/// A selection, and what each of its events is called and sums to: periods, and then samples.
struct Case<'a> {
    session: &'a Session,
    selection: &'a str,
    totals: &'a [(&'a str, u64, u64)],
}

impl Case<'_> {
    /// For each event, its stacks in `folded`, which sum to the known total as the text report does.
    fn expected(&self, values: impl Fn(&str) -> &'static str) -> Vec<Stacks> {
        let of_event = |&(event, periods, samples): &(&str, u64, u64)| {
            let choice =
                if self.totals.len() > 1 { format!("event:{event}") } else { String::new() };
            let flags = format!("{} {choice} --values={}", self.selection, values(event));
            let mut stacks = Stacks::new();
            for line in self.session.output(&format!("opreport --format=folded {flags}")).lines() {
                let (stack, weight) = line.rsplit_once(' ').expect("a weight");
                add(&mut stacks, stack.split(';').skip(1), weight.parse().expect("a number"));
            }
            let table = self.session.output(&format!("opreport -ln {flags}"));
            let first_cell = |line: &str| line.split_whitespace().next()?.parse::<u64>().ok();
            let total = if values(event) == "events" { periods } else { samples };
            assert_eq!(table.lines().filter_map(first_cell).sum::<u64>(), total, "{flags}");
            assert_eq!(stacks.values().sum::<u64>(), total, "{flags}");
            stacks
        };
        self.totals.iter().map(of_event).collect()
    }
}

/// Runs `check` on every kind of recording, store and selection.
fn for_each_case(mut check: impl FnMut(Case)) {
    const SECOND: u64 = 1_000_000_000;
    let (two, waits, runtimes) =
        (clock_and_faults(), waits::session(), Session::of([runtimes::host(true)]));
    let cut_short = Session::of([workload(0, |recording, group| {
        recording.stack = if group == 3 { Stack::Failed } else { Stack::Complete };
    })]);
    let (flat, archived) = (Session::of([flat()]), format!("archive:{FORMAT_1} comm:demo"));
    let cases: [(&Session, &str, &[_]); 10] = [
        (&two, "", &[("CPU_CLOCK", 5 * SECOND, 1000), ("PAGE_FAULTS", 7000, 1000)]),
        (&two, "event:PAGE_FAULTS --focus=light", &[("PAGE_FAULTS", 1610, 250)]),
        (&waits, "--waits", &[("WAITS", 10 * SECOND, 10)]),
        (&waits, "--wall", &[("WALL", 25 * SECOND, 120)]),
        (&waits, "event:OFF_CPU --since=start+2s", &[("OFF_CPU", 11 * SECOND, 11)]),
        (&runtimes, "", &[(CYCLES, 100_000_000, 1000)]),
        (&runtimes, "--frames=runtime pid:10", &[(CYCLES, 7_500_000, 75)]),
        (&cut_short, "", &[(CYCLES, 100_000_000, 1000)]),
        (&flat, "", &[(CYCLES, 100_000_000, 1000)]),
        (&flat, &archived, &[(CYCLES, 90_000_000, 900)]),
    ];
    for (session, selection, totals) in cases {
        check(Case { session, selection, totals });
    }
}

fn flat() -> Recording {
    let mut recording = workload(0, plain);
    for row in &mut recording.slice.samples {
        (row.caller, row.stack) = (None, Stack::NotRecorded);
    }
    recording
}

#[test]
fn thinned_history_keeps_its_total_and_says_so() {
    let session = Session::new();
    thinned::record(&session, "current", 1, &event(CYCLES, 1000));
    let output = |format| session.output(&format!("opreport --format={format}"));
    let [speedscope, firefox] = ["speedscope", "firefox"]
        .map(|format| serde_json::from_str::<Value>(&output(format)).unwrap());
    assert_eq!(speedscope["profiles"][0]["endValue"], 1_200_000_000);
    assert_eq!(firefox::stacks_by_event(&firefox)[0].values().sum::<u64>(), 1_200_000);
    for title in [&speedscope["name"], &firefox["meta"]["product"]] {
        assert!(text(title).contains("thinned to "), "{title}");
    }
    let message = otlp::decode(&need!(otlp::decoder()), &session, "");
    assert_eq!(otlp::stacks_by_event(&message)[0].values().sum::<u64>(), 1_200_000_000);
    assert!(message.to_string().contains("thinned"));
}

#[test]
fn what_cannot_be_exported_is_refused_or_noted() {
    let session = Session::of([flat()]);
    for format in FORMATS {
        let export = |flags| session.run(&format!("opreport --format={format} -o file {flags}"));
        export("comm:nobody").refused("no samples match comm:nobody");
        export("{ until:end } { }").refused("a differential profile is written as");
        export("--values=time").refused("is not one; use --values=events");
        assert!(!session.path().join("file").exists());
        assert!(export("").success().stderr.contains("no call stacks were recorded"));
        std::fs::remove_file(session.path().join("file")).unwrap();
    }
    let notes = session.run("opreport -o x.speedscope.json").success().stderr;
    assert!(notes.contains("add --format=speedscope"), "{notes}");
}

#[test]
fn none_is_written_to_a_terminal() {
    let script = need!(program("script"));
    let session = processes::three_runs();
    for format in FORMATS.into_iter().chain(["pprof"]) {
        let line =
            format!("{:?} --session-dir=. --format={format}", env!("CARGO_BIN_EXE_opreport"));
        let mut terminal = std::process::Command::new(&script);
        let shown =
            run(terminal.current_dir(session.path()).args(["-qec", &line, "/dev/null"])).stdout;
        assert!(shown.contains("; add -o FILE") && shown.lines().count() == 1, "{shown}");
    }
}
