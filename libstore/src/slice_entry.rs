//! A slice as the catalog holds it: one row, so that it is there whole or not at all.

use std::ops::Range;

use rusqlite::types::ValueRef;
use rustc_hash::FxHashMap;

use crate::catalog::{Catalog, Columns, unsigned};
use crate::caveat::Caveats;
use crate::detailed::{SliceDetails, SliceIds, Thinning, Ticks};
use crate::error::Error;
use crate::model::{Account, Cause, EventId, HostId, ImageId, Loss, Time};
use crate::varint::{Cursor, put_all, put_difference};

const TABLE: &str = "slices_2";
const FORMAT_1_TABLE: &str = "slices";
const FORMAT_1_CAVEATS: &str = "caveats";
/// Format 1 gave slices no IDs, so theirs are their nanoseconds.
const FORMAT_1_SERIES: u64 = 0;
/// What a row takes apart from its list of blocks.
const ROW_OVERHEAD: u64 = 110;

/// A stored slice, without its samples.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SliceInfo {
    /// When it began.
    pub start: Time,
    /// When it ended, exclusive.
    pub end: Time,
    /// The machine.
    pub host: HostId,
    /// How many samples its blocks hold.
    pub samples: u64,
    /// One for each event that was enabled.
    pub accounts: Vec<Account>,
    /// What is missing.
    pub losses: Vec<Loss>,
}

impl SliceInfo {
    pub(crate) fn add_account(&mut self, account: Account) {
        match self.accounts.iter_mut().find(|known| known.event == account.event) {
            Some(known) => {
                known.enabled = known.enabled.saturating_add(account.enabled);
                known.running = known.running.saturating_add(account.running);
                known.throttled = known.throttled.saturating_add(account.throttled);
                known.uncounted = known.uncounted.saturating_add(account.uncounted);
            }
            None => self.accounts.push(account),
        }
    }

    pub(crate) fn add_loss(&mut self, loss: Loss) {
        match self
            .losses
            .iter_mut()
            .find(|known| (known.event, known.cause) == (loss.event, loss.cause))
        {
            Some(known) => known.samples = known.samples.saturating_add(loss.samples),
            None if loss.samples > 0 => self.losses.push(loss),
            None => {}
        }
    }
}

/// Where a block lies in its image's sample file, and what it must check out as.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockEntry {
    pub(crate) image: ImageId,
    pub(crate) position: u64,
    pub(crate) length: u32,
    pub(crate) samples: u64,
    pub(crate) crc: u32,
}

#[derive(Debug, Default)]
pub(crate) struct SliceEntry {
    pub(crate) info: SliceInfo,
    pub(crate) details: SliceDetails,
    pub(crate) is_format_1: bool,
    /// The number of the shared table that its blocks refer to.
    pub(crate) table: u32,
    /// Set by a reader whose range cuts it.
    pub(crate) selected_ticks: Option<Range<u32>>,
    /// How many of its samples in those ticks are waits.
    pub(crate) selected_waits: u64,
    /// Kept packed: a month has millions of blocks, and a summary needs none of them.
    blocks: Vec<u8>,
}

/// A slice's blocks, ascending by image.
pub(crate) struct Blocks<'a>(Cursor<'a>);

impl Blocks<'_> {
    /// Brings the next entry into the CPU's cache. Many such loads overlap, where decoding waits.
    pub(crate) fn warm(&self) {
        let Cursor(rest) = self.0;
        std::hint::black_box([rest.first().copied(), rest.get(15).copied()]);
    }

    /// The next block of a `wanted` image.
    #[inline]
    pub(crate) fn next_of(
        &mut self,
        mut wanted: impl FnMut(ImageId) -> bool,
    ) -> Option<BlockEntry> {
        const OTHER_FIELDS: usize = 4;
        let cursor = &mut self.0;
        loop {
            let image = ImageId(cursor.step()?.try_into().ok()?);
            if wanted(image) {
                return Some(BlockEntry {
                    image,
                    position: cursor.u64()?,
                    length: cursor.u32()?,
                    samples: cursor.u64()?,
                    crc: cursor.u32()?,
                });
            }
            cursor.skip(OTHER_FIELDS)?;
        }
    }
}

impl Iterator for Blocks<'_> {
    type Item = BlockEntry;

    fn next(&mut self) -> Option<BlockEntry> {
        self.next_of(|_| true)
    }
}

impl SliceEntry {
    pub(crate) fn new(info: SliceInfo, details: SliceDetails) -> Self {
        Self { info, details, ..Self::default() }
    }

