//! Dividing a thread's counts among the regions on its stack.

use std::ops::Range;

/// On x86 a function starts with its return address pushed, and returns with it popped.
const RETURN_ADDRESS: u64 = 8;

/// What one region came to. Each list holds nanoseconds, and then each event's count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegionTotals {
    /// How often it was entered.
    pub calls: u64,
    /// The entries whose return was not seen.
    pub unmatched: u64,
    /// Between entry and exit; a recursive call is counted once.
    pub inclusive: Vec<u64>,
    /// The same, less the other regions that it called.
    pub exclusive: Vec<u64>,
}

/// The sums over all threads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// In the order in which they were named.
    pub regions: Vec<RegionTotals>,
    /// Outside every region.
    pub rest: Vec<u64>,
    /// Entries and returns that a full buffer dropped.
    pub lost: u64,
    /// Whether the counters were off the PMU at some time, when the probes see nothing either.
    pub interrupted: bool,
}

impl Totals {
    pub(super) fn new(regions: usize, events: usize) -> Self {
        let zeros = vec![0; events + 1];
        let region = RegionTotals {
            inclusive: zeros.clone(),
            exclusive: zeros.clone(),
            ..RegionTotals::default()
        };
        Self { regions: vec![region; regions], rest: zeros, ..Self::default() }
    }
}

struct OpenCall {
    region: usize,
    stack_pointer: u64,
    /// Whether no frame below it is of the same region.
    outermost: bool,
}

/// One thread's open regions. The stack pointer pairs returns with entries, because some entries
/// have no return: the kernel keeps 64 pending at most, and `longjmp` skips them.
pub(super) struct Ledger {
    frames: Vec<OpenCall>,
    /// The regions that have a frame.
    open: Vec<usize>,
    last: Vec<u64>,
}

impl Ledger {
    pub(super) fn starting_at(values: Vec<u64>) -> Self {
        Self { frames: Vec::new(), open: Vec::new(), last: values }
    }

    /// Credits what was counted since the last call to the regions that were open meanwhile.
    pub(super) fn advance(&mut self, values: &[u64], totals: &mut Totals) {
        for (column, (now, last)) in values.iter().zip(&mut self.last).enumerate() {
            let change = now.saturating_sub(std::mem::replace(last, *now));
            self.open.iter().for_each(|&region| totals.regions[region].inclusive[column] += change);
            match self.frames.last() {
                Some(top) => totals.regions[top.region].exclusive[column] += change,
                None => totals.rest[column] += change,
            }
        }
    }

    /// Credits nobody with the time in this span.
    pub(super) fn skip_time(&mut self, span: Range<u64>) {
        self.last[0] += span.end.saturating_sub(span.start.max(self.last[0]));
    }

    pub(super) fn enter(&mut self, region: usize, stack_pointer: u64, totals: &mut Totals) {
        // A frame of another region at the same depth has made a tail call, and will return.
        self.abandon(totals, |frame| {
            frame.stack_pointer < stack_pointer
                || frame.stack_pointer == stack_pointer && frame.region == region
        });
        let outermost = !self.open.contains(&region);
        self.open.extend(outermost.then_some(region));
        self.frames.push(OpenCall { region, stack_pointer, outermost });
    }

    pub(super) fn leave(&mut self, region: usize, stack_pointer: u64, totals: &mut Totals) {
        self.abandon(totals, |frame| {
            frame.stack_pointer.saturating_add(RETURN_ADDRESS) < stack_pointer
        });
        // A forked child returns from regions that its parent entered.
        if self.frames.last().is_some_and(|top| top.stack_pointer <= stack_pointer) {
            let returning = self.frames.iter().rposition(|frame| frame.region == region);
            let same_depth = |at: &usize| self.frames[*at].stack_pointer <= stack_pointer;
            if let Some(at) = returning.filter(same_depth) {
                self.close(at);
            }
        }
    }

    /// Gives up on every open region, at the thread's end or after a gap in its records.
    pub(super) fn abandon_all(&mut self, totals: &mut Totals) {
        self.abandon(totals, |_| true);
    }

    fn abandon(&mut self, totals: &mut Totals, is_gone: impl Fn(&OpenCall) -> bool) {
        while let Some(frame) = self.frames.last().filter(|frame| is_gone(frame)) {
            totals.regions[frame.region].unmatched += 1;
            self.close(self.frames.len() - 1);
        }
    }

    fn close(&mut self, at: usize) {
        let frame = self.frames.remove(at);
        self.open.retain(|&region| !frame.outermost || region != frame.region);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replays (time, is an entry, region, stack pointer), ending at time 100.
    fn replay(history: &[(u64, bool, usize, u64)]) -> Totals {
        let (mut totals, mut ledger) = (Totals::new(2, 0), Ledger::starting_at(vec![0]));
        for &(time, is_entry, region, stack_pointer) in history {
            ledger.advance(&[time], &mut totals);
            let step = if is_entry { Ledger::enter } else { Ledger::leave };
            step(&mut ledger, region, stack_pointer, &mut totals);
        }
        ledger.advance(&[100], &mut totals);
        ledger.abandon_all(&mut totals);
        totals
    }

    fn summary(totals: &Totals) -> Vec<[u64; 3]> {
        totals.regions.iter().map(|r| [r.inclusive[0], r.exclusive[0], r.unmatched]).collect()
    }

    #[test]
    fn mutual_recursion_is_counted_once() {
        let entries = [(10, true, 0, 900), (20, true, 1, 800), (25, true, 0, 700)];
        let returns = [(30, false, 0, 708), (50, false, 1, 808), (60, false, 0, 908)];
        let totals = replay(&[entries, returns].concat());
        assert_eq!((summary(&totals), totals.rest[0]), (vec![[50, 25, 0], [30, 25, 0]], 50));
    }

    #[test]
    fn an_entry_without_a_return_ends_with_its_caller() {
        let totals = replay(&[(10, true, 0, 900), (20, true, 1, 884), (30, false, 0, 900)]);
        assert_eq!((summary(&totals), totals.rest[0]), (vec![[20, 10, 0], [10, 10, 1]], 80));
    }

    #[test]
    fn a_tail_call_returns_for_both() {
        let history =
            [(10, true, 0, 900), (20, true, 1, 900), (30, false, 1, 908), (30, false, 0, 908)];
        assert_eq!(summary(&replay(&history)), [[20, 10, 0], [10, 10, 0]]);
    }

    #[test]
    fn time_spent_held_is_left_out() {
        let (mut totals, mut ledger) = (Totals::new(0, 0), Ledger::starting_at(vec![10]));
        ledger.skip_time(5..20);
        ledger.skip_time(50..80);
        ledger.advance(&[100], &mut totals);
        assert_eq!(totals.rest, [50]);
    }

    #[test]
    fn a_return_without_an_entry_is_ignored() {
        assert_eq!(replay(&[(10, false, 0, 908)]).rest, [100]);
    }
}
