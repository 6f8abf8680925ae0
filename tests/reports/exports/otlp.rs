//! OpenTelemetry's own decoder, which takes the file for a request to a receiver.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::{Missing, need, run};
use serde_json::{Value, json};

use super::{Stacks, add, clock_and_faults, entry, for_each_case, items, reader, text};
use crate::program::profiled;
use crate::replay::{Binary, CYCLES, Recording, START, Session, running};
use crate::{processes, runtimes, waits};

/// A field that the decoder does not know would make the message shrink.
const TO_JSON: &str = "
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service
data = open('profile.otlp', 'rb').read()
message = service.ExportProfilesServiceRequest.FromString(data)
message.DiscardUnknownFields()
assert message.ByteSize() == len(data)
print(MessageToJson(message, always_print_fields_with_no_presence=True, indent=None))
";

pub(crate) fn decoder() -> Result<PathBuf, Missing> {
    reader("bin/python3")
}

pub(crate) fn decode(python: &Path, session: &Session, flags: &str) -> Value {
    session.output(&format!("opreport --format=otlp -o profile.otlp {flags}"));
    decode_file(python, session)
}

/// The session's `profile.otlp`.
pub(crate) fn decode_file(python: &Path, session: &Session) -> Value {
    let decoded = run(Command::new(python).current_dir(session.path()).args(["-c", TO_JSON]));
    serde_json::from_str(&decoded.success().stdout).expect("JSON")
}

/// Numbers of 64 bits are text in that JSON.
fn number(value: &Value) -> u64 {
    text(value).parse().expect("a number")
}

fn string<'a>(message: &'a Value, index: &Value) -> &'a str {
    text(entry(&message["dictionary"]["stringTable"], index))
}

fn plain_value(any: &Value) -> Value {
    match (any.get("intValue"), any.get("arrayValue")) {
        (Some(int), _) => number(int).into(),
        (_, Some(array)) => items(&array["values"]).iter().map(plain_value).collect(),
        _ => any["stringValue"].clone(),
    }
}

/// Those that `holder` refers to, as an object.
fn attributes(message: &Value, holder: &Value) -> Value {
    let table = &message["dictionary"]["attributeTable"];
    let pairs = items(&holder["attributeIndices"]).iter().map(|index| entry(table, index));
    pairs.map(|it| (string(message, &it["keyStrindex"]), plain_value(&it["value"]))).collect()
}

pub(crate) fn resource_attributes(resource: &Value) -> Value {
    let pairs = items(&resource["resource"]["attributes"]).iter();
    pairs.map(|pair| (text(&pair["key"]), plain_value(&pair["value"]))).collect()
}

fn profiles(message: &Value) -> impl Iterator<Item = &Value> {
    let resources = items(&message["resourceProfiles"]).iter();
    resources.flat_map(|resource| items(&resource["scopeProfiles"][0]["profiles"]))
}

/// Each function of a sample's stack from the root, with its line and its location.
fn frames<'a>(message: &'a Value, sample: &Value) -> Vec<[&'a Value; 3]> {
    let tables = &message["dictionary"];
    let stack = entry(&tables["stackTable"], &sample["stackIndex"]);
    let mut frames = Vec::new();
    for index in items(&stack["locationIndices"]).iter().rev() {
        let location = entry(&tables["locationTable"], index);
        for line in items(&location["lines"]).iter().rev() {
            frames.push([entry(&tables["functionTable"], &line["functionIndex"]), line, location]);
        }
    }
    frames
}

pub(crate) fn stacks_by_event(message: &Value) -> Vec<Stacks> {
    let mut events = BTreeMap::<String, Stacks>::new();
    for profile in profiles(message) {
        let event = text(&attributes(message, profile)["oprofile.event.name"]).into();
        let stacks = events.entry(event).or_default();
        for sample in items(&profile["samples"]) {
            let wait = attributes(message, sample)["oprofile.wait.kind"]
                .as_str()
                .map(|kind| format!("[{kind}]"));
            let names = frames(message, sample)
                .into_iter()
                .map(|[it, ..]| string(message, &it["nameStrindex"]));
            let [value] = items(&sample["values"]) else { panic!("{sample}") };
            add(stacks, wait.as_deref().into_iter().chain(names), number(value));
        }
    }
    events.into_values().collect()
}

