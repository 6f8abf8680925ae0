//! What was recorded, counted and lost in the time of a plan. The server sums most of it.

use std::ops::Range;

use libstore::{Account, Cause, Caveats, Thinning, Ticks, Time};
use rustc_hash::FxHashSet;

use super::Plan;
use super::roster::{literal, overlapping};
use crate::server::{Decoder, Set};
use crate::tables::bucket;
use crate::tables::schema::SPANS;
use crate::tables::upload::near;
use crate::{Error, Fleet};

/// Which samples a ledger counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// Those taken on CPUs.
    Sampled = 1,
    /// Waits.
    Waits = 2,
    /// Both.
    All = 3,
}

/// The time, and what is known of it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Ledger {
    /// When each host recorded, in no order.
    pub stretches: Vec<Stretch>,
    /// What they recorded, the earliest first.
    pub totals: Vec<Total>,
}

/// A time in which one host recorded without a pause.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stretch {
    /// See [`Reporter::machine`](super::Reporter::machine).
    pub machine: u64,
    /// The time.
    pub time: Range<Time>,
    /// Its longest tick, if it has any.
    pub tick: Option<Time>,
    /// Its samples.
    pub samples: u64,
}

/// Some spans of any hosts that are alike, together.
#[derive(Debug)]
#[non_exhaustive]
pub struct Total {
    /// How many.
    pub spans: u64,
    /// From the first to the last.
    pub time: Range<Time>,
    /// Whether waits were recorded in them.
    pub has_waits: bool,
    /// Their tick.
    pub tick: Option<Time>,
    /// Their samples.
    pub samples: u64,
    /// Present if those were thinned.
    pub thinning: Option<Thinning>,
    /// By the ID of each event that was enabled.
    pub accounts: Vec<(u64, Account)>,
    /// The ID of the event or 0, the cause and the samples of each loss.
    pub losses: Vec<(u64, Cause, u64)>,
    /// Those that each of them has.
    pub caveats: Caveats,
}

impl Total {
    fn decode(row: &mut Decoder) -> Option<Self> {
        let (has_waits, tick) = (row.flag()?, Some(row.i64()?).filter(|&tick| tick > 0));
        let (events, causes, caveats) =
            (row.array()?, row.array()?, Caveats::decode(row.bytes()?)?);
        let (spans, time, samples) = (row.u64()?, row.i64()?..row.i64()?, row.u64()?);
        let thinning = Some(Thinning::new(row.u64()?, row.u64()?)).filter(|it| it.weight > 0);
        let (times, lost) = (row.array()?, row.array()?);
        let accounts =
            times.as_chunks().0.iter().map(|&[enabled, running, throttled, uncounted]| Account {
                enabled,
                running,
                throttled,
                uncounted,
                ..Account::default()
            });
        let losses = causes.as_chunks().0.iter().zip(lost);
        let losses =
            losses.map(|(&[event, cause], lost)| Some((event, Cause::from_code(cause)?, lost)));
        let (accounts, losses) =
            (events.into_iter().zip(accounts).collect(), losses.collect::<Option<_>>()?);
        Some(Self { spans, time, has_waits, tick, samples, thinning, accounts, losses, caveats })
    }

    /// Makes that of one span that of its ticks in `range`, as a store does with a slice.
    fn cut(&mut self, range: &Range<Time>, moments: &[u64], class: Class) {
        let whole = self.time.clone();
        let ticks = Ticks::new(whole.start, self.tick.unwrap_or(0));
        let Some(part) = ticks.cut(whole.clone(), range) else { return };
        let moments =
            moments.as_chunks().0.iter().filter(|[time, _, _]| part.contains(&time.cast_signed()));
        let counts = moments.map(|&[_, samples, waits]| match class {
            Class::Sampled => samples,
            Class::Waits => waits,
            Class::All => samples.saturating_add(waits),
        });
        let samples = counts.fold(0, u64::saturating_add);
        self.thinning.iter_mut().for_each(|thinning| thinning.narrow(samples, self.samples));
        self.accounts.iter_mut().for_each(|(_, account)| account.cut(&whole, &part));
        (self.time, self.samples) = (part, samples);
    }
}

/// The spans of a plan.
struct Spans<'a> {
    fleet: &'a Fleet,
    /// The table, and the condition that finds them.
    rows: String,
    sets: [Set; 4],
    /// The condition that the range may cut one.
    is_cut: String,
    class: usize,
}

