//! An indented tree, with each node's total and own samples, or with its change.

use std::io::{self, Write};

use super::changes::{DifferenceCells, describe};
use super::{Style, amount_and_share, percentage};
use crate::escape::printable;
use crate::format::figures::Figures;
use crate::model::{By, EventId, Profile};
use crate::view::{Change, FrameKind, Stacks, TreeNode};

const COUNT_WIDTH: usize = 9;
const CHANGE_WIDTH: usize = 11;

/// `nodes` are those of the `stacks` of a profile's `event`.
pub(crate) fn write_tree(
    out: &mut dyn Write,
    (profile, event): (&Profile, EventId),
    stacks: &Stacks,
    nodes: &[TreeNode],
    style: Style,
) -> io::Result<()> {
    let (figures, total) = (Figures::of(profile), stacks.total);
    let marks_noise = style.mark_noise;
    let differences = stacks.scale.map(|scale| DifferenceCells { figures, scale, marks_noise });
    let aligned = |group: DifferenceCells, cells: [String; 4]| {
        let cells = cells.into_iter().zip(group.widths());
        String::from_iter(cells.map(|(cell, width)| format!("{cell:>width$}")))
    };
    if style.headings {
        // Only time has a second cell.
        let [all, own] = ["total", "self"]
            .map(|name| figures.aligned(&[name, figures.load_name()], COUNT_WIDTH));
        let headings = match differences {
            Some(group) => aligned(group, group.headings(profile[event].unit())),
            None if stacks.is_comparison() => {
                format!("{all}       % {own}       %   old % {:>CHANGE_WIDTH$}", "diff %")
            }
            None => format!("{all}       % {own}       %"),
        };
        writeln!(out, "{headings}  symbol name")?;
    }
    for node in nodes {
        let [all, own] = [node.total.new, node.own]
            .map(|weight| amount_and_share(figures, COUNT_WIDTH, weight, total.new));
        let cells = match differences {
            Some(group) => aligned(group, group.cells(group.scale.difference(node.total, total))),
            None if stacks.is_comparison() => {
                let (change, is_noise) = Change::of_share(node.total, total, 0.0);
                let old = percentage(node.total.old.value, total.old.value);
                let change = describe(change, is_noise && marks_noise);
                format!("{all} {own} {old} {change:>CHANGE_WIDTH$}")
            }
            None => format!("{all} {own}"),
        };
        let image = match &*node.frame.image {
            image if image.is_empty() || node.frame.name.starts_with('[') => String::new(),
            image => format!("  ({})", printable(image)),
        };
        let name = match (node.frame.kind, profile.by) {
            (FrameKind::Label, By::Process) => style.owner(&node.frame.name, profile),
            _ => printable(&node.frame.name),
        };
        let indent = "  ".repeat(node.depth);
        writeln!(out, "{cells}  {indent}{name}{image}")?;
    }
    Ok(())
}
