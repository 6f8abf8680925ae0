//! A profile that is large enough to be worked on in parts, against a plain model of it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::exports::{Stacks, firefox, items};
use crate::replay::{Binary, Recording, Session, running};

const FUNCTIONS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];
const STACKS: usize = 60_000;

/// Stacks of up to 12 frames in three slices. Those that begin in `a` are of the process `first`.
fn recorded() -> (Session, Stacks) {
    let binary = Binary::invented("/bin/tool", &FUNCTIONS);
    let places = FUNCTIONS.map(|function| binary.at(function));
    let [first, second] =
        [(10, "first"), (11, "second")].map(|(pid, it)| running(pid, &["/bin/tool", it]));
    let (mut random, mut model) = (fastrand::Rng::with_seed(1), Stacks::new());
    let mut recordings = [0, 20, 40].map(Recording::by_the_second);
    for index in 0..STACKS {
        let stack =
            Vec::from_iter((0..random.usize(5..=12)).map(|_| random.usize(..FUNCTIONS.len())));
        let (count, process) = (random.u64(1..3), if stack[0] == 0 { &first } else { &second });
        let recording = recordings[index % 3].during(random.i64(0..10), process);
        recording.add(&Vec::from_iter(stack.iter().map(|&it| places[it])), count);
        *model
            .entry(Vec::from_iter(stack.iter().map(|&it| FUNCTIONS[it])).join(";"))
            .or_default() += count;
    }
    (Session::of(recordings), model)
}

fn export(session: &Session, format: &str) -> Value {
    serde_json::from_str(&session.output(&format!("opreport --values=samples --format={format}")))
        .expect("JSON")
}

#[test]
fn exports_have_every_stack() {
    let (session, model) = recorded();
    let lines = model.iter().map(|(stack, count)| format!("tool;{stack} {count}\n"));
    assert!(session.output("opreport --format=folded") == String::from_iter(lines));
    assert!(firefox::stacks_by_event(&export(&session, "firefox")) == [model.clone()]);

    let (file, mut found) = (export(&session, "speedscope"), Stacks::new());
    let name = |frame: &Value| {
        file["shared"]["frames"][frame.as_u64().unwrap() as usize]["name"].as_str().unwrap()
    };
    let profile = &file["profiles"][0];
    for (stack, weight) in items(&profile["samples"]).iter().zip(items(&profile["weights"])) {
        let stack = Vec::from_iter(items(stack).iter().skip(1).map(name)).join(";");
        *found.entry(stack).or_default() += weight.as_u64().unwrap();
    }
    assert!(found == model);
}

#[test]
fn a_stack_counts_once_for_each_function_that_it_passes() {
    let (session, model) = recorded();
    let totals = |root: &str| {
        BTreeMap::from(FUNCTIONS.map(|function| {
            let through =
                model.iter().filter(|(it, _)| it.starts_with(root) && it.contains(function));
            (function.to_owned(), through.map(|(_, count)| count).sum::<u64>())
        }))
    };

    let found = |flags: &str, is_row: fn(&str) -> bool| {
        let output = session.output(&format!("opreport -n {flags}"));
        BTreeMap::from_iter(output.lines().filter(|line| is_row(line)).map(|line| {
            let words = Vec::from_iter(line.trim_end_matches("(tool)").split_whitespace());
            (words[words.len() - 1].to_owned(), words[0].parse::<u64>().unwrap())
        }))
    };
    assert_eq!(found("--total", |_| true), totals(""));
    assert_eq!(found("--total cmdline:first", |_| true), totals("a"));
    let is_root = |line: &str| {
        line.rsplit_once("  (").is_some_and(|(it, _)| !it[..it.len() - 1].ends_with("   "))
    };
    assert_eq!(found("--tree=bottom-up --threshold=20", is_root), totals(""));
}
