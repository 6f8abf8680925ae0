//! One line of source for each sample, beside stacks of functions.

use super::{FunctionId, Line, LocationId, Profile, Sample, percent};

/// Reading a binary's lines takes long, and may take a download.
const MOST_IMAGES: usize = 16;
/// An image with less than this percentage of every event has no hot line.
const LEAST_SHARE: f64 = 0.2;

impl Profile {
    /// The line that asked for a wait, or that of a sample's innermost runtime frame, or else that
    /// of its leaf in its own function. Only a query for hot lines gives them.
    pub(crate) fn hot_line(&self, sample: &Sample) -> Option<(FunctionId, &Line)> {
        let is_of_runtime = |&at: &LocationId| self.function_at(at).script.is_some();
        let has_scripts = !self.script_names.is_empty();
        let of_runtime = || has_scripts.then(|| self.stack(sample).find(is_of_runtime))?;
        let location =
            &self[self[sample.labels].asker.or_else(of_runtime).unwrap_or(sample.location)];
        Some((location.function, location.line.as_ref().filter(|line| line.number > 0)?))
    }

    /// For each location, whether it is a leaf or an asker in an image whose lines are worth reading.
    pub(super) fn hot_leaves(&self) -> Vec<bool> {
        let place = |sample: &Sample| self[sample.labels].asker.unwrap_or(sample.location);
        let mut shares = vec![0.0; self.images.len()];
        for (sample, weight) in self.samples.iter() {
            let (raw, whole) = (weight.raw, self[sample.event].total.raw);
            // A few long waits, or heavy samples, may be most of the profile.
            let share = percent(raw.count, whole.count).max(percent(raw.period, whole.period));
            shares[self.function_at(place(&sample)).image.index()] += share;
        }
        let mut ranked = shares.clone();
        ranked.sort_by(|a, b| b.total_cmp(a));
        let least = ranked.get(MOST_IMAGES - 1).map_or(LEAST_SHARE, |it| it.max(LEAST_SHARE));
        let mut are_hot = vec![false; self.locations.len()];
        for (sample, _) in self.samples.iter() {
            let image = self.function_at(place(&sample)).image;
            are_hot[place(&sample).index()] = shares[image.index()] >= least;
        }
        are_hot
    }
}
