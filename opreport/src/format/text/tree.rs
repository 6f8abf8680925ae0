//! An indented tree, with each node's total and own samples.

use std::io::{self, Write};

use super::{Style, percentage};
use crate::escape::printable;
use crate::view::Node;

pub(crate) fn write_tree(
    out: &mut dyn Write,
    nodes: &[Node],
    total: u64,
    style: Style,
) -> io::Result<()> {
    if style.headings {
        writeln!(out, "    total       %      self       %  symbol name")?;
    }
    for node in nodes {
        let cells = [node.total.new, node.own]
            .map(|count| format!("{count:>9} {}", percentage(count, total)));
        let image = match node.frame.image.as_str() {
            image if image.is_empty() || node.frame.name.starts_with('[') => String::new(),
            image => format!("  ({})", printable(image)),
        };
        let (indent, name) = ("  ".repeat(node.depth), printable(&node.frame.name));
        writeln!(out, "{}  {indent}{name}{image}", cells.join(" "))?;
    }
    Ok(())
}
