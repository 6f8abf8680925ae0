//! OProfile's text layouts, which other programs parse, and our own beside them.

mod fields;
mod graph;
mod header;
mod summary;
mod symbols;
mod timeline;
mod tree;

use std::borrow::Cow;

pub(crate) use graph::write_graph;
pub(crate) use header::header;
pub(crate) use summary::write_summary;
pub(crate) use symbols::write_symbols;
pub(crate) use timeline::write_timeline;
pub(crate) use tree::write_tree;

use crate::escape::printable;
use crate::profile::{By, file_name, percent};

/// The flags that change what a table shows.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Style {
    pub(crate) headings: bool,
    pub(crate) long_names: bool,
    pub(crate) addresses: bool,
    pub(crate) accumulated: bool,
    pub(crate) lines: bool,
    pub(crate) global_percent: bool,
    pub(crate) mark_noise: bool,
}

impl Style {
    fn path(self, path: &str) -> Cow<'_, str> {
        printable(if self.long_names { path } else { file_name(path) })
    }

    fn owner(self, owner: &str, by: By) -> Cow<'_, str> {
        if by.names_files() { self.path(owner) } else { printable(owner) }
    }
}

/// A percentage in OProfile's seven columns.
pub(crate) fn percentage(part: u64, whole: u64) -> String {
    match percent(part, whole) {
        0.0 => format!("{:>7}", 0),
        share @ 99.99995.. => format!("{share:.3}"),
        share @ ..=0.001 => {
            let plain = format!("{share:.1e}");
            let (mantissa, exponent) = plain.split_once("e-").unwrap_or_default();
            format!("{mantissa}e-{exponent:0>2}")
        }
        share => format!("{share:7.4}"),
    }
}

#[cfg(test)]
mod tests {
    use super::percentage;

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
