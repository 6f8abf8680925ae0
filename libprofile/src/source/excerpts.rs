//! A few slices that are on their way off a host, as a source.

use std::ops::Range;

use libstore::{
    DetailedSample, Excerpt, ExcerptPart, Host, ImageKey, Process, SavedSymbols, Snapshot, Time,
};

use super::processes::LastSeen;
use super::row_reader::{Row, RowReader};
use super::{Processes, ProfileBuilder, RecordedSpan, Source, Tally};
use crate::model::ProcessKey;
use crate::{Error, Query};

/// Of a query's selection it heeds only the events.
pub(crate) struct ExcerptSource<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) excerpts: &'a [Excerpt],
    pub(crate) symbols: &'a SavedSymbols,
}

impl ExcerptSource<'_> {
    fn parts(&self) -> impl Iterator<Item = (&Excerpt, &Host, &ExcerptPart)> {
        self.excerpts.iter().flat_map(|excerpt| {
            let host = self.snapshot.host(excerpt.info.host);
            excerpt.parts.iter().map(move |part| (excerpt, host, part))
        })
    }

    fn processes(&self, query: &Query) -> Processes {
        let mut last_seen = LastSeen::default();
        for (excerpt, host, part) in self.parts() {
            let sighting =
                |it: &Process| ((ProcessKey::of(host, it), it.clone()), excerpt.info.end);
            last_seen.extend(part.table.processes().iter().map(sighting));
        }
        Processes::of(last_seen, &query.selection)
    }
}

impl Source for ExcerptSource<'_> {
    fn extent(&self) -> Result<Option<Range<Time>>, Error> {
        Ok(self.snapshot.extent())
    }

    fn read(
        &self,
        query: &Query,
        profile: &mut ProfileBuilder<'_>,
        _: &mut dyn FnMut(f64),
    ) -> Result<(), Error> {
        let spans = self.excerpts.iter().map(|Excerpt { info, .. }| {
            RecordedSpan::new(self.snapshot.host(info.host), info.start..info.end, info.samples)
        });
        profile.cover(&Vec::from_iter(spans), self.extent()?)?;
        let processes = self.processes(query);
        let mut rows = RowReader::new(profile, query, self.snapshot, &processes);
        for excerpt in self.excerpts {
            rows.profile.add_caveats(&excerpt.details.caveats);
            rows.add_ledger(&excerpt.info, RowReader::event);
        }
        for (excerpt, host, part) in self.parts() {
            let number = |process| processes.number_of(&ProcessKey::of(host, process));
            let numbers = Vec::from_iter(part.table.processes().iter().map(number));
            for &DetailedSample { sample, process, .. } in &part.samples {
                let Some(event) = rows.event(sample.event) else { continue };
                let process = process.and_then(|process| numbers[process.index()]);
                let tally = Tally::thinned(sample.count, sample.period, part.thinning);
                let origin = (excerpt.info.host, sample.leaf.image, sample.context);
                let row = Row { sample, process, tally, heaviest: None, step: 0 };
                rows.add(origin, (sample.event, event), &part.table, [row].into_iter());
            }
        }
        Ok(())
    }

    fn saved_symbols(&self, image: &ImageKey) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.symbols.load(image)?)
    }
}
