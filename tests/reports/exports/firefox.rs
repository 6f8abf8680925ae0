//! The Firefox Profiler's own loader, upgraders and call trees, through its command line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use harness::{Missing, need, run, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Stacks, add, clock_and_faults, entry, for_each_case, items, reader, text};
use crate::program::profiled;
use crate::replay::{Binary, CYCLES, MILLISECOND, Recording, START, Session, event, running};
use crate::{runtimes, waits};

/// Its daemon, with a file loaded.
struct Profiler {
    client: Client,
    daemon: Child,
}

struct Client {
    node: OsString,
    script: PathBuf,
    sockets: TempDir,
}

impl Client {
    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.node);
        command
            .current_dir(self.sockets.path())
            .env("PROFILER_CLI_SESSION_DIR", self.sockets.path());
        command.arg(&self.script).args(words.split(' ')).args(["--session", "test"]);
        command
    }
}

impl Profiler {
    fn load(session: &Session, flags: &str) -> Result<Self, Missing> {
        let client = Client {
            node: env::var_os("NODE")
                .ok_or(Missing::Prerequisite("Node 24 or later in NODE".into()))?,
            script: reader("node_modules/.bin/profiler-cli")?,
            sockets: tempfile::tempdir().expect("a temporary directory"),
        };
        let file = client.sockets.path().join("profile.json");
        session.output(&format!("opreport --format=firefox -o {} {flags}", file.display()));
        // `load` gives its daemon only half a second to start.
        let daemon = client.command("--daemon profile.json").stdout(Stdio::null()).spawn();
        let profiler = Self { client, daemon: daemon.expect("it starts") };
        // A client that comes too early takes the daemon for dead, and removes its socket.
        let log = || {
            fs::read_to_string(profiler.client.sockets.path().join("test.log")).unwrap_or_default()
        };
        wait_until("the profile is read", || {
            log().contains("loaded successfully") || log().contains("[ERROR]")
        });
        assert!(!log().contains("[ERROR]"), "{}", log());
        Ok(profiler)
    }

    fn ask(&self, words: &str) -> Value {
        serde_json::from_str(&run(self.client.command(words).arg("--json")).success().stdout)
            .expect("JSON")
    }

    /// The unit of these tracks, and the weight of each function by itself.
    fn own_weights(&self, tracks: &str) -> (Value, Value) {
        let answer = self.ask(&format!("thread functions --thread {tracks}"));
        let functions = items(&answer["functions"]).iter().filter(|it| it["selfSamples"] != 0);
        let weights = functions.map(|it| (text(&it["nameWithLibrary"]), it["selfSamples"].clone()));
        (answer["weightType"].clone(), weights.collect())
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let _ = self.daemon.kill();
        let _ = self.daemon.wait();
    }
}

fn export(session: &Session, flags: &str) -> Value {
    serde_json::from_str(&session.output(&format!("opreport --format=firefox {flags}")))
        .expect("JSON")
}

/// The frames of a stack, from its root.
fn frames<'a>(shared: &'a Value, stack: &'a Value) -> Vec<&'a Value> {
    let table = &shared["stackTable"];
    let prefix = |stack: &&Value| Some(entry(&table["prefix"], stack)).filter(|it| !it.is_null());
    let stacks = Vec::from_iter(std::iter::successors(Some(stack), prefix));
    stacks.into_iter().rev().map(|stack| entry(&table["frame"], stack)).collect()
}

fn name<'a>(shared: &'a Value, frame: &Value) -> &'a str {
    let function = entry(&shared["frameTable"]["func"], frame);
    text(entry(&shared["stringArray"], entry(&shared["funcTable"]["name"], function)))
}

/// Summed over processes, in nanoseconds or samples. It checks the shape of each table on the way.
pub(crate) fn stacks_by_event(file: &Value) -> Vec<Stacks> {
    let (shared, threads) = (&file["shared"], items(&file["threads"]));
    let tables = shared.as_object().expect("tables").values().filter(|table| table.is_object());
    for table in tables.chain(threads.iter().map(|thread| &thread["samples"])) {
        let mut columns = table.as_object().expect("columns").values().filter_map(Value::as_array);
        assert!(columns.all(|column| table["length"] == column.len()), "{table}");
    }
    let mut events = BTreeMap::<_, Stacks>::new();
    for thread in threads {
        let samples = &thread["samples"];
        assert!(items(&samples["time"]).iter().map(Value::as_f64).is_sorted());
        let unit = if samples["weightType"] == "tracing-ms" { 1e6 } else { 1.0 };
        let stacks = events.entry(text(&thread["name"]).split(": ").next()).or_default();
        for (stack, weight) in items(&samples["stack"]).iter().zip(items(&samples["weight"])) {
            let names = frames(shared, stack).into_iter().map(|frame| name(shared, frame));
            add(stacks, names, (weight.as_f64().expect("a weight") * unit).round() as u64);
        }
    }
    events.into_values().collect()
}

#[test]
fn the_file_has_our_stacks_and_totals() {
    let values =
        |event: &str| if [CYCLES, "PAGE_FAULTS"].contains(&event) { "samples" } else { "events" };
    for_each_case(|case| {
        let stacks = stacks_by_event(&export(case.session, case.selection));
        assert_eq!(stacks, case.expected(values), "{}", case.selection);
    });
}

