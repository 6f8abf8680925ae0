//! Attributes, by OpenTelemetry's semantic conventions. Those that it lacks begin with `oprofile.`.

use indexmap::IndexMap;
use libfleet::write::Origin;
use libimage::label;
use libstore::{Host, ImageKind, Process};

use super::proto::{AnyValue, ArrayValue, Value};
use crate::escape::printable;
use crate::format::code::build_id;
use crate::format::json::instant;
use crate::model::{By, Event, Image, Labels, Profile, file_name};
use crate::select::{Container, container_of, pod_of, unit_of};

pub(super) type Attributes = Vec<(&'static str, AnyValue)>;

/// The labels that the conventions have a name for. The others keep their own.
const NAMES_OF_LABELS: [(&str, &str); 3] =
    [("service", "service.name"), ("version", "service.version"), ("region", "cloud.region")];

/// The machine, the cgroup and the process. What an `origin` says takes the place of the rest.
pub(super) fn of_resource(
    profile: &Profile,
    labels: &Labels,
    origin: Option<&Origin>,
) -> Vec<(String, AnyValue)> {
    let process = labels.process.map(|id| &*profile.processes[&id].stored);
    let mut attributes = of_host(&profile[labels.host]);
    attributes.extend(of_cgroup(&labels.cgroup));
    attributes.extend(known([("service.name", text(&service_name(&labels.cgroup, process)))]));
    attributes.extend(process.into_iter().flat_map(of_process));
    // Arguments may hold secrets, so the conventions leave them out by default.
    let has_arguments = origin.map_or(profile.by == By::Process, |it| it.has_command_lines);
    if let Some(process) = process.filter(|it| has_arguments && !it.command_line.is_empty()) {
        let arguments = label(&process.command_line);
        attributes.extend(known([("process.command_args", list(arguments.split('\0')))]));
    }
    let attributes = attributes.into_iter().chain(origin.map(|it| ("host.name", string(&it.host))));
    let mut by_key: IndexMap<&str, AnyValue> = attributes.collect();
    for (key, value) in origin.iter().flat_map(|origin| &origin.labels) {
        let known = NAMES_OF_LABELS.iter().find(|(label, _)| label == key);
        by_key.insert(known.map_or(key, |(_, name)| name), string(value));
    }
    by_key.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

fn of_host(host: &Host) -> Attributes {
    let architecture = match &*host.architecture {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    known([("host.name", text(&host.name)), ("host.arch", text(architecture))])
}

fn of_cgroup(cgroup: &str) -> Attributes {
    let container = container_of(cgroup).map(|container| match container {
        Container::Id(id) => ("container.id", text(id)),
        Container::Name(name) => ("container.name", text(name)),
    });
    let pod = ("k8s.pod.uid", pod_of(cgroup).and_then(|id| text(&id)));
    known([("process.linux.cgroup", text(cgroup))].into_iter().chain(container).chain([pod]))
}

fn of_process(process: &Process) -> Attributes {
    let executable = label(&process.executable);
    let start = Some(process.start).filter(|&start| start != 0);
    known([
        ("process.pid", Some(number(process.pid))),
        ("process.parent_pid", Some(process.parent).filter(|&parent| parent != 0).map(number)),
        ("process.creation.time", start.and_then(|start| text(&instant(start)))),
        ("process.executable.name", text(file_name(&executable))),
        ("process.executable.path", text(&executable)),
        ("process.user.id", process.uid.map(number)),
        ("process.user.name", text(&process.user)),
    ])
}

/// systemd's name for it, or else what the conventions prescribe for a service without a name.
fn service_name(cgroup: &str, process: Option<&Process>) -> String {
    let service = unit_of(cgroup).and_then(|unit| unit.strip_suffix(".service"));
    let executable = process.map(|process| label(&process.executable)).unwrap_or_default();
    match (service, file_name(&executable)) {
        (Some(service), _) => service.into(),
        (None, "") => "unknown_service".into(),
        (None, program) => format!("unknown_service:{program}"),
    }
}

pub(super) fn of_profile(event: &Event, notes: &[String]) -> Attributes {
    known([
        ("oprofile.event.name", text(&event.name)),
        ("pprof.profile.comment", list(notes.iter().flat_map(|note| note.lines()))),
    ])
}

pub(super) fn of_sample(labels: &Labels) -> Attributes {
    known([
        ("thread.name", text(&labels.command)),
        ("thread.id", labels.tid.map(number)),
        ("cpu.logical_number", labels.cpu.map(number)),
        ("oprofile.wait.kind", labels.wait.and_then(|kind| text(kind.name()))),
    ])
}

pub(super) fn of_mapping(image: &Image) -> Attributes {
    known([("process.executable.build_id.gnu", build_id(image).and_then(|id| text(&id)))])
}

pub(super) fn of_location(image: &Image) -> Attributes {
    let frame_type = match image.runtime.as_deref() {
        Some("python") => Some("cpython"),
        Some("jvm") => Some("jvm"),
        Some("v8") => Some("v8js"),
        Some(_) => None,
        None if image.is_kernel() => Some("kernel"),
        // Nothing says which runtime generated it.
        None if matches!(image.stored.kind, ImageKind::Anonymous | ImageKind::Jit) => None,
        None => Some("native"),
    };
    known([("profile.frame.type", frame_type.and_then(text))])
}

fn known(pairs: impl IntoIterator<Item = (&'static str, Option<AnyValue>)>) -> Attributes {
    pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn string(text: &str) -> AnyValue {
    AnyValue { value: Some(Value::String(printable(text).into())) }
}

/// Empty text is unknown.
fn text(text: &str) -> Option<AnyValue> {
    (!text.is_empty()).then(|| string(text))
}

fn number(number: u32) -> AnyValue {
    AnyValue { value: Some(Value::Int(number.into())) }
}

fn list<'a>(texts: impl Iterator<Item = &'a str>) -> Option<AnyValue> {
    let values = Vec::from_iter(texts.map(string));
    (!values.is_empty()).then_some(AnyValue { value: Some(Value::Array(ArrayValue { values })) })
}
