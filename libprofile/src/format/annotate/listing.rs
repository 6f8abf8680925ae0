//! Lines of source or assembly with their samples in the margin.

use std::io::{self, Write};

use crate::escape::printable;
use crate::format::figures::Figures;
use crate::format::text::amount_and_share;
use crate::model::Weight;

const COUNT_WIDTH: usize = 6;
/// In percent of the listing's own samples.
const HOT_REGION: f64 = 1.0;
/// The least percentage of all samples for bold red, and for yellow.
const COLOURS: [(f64, &str); 2] = [(5.0, "\x1b[1;31m"), (0.5, "\x1b[33m")];
const PLAIN: &str = "\x1b[0m";

/// One line. Its weights are empty where it has no samples.
#[derive(Debug, Default)]
pub(super) struct Annotated {
    pub(super) text: String,
    pub(super) weights: Vec<Weight>,
}

/// Writes listings of one profile.
#[derive(Clone, Copy)]
pub(super) struct Lister<'a> {
    pub(super) totals: &'a [Weight],
    pub(super) figures: Figures,
    pub(super) coloured: bool,
    /// Keeps only the hot lines, and this many around each.
    pub(super) context: Option<usize>,
}

impl Lister<'_> {
    pub(super) fn counts(self, weights: &[Weight]) -> String {
        let cell = |(&weight, &total)| amount_and_share(self.figures, COUNT_WIDTH, weight, total);
        weights.iter().zip(self.totals).map(cell).collect::<Vec<_>>().join(" ")
    }

    /// The remark that follows a function's first line.
    pub(super) fn function_total(self, name: &str, weights: &[Weight]) -> String {
        format!(" /* {} total: {} */", commented(name), self.counts(weights))
    }

    pub(super) fn write(self, out: &mut dyn Write, lines: &[Annotated]) -> io::Result<()> {
        let blank = " ".repeat(self.counts(&vec![Weight::default(); self.totals.len()]).len() + 1);
        let shown = self.shown(lines);
        for (index, line) in lines.iter().enumerate().filter(|&(index, _)| shown[index]) {
            if index > 0 && !shown[index - 1] {
                writeln!(out, "{blank}: ...")?;
            }
            let text = line.text.split('\t').map(printable).collect::<Vec<_>>().join("\t");
            let share = largest_share(&line.weights, self.totals);
            match COLOURS.iter().find(|&&(least, _)| self.coloured && share >= least) {
                _ if line.weights.is_empty() => writeln!(out, "{blank}:{text}"),
                Some((_, colour)) => {
                    writeln!(out, "{colour}{} :{text}{PLAIN}", self.counts(&line.weights))
                }
                None => writeln!(out, "{} :{text}", self.counts(&line.weights)),
            }?;
        }
        Ok(())
    }

    fn shown(self, lines: &[Annotated]) -> Vec<bool> {
        let Some(context) = self.context else { return vec![true; lines.len()] };
        let mut own = Vec::new();
        lines.iter().for_each(|line| add_weights(&mut own, &line.weights));
        let mut shown = vec![false; lines.len()];
        for (index, line) in lines.iter().enumerate() {
            if largest_share(&line.weights, &own) >= HOT_REGION {
                let last = index.saturating_add(context).min(lines.len() - 1);
                shown[index.saturating_sub(context)..=last].fill(true);
            }
        }
        shown
    }
}

fn largest_share(weights: &[Weight], totals: &[Weight]) -> f64 {
    weights.iter().zip(totals).map(|(weight, total)| weight.percent_of(*total)).fold(0.0, f64::max)
}

/// Adds to sums that may still be empty.
pub(super) fn add_weights(sums: &mut Vec<Weight>, weights: &[Weight]) {
    sums.resize(sums.len().max(weights.len()), Weight::default());
    sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += *weight);
}

pub(super) fn write_comment(out: &mut dyn Write, lines: &[String]) -> io::Result<()> {
    writeln!(out, "/* ")?;
    lines.iter().try_for_each(|line| writeln!(out, " * {}", commented(line)))?;
    writeln!(out, " */")
}

/// Text that cannot end the comment that it is in.
pub(super) fn commented(text: &str) -> String {
    printable(text).replace("*/", "* /")
}
