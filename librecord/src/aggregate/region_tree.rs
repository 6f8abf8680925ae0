//! Regions in the order of their addresses, as a B-tree whose clones share their nodes. A change
//! copies one path, so it costs little even while a child or a waiting sample has a clone.

use std::ops::Range;
use std::sync::Arc;
use std::{iter, slice};

use libperf::sampling::Address;

/// Most processes have no more regions than this, and so a single node.
const MOST_IN_NODE: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Region<Code> {
    pub(super) range: Range<Address>,
    /// The offset in `code` of the range's first byte.
    pub(super) offset: u64,
    pub(super) code: Code,
}

impl<Code: Clone> Region<Code> {
    pub(super) fn offset_of(&self, address: Address) -> u64 {
        self.offset.wrapping_add(address.0 - self.range.start.0)
    }

    pub(super) fn part(&self, range: Range<Address>) -> Option<Self> {
        (!range.is_empty()).then(|| Self {
            offset: self.offset_of(range.start),
            range,
            code: self.code.clone(),
        })
    }
}

/// Regions that do not overlap. Only a root is ever empty.
#[derive(Clone, Debug)]
pub(super) enum RegionTree<Code> {
    Leaf(Arc<[Region<Code>]>),
    /// Each child comes after the end of its last region.
    Branch(Arc<[(Address, Self)]>),
}

impl<Code> Default for RegionTree<Code> {
    fn default() -> Self {
        Self::Leaf(Arc::default())
    }
}

/// How many of `items` end at or before `address`. Counting loads them all at once, where a search
/// would wait for each in turn.
#[inline]
fn count_below<T>(items: &[T], end_of: impl Fn(&T) -> Address, address: Address) -> usize {
    items.iter().filter(|item| end_of(item) <= address).count()
}

/// A copy of `items` with `new` in place of those at `positions`.
fn spliced<T: Clone>(items: &[T], positions: Range<usize>, new: Vec<T>) -> Vec<T> {
    let (before, after) = (&items[..positions.start], &items[positions.end..]);
    before.iter().cloned().chain(new).chain(after.iter().cloned()).collect()
}

/// As few nodes as hold `items`, equally full.
fn nodes_of<T, Node>(mut items: Vec<T>, node: fn(Arc<[T]>) -> Node) -> Vec<Node> {
    let upper_half = (items.len() > MOST_IN_NODE).then(|| items.split_off(items.len() / 2));
    let halves = iter::once(items).chain(upper_half).filter(|half| !half.is_empty());
    halves.map(|half| node(half.into())).collect()
}

impl<Code: Clone> RegionTree<Code> {
    /// The lowest region that ends after `address`.
    #[inline]
    pub(super) fn first_ending_after(&self, address: Address) -> Option<&Region<Code>> {
        let mut node = self;
        loop {
            match node {
                Self::Leaf(regions) => {
                    return regions.get(count_below(regions, |it| it.range.end, address));
                }
                Self::Branch(children) => {
                    let (_, child) =
                        children.get(count_below(children, |(end, _)| *end, address))?;
                    node = child;
                }
            }
        }
    }

    /// Adds a region where there is none.
    pub(super) fn insert(&mut self, region: Region<Code>) {
        self.edit(region.range.start, 0, vec![region]);
    }

    /// Removes the lowest region that ends after `address`, which must exist.
    pub(super) fn remove_first_ending_after(&mut self, address: Address) {
        self.edit(address, 1, Vec::new());
    }

    fn edit(&mut self, address: Address, removed: usize, new: Vec<Region<Code>>) {
        let mut roots = self.edited(address, removed, new);
        *self = match roots.len() {
            ..=1 => roots.pop().unwrap_or_default(),
            _ => Self::Branch(roots.into_iter().map(Self::with_end).collect()),
        };
    }

    /// The nodes that take this one's place: none if it has emptied, and two if it has overflowed.
    fn edited(&self, address: Address, removed: usize, new: Vec<Region<Code>>) -> Vec<Self> {
        match self {
            Self::Leaf(regions) => {
                let at = count_below(regions, |it| it.range.end, address);
                nodes_of(spliced(regions, at..at + removed, new), Self::Leaf)
            }
            Self::Branch(children) => {
                let at = count_below(children, |(end, _)| *end, address).min(children.len() - 1);
                let (_, child) = &children[at];
                let successors =
                    child.edited(address, removed, new).into_iter().map(Self::with_end);
                nodes_of(spliced(children, at..at + 1, successors.collect()), Self::Branch)
            }
        }
    }

    fn with_end(self) -> (Address, Self) {
        let end = match &self {
            Self::Leaf(regions) => regions.last().map(|region| region.range.end),
            Self::Branch(children) => children.last().map(|(end, _)| *end),
        };
        (end.unwrap_or_default(), self)
    }

    /// Gives each region the code that `replacement` has for its own, if any.
    pub(super) fn replace_code(&mut self, replacement: &mut impl FnMut(&Code) -> Option<Code>) {
        match self {
            Self::Leaf(regions) => {
                for index in 0..regions.len() {
                    if let Some(code) = replacement(&regions[index].code) {
                        Arc::make_mut(regions)[index].code = code;
                    }
                }
            }
            Self::Branch(children) => {
                for (_, child) in Arc::make_mut(children) {
                    child.replace_code(replacement);
                }
            }
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Region<Code>> {
        let (mut unvisited, mut leaf) = (vec![self], slice::Iter::default());
        iter::from_fn(move || {
            loop {
                if let Some(region) = leaf.next() {
                    return Some(region);
                }
                match unvisited.pop()? {
                    Self::Leaf(regions) => leaf = regions.iter(),
                    Self::Branch(children) => {
                        unvisited.extend(children.iter().rev().map(|(_, child)| child));
                    }
                }
            }
        })
    }
}
