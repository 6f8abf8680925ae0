//! An epoch: a directory of sample files, and the unit of merging and expiry.

use std::path::{Path, PathBuf};

use rusqlite::types::ValueRef;

use crate::catalog::{Catalog, Columns, unsigned};
use crate::error::Error;
use crate::model::{ContextId, EventId, HostId, ImageId, Sample, Time, Total};
use crate::slice_entry::SliceEntry;
use crate::{last_epochs, layout};

/// The seconds per slice that an epoch starts out with.
pub(crate) const FINEST_RESOLUTION: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch {
    pub(crate) id: u32,
    pub(crate) resolution: u32,
    /// How often it has been thinned.
    pub(crate) revision: u32,
    pub(crate) start: Time,
    pub(crate) end: Time,
    pub(crate) slices: u32,
    pub(crate) samples: u64,
}

impl Epoch {
    pub(crate) fn empty(id: u32, resolution: u32, revision: u32) -> Self {
        Self { id, resolution, revision, start: Time::MAX, end: Time::MIN, slices: 0, samples: 0 }
    }

    /// Its resolution and revision, as the one number that is stored.
    pub(crate) fn form(&self) -> u64 {
        u64::from(self.revision) << 32 | u64::from(self.resolution)
    }

    pub(crate) fn of_form(id: u32, form: u64) -> Self {
        Self::empty(id, form as u32, (form >> 32) as u32)
    }

    /// Its form is in the name, so that a rewritten epoch can be built beside the original.
    pub(crate) fn directory(&self, store: &Path) -> PathBuf {
        let name = format!("epoch-{:06}-{}s", self.id, self.resolution);
        store.join(match self.revision {
            0 => name,
            revision => format!("{name}-thinned-{revision}"),
        })
    }

    /// The empty directory that tells readers of its expiry.
    pub(crate) fn expiry_mark(&self, store: &Path) -> PathBuf {
        store.join(format!("epoch-{:06}-expired", self.id))
    }

    /// Adds a slice to the catalog. The epoch's own row is written by [`Self::put`].
    pub(crate) fn add_slice(&mut self, catalog: &Catalog, slice: &SliceEntry) -> Result<(), Error> {
        slice.put(catalog, self.id, self.slices)?;
        self.start = self.start.min(slice.info.start);
        self.end = self.end.max(slice.info.end);
        self.slices += 1;
        self.samples = self.samples.saturating_add(slice.info.samples);
        Ok(())
    }

    pub(crate) fn put(&self, catalog: &Catalog) -> Result<(), Error> {
        let [start, end] = [self.start, self.end].map(ValueRef::Integer);
        let [id, slices] = [self.id, self.slices].map(unsigned);
        catalog
            .put("epochs", &[id, unsigned(self.form()), start, end, slices, unsigned(self.samples)])
    }

    /// Removes the epoch's rows from every table.
    pub(crate) fn delete(&self, catalog: &Catalog) -> Result<(), Error> {
        SliceEntry::delete(catalog, self.id)?;
        catalog.execute("DELETE FROM totals WHERE epoch = ?", [self.id])?;
        catalog.execute("DELETE FROM epochs WHERE id = ?", [self.id])
    }

    pub(crate) fn add_total(&self, catalog: &Catalog, total: &Total) -> Result<(), Error> {
        let key = [self.id, total.host.0, total.image.0, total.event.0, total.context.0];
        let sql =
            "SELECT * FROM totals WHERE (epoch, host, image, event, context) = (?, ?, ?, ?, ?)";
        let before = catalog.rows(sql, key, |row| self.total_from_columns(row))?.pop();
        let (count, period) = before.map_or((0, 0), |before| (before.count, before.period));
        let sums = [count.saturating_add(total.count), period.saturating_add(total.period)];
        catalog.put("totals", &[&key.map(unsigned)[..], &sums.map(unsigned)].concat())
    }

    /// The epoch's totals, unless some are missing.
    pub(crate) fn totals(&self, catalog: &Catalog) -> Result<Option<Vec<Total>>, Error> {
        let sql = "SELECT * FROM totals WHERE epoch = ?";
        let totals = catalog.rows(sql, [self.id], |row| self.total_from_columns(row))?;
        let sum = totals.iter().try_fold(0u64, |sum, total| sum.checked_add(total.count));
        let key = |total: &Total| (total.host, total.image, total.event, total.context);
        let distinct = totals.is_sorted_by(|a, b| key(a) < key(b));
        Ok((distinct && sum == Some(self.samples)).then_some(totals))
    }

