//! The left-aligned fields that symbol tables and call graphs are made of.

use std::fmt::{Display, Write};

use libstore::ImageKind;

use super::{Style, percentage};
use crate::escape::printable;
use crate::format::figures::Figures;
use crate::model::{By, Profile, Values, Weight};
use crate::select::Timing;
use crate::view::{Column, TableRow};

const COUNT: usize = 9;
const RUNNING_COUNT: usize = 14;
const PERCENT: usize = 9;
const RUNNING_PERCENT: usize = 11;
const CHANGE: usize = 10;
const WAIT: usize = 11;
const SOURCE: usize = 28;
const NAME: usize = 25;
const WIDEST_PROCESS: usize = 80;
const USUAL_LINE: usize = 500;

/// A line of fields. Each is padded when the next one comes, so the last never is.
pub(super) struct Fields {
    pub(super) text: String,
    padding: usize,
}

impl Default for Fields {
    fn default() -> Self {
        Self { text: String::with_capacity(USUAL_LINE), padding: 0 }
    }
}

impl Fields {
    pub(super) fn add(&mut self, width: usize, field: impl Display) {
        self.pad();
        let start = self.text.len();
        let _ = write!(self.text, "{field}");
        self.padding = width.saturating_sub(self.text[start..].chars().count()).max(1);
    }

    fn pad(&mut self) {
        self.text.extend(std::iter::repeat_n(' ', self.padding));
    }

    /// The line with its last field.
    fn end(mut self, field: &str) -> String {
        self.pad();
        self.text + field
    }
}

/// The fields of one group of columns, or their headings.
struct Amounts {
    own: Vec<String>,
    share: String,
    /// The sum of the rows so far and its share, if the table shows them.
    running: Option<(String, String)>,
}

/// Which fields a table has.
#[derive(Clone, Copy)]
pub(super) struct Layout<'p> {
    profile: &'p Profile,
    figures: Figures,
    style: Style,
    address_digits: usize,
    is_inclusive: bool,
    has_images: bool,
    has_owners: bool,
    owner_width: usize,
}