/// Each table begins with an empty entry, and repeats none.
fn assert_sound_dictionary(message: &Value) {
    let is_empty = |value: &Value| [json!(0), json!("0"), json!(""), json!([])].contains(value);
    for (name, table) in message["dictionary"].as_object().expect("tables") {
        let first = &table[0];
        let fields = first.as_object().map_or(vec![first], |it| it.values().collect());
        assert!(fields.into_iter().all(is_empty), "{name}: {first}");
        let distinct = BTreeSet::from_iter(items(table).iter().map(Value::to_string));
        assert_eq!(distinct.len(), items(table).len(), "{name}");
    }
}

#[test]
fn it_has_our_stacks_and_totals() {
    let python = need!(decoder());
    for_each_case(|case| {
        let message = decode(&python, case.session, case.selection);
        assert_sound_dictionary(&message);
        assert_eq!(stacks_by_event(&message), case.expected(|_| "events"), "{}", case.selection);
    });
}

#[test]
fn profiles_state_their_units_periods_and_time() {
    let python = need!(decoder());
    let (sampled, waits) = (clock_and_faults(), waits::session());
    let cases: [(_, _, &[_]); 4] = [
        (
            &sampled,
            "",
            &[
                "4500000000 cpu/nanoseconds by 5000000 cpu/nanoseconds",
                "6300 PAGE_FAULTS/count by 7 PAGE_FAULTS/count",
            ],
        ),
        (
            &sampled,
            "--values=samples",
            &[
                "900 samples/count by 5000000 cpu/nanoseconds",
                "900 samples/count by 7 PAGE_FAULTS/count",
            ],
        ),
        (&waits, "--waits", &["10000000000 off_cpu/nanoseconds by 0 "]),
        (&waits, "--wall", &["25000000000 wall/nanoseconds by 0 "]),
    ];
    for (session, flags, expected) in cases {
        let message = decode(&python, session, flags);
        let kind = |it: &Value| {
            ["typeStrindex", "unitStrindex"].map(|key| string(&message, &it[key])).join("/")
        };
        let mut sums = BTreeMap::<String, u64>::new();
        for profile in profiles(&message) {
            assert_eq!(number(&profile["timeUnixNano"]), START as u64);
            assert_eq!(
                number(&profile["durationNano"]) / 1_000_000_000,
                10 * expected.len() as u64
            );
            let period_type = profile.get("periodType").map(kind).unwrap_or_default();
            let heading = format!(
                "{} by {} {period_type}",
                kind(&profile["sampleType"]),
                text(&profile["period"])
            );
            let samples = items(&profile["samples"]).iter();
            let of_one_program =
                samples.filter(|it| attributes(&message, it)["thread.name"] != "other");
            *sums.entry(heading).or_default() +=
                of_one_program.map(|it| number(&it["values"][0])).sum::<u64>();
        }
        let found =
            BTreeSet::from_iter(sums.iter().map(|(heading, sum)| format!("{sum} {heading}")));
        assert_eq!(found, expected.iter().map(|&it| it.into()).collect(), "{flags}");
    }
}

