//! The rows of trees and flame graphs.

use rustc_hash::FxHashMap;

use super::answer::id_of;
use super::{Figure, FunctionName, Row, RowKind, Sheet};
use crate::format::figures::Figures;
use crate::model::{FunctionId, Profile, percent};
use crate::view::{Direction, FrameKind, NamedFrame, Recursion, Stacks};

/// The percentage below which nodes are left out. That bounds their number, and is a column of a
/// wide terminal in a frame of 2%.
pub(super) const LEAST_TOP_DOWN: f64 = 0.01;
/// Bottom-up, a stack has a node for each pair of its frames.
pub(super) const LEAST_BOTTOM_UP: f64 = 0.1;

pub(super) fn tree(profile: &Profile, direction: Direction, threshold: f64) -> Sheet {
    sheet(profile, &stacks(profile, Recursion::Folded), direction, threshold)
}

pub(super) fn flame(profile: &Profile) -> Sheet {
    sheet(profile, &stacks(profile, Recursion::Kept), Direction::TopDown, LEAST_TOP_DOWN)
}

fn stacks(profile: &Profile, recursion: Recursion) -> Stacks<'_> {
    Stacks::new((profile, &Vec::from_iter(profile.sampled_events().take(1))), None, recursion)
}

fn sheet(profile: &Profile, stacks: &Stacks, direction: Direction, threshold: f64) -> Sheet {
    let whole = stacks.total.new;
    let figure = |weight| Figure::new(Figures::of(profile), weight, whole);
    let functions = functions_by_frame(profile);
    let least = stacks.least_value(threshold);
    let (mut rows, mut ancestors) = (Vec::new(), Vec::new());
    for node in stacks.tree(direction, least) {
        let NamedFrame { name, image, kind } = node.frame;
        ancestors.truncate(node.depth);
        let id = id_of((ancestors.last(), name, image));
        ancestors.push(id);
        let function = functions.get(&(name.to_string(), &**image));
        let function = function.filter(|_| *kind != FrameKind::Label).cloned();
        let names_its_place = *kind == FrameKind::Runtime || name.starts_with('[');
        rows.push(Row {
            id,
            kind: RowKind::of_frame(*kind),
            figures: vec![figure(node.total.new), figure(node.own)],
            name: name.to_string(),
            place: if names_its_place { String::new() } else { image.to_string() },
            detail: function.as_ref().map(|function| function.path.clone()).unwrap_or_default(),
            depth: node.depth,
            start: percent(node.start, whole.value),
            function,
            ..Row::default()
        });
    }
    Sheet { headings: vec!["total", "self"], rows, ..Sheet::default() }
}

/// The functions, by the name and the image of their frames.
fn functions_by_frame(profile: &Profile) -> FxHashMap<(String, &str), FunctionName> {
    let entry = |id| {
        let function = FunctionName::of(profile, id);
        ((function.in_stacks.clone(), profile[profile[id].image].name()), function)
    };
    (0..profile.functions.len()).map(FunctionId::at).map(entry).collect()
}
