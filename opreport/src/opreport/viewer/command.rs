//! The command that gives what is on the screen.

use std::ffi::{OsStr, OsString};
use std::fmt::Debug;
use std::os::unix::ffi::OsStrExt;

use libop::is_unprintable;
use libprofile::explore::{Layout, Recipe};
use libprofile::select::Timing;
use libprofile::{Demangle, Direction, Unnamed, Values};

/// As a shell takes it. `places` are the flags that say where the samples and binaries are.
pub(super) fn command(recipe: &Recipe, places: &[OsString]) -> String {
    let all = |words: &[String]| Vec::from_iter(words.iter().map(OsString::from));
    let (start, words) = (all(&layout(recipe)), all(&recipe.words));
    let flags = [all(&selection(recipe)), places.to_vec()].concat();
    // The words say most, so they come first if they can.
    let arguments = match recipe.words.iter().any(|word| word.starts_with('-')) {
        true => [start, flags, vec!["--".into()], words].concat(),
        false => [start, words, flags].concat(),
    };
    Vec::from_iter(arguments.iter().map(|argument| quoted(argument))).join(" ")
}

fn layout(recipe: &Recipe) -> Vec<String> {
    let tree = |flag, threshold| format!("opreport {flag} -t {threshold}");
    let mut start = match recipe.layout {
        Layout::Owners => "opreport".into(),
        // With a threshold, the ranking is whole.
        Layout::Waits => "opreport -t 0".into(),
        Layout::Calls => "opreport -c".into(),
        Layout::Tree(Direction::BottomUp, threshold) => tree("--tree=bottom-up", threshold),
        Layout::Tree(_, threshold) => tree("--tree", threshold),
        Layout::Flame => "opreport --format=flamegraph -o flamegraph.svg".into(),
        Layout::Source => "opannotate -s".into(),
        Layout::Assembly => "opannotate -sa".into(),
        _ => "opreport -l".into(),
    };
    start.extend(recipe.is_total.then_some(" --total"));
    start.split(' ').map(String::from).collect()
}

fn selection(recipe: &Recipe) -> Vec<String> {
    let is_about_waits = recipe.timing != Timing::Sampled;
    let switches = [
        (recipe.timing == Timing::Waits, "--waits"),
        (recipe.timing == Timing::Wall, "--wall"),
        (recipe.with_idle, "--idle"),
        (recipe.exclude_dependent, "-x"),
    ];
    let mut flags =
        Vec::from_iter(switches.iter().filter(|(is_on, _)| *is_on).map(|&(_, flag)| flag.into()));
    let mut add = |flag: &str, values: &[String]| {
        flags.extend(values.iter().map(|value| format!("--{flag}={value}")));
    };
    add("include-symbols", &recipe.symbols);
    add("focus", &recipe.focus);
    add("ignore", &recipe.ignore);
    add("since", recipe.since().as_slice());
    add("until", recipe.until().as_slice());
    add("by", recipe.by.map(|by| by.to_string()).as_slice());
    add("frames", &words(recipe.frames));
    let usual = if is_about_waits { Values::Time } else { Values::Samples };
    add("values", &words(recipe.values.filter(|&values| values != usual)));
    add("merge", &words(&recipe.merge));
    add("demangle", &words(Some(recipe.demangle).filter(|&style| style != Demangle::Normal)));
    let splits_unnamed = recipe.unnamed != Unnamed::Images && recipe.layout != Layout::Owners;
    add("unnamed", &words(splits_unnamed.then_some(recipe.unnamed)));
    flags
}

/// These flags take the names of their enumerations' variants.
fn words(values: impl IntoIterator<Item = impl Debug>) -> Vec<String> {
    values.into_iter().map(|value| format!("{value:?}").to_lowercase()).collect()
}

/// Only a flag's value is quoted. What could drive a terminal is spelt out, as in `$'\x1b'`.
fn quoted(argument: &OsStr) -> String {
    let bytes = argument.as_bytes();
    let value_at = bytes.iter().position(|&byte| byte == b'=').filter(|_| bytes.starts_with(b"--"));
    let (flag, value) = match value_at {
        Some(at) if bytes[..at].iter().all(|&byte| byte == b'-' || byte.is_ascii_lowercase()) => {
            bytes.split_at(at + 1)
        }
        _ => bytes.split_at(0),
    };
    let text = str::from_utf8(value).ok().filter(|text| !text.contains(is_unprintable));
    let value = text
        .and_then(|text| shlex::try_quote(text).ok())
        .map_or_else(|| format!("$'{}'", value.escape_ascii()), String::from);
    format!("{}{value}", flag.escape_ascii())
}