#[test]
fn a_resource_is_a_process_and_has_its_arguments_only_on_request() {
    let python = need!(decoder());
    let session = processes::three_runs();
    let mut expected = json!({
        "host.name": "alpha", "host.arch": if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" },
        "service.name": "unknown_service:python", "process.linux.cgroup": "/",
        "process.pid": 102, "process.parent_pid": 1, "process.creation.time": "2024-03-01T02:59:00Z",
        "process.executable.name": "python", "process.executable.path": "/usr/bin/python",
        "process.user.id": 0, "process.user.name": "root",
    });
    for flags in ["", "--by=process"] {
        let message = decode(&python, &session, flags);
        let resources = items(&message["resourceProfiles"]);
        let busy =
            resources.iter().find(|it| resource_attributes(it)["process.pid"] == 102).unwrap();
        assert_eq!((resources.len(), resource_attributes(busy)), (4, expected.clone()));
        assert_eq!(
            busy["scopeProfiles"][0]["profiles"][0]["samples"][0]["values"],
            json!(["90000000"])
        );
        expected["process.command_args"] = json!(["python", "/opt/cronjob.py", "--tenant", "42"]);
    }

    let (binary, mut recording) = (Binary::invented("/shop", &["main"]), Recording::at(0));
    let container = "c0ffee00".repeat(8);
    for cgroup in ["/system.slice/shop.service".into(), format!("/docker/{container}")] {
        recording.during(0, &running(9, &["shop"])).context.cgroup = cgroup.into();
        (recording.context.cpu, recording.context.thread) = (Some(1), Some((9, 11)));
        recording.add(&[binary.at("main")], 1);
    }
    let message = decode(&python, &Session::of([recording]), "");
    let resources = items(&message["resourceProfiles"]).iter().map(resource_attributes);
    let services = Value::from_iter(
        resources.map(|it| (text(&it["service.name"]).to_owned(), it["container.id"].clone())),
    );
    assert_eq!(services, json!({ "shop": null, "unknown_service:shop": container }));
    let profile = profiles(&message).next().unwrap();
    assert_eq!(attributes(&message, profile)["oprofile.event.name"], CYCLES);
    assert_eq!(
        attributes(&message, &profile["samples"][0]),
        json!({ "thread.name": "shop", "thread.id": 11, "cpu.logical_number": 1 })
    );
}

/// Every frame, as its type, name, file, line and the line that its function starts at.
fn described_frames(message: &Value) -> BTreeSet<String> {
    let samples = profiles(message).flat_map(|profile| items(&profile["samples"]));
    let describe = |[function, line, location]: [&Value; 3]| {
        let kind = &attributes(message, location)["profile.frame.type"];
        let [name, file] =
            ["nameStrindex", "filenameStrindex"].map(|key| string(message, &function[key]));
        let [line, start] = [&line["line"], &function["startLine"]].map(number);
        format!("{} {name} {file}:{line}:{start}", kind.as_str().unwrap_or("-"))
    };
    samples.flat_map(|sample| frames(message, sample)).map(describe).collect()
}

#[test]
fn frames_have_types_lines_and_build_ids() {
    let python = need!(decoder());
    let (session, program) = profiled(&[]);
    let mut recording = runtimes::host(true);
    runtimes::add(&mut recording, "main;v8|render|/srv/page.js|12|10;anon", 1);
    let message = decode(&python, &Session::of([recording]), "");
    let found = described_frames(&message);
    for expected in [
        "cpython work /srv/app.py:5:0",
        "jvm M.f a/M.java:7:0",
        "v8js render /srv/page.js:12:10",
        "kernel fault :0:0",
        "native eval :0:0",
        "- [anon] :0:0",
    ] {
        assert!(found.contains(expected), "{expected}: {found:?}");
    }

    let message = decode(&python, &session, "");
    let inlined = format!("native square {}.c:3:2", program.path.display());
    assert!(described_frames(&message).contains(&inlined), "{:?}", described_frames(&message));
    let [_, mapping] = items(&message["dictionary"]["mappingTable"]) else { panic!("{message}") };
    let build_id = &program.binary.image.key.to_string()[2..];
    assert_eq!(
        attributes(&message, mapping),
        json!({ "process.executable.build_id.gnu": build_id })
    );
    assert_eq!(Path::new(string(&message, &mapping["filenameStrindex"])), program.path);
    let addresses =
        items(&message["dictionary"]["locationTable"]).iter().map(|it| number(&it["address"]));
    let addresses = BTreeSet::from_iter(addresses);
    assert!(program.recording().slice.samples.iter().all(|it| addresses.contains(&it.leaf.offset)));
    assert_eq!(addresses.last(), Some(&(number(&mapping["memoryLimit"]) - 1)));
}
