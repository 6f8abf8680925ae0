//! The table of stacks, which is a tree of frames.

use std::num::NonZeroU32;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::category::Category;
use super::tables::Tables;
use crate::format::json_list::JsonList;
use crate::lists::Lists;
use crate::model::{LocationId, Profile, Sample, TreeSet};
use crate::select::WaitKind;
use crate::view::{CallNodes, marks};

/// An index into the table.
pub(super) type StackIndex = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stack {
    /// Its index plus one.
    prefix: Option<NonZeroU32>,
    frame: u32,
}

#[derive(Serialize)]
struct Columns<Frames, Prefixes> {
    frame: Frames,
    length: usize,
    prefix: Prefixes,
}

/// Numbers stacks as they are first used.
pub(super) struct Stacks<'p> {
    profile: &'p Profile,
    tree: TreeSet<Stack>,
    calls: CallNodes<'p>,
    /// What gives calls other stacks: the category of a wait, its kind, and whether it was cut.
    stems: IndexSet<(Option<Category>, Option<WaitKind>, bool), FxBuildHasher>,
    /// Which of the `lists` has the frames at a location, innermost first.
    frames_at: FxHashMap<(LocationId, Option<Category>), u32>,
    lists: Lists,
}

impl<'p> Stacks<'p> {
    pub(super) fn new(profile: &'p Profile) -> Self {
        let (tree, stems, frames_at, lists) = Default::default();
        Self { profile, tree, calls: CallNodes::new(&profile.calls), stems, frames_at, lists }
    }

    pub(super) fn of(&mut self, sample: &Sample, tables: &mut Tables) -> StackIndex {
        let Self { profile, tree, calls, stems, frames_at, lists } = self;
        let of_wait = Category::of_wait(profile, sample);
        let is_cut = sample.stack > libstore::Stack::Complete;
        let stem = stems.insert_full((of_wait, profile[sample.labels].wait, is_cut)).0 as u32;
        let mut list_at = |location| {
            *frames_at.entry((location, of_wait)).or_insert_with(|| {
                lists.push(&tables.frames_at(location, of_wait));
                lists.len() as u32 - 1
            })
        };
        // Frames are numbered from the leaf outwards, and stacks from the root.
        let leaf = list_at(sample.location);
        let (known, missing) = calls.find(stem, sample.caller);
        missing.for_each(|location| _ = list_at(location));
        let mut prefix = known.or_else(|| {
            let category = of_wait.unwrap_or(Category::Other);
            let marks = marks(profile, sample).map(|mark| tables.label(&mark, category));
            extend(tree, None, &Vec::from_iter(marks))
        });
        calls.complete(stem, |location| {
            prefix = extend(tree, prefix, &lists[frames_at[&(location, of_wait)] as usize]);
            prefix.unwrap_or_default()
        });
        extend(tree, prefix, &lists[leaf as usize]).unwrap_or_default()
    }

    /// The stack of the time between samples.
    pub(super) fn blank(&mut self, tables: &mut Tables) -> StackIndex {
        let frame = tables.label("[no samples]", Category::Blank);
        extend(&mut self.tree, None, &[frame]).unwrap_or_default()
    }

    pub(super) fn finish(self) -> StackTable {
        StackTable(self.tree.into_nodes())
    }
}

/// The stack of `prefix` and then `frames`, which come innermost first.
fn extend(
    tree: &mut TreeSet<Stack>,
    prefix: Option<StackIndex>,
    frames: &[u32],
) -> Option<StackIndex> {
    frames.iter().rfold(prefix, |prefix, &frame| {
        let stack = Stack { prefix: prefix.map(|it| NonZeroU32::MIN.saturating_add(it)), frame };
        Some(tree.insert(prefix.map(|prefix| prefix as usize), stack) as StackIndex)
    })
}

pub(super) struct StackTable(Vec<Stack>);

impl Serialize for StackTable {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let frame = JsonList::of(self.0.iter().map(|stack| stack.frame));
        let prefix = JsonList::of(self.0.iter().map(|stack| stack.prefix.map(|it| it.get() - 1)));
        Columns { frame, length: self.0.len(), prefix }.serialize(serializer)
    }
}
