//! An indented tree, with each node's total and own samples.

use std::io::{self, Write};

use super::{Style, amount_and_share};
use crate::escape::printable;
use crate::format::figures::Figures;
use crate::model::{By, Profile, Weight};
use crate::view::{FrameKind, TreeNode};

const COUNT_WIDTH: usize = 9;

pub(crate) fn write_tree(
    out: &mut dyn Write,
    nodes: &[TreeNode],
    total: Weight,
    profile: &Profile,
    style: Style,
) -> io::Result<()> {
    let figures = Figures::of(profile);
    if style.headings {
        // Only time has a second cell.
        let [total, own] = ["total", "self"]
            .map(|name| figures.aligned(&[name, figures.load_name()], COUNT_WIDTH));
        writeln!(out, "{total}       % {own}       %  symbol name")?;
    }
    for node in nodes {
        let cells = [node.total.new, node.own]
            .map(|weight| amount_and_share(figures, COUNT_WIDTH, weight, total));
        let image = match node.frame.image.as_str() {
            image if image.is_empty() || node.frame.name.starts_with('[') => String::new(),
            image => format!("  ({})", printable(image)),
        };
        let name = match (node.frame.kind, profile.by) {
            (FrameKind::Label, By::Process) => style.owner(&node.frame.name, profile),
            _ => printable(&node.frame.name),
        };
        let indent = "  ".repeat(node.depth);
        writeln!(out, "{}  {indent}{name}{image}", cells.join(" "))?;
    }
    Ok(())
}
