//! Weights summed by key and column, with no allocation for each key.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::model::Weight;

pub(crate) struct Sums<Key> {
    keys: IndexSet<Key, FxBuildHasher>,
    columns: usize,
    weights: Vec<Weight>,
}

impl<Key: Eq + Hash> Sums<Key> {
    pub(crate) fn new(columns: usize) -> Self {
        Self { keys: IndexSet::default(), columns, weights: Vec::new() }
    }

    /// Gives the position of `key`.
    #[inline]
    pub(crate) fn add(&mut self, key: Key, column: usize, weight: Weight) -> usize {
        let (position, is_new) = self.keys.insert_full(key);
        if is_new {
            self.weights.resize(self.weights.len() + self.columns, Weight::default());
        }
        self.weights[position * self.columns + column] += weight;
        position
    }

    /// In the order in which the keys first came.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&Key, &[Weight])> {
        self.keys.iter().zip(self.weights.chunks(self.columns.max(1)))
    }
}
