//! Folded stacks, as flame graph tools read them: `root;caller;leaf COUNT`.

use std::cmp::Ordering;
use std::io::{self, Write};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::escape::printable;
use crate::model::Values;
use crate::parallel;
use crate::view::{NamedFrame, Stacks, Weights};

/// A comparison has two counts a line, the old one first. Stacks that round to nothing are left out.
pub(crate) fn write(out: &mut dyn Write, stacks: &Stacks, values: Values) -> io::Result<()> {
    let words = Words::of(stacks.frames().iter());
    let mut sorted = Vec::from_iter((0..stacks.len()).map(|stack| (stacks.path(stack), stack)));
    parallel::sort_by(&mut sorted, |(a, _), (b, _)| words.compare(a, b));
    // Functions of one name in two images make one line.
    for same in sorted.chunk_by(|(a, _), (b, _)| words.compare(a, b).is_eq()) {
        let mut weights = Weights::default();
        same.iter().for_each(|&(_, stack)| weights += stacks.weights(stack));
        let old = match stacks.scale {
            Some(scale) => scale.old_as_new(weights, stacks.total),
            None => values.of(weights.old),
        };
        let new = values.of(weights.new);
        if [old, new] == [0, 0] {
            continue;
        }
        let (path, _) = same[0];
        words.of_path(path).try_for_each(|word| out.write_all(words.texts[word].as_bytes()))?;
        if stacks.is_comparison() {
            writeln!(out, " {old} {new}")?
        } else {
            writeln!(out, " {new}")?
        }
    }
    Ok(())
}

/// The pieces of lines: each name with the `;` that follows a caller, and without it. No name holds
/// one, so lines sort as their words do, and need not be spelt out for that.
struct Words {
    /// In order.
    texts: Vec<String>,
    /// For each frame, its word as a caller and as a leaf.
    of_frames: Vec<[u32; 2]>,
}

impl Words {
    fn of<'a>(frames: impl Iterator<Item = &'a NamedFrame>) -> Self {
        let mut names: IndexSet<&str, FxBuildHasher> = IndexSet::default();
        let frames = Vec::from_iter(frames.map(|frame| names.insert_full(&frame.name).0));
        let mut texts: IndexSet<String, FxBuildHasher> = IndexSet::default();
        let of_names = Vec::from_iter(names.iter().map(|name| {
            let name = printable(name).replace(';', ":");
            [format!("{name};"), name].map(|text| texts.insert_full(text).0)
        }));
        let mut texts = Vec::from_iter(texts.into_iter().zip(0..));
        texts.sort_unstable();
        let mut ranks = vec![0; texts.len()];
        (0..).zip(&texts).for_each(|(rank, &(_, word)): (u32, &(_, usize))| ranks[word] = rank);
        let of_frames = frames.into_iter().map(|name| of_names[name].map(|word| ranks[word]));
        Self {
            of_frames: of_frames.collect(),
            texts: texts.into_iter().map(|(it, _)| it).collect(),
        }
    }

    fn of_path(&self, path: &[u32]) -> impl Iterator<Item = usize> {
        let is_leaf = move |level| usize::from(level + 1 == path.len());
        let word = move |(level, &frame): (_, &u32)| self.of_frames[frame as usize][is_leaf(level)];
        path.iter().enumerate().map(word).map(|word| word as usize)
    }

    fn compare(&self, a: &[u32], b: &[u32]) -> Ordering {
        let callers = a.iter().zip(b).take(a.len().min(b.len()).saturating_sub(1));
        let shared = callers.take_while(|(a, b)| a == b).count();
        self.of_path(&a[shared..]).cmp(self.of_path(&b[shared..]))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::view::FrameKind;

    proptest! {
        #![proptest_config(harness::seeded(2000))]

        #[test]
        fn paths_compare_as_their_lines_do(
            names in prop::array::uniform4(prop::collection::vec(0..5usize, 0..3)),
            paths in prop::array::uniform2(prop::collection::vec(0..4u32, 1..4)),
        ) {
            let names = names.map(|name| String::from_iter(name.iter().map(|&it| [":", ";", "<", "a", "\n"][it])));
            let frames = names.clone().map(|name| {
                NamedFrame { name: name.into(), image: "".into(), kind: FrameKind::User }
            });
            let [a, b] = paths.each_ref().map(|path| {
                let name = |&frame: &u32| printable(&names[frame as usize]).replace(';', ":");
                Vec::from_iter(path.iter().map(name)).join(";")
            });
            let words = Words::of(frames.iter());
            prop_assert_eq!(words.compare(&paths[0], &paths[1]), a.cmp(&b));
            prop_assert_eq!(String::from_iter(words.of_path(&paths[0]).map(|it| &*words.texts[it])), a);
        }
    }
}
