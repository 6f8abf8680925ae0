//! The frames of stacks by their names, and the labels that stand above them.

use std::sync::Arc;

use indexmap::IndexSet;
use libstore::Stack;
use rustc_hash::FxBuildHasher;

use crate::lists::Lists;
use crate::model::{Image, ImageId, LabelsId, LocationId, Profile, Sample, file_name};

pub(crate) const TRUNCATED: &str = "[truncated]";

/// One level of a stack, known by its name so that those of two builds are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NamedFrame {
    pub(crate) name: Arc<str>,
    /// The image's file name; empty for a label.
    pub(crate) image: Arc<str>,
    pub(crate) kind: FrameKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FrameKind {
    /// Not code: whose stack it is, the kind of a wait, or the mark of one that was cut short.
    Label,
    User,
    Kernel,
    /// A function of Python, Java or JavaScript.
    Runtime,
}

impl FrameKind {
    pub(crate) fn of(image: &Image) -> Self {
        match image.runtime {
            Some(_) => Self::Runtime,
            None if image.is_kernel() => Self::Kernel,
            None => Self::User,
        }
    }
}

/// Numbers the frames of one or two profiles.
#[derive(Debug, Default)]
pub(crate) struct FrameNames {
    pub(crate) list: IndexSet<NamedFrame, FxBuildHasher>,
    /// Set in a comparison, where a library may have changed its name with its version.
    pub(super) omits_images: bool,
}

impl FrameNames {
    pub(crate) fn label(&mut self, name: &str) -> u32 {
        let label = NamedFrame { name: name.into(), image: Arc::default(), kind: FrameKind::Label };
        self.list.insert_full(label).0 as u32
    }

    /// The frames at each location, innermost first, with inlined calls spelt out.
    pub(crate) fn of_locations(&mut self, profile: &Profile) -> Lists {
        let shown =
            |image: &Image| Arc::<str>::from(if self.omits_images { "" } else { image.name() });
        let images = Vec::from_iter(profile.images.iter().map(shown));
        let (mut lists, mut frames) = (Lists::default(), Vec::new());
        self.list.reserve(profile.functions.len());
        for location in (0..profile.locations.len()).map(LocationId::at) {
            let image = profile.function_at(location).image;
            let (kind, image) = (FrameKind::of(&profile[image]), &images[image.index()]);
            let inlined = profile[location].inlined.iter().map(|it| it.name.as_str().into());
            let names = inlined.chain([profile.frame_name_at(location)]);
            let named = names.map(|name| NamedFrame { name, image: image.clone(), kind });
            frames.clear();
            frames.extend(named.map(|frame| self.list.insert_full(frame).0 as u32));
            lists.push(&frames);
        }
        lists
    }
}

/// The label at the root of a sample's stack.
pub(crate) fn root<'p>(profile: &'p Profile, sample: &Sample) -> &'p str {
    let owner = profile.owner_of(sample);
    if profile.by.names_files() { file_name(owner) } else { owner }
}

/// The labels between a sample's outermost frame and its root, innermost first.
pub(crate) fn marks(profile: &Profile, sample: &Sample) -> impl Iterator<Item = String> + use<> {
    let truncated = (sample.stack > Stack::Complete).then(|| TRUNCATED.into());
    truncated
        .into_iter()
        .chain(profile[sample.labels].wait.map(|kind| format!("[{}]", kind.name())))
}

/// Samples that agree in this have the same [`root`] and [`marks`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Stem {
    labels: LabelsId,
    /// That of the leaf, if the samples have no other owner.
    image: Option<ImageId>,
    is_cut: bool,
}

impl Stem {
    pub(crate) fn of(profile: &Profile, sample: &Sample) -> Self {
        let has_owner = profile[sample.labels].owner.is_some();
        let image = (!has_owner).then(|| profile.function_at(sample.location).image);
        Self { labels: sample.labels, image, is_cut: sample.stack > Stack::Complete }
    }
}
