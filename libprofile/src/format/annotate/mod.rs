//! Source and assembly, with the samples of each line.

mod assembly;
mod files;
mod lines;
mod listing;
mod objdump;
mod scripts;
mod source;

use std::io::Write;
use std::path::PathBuf;

use files::SourceFiles;
pub(crate) use files::source_text;
use listing::Lister;
pub(crate) use listing::Listing;

use super::figures::Figures;
use super::notes::{note_scales, write_notes};
use super::text;
use crate::Error;
use crate::model::{Frames, Grain, ImageFiles, Naming, Profile, Query, Values, abridged};
use crate::select::Selection;
use crate::view::{Order, Table};

const RUNTIME_LINES: &str = "samples under Python, Java or JavaScript count only at that line, \
                             native callees included; --frames=native counts them in native code";
const TOTALS: &str = "a line counts what it calls and what it inlines too";

/// Which listings are wanted, and where their source files are.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Annotation {
    /// Source files or, with `assembly`, their lines between the instructions.
    pub source: bool,
    /// Instructions.
    pub assembly: bool,
    /// Whose lines the samples count at, in place of a runtime's where they have one. Instructions
    /// are always native.
    pub frames: Option<Frames>,
    /// Whether a line counts what it calls and what it inlines too.
    pub total: bool,
    /// Keeps only the hot lines, and this many around each.
    pub hot: Option<usize>,
    /// The numbers beside the shares.
    pub values: Values,
    /// How functions are named, chosen and summed.
    pub naming: Naming,
    /// Leaves out symbols below this percentage.
    pub threshold: f64,
    /// Where each source file is written, at its own path, in place of the output.
    pub output_dir: Option<PathBuf>,
    /// Globs of the only source files that are wanted.
    pub include_file: Vec<String>,
    /// Globs of those that are not.
    pub exclude_file: Vec<String>,
    /// Where to look for source files.
    pub search_dirs: Vec<PathBuf>,
    /// Prefixes to strip from their paths first.
    pub base_dirs: Vec<PathBuf>,
    /// More arguments for objdump.
    pub objdump_params: Vec<String>,
    /// What the header says was run.
    pub command_line: String,
    /// Whether hot lines are coloured for a terminal.
    pub coloured: bool,
}

/// What both kinds of listing are made from. Their complaints go to the finder's notes.
struct Annotator<'a> {
    options: &'a Annotation,
    table: &'a Table<'a>,
    files: &'a ImageFiles,
    sources: SourceFiles<'a>,
    lister: Lister<'a>,
    /// The command line and the report's header.
    header: Vec<String>,
}

impl Annotation {
    /// What must be loaded for it.
    pub fn query(&self, selection: &Selection) -> Result<Query, Error> {
        let query = Query::new(selection, Grain::Address)?;
        Error::refuse(&[(
            self.assembly && self.frames.is_some_and(|frames| frames != Frames::Native),
            "a runtime's frames have no instructions; use --source alone, or leave out --frames",
        )])?;
        let frames = self.frames.or((!self.assembly).then_some(Frames::Mixed));
        let (values, naming) = (self.values, self.naming.clone());
        let query = Query { frames, lines: true, values, naming, ..query };
        Ok(if self.total { query.with_callers() } else { query })
    }

    /// Writes the listings to `out`, or under the output directory, and notes to `messages`.
    pub fn write(
        &self,
        profile: &Profile,
        out: &mut dyn Write,
        messages: &mut dyn Write,
    ) -> Result<(), Error> {
        note_scales(profile, messages)?;
        write_notes(messages, profile.note_on_missing_stacks().filter(|_| self.total))?;
        let table = self.table(profile)?;
        let annotator = self.annotator(&table)?;
        let outcome = if self.assembly {
            assembly::write(&annotator, out)
        } else {
            source::write(&annotator, out)
        };
        let mut notes = profile.files.finder.take_notes();
        notes.retain(|note| !profile.warnings.contains(note));
        write_notes(messages, abridged(notes))?;
        write_notes(messages, self.remark_on_runtimes(&table).filter(|_| outcome.is_err()))?;
        outcome
    }

    /// The listings as data, the hottest first. Their complaints stay with the profile's finder.
    pub(crate) fn listings(&self, profile: &Profile) -> Result<Vec<Listing>, Error> {
        let table = self.table(profile)?;
        let (annotator, mut listings) = (self.annotator(&table)?, Vec::new());
        if self.assembly {
            listings.extend(assembly::annotate(&annotator)?.into_iter().map(|(_, it)| it));
        } else {
            source::annotate(&annotator, &mut |file| {
                listings.push(file.listing);
                Ok(())
            })?;
        }
        Ok(listings)
    }

    /// The functions that are to be annotated.
    fn table<'p>(&self, profile: &'p Profile) -> Result<Table<'p>, Error> {
        let mut table =
            if self.total { Table::inclusive_of_code(profile)? } else { Table::of_code(profile)? };
        table.retain_functions(|function| self.naming.admits(function.names()));
        if table.rows.is_empty() {
            return Err(profile.refusal_of_symbol_filters());
        }
        table.arrange(&Order::default(), self.threshold);
        Error::refuse(&[(table.rows.is_empty(), "no symbol reaches the threshold")])?;
        Ok(table)
    }

    fn annotator<'a>(&'a self, table: &'a Table<'a>) -> Result<Annotator<'a>, Error> {
        let (profile, figures) = (table.profile, Figures::of(table.profile));
        let mut header = vec![format!("Command line: {}", self.command_line), String::new()];
        header.extend(text::header(profile, &table.columns.list, table.columns.axis(profile)?));
        header.extend(profile.describe_hosts());
        if self.values != Values::Samples {
            let units = table.columns.list.iter().map(|column| profile[column.event].unit());
            let groups: Vec<_> =
                units.map(|unit| figures.headings(unit).join(", ") + ", %").collect();
            header.push(format!("Columns: {}", groups.join("; ")));
        }
        header.extend(self.total.then(|| TOTALS.into()));
        header.extend(self.remark_on_runtimes(table));
        let (search_dirs, base_dirs) = (&self.search_dirs[..], &self.base_dirs[..]);
        Ok(Annotator {
            options: self,
            table,
            files: &profile.files,
            sources: SourceFiles { profile, search_dirs, base_dirs },
            lister: Lister {
                totals: &table.totals,
                figures,
                coloured: self.coloured,
                context: self.hot,
            },
            header,
        })
    }

    fn remark_on_runtimes(&self, table: &Table) -> Option<String> {
        let has_runtime_lines = table.rows.iter().any(|row| row.runtime().is_some());
        (has_runtime_lines && !self.total).then(|| RUNTIME_LINES.into())
    }
}
