//! Sending each symbol table once for the whole fleet.
//!
//! A table goes in chunks that are known by their content. That bounds the memory that it takes,
//! and of a JIT's table, which keeps growing, only the end is sent again.

use libstore::{ImageKey, SavedSymbols, time_of_day};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::server::{Encoder, Set};
use crate::tables::bucket;
use crate::tables::entry::{id_of, id_of_key};
use crate::tables::schema::{SYMBOL_CHUNKS, SYMBOL_TABLES};
use crate::{Error, Fleet};

/// A server merges 8,192 rows at a time, whatever their size.
const CHUNK_BYTES: usize = 16 << 10;
const BUFFER_BYTES: usize = 1 << 20;

/// `ranks` has those that the fleet is known to have, and gains those of `images`.
pub(super) fn send(
    fleet: &Fleet,
    saved: &SavedSymbols,
    images: Vec<ImageKey>,
    ranks: &mut FxHashMap<ImageKey, u64>,
    is_mending: bool,
) -> Result<Vec<libstore::Error>, Error> {
    let own = Vec::from_iter(images.into_iter().map(|key| (saved.rank(&key), key)));
    let in_doubt = own.iter().filter(|(rank, key)| *rank > ranks.get(key).copied());
    let better = better_than_the_fleets(fleet, &Vec::from_iter(in_doubt), is_mending)?;
    let mut sender = ChunkSender::new(fleet, &better)?;
    let (mut tables, mut damaged) = (Encoder::default(), Vec::new());
    for key in better {
        match sender.send(saved, key) {
            Ok(Some((rank, chunks))) => {
                tables.u64(id_of_key(key)).u64(rank).u32(bucket::of(time_of_day())).array(&chunks);
            }
            Ok(None) => {}
            Err(Error::Store(error)) => damaged.push(error),
            Err(error) => return Err(error),
        }
    }
    fleet.server.insert(SYMBOL_CHUNKS.name, &mut sender.rows)?;
    fleet.server.insert(SYMBOL_TABLES.name, &mut tables)?;
    ranks.extend(own.into_iter().filter_map(|(rank, key)| Some((key, rank?))));
    Ok(damaged)
}

fn better_than_the_fleets<'a>(
    fleet: &Fleet,
    own: &[&'a (Option<u64>, ImageKey)],
    or_as_good: bool,
) -> Result<Vec<&'a ImageKey>, Error> {
    if own.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!(
        "SELECT image, max(table_rank) FROM {} WHERE image IN ids GROUP BY image",
        fleet.everywhere(&SYMBOL_TABLES)
    );
    let ids = Set::of("ids", own.iter().map(|(_, key)| id_of_key(key)));
    let ranks = fleet.server.select(&sql, &[&ids], |row| Some((row.u64()?, row.u64()?)))?;
    let ranks = FxHashMap::from_iter(ranks);
    let better = own.iter().filter(|(rank, key)| {
        let theirs = ranks.get(&id_of_key(key)).copied();
        *rank > theirs || or_as_good && *rank == theirs
    });
    Ok(better.map(|(_, key)| key).collect())
}

struct ChunkSender<'a> {
    fleet: &'a Fleet,
    /// By image and chunk, those that the fleet has.
    known: FxHashSet<(u64, u64)>,
    rows: Encoder,
}

impl<'a> ChunkSender<'a> {
    fn new(fleet: &'a Fleet, images: &[&ImageKey]) -> Result<Self, Error> {
        let mut known = FxHashSet::default();
        if !images.is_empty() {
            let chunks = fleet.everywhere(&SYMBOL_CHUNKS);
            let sql = format!("SELECT DISTINCT image, chunk FROM {chunks} WHERE image IN ids");
            let ids = Set::of("ids", images.iter().map(|key| id_of_key(key)));
            known.extend(fleet.server.select(&sql, &[&ids], |row| Some((row.u64()?, row.u64()?)))?);
        }
        Ok(Self { fleet, known, rows: Encoder::default() })
    }

    /// Gives the table's rank and chunks, if it is still there.
    fn send(
        &mut self,
        saved: &SavedSymbols,
        key: &ImageKey,
    ) -> Result<Option<(u64, Vec<u64>)>, Error> {
        let (image, mut unsent, mut chunks) = (id_of_key(key), Vec::new(), Vec::new());
        let mut failure = None;
        let rank = saved.read(key, |bytes| {
            unsent.extend_from_slice(bytes);
            let whole = unsent.len() - unsent.len() % CHUNK_BYTES;
            for chunk in unsent.drain(..whole).as_slice().chunks(CHUNK_BYTES) {
                if failure.is_none() {
                    failure = self.add(image, chunk).map(|id| chunks.push(id)).err();
                }
            }
        });
        failure.map_or(Ok(()), Err)?;
        let Some(rank) = rank? else { return Ok(None) };
        chunks.push(self.add(image, &unsent)?);
        Ok(Some((rank, chunks)))
    }

    fn add(&mut self, image: u64, chunk: &[u8]) -> Result<u64, Error> {
        let id = id_of(chunk);
        if self.known.insert((image, id)) {
            self.rows.u64(image).u64(id).bytes(chunk);
        }
        if self.rows.0.len() >= BUFFER_BYTES {
            self.fleet.server.insert(SYMBOL_CHUNKS.name, &mut self.rows)?;
        }
        Ok(id)
    }
}
