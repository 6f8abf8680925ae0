//! Weighing samples by their periods, where those vary.

use libstore::Sampling;

use super::rounding::{self, Portion};
use super::{Event, EventId, Note, Profile, Tally};

impl Profile {
    /// Gives the samples their weights. Until then they all weigh the same.
    pub(super) fn weigh(&mut self) {
        for id in Vec::from_iter(self.sampled_events()) {
            let event = &self[id];
            if !self.periods_vary(id) {
                continue;
            }
            if event.has_periods() {
                let yardstick = match event.stored.sampling {
                    Sampling::Period(period) => Tally::new(1, period),
                    _ => event.total.raw,
                };
                self.weigh_by_period(id, yardstick);
            } else {
                self.notes_on_reading.push(Note::doubt(format!(
                    "the periods of {} are missing or too large to sum, so its shares count \
                     samples, and may be skewed",
                    event.name
                )));
            }
        }
    }

    /// Prepares the old side of a comparison. Where periods vary, within a side or between the
    /// events that make up the old one, its counts are scaled to the `new` side's period. Its
    /// unnamed functions are matched with those of the same build.
    pub fn weigh_like(&mut self, new: &Self) {
        self.name_unnamed_like(new);
        self.name_scripts_like(new);
        // In reverse, so that of several new events the first has the last word.
        for peer in Vec::from_iter(new.sampled_events()).into_iter().rev().map(|id| &new[id]) {
            let ids = self.counterparts(peer);
            let events = || ids.iter().map(|&id| &self[id]);
            let are_alike = events().all(|event| event.period() == self[ids[0]].period());
            let vary = !are_alike || events().chain([peer]).any(Event::is_weighted);
            if vary && events().chain([peer]).all(Event::has_periods) {
                let yardstick = peer.yardstick.unwrap_or(peer.total.raw);
                ids.into_iter().for_each(|id| self.weigh_by_period(id, yardstick));
            }
        }
    }

    fn periods_vary(&self, id: EventId) -> bool {
        let event = &self[id];
        let has_mean = |raw: Tally| raw.count.checked_mul(event.period()) == Some(raw.period);
        let mut own = self.samples.of(id);
        match event.stored.sampling {
            Sampling::Period(_) => {
                self.rate_divisor().is_some()
                    && !event.stored.is_about_waits()
                    && !has_mean(event.total.raw)
            }
            // The kernel turns a clock's rate into a fixed period.
            Sampling::Rate(_) if event.stored.clock => !own.all(|(_, weight)| has_mean(weight.raw)),
            _ => true,
        }
    }

    /// Scales the event's counts to the mean period of `yardstick`, which must not be 0.
    fn weigh_by_period(&mut self, event: EventId, yardstick: Tally) {
        let mut portions = Portion::all(self, event);
        rounding::scale(&mut portions, yardstick);
        self.samples.weigh(event, portions.iter().map(|portion| (portion.row, portion.scaled)));
        self.events[event.index()].yardstick = Some(yardstick);
        self.sum_events();
    }
}
