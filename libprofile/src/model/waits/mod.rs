//! Waits: what kind each is, where the program asked for it, and what reports say of them as a whole.

mod clues;
mod verdict;

use libstore::{Event as StoredEvent, SECOND};

pub(crate) use clues::Clues;
pub(crate) use verdict::{kind, place};

use super::{Labels, LabelsId, Profile, ProfileBuilder, Tally};
use crate::select::{Timing, WaitKind};

/// The one event under which a report of this `timing` sums all others, if it does.
pub(super) fn summed_event(timing: Timing) -> Option<StoredEvent> {
    let (name, description) = match timing {
        Timing::Waits => ("WAITS", "Time that threads were blocked, or waited for a CPU"),
        Timing::Wall => ("WALL", "Time that threads ran, waited for a CPU or were blocked"),
        Timing::Sampled => return None,
    };
    let [(blocked, _), ..] = StoredEvent::of_waits(0);
    Some(StoredEvent { name: name.into(), description: description.into(), ..blocked })
}

impl ProfileBuilder<'_> {
    /// Whether time of this `kind` is shown. If it is folded, `tally` goes to that total.
    pub(crate) fn takes_kind(&mut self, kind: WaitKind, tally: Tally) -> bool {
        let selection = &self.query.selection;
        if !selection.wait_kinds.is_empty() {
            return selection.wait_kinds.contains(&kind);
        }
        let is_folded =
            kind == WaitKind::Idle && selection.timing == Timing::Waits && !selection.with_idle;
        if is_folded {
            self.folded_idle += tally;
        }
        !is_folded
    }

    /// These labels with a `kind`, in a report that tells kinds apart.
    pub(crate) fn labels_with_kind(&mut self, labels: LabelsId, kind: WaitKind) -> LabelsId {
        if self.query.selection.timing == Timing::Sampled {
            return labels;
        }
        let labels = Labels { wait: Some(kind), ..self.labels[labels.index()].clone() };
        LabelsId::at(self.labels.insert_full(labels).0)
    }
}

impl Profile {
    /// Whether its time is that of threads, and not of CPUs.
    pub(crate) fn has_waits(&self) -> bool {
        self.events.iter().any(|event| event.stored.is_about_waits())
    }

    /// Says how much idling is folded away, if any is.
    pub fn note_on_idle(&self) -> Option<String> {
        let seconds = self.folded_idle.period as f64 / SECOND as f64;
        (self.folded_idle.count > 0).then(|| {
            format!(
                "{seconds:.4} seconds of idle waits (event loops, accept, and pools in their timers \
                 and queues) are left out; --idle shows them"
            )
        })
    }

    /// Why it has no samples, if that is because it asks for waits.
    pub(super) fn why_no_waits(&self) -> Option<String> {
        if self.folded_idle.count > 0 {
            return Some(format!("are left: {}", self.note_on_idle()?));
        }
        let was_recorded = self.coverage.extent.is_some() && !self.has_waits();
        (self.selection.asks_for_waits() && was_recorded).then(|| {
            let when = if self.selection.is_timed() { " in that time" } else { "" };
            format!(
                "of waits were recorded{when}; `opcontrol --waits` and `operf --waits` record them"
            )
        })
    }
}
