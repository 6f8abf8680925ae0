//! The words that flags take for `libprofile`'s enumerations, with their help.

use std::ffi::OsStr;
use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, Command};
use libprofile::select::{BUILT_IN_LABELS, LabelKey};
use libprofile::{By, Demangle, Direction, Frames, Merge, SortKey, Unnamed, Values};

/// Takes any of these words, each with its value and its help, which may be empty.
fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T, &'static str); N],
) -> impl TypedValueParser<Value = T> {
    let words = choices.map(|(word, _, help)| match help {
        "" => PossibleValue::new(word),
        help => PossibleValue::new(word).help(help),
    });
    PossibleValuesParser::new(words).try_map(move |given| {
        let chosen = choices.iter().find(|(word, ..)| *word == given);
        chosen.map(|&(_, value, _)| value).ok_or("it is not one of the possible values")
    })
}

/// Takes the words of another parser, and `label:KEY`.
#[derive(Clone)]
struct OrLabel<Words>(Words);

impl<Words: TypedValueParser<Value = By>> TypedValueParser for OrLabel<Words> {
    type Value = By;

    fn parse_ref(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
    ) -> Result<By, clap::Error> {
        match value.to_str().and_then(|word| word.strip_prefix("label:")) {
            None => self.0.parse_ref(command, flag, value),
            Some(key) if BUILT_IN_LABELS.contains(&key) => {
                self.0.parse_ref(command, flag, key.as_ref())
            }
            Some(key) => LabelKey::from_str.parse_ref(command, flag, key.as_ref()).map(By::Label),
        }
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let label = PossibleValue::new("label:KEY").help("In a fleet, the value of a host's label");
        Some(Box::new(self.0.possible_values()?.chain([label])))
    }
}

pub(crate) fn by() -> impl TypedValueParser<Value = By> {
    OrLabel(one_of([
        ("image", By::Image, "The binary, or its application where that was separated"),
        ("app", By::App, "The process's executable"),
        ("comm", By::Comm, "The command name"),
        ("cgroup", By::Cgroup, "The cgroup's path"),
        ("unit", By::Unit, "The systemd unit"),
        ("container", By::Container, "The container"),
        ("pod", By::Pod, "The UID of the Kubernetes pod"),
        ("host", By::Host, "The machine"),
        ("process", By::Process, "The process: its ID and its command line"),
    ]))
}

pub(crate) fn frames() -> impl TypedValueParser<Value = Frames> {
    one_of([
        (
            "mixed",
            Frames::Mixed,
            "Both kinds; outside stacks, a runtime's function if there is one",
        ),
        ("native", Frames::Native, "Only machine code"),
        ("runtime", Frames::Runtime, "Only Python, Java and JavaScript, with their native callees"),
    ])
}

pub(crate) fn values() -> impl TypedValueParser<Value = Values> {
    one_of([
        ("samples", Values::Samples, "Samples, scaled to their mean period where periods vary"),
        (
            "events",
            Values::Events,
            "The events that the samples stand for; nanoseconds for a clock",
        ),
        ("time", Values::Time, "Seconds and CPUs used, for a clock"),
    ])
}

pub(crate) fn direction() -> impl TypedValueParser<Value = Direction> {
    one_of([
        ("top-down", Direction::TopDown, "From the outermost callers to what they call"),
        ("bottom-up", Direction::BottomUp, "From each function to its callers"),
    ])
}

pub(crate) fn demangle() -> impl TypedValueParser<Value = Demangle> {
    one_of([
        ("none", Demangle::None, "As the linker sees them"),
        ("normal", Demangle::Normal, "As in the source"),
        ("smart", Demangle::Smart, "With the standard library's templates shortened"),
    ])
}

pub(crate) fn unnamed() -> impl TypedValueParser<Value = Unnamed> {
    one_of([
        ("images", Unnamed::Images, "All that of a binary as one"),
        ("functions", Unnamed::Functions, "Each function by its start, as [libz.so.1+0x4a20]"),
    ])
}

pub(crate) fn merge() -> impl TypedValueParser<Value = Merge> {
    let all = [Merge::Cpu, Merge::Tid, Merge::Tgid, Merge::Lib, Merge::Unitmask, Merge::All];
    one_of(all.map(|merge| (merge.name(), merge, "")))
}

pub(crate) fn sort_key() -> impl TypedValueParser<Value = SortKey> {
    one_of([
        ("sample", SortKey::Sample, ""),
        ("image", SortKey::Image, ""),
        ("app-name", SortKey::AppName, ""),
        ("symbol", SortKey::Symbol, ""),
        ("debug", SortKey::Debug, ""),
        ("vma", SortKey::Vma, ""),
    ])
}
