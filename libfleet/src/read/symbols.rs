//! Fetching symbol tables, many in one request and few enough to bound their memory.

use libstore::ImageKey;
use rustc_hash::FxHashMap;

use crate::server::{Decoder, Set};
use crate::tables::entry::{id_of, id_of_key};
use crate::tables::schema::{SYMBOL_CHUNKS, SYMBOL_TABLES};
use crate::{Error, Fleet};

/// About 32 MiB.
const CHUNKS_AT_ONCE: usize = 2048;

/// The symbol tables that a report is likely to ask for.
#[derive(Debug, Default)]
pub struct SymbolTables {
    /// Each image with its chunks, in the order in which they are expected.
    listed: Vec<(u64, Vec<u64>)>,
    /// Where each image is among those; `None` if the fleet has no table for it.
    positions: FxHashMap<u64, Option<usize>>,
    /// Those that were fetched last.
    ready: FxHashMap<u64, Vec<u8>>,
}

impl SymbolTables {
    /// Forgets all others. The tables of these `images` will be asked for in about this order.
    pub fn expect<'a>(
        &mut self,
        fleet: &Fleet,
        images: impl Iterator<Item = &'a ImageKey>,
    ) -> Result<(), Error> {
        *self = Self::default();
        self.list(fleet, images.map(id_of_key).collect())
    }

    /// The best table that any host has shipped for an image.
    pub fn get(&mut self, fleet: &Fleet, image: &ImageKey) -> Result<Option<Vec<u8>>, Error> {
        let image = id_of_key(image);
        if !self.positions.contains_key(&image) {
            self.list(fleet, vec![image])?;
        }
        let Some(&Some(position)) = self.positions.get(&image) else { return Ok(None) };
        if !self.ready.contains_key(&image) {
            self.fetch_from(fleet, position)?;
        }
        let missing = || Error::MissingEntry { url: fleet.url(), what: "symbols" };
        self.ready.get(&image).cloned().map(Some).ok_or_else(missing)
    }

    fn list(&mut self, fleet: &Fleet, images: Vec<u64>) -> Result<(), Error> {
        let sql = format!(
            "SELECT image, argMax(chunks, table_rank) FROM {} WHERE image IN ids GROUP BY image",
            fleet.everywhere(&SYMBOL_TABLES)
        );
        let ids = Set::of("ids", images.iter().copied());
        let found = fleet.server.select(&sql, &[&ids], |row| Some((row.u64()?, row.array()?)))?;
        let mut found = FxHashMap::from_iter(found);
        for image in images {
            self.positions.entry(image).or_insert_with(|| {
                self.listed.push((image, found.remove(&image)?));
                Some(self.listed.len() - 1)
            });
        }
        Ok(())
    }

    fn fetch_from(&mut self, fleet: &Fleet, first: usize) -> Result<(), Error> {
        let mut room = CHUNKS_AT_ONCE.max(self.listed[first].1.len());
        let fits = |(_, chunks): &&(u64, Vec<u64>)| {
            room.checked_sub(chunks.len()).map(|left| room = left).is_some()
        };
        let tables = Vec::from_iter(self.listed[first..].iter().take_while(fits));
        let sql = format!(
            "SELECT chunk, body FROM {} WHERE image IN ids AND chunk IN chunks FORMAT RowBinary",
            fleet.everywhere(&SYMBOL_CHUNKS)
        );
        let ids = Set::of("ids", tables.iter().map(|&&(image, _)| image));
        let chunks = Set::of("chunks", tables.iter().flat_map(|(_, chunks)| chunks).copied());
        self.ready.clear();
        let reply = fleet.server.execute(&sql, &[&ids, &chunks])?;
        let bodies = Decoder(&reply).rest(|row| Some((row.u64()?, row.bytes()?)));
        let bodies = bodies.ok_or_else(|| fleet.server.malformed())?;
        let bodies =
            FxHashMap::from_iter(bodies.into_iter().filter(|&(id, body)| id == id_of(body)));
        for (image, chunks) in tables {
            let parts: Option<Vec<_>> = chunks.iter().map(|id| bodies.get(id).copied()).collect();
            self.ready.extend(parts.map(|parts| (*image, parts.concat())));
        }
        Ok(())
    }
}
