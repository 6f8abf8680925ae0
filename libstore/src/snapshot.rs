//! Reading a store as it was at one moment.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::block::{Block, Known};
use crate::block_reader::{BlockReader, TableCache};
use crate::by_image::Callers;
use crate::catalog::Catalog;
use crate::detailed::{SliceDetails, Unit};
use crate::dictionary::Dictionary;
use crate::epoch::{Epoch, Epochs, totals_of};
use crate::error::Error;
use crate::layout;
use crate::model::{Context, ContextId, Event, EventId, Host, HostId, Image, ImageId, Time, Total};
use crate::saved_symbols::SavedSymbols;
use crate::slice_entry::{SliceEntry, SliceInfo};

/// The range that selects every slice.
pub const ALL_TIME: Range<Time> = Time::MIN..Time::MAX;

/// The slices of a store that overlap a range of time.
///
/// It holds no lock and writes nothing. Every ID that it hands out can be looked up in it, and a
/// lookup panics on any other. Reading gives [`Error::Changed`] if the writer has since merged or
/// expired the samples; open a new snapshot then.
#[derive(Debug)]
pub struct Snapshot {
    pub(crate) store: PathBuf,
    pub(crate) dictionary: Dictionary,
    pub(crate) parts: Vec<Part>,
    extent: Option<Range<Time>>,
    pub(crate) damaged: u64,
    pub(crate) tables: TableCache,
}

/// The selected slices of one epoch.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) epoch: Epoch,
    pub(crate) slices: Vec<SliceEntry>,
    /// Whether they are all of the epoch's slices.
    whole: bool,
    /// Those of the whole epoch, unless they are damaged.
    totals: Option<Vec<Total>>,
}

impl Part {
    /// Some slices of `epoch`, without its totals.
    pub(crate) fn of_slices(epoch: Epoch, slices: Vec<SliceEntry>) -> Self {
        Self { epoch, slices, whole: false, totals: None }
    }
}

impl Snapshot {
    pub(crate) fn of_part(store: &Path, dictionary: Dictionary, part: Part) -> Self {
        let (extent, tables) = (Some(part.epoch.start..part.epoch.end), TableCache::default());
        Self { store: store.into(), dictionary, parts: vec![part], extent, damaged: 0, tables }
    }

    /// Reads the catalog of the store in `store`, such as `samples/current`.
    pub fn open(store: &Path, range: Range<Time>) -> Result<Self, Error> {
        layout::check_format(store)?;
        let catalog = Catalog::open_for_reading(store)?;
        let mut epochs = Epochs::load(store, &catalog)?.list;
        let extent = epochs.iter().map(|epoch| epoch.start..epoch.end);
        let extent = extent.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let overlaps = |start, end| start < range.end && range.start < end;
        epochs.retain(|epoch| overlaps(epoch.start, epoch.end));
        let dictionary =
            Dictionary::load(&catalog, epochs.first().map_or(u32::MAX, |epoch| epoch.id))?;

        let (mut parts, mut damaged) = (Vec::new(), 0u64);
        for epoch in epochs {
            let mut slices = SliceEntry::load(&catalog, epoch.id)?;
            slices.retain(|slice| resolves(&dictionary, &slice.info));
            let intact = slices.iter().map(|slice| slice.info.samples).fold(0, u64::saturating_add);
            damaged = damaged.saturating_add(epoch.samples.saturating_sub(intact));
            slices.retain(|slice| overlaps(slice.info.start, slice.info.end));
            let whole = slices.len() == epoch.slices as usize;
            let totals = epoch.totals(&catalog)?.filter(|totals| {
                totals.iter().all(|total| {
                    dictionary.hosts.contains_key(&total.host.0)
                        && dictionary.image(total.image)
                        && dictionary.group(total.event, total.context)
                })
            });
            parts.push(Part { epoch, slices, whole, totals });
        }
        let tables = TableCache::default();
        Ok(Self { store: store.into(), dictionary, parts, extent, damaged, tables })
    }

