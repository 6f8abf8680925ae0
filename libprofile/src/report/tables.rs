//! The reports that are rows and columns.

use std::io::Write;

use super::write::ReportWriter;
use crate::Error;
use crate::format::notes::write_notes;
use crate::format::text;
use crate::model::{Merge, Profile};
use crate::select::Timing;
use crate::view::{self, Axis, Columns, Formulas, TRUSTED_SAMPLES, Table, renaming_note};

const UNSEEN_NOISE: &str = "these profiles do not show how much a rate's periods vary, so some noise may pass \
                            for change; to be sure, record both at a fixed period, with no CPU budget";

impl ReportWriter<'_> {
    pub(super) fn text_table(&self, out: &mut dyn Write, table: &Table) -> Result<(), Error> {
        let axis = table.columns.axis(self.new)?;
        self.header(out, &table.columns.list, axis)?;
        for (index, (&scale, column)) in table.scales.iter().zip(&table.columns.list).enumerate() {
            self.total_change(out, scale, column.event, table.totals_of(index))?;
        }
        if !table.scales.is_empty() {
            Ok(text::write_changes(out, table, axis, self.report.style)?)
        } else if table.lists_symbols() {
            Ok(text::write_symbols(out, table, self.report.style)?)
        } else {
            Ok(text::write_summary(out, table, axis, self.report.style)?)
        }
    }

    pub(super) fn table(&self, messages: &mut dyn Write) -> Result<Table<'_>, Error> {
        let report = self.report;
        write_notes(messages, self.new.note_on_missing_stacks().filter(|_| report.is_inclusive))?;
        let mut table = self.rows_of(self.new)?;
        if let Some(old) = self.old {
            let renamed = view::renamed_processes(old, self.new);
            write_notes(messages, renaming_note("processes", &renamed))?;
            table =
                view::compare(self.rows_of(old)?, table, report.naming.merges(Merge::Unitmask))?;
            if report.is_absolute {
                table.compare_values();
            }
            let (first, scale) = (table.columns.list[0].event, table.common_scales()[0]);
            write_notes(messages, self.notes_on_comparison(old, scale, first, table.totals_of(0)))?;
        }
        if table.rows.is_empty() {
            return Err(self.new.refusal_of_symbol_filters());
        }
        let shows_noise = self.report.style.mark_noise || self.report.view.is_json();
        write_notes(
            messages,
            (shows_noise && table.may_understate_noise()).then(|| UNSEEN_NOISE.into()),
        )?;
        table.arrange(&self.order(), self.report.threshold.unwrap_or(0.0));
        if report.is_absolute && report.sort.is_empty() {
            table.sort_by_change(report.reverse);
        }
        let formulas = Formulas::bind(self.new, &self.report.metrics)?;
        formulas.apply(&mut table);
        if self.report.sort.is_empty() {
            formulas.sort(&mut table);
        }
        let is_rough =
            table.rows.iter().flat_map(|row| &row.measures).any(|measure| measure.is_rough);
        let rough = format!(
            "? marks a value that rests on fewer than {TRUSTED_SAMPLES} samples of an event"
        );
        write_notes(messages, formulas.meaning_of_time())?;
        write_notes(messages, (is_rough && self.report.view.is_text()).then_some(rough))?;
        Ok(table)
    }

    fn rows_of<'p>(&self, profile: &'p Profile) -> Result<Table<'p>, Error> {
        if !self.report.is_inclusive {
            return Ok(Table::of(profile, Columns::of(profile)?));
        }
        let mut table = Table::inclusive(profile, Columns::of(profile)?);
        table.retain_functions(|function| self.report.naming.admits(function.names()));
        Ok(table)
    }

    pub(super) fn waits(&self, columns: Columns) -> Table<'_> {
        Table::of_waits(self.new, columns, self.report.threshold.unwrap_or(0.0))
    }

    pub(super) fn text_waits(&self, out: &mut dyn Write) -> Result<(), Error> {
        let (table, style) = (self.waits(Columns::without_threads(self.new)?), self.report.style);
        self.header(out, &[], Axis::Event)?;
        match self.new.selection.timing {
            Timing::Wall => Ok(text::write_wall_times(out, &table, style)?),
            _ => Ok(text::write_ranking(out, &table, style, self.report.threshold.is_some())?),
        }
    }
}
