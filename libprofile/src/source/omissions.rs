//! Notes on the part of a program that `comm:` or a path leaves out.

use std::collections::BTreeMap;
use std::path::Path;

use libstore::{Snapshot, Total};
use rustc_hash::FxHashMap;

use super::Catalog;
use crate::Error;
use crate::escape::label;
use crate::model::{Note, file_name, percent, rounded_share};
use crate::select::{Pitfall, Selection};

/// A smaller percentage of a program changes no answer.
const NOTABLE: f64 = 2.0;

/// The summed periods of one application and event.
#[derive(Clone, Copy, Default)]
struct Split {
    selected: u64,
    left_out: u64,
    /// The samples of both.
    samples: u64,
}

/// Sums what a wider selection would add to each application.
struct Omissions<'a> {
    own: &'a Selection,
    wider: &'a Selection,
    splits: BTreeMap<(&'a Path, &'a str), Split>,
}

impl<'a> Omissions<'a> {
    fn adder(&mut self, catalog: &'a dyn Catalog) -> impl FnMut(Total) {
        let mut verdicts = FxHashMap::default();
        move |Total { host, image, context, event, count, period, .. }| {
            let [is_selected, is_near] =
                *verdicts.entry((host, image, context, event)).or_insert_with(|| {
                    let attributes = catalog.attributes((host, image, context));
                    [self.own, self.wider].map(|selection| {
                        selection.admits_event(catalog.event(event))
                            && selection.admits_in_some_process(attributes)
                    })
                });
            let application = catalog.context(context).application.as_path();
            // The kernel's threads are no program's.
            if is_near && application.is_absolute() {
                let split =
                    self.splits.entry((application, &catalog.event(event).name)).or_default();
                let part = if is_selected { &mut split.selected } else { &mut split.left_out };
                *part = part.saturating_add(period);
                split.samples = split.samples.saturating_add(count);
            }
        }
    }

    /// The busiest application that the selection has in mind, and the percentage that it misses.
    fn worst(&self, pitfall: Pitfall) -> Option<(&'a Path, f64)> {
        let is_meant = |split: &Split| match pitfall {
            Pitfall::OtherThreads => split.selected > 0,
            Pitfall::OtherImages => split.left_out > 0,
        };
        let meant = self.splits.iter().filter(|(_, split)| is_meant(split));
        let (&(application, _), split) = meant.max_by_key(|(_, split)| split.samples)?;
        Some((application, percent(split.left_out, split.selected.saturating_add(split.left_out))))
    }

    fn note(&self, pitfall: Pitfall, selection: &Selection) -> Option<Note> {
        let (application, percent) = self.worst(pitfall).filter(|&(_, it)| it >= NOTABLE)?;
        let (path, share) = (label(application), rounded_share(percent));
        let (name, word) = (file_name(&path), selection.word_for_application(application));
        let text = match pitfall {
            Pitfall::OtherThreads => format!(
                "comm: is a thread's name, and leaves out the {share} of {name} that ran under \
                     other names; {word} in its place selects it all"
            ),
            Pitfall::OtherImages => format!(
                "a path selects one binary, and leaves out the {share} of {name} that ran in \
                     the kernel and libraries; {word} in its place selects it all"
            ),
        };
        Some(Note::skewed(percent, text))
    }
}

/// One for each pitfall that costs `selection` a notable part of a program.
pub(super) fn notes(snapshots: &[Snapshot], selection: &Selection) -> Result<Vec<Note>, Error> {
    let ((own, pitfalls), mut notes) = (selection.pitfalls(), Vec::new());
    for (pitfall, wider) in &pitfalls {
        let new = || Omissions { own: &own, wider, splits: BTreeMap::new() };
        // Whole epochs have their totals at hand, and mostly show that there is nothing to say.
        let (mut roughly, mut exactly) = (new(), new());
        for snapshot in snapshots {
            snapshot
                .epoch_totals()
                .into_iter()
                .flatten()
                .copied()
                .for_each(roughly.adder(snapshot));
        }
        let is_split = |split: &Split| {
            split.left_out > 0 && (split.selected > 0 || *pitfall == Pitfall::OtherImages)
        };
        if !roughly.splits.values().any(is_split) {
            continue;
        }
        for snapshot in snapshots {
            snapshot.totals(exactly.adder(snapshot))?;
        }
        notes.extend(exactly.note(*pitfall, selection));
    }
    Ok(notes)
}

/// The same from `totals` that tell apart all that the selection and its pitfalls ask about.
pub(super) fn notes_on_totals(
    catalog: &dyn Catalog,
    totals: impl Iterator<Item = Total> + Clone,
    selection: &Selection,
) -> Vec<Note> {
    let (own, pitfalls) = selection.pitfalls();
    let note = |(pitfall, wider): &(Pitfall, Selection)| {
        let mut omissions = Omissions { own: &own, wider, splits: BTreeMap::new() };
        totals.clone().for_each(omissions.adder(catalog));
        omissions.note(*pitfall, selection)
    };
    pitfalls.iter().filter_map(note).collect()
}
