//! A sentence on a profile, and how soon its reader should see it.

/// Less than this percentage of the samples changes no answer.
const NOTABLE: f64 = 1.0;

/// What a note means for an answer, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Gravity {
    /// Samples are missing or misplaced, so figures may be wrong.
    Skewed,
    /// The figures are right, but do not say whose they are.
    Unnamed,
    Remark,
}

#[derive(Clone, Debug)]
pub(crate) struct Note {
    gravity: Gravity,
    /// How much of the profile it is about.
    percent: f64,
    text: String,
}

impl Note {
    /// On a percentage of the samples that is missing or misplaced.
    pub(crate) fn skewed(percent: f64, text: String) -> Self {
        Self::on_part(Gravity::Skewed, percent, text)
    }

    /// On a flaw that may be in all of the samples.
    pub(super) fn grave(text: String) -> Self {
        Self::skewed(100.0, text)
    }

    /// On a flaw whose extent is not known, which comes after those that were measured.
    pub(crate) fn doubt(text: String) -> Self {
        Self::skewed(NOTABLE, text)
    }

    pub(super) fn unnamed(percent: f64, text: String) -> Self {
        Self::on_part(Gravity::Unnamed, percent, text)
    }

    /// On a file that could not be used, which may be why code is unnamed.
    pub(super) fn on_file(text: String) -> Self {
        Self::unnamed(NOTABLE, text)
    }

    pub(crate) fn remark(text: String) -> Self {
        Self { gravity: Gravity::Remark, percent: 0.0, text }
    }

    fn on_part(gravity: Gravity, percent: f64, text: String) -> Self {
        Self { gravity: if percent < NOTABLE { Gravity::Remark } else { gravity }, percent, text }
    }

    pub(super) fn worst_first(mut notes: Vec<Self>) -> Vec<String> {
        notes.sort_by(|a, b| a.gravity.cmp(&b.gravity).then(b.percent.total_cmp(&a.percent)));
        notes.into_iter().map(|note| note.text).collect()
    }
}
