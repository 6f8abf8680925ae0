//! What matters most: that which has the greatest share of any one step.

use super::rows::{Key, Row, by_step};
use super::samples::{Samples, Side};
use crate::parallel;

impl Side {
    /// Each step's rows, and the value against which their importance is judged. That is the
    /// step's own total, so that a spike counts in full. It is more in a step that is quieter than
    /// the mean, where single samples would otherwise crowd out the rest of the day.
    pub(super) fn judged_steps(&self) -> impl Iterator<Item = (&[Row], f64)> {
        let mean = total(&self.rows) / self.steps as f64;
        by_step(&self.rows).map(move |rows| {
            let own = total(rows);
            (rows, own.max((own * mean).sqrt()).max(1.0))
        })
    }
}

fn total(rows: &[Row]) -> f64 {
    rows.iter().map(|row| row.value as f64).sum()
}

impl Samples<'_> {
    /// Does some `work` on the judged steps of all sides, on several cores, and `take`s it in order.
    pub(super) fn work_on_steps<Done: Send>(
        &self,
        work: impl Fn(&[Row], f64) -> Done + Sync,
        mut take: impl FnMut(Done),
    ) {
        let steps = Vec::from_iter(self.sides.iter().flat_map(Side::judged_steps));
        let rows = self.sides.iter().map(|side| side.rows.len()).sum();
        let work = |steps: &[(&[Row], f64)]| {
            Vec::from_iter(steps.iter().map(|&(rows, yardstick)| work(rows, yardstick)))
        };
        let batches = parallel::batches(&steps, |(rows, _)| rows.len());
        parallel::in_order(rows, batches, work, |done| done.into_iter().for_each(&mut take));
    }

    /// For each of `count` classes of rows, the greatest share that it has of any step.
    pub(super) fn importance(&self, count: usize, class: impl Fn(Key) -> Option<u32>) -> Vec<f64> {
        let mut peaks = Peaks::new(count);
        for (rows, yardstick) in self.sides.iter().flat_map(Side::judged_steps) {
            for row in rows {
                class(row.key).into_iter().for_each(|class| peaks.add(class, row.value));
            }
            peaks.end_group(yardstick);
        }
        peaks.greatest
    }
}

/// The greatest share that each of some things has had of any group of rows.
struct Peaks {
    greatest: Vec<f64>,
    sums: Vec<u64>,
    touched: Vec<u32>,
}

impl Peaks {
    fn new(count: usize) -> Self {
        Self { greatest: vec![0.0; count], sums: vec![0; count], touched: Vec::new() }
    }

    fn add(&mut self, thing: u32, value: u64) {
        let sum = &mut self.sums[thing as usize];
        if *sum == 0 {
            self.touched.push(thing);
        }
        *sum = sum.saturating_add(value);
    }

    fn end_group(&mut self, yardstick: f64) {
        for thing in self.touched.drain(..).map(|thing| thing as usize) {
            let share = std::mem::take(&mut self.sums[thing]) as f64 / yardstick;
            self.greatest[thing] = self.greatest[thing].max(share);
        }
    }
}

/// The most important things whose costs sum to at most `budget`, in that order.
pub(super) fn most_important(
    importance: &[f64],
    mut budget: usize,
    mut cost: impl FnMut(usize) -> usize,
) -> Vec<usize> {
    let mut ranked = Vec::from_iter((0..importance.len()).filter(|&it| importance[it] > 0.0));
    ranked.sort_by(|&a, &b| importance[b].total_cmp(&importance[a]));
    let fits = |&thing: &usize| budget.checked_sub(cost(thing)).map(|left| budget = left).is_some();
    ranked.into_iter().take_while(fits).collect()
}
