//! Callgrind's format, for KCachegrind and `callgrind_annotate`. A call's "count" is the number of
//! samples that passed through it. Under `--by=process`, each process calls its outermost frames.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::escape::printable;
use crate::model::{By, FunctionId, LocationId, OwnerId, Profile, Weight};
use crate::parallel;
use crate::view::Sums;

const UNKNOWN: &str = "???";

/// For each place in a function: its own cost, and that of each function called there.
type Costs = Sums<(LocationId, Option<FunctionId>)>;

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

    let costs = costs(profile);
    let place =
        |(&(at, callee), costs): (&(LocationId, _), _)| ((profile[at].function, at, callee), costs);
    let mut costs = Vec::from_iter(costs.iter().map(place));
    parallel::sort_by(&mut costs, |(a, _), (b, _)| a.cmp(b));
    let mut names =
        Names { texts: Default::default(), of_functions: vec![None; profile.functions.len()] };
    let mut current = None;
    for ((function, location, callee), costs) in costs {
        if current.replace(function) != Some(function) {
            writeln!(out)?;
            names.write_function(out, profile, function, ["ob", "fl", "fn"])?;
        }
        if let Some(callee) = callee {
            write_call(out, profile, &mut names, callee, costs)?;
        }
        // Inlined code is charged to its call, so that a function's cost stays in one file.
        let home = profile[function].line.as_ref().map(|line| &line.file);
        let line = profile[location].line.as_ref().filter(|line| Some(&line.file) == home);
        let (address, line) = (profile[location].address.0, line.map_or(0, |line| line.number));
        write_costs(out, profile, (address, line), costs)?;
    }
    if profile.by == By::Process {
        write_processes(out, profile, &mut names)?;
    }
    writeln!(out, "\ntotals: {totals}")
}

fn write_costs(
    out: &mut dyn Write,
    profile: &Profile,
    (address, line): (u64, u32),
    costs: &[Weight],
) -> io::Result<()> {
    write!(out, "{address:#x} {line}")?;
    costs.iter().try_for_each(|&cost| write!(out, " {}", profile.values.of(cost)))?;
    writeln!(out)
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
    names.write_function(out, profile, callee, ["cob", "cfi", "cfn"])?;
    writeln!(out, "calls={count} {:#x} {line}", target.address.0)
}

fn write_processes(out: &mut dyn Write, profile: &Profile, names: &mut Names) -> io::Result<()> {
    let events: Vec<_> = profile.sampled_events().collect();
    let mut costs: BTreeMap<(OwnerId, FunctionId), Vec<Weight>> = BTreeMap::new();
    let outermost = profile.calls.outermost();
    for (sample, weight) in profile.samples.iter() {
        let Some(owner) = profile[sample.labels].owner else { continue };
        let outermost = profile[outermost(&sample)].function;
        let sums = costs
            .entry((owner, outermost))
            .or_insert_with(|| vec![Weight::default(); events.len()]);
        sums[events.partition_point(|&event| event < sample.event)] += weight;
    }
    for (&(owner, callee), costs) in &costs {
        let process = [UNKNOWN.into(), UNKNOWN.into(), profile[owner].as_str().into()];
        writeln!(out)?;
        names.write(out, process, ["ob", "fl", "fn"])?;
        write_call(out, profile, names, callee, costs)?;
        write_costs(out, profile, (0, 0), costs)?;
    }
    Ok(())
}

fn costs(profile: &Profile) -> Costs {
    let events: Vec<_> = profile.sampled_events().collect();
    let (mut costs, mut stack) = (Costs::new(events.len()), Vec::new());
    let function_at = Vec::from_iter(profile.locations.iter().map(|location| location.function));
    // For each function, the last sample whose stack entered it.
    let mut entered = vec![0; profile.functions.len()];
    for (number, (sample, weight)) in (1u32..).zip(profile.samples.iter()) {
        let column = events.partition_point(|&event| event < sample.event);
        stack.clear();
        stack.extend(profile.stack(&sample));
        let mut caller = None;
        for &location in stack.iter().rev() {
            let function = function_at[location.index()];
            // Only the outermost call of a function is charged, so recursion counts once.
            let is_outermost = std::mem::replace(&mut entered[function.index()], number) != number;
            if let Some(caller) = caller.replace(location).filter(|_| is_outermost) {
                costs.add((caller, Some(function)), column, weight);
            }
        }
        costs.add((sample.location, None), column, weight);
    }
    costs
}

fn join(words: impl Iterator<Item = impl ToString>) -> String {
    words.map(|word| word.to_string()).collect::<Vec<_>>().join(" ")
}

/// The numbers given to objects, files and functions, which are spelt out only once.
struct Names {
    texts: [IndexSet<Arc<str>, FxBuildHasher>; 3],
    /// All three, of each function that has been written.
    of_functions: Vec<Option<[u32; 3]>>,
}

impl Names {
    fn write_function(
        &mut self,
        out: &mut dyn Write,
        profile: &Profile,
        id: FunctionId,
        keys: [&str; 3],
    ) -> io::Result<()> {
        if let Some([object, file, name]) = self.of_functions[id.index()] {
            let [ob, fl, function] = keys;
            return writeln!(out, "{ob}=({object})\n{fl}=({file})\n{function}=({name})");
        }
        let function = &profile[id];
        let file = function.line.as_ref().map_or(UNKNOWN, |line| &line.file);
        let names =
            [profile[function.image].path.as_str().into(), file.into(), profile.frame_name(id)];
        self.of_functions[id.index()] = Some(self.write(out, names, keys)?);
        Ok(())
    }

    fn write(
        &mut self,
        out: &mut dyn Write,
        names: [Arc<str>; 3],
        keys: [&str; 3],
    ) -> io::Result<[u32; 3]> {
        let mut numbers = [0; 3];
        for (kind, (key, name)) in keys.into_iter().zip(names).enumerate() {
            let (index, is_new) = self.texts[kind].insert_full(name);
            numbers[kind] = index as u32 + 1;
            write!(out, "{key}=({})", index + 1)?;
            if is_new {
                write!(out, " {}", printable(&self.texts[kind][index]))?;
            }
            writeln!(out)?;
        }
        Ok(numbers)
    }
}