impl Fleet {
    /// That of `plan`. Its stretches are only those with waits if it `needs_waits`. If it
    /// `needs_steps`, each span without ticks is a stretch by itself.
    pub fn ledger(
        &self,
        plan: &Plan,
        class: Class,
        needs_waits: bool,
        needs_steps: bool,
    ) -> Result<Ledger, Error> {
        let spans = Spans::of(self, plan, class);
        let mut ledger = Ledger { totals: spans.totals()?, ..Ledger::default() };
        ledger.stretches = spans.stretches(needs_waits, needs_steps)?;
        for (mut total, machine, moments) in spans.at_the_edges()? {
            total.cut(&plan.range, &moments, class);
            if total.has_waits || !needs_waits {
                let Total { tick, samples, .. } = total;
                ledger.stretches.push(Stretch { machine, time: total.time.clone(), tick, samples });
            }
            ledger.totals.push(total);
        }
        let events = |total: &Total| Vec::from_iter(total.accounts.iter().map(|&(event, _)| event));
        ledger.totals.sort_by_cached_key(|total| (total.time.start, events(total), total.samples));
        Ok(ledger)
    }
}

impl<'a> Spans<'a> {
    fn of(fleet: &'a Fleet, plan: &Plan, class: Class) -> Self {
        let rows = format!(
            "{} WHERE {} AND {} AND (upload IN uploads OR is_long = 0 AND bucket IN rolled
                AND label_set IN label_sets AND upload NOT IN superseded)",
            fleet.everywhere(&SPANS),
            near(&plan.range),
            overlapping(&plan.range)
        );
        let sets = [
            Set::of("uploads", plan.uploads.iter().map(|upload| upload.id)),
            Set::of_buckets("rolled", plan.rollups.iter().flat_map(|it| it.buckets.clone())),
            Set::of("label_sets", plan.label_sets.iter().copied()),
            Set::of("superseded", plan.rollups.iter().flat_map(|it| &it.superseded).copied()),
        ];
        let (start, end) = (literal(plan.range.start), literal(plan.range.end));
        let is_cut = format!("(tick > 0 AND (start_time < {start} OR end_time > {end}))");
        Self { fleet, rows, sets, is_cut, class: class as usize }
    }

    fn totals(&self) -> Result<Vec<Total>, Error> {
        let Self { rows, is_cut, class, .. } = self;
        let sql = format!(
            "SELECT {ALIKE}, count(), min(start_time), max(end_time), sum(samples[{class}]),
                sum(kept[{class}]), max(weights[{class}]), sumForEach(accounts), sumForEach(losses)
            FROM {rows} AND NOT {is_cut} GROUP BY {ALIKE}, weights[{class}] > 0"
        );
        self.fleet.server.select(&sql, &self.sets.each_ref(), Total::decode)
    }

    /// Each with its machine and its samples by moment. A host has about two.
    fn at_the_edges(&self) -> Result<Vec<(Total, u64, Vec<u64>)>, Error> {
        let Self { rows, is_cut, class, .. } = self;
        let sql = format!(
            "SELECT {ALIKE}, toUInt64(1), start_time, end_time, samples[{class}], kept[{class}],
                weights[{class}], accounts, losses, machine, moments
            FROM {rows} AND {is_cut}"
        );
        let decode = |row: &mut Decoder| Some((Total::decode(row)?, row.u64()?, row.array()?));
        self.fleet.server.select(&sql, &self.sets.each_ref(), decode)
    }

    /// Most hours of a host are one stretch. The spans of the others are asked for one by one.
    fn stretches(&self, needs_waits: bool, needs_steps: bool) -> Result<Vec<Stretch>, Error> {
        let Self { rows, is_cut, class, .. } = self;
        let hour = format!("toUInt64(intDiv(bucket, {}))", bucket::IN_AN_HOUR);
        let sql = format!(
            "SELECT machine, {hour}, min(start_time), max(end_time), sum(end_time - start_time),
                max(tick), sum(samples[{class}])
            FROM {rows} AND NOT {is_cut} AND has_waits >= {}
            GROUP BY machine, {hour},
                if((machine, {hour}) IN broken_hours OR tick < {}, start_time, toInt64(0))",
            u8::from(needs_waits),
            u8::from(needs_steps)
        );
        let ask = |broken_hours: &FxHashSet<[u64; 2]>| {
            let broken = Set::of_tuples("broken_hours", 2, broken_hours.iter().flatten().copied());
            let mut have_gaps = FxHashSet::default();
            let sets = [&self.sets.each_ref()[..], &[&broken]].concat();
            let stretches = self.fleet.server.select(&sql, &sets, |row| {
                let (machine, hour, time) = (row.u64()?, row.u64()?, row.i64()?..row.i64()?);
                if row.i64()? != time.end.wrapping_sub(time.start) {
                    have_gaps.insert([machine, hour]);
                }
                let tick = Some(row.i64()?).filter(|&tick| tick > 0);
                Some(Stretch { machine, time, tick, samples: row.u64()? })
            })?;
            Ok::<_, Error>((stretches, have_gaps))
        };
        match ask(&FxHashSet::default())? {
            (stretches, have_gaps) if have_gaps.is_empty() => Ok(stretches),
            (_, have_gaps) => Ok(ask(&have_gaps)?.0),
        }
    }
}

/// What the spans of one [`Total`] agree in.
const ALIKE: &str = "has_waits, tick, events, loss_causes, caveats";
