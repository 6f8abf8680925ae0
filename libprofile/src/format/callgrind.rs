//! Callgrind's format, for KCachegrind and `callgrind_annotate`. A call's "count" is the number of
//! samples that passed through it. Under `--by=process`, each process calls its outermost frames.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexSet;

use crate::escape::printable;
use crate::model::{By, FunctionId, LocationId, OwnerId, Profile, Weight};

const UNKNOWN: &str = "???";

/// For each function and place in it: its own cost, and that of each function called there.
type Costs = BTreeMap<(FunctionId, LocationId, Option<FunctionId>), Vec<Weight>>;

pub(crate) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let events: Vec<_> = profile.sampled_events().map(|event| &profile[event]).collect();
    let word = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let totals = join(events.iter().map(|event| profile.values.of(event.total)));
    writeln!(
        out,
        "# callgrind format\nversion: 1\ncreator: oprofile-rs\ncmd: opreport\npositions: instr line"
    )?;
    writeln!(
        out,
        "events: {}\nsummary: {totals}",
        join(events.iter().map(|event| word(&event.name)))
    )?;

    let (mut names, mut current) = (Names::default(), None);
    for (&(function, location, callee), costs) in &costs(profile) {
        if current.replace(function) != Some(function) {
            writeln!(out, "\n{}", names.declare(profile, function, ["ob", "fl", "fn"]))?;
        }
        if let Some(callee) = callee {
            write_call(out, profile, &mut names, callee, costs)?;
        }
        // Inlined code is charged to its call, so that a function's cost stays in one file.
        let home = profile[function].line.as_ref().map(|line| &line.file);
        let line = profile[location].line.as_ref().filter(|line| Some(&line.file) == home);
        let (address, line) = (profile[location].address.0, line.map_or(0, |line| line.number));
        writeln!(
            out,
            "{address:#x} {line} {}",
            join(costs.iter().map(|&cost| profile.values.of(cost)))
        )?;
    }
    if profile.by == By::Process {
        write_processes(out, profile, &mut names)?;
    }
    writeln!(out, "\ntotals: {totals}")
}

fn write_call(
    out: &mut dyn Write,
    profile: &Profile,
    names: &mut Names,
    callee: FunctionId,
    costs: &[Weight],
) -> io::Result<()> {
    // Readers take the cost of no calls for the caller's own.
    let count = costs.iter().map(|cost| cost.scaled).fold(1, u64::max);
    let target = &profile[callee];
    let line = target.line.as_ref().map_or(0, |line| line.number);
    writeln!(out, "{}", names.declare(profile, callee, ["cob", "cfi", "cfn"]))?;
    writeln!(out, "calls={count} {:#x} {line}", target.address.0)
}

fn write_processes(out: &mut dyn Write, profile: &Profile, names: &mut Names) -> io::Result<()> {
    let events: Vec<_> = profile.sampled_events().collect();
    let mut costs: BTreeMap<(OwnerId, FunctionId), Vec<Weight>> = BTreeMap::new();
    for (sample, weight) in &profile.samples {
        let Some(owner) = profile[sample.labels].owner else { continue };
        let outermost = profile[profile.stack(sample).last().unwrap_or(sample.location)].function;
        let sums = costs
            .entry((owner, outermost))
            .or_insert_with(|| vec![Weight::default(); events.len()]);
        sums[events.partition_point(|&event| event < sample.event)] += *weight;
    }
    for (&(owner, callee), costs) in &costs {
        let process = [UNKNOWN.into(), UNKNOWN.into(), profile[owner].clone()];
        writeln!(out, "\n{}", names.number(process, ["ob", "fl", "fn"]))?;
        write_call(out, profile, names, callee, costs)?;
        writeln!(out, "0x0 0 {}", join(costs.iter().map(|&cost| profile.values.of(cost))))?;
    }
    Ok(())
}

fn costs(profile: &Profile) -> Costs {
    let events: Vec<_> = profile.sampled_events().collect();
    let mut costs = Costs::new();
    for (sample, weight) in &profile.samples {
        let stack: Vec<_> = profile.stack(sample).map(|at| (profile[at].function, at)).collect();
        // Only the outermost call of a function is charged, so recursion counts once.
        let mut entered = IndexSet::from([stack[stack.len() - 1].0]);
        let calls = stack.windows(2).rev().filter(|pair| entered.insert(pair[0].0));
        let calls = calls.map(|pair| (pair[1].0, pair[1].1, Some(pair[0].0)));
        let column = events.partition_point(|&event| event < sample.event);
        for key in calls.chain([(stack[0].0, stack[0].1, None)]) {
            costs.entry(key).or_insert_with(|| vec![Weight::default(); events.len()])[column] +=
                *weight;
        }
    }
    costs
}

fn join(words: impl Iterator<Item = impl ToString>) -> String {
    words.map(|word| word.to_string()).collect::<Vec<_>>().join(" ")
}

/// The numbers given to objects, files and functions, which are spelt out only once.
#[derive(Default)]
struct Names([IndexSet<String>; 3]);

impl Names {
    fn declare(&mut self, profile: &Profile, id: FunctionId, keys: [&str; 3]) -> String {
        let function = &profile[id];
        let file = function.line.as_ref().map_or(UNKNOWN, |line| &line.file);
        let names = [profile[function.image].path.clone(), file.into(), profile.frame_name(id)];
        self.number(names, keys)
    }

    fn number(&mut self, names: [String; 3], keys: [&str; 3]) -> String {
        let lines = keys.iter().zip(names).zip(&mut self.0).map(|((key, name), known)| match known
            .insert_full(name)
        {
            (index, true) => format!("{key}=({}) {}", index + 1, printable(&known[index])),
            (index, false) => format!("{key}=({})", index + 1),
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}
