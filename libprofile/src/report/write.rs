//! From loaded profiles, through a report's view, to its format.

use std::io::Write;

use super::{Loader, Report, TableFormat, View};
use crate::Error;
use crate::format::notes::{note_scales, write_notes};
use crate::format::{callgrind, csv, folded, html, json, pgo, pprof, spikes, text};
use crate::model::{EventId, Profile, Query, Values};
use crate::view::{self, Axis, Column, Columns, CommonScale, Order, Recursion};

pub(super) struct ReportWriter<'a> {
    pub(super) report: &'a Report,
    pub(super) new: &'a Profile,
    pub(super) old: Option<&'a Profile>,
    pub(super) load: Option<Loader<'a>>,
}

impl ReportWriter<'_> {
    pub(super) fn write(&self, out: &mut dyn Write, messages: &mut dyn Write) -> Result<(), Error> {
        use TableFormat::{Csv, Json, Text};
        let (report, profile, style) = (self.report, self.new, self.report.style);
        let has_gaps = profile.coverage.gaps().next().is_some();
        if !self.header_has_times() && (has_gaps || profile.selection.is_timed()) {
            let times = self.of_each_side(|side| side.coverage.describe());
            times.iter().try_for_each(|line| writeln!(messages, "{line}"))?;
        }
        self.check_hosts(messages)?;
        if !report.view.is_json() && !report.is_watched && !report.view.guides_build() {
            note_scales(profile, messages)?;
        }
        write_notes(messages, self.old.and_then(|old| old.note_on_unmatched(profile)))?;
        let shows_idle = report.view.is_text() && style.headings;
        write_notes(messages, profile.note_on_idle().filter(|_| !shows_idle))?;
        let steps = || view::steps(profile);
        match report.view {
            View::Table(_, Text) => self.text_table(out, &self.table(messages)?)?,
            View::Table(_, Json) => json::write_table(out, &self.table(messages)?)?,
            View::Table(_, Csv) => csv::write_table(out, &self.table(messages)?, style.lines)?,
            View::Timeline(_, Text) => {
                self.header(out, &[], Axis::Event)?;
                text::write_timeline(out, profile, &steps(), style)?;
            }
            View::Timeline(_, Json) => json::write_timeline(out, profile, &steps())?,
            View::Timeline(_, Csv) => csv::write_timeline(out, profile, &steps())?,
            View::Waits(Text) => self.text_waits(out)?,
            View::Waits(Json) => json::write_table(out, &self.waits(Columns::of(profile)?))?,
            View::Waits(Csv) => csv::write_table(out, &self.waits(Columns::of(profile)?), false)?,
            View::CallGraph => self.text_graph(out, messages)?,
            View::Tree(direction) => self.text_tree(out, direction, messages)?,
            View::Xml(_) | View::XmlCallGraph => self.xml(out)?,
            View::Folded => {
                folded::write(out, &self.stacks(Recursion::Kept, messages)?.1, profile.values)?
            }
            View::FlameGraph => self.flamegraph(out, self.stacks(Recursion::Kept, messages)?)?,
            View::Html => self.page(out, messages)?,
            View::Speedscope => self.speedscope(out, messages)?,
            View::Firefox => self.firefox(out, messages)?,
            View::Otlp => self.otlp(out, messages)?,
            View::Spikes(format) => self.spikes(out, format, messages)?,
            View::Pprof => {
                write_notes(messages, pgo::go::notes(profile))?;
                pprof::write(out, profile)?;
            }
            View::Callgrind => callgrind::write(out, profile)?,
            View::Llvm => pgo::llvm::write(out, profile, messages)?,
            View::Bolt => pgo::bolt::write(out, profile, messages)?,
        }
        Ok(())
    }

    fn page(&self, out: &mut dyn Write, messages: &mut dyn Write) -> Result<(), Error> {
        let (profile, old, is_absolute) = (self.new, self.old, self.report.is_absolute);
        // The page works out for itself when shares or amounts mislead.
        let mut cautions = Vec::new();
        if let Some((old, event)) = old.zip(profile.sampled_events().next()) {
            let scale = CommonScale::of(old, profile, event);
            cautions.extend(view::note_on_unlike_stacks(old, profile));
            cautions.extend(scale.note_on_times(old, profile).filter(|_| scale.is_per_second));
        }
        write_notes(messages, cautions.clone())?;
        let waits = match (profile.selection.its_waits(), self.load, old) {
            (Some(waits), Some(load), None) => {
                let (range, values) = (profile.range.clone(), Values::Time);
                Some(load(&Query { range, values, ..self.report.query(&waits)? })?)
            }
            _ => None,
        };
        let waits = waits.as_ref().filter(|waits| !waits.samples.is_empty());
        Ok(html::write(out, &html::Page { profile, waits, old, is_absolute, cautions })?)
    }

    fn spikes(
        &self,
        out: &mut dyn Write,
        format: TableFormat,
        messages: &mut dyn Write,
    ) -> Result<(), Error> {
        let refusal = || Error::Usage("spikes are written by `Report::write_loading`".into());
        let found = self.report.spikes(self.new, self.load.ok_or_else(refusal)?, messages)?;
        if format == TableFormat::Json {
            return Ok(spikes::write_json(out, &found)?);
        }
        self.header(out, &[], Axis::Event)?;
        Ok(text::write_spikes(out, &found, self.report.style)?)
    }

    pub(super) fn order(&self) -> Order {
        Order { keys: self.report.sort.clone(), reversed: self.report.reverse }
    }

    /// Times go in the header only behind our own flags, since other programs parse the rest.
    fn header_has_times(&self) -> bool {
        let report = self.report;
        let is_timed = self.old.iter().chain([&self.new]).any(|side| side.selection.is_timed());
        let is_about_time = is_timed
            || report.is_watched
            || report.is_absolute
            || matches!(report.view, View::Timeline(..) | View::Spikes(_));
        report.view.is_text() && report.style.headings && is_about_time
    }

    /// What `describe` says of each side.
    fn of_each_side(&self, describe: fn(&Profile) -> Vec<String>) -> Vec<String> {
        let lines = |side: &Profile, name: &str| -> Vec<String> {
            describe(side).iter().map(|line| format!("{name}{line}")).collect()
        };
        match self.old {
            Some(old) => [lines(old, "Old: "), lines(self.new, "New: ")].concat(),
            None => lines(self.new, ""),
        }
    }

    /// A canary has fewer hosts, and would look that much cheaper.
    fn warning_on_host_counts(&self) -> Option<String> {
        let old = self.old.filter(|_| self.report.is_absolute)?;
        let [old, new] = [old.hosts_read()?, self.new.hosts_read()?];
        (old != new).then(|| {
            format!(
                "Hosts differ: these values are sums over {old} and over {new}, and change with \
                 that alone; without --absolute, shares are compared"
            )
        })
    }

    /// Says which hosts are missing where no header does, and refuses to compare sums over a part.
    fn check_hosts(&self, messages: &mut dyn Write) -> Result<(), Error> {
        let part =
            |side: &Profile| side.sampled_hosts().filter(|_| side.selection.most_hosts().is_none());
        let compares_parts = self.report.is_absolute
            && self.old.into_iter().chain([self.new]).any(|it| part(it).is_some());
        Error::refuse(&[(
            compares_parts,
            "so many stacks are read from a sample of the hosts, whose values --absolute cannot \
             compare; add sample-hosts:all, or select less",
        )])?;
        if !(self.report.view.is_text() && self.report.style.headings) {
            let mut missing = self.of_each_side(Profile::describe_missing_hosts);
            missing.extend(self.warning_on_host_counts());
            missing.iter().try_for_each(|line| writeln!(messages, "{line}"))?;
        }
        Ok(())
    }

    pub(super) fn header(
        &self,
        out: &mut dyn Write,
        columns: &[Column],
        axis: Axis,
    ) -> std::io::Result<()> {
        let mut lines = text::header(self.new, columns, axis);
        if self.header_has_times() {
            lines.extend(self.of_each_side(|side| side.coverage.describe()));
        }
        lines.extend(self.of_each_side(Profile::describe_hosts));
        lines.extend(self.warning_on_host_counts());
        lines.extend(self.new.note_on_idle());
        lines
            .iter()
            .filter(|_| self.report.style.headings)
            .try_for_each(|line| writeln!(out, "{line}"))
    }
}

/// The event of a view that has room for one.
pub(super) fn first_event(profile: &Profile, messages: &mut dyn Write) -> std::io::Result<EventId> {
    let mut events = profile.sampled_events();
    let event = events.next().unwrap_or(EventId::at(0));
    let note = |other: EventId| {
        let [shown, other] = [event, other].map(|event| &profile[event].name);
        format!("only {shown} is shown; choose another, as with event:{other}")
    };
    write_notes(messages, events.next().map(note))?;
    Ok(event)
}
