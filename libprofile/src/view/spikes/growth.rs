//! What ran more in a spike than in the time around it.

use std::hash::Hash;
use std::ops::Range;

use indexmap::IndexMap;
use libstore::{Process, SECOND, Time, Unit};

use super::Moment;
use super::search::LEAST_RISE;
use crate::model::{Event, ProcessKey, Profile, Sample};
use crate::select::WaitKind;

/// Rates are of CPUs for a clock, of threads for waits, and otherwise of events a second.
#[derive(Clone, Debug, Default)]
pub(crate) struct Growth {
    pub(crate) name: String,
    /// That of a function.
    pub(crate) image: String,
    pub(crate) process: Option<Process>,
    /// How many more owners are summed with the one that is named: those of the same program.
    pub(crate) more: usize,
    pub(crate) during: f64,
    pub(crate) usual: f64,
}

impl Growth {
    pub(crate) fn rise(&self) -> f64 {
        self.during - self.usual
    }
}

/// A moment, and its causes, each list with the greatest rise first.
#[derive(Debug)]
pub(crate) struct Spike {
    pub(crate) range: Range<Time>,
    pub(crate) all: Growth,
    pub(crate) owners: Vec<Growth>,
    pub(crate) functions: Vec<Growth>,
}

/// The profiles of a moment, and of the time around it, which includes it.
struct Sides<'p> {
    during: &'p Profile,
    around: &'p Profile,
    event: &'p Event,
}

#[derive(PartialEq, Eq, Hash)]
enum Owner<'p> {
    Process(&'p ProcessKey),
    Named(&'p str),
}

const LISTED_OWNERS: usize = 5;
const LISTED_FUNCTIONS: usize = 8;
const SMALLEST_SWARM: usize = 5;
const LARGE_PART: f64 = 0.25;

impl Spike {
    /// Lists what has `threshold` percent of the rise, and at least the greatest.
    pub(crate) fn explain(
        moment: &Moment,
        [during, around]: [&Profile; 2],
        event: &Event,
        threshold: f64,
    ) -> Self {
        let sides = Sides { during, around, event };
        let all = sides.growths(|_, _| (), |_, _| Growth::default()).pop().unwrap_or_default();
        let least = threshold / 100.0 * all.rise();
        let notable = |mut growths: Vec<Growth>, most: usize| {
            let count = growths.iter().take(most).filter(|growth| growth.rise() >= least).count();
            growths.truncate(count.max(1));
            growths
        };
        Self {
            range: moment.during.clone(),
            owners: notable(with_swarms_summed(sides.growths(owner_key, owner)), LISTED_OWNERS),
            functions: notable(sides.growths(function_key, function), LISTED_FUNCTIONS),
            all,
        }
    }
}

fn sort(growths: &mut [Growth]) {
    growths.sort_by(|a, b| {
        b.rise().total_cmp(&a.rise()).then_with(|| (&a.name, &a.image).cmp(&(&b.name, &b.image)))
    });
}

impl<'p> Sides<'p> {
    /// The classes that grew.
    fn growths<Key: Eq + Hash>(
        &self,
        key: impl Fn(&'p Profile, &Sample) -> Key,
        describe: impl Fn(&'p Profile, &Sample) -> Growth,
    ) -> Vec<Growth> {
        let mut sums: IndexMap<Key, Growth> = IndexMap::new();
        for (sample, amount) in self.amounts(self.during) {
            let sum = sums.entry(key(self.during, &sample));
            let sum = sum.or_insert_with(|| describe(self.during, &sample));
            (sum.during, sum.usual) = (sum.during + amount, sum.usual - amount);
        }
        for (sample, amount) in self.amounts(self.around) {
            sums.entry(key(self.around, &sample)).and_modify(|sum| sum.usual += amount);
        }
        let [during, around] = [self.during, self.around].map(|side| side.coverage.elapsed());
        let unit = if self.event.unit() == Unit::Nanoseconds { 1 } else { SECOND };
        let rate = |amount: f64, time: Time| amount.max(0.0) * unit as f64 / time.max(1) as f64;
        let as_rates = |sum: Growth| Growth {
            during: rate(sum.during, during),
            usual: rate(sum.usual, around - during),
            ..sum
        };
        let mut growths = Vec::from_iter(sums.into_values().map(as_rates));
        growths.retain(|growth| growth.rise() > 0.0);
        sort(&mut growths);
        growths
    }

    /// The summed periods of a side's samples of the event.
    fn amounts(&self, side: &'p Profile) -> impl Iterator<Item = (Sample, f64)> {
        let samples =
            side.samples.iter().filter(|(it, _)| side[it.event].stored == self.event.stored);
        samples.map(|(sample, weight)| (sample, weight.raw.period as f64))
    }
}

fn owner_key<'p>(profile: &'p Profile, sample: &Sample) -> Owner<'p> {
    let process = profile[sample.labels].owner.and_then(|owner| profile.processes.get(&owner));
    process.map_or(Owner::Named(profile.owner_of(sample)), |process| Owner::Process(&process.key))
}

fn owner(profile: &Profile, sample: &Sample) -> Growth {
    let process = profile.process_of(sample.labels).cloned();
    Growth { name: profile.owner_of(sample).into(), process, ..Growth::default() }
}

fn function_key<'p>(profile: &'p Profile, sample: &Sample) -> (&'p str, &'p str, Option<WaitKind>) {
    let function = profile.function_at(sample.location);
    (&profile[function.image].path, &function.name, profile[sample.labels].wait)
}

fn function(profile: &Profile, sample: &Sample) -> Growth {
    let (image, _, kind) = function_key(profile, sample);
    let mut name = profile.frame_name(profile[sample.location].function).to_string();
    name.extend(kind.map(|kind| format!(" [{}]", kind.name())));
    Growth { name, image: image.into(), ..Growth::default() }
}

/// Where many processes of one program grew, as in a build, they are one row under the name of the
/// first. One that has a large part of their rise keeps its own.
fn with_swarms_summed(owners: Vec<Growth>) -> Vec<Growth> {
    let (mut rows, mut by_program) = (Vec::new(), IndexMap::<_, Vec<Growth>>::new());
    for owner in owners {
        // Among many steady processes, half have grown a little by chance.
        match owner.process.as_ref().filter(|_| owner.during > LEAST_RISE * owner.usual) {
            Some(process) => by_program.entry(process.executable.clone()).or_default().push(owner),
            None => rows.push(owner),
        }
    }
    for mut swarm in by_program.into_values() {
        let rise: f64 = swarm.iter().map(Growth::rise).sum();
        let apart = match swarm.len() {
            ..SMALLEST_SWARM => swarm.len(),
            _ => swarm.partition_point(|owner| owner.rise() >= LARGE_PART * rise),
        };
        rows.extend(swarm.drain(..apart));
        rows.extend(swarm.into_iter().reduce(|sum, owner| Growth {
            more: sum.more + 1,
            during: sum.during + owner.during,
            usual: sum.usual + owner.usual,
            ..sum
        }));
    }
    sort(&mut rows);
    rows
}