    /// Like [`Self::open`], but of a slice that has ticks it takes only those that overlap `range`.
    /// Such a slice's accounts and kept samples are cut in proportion. Its losses have no time, and
    /// stay whole.
    pub fn open_exact(store: &Path, range: Range<Time>) -> Result<Self, Error> {
        let mut snapshot = Self::open(store, range.clone())?;
        for part in &mut snapshot.parts {
            let mut reader = BlockReader::new(part.epoch.directory(store), &snapshot.dictionary);
            for slice in &mut part.slices {
                if narrow(slice, &range) {
                    part.whole = false;
                    let is_wait = |image| snapshot.dictionary.wait_images.contains(&image);
                    slice.selected_waits = count_samples(slice, is_wait, &mut reader)?;
                    let others = count_samples(slice, |image| !is_wait(image), &mut reader)?;
                    let selected = others.saturating_add(slice.selected_waits);
                    if let Some(thinning) = &mut slice.details.thinning {
                        thinning.narrow(selected, slice.info.samples);
                    }
                    slice.info.samples = selected;
                }
            }
        }
        Ok(snapshot)
    }

    /// From the store's earliest slice to its latest, selected or not.
    pub fn extent(&self) -> Option<Range<Time>> {
        self.extent.clone()
    }

    /// The selected slices in the order written, which a step of the clock makes another than
    /// that of their times.
    pub fn slices(&self) -> impl Iterator<Item = &SliceInfo> {
        self.slices_with_details().map(|(slice, _)| slice)
    }

    /// The same slices, each with what else it says of itself.
    pub fn slices_with_details(&self) -> impl Iterator<Item = (&SliceInfo, &SliceDetails)> {
        self.parts.iter().flat_map(|part| &part.slices).map(|slice| (&slice.info, &slice.details))
    }

    /// For each of the same slices, how many of its samples have a [`ThreadState`](crate::ThreadState)
    /// for their leaf.
    pub fn waits_by_slice(&self) -> impl Iterator<Item = u64> {
        let images = &self.dictionary.wait_images;
        self.parts.iter().flat_map(|part| &part.slices).map(move |slice| {
            if images.is_empty() || slice.selected_ticks.is_some() {
                return slice.selected_waits;
            }
            slice.blocks().next_of(|image| images.contains(&image)).map_or(0, |block| block.samples)
        })
    }

    /// Looks an image up.
    pub fn image(&self, id: ImageId) -> &Image {
        &self.dictionary.images[&id.0]
    }

    /// Whether some of its stacks may hold a [`SourceFrame`](crate::SourceFrame).
    pub fn may_have_source_frames(&self) -> bool {
        !self.dictionary.source_images.is_empty()
    }

    /// Looks an event up.
    pub fn event(&self, id: EventId) -> &Event {
        let (event, _) = &self.dictionary.events[&id.0];
        event
    }

    /// What an event's periods measure.
    pub fn unit(&self, id: EventId) -> Unit {
        let (_, unit) = self.dictionary.events[&id.0];
        unit
    }

    /// Looks a context up.
    pub fn context(&self, id: ContextId) -> &Context {
        &self.dictionary.contexts[&id.0]
    }

    /// Looks a host up.
    pub fn host(&self, id: HostId) -> &Host {
        &self.dictionary.hosts[&id.0]
    }

    /// The store's saved symbol tables.
    pub fn saved_symbols(&self) -> SavedSymbols {
        SavedSymbols::of(&self.store)
    }

    /// Another name for [`Self::saved_symbols`].
    pub fn shelf(&self) -> SavedSymbols {
        self.saved_symbols()
    }

    /// The totals of the epochs that the range touches, which tell what is worth a scan. `None` if
    /// some are damaged.
    pub fn epoch_totals(&self) -> Option<impl Iterator<Item = &Total>> {
        let intact = self.parts.iter().all(|part| part.totals.is_some());
        intact.then(|| self.parts.iter().flat_map(|part| part.totals.iter().flatten()))
    }

