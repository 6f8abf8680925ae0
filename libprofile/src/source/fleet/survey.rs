//! Turning a selection into a filter that the server can apply.
//!
//! The server lists the combinations that occur of whatever the selection looks at. Those are
//! judged here, and the ones that pass go back as numbers.

use libfleet::read::{Column, Filter, Sum, Sums};
use libstore::Total;

use super::dictionary::{Dictionary, ProcessNumbers};
use super::ledger;
use super::reading::Reading;
use crate::Error;
use crate::model::Note;
use crate::select::{Selection, Verdict};
use crate::source::{Catalog, Processes, omissions};

/// What a selection amounts to in one plan.
pub(super) struct Survey {
    /// The selection, or the wider one that takes the links which it names.
    pub(super) selection: Selection,
    pub(super) filter: Filter,
    /// The part of the plan's rows that passes it.
    pub(super) share: f64,
    pub(super) notes: Vec<Note>,
}

impl Reading<'_> {
    /// One that asks nothing of the server, for a selection that chooses only hosts and events.
    pub(super) fn survey_of_events(&self, selection: &Selection) -> Survey {
        let events = self.events.iter().filter(|(_, event)| ledger::is_selected(event, selection));
        let filter = Filter::on(Column::Event, events.map(|(&id, _)| id));
        Survey { selection: selection.clone(), filter, share: 1.0, notes: Vec::new() }
    }

    pub(super) fn survey(&self, selection: &Selection) -> Result<Survey, Error> {
        let mut selection = selection.clone();
        let (mut sums, mut dictionary) = self.list(self.shape.judged(&selection))?;
        let contexts = Vec::from_iter(dictionary.contexts.values());
        if selection.names_applications() && selection.may_name_links(&contexts) {
            let (all, of_all) = self.list(self.shape.of_processes())?;
            let (processes, _) = of_all.processes(&all, &selection);
            if let Some(wider) = selection.through_links(processes.iter()) {
                (sums, dictionary) = self.list(self.shape.judged(&wider))?;
                selection = wider;
            }
        }
        let (processes, numbers): (Processes, ProcessNumbers) = match selection.criteria().process {
            true => dictionary.processes(&sums, &selection),
            false => Default::default(),
        };
        // Those that might match come too, since the profile says how many there are.
        let passes = |sum: &Sum| {
            dictionary.sample(*sum).is_some_and(|(origin, sample)| {
                ledger::is_selected(&self.events[sample.event.0 as usize], &selection)
                    && selection.admits_in_some_process(dictionary.attributes(origin))
                    && processes.verdict(numbers.of(*sum, origin), &selection) != Verdict::LeftOut
            })
        };
        let passing = Vec::from_iter(sums.iter().filter(passes));
        let rows = |sum: Sum| sum.get(Column::Rows) as f64;
        let share = passing.iter().copied().map(rows).sum::<f64>()
            / sums.iter().map(rows).sum::<f64>().max(1.0);
        let filter = Filter::like(&sums, passing.into_iter());

        let totals = sums.iter().filter_map(|sum| {
            let ((host, image, context), sample) = dictionary.sample(sum)?;
            let (event, count, period) = (sample.event, sample.count, sample.period);
            Some(Total { host, image, event, context, count, period })
        });
        let notes = omissions::notes_on_totals(&dictionary, totals, &selection);
        Ok(Survey { selection, filter, share, notes })
    }

    fn list(&self, mut columns: Vec<Column>) -> Result<(Sums, Dictionary<'_>), Error> {
        columns.extend([Column::Event, Column::Rows]);
        self.ask(&columns, None, None)
    }
}
