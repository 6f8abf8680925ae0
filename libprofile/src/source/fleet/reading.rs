//! One report's questions to a fleet, from who has reported to what the selected samples are.

use libfleet::read::{
    Column, Contents, Filter, Ledger, Plan, Reporter, Rollups, ShippedEvent, Steps, Sums,
};
use rustc_hash::FxHashSet;

use super::Fleet;
use super::columns::Shape;
use super::dictionary::{Dictionary, Events};
use super::hosts::{self, Roster};
use super::ledger;
use super::survey::Survey;
use crate::model::Note;
use crate::source::row_reader::{Row, RowReader};
use crate::source::{ProfileBuilder, Tally, Timeline};
use crate::{Error, Grain, Query};

/// Past this, stacks are read from a sample of the hosts. That is about 30 hosts for an hour.
const MOST_ROWS_WITH_STACKS: f64 = 1_000_000.0;

/// The uploads that a report reads, and what is known of them.
pub(super) struct Reading<'a> {
    tables: &'a libfleet::Fleet,
    plan: Plan,
    reporters: Vec<&'a Reporter>,
    pub(super) events: Events,
    pub(super) shape: Shape,
}

pub(super) fn read(
    fleet: &Fleet,
    query: &Query,
    profile: &mut ProfileBuilder,
    progress: &mut dyn FnMut(f64),
) -> Result<(), Error> {
    let (tables, roster) = (&fleet.tables, Roster::load(&fleet.tables, &query.range)?);
    let (mut rollups, extent) = (usable_rollups(query), tables.extent()?);
    // Only the ledger tells how long a timeline's steps are, and so which roll-ups fit in them.
    let (mut reading, survey, all_hosts, ledger, timeline) = loop {
        let mut reading = Reading::plan(tables, &roster, query, rollups)?;
        let (survey, all_hosts) = reading.narrow(query)?;
        let ledger = ledger::load(tables, &reading.plan, query)?;
        let present = reading.put_first_those_in(&ledger);
        let times = (query.selection.timing, extent.clone());
        match ledger::cover(profile, &ledger, &reading.reporters[..present], times)? {
            Some(timeline) if !reading.plan.fits(timeline.step) => {
                let is_second_try = rollups != Rollups::All;
                rollups =
                    if is_second_try { Rollups::None } else { Rollups::Within(timeline.step) };
            }
            timeline => break (reading, survey, all_hosts, ledger, timeline),
        }
    };
    progress(0.3);

    let query = &Query { selection: survey.selection, ..query.clone() };
    profile.widen_selection(&query.selection);
    ledger::add(profile, &ledger, &reading.events, &query.selection);
    let mut attendance = roster.attendance(&query.selection, &ledger.stretches);
    if let Some(all) = all_hosts {
        (attendance.sampled, attendance.reported) = (Some(attendance.reported), all);
    }
    attendance.have_thinned = reading.shape.contents.has(Contents::THINNED_BY_BUDGET);
    profile.attendance = Some(attendance);
    let samples = ledger.totals.iter().map(|total| total.samples).fold(0, u64::saturating_add);
    let notes =
        roster.notes(&query.selection, &reading.plan, samples).into_iter().chain(survey.notes);
    notes.chain(reading.note_on_arguments(query)).for_each(|note| profile.note(note));

    reading.shape.grain = profile.grain();
    reading.add_samples(fleet, (query, &survey.filter, timeline), profile, progress)
}

fn usable_rollups(query: &Query) -> Rollups {
    let selection = &query.selection;
    let contents = Contents::from_iter([Contents::SOURCE_FRAMES, Contents::SEPARATED_THREADS]);
    let widest = Shape { contents, has_waits: selection.shows_waits(), grain: query.grain };
    let mut columns = widest.shown(query).into_iter().chain(widest.judged(selection));
    let needs_hosts =
        selection.names_hosts() || selection.most_hosts().is_some_and(|it| it < usize::MAX);
    if !needs_hosts && columns.all(Column::is_rolled_up) { Rollups::All } else { Rollups::None }
}

impl<'a> Reading<'a> {
    fn plan(
        tables: &'a libfleet::Fleet,
        roster: &'a Roster,
        query: &Query,
        rollups: Rollups,
    ) -> Result<Self, Error> {
        let reporters = roster.selected(&query.selection);
        let plan = tables.plan(&query.range, &reporters, rollups)?;
        let mut events = Events::from_iter(tables.all_entries::<ShippedEvent>(&plan.scope())?);
        events.sort_unstable_keys();
        let has_waits = events
            .values()
            .any(|it| it.event.is_about_waits() && ledger::is_selected(it, &query.selection));
        let shape = Shape { contents: plan.contents(), has_waits, grain: query.grain };
        Ok(Self { tables, plan, reporters, events, shape })
    }

