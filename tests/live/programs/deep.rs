//! Sorts and allocates below 20 recursive frames.

use std::hint::black_box;

#[inline(never)]
fn descend(depth: u32) -> usize {
    if depth > 0 {
        return black_box(descend(black_box(depth - 1))) + 1;
    }
    let sorted = |_| {
        let mut words: Vec<_> = (0..5000u32).map(|i| i.wrapping_mul(2_654_435_761).to_string()).collect();
        words.sort();
        black_box(words).len()
    };
    (0..1000).map(sorted).sum()
}

fn main() {
    black_box(descend(20));
}
