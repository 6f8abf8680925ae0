//! Who has reported, and when.

use std::ops::Range;

use libstore::{Host, Time};

use super::Scope;
use crate::tables::schema::SPANS;
use crate::tables::upload::near;
use crate::{Error, Fleet, Labels};

/// A host, for as long as it had one description and one set of labels.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reporter {
    /// The ID of its name.
    pub host_id: u64,
    /// That of its labels.
    pub label_set: u64,
    /// That of its description.
    pub machine: u64,
    /// Its description.
    pub host: Host,
    /// Its labels.
    pub labels: Labels,
    /// From its first samples in the time that was asked about to its last.
    pub heard: Range<Time>,
}

impl Fleet {
    /// From its earliest samples to its latest, if it has any.
    pub fn extent(&self) -> Result<Option<Range<Time>>, Error> {
        let spans = self.everywhere(&SPANS);
        let sql = format!("SELECT count(), min(start_time), max(end_time) FROM {spans}");
        let mut rows =
            self.server.select(&sql, &[], |row| Some((row.u64()?, row.i64()?..row.i64()?)))?;
        Ok(rows.pop().filter(|(spans, _)| *spans > 0).map(|(_, extent)| extent))
    }

    /// Those with uploads in `range`, by their names and then as they followed each other.
    pub fn roster(&self, range: &Range<Time>) -> Result<Vec<Reporter>, Error> {
        let sql = format!(
            "SELECT host, label_set, machine, min(start_time), max(end_time), max(bucket) FROM {}
            WHERE {} AND {} GROUP BY host, label_set, machine",
            self.everywhere(&SPANS),
            near(range),
            overlapping(range)
        );
        let mut scope = Scope::default();
        let mut roster = self.server.select(&sql, &[], |row| {
            let (host_id, label_set, machine) = (row.u64()?, row.u64()?, row.u64()?);
            let (heard, (host, labels)) = (row.i64()?..row.i64()?, Default::default());
            scope.add(label_set, row.u32()?);
            Some(Reporter { host_id, label_set, machine, host, labels, heard })
        })?;
        let hosts = self.entries::<Host>(&scope, roster.iter().map(|it| it.machine))?;
        let labels = self.entries::<Labels>(&scope, roster.iter().map(|it| it.label_set))?;
        for reporter in &mut roster {
            let found = hosts.get(&reporter.machine).zip(labels.get(&reporter.label_set));
            let (host, labels) = found.ok_or_else(|| self.server.malformed())?;
            (reporter.host, reporter.labels) = (host.clone(), labels.clone());
        }
        roster.sort_by_cached_key(|it| {
            (it.host.name.clone(), it.heard.end, it.label_set, it.machine)
        });
        Ok(roster)
    }
}

/// A time as SQL, in which the least number has no literal.
pub(super) fn literal(time: Time) -> Time {
    time.max(-Time::MAX)
}

/// The condition that a span overlaps `range`.
pub(super) fn overlapping(range: &Range<Time>) -> String {
    format!("start_time < {} AND end_time > {}", literal(range.end), literal(range.start))
}