    pub(crate) fn add_block(&mut self, block: BlockEntry) {
        let BlockEntry { image, position, length, samples, crc } = block;
        put_all(&mut self.blocks, [image.0.into(), position, length.into(), samples, crc.into()]);
        self.info.samples = self.info.samples.saturating_add(samples);
    }

    pub(crate) fn blocks(&self) -> Blocks<'_> {
        Blocks(Cursor(&self.blocks))
    }

    /// About what its row takes in the catalog.
    pub(crate) fn row_bytes(&self) -> u64 {
        ROW_OVERHEAD + self.blocks.len() as u64
    }

    pub(crate) fn put(&self, catalog: &Catalog, epoch: u32, number: u32) -> Result<(), Error> {
        let (info, details) = (&self.info, &self.details);
        let (mut accounts, mut losses) = (Vec::new(), Vec::new());
        for &Account { event, enabled, running, throttled, uncounted } in &info.accounts {
            put_all(&mut accounts, [event.0.into(), enabled, running, throttled, uncounted]);
        }
        for loss in &info.losses {
            let event = loss.event.map_or(0, |event| event.0);
            put_all(&mut losses, [event.into(), loss.cause as u64, loss.samples]);
        }
        let (packed_details, caveats) = (self.pack_details(), details.caveats.encode());
        let row = [
            ValueRef::Integer(row_id(epoch, number)),
            ValueRef::Integer(info.start),
            ValueRef::Integer(info.end),
            unsigned(info.host.0),
            unsigned(info.samples),
            ValueRef::Blob(&accounts),
            ValueRef::Blob(&losses),
            ValueRef::Blob(&self.blocks),
            details.machine.as_ref().map_or(ValueRef::Null, |id| ValueRef::Blob(id)),
            ValueRef::Blob(&packed_details),
            if details.caveats.is_empty() { ValueRef::Null } else { ValueRef::Blob(&caveats) },
        ];
        catalog.put(TABLE, &row)
    }

    fn pack_details(&self) -> Vec<u8> {
        let SliceDetails { ticks, thinning, ids, .. } = &self.details;
        let (kept, weight) = thinning.map_or((0, 0), |thinning| (thinning.kept, thinning.weight));
        let mut packed = Vec::new();
        put_all(&mut packed, [self.table.into(), kept, weight, ticks.step().unwrap_or(0) as u64]);
        if ticks.step().is_some() {
            put_difference(&mut packed, self.info.start as u64, ticks.origin() as u64);
        }
        for SliceIds { series, numbers } in ids {
            put_all(&mut packed, [*series, numbers.start, numbers.end.wrapping_sub(numbers.start)]);
        }
        packed
    }

    /// The intact slices of an epoch, in the order written.
    pub(crate) fn load(catalog: &Catalog, epoch: u32) -> Result<Vec<Self>, Error> {
        Ok(Self::load_from(catalog, epoch, 0)?.into_iter().map(|(_, slice)| slice).collect())
    }

    /// Those from the number `first` on, each with its number.
    pub(crate) fn load_from(
        catalog: &Catalog,
        epoch: u32,
        first: u32,
    ) -> Result<Vec<(u32, Self)>, Error> {
        let mut slices = Self::load_format_1(catalog, epoch)?;
        let first = row_id(epoch, first);
        let previous = slices.last().map(|&(id, _)| id).max(Some(first - 1));
        slices.retain(|&(id, _)| id >= first);
        slices.extend(rows_of(catalog, TABLE, epoch, previous, |row| {
            let mut slice = Self::from_columns(row)?;
            slice.details.machine = row.bytes().and_then(|id| id.try_into().ok());
            slice.unpack_details(Cursor(row.bytes()?))?;
            slice.details.caveats =
                row.bytes().map_or(Some(Caveats::default()), Caveats::decode)?;
            Some(slice)
        })?);
        Ok(slices.into_iter().map(|(id, slice)| (id as u32, slice)).collect())
    }

    fn unpack_details(&mut self, mut packed: Cursor<'_>) -> Option<()> {
        self.table = packed.u32()?;
        let (kept, weight) = (packed.u64()?, packed.u64()?);
        self.details.thinning = (weight > 0).then_some(Thinning { kept, weight });
        if let step @ 1.. = packed.u64()? as Time {
            let origin = packed.difference(self.info.start as u64)? as Time;
            self.details.ticks = Ticks::new(origin, step);
        }
        self.details.ids = packed.rest(|packed| {
            let (series, first) = (packed.u64()?, packed.u64()?);
            Some(SliceIds { series, numbers: first..first.wrapping_add(packed.u64()?) })
        })?;
        Some(())
    }

    fn load_format_1(catalog: &Catalog, epoch: u32) -> Result<Vec<(i64, Self)>, Error> {
        // The times tell a row that outlived its slice, under a writer that ignored the table.
        let caveats = rows_of(catalog, FORMAT_1_CAVEATS, epoch, None, |row| {
            Some((row.i64()?..row.i64()?, Caveats::decode(row.bytes()?)?))
        })?;
        let mut caveats = FxHashMap::from_iter(caveats);
        let mut slices = rows_of(catalog, FORMAT_1_TABLE, epoch, None, Self::from_columns)?;
        for (id, slice) in &mut slices {
            let times = slice.info.start..slice.info.end;
            let own = caveats.remove(id).filter(|(its_times, _)| *its_times == times);
            slice.details.caveats = own.map(|(_, caveats)| caveats).unwrap_or_default();
            let numbers = times.start as u64..times.end as u64;
            slice.details.ids = vec![SliceIds { series: FORMAT_1_SERIES, numbers }];
            slice.is_format_1 = true;
        }
        Ok(slices)
    }

    /// Whether the epoch was begun before the store was upgraded.
    pub(crate) fn has_format_1(catalog: &Catalog, epoch: u32) -> Result<bool, Error> {
        let sql = format!("SELECT id FROM {FORMAT_1_TABLE} WHERE id BETWEEN ? AND ?");
        Ok(catalog.has_table(FORMAT_1_TABLE)? && catalog.number(&sql, ids_of(epoch))?.is_some())
    }

    /// About what the rows of the epoch's slices take in the catalog.
    pub(crate) fn bytes_of_rows(catalog: &Catalog, epoch: u32) -> Result<u64, Error> {
        let mut bytes = 0;
        for table in [TABLE, FORMAT_1_TABLE] {
            if catalog.has_table(table)? {
                let sum = format!("sum(length(blocks) + {ROW_OVERHEAD})");
                let sql = format!("SELECT {sum} FROM {table} WHERE id BETWEEN ? AND ?");
                bytes += catalog.number(&sql, ids_of(epoch))?.unwrap_or(0) as u64;
            }
        }
        Ok(bytes)
    }

    pub(crate) fn delete(catalog: &Catalog, epoch: u32) -> Result<(), Error> {
        for table in [TABLE, FORMAT_1_TABLE, FORMAT_1_CAVEATS] {
            if catalog.has_table(table)? {
                let sql = format!("DELETE FROM {table} WHERE id BETWEEN ? AND ?");
                catalog.execute(&sql, ids_of(epoch))?;
            }
        }
        Ok(())
    }

    /// Reads the columns that both formats have.
    fn from_columns(row: &mut Columns<'_>) -> Option<Self> {
        let info = SliceInfo {
            start: row.i64()?,
            end: row.i64()?,
            host: HostId(row.u32()?),
            samples: row.u64()?,
            accounts: Cursor(row.bytes()?).rest(|packed| {
                Some(Account {
                    event: EventId(packed.u32()?),
                    enabled: packed.u64()?,
                    running: packed.u64()?,
                    throttled: packed.u64()?,
                    uncounted: packed.u64()?,
                })
            })?,
            losses: Cursor(row.bytes()?).rest(|packed| {
                Some(Loss {
                    event: Some(packed.u32()?).filter(|&id| id != 0).map(EventId),
                    cause: Cause::from_code(packed.u64()?)?,
                    samples: packed.u64()?,
                })
            })?,
        };
        Some(Self { info, blocks: row.bytes()?.to_vec(), ..Self::default() })
    }
}

/// The epoch's intact rows after the ID `previous`, with their IDs. The table need not exist.
fn rows_of<T>(
    catalog: &Catalog,
    table: &str,
    epoch: u32,
    mut previous: Option<i64>,
    decode: impl Fn(&mut Columns<'_>) -> Option<T>,
) -> Result<Vec<(i64, T)>, Error> {
    if !catalog.has_table(table)? {
        return Ok(Vec::new());
    }
    let [first, last] = ids_of(epoch);
    let first = previous.map_or(first, |previous| first.max(previous + 1));
    let sql = format!("SELECT * FROM {table} WHERE id BETWEEN ? AND ? ORDER BY id");
    catalog.rows(&sql, [first, last], |row| {
        // A damaged page can present an intact row twice, or in another epoch's place.
        let id = row.i64().filter(|id| (first..=last).contains(id) && Some(*id) > previous)?;
        previous = Some(id);
        Some((id, decode(row)?))
    })
}

fn ids_of(epoch: u32) -> [i64; 2] {
    [row_id(epoch, 0), row_id(epoch, u32::MAX)]
}

fn row_id(epoch: u32, number: u32) -> i64 {
    i64::from(epoch) << 32 | i64::from(number)
}
