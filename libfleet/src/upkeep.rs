//! What no host does for itself: rolling samples up, and removing those past the retention.

use std::collections::BTreeSet;
use std::ops::Range;

use libstore::{Image, SECOND, Time, time_of_day};
use rustc_hash::FxHashSet;

use crate::read::{KEPT_AND_SQUARES, MIDDLE, PLACE_OF_UPLOADS, place_of};
use crate::server::{Decoder, Encoder, Set, random_id};
use crate::tables::bucket;
use crate::tables::entry::{Coded, id_of_key};
use crate::tables::rollup::{self, Rollup};
use crate::tables::schema::{
    ENTRIES, OF_PROFILES, ROLLED_SAMPLES, ROLLUPS, SAMPLES, SYMBOL_CHUNKS, SYMBOL_TABLES, day_of,
};
use crate::tables::upload::near;
use crate::{Access, Address, Error, Fleet};

/// By this long after a bucket's end, every host that is well has shipped it.
const SETTLING_TIME: Time = 120 * SECOND;
/// Keeps a statement well below the server's limit on its length.
const IMAGES_AT_ONCE: usize = 5000;

/// What one round of upkeep did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Upkeep {
    /// The roll-ups that it made.
    pub rollups: u64,
    /// The days that it removed.
    pub expired_days: u64,
    /// The symbol tables that went with them.
    pub expired_tables: u64,
}

impl Upkeep {
    /// Does all that is due. `addresses` must have a server of every shard.
    pub fn run(addresses: &[Address], access: &Access) -> Result<Self, Error> {
        let fleet = Fleet::connect(addresses, access)?;
        let servers = addresses.iter().map(|address| Fleet::connect_to(address, access));
        let servers = servers.collect::<Result<Vec<_>, _>>()?;
        let reached = servers.iter().map(Fleet::shard).collect::<Result<BTreeSet<_>, _>>()?;
        let (shards, mut upkeep) = (fleet.shards()?, Self::default());
        if reached.len() < shards as usize {
            return Err(Error::Usage(format!(
                "each shard removes its own old samples, and these URLs reach {} of {shards}; give \
                 one for every shard, with commas between them",
                reached.len()
            )));
        }
        if let Some(retention) = fleet.retention() {
            let retention = Time::try_from(retention.as_nanos()).unwrap_or(Time::MAX);
            let first_day = bucket::of(time_of_day().saturating_sub(retention)) / bucket::IN_A_DAY;
            upkeep.expire(&servers, first_day)?;
        }
        upkeep.roll_up(&servers)?;
        Ok(upkeep)
    }

    fn expire(&mut self, servers: &[Fleet], first_day: u32) -> Result<(), Error> {
        let (first_bucket, mut expired) = (first_day * bucket::IN_A_DAY, BTreeSet::new());
        for table in OF_PROFILES.into_iter().filter(|table| table.is_daily) {
            for fleet in servers {
                let (table, day) = (fleet.here(table), day_of("bucket"));
                let sql =
                    format!("SELECT DISTINCT {day} FROM {table} WHERE bucket < {first_bucket}");
                for day in fleet.server.select(&sql, &[], |row| row.u32())? {
                    fleet
                        .server
                        .execute(&format!("ALTER TABLE {table} DROP PARTITION {day}"), &[])?;
                    expired.insert(day);
                }
            }
        }
        self.expired_days = expired.len() as u64;
        if expired.is_empty() {
            return Ok(());
        }
        let unused = unused_symbols(&servers[0], first_bucket)?;
        self.expired_tables = unused.len() as u64;
        for images in unused.chunks(IMAGES_AT_ONCE) {
            let images = Vec::from_iter(images.iter().map(u64::to_string)).join(", ");
            for table in [&SYMBOL_TABLES, &SYMBOL_CHUNKS] {
                for fleet in servers {
                    let sql = format!(
                        "ALTER TABLE {} DELETE WHERE image IN ({images})",
                        fleet.here(table)
                    );
                    fleet.server.execute(&sql, &[])?;
                }
            }
        }
        Ok(())
    }