    /// Visits the blocks of the `wanted` images, slice by slice. Returns how many samples were
    /// lost to damage. Each block gets a copy of its stacks, which [`Self::scan_detailed`] spares.
    pub fn scan(
        &self,
        mut wanted: impl FnMut(ImageId) -> bool,
        mut visit: impl FnMut(&SliceInfo, &Block),
    ) -> Result<u64, Error> {
        self.parts.iter().try_fold(self.damaged, |damaged, part| {
            Ok(damaged.saturating_add(self.scan_part(part, &mut wanted, &mut visit)?))
        })
    }

    /// Visits totals that sum to the selection, reading blocks only where the range cuts an epoch.
    /// Returns how many samples were lost to damage.
    pub fn totals(&self, mut visit: impl FnMut(Total)) -> Result<u64, Error> {
        let mut cut = Vec::new();
        for part in &self.parts {
            if let Some(totals) = part.totals.as_ref().filter(|_| part.whole) {
                totals.iter().copied().for_each(&mut visit);
                continue;
            }
            cut.push(part);
        }
        self.scan_parts_by_image(
            &cut,
            Callers::LeftOut,
            |_| true,
            |slice, block| {
                totals_of(slice.host, &block.samples, |sample| sample).for_each(&mut visit);
            },
        )
    }

    fn scan_part(
        &self,
        part: &Part,
        wanted: &mut impl FnMut(ImageId) -> bool,
        visit: &mut impl FnMut(&SliceInfo, &Block),
    ) -> Result<u64, Error> {
        let mut reader = BlockReader::new(part.epoch.directory(&self.store), &self.dictionary);
        let mut damaged = 0u64;
        for slice in &part.slices {
            for entry in slice.blocks() {
                if self.dictionary.image(entry.image) && !wanted(entry.image) {
                    continue;
                }
                match reader.with_calls(slice, &entry, &self.tables)? {
                    Some(block) => visit(&slice.info, block),
                    None => damaged = damaged.saturating_add(entry.samples),
                }
            }
        }
        if damaged > 0 && !self.still_has(&part.epoch) {
            return Err(Error::Changed);
        }
        Ok(damaged)
    }

    pub(crate) fn still_has(&self, epoch: &Epoch) -> bool {
        let same = |now: &Epoch| {
            (now.id, now.form()) == (epoch.id, epoch.form()) && now.start <= epoch.start
        };
        let epochs = Catalog::open_for_reading(&self.store)
            .and_then(|catalog| Epochs::load(&self.store, &catalog));
        epochs.is_ok_and(|epochs| epochs.list.iter().any(same))
    }
}

/// Selects the ticks of `slice` that overlap `range`. Returns whether that leaves any out.
fn narrow(slice: &mut SliceEntry, range: &Range<Time>) -> bool {
    let (whole, ticks) = (slice.info.start..slice.info.end, slice.details.ticks);
    let Some(part) = ticks.cut(whole.clone(), range) else { return false };
    (slice.info.start, slice.info.end) = (part.start, part.end);
    slice.info.accounts.iter_mut().for_each(|account| account.cut(&whole, &part));
    slice.selected_ticks = Some(ticks.overlapping(part));
    true
}

/// A damaged block counts with all its samples, as it does in every scan.
fn count_samples(
    slice: &SliceEntry,
    wanted: impl Fn(ImageId) -> bool,
    reader: &mut BlockReader<'_>,
) -> Result<u64, Error> {
    slice.blocks().filter(|entry| wanted(entry.image)).try_fold(0u64, |sum, entry| {
        let in_block = |block: &Block| block.samples.iter().map(|sample| sample.count).sum();
        Ok(sum.saturating_add(reader.leaves(slice, &entry)?.map_or(entry.samples, in_block)))
    })
}

pub(crate) fn resolves(dictionary: &Dictionary, slice: &SliceInfo) -> bool {
    let accounts = slice.accounts.iter().map(|account| account.event);
    let mut events = accounts.chain(slice.losses.iter().filter_map(|loss| loss.event));
    dictionary.hosts.contains_key(&slice.host.0)
        && events.all(|event| dictionary.events.contains_key(&event.0))
}
