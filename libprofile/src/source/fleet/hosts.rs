//! Which hosts a report reads, and which it should have heard from.

use std::collections::BTreeMap;
use std::ops::Range;

use libfleet::read::{Plan, Reporter, Stretch};
use libstore::{ALL_TIME, SECOND, Time, time_of_day};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Error;
use crate::escape::printable;
use crate::model::{Attendance, Note, percent};
use crate::select::Selection;

/// A host that is well ships a minute within the next one.
const SILENCE: Time = 180 * SECOND;
/// One that has been silent for longer before the selected time is taken to be gone for good.
const MISSED_FOR: Time = 86_400 * SECOND;
const NAMED_HOSTS: usize = 3;

/// All hosts that reported in some time, and in the day before it.
pub(super) struct Roster {
    range: Range<Time>,
    during: Vec<Reporter>,
    before: Vec<Reporter>,
}

fn is_selected(reporter: &Reporter, selection: &Selection) -> bool {
    selection.admits_host(&reporter.host) && selection.admits_labels(&reporter.labels)
}

fn is_in_the_future(time: Time) -> bool {
    time > time_of_day().saturating_add(SILENCE)
}

impl Roster {
    pub(super) fn load(tables: &libfleet::Fleet, range: &Range<Time>) -> Result<Self, Error> {
        let before = match range.start {
            Time::MIN => Vec::new(),
            start => tables.roster(&(start.saturating_sub(MISSED_FOR)..start))?,
        };
        Ok(Self { range: range.clone(), during: tables.roster(range)?, before })
    }

    pub(super) fn selected(&self, selection: &Selection) -> Vec<&Reporter> {
        self.during.iter().filter(|reporter| is_selected(reporter, selection)).collect()
    }

    /// That of the hosts which recorded in these `stretches`.
    pub(super) fn attendance(&self, selection: &Selection, stretches: &[Stretch]) -> Attendance {
        let names = FxHashMap::from_iter(self.during.iter().map(|it| (it.machine, &*it.host.name)));
        let mut by_host = BTreeMap::<&str, Vec<Range<Time>>>::new();
        for Stretch { machine, time, .. } in stretches {
            names
                .get(machine)
                .into_iter()
                .for_each(|it| by_host.entry(it).or_default().push(time.clone()));
        }
        let mut attendance = Attendance { reported: by_host.len(), ..Attendance::default() };
        let earlier = latest_of(self.before.iter());
        for (host, mut times) in by_host {
            if earlier.get(host).is_some_and(|reporter| is_selected(reporter, selection)) {
                times.push(self.range.start..self.range.start);
            }
            attendance.add_gaps(host, times);
        }

        let ends = self.during.iter().map(|reporter| reporter.heard.end);
        let end = match ends.filter(|&end| !is_in_the_future(end)).max() {
            Some(latest) if self.range == ALL_TIME => latest,
            _ => self.range.end.min(time_of_day()),
        };
        // A host that has gone on under other labels has only left the selection.
        let last_heard = latest_of(self.before.iter().chain(&self.during)).into_values();
        let silent = last_heard.filter(|reporter| {
            let heard = reporter.heard.end;
            is_selected(reporter, selection)
                && (heard <= self.range.start || heard < end.saturating_sub(SILENCE))
        });
        attendance.silent = silent.map(|it| (it.host.name.clone(), it.heard.end)).collect();
        attendance
    }

    /// On the uploads of `plan` that cannot be taken at their word. It has so many other `samples`.
    pub(super) fn notes(&self, selection: &Selection, plan: &Plan, samples: u64) -> Vec<Note> {
        let names = FxHashMap::from_iter(self.during.iter().map(|it| (it.host_id, &*it.host.name)));
        let name = |host: u64| printable(names.get(&host).unwrap_or(&"a new host")).into_owned();
        let mut broken = BTreeMap::<String, u64>::new();
        for (host, samples) in plan.broken() {
            let sum = broken.entry(name(host)).or_default();
            *sum = sum.saturating_add(samples);
        }
        let left_out = broken.values().copied().fold(0, u64::saturating_add);
        let others = broken.len().saturating_sub(NAMED_HOSTS);
        let mut hosts = Vec::from_iter(broken.into_keys().take(NAMED_HOSTS));
        hosts.extend((others > 0).then(|| format!("{others} more")));
        let on_broken = (!hosts.is_empty()).then(|| {
            let text = format!(
                "{left_out} samples of {} are left out, since the server has more or fewer rows than \
                 were sent: a replica is behind, the server lost writes, or a proxy repeated one; \
                 `opship --again` there, with its usual flags, sends them anew",
                hosts.join(", ")
            );
            Note::skewed(percent(left_out, left_out.saturating_add(samples)), text)
        });
        let on_repeats = plan.repeating_host().map(|host| {
            Note::doubt(format!(
                "{} has shipped the same samples as another host, and they count twice; if it was \
                 given a new name, leave one of the two out with host:",
                name(host)
            ))
        });
        let ahead = self.selected(selection).into_iter().find(|it| is_in_the_future(it.heard.end));
        let on_clocks = ahead.map(|reporter| {
            Note::doubt(format!(
                "{} has samples from the future, so its clock is wrong; --until=now leaves those out",
                name(reporter.host_id)
            ))
        });
        on_broken.into_iter().chain(on_repeats).chain(on_clocks).collect()
    }
}

fn latest_of<'a>(reporters: impl Iterator<Item = &'a Reporter>) -> BTreeMap<&'a str, &'a Reporter> {
    let mut reporters = Vec::from_iter(reporters);
    reporters.sort_by_key(|reporter| reporter.heard.end);
    reporters.into_iter().map(|reporter| (&*reporter.host.name, reporter)).collect()
}

/// Leaves at most so many `hosts` in `plan`, with about so many `rows`. Gives how many it had, if
/// it has lost any. IDs are hashes of names, so the choice is random and stays the same.
pub(super) fn sample(plan: &mut Plan, hosts: usize, rows: f64) -> Option<usize> {
    let rows_by_host = BTreeMap::from_iter(plan.rows_by_host());
    let mut taken = 0.0;
    let fits = |&(_, &own): &(&u64, &u64)| {
        let is_first = taken == 0.0;
        taken += own as f64;
        is_first || taken <= rows
    };
    let kept =
        FxHashSet::from_iter(rows_by_host.iter().take(hosts).take_while(fits).map(|(&id, _)| id));
    plan.keep_hosts(|host| kept.contains(&host));
    (kept.len() < rows_by_host.len()).then_some(rows_by_host.len())
}