#[test]
fn the_profiler_shows_time_for_a_clock_and_weighted_samples_for_a_rate() {
    let profiler = need!(Profiler::load(&clock_and_faults(), ""));
    let tracks = profiler.ask("thread list --sort index");
    let tracks = items(&tracks["threads"]).iter().map(|it| json!([it["name"], it["cpuMs"]]));
    let expected = json!([
        ["CPU_CLOCK: demo", 4500],
        ["PAGE_FAULTS (period 7): demo", 0],
        ["CPU_CLOCK: other", 500],
        ["PAGE_FAULTS (period 7): other", 0],
    ]);
    assert_eq!(Value::from_iter(tracks), expected);
    let of_other =
        |named, unnamed| json!({ "libmix.so!stir": named, "libmix.so![libmix.so]": unnamed });
    assert_eq!(profiler.own_weights("t-2"), (json!("tracing-ms"), of_other(350, 150)));
    assert_eq!(profiler.own_weights("t-3"), (json!("samples"), of_other(70, 30)));

    // It drops the weights of tracks that it merges, and the shares must survive that.
    let (_, merged) = profiler.own_weights("t-0,t-2");
    assert_eq!([&merged["demo!heavy"], &merged["libmix.so!stir"]], [2 * 500, 2 * 180]);
}

#[test]
fn the_profiler_tells_waits_from_work_and_finds_them_in_time() {
    let profiler = need!(Profiler::load(&waits::session(), "--wall"));
    let categories = || {
        let answer = profiler.ask("thread samples");
        let categories = items(&answer["categoryBreakdown"]["categories"]).iter();
        let weighed = categories.filter(|it| it["samples"] != 0);
        let milliseconds = |it: &Value| it["samples"].as_f64().unwrap().round() as u64;
        Value::from_iter(weighed.map(|it| (text(&it["name"]), milliseconds(it))))
    };
    assert_eq!(categories(), json!({ "Contention": 6000, "Waits": 14_000, "Native": 5000 }));
    profiler.ask("zoom push 4,6");
    assert_eq!(categories(), json!({ "Waits": 2000 }));
}

#[test]
fn frames_have_categories_files_lines_and_inlining() {
    let described = |file: &Value, leaf: &str| {
        let shared = &file["shared"];
        let stacks = items(&file["threads"]).iter().flat_map(|it| items(&it["samples"]["stack"]));
        let mut stacks = stacks.map(|stack| frames(shared, stack));
        let found = stacks.find(|it| it.last().is_some_and(|frame| name(shared, frame) == leaf));
        let describe = |frame| {
            let field = |column| entry(&shared["frameTable"][column], frame);
            let source = entry(&shared["funcTable"]["source"], field("func"));
            let path = source.as_u64().map(|_| entry(&shared["sources"]["filename"], source));
            let path = path.map_or("", |path| text(entry(&shared["stringArray"], path)));
            let category = text(&entry(&file["meta"]["categories"], field("category"))["name"]);
            assert_eq!(*entry(&shared["funcTable"]["isJS"], field("func")), category == "Runtime");
            let file = path.rsplit('/').next().unwrap_or_default();
            format!(
                "{category} {} {file}:{} {}",
                name(shared, frame),
                field("line"),
                field("inlineDepth")
            )
        };
        Vec::from_iter(found.expect("the stack").into_iter().map(describe))
    };
    assert_eq!(
        described(&export(&profiled(&[]).0, ""), "square"),
        ["Native main demo.c:13 0", "Native heavy demo.c:7 0", "Native square demo.c:3 1"]
    );
    assert_eq!(
        described(&export(&Session::of([runtimes::host(true)]), ""), "fault")[1..],
        [
            "Runtime <module> app.py:9 0",
            "Runtime work app.py:4 0",
            "Native eval :null 0",
            "Kernel fault :null 0"
        ]
    );
}

#[test]
fn each_process_has_a_track_with_its_samples_at_their_ticks() {
    let (binary, mut recording) = (Binary::invented("/job", &["work"]), Recording::at(0));
    (recording.tick, recording.event) = (10 * MILLISECOND, event("CPU_CLOCK", 2_000_000));
    // One PID, before and after an exec.
    let (shell, job) = (running(7, &["sh", "-c", "job"]), running(7, &["job", "--fast"]));
    for (process, milliseconds, count) in [(&shell, 20, 1), (&job, 30, 2), (&job, 9000, 1)] {
        recording.during(0, process).time += milliseconds * MILLISECOND;
        recording.add(&[binary.at("work")], count);
    }
    let session = Session::of([recording]);
    let file = export(&session, "");
    assert_eq!(file["meta"]["startTime"], (START / MILLISECOND) as f64);
    let tracks = |file: &Value| {
        Value::from_iter(
            items(&file["threads"]).iter().map(|it| json!([it["pid"], it["processName"]])),
        )
    };
    assert_eq!(tracks(&file), json!([["7", "job --fast"], ["7.1", "sh -c job"]]));
    let samples = &file["threads"][0]["samples"];
    let times = [0, 30, 30, 35, 35, 40, 40, 9000, 9000, 9010, 9010, 10_000];
    assert_eq!(samples["time"], json!(times.map(f64::from)));
    assert_eq!(samples["weight"], json!([0, 0, 2, 0, 2, 0, 0, 0, 2, 0, 0, 0].map(f64::from)));
    let on_cpu = [0, 0, 0, 2, 0, 2, 0, 0, 0, 2, 0, 0];
    assert_eq!(samples["threadCPUDelta"], json!(on_cpu.map(|time| time * MILLISECOND)));

    let file = export(&session, "--by=host --step=5s --values=samples");
    assert_eq!(tracks(&file), json!([["unknown", "alpha"]]));
    let times = items(&file["threads"][0]["samples"]["time"]);
    assert_eq!(times[times.len() - 2..], [5000.0, 10_000.0]);
    assert_eq!(file["meta"]["interval"], 100.0);
    assert_eq!(stacks_by_event(&file), [Stacks::from([("work".into(), 4)])]);
}
