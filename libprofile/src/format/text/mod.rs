//! OProfile's text layouts, which other programs parse, and our own beside them.

mod changes;
mod fields;
mod graph;
mod header;
mod spikes;
mod summary;
mod symbols;
mod timeline;
mod tree;
mod waits;

use std::borrow::Cow;

use libop::Metric;

pub(crate) use changes::{total_change, write_changes};
pub(crate) use graph::write_graph;
pub(crate) use header::header;
pub(crate) use spikes::write_spikes;
pub(crate) use summary::write_summary;
pub(crate) use symbols::write_symbols;
pub(crate) use timeline::write_timeline;
pub(crate) use tree::write_tree;
pub(crate) use waits::{write_ranking, write_wall_times};

use super::figures::Figures;
use crate::escape::printable;
use crate::model::{By, Profile, Weight, percent};
use crate::view::Measure;

/// Command lines have up to 4 KiB. Past this many characters they lose their middle.
const LONGEST_PROCESS: usize = 200;

/// The flags that change what a table shows.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Style {
    /// The header and the headings.
    pub headings: bool,
    /// Whole paths and command lines.
    pub long_names: bool,
    /// The address of each symbol.
    pub addresses: bool,
    /// Running totals.
    pub accumulated: bool,
    /// Source files and lines; in stacks, inlined functions.
    pub lines: bool,
    /// Nested percentages are of the grand total.
    pub global_percent: bool,
    /// Changes that are within sampling noise are marked.
    pub mark_noise: bool,
    /// A timeline stacks its busiest owners, and has a column for the CPUs used.
    pub stacked: bool,
}

impl Style {
    fn path<'a>(self, path: &'a str, profile: &'a Profile) -> Cow<'a, str> {
        printable(if self.long_names { path } else { profile.short_name(path) })
    }

    /// Compilers record relative paths too, as Debian's do.
    fn source(self, file: &str) -> Cow<'_, str> {
        printable(file.rsplit_once('/').filter(|_| !self.long_names).map_or(file, |(_, name)| name))
    }

    fn owner<'a>(self, owner: &'a str, profile: &'a Profile) -> Cow<'a, str> {
        match profile.by {
            By::Process => self.process(owner, LONGEST_PROCESS).into(),
            by if by.names_files() => self.path(owner, profile),
            _ => printable(owner),
        }
    }

    /// The last arguments often say most, so the end is kept too.
    fn process(self, name: &str, room: usize) -> String {
        let name = printable(name);
        if self.long_names || name.chars().nth(room).is_none() {
            return name.into();
        }
        let starts = || name.char_indices().map(|(at, _)| at);
        let (start, end) = (starts().nth(room / 2 - 1), starts().nth_back(room / 2 - 1));
        [&name[..start.unwrap_or(0)], "…", &name[end.unwrap_or(0)..]].concat()
    }
}

/// A weight and its share of `total`, at the right of their columns. A count takes `width`.
pub(crate) fn amount_and_share(
    figures: Figures,
    width: usize,
    weight: Weight,
    total: Weight,
) -> String {
    let amount = figures.aligned(&figures.cells(weight), width);
    format!("{amount} {}", percentage(weight.value, total.value))
}

/// A percentage in OProfile's seven columns.
fn percentage(part: u64, whole: u64) -> String {
    match percent(part, whole) {
        0.0 => format!("{:>7}", 0),
        share @ 99.99995.. => fixed(share, 3),
        share @ ..=0.001 => {
            let plain = format!("{share:.1e}");
            let (mantissa, exponent) = plain.split_once("e-").unwrap_or_default();
            format!("{mantissa}e-{exponent:0>2}")
        }
        share => fixed(share, 4),
    }
}

/// As `{share:7.decimals$}` writes it, which takes several times as long.
fn fixed(share: f64, decimals: usize) -> String {
    let scaled = share * f64::from(10u32.pow(decimals as u32));
    // Close to a half, the product's own rounding could decide.
    if scaled >= 999_999.0 || (scaled - scaled.round()).abs() > 0.499 {
        return format!("{share:7.decimals$}");
    }
    let (mut text, mut rest) = ([b' '; 7], scaled.round() as u32);
    for (from_end, character) in text.iter_mut().rev().enumerate() {
        if from_end == decimals {
            *character = b'.';
        } else if rest > 0 || from_end <= decimals + 1 {
            (*character, rest) = (b'0' + (rest % 10) as u8, rest / 10);
        }
    }
    text.into_iter().map(char::from).collect()
}

fn metric_heading(metric: &Metric) -> String {
    let (name, unit) = (printable(&metric.name), printable(&metric.unit));
    if unit.is_empty() { name.into() } else { format!("{name}[{unit}]") }
}

/// About five significant digits; a dash where undefined, and `?` after a rough value.
fn metric_cell(measure: &Measure) -> String {
    let Some(value) = measure.value else { return "-".into() };
    let number = match value.abs() {
        0.0 => "0".into(),
        ..0.001 | 1e12.. => format!("{value:.3e}"),
        size => format!("{value:.*}", (4.0 - size.log10().floor().max(0.0)).max(0.0) as usize),
    };
    if measure.is_rough { number + "?" } else { number }
}

#[cfg(test)]
mod tests {
    use super::{fixed, percentage};

    #[test]
    fn shares_are_rounded_as_the_standard_library_does() {
        for whole in [7, 3200, 20_000, 99_991] {
            for share in (0..=whole + 50).map(|part| crate::model::percent(part, whole)) {
                assert_eq!(
                    [fixed(share, 3), fixed(share, 4)],
                    [format!("{share:7.3}"), format!("{share:7.4}")]
                );
            }
        }
    }

    #[test]
    fn percentages_are_seven_wide_at_every_size() {
        let cases =
            [(0, 0), (19, 523), (635, 742), (7, 7), (9_999_999, 10_000_000), (95, 10_000_000)];
        assert_eq!(
            cases.map(|(part, whole)| percentage(part, whole)),
            ["      0", " 3.6329", "85.5795", "100.000", "100.000", "9.5e-04"]
        );
    }
}
