//! Chances that are the same each time that an epoch is thinned.

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) struct Random {
    seed: u64,
    drawn: u64,
}

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed, drawn: 0 }
    }

    /// True in `part` of `whole` cases.
    pub(super) fn chance(&mut self, part: u128, whole: u128) -> bool {
        self.drawn += 1;
        let bits = xxh3_64_with_seed(&self.drawn.to_le_bytes(), self.seed) >> 11;
        (bits as f64 / (1_u64 << 53) as f64) < part as f64 / whole as f64
    }
}
