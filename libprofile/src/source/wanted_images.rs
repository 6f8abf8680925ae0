//! Which images of a store are worth reading, and how far the reading has come.

use libstore::{EventId, ImageId, Snapshot};
use rustc_hash::FxHashMap;

use super::Catalog;
use crate::select::Selection;

/// The images that may have selected samples, each with the work that it takes. `None` stands for
/// all of them, where the totals are damaged.
pub(crate) struct WantedImages(Option<FxHashMap<ImageId, f64>>);

impl WantedImages {
    pub(crate) fn of(
        snapshot: &Snapshot,
        selection: &Selection,
        mut admits_event: impl FnMut(EventId) -> bool,
    ) -> Self {
        Self(snapshot.epoch_totals().map(|totals| {
            let mut work: FxHashMap<ImageId, f64> = FxHashMap::default();
            for total in totals {
                let attributes = snapshot.attributes((total.host, total.image, total.context));
                if admits_event(total.event) && selection.admits_in_some_process(attributes) {
                    // The work on an image grows more slowly than its samples.
                    *work.entry(total.image).or_default() += (total.count as f64).sqrt();
                }
            }
            work
        }))
    }

    pub(crate) fn contains(&self, image: ImageId) -> bool {
        self.0.as_ref().is_none_or(|work| work.contains_key(&image))
    }

    /// Gives the share of all the work that an image takes.
    pub(super) fn shares(&self) -> impl Fn(ImageId) -> f64 {
        let whole = self.0.iter().flat_map(FxHashMap::values).sum::<f64>().max(1.0);
        move |image| self.0.as_ref().and_then(|work| work.get(&image)).unwrap_or(&0.0) / whole
    }
}
