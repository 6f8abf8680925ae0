//! When to give up stacks, so that the rings keep room for samples.

const SHORTEST: u64 = 100_000_000;
const LONGEST: u64 = 10_000_000_000;
/// Stacks that were kept up with for this long count as a recovery.
const CALM: u64 = 1_000_000_000;

/// One hiccup costs few stacks, and lasting overload few attempts to have them back.
#[derive(Default)]
pub(super) struct Overload {
    is_shedding: bool,
    until: u64,
    length: u64,
}

impl Overload {
    /// Takes whether a ring was nearly full. Gives whether to record stacks, when that changes.
    pub(super) fn update(&mut self, now: u64, is_pressed: bool) -> Option<bool> {
        match self.is_shedding {
            false if is_pressed => {
                let again = if now < self.until + CALM { 4 * self.length } else { 0 };
                self.length = again.clamp(SHORTEST, LONGEST);
                (self.is_shedding, self.until) = (true, now + self.length);
            }
            true if now >= self.until => (self.is_shedding, self.until) = (false, now),
            _ => return None,
        }
        Some(!self.is_shedding)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_stay_off_for_longer_while_the_overload_lasts() {
        let mut overload = Overload::default();
        let steps = [
            (0, false),
            (10, true),
            (50, true),
            (110, false),
            (120, true),
            (300, false),
            (520, false),
            (5000, true),
            (5100, false),
        ];
        let changes =
            steps.map(|(millis, is_pressed)| overload.update(millis * 1_000_000, is_pressed));
        let (off, on) = (Some(false), Some(true));
        assert_eq!(changes, [None, off, None, on, off, None, on, off, on]);
    }
}
