//! Emptying most cells of a table at random, while the sum of each row and column stays the same.
//!
//! Rows and columns are the nodes of a graph, and the cells with weight are its edges. Weight can
//! be passed around a cycle, to every other edge from the ones between, without changing any sum.
//! Each new cycle is pushed until an edge is empty, in a direction whose odds leave every cell's
//! expected weight as it was. What remains is a forest, with fewer cells than rows and columns.

use super::random::Random;

struct Cell {
    nodes: [usize; 2],
    weight: u128,
}

#[derive(Default)]
pub(super) struct Balance {
    cells: Vec<Cell>,
    /// For each node, the cell that leads towards the root of its tree.
    towards_root: Vec<Option<usize>>,
    /// Nodes, each with its cell towards the root.
    path: Vec<(usize, usize)>,
}

impl Balance {
    /// A new row or column.
    pub(super) fn add_line(&mut self) -> usize {
        self.towards_root.push(None);
        self.towards_root.len() - 1
    }

    /// Adds the cell where two lines cross. Its weight is above 0.
    pub(super) fn add_cell(
        &mut self,
        row: usize,
        column: usize,
        weight: u128,
        random: &mut Random,
    ) {
        let cell = self.cells.len();
        self.cells.push(Cell { nodes: [row, column], weight });
        self.make_root(row);
        if self.walk_to_root(column) == row {
            self.push_around(cell, random);
        }
        if self.cells[cell].weight > 0 {
            self.towards_root[row] = Some(cell);
        }
    }

    /// What each cell weighs now, in the order that they were added.
    pub(super) fn weights(&self) -> impl Iterator<Item = u128> {
        self.cells.iter().map(|cell| cell.weight)
    }

    fn other_end(&self, cell: usize, node: usize) -> usize {
        let [row, column] = self.cells[cell].nodes;
        if node == row { column } else { row }
    }

    /// Gives the root, and leaves the way there in `path`.
    fn walk_to_root(&mut self, mut node: usize) -> usize {
        self.path.clear();
        while let Some(cell) = self.towards_root[node] {
            self.path.push((node, cell));
            node = self.other_end(cell, node);
        }
        node
    }

    fn make_root(&mut self, root: usize) {
        self.walk_to_root(root);
        for &(node, cell) in &self.path {
            let parent = self.other_end(cell, node);
            self.towards_root[parent] = Some(cell);
        }
        self.towards_root[root] = None;
    }

    /// Empties a cell of the cycle that `closing` makes with `path`.
    fn push_around(&mut self, closing: usize, random: &mut Random) {
        let cycle = || std::iter::once(closing).chain(self.path.iter().map(|&(_, cell)| cell));
        let lightest = |parity| {
            let weights = cycle().skip(parity).step_by(2).map(|cell| self.cells[cell].weight);
            weights.min().unwrap_or(0)
        };
        let (even, odd) = (lightest(0), lightest(1));
        let (giving_parity, amount) =
            if random.chance(odd, even + odd) { (0, even) } else { (1, odd) };
        for (position, cell) in cycle().enumerate() {
            let weight = &mut self.cells[cell].weight;
            *weight =
                if position % 2 == giving_parity { *weight - amount } else { *weight + amount };
        }
        for &(node, cell) in &self.path {
            if self.cells[cell].weight == 0 {
                self.towards_root[node] = None;
            }
        }
    }
}
