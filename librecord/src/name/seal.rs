//! Giving a closed slice its images, now that its code is identified.

use std::collections::BTreeMap;
use std::path::PathBuf;

use libstore::{Cause, DetailedSample, DetailedSlice, Image, Loss};

/// The slice as it is stored. Each image comes with what to add to its offsets. With a `filter`,
/// samples outside those binaries become a count.
pub(crate) fn seal(
    mut slice: DetailedSlice,
    images: Vec<(Image, u64)>,
    filter: &[PathBuf],
) -> DetailedSlice {
    let biases: Vec<u64>;
    (slice.images, biases) = images.into_iter().unzip();
    let leaves = slice.samples.iter_mut().map(|row| &mut row.sample.leaf);
    for frame in leaves.chain(slice.calls.iter_mut().map(|call| &mut call.frame)) {
        frame.offset = frame.offset.wrapping_add(biases[frame.image.0 as usize]);
    }
    if !filter.is_empty() {
        keep_only(&mut slice, filter);
    }
    // The store takes images in any order, and copies of one file go by the path sampled first.
    let mut first_paths = BTreeMap::new();
    for image in slice
        .images
        .iter_mut()
        .filter(|image| filter.is_empty() || filter.contains(&image.paths[0]))
    {
        let first = first_paths.entry(image.key.clone()).or_insert_with(|| image.paths[0].clone());
        if *first != image.paths[0] {
            image.paths.insert(0, first.clone());
        }
    }
    slice
}

/// A sample stays if its image is listed, or the application that it is separated under, as a wait is.
fn keep_only(slice: &mut DetailedSlice, filter: &[PathBuf]) {
    use libstore::ImageKind::{Bpf, HiddenKernel, Kernel, Module};
    let listed: Vec<bool> =
        slice.images.iter().map(|image| filter.contains(&image.paths[0])).collect();
    let mut dropped = BTreeMap::<_, u64>::new();
    slice.samples.retain(|DetailedSample { sample, .. }| {
        let (image, context) =
            (sample.leaf.image.0 as usize, &slice.contexts[sample.context.0 as usize]);
        let is_separated = match slice.images[image].kind {
            Kernel | Module | Bpf | HiddenKernel => context.separate_kernel,
            _ => {
                context.separate_libraries
                    || slice.events[sample.event.0 as usize].0.is_about_waits()
            }
        };
        let stays = listed[image] || is_separated && filter.contains(&context.application);
        if !stays {
            *dropped.entry(sample.event).or_default() += sample.count;
        }
        stays
    });
    let loss = |(event, samples)| Loss { event: Some(event), cause: Cause::Filtered, samples };
    slice.losses.extend(dropped.into_iter().map(loss));
}
