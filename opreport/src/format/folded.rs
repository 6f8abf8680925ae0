//! Folded stacks, as flame graph tools read them: `root;caller;leaf COUNT`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::escape::printable;
use crate::view::Stacks;

/// A comparison has two counts a line, the old one first.
pub(crate) fn write(out: &mut dyn Write, stacks: &Stacks) -> io::Result<()> {
    // Functions of one name in two images make one line.
    let mut lines: BTreeMap<String, [u64; 2]> = BTreeMap::new();
    for (frames, counts) in stacks.iter() {
        let names: Vec<_> = frames.map(|frame| printable(&frame.name).replace(';', ":")).collect();
        let [old, new] = lines.entry(names.join(";")).or_default();
        (*old, *new) = (old.saturating_add(counts.old), new.saturating_add(counts.new));
    }
    lines.iter().try_for_each(|(stack, [old, new])| match stacks.total.old {
        0 => writeln!(out, "{stack} {new}"),
        _ => writeln!(out, "{stack} {old} {new}"),
    })
}
