//! Choosing the binary for a format that holds just one.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::Write;

use indexmap::{IndexMap, IndexSet};

use super::notes::write_notes;
use crate::Error;
use crate::escape::label;
use crate::model::{ImageId, Profile};

const LISTED_IMAGES: usize = 5;

/// The one binary that is selected, apart from the libraries that are filed under it. Of
/// several builds that ran from one path, it is the one that is there to be read. A refusal
/// begins with `limit`, such as "gprof shows".
pub(super) fn only_image(
    profile: &Profile,
    limit: &str,
    messages: &mut dyn Write,
) -> Result<ImageId, Error> {
    let images = |own_only: bool| -> BTreeSet<ImageId> {
        let sampled = profile
            .samples
            .iter()
            .map(|(sample, _)| (sample, profile.function_at(sample.location).image));
        let kept = sampled.filter(|&(sample, image)| {
            !own_only || profile[image].is_at(profile.owner_of(&sample))
        });
        kept.map(|(_, image)| image).collect()
    };
    let (all, own) = (images(false), images(true));
    let only = [&all, &own].into_iter().find(|images| images.len() == 1).and_then(BTreeSet::first);
    if let Some(&image) = only {
        return Ok(image);
    }
    let paths = |images: &BTreeSet<ImageId>| -> IndexSet<&str> {
        images.iter().map(|&image| &*profile[image].path).collect()
    };
    let Some(builds) = [&all, &own].into_iter().find(|images| paths(images).len() == 1) else {
        return Err(Error::Usage(format!(
            "{limit} one binary, and {} are selected; name one, such as {}",
            all.len(),
            busiest_paths(profile).join(" or ")
        )));
    };
    let several = format!("{} builds ran as {}", builds.len(), paths(builds)[0]);
    let found = builds.iter().filter_map(|&build| {
        Some((build, profile.files.local_binary(&profile[build].stored)?.path))
    });
    match &found.collect::<Vec<_>>()[..] {
        [(image, path)] => {
            let note = format!("{several}; only the one that is now {} is written", label(path));
            write_notes(messages, [note])?;
            Ok(*image)
        }
        [] => Err(Error::Usage(format!(
            "{limit} one binary, and {several}; choose one with --since or --until, or give \
             its file to --image-path"
        ))),
        _ => Err(Error::Usage(format!(
            "{limit} one binary, and {several}; choose one with --since or --until"
        ))),
    }
}

fn busiest_paths(profile: &Profile) -> Vec<&str> {
    let mut samples = IndexMap::<&str, u64>::new();
    for (sample, weight) in profile.samples.iter() {
        let image = &profile[profile.function_at(sample.location).image];
        *samples.entry(&image.path).or_default() += weight.scaled;
    }
    samples.sort_by_key(|_, &count| Reverse(count));
    samples.into_keys().take(LISTED_IMAGES).collect()
}