    fn total_from_columns(&self, row: &mut Columns<'_>) -> Option<Total> {
        row.u32().filter(|&epoch| epoch == self.id)?;
        Some(Total {
            host: HostId(row.u32()?),
            image: ImageId(row.u32()?),
            event: EventId(row.u32()?),
            context: ContextId(row.u32()?),
            count: row.u64()?,
            period: row.u64()?,
        })
    }
}

/// The totals of samples that are in block order.
pub(crate) fn totals_of<Row>(
    host: HostId,
    rows: &[Row],
    sample: fn(&Row) -> &Sample,
) -> impl Iterator<Item = Total> {
    rows.chunk_by(move |a, b| sample(a).group() == sample(b).group()).map(move |rows| {
        let mut sum = *sample(&rows[0]);
        rows[1..].iter().for_each(|row| sum.absorb(sample(row)));
        let (image, event, context) = sum.group();
        Total { host, image, event, context, count: sum.count, period: sum.period }
    })
}

/// The IDs of the epochs that are marked as expired.
fn marked_as_expired(store: &Path) -> Vec<u32> {
    let id = |path: PathBuf| {
        path.file_name()?.to_str()?.strip_prefix("epoch-")?.strip_suffix("-expired")?.parse().ok()
    };
    layout::entries(store).filter_map(id).collect()
}

/// Every epoch of a store, oldest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Epochs {
    pub(crate) list: Vec<Epoch>,
    /// The highest ID ever given out, so that no directory name is used twice.
    pub(crate) last_id: u32,
    /// Epochs that are no longer in `list`, and whose rows have yet to be deleted.
    pub(crate) expired: Vec<Epoch>,
    /// Whether `list` counts slices that the catalog has lost, and does not count yet.
    pub(crate) has_restored: bool,
}

impl Epochs {
    /// This must be a reader's first use of `catalog`. Marks and the copy are then no newer than
    /// the rows that it sees, whatever a writer does meanwhile.
    pub(crate) fn load(store: &Path, catalog: &Catalog) -> Result<Self, Error> {
        let marked = marked_as_expired(store);
        // A backup that leaves out the WAL is the store as it was at its last checkpoint.
        let copies = if catalog.wal().exists() { last_epochs::read(store) } else { Vec::new() };
        let mut epochs = Self::from_rows(catalog)?;
        copies.into_iter().for_each(|copy| epochs.restore(copy));
        epochs.expired = epochs.list.extract_if(.., |epoch| marked.contains(&epoch.id)).collect();
        Ok(epochs)
    }

    /// Takes the copy's word where it is ahead. The slices that it counts and the catalog lacks
    /// then pass for damaged, like any whose rows cannot be read.
    fn restore(&mut self, copy: Epoch) {
        let is_behind = |epoch: &&mut Epoch| {
            (epoch.id, epoch.form()) == (copy.id, copy.form())
                && epoch.slices < copy.slices
                && epoch.samples <= copy.samples
        };
        if copy.id > self.last_id {
            self.list.push(copy);
            (self.last_id, self.has_restored) = (copy.id, true);
        } else if let Some(epoch) = self.list.iter_mut().find(is_behind) {
            (*epoch, self.has_restored) = (copy, true);
        }
    }

    /// Dictionary entries that were last used before this epoch are needed no more.
    pub(crate) fn oldest_id(&self) -> u32 {
        self.list.first().map_or(u32::MAX, |oldest| oldest.id)
    }

    fn from_rows(catalog: &Catalog) -> Result<Self, Error> {
        let list = catalog.rows("SELECT * FROM epochs ORDER BY id", [], |row| {
            let empty = Epoch::of_form(row.u32()?, row.u64()?);
            Some(Epoch {
                start: row.i64()?,
                end: row.i64()?,
                slices: row.u32()?,
                samples: row.u64()?,
                ..empty
            })
        })?;
        let store = catalog
            .rows("SELECT * FROM store", [], |row| Some([row.u32()?, row.u32()?, row.u32()?]))?;
        match store[..] {
            [[_, count, last_id]]
                if count as usize == list.len() && list.is_sorted_by(|a, b| a.id < b.id) =>
            {
                Ok(Self { list, last_id, ..Self::default() })
            }
            _ => Err(catalog.damaged("its list of epochs fails its check")),
        }
    }

    /// Records how many epochs there are, so that the loss of one's row is noticed.
    pub(crate) fn put_count(&self, catalog: &Catalog) -> Result<(), Error> {
        catalog.put("store", &[1, self.list.len() as u32, self.last_id].map(unsigned))
    }
}