    fn roll_up(&mut self, servers: &[Fleet]) -> Result<(), Error> {
        let (fleet, settled) = (&servers[0], 0..bucket::of(time_of_day() - SETTLING_TIME));
        let now = fleet.fingerprints(&settled)?;
        let mut rollups = fleet.rollups(&settled)?;
        rollups.retain(|rollup| now.fit(rollup));
        let done =
            FxHashSet::from_iter(fleet.keep_whole(rollups)?.into_iter().map(|it| it.buckets));
        for length in rollup::LENGTHS {
            let firsts = BTreeSet::from_iter(now.of_buckets.keys().map(|it| it - it % length));
            // The latest first, since most reports are about those.
            for buckets in firsts.into_iter().rev().map(|first| first..first + length) {
                if buckets.end <= settled.end && !done.contains(&buckets) {
                    let keeper = &servers[(buckets.start / length) as usize % servers.len()];
                    match roll_up(keeper, buckets) {
                        // The uploads of a very large fleet can be listed only a bucket at a time.
                        Err(Error::TooLong { .. }) if length > 1 => break,
                        made => self.rollups += u64::from(made?),
                    }
                }
            }
        }
        Ok(())
    }
}

/// Returns whether it made one. It makes none that would hide a broken upload from reports.
fn roll_up(fleet: &Fleet, buckets: Range<u32>) -> Result<bool, Error> {
    let time = bucket::time_of(&buckets);
    let mut uploads = fleet.uploads(&near(&time), &[])?;
    uploads.retain(|upload| rollup::has_a_say(upload, &buckets));
    let fingerprint = rollup::fingerprint(&buckets, &uploads);
    let times = uploads.iter().filter(|it| !it.is_long).map(|upload| upload.time.clone());
    let covered = times.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    // A long upload that is yet to be whole would then count beside those that it supersedes.
    let long = Vec::from_iter(uploads.iter().filter(|upload| upload.is_long).cloned());
    let (verdicts, on_long) = (fleet.judge(uploads)?, fleet.judge(long)?);
    let Some(covered) = covered.filter(|_| verdicts.broken.is_empty() && on_long.broken.is_empty())
    else {
        return Ok(false);
    };
    let counted = Vec::from_iter(verdicts.counted.iter().filter(|upload| !upload.is_long));
    let rollup = Rollup {
        id: random_id(),
        fingerprint,
        contents: counted.iter().map(|upload| upload.contents).collect(),
        time: covered,
        samples: counted.iter().map(|upload| upload.samples).fold(0, u64::wrapping_add),
        superseded: verdicts.superseded.iter().map(|upload| upload.id).collect(),
        buckets,
    };

    // A row's own time says which step of a timeline has it, and may lie in the next bucket.
    let length = time.end - time.start;
    let keys = format!(
        "label_set, event, application, thread, cpu, image, place,
        toInt64(intDiv({MIDDLE}, {length}) * {length})"
    );
    let sql = format!(
        "INSERT INTO {} SELECT toUInt64({}), toUInt32({}), {keys}, sum(samples), sum(period),
            {KEPT_AND_SQUARES}
        FROM {} WHERE {PLACE_OF_UPLOADS} AND upload IN uploads GROUP BY {keys}",
        fleet.here(&ROLLED_SAMPLES),
        rollup.id,
        rollup.buckets.start,
        fleet.everywhere(&SAMPLES)
    );
    let ids = Set::of("uploads", counted.iter().map(|upload| upload.id));
    let [label_sets, buckets, hosts] = place_of(&counted);
    fleet.server.execute(&sql, &[&ids, &label_sets, &buckets, &hosts])?;
    let mut row = Encoder::default();
    rollup.encode(&mut row);
    fleet.server.insert(ROLLUPS.name, &mut row).map(|()| true)
}

/// The images whose tables were shipped before `first_bucket`, and that no sample has any more.
fn unused_symbols(fleet: &Fleet, first_bucket: u32) -> Result<Vec<u64>, Error> {
    let tables = fleet.everywhere(&SYMBOL_TABLES);
    let sql =
        format!("SELECT image FROM {tables} GROUP BY image HAVING max(bucket) < {first_bucket}");
    let mut old = FxHashSet::from_iter(fleet.server.select(&sql, &[], |row| row.u64())?);
    let entries = fleet.everywhere(&ENTRIES);
    let sql = format!("SELECT DISTINCT body FROM {entries} WHERE kind = {}", Image::KIND);
    fleet.server.select(&sql, &[], |row| {
        Some(old.remove(&id_of_key(&Image::decode(&mut Decoder(row.bytes()?))?.key)))
    })?;
    Ok(old.into_iter().collect())
}
