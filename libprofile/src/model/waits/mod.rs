//! Waits: what kind each is, where the program asked for it, and what reports say of them as a whole.

mod clues;
mod verdict;

use libstore::{Event as StoredEvent, SECOND};

pub(crate) use clues::Clues;
pub(crate) use verdict::{kind, kind_in_thread, place};

use super::{Labels, LabelsId, LocationId, Profile, ProfileBuilder, Tally};
use crate::select::{Timing, WaitKind};

/// An estimate is worth a note if it is more than one part in so many of all that is shown.
const NOTABLE_ESTIMATE: u64 = 50;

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

    /// Counts a shown wait whose `weight` stands for others too.
    pub(crate) fn add_estimate(&mut self, weight: u64) {
        self.heaviest_estimate = self.heaviest_estimate.max(weight);
    }

    /// These labels with a `kind`, in a report that tells kinds apart, and with the `asker` of a wait.
    pub(crate) fn labels_of_wait(
        &mut self,
        labels: LabelsId,
        kind: WaitKind,
        asker: Option<LocationId>,
    ) -> LabelsId {
        let wait = Some(kind).filter(|_| self.query.selection.timing != Timing::Sampled);
        let labels = Labels { wait, asker, ..self.labels[labels.index()].clone() };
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

    /// Says how coarse its figures are, if that matters.
    pub(super) fn note_on_estimates(&self) -> Option<String> {
        if self.heaviest_estimate == 0 {
            return None;
        }
        let shown = self.samples.iter().filter(|(it, _)| self[it.event].stored.is_about_waits());
        let total = shown.map(|(_, weight)| weight.raw.period).fold(0, u64::saturating_add);
        let seconds = self.heaviest_estimate as f64 / SECOND as f64;
        (self.heaviest_estimate > total / NOTABLE_ESTIMATE).then(|| {
            format!(
                "some of these waits were chosen by chance, and one stands for up to {seconds:.4} \
                 seconds, so a figure may be off by about that much; sums over more time are closer"
            )
        })
    }

    /// Why it has no samples, if that is because it asks for waits.
    pub(super) fn why_no_waits(&self) -> Option<String> {
        if self.folded_idle.count > 0 {
            return Some(format!("are left: {}", self.note_on_idle()?));
        }
        if let Some(event) = self.selection.event_beside_the_waits() {
            return Some(format!(
                "are left: {event} is no event of waits; --wall has running time too"
            ));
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
