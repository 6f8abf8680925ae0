//! Which uploads and roll-ups a report reads.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use libstore::Time;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Contents, Reporter, Scope};
use crate::server::Set;
use crate::tables::rollup::{Fingerprints, Rollup};
use crate::tables::schema::SAMPLES;
use crate::tables::upload::{Claims, Verdicts, near};
use crate::tables::{Upload, bucket};
use crate::{Error, Fleet};

/// Which roll-ups can answer a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rollups {
    /// None, since it needs hosts, processes, commands, cgroups or stacks.
    None,
    /// Those that lie within one step of this length.
    Within(Time),
    /// All.
    All,
}

/// The uploads and roll-ups that hold the samples of some hosts in some time, each sample once.
#[derive(Debug)]
pub struct Plan {
    pub(super) range: Range<Time>,
    pub(super) uploads: Vec<Upload>,
    pub(super) rollups: Vec<Rollup>,
    pub(super) label_sets: BTreeSet<u64>,
    broken: Vec<Upload>,
}

impl Fleet {
    /// The plan for these `reporters`. With `rollups`, they must be all that have their labels.
    pub fn plan(
        &self,
        range: &Range<Time>,
        reporters: &[&Reporter],
        rollups: Rollups,
    ) -> Result<Plan, Error> {
        let (rollups, fingerprints) = self.rollups_for(range, rollups)?;
        // A host's uploads under other labels may supersede those under these.
        let hosts = Set::of("hosts", BTreeSet::from_iter(reporters.iter().map(|it| it.host_id)));
        let rolled = Set::of_buckets("rolled", rollups.iter().flat_map(|it| it.buckets.clone()));
        let condition =
            format!("{} AND host IN hosts AND (is_long = 1 OR bucket NOT IN rolled)", near(range));
        let mut uploads = self.uploads(&condition, &[&hosts, &rolled])?;
        // One that has arrived since the roll-ups were checked may supersede some of theirs.
        let is_too_new = |it: &Upload| it.is_long && !rollups.is_empty() && !fingerprints.know(it);
        uploads.retain(|upload| upload.overlaps(range) && !is_too_new(upload));
        let Verdicts { mut counted, mut broken, .. } = self.judge(uploads)?;
        let wanted = FxHashSet::from_iter(reporters.iter().map(|it| (it.host_id, it.label_set)));
        for list in [&mut counted, &mut broken] {
            list.retain(|upload| wanted.contains(&(upload.host, upload.label_set)));
        }
        let label_sets = reporters.iter().map(|reporter| reporter.label_set).collect();
        Ok(Plan { range: range.clone(), uploads: counted, rollups, label_sets, broken })
    }

    /// Sorts `uploads` by whether they count, once their samples have been added up.
    pub(crate) fn judge(&self, uploads: Vec<Upload>) -> Result<Verdicts, Error> {
        if uploads.is_empty() {
            return Ok(Verdicts::default());
        }
        let sql = format!(
            "SELECT upload, sum(samples) FROM {} WHERE {PLACE_OF_UPLOADS} GROUP BY upload",
            self.everywhere(&SAMPLES)
        );
        let sets = place_of(&Vec::from_iter(&uploads));
        let sums = self.server.select(&sql, &sets.each_ref(), |row| Some((row.u64()?, row.u64()?)));
        let sums = FxHashMap::from_iter(sums?);
        Ok(Verdicts::on(uploads, |it| sums.get(&it.id).copied().unwrap_or(0) == it.samples))
    }

    /// The fewest that lie within `range`, and not within each other; and what they were checked against.
    fn rollups_for(
        &self,
        range: &Range<Time>,
        usable: Rollups,
    ) -> Result<(Vec<Rollup>, Fingerprints), Error> {
        if usable == Rollups::None {
            return Ok(Default::default());
        }
        let buckets = bucket::around(range);
        let mut rollups = self.rollups(&buckets)?;
        rollups.retain(|rollup| {
            let fits_steps = !matches!(usable, Rollups::Within(step) if !rollup.fits(step));
            fits_steps && range.start <= rollup.time.start && rollup.time.end <= range.end
        });
        if rollups.is_empty() {
            return Ok(Default::default());
        }
        let end = rollups.iter().map(|rollup| rollup.buckets.end).fold(buckets.end, u32::max);
        let now = self.fingerprints(&(buckets.start..end))?;
        rollups.retain(|rollup| now.fit(rollup));
        rollups.sort_by_key(|it| (it.buckets.start, Reverse(it.buckets.end), it.id));
        rollups.dedup_by(|next, kept| next.buckets.start < kept.buckets.end);
        Ok((self.keep_whole(rollups)?, now))
    }
}

/// Leads the index to the samples of some uploads, and reads none of these columns.
pub(crate) const PLACE_OF_UPLOADS: &str =
    "indexHint(label_set IN label_sets AND bucket IN buckets AND host IN hosts)";

/// The sets that [`PLACE_OF_UPLOADS`] names.
pub(crate) fn place_of(uploads: &[&Upload]) -> [Set; 3] {
    let ids = |id: fn(&Upload) -> u64| BTreeSet::from_iter(uploads.iter().map(|it| id(it)));
    [
        Set::of("label_sets", ids(|upload| upload.label_set)),
        Set::of_buckets("buckets", BTreeSet::from_iter(uploads.iter().map(|it| it.bucket))),
        Set::of("hosts", ids(|upload| upload.host)),
    ]
}

impl Plan {
    /// Which of the rarer things its samples have.
    pub fn contents(&self) -> Contents {
        let rolled = self.rollups.iter().map(|rollup| rollup.contents);
        self.uploads.iter().map(|upload| upload.contents).chain(rolled).collect()
    }

    /// Where its entries are.
    pub fn scope(&self) -> Scope {
        let mut scope = Scope::default();
        self.uploads.iter().for_each(|upload| scope.add(upload.label_set, upload.bucket));
        for rollup in &self.rollups {
            self.label_sets.iter().for_each(|&labels| scope.add(labels, rollup.buckets.start));
        }
        scope
    }

    /// Whether each of its roll-ups lies within one step of this length.
    pub fn fits(&self, step: Time) -> bool {
        self.rollups.iter().all(|rollup| rollup.fits(step))
    }

    /// How many rows the uploads of each host have.
    pub fn rows_by_host(&self) -> FxHashMap<u64, u64> {
        let mut rows = FxHashMap::<u64, u64>::default();
        for upload in &self.uploads {
            let sum = rows.entry(upload.host).or_default();
            *sum = sum.saturating_add(upload.rows);
        }
        rows
    }

    /// Leaves out the uploads of all hosts but the `wanted` ones.
    pub fn keep_hosts(&mut self, wanted: impl Fn(u64) -> bool) {
        self.uploads.retain(|upload| wanted(upload.host));
    }

    /// The host and the samples of each upload that is left out, since the server has more or
    /// fewer of those than were sent.
    pub fn broken(&self) -> impl Iterator<Item = (u64, u64)> {
        self.broken.iter().map(|upload| (upload.host, upload.samples))
    }

    /// A host that has shipped the same slices as another, as one does that was given a new name.
    pub fn repeating_host(&self) -> Option<u64> {
        let mut claims = Claims::default();
        // The slices of format 1 are known by their times, which all hosts share.
        let mut uploads =
            self.uploads.iter().filter(|it| it.slices.iter().all(|ids| ids.series != 0));
        uploads.find(|upload| !claims.claim(0, &upload.slices)).map(|upload| upload.host)
    }
}