    /// Works out the filter, and samples hosts if need be. It then gives how many there were.
    fn narrow(&mut self, query: &Query) -> Result<(Survey, Option<usize>), Error> {
        let selection = &query.selection;
        let has_stacks = query.stacks || self.shape.callers(query) == Some(Column::Stack);
        let rows: f64 = self.plan.rows_by_host().values().map(|&rows| rows as f64).sum();
        let may_be_wide =
            has_stacks && selection.most_hosts().is_none() && rows > MOST_ROWS_WITH_STACKS;
        let survey = match may_be_wide || !self.shape.judged(selection).is_empty() {
            true => self.survey(selection)?,
            false => self.survey_of_events(selection),
        };
        let most_rows =
            if may_be_wide { MOST_ROWS_WITH_STACKS / survey.share } else { f64::INFINITY };
        let most_hosts = selection.most_hosts().unwrap_or(usize::MAX);
        Ok((survey, hosts::sample(&mut self.plan, most_hosts, most_rows)))
    }

    /// Returns how many of its reporters have time in `ledger`. Only those then stand for a sum.
    fn put_first_those_in(&mut self, ledger: &Ledger) -> usize {
        let machines = FxHashSet::from_iter(ledger.stretches.iter().map(|stretch| stretch.machine));
        self.reporters.sort_by_key(|reporter| !machines.contains(&reporter.machine));
        self.reporters.partition_point(|reporter| machines.contains(&reporter.machine))
    }

    fn note_on_arguments(&self, query: &Query) -> Option<Note> {
        let matter =
            query.by == crate::By::Process || !query.selection.processes.command_lines.is_empty();
        (matter && self.shape.contents.has(Contents::WITHHELD_ARGUMENTS)).then(|| {
            Note::remark(
                "command lines stay on their hosts, unless opship has --command-lines".into(),
            )
        })
    }

    /// The server's sums, and what their IDs stand for.
    pub(super) fn ask(
        &self,
        columns: &[Column],
        steps: Option<Steps>,
        filter: Option<&Filter>,
    ) -> Result<(Sums, Dictionary<'_>), Error> {
        let sums = self.tables.sums(&self.plan, columns, steps, filter)?;
        let place = (self.tables, &self.plan.scope());
        let dictionary = Dictionary::load(place, &self.reporters, &self.events, &sums)?;
        Ok((sums, dictionary))
    }

    fn add_samples(
        &self,
        fleet: &Fleet,
        (query, filter, timeline): (&Query, &Filter, Option<Timeline>),
        profile: &mut ProfileBuilder,
        progress: &mut dyn FnMut(f64),
    ) -> Result<(), Error> {
        let mut columns = self.shape.shown(query);
        columns.extend(timeline.map(|_| Column::Step));
        let steps = timeline.map(|it| Steps { start: it.start, length: it.step, count: it.steps });
        let (sums, dictionary) = self.ask(&columns, steps, Some(filter))?;
        let (processes, numbers) = match query.needs_processes() {
            true => dictionary.processes(&sums, &query.selection),
            false => Default::default(),
        };
        if self.shape.grain > Grain::Image || !query.selection.stacks.is_empty() {
            fleet
                .symbols()
                .expect(self.tables, dictionary.images.iter().map(|image| &image.key))?;
        }
        progress(0.8);

        let mut rows = RowReader::new(profile, query, &dictionary, &processes);
        let (has_callers, mut latest_image) =
            (self.shape.callers(query) == Some(Column::Stack), None);
        for sum in sums.iter() {
            let missing = || libfleet::Error::MissingEntry { url: self.tables.url(), what: "host" };
            let (origin, sample) = dictionary.sample(sum).ok_or_else(missing)?;
            // Without callers an image comes only once, and a fleet has thousands.
            if let Some(done) = latest_image.replace(sample.leaf.image)
                && done != sample.leaf.image
                && !has_callers
            {
                let done = rows.image(done);
                rows.profile.release(done);
            }
            let Some(event) = rows.event(sample.event) else { continue };
            let (process, tally) = (numbers.of(sum, origin), Tally::summed(sum.figures()));
            let (heaviest, step) = (Some(sum.get(Column::Heaviest)), sum.get(Column::Step) as u32);
            let row = Row { sample, process, tally, heaviest, step };
            rows.add(origin, (sample.event, event), &dictionary.table, [row].into_iter());
        }
        Ok(())
    }
}