impl<'p> Layout<'p> {
    pub(super) fn new<'a>(
        profile: &'p Profile,
        mut rows: impl Iterator<Item = &'a TableRow<'a>> + Clone,
        style: Style,
    ) -> Self {
        let mut addresses =
            rows.clone().flat_map(|row| row.parts.iter().chain([row])).map(TableRow::address);
        let has_dependents = rows.clone().any(TableRow::is_dependent);
        // A runtime's function is known by its file, even if all are in one.
        let is_inclusive = rows.clone().any(|row| !row.own_weights.is_empty());
        let has_images =
            has_dependents || is_inclusive || rows.clone().any(|row| row.runtime().is_some());
        let owners_are_shown_as_images = has_images && !has_dependents;
        // A command line has spaces of its own, so the symbol after it needs a column to itself.
        let width = |row: &TableRow| printable(row.owner).chars().count().min(WIDEST_PROCESS) + 2;
        let processes = rows.clone().filter(|row| row.process.is_some());
        let owner_width = processes.map(width).fold(NAME, usize::max);
        let first = rows.next().map(|row| row.owner);
        Self {
            profile,
            figures: Figures::of(profile),
            style,
            address_digits: if addresses.any(|address| address >> 32 != 0) { 16 } else { 8 },
            is_inclusive,
            has_images,
            owner_width,
            has_owners: profile.by != By::Image
                || !owners_are_shown_as_images && rows.any(|row| Some(row.owner) != first),
        }
    }

    /// The heading before those of the groups, if there is one.
    pub(super) fn address_heading(self) -> Fields {
        let mut fields = Fields::default();
        if self.style.addresses {
            fields.add(self.address_digits + 1, "vma");
        }
        fields
    }

    /// The headings up to the names.
    pub(super) fn count_headings(self, groups: &[Column], compared: bool) -> Fields {
        let mut fields = self.address_heading();
        for group in groups {
            let headings = self.figures.headings(self.profile[group.event].unit());
            let running = || (format!("cum. {}", headings[0]), "cum. %".into());
            let headed = |first: &str| Amounts {
                own: [first].iter().chain(&headings[1..]).map(|&heading| heading.into()).collect(),
                share: "%".into(),
                running: self.style.accumulated.then(running),
            };
            self.group(&mut fields, headed(if self.is_inclusive { "total" } else { headings[0] }));
            if compared {
                self.change(&mut fields, "diff %");
            }
            if self.is_inclusive {
                self.group(&mut fields, headed("self"));
            }
        }
        fields
    }

    fn group(self, fields: &mut Fields, amounts: Amounts) {
        let own = self.figures.widths(COUNT).into_iter().zip(amounts.own);
        own.for_each(|(width, cell)| fields.add(width, cell));
        if let Some((sum, _)) = &amounts.running {
            fields.add(self.figures.widths(RUNNING_COUNT)[0], sum);
        }
        fields.add(PERCENT, amounts.share);
        if let Some((_, share)) = &amounts.running {
            fields.add(RUNNING_PERCENT, share);
        }
    }

    pub(super) fn name_headings(self, mut fields: Fields) -> String {
        let owner = format!("{} name", self.profile.by.noun());
        let names = [
            (self.profile.selection.timing != Timing::Sampled && !self.is_inclusive, WAIT, "kind"),
            (self.style.lines, SOURCE, "linenr info"),
            (self.has_images, NAME, "image name"),
            (self.has_owners, self.owner_width, &owner),
            (true, 0, "symbol name"),
        ];
        names
            .into_iter()
            .filter(|field| field.0)
            .for_each(|(_, width, name)| fields.add(width, name));
        fields.text
    }

    pub(super) fn begin(self, row: &TableRow) -> Fields {
        let (mut fields, digits) = (Fields::default(), self.address_digits);
        if self.style.addresses {
            fields.add(digits + 1, format_args!("{:0digits$x}", row.address()));
        }
        fields
    }

    /// One group. `running` is the sum of the rows so far, this one included.
    pub(super) fn counts(
        self,
        fields: &mut Fields,
        weight: Weight,
        running: Weight,
        total: Weight,
    ) {
        // The usual case, without the lists that the others take.
        if self.figures.values == Values::Samples && !self.style.accumulated {
            fields.add(COUNT, weight.scaled);
            return fields.add(PERCENT, percentage(weight.value, total.value));
        }
        let running =
            || (self.figures.cells(running).swap_remove(0), percentage(running.value, total.value));
        let amounts = Amounts {
            own: self.figures.cells(weight),
            share: percentage(weight.value, total.value),
            running: self.style.accumulated.then(running),
        };
        self.group(fields, amounts);
    }

    /// One group of a symbol that only the `old` profile has.
    pub(super) fn old_counts(self, fields: &mut Fields, old: &Profile, weight: Weight) {
        let (own, dashes) = (Figures::of(old).cells(weight), || String::from("---"));
        let running = self.style.accumulated.then(|| (dashes(), dashes()));
        self.group(fields, Amounts { own, share: dashes(), running });
    }

    pub(super) fn change(self, fields: &mut Fields, change: &str) {
        fields.add(CHANGE, change);
    }

    /// Ends the line. An instruction's row has no names.
    pub(super) fn end(self, mut fields: Fields, row: &TableRow) -> String {
        if let Some(kind) = row.key.wait {
            fields.add(WAIT, kind.name());
        }
        match self.style.lines.then(|| row.line()).flatten() {
            Some(line) => fields
                .add(SOURCE, format_args!("{}:{}", self.style.source(&line.file), line.number)),
            None if self.style.lines => fields.add(SOURCE, "(no location information)"),
            None => {}
        }
        if row.location.is_some() {
            return fields.text;
        }
        if self.has_images {
            fields.add(NAME, self.style.path(row.image_path(), self.profile));
        }
        if row.process.is_some() {
            fields.add(self.owner_width, self.style.process(row.owner, WIDEST_PROCESS));
        } else if self.has_owners {
            fields.add(self.owner_width, self.style.owner(row.owner, self.profile));
        }
        let is_anonymous = row.image.is_some_and(|image| image.stored.kind == ImageKind::Anonymous)
            && row.function.is_some_and(|function| function.symbol.is_none());
        fields.end(&printable(if is_anonymous { row.image_path() } else { row.symbol() }))
    }
}
