//! Property tests try the same cases on every run.

use proptest::test_runner::{Config, RngSeed};

/// A configuration with a fixed seed. `OPROFILE_FUZZ_FACTOR` multiplies the cases for a long run.
pub fn seeded(cases: u32) -> Config {
    let factor = std::env::var("OPROFILE_FUZZ_FACTOR").ok().and_then(|text| text.parse().ok());
    Config {
        cases: cases.saturating_mul(factor.unwrap_or(1)),
        rng_seed: RngSeed::Fixed(0x6f70_726f_6669_6c65),
        failure_persistence: None,
        ..Config::default()
    }
}
