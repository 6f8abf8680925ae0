//! Folded stacks, as flame graph tools read them: `root;caller;leaf COUNT`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::escape::printable;
use crate::model::Values;
use crate::view::{Stacks, Weights};

/// A comparison has two counts a line, the old one first. Stacks that round to nothing are left out.
pub(crate) fn write(out: &mut dyn Write, stacks: &Stacks, values: Values) -> io::Result<()> {
    // Functions of one name in two images make one line.
    let mut lines: BTreeMap<String, Weights> = BTreeMap::new();
    for (frames, weights) in stacks.iter() {
        let names: Vec<_> = frames.map(|frame| printable(&frame.name).replace(';', ":")).collect();
        *lines.entry(names.join(";")).or_default() += weights;
    }
    lines.iter().try_for_each(|(stack, weights)| {
        match [weights.old, weights.new].map(|side| values.of(side)) {
            [0, 0] => Ok(()),
            [old, new] if stacks.is_comparison() => writeln!(out, "{stack} {old} {new}"),
            [_, new] => writeln!(out, "{stack} {new}"),
        }
    })
}
