//! Following a store as it is written, in the order of writing and at the cost of what is new.
//!
//! Times cannot lead the way, since the clock may step back. A follower keeps its place in each
//! epoch, and meets an epoch's slices again once they have been merged or thinned.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::catalog::Catalog;
use crate::detailed::SliceIds;
use crate::dictionary::Dictionary;
use crate::epoch::{Epoch, Epochs};
use crate::error::Error;
use crate::layout;
use crate::slice_entry::SliceEntry;
use crate::snapshot::{Part, Snapshot, resolves};

/// A reader's place in a store. It holds no lock and writes nothing.
#[derive(Debug)]
pub struct Follower {
    store: PathBuf,
    places: FxHashMap<u32, Place>,
}

/// How far an epoch has been passed.
#[derive(Debug)]
struct Place {
    /// The epoch as it was, if all of it was passed.
    finished: Option<Epoch>,
    /// The number and the IDs of the last slice that was. Those tell a store that was replaced.
    last: Option<(u32, Vec<SliceIds>)>,
}

/// The slices of one epoch that a follower has not passed.
#[derive(Debug)]
pub struct News {
    snapshot: Snapshot,
    numbers: Vec<u32>,
    is_newest: bool,
}

impl Follower {
    /// One at the beginning of the store in `store`, which need not exist yet.
    pub fn new(store: &Path) -> Self {
        Self { store: store.into(), places: FxHashMap::default() }
    }

    /// The news of the first epoch that has any, of those after the one of `earlier` news.
    pub fn next(&mut self, earlier: Option<News>) -> Result<Option<News>, Error> {
        let after = earlier.map(|news| news.part().epoch.id);
        layout::check_format(&self.store)?;
        let catalog = Catalog::open_for_reading(&self.store)?;
        let epochs = Epochs::load(&self.store, &catalog)?.list;
        self.places.retain(|&id, _| epochs.iter().any(|epoch| epoch.id == id));
        let is_finished = |epoch: &Epoch| {
            self.places.get(&epoch.id).is_some_and(|it| it.finished == Some(*epoch))
        };
        let Some(&epoch) = epochs.iter().find(|it| Some(it.id) > after && !is_finished(it)) else {
            return Ok(None);
        };

        let mut slices = self.unpassed(&catalog, epoch.id)?;
        let dictionary = Dictionary::load(&catalog, epoch.id)?;
        slices.retain(|(_, slice)| resolves(&dictionary, &slice.info));
        let (numbers, slices) = slices.into_iter().unzip();
        let snapshot = Snapshot::of_part(&self.store, dictionary, Part::of_slices(epoch, slices));
        Ok(Some(News { snapshot, numbers, is_newest: epochs.last() == Some(&epoch) }))
    }

    fn unpassed(&self, catalog: &Catalog, epoch: u32) -> Result<Vec<(u32, SliceEntry)>, Error> {
        if let Some((number, ids)) = self.places.get(&epoch).and_then(|place| place.last.as_ref()) {
            let mut slices = SliceEntry::load_from(catalog, epoch, *number)?.into_iter();
            if slices.next().is_some_and(|(own, slice)| own == *number && slice.details.ids == *ids)
            {
                return Ok(slices.collect());
            }
        }
        SliceEntry::load_from(catalog, epoch, 0)
    }

    /// Moves on past the first `count` slices of `news`.
    pub fn pass(&mut self, news: &News, count: usize) {
        let Part { epoch, slices, .. } = news.part();
        let place = self.places.entry(epoch.id).or_insert(Place { finished: None, last: None });
        place.finished = (count == slices.len()).then_some(*epoch);
        if let Some(last) = count.checked_sub(1) {
            place.last = Some((news.numbers[last], slices[last].details.ids.clone()));
        }
    }
}

impl News {
    /// Its slices, and what their IDs stand for.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Whether the writer may still add to its epoch.
    pub fn is_newest(&self) -> bool {
        self.is_newest
    }

    pub(crate) fn part(&self) -> &Part {
        &self.snapshot.parts[0]
    }
}
