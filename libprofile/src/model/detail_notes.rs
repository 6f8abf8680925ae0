//! What a profile cannot tell apart: processes that were not recorded, times that are kept more
//! coarsely than was asked, and thinned history.

use libstore::Time;

use super::coverage::show_duration;
use super::notes::shares;
use super::{By, Completeness, Note, Profile, Timeline, percent, rounded_share, share};
use crate::select::Unrecorded;

/// A range is noted if more than one part in so many of the covered time was not asked for.
const NOTABLE_EXCESS: Time = 4;
/// With fewer kept samples than this, a count is off by a quarter or more.
const FEWEST_KEPT: u64 = 16;

/// A sentence for each.
pub(super) fn detail_notes(profile: &Profile, figures: &Completeness) -> Vec<Note> {
    let undecided = profile.undecided.iter().map(|(&lack, &samples)| {
        let share = percent(samples, samples.saturating_add(figures.samples));
        Note::skewed(share, undecided(lack, samples))
    });
    let mut notes = Vec::from_iter(undecided.chain(unknown_processes(profile)));
    notes.extend(too_thin(profile).map(Note::grave));
    notes.extend(thinned(profile).map(Note::doubt));
    notes
}

fn undecided(lack: Unrecorded, samples: u64) -> String {
    let cause = match lack {
        Unrecorded::Process => {
            "their process was not recorded (it ended too soon, or the store was of format 1)"
        }
        Unrecorded::User => "their process's user was not recorded",
        Unrecorded::Arguments => {
            "their process's arguments were not recorded, or not past 4 KiB (it ended too soon, \
             or command-lines = false)"
        }
    };
    format!("{samples} samples are left out that might match: {cause}; app: and comm: select them")
}

fn unknown_processes(profile: &Profile) -> Option<Note> {
    if profile.by != By::Process {
        return None;
    }
    let is_unknown = shares(profile, |sample| Some(profile.process_of(sample.labels).is_none()));
    let unknown = *is_unknown.get(&true)?;
    let text = format!(
        "the process of {} of the samples was not recorded (it ended too soon, or the store \
         was of format 1); --by=app and --by=comm say what they ran",
        rounded_share(unknown)
    );
    Some(Note::unnamed(unknown, text))
}

/// Where one kept sample is a large part of a step, or of all that is selected.
fn too_thin(profile: &Profile) -> Option<String> {
    let thinned = profile.coverage.thinned.as_ref()?;
    let kept: f64 = profile.samples.iter().map(|(_, weight)| weight.raw.kept).sum();
    let steps = |timeline: Timeline| (thinned.range.end - thinned.range.start) / timeline.step;
    let in_a_step = thinned.samples / profile.timeline.map_or(1, steps).max(1) as u64;
    let (what, remedy) = if kept < FEWEST_KEPT as f64 {
        ("this selection", "select more")
    } else if profile.timeline.is_some() && in_a_step / FEWEST_KEPT < thinned.weight {
        ("a step of the thinned time", "take a longer --step")
    } else {
        return None;
    };
    Some(format!(
        "{what} may rest on fewer than {FEWEST_KEPT} kept samples, so its figures can be far off; {remedy}"
    ))
}

fn thinned(profile: &Profile) -> Option<String> {
    let thinned = profile.coverage.thinned.as_ref()?;
    let limit = match &profile.attendance {
        Some(hosts) if hosts.have_thinned => "opship's --rows-per-minute",
        _ => "--max-size",
    };
    let proviso = match profile.selection.is_timed() || profile.timeline.is_some() {
        true => {
            " only over whole slices (a minute or more), and not in one that the range or a step cuts"
        }
        false => "",
    };
    Some(format!(
        "the time from {} was thinned to stay under {limit}: {} of its {} samples were kept \
         ({}), and one stands for up to {}; totals by binary, application and cgroup are \
         exact{proviso}, all other counts are estimates, and the small ones are rough or missing",
        profile.coverage.show(&thinned.range),
        thinned.kept,
        thinned.samples,
        share(thinned.kept, thinned.samples),
        thinned.weight
    ))
}

impl Profile {
    /// Says so if much of it lies outside the time that was asked for.
    pub fn note_on_range(&self) -> Option<String> {
        let covered = self.coverage.range().filter(|_| self.selection.is_timed())?;
        let whole = self.coverage.within(&covered);
        let excess = whole - self.coverage.within(&self.range);
        (excess > whole / NOTABLE_EXCESS).then(|| {
            format!(
                "the samples of that time are not kept as finely as was asked, so {} more is \
                 included: this covers {}",
                show_duration(excess),
                self.coverage.show(&covered)
            )
        })
    }
}
