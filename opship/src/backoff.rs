//! How long to wait after a failure.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(1);
/// A fleet that waits this long asks no more of a server than one that is well.
const LONGEST: Duration = Duration::from_secs(120);

/// The pause after so many `failures` in a row. It doubles, and half of it is left to chance so
/// that hosts which failed together do not come back together.
pub(crate) fn after(failures: u32) -> Duration {
    let pause = FIRST.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST);
    pause.mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_are_spread() {
        fastrand::seed(1);
        for (failures, most) in [(1, 1.0), (2, 2.0), (5, 16.0), (8, 120.0), (u32::MAX, 120.0)] {
            let parts = Vec::from_iter((0..200).map(|_| after(failures).as_secs_f64() / most));
            assert!(parts.iter().all(|part| (0.5..=1.0).contains(part)), "{failures}");
            assert!(parts.iter().any(|&part| part < 0.6) && parts.iter().any(|&part| part > 0.9));
        }
    }
}
