//! Looking IDs up in the dictionary.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::server::{Decoder, Set};
use crate::tables::bucket;
use crate::tables::entry::Entry;
use crate::tables::schema::ENTRIES;
use crate::{Error, Fleet, Labels, Upload};

/// Bounds the size of one reply.
const IDS_AT_ONCE: usize = 250_000;

/// The label sets and the hours whose entries some samples refer to.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    label_sets: BTreeSet<u64>,
    hours: BTreeSet<u32>,
}

impl Scope {
    pub(super) fn add(&mut self, label_set: u64, bucket: u32) {
        self.label_sets.insert(label_set);
        self.hours.insert(bucket::hour_of(bucket));
    }
}

impl Fleet {
    /// All that these `ids` stand for. The ID 0 is passed over.
    pub fn entries<T: Entry>(
        &self,
        scope: &Scope,
        ids: impl IntoIterator<Item = u64>,
    ) -> Result<FxHashMap<u64, T>, Error> {
        let mut entries = FxHashMap::default();
        self.visit_entries(scope, ids, |id, entry| _ = entries.insert(id, entry))?;
        Ok(entries)
    }

    /// The same, one at a time and mostly in the order of their bytes. Stacks that begin alike
    /// are then neighbours.
    pub fn visit_entries<T: Entry>(
        &self,
        scope: &Scope,
        ids: impl IntoIterator<Item = u64>,
        mut visit: impl FnMut(u64, T),
    ) -> Result<(), Error> {
        let mut ids = Vec::from_iter(FxHashSet::from_iter(ids).into_iter().filter(|&id| id != 0));
        ids.sort_unstable();
        for ids in ids.chunks(IDS_AT_ONCE) {
            let reply = self.bodies(scope, T::KIND, Some(ids))?;
            let bodies = Decoder(&reply).rest(|row| Some((row.u64()?, row.bytes()?)));
            let mut bodies = bodies.ok_or_else(|| self.server.malformed())?;
            bodies.sort_unstable_by_key(|&(id, body)| (body, id));
            if bodies.len() != ids.len() {
                return Err(Error::MissingEntry { url: self.url(), what: T::NOUN });
            }
            for (id, body) in bodies {
                visit(id, T::decode(&mut Decoder(body)).ok_or_else(|| self.server.malformed())?);
            }
        }
        Ok(())
    }

    /// Those that `upload` was shipped with, unless the server has lost them.
    pub fn labels_of(&self, upload: &Upload) -> Result<Option<Labels>, Error> {
        let mut scope = Scope::default();
        scope.add(upload.label_set, upload.bucket);
        Ok(self.all_entries(&scope)?.remove(&upload.label_set))
    }

    /// All entries of one kind.
    pub fn all_entries<T: Entry>(&self, scope: &Scope) -> Result<FxHashMap<u64, T>, Error> {
        let reply = self.bodies(scope, T::KIND, None)?;
        let entries =
            Decoder(&reply).rest(|row| Some((row.u64()?, T::decode(&mut Decoder(row.bytes()?))?)));
        entries.map(FxHashMap::from_iter).ok_or_else(|| self.server.malformed())
    }

    fn bodies(&self, scope: &Scope, kind: u8, ids: Option<&[u64]>) -> Result<Vec<u8>, Error> {
        let sql = format!(
            "SELECT id, any(body) FROM {}
            WHERE kind = {kind} AND label_set IN label_sets AND bucket IN hours {}
            GROUP BY id FORMAT RowBinary",
            self.everywhere(&ENTRIES),
            if ids.is_some() { "AND id IN ids" } else { "" }
        );
        let sets = [
            &Set::of("label_sets", scope.label_sets.iter().copied()),
            &Set::of_buckets("hours", scope.hours.iter().copied()),
            &Set::of("ids", ids.into_iter().flatten().copied()),
        ];
        self.server.execute(&sql, &sets)
    }
}
