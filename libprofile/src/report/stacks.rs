//! The reports that show whole stacks.

use std::io::Write;

use super::write::{ReportWriter, first_event};
use crate::Error;
use crate::format::figures::{Figures, seconds};
use crate::format::notes::write_notes;
use crate::format::{flamegraph, text};
use crate::model::{Completeness, EventId, share};
use crate::view::{Axis, CommonScale, Direction, Recursion, Stacks, renaming_note};

const TREE_THRESHOLD: f64 = 0.5;

const NAMED_HOSTS: usize = 5;

impl ReportWriter<'_> {
    pub(super) fn text_tree(
        &self,
        out: &mut dyn Write,
        direction: Direction,
        messages: &mut dyn Write,
    ) -> Result<(), Error> {
        let (event, stacks) = self.stacks(Recursion::Folded, messages)?;
        let least = stacks.least_value(self.report.threshold.unwrap_or(TREE_THRESHOLD));
        self.header(out, &[], Axis::Event)?;
        if let Some(scale) = stacks.scale {
            self.total_change(out, scale, event, stacks.total)?;
        }
        let nodes = stacks.tree(direction, least);
        Ok(text::write_tree(out, (self.new, event), &stacks, &nodes, self.report.style)?)
    }

    pub(super) fn flamegraph(
        &self,
        out: &mut dyn Write,
        (event, stacks): (EventId, Stacks),
    ) -> std::io::Result<()> {
        let profile = self.new;
        let (figures, event) = (Figures::of(profile), &profile[event]);
        let amount = |weight| figures.phrase(weight, event.unit());
        let title = format!("{}: {}", event.name, amount(stacks.total.new));
        flamegraph::write(out, &stacks, &title, &self.caption(), amount)
    }

    /// Where and when the samples were taken, and what they lack.
    pub(super) fn caption(&self) -> String {
        let profile = self.new;
        let mut about: Vec<String> = match (profile.sampled_hosts(), profile.host_names()) {
            (Some((sampled, all)), _) => vec![format!("{sampled} of {all} hosts, at random")],
            (None, names) if names.len() > NAMED_HOSTS => vec![format!("{} hosts", names.len())],
            (None, names) => names.into_iter().map(Into::into).collect(),
        };
        let silent = profile.attendance.as_ref().map(|hosts| hosts.silent.len());
        about.extend(silent.filter(|&count| count > 0).map(|count| format!("{count} went silent")));
        about.extend(profile.coverage.range().map(|range| profile.coverage.show(&range)));
        // A file travels without the notes on stderr.
        about.extend(Completeness::of(profile).shortfalls());
        about.extend(profile.runtime_shortfalls());
        about.extend(profile.rate_shortfall());
        let idle = Some(profile.folded_idle).filter(|idle| idle.count > 0);
        about.extend(idle.map(|idle| format!("without {:.1} idle seconds", seconds(idle.into()))));
        let thinned = profile.coverage.thinned.as_ref();
        about.extend(thinned.map(|time| format!("thinned to {}", share(time.kept, time.samples))));
        about.extend(self.old.map(|_| "red grew and blue shrank against the old profile".into()));
        about.join(" · ")
    }

    /// The stacks of the first event.
    pub(super) fn stacks(
        &self,
        recursion: Recursion,
        messages: &mut dyn Write,
    ) -> Result<(EventId, Stacks<'_>), Error> {
        let profile = self.new;
        write_notes(messages, self.new.note_on_missing_stacks())?;
        let event = first_event(profile, messages)?;
        let name = &profile[event].name;
        let old = self.old.map(|old| (old, old.counterparts(&profile[event])));
        if old.as_ref().is_some_and(|(_, events)| events.is_empty()) {
            return Err(Error::NoSamples(format!("of the old profile are of {name}")));
        }
        let old = old.as_ref().map(|(old, events)| (*old, &events[..]));
        let mut stacks = Stacks::new((profile, &[event]), old, recursion);
        if let Some(old) = self.old {
            let scale = CommonScale::of(old, profile, event);
            stacks.scale = Some(scale).filter(|_| self.report.is_absolute);
            write_notes(messages, self.notes_on_comparison(old, scale, event, stacks.total))?;
        }
        write_notes(messages, renaming_note("stacks", stacks.renamed_roots()))?;
        Ok((event, stacks))
    }
}
