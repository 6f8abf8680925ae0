//! What one catalog's frames have become in a profile. Stacks repeat them millions of times.

use indexmap::IndexMap;
use libstore::{Image, ImageKind};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Catalog, ImageId, LocationId, ProfileBuilder};

#[derive(Default)]
pub(super) struct Places<'a> {
    images: IndexMap<libstore::ImageId, ImagePlaces<'a>, FxBuildHasher>,
    /// The position of the last that was asked for, where most callees are too.
    latest: usize,
}

/// The profile learns of an image only when one of its places is named.
pub(super) struct ImagePlaces<'a> {
    stored: &'a Image,
    id: Option<ImageId>,
    /// By offset, as a leaf and as a caller.
    locations: FxHashMap<u64, (LocationId, LocationId)>,
}

impl<'a> Places<'a> {
    #[inline]
    pub(super) fn of(
        &mut self,
        image: libstore::ImageId,
        catalog: &'a dyn Catalog,
    ) -> &mut ImagePlaces<'a> {
        if self.images.get_index(self.latest).is_none_or(|(&latest, _)| latest != image) {
            let entry = self.images.entry(image);
            self.latest = entry.index();
            entry.or_insert_with(|| {
                let (stored, locations) = (catalog.image(image), FxHashMap::default());
                ImagePlaces { stored, id: None, locations }
            });
        }
        &mut self.images[self.latest]
    }
}

impl ImagePlaces<'_> {
    pub(super) fn kind(&self) -> ImageKind {
        self.stored.kind
    }

    pub(super) fn id(&mut self, profile: &mut ProfileBuilder) -> ImageId {
        *self.id.get_or_insert_with(|| profile.image(self.stored))
    }

    #[inline]
    pub(super) fn leaf(&mut self, offset: u64, profile: &mut ProfileBuilder) -> LocationId {
        let (as_leaf, _) = self.locate(offset, profile);
        as_leaf
    }

    #[inline]
    pub(super) fn caller(&mut self, offset: u64, profile: &mut ProfileBuilder) -> LocationId {
        let (_, as_caller) = self.locate(offset, profile);
        as_caller
    }

    #[inline]
    fn locate(&mut self, offset: u64, profile: &mut ProfileBuilder) -> (LocationId, LocationId) {
        self.locations.get(&offset).copied().unwrap_or_else(|| self.name(offset, profile))
    }

    fn name(&mut self, offset: u64, profile: &mut ProfileBuilder) -> (LocationId, LocationId) {
        let image = self.id(profile);
        let location = profile.location(image, offset);
        *self.locations.entry(offset).or_insert((location, profile.as_caller(location)))
    }
}
